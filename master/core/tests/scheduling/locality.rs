//! Running where an upstream ran.

use allot_common::wire::worker::FromWorker;
use allot_core::root::Command;

use crate::farm::{Farm, json};

/// A farm on whose node `home` job 1 has run its one task.
fn with_home() -> Farm {
    let mut farm = Farm::of(&["away 4 ssd=1", "home 1"]);
    farm.submit("sleep = 0; where = 'node=home'");
    farm.finish();
    farm
}

#[test]
fn each_task_follows_its_counterpart_within_and_across_jobs() {
    let mut farm = Farm::new(json!({"policy": "random"}), &["a 20", "b 20", "c 20"]);
    let first = farm.submit(
        "[[groups]]; name = 'a'; sleep = 1; array = '1-9'
         [[groups]]; sleep = 1; array = '1-9'; after_each = 'a'; near_each = 'a'",
    );
    let second = farm.finish().submit("sleep = 1; array = '1-9'; near_each = 1");
    assert_eq!(farm.finish().ran_on(first), format!("{0} {0}", farm.ran_on(second)));
}

#[test]
fn a_full_home_is_awaited_for_the_locality_wait() {
    for (options, node, start) in [
        ("", "away", 3.0),
        ("locality_wait = 0", "away", 0.0),
        ("locality_wait = '1m'", "home", 10.0),
        ("locality_wait = 'forever'", "home", 10.0),
        ("where = 'ssd'", "away", 0.0),
    ] {
        let mut farm = with_home();
        farm.start("sleep = 10; where = 'node=home'");
        let job = farm.submit(&format!("sleep = 1; near_each = 1; {options}"));
        assert_eq!((farm.finish().ran_on(job), farm.starts(job)), (node.into(), vec![start]), "{options}");
    }
}

#[test]
fn a_home_that_is_gone_is_awaited_only_forever() {
    for (wait, node, start) in [("1m", "away", 0.0), ("forever", "home", 500.0)] {
        let mut farm = with_home();
        farm.say("home", FromWorker::Goodbye);
        let job = farm.submit(&format!("sleep = 1; near_each = 1; locality_wait = '{wait}'"));
        farm.at(500).join("home 1");
        assert_eq!((farm.finish().ran_on(job), farm.starts(job)), (node.into(), vec![start]));
    }
}

#[test]
fn a_task_that_waits_for_its_home_blocks_nobody() {
    let mut farm = with_home();
    farm.start("sleep = 10; where = 'node=home'");
    let job = farm.submit("sleep = 1; array = '0-1'; near_each = 1; locality_wait = 'forever'");
    let later = farm.submit("sleep = 1");
    assert_eq!((farm.finish().starts(job), farm.starts(later)), (vec![10.0, 0.0], vec![0.0]));
}

#[test]
fn an_upstream_task_that_is_not_placed_gives_no_preference() {
    let mut farm = Farm::of(&["a 1"]);
    farm.submit("sleep = 1; cpus = 2");
    let job = farm.submit("sleep = 1; near_each = 1; locality_wait = 'forever'");
    farm.at(5).join("b 2");
    assert_eq!(farm.finish().starts(job), [0.0]);
}

#[test]
fn near_takes_the_upstreams_nodes_by_count_then_its_own_then_any() {
    let mut farm = Farm::of(&["few 1", "most 2", "x 3", "y 3"]);
    farm.submit("sleep = 1; array = '1-3'; where = 'node in (few, most)'");
    let job = farm.finish().submit("sleep = 1; array = '1-7'; near = 1");
    assert_eq!((farm.finish().ran_on(job), farm.starts(job)), ("most most few x x x y".into(), vec![1.0; 7]));
}

#[test]
fn locality_outranks_a_preference() {
    let mut farm = with_home();
    let job = farm.submit("sleep = 1; near = 1; prefer = 'ssd'");
    assert_eq!(farm.finish().ran_on(job), "home");
}

#[test]
fn a_job_is_forgotten_only_once_nothing_unfinished_refers_to_it() {
    let mut farm = with_home();
    let (upstream, follower) = (allot_common::ids::JobId(1), farm.start("sleep = 1; near = 1"));
    assert!(farm.cluster.ask(Command::Forget(upstream)).unwrap_err().message.contains("unfinished job 2 refers"));
    assert!(farm.cluster.ask(Command::Forget(follower)).unwrap_err().message.contains("has not ended"));
    farm.finish().cluster.ask(Command::Forget(upstream)).unwrap();
    assert!(farm.cluster.store().job(upstream).is_none());
}
