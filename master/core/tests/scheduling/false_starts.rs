//! Tasks that a node cannot start, because it lacks their folder or program.

use allot_common::{
    states::{JobState, Outcome, Reason},
    wire::{client::NodeAction, worker::FromWorker},
};

use crate::farm::{Farm, json};

/// Makes starts fail, given the node and the task's index. Job 1 has run by then, and groups named `other` start.
fn refuse(farm: &mut Farm, refuses: impl Fn(&str, i64) -> bool + 'static) {
    farm.submit("sleep = 0");
    farm.finish().script(move |node, task, fate| {
        if task.group != "other" && refuses(node, task.index) {
            (fate.run_ms, fate.outcome) = (1, Outcome::NotStarted);
        }
    });
}

fn occupy(farm: &mut Farm, node: &str, seconds: u32) {
    farm.start(&format!("[[groups]]; name = 'other'; sleep = {seconds}; cpus = 'all'; where = 'node={node}'"));
}

fn large_farm(nodes: usize, cores: u32) -> Farm {
    let mut farm = Farm::of(&[]);
    (0..nodes).for_each(|node| farm.join(&format!("n{node} {cores}")));
    farm
}

#[test]
fn one_node_without_the_program_fails_no_task() {
    for policy in ["random", "round-robin", "least-loaded", "lowest-usage", "pack"] {
        let mut farm = Farm::new(json!({"policy": policy}), &["bad 4", "good 2"]);
        refuse(&mut farm, |node, _| node == "bad");
        let job = farm.submit("sleep = 100; array = '1-30'");
        assert_eq!(farm.finish().counts(job).succeeded, 30, "{policy}");
        assert!(farm.attempts(job).len() <= 60 && !farm.node("bad").flagged, "{policy}");
    }
}

#[test]
fn a_task_waits_for_the_one_other_node_and_says_why() {
    let mut farm = Farm::of(&["bad 1", "good 1"]);
    refuse(&mut farm, |node, _| node == "bad");
    occupy(&mut farm, "good", 5000);
    let job = farm.submit("sleep = 1");
    let (reason, detail) = farm.at(4000).why(job);
    assert!(reason == Reason::Busy && detail.contains("1 has failed to start these"), "{detail}");
    assert_eq!((farm.finish().ran_on(job), farm.state(job)), ("bad good".into(), JobState::Succeeded));
}

#[test]
fn a_large_task_reserves_a_node_that_may_start_it() {
    let mut farm = Farm::of(&["bad 2", "good 2"]);
    refuse(&mut farm, |node, _| node == "bad");
    let small = "[[groups]]; name = 'other'; sleep = 10; where = 'node=good'";
    farm.start(small);
    let large = farm.at(5).submit("sleep = 1; cpus = 2");
    farm.at(6).submit(&format!("{small}; array = '1-20'"));
    assert_eq!(farm.finish().starts(large), [5.0, 10.0]);
}

#[test]
fn only_the_last_node_uses_up_retries() {
    for (nodes, retries, attempts) in [(1, 0, 1), (3, 0, 3), (3, 2, 5)] {
        let mut farm = large_farm(nodes, 1);
        refuse(&mut farm, |_, _| true);
        let job = farm.submit(&format!("sleep = 1; retries = {retries}"));
        assert_eq!(farm.finish().outcomes(job), vec![Outcome::NotStarted; attempts]);
        assert!(farm.state(job) == JobState::Failed && farm.cluster.now_ms() < 100);
    }
}

#[test]
fn a_typo_costs_about_one_attempt_a_task_and_no_time() {
    for tasks in [1, 20, 400] {
        let mut farm = large_farm(30, 2);
        refuse(&mut farm, |_, _| true);
        let job = farm.submit(&format!("sleep = 1; array = '1-{tasks}'"));
        assert_eq!(farm.finish().counts(job).failed as usize, tasks);
        let attempts = farm.attempts(job).len();
        assert!(attempts <= tasks + 30 * 5 && farm.cluster.now_ms() < 1000, "{attempts} for {tasks}");
    }
}

#[test]
fn one_task_tries_a_hundred_nodes_at_most() {
    let mut farm = large_farm(105, 1);
    refuse(&mut farm, |_, _| true);
    let job = farm.submit("sleep = 1");
    assert_eq!(farm.finish().outcomes(job), [Outcome::NotStarted; 100]);
}

#[test]
fn a_typo_does_not_wait_long_for_the_few_nodes_that_are_busy_or_at_all_for_drained_ones() {
    for (drained, end_s) in [(false, 30), (true, 0)] {
        let mut farm = large_farm(3, 1);
        refuse(&mut farm, |_, _| true);
        occupy(&mut farm, "n2", 5000);
        if drained {
            farm.act("n2", NodeAction::Drain);
        }
        let job = farm.submit("sleep = 1; array = '1-20'");
        assert_eq!(farm.at(end_s + 1).counts(job).failed, 20);
    }
}

#[test]
fn a_task_fails_once_the_node_that_it_waited_for_has_gone() {
    let mut farm = Farm::of(&["bad 1", "good 1"]);
    refuse(&mut farm, |node, _| node == "bad");
    occupy(&mut farm, "good", 5000);
    let job = farm.submit("sleep = 1");
    farm.at(100).say("good", FromWorker::Goodbye);
    assert_eq!(farm.at(101).state(job), JobState::Failed);
}

#[test]
fn a_few_good_nodes_among_many_run_everything() {
    let mut farm = large_farm(60, 1);
    refuse(&mut farm, |node, _| !node.ends_with("59"));
    let job = farm.submit("sleep = 1; array = '1-100'");
    assert_eq!(farm.finish().counts(job).succeeded, 100);
    assert!(farm.attempts(job).len() < 100 + 60 * 10, "{}", farm.attempts(job).len());
}

#[test]
fn tasks_that_start_nowhere_fail_alone_and_try_few_nodes() {
    let mut farm = large_farm(20, 1);
    refuse(&mut farm, |_, index| index % 2 == 1);
    let job = farm.submit("sleep = 1; array = '1-300'");
    let counts = farm.finish().counts(job);
    assert_eq!((counts.succeeded, counts.failed), (150, 150));
    let (attempts, took_ms) = (farm.attempts(job).len(), farm.cluster.now_ms());
    assert!(attempts < 150 + 150 * 10 && took_ms < 30_000, "{attempts} attempts in {took_ms} ms");
}

#[test]
fn a_node_that_is_mended_gets_the_groups_tasks_again() {
    let mut farm = Farm::of(&["bad 1", "good 1"]);
    refuse(&mut farm, |node, _| node == "bad");
    let job = farm.submit("sleep = 10; array = '1-100'");
    farm.at(60).script(|_, _, _| {});
    assert_eq!(farm.finish().counts(job).succeeded, 100);
    assert!(farm.cluster.now_ms() < 600_000);
}

#[test]
fn a_task_that_is_tied_to_its_node_fails_there() {
    let mut farm = Farm::of(&["a 1", "b 1"]);
    refuse(&mut farm, |_, _| true);
    let job = farm.submit("sleep = 1; near_each = 1; locality_wait = 'forever'");
    assert_eq!(farm.finish().ran_on(job), "a");
}
