//! Reservations, and what may run on a reserved node.

use crate::farm::{Farm, json};

#[test]
fn a_stream_of_small_tasks_does_not_starve_a_big_one() {
    for limit in ["forever", "1s"] {
        let mut farm = Farm::of(&["a 4"]);
        let stream = format!("sleep = 1; array = '1-50'; max_parallel = 1; priority = -1; time_limit = '{limit}'");
        for quarter in 0..4 {
            farm.at(f64::from(quarter) / 4.0).start(&stream);
        }
        let big = farm.submit("sleep = 1; cpus = 4");
        assert_eq!(farm.finish().starts(big), [1.75]);
    }
}

#[test]
fn a_waiting_gpu_task_leaves_the_cores_that_it_will_not_need() {
    let mut farm = Farm::of(&["a 64 gpus=4"]);
    let gpu = farm.submit("sleep = 9; array = '1-20'; gpus = 1");
    let cpu = farm.submit("sleep = 9; array = '1-12'; cpus = 16; priority = -1");
    assert_eq!(farm.at(0).running([gpu, cpu]), [4, 3]);
    farm.finish();
}

/// When a later job starts on 8 cores, of which 4 are taken until 100 s while a task of 7 waits.
fn later_starts(backfill: bool, later: &str) -> Vec<f64> {
    let mut farm = Farm::new(json!({"backfill": backfill}), &["a 8"]);
    farm.start("sleep = 100; time_limit = 100; cpus = 4");
    let (big, later) = (farm.submit("sleep = 10; cpus = 7"), farm.submit(later));
    assert_eq!(farm.finish().starts(big), [100.0]);
    farm.starts(later)
}

#[test]
fn later_tasks_must_end_in_time_or_use_only_what_is_spare() {
    assert_eq!(later_starts(true, "sleep = 100; cpus = 4; time_limit = 100"), [0.0]);
    assert_eq!(later_starts(true, "sleep = 1; cpus = 4; time_limit = 101"), [110.0]);
    assert_eq!(later_starts(true, "sleep = 500; array = '1-2'"), [0.0, 110.0]);
    assert_eq!(later_starts(false, "sleep = 1; time_limit = 1"), [100.0]);
}

#[test]
fn the_node_that_frees_soonest_is_reserved_and_then_the_closest_to_fitting() {
    for (on_a, on_b, open) in [
        ("cpus = 1; time_limit = 90", "cpus = 3; time_limit = 50", "a"),
        ("cpus = 3; time_limit = 90", "cpus = 1", "b"),
        ("cpus = 3", "cpus = 1", "a"),
    ] {
        let mut farm = Farm::of(&["a 4", "b 4"]);
        farm.submit(&format!("sleep = 40; where = 'node=a'; {on_a}"));
        farm.start(&format!("sleep = 40; where = 'node=b'; {on_b}"));
        farm.submit("sleep = 1; cpus = 4");
        let small = farm.submit("sleep = 1");
        assert_eq!(farm.finish().ran_on(small), open, "{on_a} and {on_b}");
    }
}

#[test]
fn only_a_shape_that_could_use_no_reserved_node_reserves_another() {
    for (second, small_starts) in [("node=b", 11.0), ("node", 0.0)] {
        let mut farm = Farm::of(&["a 4", "b 4"]);
        farm.start("sleep = 10; array = '1-2'");
        farm.submit("sleep = 1; cpus = 4; where = 'node=a'");
        farm.submit(&format!("sleep = 1; cpus = 4; where = '{second}'"));
        let small = farm.submit("sleep = 1");
        assert_eq!(farm.finish().starts(small), [small_starts]);
    }
}

#[test]
fn a_task_that_waits_for_a_licence_reserves_nothing() {
    let mut farm = Farm::new(json!({"limits": {"nuke": {"max": 1}}}), &["a 4"]);
    farm.start("sleep = 10; limit = 'nuke'");
    farm.submit("sleep = 1; cpus = 4; limit = 'nuke'");
    let small = farm.submit("sleep = 1");
    assert_eq!(farm.finish().starts(small), [0.0]);
}
