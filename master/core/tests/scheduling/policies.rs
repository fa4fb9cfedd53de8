//! Which of the nodes that fit gets a task.

use allot_common::wire::worker::{FromWorker, Heartbeat, Load};

use crate::farm::{Farm, json};

fn ran_on(policy: &str, nodes: &[&str], tasks: u32) -> String {
    let mut farm = Farm::new(json!({"policy": policy}), nodes);
    let job = farm.submit(&format!("sleep = 100; array = '1-{tasks}'"));
    farm.at(0).ran_on(job)
}

#[test]
fn three_unequal_workers() {
    let nodes = ["1 5", "2 7", "3 3"];
    assert_eq!(ran_on("round-robin", &nodes, 12), "1 2 3 1 2 3 1 2 3 1 2 1");
    assert_eq!(ran_on("least-loaded", &nodes, 6), "2 2 1 2 1 2");
    assert_eq!(ran_on("pack", &nodes, 9), "3 3 3 1 1 1 1 1 2");
}

#[test]
fn least_fragmentation_leaves_room_that_the_usual_requests_can_use() {
    for (policy, expected) in [("pack", "a"), ("least-fragmentation", "b")] {
        for odd_one in ["gpus = 0.3", "cpus = 3"] {
            let mut farm = Farm::new(json!({"policy": policy}), &["a 4 gpus=1", "b 16 gpus=1"]);
            farm.submit("sleep = 1; gpus = 0.5; cpus = 2; array = '1-20'");
            farm.finish().start("sleep = 9; gpus = 0.5; where = 'node=a'");
            farm.start("sleep = 9; gpus = 0.2; where = 'node=b'");
            let job = farm.start(&format!("sleep = 1; {odd_one}"));
            assert_eq!(farm.finish().ran_on(job), expected, "{policy}: {odd_one}");
        }
    }
}

#[test]
fn least_fragmentation_packs_while_nothing_asks_for_gpus() {
    assert_eq!(ran_on("least-fragmentation", &["1 5", "2 7", "3 3"], 9), "3 3 3 1 1 1 1 1 2");
}

#[test]
fn names_are_in_natural_order_whatever_the_order_of_joining() {
    assert_eq!(ran_on("round-robin", &["10 2", "2 2", "1 2"], 4), "1 2 10 1");
    assert_eq!(ran_on("least-loaded", &["n10 1", "n2 1"], 2), "n2 n10");
}

#[test]
fn random_is_uniform_whatever_the_sizes() {
    let ran_on = ran_on("random", &["a 3000", "b 6000", "c 9000"], 3000);
    assert!(['a', 'b', 'c'].iter().all(|node| (900..1100).contains(&ran_on.matches(*node).count())));
}

#[test]
fn lowest_usage_counts_bookings_since_the_report() {
    let mut farm = Farm::new(json!({"policy": "lowest-usage"}), &["busy 10", "calm 10"]);
    let load = Load { cpu_permille: 250, mem: 0 };
    farm.at(0).say("busy", FromWorker::Heartbeat(Heartbeat { sent_ms: 0, serial: 0, load }));
    let job = farm.submit("sleep = 9; array = '1-6'");
    assert_eq!(farm.finish().ran_on(job), "calm calm calm busy calm busy");
}

#[test]
fn pack_keeps_whole_gpu_nodes_free() {
    let mut farm = Farm::new(json!({"policy": "pack"}), &["a 8 gpus=4", "b 16 gpus=2"]);
    let job = farm.submit("sleep = 9; gpus = 1; array = '1-3'");
    assert_eq!(farm.finish().ran_on(job), "b b a");
}
