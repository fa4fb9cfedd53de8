//! Pools: what they grow for, how far, and when they shrink. Workers take 10 s to join.

use allot_common::states::{JobState, Outcome, Reason};
use serde_json::Value;

use crate::farm::{Farm, json};

fn pool(keys: Value) -> Value {
    let mut pool = json!({"cpus": 4, "mem": "8G", "max": 10, "idle": "1m", "start": ["up"], "stop": ["down"]});
    pool.as_object_mut().unwrap().extend(keys.as_object().unwrap().clone());
    pool
}

fn farm(config: Value, nodes: &[&str]) -> Farm {
    let mut farm = Farm::new(config, nodes);
    farm.cluster.set_boot_ms(10_000);
    farm
}

impl Farm {
    /// The pools of all machines that were ever started.
    fn started(&self) -> String {
        Vec::from_iter(self.cluster.rentals().map(|rental| &*rental.pool)).join(" ")
    }

    fn rented(&self) -> usize {
        self.cluster.rentals().filter(|rental| rental.stopped_ms.is_none()).count()
    }
}

#[test]
fn a_pool_grows_only_as_far_as_the_waiting_work_could_use_it() {
    for (job, workers) in [
        ("array = '1-9'", 3),
        ("array = '1-900'", 10),
        ("array = '1-4'; mem = '3G'", 2),
        ("array = '1-3'; cpus = 'all'", 3),
        ("array = '1-90'; max_parallel = 5", 2),
        ("array = '1-3'; max_per_node = 1", 3),
        ("array = '1-90'; limit = 'seat'", 2),
        ("array = '1-90'; limit = 'host'", 3),
        ("array = '1-90'; account = 'capped'", 1),
        ("where = 'zone=b,pool=p'", 1),
        ("nodes = 3; array = '1-5'; cpus = 2", 9),
        ("nodes = 2; same = 'zone'", 2),
        ("time_limit = '50m'", 1),
        ("time_limit = '2h'", 0),
        ("nodes = 11", 0),
        ("nodes = 2; same = 'rack'", 0),
        ("where = 'zone=a'", 0),
        ("cpus = 5", 0),
        ("gpus = 1", 0),
        ("hold = true", 0),
    ] {
        let config = json!({
            "pools": {"p": pool(json!({"labels": {"zone": "b"}, "lifetime": "1h"}))},
            "limits": {"seat": {"max": 6}, "host": {"max": 3, "per": "node"}},
            "accounts": {"capped": {"max_parallel": 4}},
        });
        let mut farm = farm(config, &[]);
        let (id, warnings) = farm.try_submit(&format!("sleep = '10m'; {job}")).unwrap();
        farm.at(50);
        assert_eq!((farm.cluster.rentals().count(), farm.counts(id).running > 0), (workers, workers > 0), "{job}");
        assert!(warnings.is_empty() == (workers > 0) || job.contains("hold"), "{job}: {warnings:?}");
    }
}

#[test]
fn an_account_without_quota_starts_no_worker() {
    let accounts = json!({"poor": {"rate": 0.001, "burst": "1s", "free": false}});
    let mut farm = farm(json!({"pools": {"p": pool(json!({}))}, "accounts": accounts}), &["a 1"]);
    farm.start("sleep = '10m'; account = 'poor'");
    let job = farm.at(5).start("sleep = '10m'; account = 'poor'");
    assert_eq!((farm.at(60).why(job).0, farm.rented()), (Reason::Quota, 0));
}

#[test]
fn an_idle_worker_is_stopped_and_forgotten_but_min_stay() {
    let mut farm = farm(json!({"pools": {"p": pool(json!({"min": 1}))}}), &[]);
    let job = farm.at(20).start("sleep = '100s'; array = '1-3'; cpus = 4");
    assert_eq!(
        (farm.at(25).why(job).1, farm.rented()),
        ("0 of 1 nodes fit now: 1 has under 4 cores free; pool p has 2 workers on the way".into(), 3)
    );
    assert_eq!((farm.at(179).rented(), farm.at(183).rented(), farm.at(9999).rented()), (3, 2, 1));
    assert_eq!((farm.outcomes(job), farm.cluster.machines().node_count()), (vec![Outcome::Succeeded; 3], 1));
}

