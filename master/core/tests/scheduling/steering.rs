//! Pause, cancel, signal, requeue, edit, drain and reload, while work waits and runs.

use allot_common::{
    plan::Selection,
    spec::{Cpus, Edit},
    states::{
        JobState,
        Outcome::{Cancelled, Failed, Requeued, Succeeded},
    },
    units::Milli,
    wire::client::{NodeAction, Steer},
};
use allot_core::{effects::Answer, root::Command};

use crate::farm::{Farm, json};

#[test]
fn a_pause_lets_running_tasks_finish_and_others_pass() {
    let mut farm = Farm::of(&["a 1"]);
    let (job, later) = (farm.start("sleep = 2; array = '1-2'"), farm.submit("sleep = 1"));
    farm.steer(job, Steer::Pause);
    assert_eq!(farm.at(50).state(job), JobState::Paused);
    farm.steer(job, Steer::Resume);
    assert_eq!((farm.finish().starts(job), farm.starts(later)), (vec![0.0, 50.0], vec![2.0]));
}

#[test]
fn a_cancel_of_some_tasks_frees_their_cores_once_they_have_stopped() {
    let mut farm = Farm::of(&["a 2"]);
    farm.script(|_, _, fate| fate.stop_ms = 3000);
    let job = farm.start("sleep = 10; array = '1-1000000'");
    farm.steer(job, Steer::Cancel(Selection { group: None, tasks: Some("2-999999".into()) }));
    assert_eq!((farm.finish().starts(job), farm.counts(job).cancelled), (vec![0.0, 0.0, 3.0], 999_998));
}

#[test]
fn a_requeue_uses_up_no_retry_however_the_attempt_ends() {
    for (ending, stop_ms) in [(Succeeded, 1000), (Succeeded, 60_000), (Failed, 60_000)] {
        let mut farm = Farm::of(&["a 2"]);
        farm.script(move |_, task, fate| {
            if task.index == 1 && task.attempt.number < 9 {
                (fate.outcome, fate.stop_ms) = (ending, stop_ms);
            }
        });
        let job = farm.start("sleep = 10; array = '1-2'");
        for round in 1..9 {
            farm.steer(job, Steer::Requeue(Selection { group: None, tasks: Some("1".into()) }));
            farm.at(round * stop_ms.min(10_000) as u32 / 1000);
        }
        assert_eq!(farm.finish().outcomes(job), [vec![Requeued; 8], vec![Succeeded; 2]].concat());
    }
}

#[test]
fn a_cancel_wins_over_a_requeue_and_a_pause_holds_it() {
    let (cancel, requeue) = (Steer::Cancel(Selection::default()), Steer::Requeue(Selection::default()));
    for (steers, outcome, state) in [
        ([&cancel, &requeue], Cancelled, JobState::Cancelled),
        ([&requeue, &cancel], Cancelled, JobState::Cancelled),
        ([&Steer::Pause, &requeue], Requeued, JobState::Paused),
    ] {
        let mut farm = Farm::of(&["a 1"]);
        farm.script(|_, _, fate| fate.stop_ms = 3000);
        let job = farm.start("sleep = 10");
        steers.into_iter().for_each(|steer| farm.steer(job, steer.clone()));
        assert_eq!((farm.at(60).outcomes(job), farm.state(job)), (vec![outcome], state));
    }
}

#[test]
fn a_signal_says_which_running_tasks_it_missed() {
    let mut farm = Farm::of(&["a 1", "b 2"]);
    let job = farm.start("sleep = 10; array = '1-100000'");
    let signal = || Command::Steer(job, Box::new(Steer::Signal(Selection::default(), "USR1".parse().unwrap())));
    assert!(matches!(farm.cluster.ask(signal()), Ok(Answer::Steered(3))));
    farm.cut_off("b");
    let Ok(Answer::SteeredInPart(failure)) = farm.at(1).cluster.ask(signal()) else { panic!("it reached all") };
    assert_eq!(failure.message, "the signal did not reach 2 of 3 running tasks: node b is unreachable");
    assert!(matches!(farm.cluster.ask(Command::Steer(job, Box::new(Steer::Pause))), Ok(Answer::Steered(_))));
}

#[test]
fn an_edit_changes_only_attempts_that_have_not_started() {
    let mut farm = Farm::of(&["a 4", "b 2"]);
    let job = farm.start("sleep = 10; array = '1-3'; cpus = 4");
    farm.steer(job, Steer::Edit(None, Edit { cpus: Some(Cpus::Cores(Milli::ONE)), ..Edit::default() }));
    assert_eq!(farm.finish().ran_on(job), "a b b");
    assert_eq!(farm.grants(job).iter().map(|(cpus, _)| cpus.0).collect::<Vec<_>>(), [4000, 1000, 1000]);
}

#[test]
fn edited_caps_and_selectors_count_the_running_tasks() {
    let mut farm = Farm::of(&["a 9", "b 9"]);
    let job = farm.start("sleep = 10; array = '1-30%2'; where = 'node=a'");
    let edit =
        Edit { max_parallel: Some(None), max_per_node: Some(Some(3)), required: Some(vec![]), ..Edit::default() };
    farm.steer(job, Steer::Edit(None, edit));
    assert_eq!(["a", "b"].map(|node| farm.at(0).node(node).running), [3, 3]);
    farm.finish();
}

#[test]
fn a_drained_node_gets_nothing_until_it_is_resumed() {
    let mut farm = Farm::of(&["a 1"]);
    let job = farm.start("sleep = 2; array = '1-2'");
    farm.act("a", NodeAction::Drain);
    farm.at(9).act("a", NodeAction::Resume);
    assert_eq!(farm.finish().starts(job), [0.0, 9.0]);
}

#[test]
fn a_reload_changes_limits_policy_order_and_accounts() {
    let mut farm = Farm::new(json!({"limits": {"nuke": {"max": 1}}}), &["a 9", "b 2"]);
    let jobs =
        ["", "time_limit = 9"].map(|limit| farm.start(&format!("sleep = 5; array = '1-3'; limit = 'nuke'; {limit}")));
    let accounts = json!({"new": {"rate": [2], "burst": 5}});
    farm.reload(json!({"limits": {"nuke": {"max": 3}}, "policy": "pack", "order": "shortest", "accounts": accounts}))
        .unwrap();
    assert_eq!((farm.at(0).ran_on(jobs[1]), farm.account("new").balance), ("b b".into(), vec![10.0]));
    let paid = farm.submit("sleep = 1; account = 'new'");
    assert_eq!(farm.finish().starts(paid), [0.0]);
}

#[test]
fn a_reload_that_removes_something_in_use_changes_nothing() {
    let (limits, accounts) = (json!({"nuke": {"max": 1}}), json!({"team": {}}));
    let mut farm = Farm::new(json!({"limits": limits, "accounts": accounts}), &["a 9"]);
    let job = farm.start("sleep = 5; array = '1-2'; limit = 'nuke'; account = 'team'");
    for config in [json!({"limits": limits}), json!({"accounts": accounts})] {
        assert!(farm.reload(config).unwrap_err().message.contains("unfinished job 1 uses it"));
    }
    assert_eq!(farm.finish().starts(job), [0.0, 5.0]);
    farm.reload(json!({})).unwrap();
    assert!(farm.try_submit("sleep = 1; account = 'team'").is_err());
}
