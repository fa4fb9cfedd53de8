//! Failed and lost attempts, and nodes that fail them.

use allot_common::{
    states::{
        JobState,
        Outcome::{Failed, Lost, Succeeded, TimedOut},
    },
    wire::worker::FromWorker,
};

use crate::farm::{Farm, json};

#[test]
fn failures_and_time_outs_use_up_retries() {
    let mut farm = Farm::of(&["a 2"]);
    farm.fail_if(|_, _| true);
    let (failing, slow) =
        (farm.submit("sleep = 1; retries = 2"), farm.submit("sleep = 9; time_limit = 2; retries = 1"));
    assert_eq!((farm.finish().outcomes(failing), farm.starts(failing)), (vec![Failed; 3], vec![0.0, 1.0, 2.0]));
    assert_eq!((farm.outcomes(slow), farm.starts(slow)), (vec![TimedOut; 2], vec![0.0, 2.0]));
}

#[test]
fn losses_use_no_retries_but_five_fail_the_task() {
    for (losses, outcomes) in [(4, [Lost, Lost, Lost, Lost, Succeeded]), (5, [Lost; 5])] {
        let mut farm = Farm::of(&["a 1"]);
        let job = farm.submit("sleep = 9");
        for second in 1..=losses {
            farm.at(second).say("a", FromWorker::Goodbye);
            farm.at(second).join("a 1");
        }
        assert_eq!(farm.finish().outcomes(job), outcomes);
    }
}

#[test]
fn a_retry_holds_out_for_another_node_for_half_a_minute() {
    for (busy_s, ran_on, second_start) in [(20, "bad good", 20.0), (99, "bad bad", 31.0)] {
        let mut farm = Farm::of(&["bad 1 fast=1", "good 1"]);
        farm.fail_if(|node, _| node == "bad");
        farm.submit(&format!("sleep = {busy_s}; where = 'node=good'"));
        let job = farm.submit("sleep = 1; retries = 1; prefer = 'fast'");
        assert_eq!((farm.finish().ran_on(job), farm.starts(job)[1]), (ran_on.into(), second_start));
    }
}

#[test]
fn a_node_that_fails_every_task_instantly_is_flagged_and_loses_none() {
    for policy in ["random", "round-robin", "least-loaded", "lowest-usage", "pack"] {
        let mut farm = Farm::new(json!({"policy": policy}), &["bad 4", "good 2", "other 2"]);
        farm.script(|node, _, fate| {
            if node == "bad" {
                (fate.run_ms, fate.outcome) = (1, Failed);
            }
        });
        let job = farm.submit("sleep = 5; array = '1-100'; retries = 2");
        assert_eq!(farm.finish().state(job), JobState::Succeeded, "{policy}");
        assert_eq!(["bad", "good"].map(|node| farm.node(node).flagged), [true, false]);
        let next = farm.submit("sleep = 1; array = '1-8'");
        assert_eq!(farm.finish().state(next), JobState::Succeeded, "{policy}");
    }
}

#[test]
fn max_failures_cancels_the_unstarted_tasks_only() {
    let mut farm = Farm::of(&["a 2"]);
    farm.script(|_, task, fate| match task.index {
        1 => fate.run_ms = 50_000,
        _ => fate.outcome = Failed,
    });
    let job = farm.submit("sleep = 1; array = '1-10'; max_failures = 3");
    let counts = farm.finish().counts(job);
    assert_eq!((counts.succeeded, counts.failed, counts.cancelled), (1, 3, 6));
}
