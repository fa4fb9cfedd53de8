//! Steering several jobs, and draining several nodes, with one command.

use serde_json::json;

use crate::{
    harness::{Cluster, column},
    http_client::Http,
};

/// Jobs 1 and 2 are the admin's, and 3 and 4 Ana's. No worker runs them.
fn four_jobs() -> Cluster {
    let cluster = Cluster::with_config(r#"{"accounts": {"lab": {}}}"#);
    cluster.ok("token create --account lab --name ana --out ana.access");
    for flags in
        ["--name fit-a", "--name other", "--name fit-b --access ana.access", "--name fit-c --access ana.access"]
    {
        cluster.submit(&format!("{flags} --sleep 1"));
    }
    cluster
}

#[test]
fn each_command_takes_ids_or_filters() {
    let cluster = four_jobs();
    let jobs = |command: &str| column(&cluster.json(command), "job");
    let listed = |field: &str| column(&cluster.json("jobs"), field);
    assert_eq!(jobs("cancel --name fit --dry-run"), json!([4, 3, 1]));
    assert_eq!(listed("state"), json!(["waiting", "waiting", "waiting", "waiting"]));
    assert_eq!(jobs("pause 1 last 1"), json!([2, 1]));
    assert_eq!(jobs("resume --name fit"), json!([1]));
    cluster.ok("priority 1 2 -5");
    cluster.ok("priority --user ana 7");
    assert_eq!(listed("priority"), json!([7, 7, -5, -5]));
    assert_eq!(cluster.json("cancel 1"), json!({"job": 1, "tasks": 1}));
    assert_eq!(jobs("cancel --name fit"), json!([4, 3]));
    assert_eq!(jobs("retry --mine"), json!([1]));
    assert_eq!(jobs("forget --since 1h"), json!([4, 3]));
    assert_eq!(listed("state"), json!(["paused", "waiting"]));
}

#[test]
fn nothing_is_steered_by_accident_or_without_the_right() {
    let cluster = four_jobs();
    for command in
        ["cancel", "forget --dry-run", "priority 7", "cancel --name ''", "cancel 1 --mine", "retry --group main"]
    {
        cluster.allot(command).exits(2);
    }
    let http = Http::holding(&cluster, "ana.access");
    http.post("steer", json!({"action": "cancel", "filter": {}})).fails(400, "bad-input", "name some jobs");
    cluster.allot("cancel --access ana.access --account default").exits(3);
    let paused = http.post("steer", json!({"action": "pause", "filter": {"name": "fit"}})).json();
    assert_eq!(column(&paused, "job"), json!([4, 3]));
    let mixed = cluster.allot("--json cancel --access ana.access 1 3 9").exits(3);
    assert!(mixed.stderr.contains("belongs to account default") && mixed.stderr.contains("no job 9"));
    assert_eq!(column(&cluster.json("jobs"), "state"), json!(["paused", "cancelled", "waiting", "waiting"]));
}

#[test]
fn a_drain_keeps_its_reason_and_is_waited_for_across_a_crash() {
    let mut cluster = Cluster::with_config("{}");
    for (name, rack) in [("a", 1), ("b", 1), ("c", 2)] {
        cluster.worker(name, &format!("--cpus 1 --label rack={rack}"));
    }
    let job = cluster.submit("--where node=a --sleep 1h");
    cluster.wait_for_count(job, "running", 1);
    for command in ["node drain", "node drain c nowhere", "node drain --where rack=9", "node drain --where ''"] {
        cluster.allot(command).exits(2);
    }
    let drain = cluster.spawn("--json node drain --where rack=1 --reason 'new switch' --wait");
    drain.wait_for_stderr("waiting for 1 task");
    cluster.kill_master();
    cluster.restart_master();
    assert_eq!(column(&cluster.json("nodes"), "drain_reason"), json!(["new switch", "new switch", null]));
    assert!(drain.is_running());
    cluster.ok(&format!("cancel {job}"));
    assert_eq!(drain.finish().exits(0).json(), json!([{"node": "a"}, {"node": "b"}]));

    cluster.ok("node resume a b");
    Http::admin(&cluster).post("nodes/c/drain", json!({"reason": "fan"})).json();
    assert_eq!(column(&cluster.json("nodes"), "drain_reason"), json!([null, null, "fan"]));
}

#[test]
fn a_dry_run_refuses_what_the_command_would() {
    let cluster = four_jobs();
    cluster.submit("--after-any 1 --hold --sleep 1");
    cluster.ok("cancel 1 2");
    for (command, error) in [
        ("forget 3 4", "job 3 has not ended"),
        ("forget 1 2", "unfinished job 5 refers to job 1"),
        ("cancel 3 4 --group mian", "no group `mian`"),
        ("cancel --name fit --tasks 7", "no task 7"),
        ("retry 1 3 --tasks x", "bad range"),
    ] {
        let [dry, real] =
            ["--dry-run", ""].map(|flag| cluster.allot(&format!("--json {command} {flag}")).exits(2).says(error));
        assert_eq!(column(&dry.json(), "error"), column(&real.json(), "error"), "{command}");
    }
}

#[test]
fn a_filter_that_is_mistyped_or_ambiguous_is_named() {
    let cluster = four_jobs();
    for (command, error) in [
        ("jobs --user anna", "nearest known one is `ana`"),
        ("cancel --user anna", "nearest known one is `ana`"),
        ("cancel --account labs", "nearest known one is `lab`"),
        ("cancel --node a", "no node `a`"),
        ("forget --until 2026", "ambiguous"),
        ("jobs --since 12-25", "ambiguous"),
        ("usage --until 3600", "ambiguous"),
    ] {
        cluster.allot(command).exits(2).says(error);
    }
    assert_eq!(
        cluster.allot("--json jobs --account labs").exits(0).says("nearest known one is `lab`").json(),
        json!([])
    );
    let http = Http::admin(&cluster);
    http.post("steer", json!({"action": "forget", "filter": {"until": 2026}})).fails(400, "bad-input", "ambiguous");
    assert_eq!((cluster.json("usage --since 3600"), http.get("usage?since=3600").json()), (json!([]), json!([])));

    cluster.ok("token create --admin --name new --out new.access");
    cluster.ok("token revoke ana");
    for flags in ["--user new", "--user ana --state failed"] {
        assert_eq!(cluster.json(&format!("jobs {flags}")), json!([]));
    }
}
