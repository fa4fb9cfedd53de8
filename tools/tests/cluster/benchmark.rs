//! `allot benchmark` at a tiny scale: what it reports and what it leaves behind, never how fast anything is.

use std::fs;

use serde_json::{Value, json};

use crate::harness::{Cluster, Signal, wait_until};

fn assert_nothing_is_left(cluster: &Cluster) {
    wait_until("every process has ended", || cluster.pids().is_empty());
    assert_eq!(fs::read_dir(cluster.path("")).unwrap().count(), 0);
}

#[test]
fn every_workload_is_run_verified_and_judged() {
    let cluster = Cluster::new();
    // With that many connections, some are served away from the ring's thread.
    let run =
        cluster.spawn("benchmark --no-peers --runs 1 --scale 0.001 --connections 80 --nodes 1000 --temp . --json");
    let report = run.finish().exits(0).json();

    let mut trials = Vec::new();
    for result in report["results"].as_array().unwrap() {
        assert_eq!(result["runs"][0]["verified"], result["tasks"], "{result}");
        assert!(result["median"]["seconds_per_task"].is_f64(), "{result}");
        // These two run only if Python has the package, so its tests look at them.
        if result["contender"] == "allot" && result["workload"] != "calls" && result["workload"] != "one-call" {
            assert!(result["median"]["peak_bytes"].is_f64(), "{result}");
            trials.push(json!([result["workload"], result["tasks"]]));
        }
    }
    let expected = json!([
        ["spawn", 10],
        ["output", 10],
        ["chain", 2],
        ["round-trip", 2],
        ["sbatch", 2],
        ["full-slots", 3],
        ["send", 4],
        ["queue", 1000],
        ["dispatch", 200],
        ["many-workers", 200],
        ["many-jobs", 100],
        ["placement", 1000],
    ]);
    assert_eq!(Value::from(trials), expected);

    // A target that needs a peer is not judged without it.
    let targets = report["targets"].as_array().unwrap();
    let must = |workload: &str| targets.iter().find(|it| it["workload"] == workload && it["level"] == "must").unwrap();
    assert!(must("spawn")["met"].is_boolean() && must("dispatch")["met"].is_boolean());
    assert!(must("output")["met"].is_null() && must("output")["value"].is_null());
    assert_nothing_is_left(&cluster);
}

#[test]
fn an_interrupted_benchmark_leaves_nothing_behind() {
    let cluster = Cluster::new();
    let run = cluster.spawn("benchmark full-slots --no-peers --scale 10 --temp .");
    wait_until("its cluster runs", || cluster.pids().len() > 10);
    run.end(Signal::SIGINT).exits(1).says("interrupted");
    assert_nothing_is_left(&cluster);
}
