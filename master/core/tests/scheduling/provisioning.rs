//! Values that a node holds one of at a time.

use allot_common::states::Outcome;

use crate::farm::Farm;

fn wanting(image: &str, rest: &str) -> String {
    format!("provision = {{ image = '{image}' }}; {rest}")
}

#[test]
fn another_value_waits_until_no_task_uses_the_old_one_and_reserves_the_node() {
    let mut farm = Farm::of(&["n 4"]);
    farm.start(&wanting("a", "sleep = 100"));
    let other = farm.submit(&wanting("b", "sleep = 1"));
    let (plain, same) = (farm.submit("sleep = 500"), farm.submit(&wanting("a", "sleep = 500; priority = -1")));
    assert_eq!(farm.finish().first_starts([other, plain, same]), [100.0, 0.0, 101.0]);
}

#[test]
fn a_warm_node_is_preferred_and_never_awaited() {
    let mut farm = Farm::of(&["cold 9", "warm 1"]);
    farm.submit(&wanting("a", "sleep = 1; where = 'node=warm'"));
    let job = farm.finish().submit(&wanting("a", "sleep = 1; array = '1-2'"));
    assert_eq!((farm.finish().ran_on(job), farm.starts(job)), ("warm cold".into(), vec![1.0; 2]));
}

#[test]
fn a_freed_node_takes_the_task_that_it_is_warm_for_at_the_same_priority() {
    for (priority, start) in [(0, 5.0), (-1, 505.0)] {
        let mut farm = Farm::of(&["n 1"]);
        farm.start(&wanting("b", "sleep = 5"));
        farm.submit(&wanting("a", "sleep = 1; array = '1-500'"));
        let warm = farm.submit(&wanting("b", &format!("sleep = 1; priority = {priority}")));
        assert_eq!(farm.finish().starts(warm), [start]);
    }
}

#[test]
fn a_task_is_passed_over_for_a_minute_at_most() {
    let mut farm = Farm::of(&["n 1"]);
    farm.start(&wanting("b", "sleep = 5"));
    let cold = farm.submit(&wanting("a", "sleep = 1"));
    farm.submit(&wanting("b", "sleep = 1; array = '1-500'"));
    assert_eq!(farm.finish().starts(cold), [65.0]);
}

#[test]
fn a_failed_setup_leaves_the_node_without_a_value() {
    let mut farm = Farm::of(&["n 1"]);
    farm.submit(&wanting("a", "sleep = 1"));
    assert_eq!(farm.finish().node("n").provisioned["image"], "a");
    farm.script(|_, _, fate| fate.outcome = Outcome::NotStarted);
    farm.submit(&wanting("b", "sleep = 1; setup = 'false'"));
    assert!(farm.finish().node("n").provisioned.is_empty());
}
