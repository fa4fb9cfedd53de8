//! The HTTP API and the metrics: what each route gives and changes.

use std::net::TcpListener;

use serde_json::{Value, json};

use crate::{
    harness::{Cluster, Signal, column, gate, sh, wait_until},
    http_client::Http,
};

/// Follows `Link` headers to the end, and gives one field of each page.
fn pages(http: &Http, first: &str, field: &str) -> Value {
    let (mut next, mut pages) = (Some(first.to_string()), Vec::new());
    while let Some(path) = next {
        let reply = http.get(&path);
        pages.push(column(&reply.json(), field));
        next = reply.header("link").map(|link| link[1..].strip_suffix(">; rel=\"next\"").unwrap().into());
    }
    pages.into()
}

#[test]
fn a_job_runs_in_scratch_and_reads_as_on_the_command_line() {
    let cluster = Cluster::with_cores(2);
    let http = Http::admin(&cluster);
    let file = json!({"name": "<b>é", "groups": [
        {"name": "a", "command": ["sh", "-c", "ls; echo {task}; echo e{task} >&2"], "array": "1-3"},
        {"name": "b", "sleep": 0, "after": "a"},
    ]});
    let keyed = http.with("idempotency-key", "k");
    assert_eq!(keyed.post("jobs", file.clone()).json(), json!({"job": 1, "warnings": []}));
    assert_eq!(keyed.post("jobs", file).json()["job"], 1);
    assert_eq!(http.get("jobs/1/wait?timeout=100").json()["state"], "succeeded");
    for (path, command) in [("jobs", "jobs"), ("jobs/1", "job 1"), ("jobs/1/tasks", "tasks 1"), ("status", "status")] {
        assert_eq!(http.get(path).json(), cluster.json(command), "{path}");
    }
    assert_eq!(http.get("accounts").json(), cluster.json("accounts"));
    assert_eq!(column(&http.get("usage?since=1h").json(), "account"), json!(["default"]));
    assert_eq!(http.get("jobs/1/logs").text(), "1\n2\n3\n");
    assert_eq!(http.get("jobs/1/logs?group=a&tasks=2&attempt=1&stream=stderr").text(), "e2\n");
    assert_eq!(http.get("jobs/1/logs?tail=3").text(), "\n3\n");
    assert_eq!(http.send("DELETE", "jobs/1", "").json(), json!({"job": 1}));
    http.get("jobs/1").fails(404, "not-found", "job 1");
}

