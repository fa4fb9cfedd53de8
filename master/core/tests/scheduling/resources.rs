//! Cores, memory, whole machines, licences and caps.

use allot_common::units::Milli;

use crate::farm::{Farm, json};

#[test]
fn each_resource_and_cap_bounds_what_runs() {
    for (needs, running) in [
        ("cpus = 0.5", 16),
        ("cpus = 3", 2),
        ("mem = '3G'", 4),
        ("max_parallel = 3", 3),
        ("max_per_node = 1", 2),
        ("limit = 'nuke'", 5),
        ("limit = 'arnold'", 4),
        ("limit = ['arnold', 'nuke']; cpus = 0.5", 5),
    ] {
        let limits = json!({"nuke": {"max": 5}, "arnold": {"max": 1, "per": "node"}});
        let mut farm = Farm::new(json!({"limits": limits}), &["a 4 mem=8G", "b 4 mem=8G"]);
        let job = farm.submit(&format!("sleep = 2; array = '1-40'; {needs}"));
        assert_eq!([farm.at(1).running([job]), farm.at(3).running([job])], [[running]; 2], "{needs}");
        farm.finish();
    }
}

#[test]
fn all_takes_every_core_of_an_empty_node() {
    let mut farm = Farm::of(&["large 16", "small 4"]);
    farm.start("sleep = 5; cpus = 0.1");
    let job = farm.submit("sleep = 9; array = '1-2'; cpus = 'all'");
    assert_eq!(farm.finish().starts(job), [0.0, 5.0]);
    assert_eq!(farm.grants(job), [(Milli::whole(4), vec![]), (Milli::whole(16), vec![])]);
}

#[test]
fn per_gpu_takes_the_nodes_share() {
    let mut farm = Farm::of(&["a 40 gpus=8"]);
    let jobs = [1, 2].map(|gpus| farm.submit(&format!("sleep = 1; cpus = 'per-gpu'; gpus = {gpus}")));
    farm.finish();
    assert_eq!(jobs.map(|job| farm.grants(job)[0].0), [5, 10].map(Milli::whole));
}

#[test]
fn a_licence_is_shared_between_jobs() {
    let mut farm = Farm::new(json!({"limits": {"nuke": {"max": 1}}}), &["a 4", "b 4"]);
    let jobs = [1, 2].map(|cpus| farm.submit(&format!("sleep = 3; limit = 'nuke'; cpus = {cpus}")));
    assert_eq!(farm.finish().first_starts(jobs), [0.0, 3.0]);
}

#[test]
fn a_node_that_holds_a_per_node_licence_outranks_a_preference() {
    let mut farm = Farm::new(json!({"limits": {"arnold": {"max": 2, "per": "node"}}}), &["a 3", "b 2 ssd=1", "c 1"]);
    farm.start("sleep = 9; limit = 'arnold'");
    let job = farm.start("sleep = 1; array = '1-5'; limit = 'arnold'; prefer = 'ssd'");
    assert_eq!(farm.ran_on(job), "a a b b");
    farm.finish();
}

#[test]
fn unknown_limits_and_accounts_are_refused() {
    let mut farm = Farm::new(json!({"limits": {"nuke": {"max": 1}}}), &["a 1"]);
    assert!(farm.try_submit("sleep = 1; limit = 'nook'").unwrap_err().message.contains("no limit `nook`"));
    assert!(farm.try_submit("sleep = 1; account = 'x'").unwrap_err().message.contains("no account `x`"));
    farm.finish();
}
