//! The reasons for waiting, and the warnings at submit.

use allot_common::{
    states::Reason,
    wire::{
        client::{NodeAction, Steer},
        worker::FromWorker,
    },
};

use crate::farm::{Farm, json};

#[test]
fn every_obstacle_has_its_reason() {
    let cases: [(&[&str], Reason, &str); 12] = [
        (&["", "after = 1"], Reason::Dependency, "waiting for job 1"),
        (&["where = 'ssd'"], Reason::NoNodeMatches, "0 of 2 nodes fit: 2 lack ssd"),
        (&["where = 'node=a'; mem = '128G'"], Reason::TooBig, "1 has under 128 GiB, 1 lacks node=a"),
        (&["cpus = 3; array = '1-2'"], Reason::Busy, "1 has under 3 cores, 1 has under 3 cores free"),
        (&["array = '1-2%1'"], Reason::MaxParallel, "its max_parallel"),
        (&["array = '1-3'; max_per_node = 1"], Reason::MaxParallel, "max_per_node"),
        (&["array = '1-2'; account = 'capped'"], Reason::MaxParallel, "account capped"),
        (&["array = '1-2'; limit = 'nuke'"], Reason::Limit, "1 of 1 licences of nuke"),
        (&["", "cpus = 4", "where = 'node=a'"], Reason::Reserved, "node a is kept for job 2"),
        (&["cpus = 4", "near_each = 1"], Reason::Locality, "node a"),
        (&["cpus = 4", "near_each = 1; locality_wait = 'forever'"], Reason::Locality, "node a"),
        (&["provision = 'os=1'; array = '1-2'; max_per_node = 1", "provision = 'os=2'"], Reason::Provision, "another"),
    ];
    for (jobs, reason, detail) in cases {
        let config = json!({"limits": {"nuke": {"max": 1}}, "accounts": {"capped": {"max_parallel": 1}}});
        let mut farm = Farm::new(config, &["a 4", "b 2"]);
        let ids: Vec<_> = jobs.iter().map(|job| farm.start(&format!("sleep = 9; {job}"))).collect();
        let why = farm.why(ids[ids.len() - 1]);
        assert!(why.0 == reason && why.1.contains(detail), "{jobs:?} gave {why:?}");
    }
}

#[test]
fn nodes_that_take_no_tasks_are_not_called_busy() {
    let drain = |farm: &mut Farm| farm.act("a", NodeAction::Drain);
    let leave = |farm: &mut Farm| farm.say("a", FromWorker::Leaving);
    let cut_off = |farm: &mut Farm| farm.cut_off("a");
    let back_off = |farm: &mut Farm| {
        farm.fail_if(|node, _| node == "a");
        farm.submit("sleep = 1; array = '1-3'; retries = 1; prefer = 'node=a'");
    };
    let cases =
        [(drain as fn(&mut Farm), "drained"), (leave, "leaving"), (cut_off, "unreachable"), (back_off, "backed off")];
    for (close, word) in cases {
        let mut farm = Farm::of(&["a 4", "b 3"]);
        close(farm.at(0));
        let job = farm.at(3).submit("sleep = 1; cpus = 4");
        let (reason, detail) = farm.why(job);
        assert!(reason == Reason::Unavailable && detail.contains(&format!("1 is {word}")), "{reason}: {detail}");
    }
}

#[test]
fn a_gpu_node_that_may_not_be_borrowed_does_not_hide_a_drain() {
    let mut farm = Farm::new(json!({"gpu_borrowing": "never"}), &["cpu 1", "gpu 1 gpus=1"]);
    farm.at(0).act("cpu", NodeAction::Drain);
    let job = farm.submit("sleep = 1");
    assert_eq!(
        farm.why(job),
        (Reason::Unavailable, "0 of 2 nodes fit now: 1 is drained, 1 is kept for GPU work".into())
    );
}

#[test]
fn an_account_that_may_start_nothing_is_warned_at_once() {
    let accounts = json!({"default": {"rate": [1], "burst": 1, "free": false}, "free": {"rate": [1], "burst": 1}});
    let mut farm = Farm::new(json!({"accounts": accounts}), &["a 42"]);
    for account in ["default", "free"] {
        assert_eq!(farm.at(0).try_submit(&format!("sleep = 1; cpus = 21; account = '{account}'")).unwrap().1, [""; 0]);
    }
    assert_eq!(farm.at(2).try_submit("sleep = 1; account = 'free'").unwrap().1, [""; 0]);
    assert_eq!(
        farm.try_submit("sleep = 1").unwrap().1,
        [
            "the job will wait: account default is out of quota and may not run for free; it is in credit again in about 18s"
        ]
    );
}

#[test]
fn a_paused_job_says_so() {
    let mut farm = Farm::of(&[]);
    let job = farm.submit("sleep = 1");
    farm.steer(job, Steer::Pause);
    assert_eq!(farm.why(job).0, Reason::Paused);
}

#[test]
fn quota_says_when_it_will_allow_the_work() {
    let mut farm = Farm::new(json!({"accounts": {"default": {"rate": [1], "burst": 1, "free": false}}}), &["a 21"]);
    let job = farm.submit("sleep = 1; cpus = 21; array = '1-2'");
    let (reason, detail) = farm.at(2).why(job);
    assert!(reason == Reason::Quota && detail.ends_with("in about 18s"), "{detail}");
    assert_eq!(farm.finish().starts(job), [0.0, 21.0]);
}

#[test]
fn only_work_that_no_node_could_ever_run_draws_a_warning() {
    let mut farm = Farm::of(&[]);
    assert!(farm.try_submit("sleep = 9").unwrap().1[0].contains("no worker is connected"));
    farm.join("a 1");
    assert_eq!(farm.at(0).try_submit("sleep = 1").unwrap().1, [""; 0]);
    assert_eq!(
        farm.try_submit("[[groups]]; sleep = 1; [[groups]]; name = 'train'; sleep = 1; gpus = 2").unwrap().1,
        ["group train will wait until a node that fits joins: 0 of 1 nodes fit: 1 has under 2 GPUs"]
    );
}
