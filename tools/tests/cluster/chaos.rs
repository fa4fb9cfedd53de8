//! A small run of `allot chaos`.

use serde_json::json;

use crate::harness::Cluster;

#[test]
fn a_small_run_finds_nothing_wrong_and_leaves_nothing() {
    let cluster = Cluster::new();
    let findings = cluster.json("chaos --tasks 400 --gangs 20 --kills 6 --workers 2 --seed 1");
    assert_eq!(findings["violations"], json!([]));
    assert!(findings["master_kills"].as_u64() > Some(0) && findings["worker_kills"].as_u64() > Some(0), "{findings}");
    assert_eq!(findings["starts"], 400 + findings["repeats"].as_u64().unwrap());
    assert_eq!((cluster.pids(), cluster.temporary_files()), (vec![], vec![]));
}
