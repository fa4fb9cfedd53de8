//! Tasks that take several nodes at once.

use allot_common::{
    ids::JobId,
    plan::Selection,
    states::{JobState, Outcome, Reason},
    units::Milli,
    wire::{client::Steer, worker::FromWorker},
};

use crate::farm::{Farm, json};

/// The nodes of a job's attempts, sorted.
fn members(farm: &Farm, job: JobId) -> String {
    let history = farm.cluster.store().history();
    let parts = history.attempts.iter().chain(&history.members).filter(|part| part.job == job);
    let mut names = Vec::from_iter(parts.map(|part| &*history.nodes[part.node as usize].name));
    names.sort_unstable();
    names.join(" ")
}

#[test]
fn a_gang_takes_different_nodes_and_all_of_them_or_none() {
    let mut farm = Farm::of(&["a 8", "b 2", "c 2"]);
    farm.start("sleep = 10; cpus = 2; where = 'node=c'");
    let gang = farm.start("sleep = 5; cpus = 2; nodes = 3");
    assert_eq!((farm.node("a").running, farm.node("b").running), (0, 0));
    let detail = "each task needs 3 nodes, and 2 of 3 nodes fit now: 1 has under 2 cores free";
    assert_eq!(farm.why(gang), (Reason::Busy, detail.into()));
    assert_eq!((farm.finish().starts(gang), members(&farm, gang)), (vec![10.0], "a b c".into()));
}

#[test]
fn small_tasks_backfill_around_a_waiting_gang_and_never_starve_it() {
    for (small, first_start) in [("sleep = 3; time_limit = 3", 0.0), ("sleep = 3", 15.0)] {
        let mut farm = Farm::of(&["a 1", "b 1", "c 1"]);
        farm.start("sleep = 10; time_limit = 10");
        let gang = farm.submit("sleep = 5; nodes = 3");
        let small = farm.submit(&format!("array = '1-30'; {small}"));
        assert_eq!(farm.finish().first_starts([gang, small]), [10.0, first_start]);
    }
}

#[test]
fn gangs_of_two_accounts_that_want_the_same_nodes_take_turns() {
    let mut farm = Farm::new(json!({"accounts": {"x": {}, "y": {}}}), &["a 1", "b 1", "c 1"]);
    let jobs =
        ["x", "y"].map(|account| farm.submit(&format!("sleep = 5; nodes = 2; array = '1-2'; account = '{account}'")));
    farm.finish();
    let mut starts = jobs.map(|job| farm.starts(job)).concat();
    starts.sort_by(f64::total_cmp);
    assert_eq!(starts, [0.0, 5.0, 10.0, 15.0]);
}

#[test]
fn same_keeps_a_gang_on_one_value_of_a_label() {
    let mut farm = Farm::of(&["a 1 rack=1", "b 1 rack=2", "c 1 rack=2", "d 1", "e 1"]);
    farm.start("sleep = 10; where = 'node=b'");
    let gang = farm.submit("sleep = 1; nodes = 2; same = 'rack'");
    assert_eq!((farm.finish().starts(gang), members(&farm, gang)), (vec![10.0], "b c".into()));
}

#[test]
fn a_gang_that_can_never_fit_is_warned_of_and_holds_nothing_up() {
    for (needs, reason, words) in [
        ("nodes = 3", Reason::TooBig, "each task needs 3 nodes, and 2 of 2 nodes fit"),
        ("nodes = 2; cpus = 2", Reason::TooBig, "1 has under 2 cores"),
        ("nodes = 2; same = 'rack'", Reason::TooBig, "2 nodes with the same rack"),
        ("nodes = 2; same = 'row'", Reason::NoNodeMatches, "2 lack row"),
        ("nodes = 2; limit = 'pen'", Reason::Limit, "and the config has 1"),
    ] {
        let mut farm = Farm::new(json!({"limits": {"pen": {"max": 1, "per": "node"}}}), &["a 1 rack=1", "b 2 rack=2"]);
        let (gang, warnings) = farm.at(0).try_submit(&format!("sleep = 1; {needs}")).unwrap();
        let small = farm.start("sleep = 1; array = '1-3'");
        let why = farm.why(gang);
        assert!(warnings.concat().contains(words) && why.1.contains(words), "{warnings:?} {why:?}");
        assert_eq!((why.0, farm.running([small])), (reason, [3]));
    }
}

