//! Stores written by earlier releases still open, and their work carries on. `fixtures/make-store` wrote them.

use serde_json::json;

use crate::harness::{Cluster, column};

const CONFIG: &str = r#"{"retention": "forever", "accounts": {"team": {"rate": [0.001], "burst": "1000h"}}}"#;

fn open(store: &[u8]) -> Cluster {
    let mut cluster = Cluster::new();
    cluster.write("state/allot.db", store);
    cluster.write("config.json", CONFIG);
    cluster.start_master("");
    cluster
}

fn check_contents(cluster: &Cluster) {
    let jobs = cluster.json("jobs");
    assert_eq!(column(&jobs, "name"), json!(["waiting", "paused", "charged", "skipped", "failed", "finished"]));
    assert_eq!(column(&jobs, "state"), json!(["waiting", "paused", "succeeded", "failed", "failed", "succeeded"]));
    assert_eq!(column(&jobs, "priority"), json!([0, 4, 0, 0, 0, 0]));
    assert_eq!(column(&cluster.tasks(1), "line"), json!(["één", "two words"]));
    assert_eq!([cluster.ok("logs 1"), cluster.ok("logs 1 2 --stderr")], ["één\ntwo words\n", "note\n"]);
    assert_eq!(column(&cluster.tasks(2)[1]["attempts"], "exit_code"), json!([7, 7]));
    assert_eq!(cluster.count(3, "skipped"), 1);
    assert_eq!(column(&cluster.tasks(5), "state"), json!(["waiting", "cancelled", "waiting"]));
    assert_eq!(cluster.node("old")["labels"]["rack"], "b");
    assert_eq!(cluster.json("analyze")[0]["jobs"], 4);

    // The job `charged` drew about 4 of 3,600 core-seconds, and one comes back in 1,000 seconds.
    let accounts = cluster.json("accounts");
    let team = accounts.as_array().unwrap().iter().find(|account| account["name"] == "team").unwrap();
    assert!((3500.0..3597.0).contains(&team["balance"][0].as_f64().unwrap()), "{team}");
}

fn finish_the_work(cluster: &Cluster) {
    cluster.worker("new", "--cpus 2");
    cluster.ends_as(6, "succeeded");
    assert_eq!(cluster.ok("logs 6"), "1,2\n3,4\n5\n");
    cluster.ok("resume 5");
    cluster.ends_as(5, "cancelled");
    assert_eq!(cluster.ok("logs 5"), "1\n3\n");
    cluster.ok("retry 2");
    cluster.ends_as(2, "succeeded");
    cluster.ends_as(3, "succeeded");
    assert_eq!(cluster.ok("logs 3"), "unblocked\n");
    assert_eq!([cluster.submit("--key once -- true"), cluster.submit("-- true")], [1, 7]);
}

#[test]
fn a_store_of_schema_1_opens_and_its_work_finishes() {
    let cluster = open(include_bytes!("../fixtures/schema-1.db"));
    check_contents(&cluster);
    finish_the_work(&cluster);
}

#[test]
fn a_store_of_schema_2_opens_and_its_work_finishes() {
    let cluster = open(include_bytes!("../fixtures/schema-2.db"));
    check_contents(&cluster);
    assert!(cluster.attempts(4)[0]["peak_mem"].as_u64() > Some(0));
    finish_the_work(&cluster);
}

#[test]
fn a_store_of_schema_3_opens_and_its_work_finishes() {
    let cluster = open(include_bytes!("../fixtures/schema-3.db"));
    check_contents(&cluster);
    finish_the_work(&cluster);
}

#[test]
fn a_store_of_schema_4_opens_and_its_work_finishes() {
    let cluster = open(include_bytes!("../fixtures/schema-4.db"));
    check_contents(&cluster);
    finish_the_work(&cluster);
}
