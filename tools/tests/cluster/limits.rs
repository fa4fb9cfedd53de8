//! Input past a limit is refused before it costs memory, by the client and by the master, and harms no other job.

use std::sync::Arc;

use allot_common::{
    spec::{Destination, GroupSpec, JobSpec, Launch, TaskSet},
    wire::client::Request,
};
use serde_json::{Value, json};

use crate::{
    harness::{ALLOT, Cluster, Finished, Signal, Wire, column, gate, sh},
    http_client::Http,
};

/// What a process may allocate here.
const MEMORY_CAP: u64 = 500 << 20;

/// A cluster whose master is under the cap, and whose job 1 is running.
fn capped_cluster() -> Cluster {
    let cluster = Cluster::with_cores(2);
    let cap = format!("--data={MEMORY_CAP} --pid {}", cluster.master().pid());
    cluster.launch(&mut cluster.program("prlimit", &cap)).finish().exits(0);
    cluster.submit(&sh(&gate("end")));
    cluster.wait_for_count(1, "running", 1);
    cluster
}

#[track_caller]
fn assert_untouched(cluster: &Cluster) {
    cluster.open("end");
    cluster.ends_as(1, "succeeded");
    assert_eq!(column(&cluster.attempts(1), "outcome"), json!(["succeeded"]));
}

fn capped_allot(cluster: &Cluster, arguments: &str) -> Finished {
    let mut command = cluster.program("prlimit", &format!("--data={MEMORY_CAP} {ALLOT} {arguments}"));
    cluster.launch(command.env("LARGE", "x".repeat(100_000))).finish()
}

fn groups(count: usize, group: &Value) -> Value {
    json!({"groups": vec![group; count]})
}

