//! A node that lacks a task's program.

use std::os::unix::fs::symlink;

use serde_json::json;

use crate::harness::{ALLOT, Cluster, column, gate, sh, wait_until};

/// A worker `bad`, and a worker `good` that alone has the program `tool`.
fn cluster() -> Cluster {
    let cluster = Cluster::with_config("{}");
    cluster.write("bin/.keep", "");
    symlink("/bin/true", cluster.path("bin/tool")).unwrap();
    let path = format!("{}:{}", cluster.path("bin").display(), std::env::var("PATH").unwrap());
    cluster.launch(cluster.program(ALLOT, "worker --name good --cpus 1").env("PATH", path));
    cluster.wait_for_node("good", "up");
    cluster.worker("bad", "--cpus 4");
    cluster
}

#[test]
fn tasks_move_on_to_a_node_that_starts_them_and_fail_only_if_none_does() {
    let cluster = cluster();
    cluster.ends_as(cluster.submit("--array 1-30 -- tool"), "succeeded");
    let typo = cluster.submit("-- tol");
    cluster.ends_as(typo, "failed");
    assert_eq!(column(&cluster.attempts(typo), "node"), json!(["bad", "good"]));
}

#[test]
fn a_restart_neither_counts_a_false_start_nor_repeats_it() {
    let mut cluster = cluster();
    cluster.wait_for_count(cluster.submit(&format!("--where node=good {}", sh(&gate("go")))), "running", 1);
    let job = cluster.submit("-- tool");
    wait_until("the task has been tried", || cluster.attempts(job)[0]["outcome"] == "not-started");
    cluster.kill_master();
    cluster.restart_master();
    ["bad", "good"].iter().for_each(|node| cluster.wait_for_node(node, "up"));
    cluster.ok(&format!("why {job}")).find("1 has failed to start these").unwrap();
    cluster.open("go");
    cluster.ends_as(job, "succeeded");
    assert_eq!(column(&cluster.attempts(job), "node"), json!(["bad", "good"]));
}