#[test]
fn one_failure_stops_all_and_the_retry_waits_until_the_last_is_dead() {
    let mut farm = Farm::of(&["a 1", "b 1", "c 1", "d 1"]);
    farm.script(|_, task, fate| match (task.attempt.number, task.seat.as_ref().unwrap().rank) {
        (1, 1) => (fate.run_ms, fate.outcome) = (2000, Outcome::Failed),
        _ => fate.stop_ms = 3000,
    });
    let gang = farm.submit("sleep = 60; nodes = 2; retries = 1");
    assert_eq!(farm.finish().outcomes(gang), [Outcome::Failed, Outcome::Succeeded]);
    assert_eq!(farm.starts(gang), [0.0, 5.0]);
}

#[test]
fn a_lost_member_uses_up_no_retry_even_if_the_others_fail_of_it() {
    let mut farm = Farm::of(&["a 1", "b 1"]);
    farm.script(|node, task, fate| match (task.attempt.number, node) {
        (1, "a") => (fate.run_ms, fate.outcome) = (1000, Outcome::Failed),
        _ => fate.stop_ms = 9000,
    });
    let gang = farm.start("sleep = 60; nodes = 2");
    farm.at(2).say("b", FromWorker::Goodbye);
    farm.join("c 1");
    assert_eq!(farm.finish().outcomes(gang), [Outcome::Lost, Outcome::Succeeded]);
}

#[test]
fn with_launch_first_the_gang_ends_as_rank_0_does() {
    for outcome in [Outcome::Succeeded, Outcome::Failed] {
        let mut farm = Farm::of(&["a 1", "b 1"]);
        farm.script(move |_, _, fate| (fate.run_ms, fate.outcome) = (4000, outcome));
        let gang = farm.submit("command = ['x']; nodes = 2; launch = 'first'");
        assert_eq!(farm.finish().attempts(gang)[0].end, Some((4000, outcome)));
    }
}

#[test]
fn a_cancel_frees_every_member() {
    let mut farm = Farm::of(&["a 1", "b 1"]);
    let gang = farm.start("sleep = 60; nodes = 2");
    farm.steer(gang, Steer::Cancel(Selection::default()));
    assert_eq!((farm.finish().state(gang), farm.cluster.now_ms()), (JobState::Cancelled, 0));
}

#[test]
fn an_account_pays_for_every_member_of_one_task() {
    let mut farm = Farm::new(json!({"accounts": {"x": {"rate": [1], "burst": "100s"}}}), &["a 2", "b 2", "c 2"]);
    farm.start("sleep = 60; nodes = 3; cpus = 2; account = 'x'");
    let account = farm.at(10).account("x");
    assert_eq!((account.running, account.cpus_used, account.balance), (1, Milli::whole(6), vec![50.0]));
}

#[test]
fn preemption_takes_a_whole_gang_and_makes_room_for_one() {
    for (victim, urgent, stopped) in
        [("nodes = 3", "cpus = 1", 1), ("array = '1-3'", "nodes = 2", 2), ("nodes = 3", "nodes = 2", 1)]
    {
        let config = json!({"preemption": true, "accounts": {"x": {"rate": [9]}}});
        let mut farm = Farm::new(config, &["a 1", "b 1", "c 1"]);
        let victim = farm.start(&format!("sleep = 60; {victim}"));
        let urgent = farm.at(1).submit(&format!("sleep = 5; account = 'x'; {urgent}"));
        assert_eq!(farm.finish().starts(urgent), [1.0]);
        assert_eq!(farm.outcomes(victim).iter().filter(|it| **it == Outcome::Preempted).count(), stopped);
    }
}

#[test]
fn a_gang_takes_one_licence_of_a_task_and_one_on_each_node() {
    for (per, max, running) in [("task", 2, 2), ("node", 2, 3)] {
        let mut farm = Farm::new(json!({"limits": {"pen": {"max": max, "per": per}}}), &["a 3", "b 3", "c 3"]);
        let gangs = farm.start("sleep = 1; nodes = 2; array = '1-9'; limit = 'pen'");
        assert_eq!(farm.running([gangs]), [running]);
        farm.finish();
    }
}
