//! Devices, and CPU work that borrows GPU nodes.

use allot_common::states::Outcome::{Preempted, Succeeded};

use crate::farm::{Farm, json};

#[test]
fn tasks_get_their_own_devices_and_fractions_share_one() {
    let mut farm = Farm::of(&["a 16 gpus=4"]);
    let jobs =
        ["gpus = 2", "gpus = 0.4; array = '1-3'", "gpus = 0"].map(|job| farm.submit(&format!("sleep = 5; {job}")));
    let whole = farm.submit("sleep = 1; gpus = 1");
    assert_eq!(farm.finish().starts(whole), [5.0]);
    let devices = jobs.map(|job| farm.grants(job).into_iter().map(|(_, devices)| devices).collect::<Vec<_>>());
    assert_eq!(devices, [vec![vec![0, 1]], vec![vec![2], vec![2], vec![3]], vec![vec![]]]);
}

#[test]
fn cpu_work_borrows_only_when_no_cpu_node_has_room() {
    for (borrowing, ran_on) in [("evict", "cpu cpu gpu"), ("keep", "cpu cpu gpu"), ("never", "cpu cpu cpu")] {
        let mut farm = Farm::new(json!({"gpu_borrowing": borrowing}), &["cpu 2", "gpu 8 gpus=1"]);
        let job = farm.submit("sleep = 1; array = '1-3'; prefer = 'node=gpu'");
        assert_eq!(farm.finish().ran_on(job), ran_on);
    }
}

#[test]
fn nothing_borrows_a_node_that_a_gpu_task_waits_for() {
    let mut farm = Farm::of(&["cpu 1", "gpu 8 gpus=1"]);
    let job = farm.submit("sleep = 99; array = '1-2'");
    farm.submit("sleep = 10; array = '1-2'; gpus = 1");
    assert_eq!((farm.finish().ran_on(job), farm.starts(job)), ("cpu gpu".into(), vec![0.0, 10.0]));
}

#[test]
fn work_that_no_cpu_node_could_run_is_no_borrower() {
    for borrowing in ["evict", "never"] {
        let mut farm = Farm::new(json!({"gpu_borrowing": borrowing}), &["cpu 2", "gpu 8 gpus=1"]);
        let jobs = [farm.start("sleep = 10; cpus = 8"), farm.start("sleep = 1; gpus = 1")];
        assert_eq!(farm.finish().first_starts(jobs), [0.0, 10.0]);
    }
}

#[test]
fn as_few_borrowers_as_needed_are_stopped_youngest_first() {
    for (borrowing, gpu_start, stopped) in [("evict", 4.0, [false, false, true, true]), ("keep", 101.0, [false; 4])] {
        let mut farm = Farm::new(json!({"gpu_borrowing": borrowing}), &["cpu 1", "gpu 4 gpus=1"]);
        farm.start("sleep = 500");
        let borrowers = [0, 1, 2, 3].map(|second| farm.at(second).start("sleep = 100"));
        let gpu = farm.at(4).submit("sleep = 1; gpus = 1; cpus = 2");
        assert_eq!(farm.finish().starts(gpu), [gpu_start]);
        assert_eq!(borrowers.map(|job| farm.outcomes(job) == [Preempted, Succeeded]), stopped);
    }
}

#[test]
fn a_borrower_gets_its_cost_back_and_one_at_a_better_level_stays() {
    for (account, gpu_start, balance) in [("paid", 10.0, 60.0), ("default", 20.0, 40.0)] {
        let accounts = json!({"paid": {"rate": [1], "burst": 50}, "owner": {"rate": [1], "burst": 50}});
        let mut farm = Farm::new(json!({"accounts": accounts}), &["cpu 2", "gpu 2 gpus=1"]);
        farm.start("sleep = 500; cpus = 2");
        farm.start("sleep = 20; cpus = 2; account = 'owner'");
        let gpu = farm.at(10).start(&format!("sleep = 1; gpus = 1; account = '{account}'"));
        // It has drawn 20 and gained 10.
        assert_eq!(farm.account("owner").balance, [balance]);
        assert_eq!((farm.account("paid").balance, farm.finish().starts(gpu)), (vec![50.0], vec![gpu_start]));
    }
}

#[test]
fn borrowers_stay_if_the_gpus_are_taken_anyway() {
    let mut farm = Farm::of(&["cpu 1", "gpu 2 gpus=1"]);
    farm.start("sleep = 10; gpus = 1");
    let cpu = farm.start("sleep = 99; array = '1-2'");
    let gpu = farm.submit("sleep = 1; gpus = 1");
    assert_eq!((farm.finish().starts(gpu), farm.outcomes(cpu)), (vec![10.0], vec![Succeeded; 2]));
}