/// Job files, each with words of its refusal.
fn past_limits() -> Vec<(String, &'static str)> {
    let long = |bytes| "x".repeat(bytes);
    let selector = vec!["a"; 2000].join(",");
    let pairs = |count| Value::from_iter((0..count).map(|number| (format!("k{number}"), "v")));
    let jobs = [
        (json!({"command": ["true"], "array": "1-32", "stdout": format!("/{}", long(7 << 20))}), "4 KiB for a path"),
        (json!({"command": ["true"], "cwd": format!("/{}", long(5000))}), "4 KiB for a path"),
        (json!({"command": ["true"], "lines": ["a", long(5000)], "stderr": "/{line}"}), "4 KiB for a path"),
        (json!({"command": ["x", "{frames}".repeat(16_000)], "frames": "1-100000", "chunk": 100_000}), "128 KiB"),
        (json!({"command": ["x", "{line}{line}"], "lines": ["a", long(100_000)]}), "128 KiB"),
        (json!({"command": ["x", "{task:099}".repeat(2000)]}), "128 KiB"),
        (json!({"command": ["x"], "env": {"K": long(131_070)}}), "128 KiB"),
        (json!({"command": ["x"], "provision": "v=1", "setup": long(131_072)}), "128 KiB"),
        (json!({"command": vec!["{line}"; 30], "lines": [long(100_000)]}), "2 MiB"),
        (json!({"command": vec!["x"; 300_000]}), "2 MiB"),
        (json!({"sleep": 0, "frames": "1-9000000y3,5"}), "pieces"),
        (json!({"sleep": 0, "frames": "1-10000000:1024"}), "pieces"),
        (json!({"sleep": 0, "array": "1-9000000:2,2-9000000:2"}), "pieces"),
        (json!({"groups": [{"sleep": 0, "frames": "1-9:2"}, {"sleep": 0, "frames": "1-1000000:2"}]}), "pieces"),
        (groups(11, &json!({"sleep": 0, "frames": "1-10000000", "chunk": 100_000})), "100 million frames"),
        (json!({"sleep": 0, "where": vec!["a"; 101]}), "100 selectors"),
        (groups(100, &json!({"sleep": 0, "prefer": vec![&selector; 50]})), "8 MiB of selectors"),
        (json!({"sleep": 0, "provision": pairs(101)}), "provisioned values"),
        (json!({"sleep": 0, "limit": long(2000)}), "1 KiB"),
        (json!({"sleep": 0, "account": long(2000)}), "1 KiB"),
        (json!({"sleep": 0, "after": vec![1; 1_000_001]}), "1 million dependencies"),
        (json!({"sleep": 0, "retries": long(5 << 20)}), "retries"),
    ];
    let list = |key, item: &str, count| format!("{{\"{key}\": [{}{item}]}}", format!("{item},").repeat(count));
    let texts = [
        (list("groups", "{}", 2_000_000), "100,000 groups"),
        (list("command", "0", 20_000_000), "3 million values"),
        (list("map_tasks", r#"{"duration":0}"#, 1_000_000), "500,000 tables"),
    ];
    jobs.into_iter().map(|(job, words)| (job.to_string(), words)).chain(texts).collect()
}

#[test]
fn jobs_past_a_limit_are_refused_by_the_client_and_by_the_master() {
    let cluster = capped_cluster();
    let http = Http::admin(&cluster);
    for (job, words) in past_limits() {
        cluster.write("job.json", &job);
        let said = capped_allot(&cluster, "submit --file job.json").exits(2).says(words).stderr;
        assert!(said.len() < 2000, "{words}");
        http.send("POST", "jobs", &job).fails(400, "bad-input", words);
    }
    assert_untouched(&cluster);
}

#[test]
fn the_master_does_not_rely_on_a_clients_checks() {
    let cluster = capped_cluster();
    let launch =
        Launch { command: vec!["true".into()], stdout: Destination::File("x".repeat(7 << 20)), ..Launch::default() };
    let cases = [
        (GroupSpec { launch: Arc::new(launch), ..GroupSpec::default() }, "4 KiB for a path"),
        (GroupSpec { tasks: TaskSet::Array("1-9000000:2,2-9000000:2".into()), ..GroupSpec::default() }, "pieces"),
    ];
    for (group, words) in cases {
        let request = Request::Submit { spec: JobSpec { groups: vec![group], ..JobSpec::default() }, key: None };
        assert!(Wire::connect(&cluster.path("state/admin.access")).refusal(&request).contains(words));
    }
    assert_untouched(&cluster);
}

#[test]
fn what_each_group_repeats_counts_for_each() {
    let cluster = Cluster::new();
    cluster.write("list", format!("{}\n", "x".repeat(100_000)).repeat(100));
    for group in [json!({"sleep": 0, "each_line": "list"}), json!({"sleep": 0, "env_all": true})] {
        cluster.write("job.json", groups(10_000, &group).to_string());
        capped_allot(&cluster, "submit --file job.json").exits(2).says("160 MiB together");
    }
    cluster.write("job.toml", format!("command = [{}]", "0,".repeat(10 << 20)));
    capped_allot(&cluster, "submit --file job.toml").exits(2).says("16 MiB for TOML");
}

#[test]
fn changes_past_a_limit_are_refused() {
    let cluster = capped_cluster();
    let http = Http::admin(&cluster);
    http.post("jobs", groups(5000, &json!({"sleep": 0, "cpus": 99}))).json();
    let selector = vec!["a"; 2000].join(",");
    cluster.allot(&format!("edit 2 --where {selector}")).exits(2).says("8 MiB together");
    cluster.ok(&format!("edit 2 --group group-1 --where {selector}"));
    http.post("jobs/1/edit", json!({"prefer": vec!["a"; 101]})).fails(400, "bad-input", "100 selectors");
    for command in ["cancel", "retry", "waive", "tasks", "logs"] {
        cluster.allot(&format!("{command} 1 --tasks 0-9000000y3,5")).exits(2).says("pieces");
    }
    assert_eq!(cluster.json("cancel 2 --tasks 0-19999998:2")["tasks"], 5000);

    let labels = |count, flag: &str| (0..count).map(|number| format!(" {flag}k{number}=v")).collect::<String>();
    cluster.ok(&format!("node label a{}", labels(1000, "")));
    cluster.allot("node label a one=more").exits(2).says("limit of 1000");
    cluster.ok("node label a k1=other");
    cluster.allot(&format!("worker --name b{}", labels(1001, "--label "))).says("limit of 1000");
    assert_untouched(&cluster);
}

#[test]
fn long_plain_ranges_cost_nothing() {
    let cluster = capped_cluster();
    for range in ["1-15000000y3", "1-20000000y2"].repeat(10) {
        capped_allot(&cluster, &format!("submit --frames {range} --cpus 99 -- true")).exits(0);
    }
    assert_eq!(column(&cluster.json("tasks last --limit 2"), "index"), json!([2, 4]));
    assert_eq!(cluster.count(4, "waiting"), 10_000_000);
    assert_untouched(&cluster);
}

#[test]
fn an_argument_at_the_limit_reaches_the_task() {
    let cluster = Cluster::with_cores(1);
    // With commas, frames 1 to 23,696 take 131,069 bytes.
    let run = |tail| format!("run --frames 1-23696 --chunk 100000 -- sh -c 'echo ${{#0}}' {{frames}}{tail}");
    assert_eq!(cluster.ok(&run("xx")), "131071\n");
    cluster.allot(&run("xxx")).exits(2).says("131072 bytes");
}

#[test]
fn a_stored_job_is_not_held_to_the_limits() {
    let mut cluster = Cluster::with_config("{}");
    cluster.submit("--frames 1-1000001 --where zone --cpus 99 -- echo SHORT");
    cluster.end_master(Signal::SIGTERM);
    let store = rusqlite::Connection::open(cluster.path("state/allot.db")).unwrap();
    let selectors = vec!["\"zone\""; 200].join(",");
    for (old, new) in [("SHORT", "x".repeat(200_000)), ("1-1000001", "1-1000001:2".into()), ("\"zone\"", selectors)] {
        let sql = "UPDATE specs SET spec = replace(spec, ?1, ?2) WHERE instr(spec, ?1)";
        assert_eq!(store.execute(sql, [old, &new]).unwrap(), 1);
    }
    drop(store);
    cluster.restart_master();
    cluster.ok("edit 1 --cpus 98");
    assert_eq!(column(&cluster.json("tasks 1 --limit 2"), "index"), json!([1, 3]));
    assert_eq!(cluster.json("cancel 1")["tasks"], 1_000_001);
}