#[test]
fn output_comes_byte_for_byte_and_a_tail_is_its_end() {
    let cluster = Cluster::with_config(r#"{"max_output": "1M"}"#);
    cluster.worker("a", "");
    let http = Http::admin(&cluster);
    cluster.ends_as(cluster.submit(&sh(r"printf '\377\0'; seq 400000")), "succeeded");
    let whole = cluster.allot("logs 1").exits(0).stdout;
    assert!(whole.starts_with(b"\xff\x001\n") && *http.get("jobs/1/logs").0.body() == whole);
    for tail in [0, 1, 300_000, 700_000, 2_000_000] {
        let end = &whole[whole.len().saturating_sub(tail)..];
        assert!(http.get(&format!("jobs/1/logs?tail={tail}")).0.body() == end, "{tail}");
    }
    http.get("jobs/1/logs?attempt=2&tail=1").fails(404, "not-found", "no attempt 2");
}

#[test]
fn lists_come_in_pages_that_keep_their_filters() {
    let cluster = Cluster::with_config("{}");
    let http = Http::admin(&cluster);
    for _ in 0..5 {
        http.post("jobs", json!({"sleep": 1, "array": "1-5"})).json();
    }
    http.send("POST", "jobs/4/cancel", "").json();
    http.post("jobs/1/cancel", json!({"tasks": 2})).json();
    assert_eq!(pages(&http, "jobs?state=waiting,running&account=&limit=2", "id"), json!([[5, 3], [2, 1]]));
    assert_eq!(pages(&http, "jobs/1/tasks?state=waiting&limit=3", "index"), json!([[1, 3, 4], [5]]));
    assert_eq!(pages(&http, "jobs?account=nobody", "id"), json!([[]]));
}

#[test]
fn a_grid_counts_a_million_tasks_in_a_few_cells() {
    let cluster = Cluster::with_config("{}");
    let http = Http::admin(&cluster);
    http.post("jobs", json!({"sleep": 1, "array": "1-1000000"})).json();
    http.post("jobs/1/cancel", json!({"tasks": "333330-333339"})).json();
    let cells = http.get("jobs/1/grid?cells=3").json()["cells"].take();
    assert_eq!(column(&cells, "count"), json!([333_334, 333_334, 333_332]));
    assert_eq!(column(&cells, "last_index"), json!([333_334, 666_668, 1_000_000]));
    assert_eq!(column(&column(&cells, "tasks"), "cancelled"), json!([5, 5, 0]));
    let end = http.get("jobs/1/grid?group=main&from=999998&to=4000000000").json();
    assert_eq!((&end["to"], column(&end["cells"], "first_index")), (&end["total"], json!([999_999, 1_000_000])));
    http.get("jobs/1/grid?group=mian").fails(404, "not-found", "`main`");
}

#[test]
fn jobs_are_steered_and_the_audit_says_by_whom() {
    let cluster = Cluster::with_cores(1);
    let http = Http::admin(&cluster);
    let file = json!({"command": ["false"], "array": "1-2", "cpus": 9, "max_parallel": 1});
    assert_eq!(http.post("jobs", file).json()["warnings"].as_array().unwrap().len(), 1);
    assert_eq!(column(&http.get("jobs/1/why").json(), "reason"), json!(["too-big"]));
    http.post("jobs/1/pause", json!({})).json();
    http.post("jobs/1/priority", json!({"priority": -3})).json();
    http.post("jobs/1/edit", json!({"cpus": 0.5, "mem": "64M", "where": "node=a", "max_parallel": null})).json();
    let job = http.get("jobs/1/wait?timeout=0").json();
    assert_eq!((&job["state"], &job["priority"]), (&json!("paused"), &json!(-3)));
    assert_eq!(http.get("jobs/1").json()["groups"][0]["needs"]["mem"], 64 << 20);
    http.post("jobs/1/resume", json!({})).json();
    cluster.ends_as(1, "failed");
    assert_eq!(http.post("jobs/1/retry", json!({"group": "main", "tasks": "2"})).json(), json!({"tasks": 1}));
    cluster.ends_as(1, "failed");
    assert_eq!(http.post("jobs/1/waive", json!({})).json(), json!({"tasks": 2}));
    cluster.ends_as(1, "succeeded");
    let last = cluster.json("audit")[0].take();
    assert_eq!((&last["by"], &last["action"]), (&json!("admin"), &json!("waive")));
}

#[test]
fn nodes_are_drained_labelled_and_forgotten() {
    let cluster = Cluster::with_config("{}");
    let (http, worker) = (Http::admin(&cluster), cluster.worker("a", "--label ssd=yes"));
    http.post("nodes/a/drain", json!({})).json();
    http.post("nodes/a/labels", json!({"zone": "west", "ssd": null})).json();
    let node = http.get("nodes").json()[0].take();
    assert_eq!((&node["state"], &node["labels"]["zone"]), (&json!("draining"), &json!("west")));
    assert_eq!(node["labels"].get("ssd"), None);
    http.post("nodes/a/resume", json!({})).json();
    cluster.wait_for_node("a", "up");
    worker.end(Signal::SIGTERM);
    cluster.wait_for_node("a", "gone");
    http.post("nodes/a/forget", json!({})).json();
    assert_eq!(http.get("nodes").json(), json!([]));
}

#[test]
fn metrics_and_the_timeline_follow_the_work() {
    let cluster = Cluster::with_config(r#"{"accounts": {"lighting": {"rate": [8]}}}"#);
    cluster.worker("a", "--cpus 2");
    let http = Http::admin(&cluster);
    let metric = |name: &str| {
        let text = http.get("/metrics").text();
        let value = text.lines().find_map(|line| line.strip_prefix(&format!("allot_{name} ")));
        value.unwrap_or_else(|| panic!("no {name} in {text}")).parse::<f64>().unwrap()
    };
    let job = cluster.submit(&format!("--account lighting --array 1-5 {}", sh(&gate("all"))));
    wait_until("the timeline shows the job", || {
        let last = http.get("timeline").json().as_array().unwrap().last().cloned().unwrap_or_default();
        last["accounts"] == json!({"lighting": 2}) && last["waiting"] == 3
    });
    assert_eq!((metric(r#"tasks{state="waiting"}"#), metric(r#"node_cpus_used{node="a"}"#)), (3.0, 2.0));
    cluster.ok(&format!("pause {job}"));
    assert_eq!((metric(r#"tasks{state="waiting"}"#), metric(r#"tasks{state="paused"}"#)), (0.0, 3.0));
    wait_until("the timeline shows the pause", || {
        let last = http.get("timeline").json().as_array().unwrap().last().cloned().unwrap_or_default();
        last["paused"] == 3 && last["waiting"] == 0
    });
    cluster.ok(&format!("resume {job}"));
    cluster.open("all");
    cluster.ends_as(job, "succeeded");
    assert_eq!((metric(r#"attempts_total{outcome="succeeded"}"#), metric("task_wait_seconds_count")), (5.0, 5.0));
    assert_eq!(metric("preemptions_total"), 0.0);
    assert!(metric(r#"account_balance_core_seconds{account="lighting",level="0"}"#) > 0.0);
    assert!(metric("placement_seconds_sum") > 0.0 && metric("commit_seconds_sum") > 0.0);
}

#[test]
fn http_can_be_off_and_a_named_address_must_be_free() {
    let (mut cluster, taken) = (Cluster::new(), TcpListener::bind("127.0.0.1:0").unwrap());
    cluster
        .allot(&format!("master --listen 127.0.0.1:0 --http {}", taken.local_addr().unwrap()))
        .exits(2)
        .says("--http");
    cluster.start_master("--http off");
    assert_eq!(cluster.json("status")["http"], Value::Null);
    assert!(!cluster.read("state/admin.access").contains("\"http\""));
    cluster.allot("dashboard").exits(2).says("--http off");
}