#[test]
fn tasks_that_are_over_between_two_surveys_keep_a_worker() {
    let mut farm = farm(json!({"pools": {"p": pool(json!({}))}}), &[]);
    for round in 0..10 {
        farm.at(round * 40).start("sleep = '1ms'");
    }
    assert_eq!((farm.at(400).started(), farm.rented()), ("p".into(), 1));
}

#[test]
fn a_worker_on_its_way_is_called_off_when_its_work_has_gone() {
    let mut farm = farm(json!({"pools": {"p": pool(json!({"idle": "2s"}))}}), &["a 1"]);
    farm.start("sleep = '2s'; array = '1-2'");
    assert_eq!((farm.at(1.5).rented(), farm.at(9).rented()), (1, 0));
}

#[test]
fn a_gang_is_made_up_of_other_nodes_and_new_ones_which_wait_for_it() {
    let mut farm = farm(json!({"pools": {"p": pool(json!({"max": 2, "idle": "1s"}))}}), &["a 4", "b 4"]);
    farm.start("sleep = '5m'; cpus = 4");
    let gang = farm.start("sleep = '1s'; cpus = 4; nodes = 4");
    assert_eq!((farm.finish().starts(gang), farm.started()), (vec![300.0], "p p".into()));
}

#[test]
fn gpu_machines_are_started_only_for_work_that_needs_them() {
    let pools = json!({"a-gpu": pool(json!({"gpus": 2})), "cpu": pool(json!({"max": 1}))});
    let mut farm = farm(json!({"pools": pools}), &[]);
    farm.start("sleep = '1h'; array = '1-20'");
    assert_eq!(farm.at(30).started(), "cpu");
    farm.start("sleep = '1h'; array = '1-5'; gpus = 0.5");
    assert_eq!(farm.at(35).started(), "a-gpu a-gpu cpu");
}

#[test]
fn workers_that_never_join_are_tried_ever_more_rarely() {
    let mut farm = farm(json!({"pools": {"p": pool(json!({"join_timeout": "5s"}))}}), &[]);
    let job = farm.start("sleep = '1s'; array = '1-3'; cpus = 4");
    let (reason, detail) = farm.at(60).why(job);
    let mut starts = Vec::from_iter(farm.cluster.rentals().map(|rental| rental.started_ms / 1000));
    starts.sort_unstable();
    assert_eq!((reason, starts), (Reason::Unavailable, vec![0, 0, 0, 10, 25, 50]));
    assert_eq!(detail, "pool p backs off for 40s after a failure: pool-p-6 did not join within the join_timeout of 5s");
    farm.cluster.set_boot_ms(0);
    assert_eq!(farm.finish().state(job), JobState::Succeeded);
}

#[test]
fn a_pool_that_a_reload_shrinks_or_removes_lets_its_tasks_end() {
    let mut farm = farm(json!({"pools": {"p": pool(json!({}))}}), &[]);
    let job = farm.start("sleep = '100s'; array = '1-5'; cpus = 4; max_parallel = 3");
    farm.at(20).reload(json!({"pools": {"p": pool(json!({"max": 1}))}})).unwrap();
    assert_eq!((farm.at(100).rented(), farm.at(120).rented()), (3, 1));
    farm.reload(json!({})).unwrap();
    assert_eq!((farm.at(200).rented(), farm.at(220).rented()), (1, 0));
    assert_eq!(farm.outcomes(job), [Outcome::Succeeded; 4]);
}

#[test]
fn gpu_machines_stand_in_for_a_pool_that_fails() {
    let pools = json!({"cpu": pool(json!({"join_timeout": "5s"})), "gpu": pool(json!({"gpus": 1}))});
    let mut farm = farm(json!({"pools": pools}), &[]);
    let job = farm.start("sleep = '1s'");
    assert_eq!(farm.at(3).why(job).1, "pool cpu has 1 worker on the way");
    assert_eq!((farm.at(30).state(job), farm.started()), (JobState::Succeeded, "cpu gpu".into()));
}
