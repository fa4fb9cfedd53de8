//! Mistakes get one clear message and the right exit code, and change nothing.

use serde_json::json;

use crate::harness::{Cluster, Signal};

#[track_caller]
fn check(cluster: &Cluster, code: i32, cases: &[(&str, &str)]) {
    for (command, message) in cases {
        let finished = cluster.allot(command).exits(code).says(message);
        assert_eq!(finished.text(), "", "{command}");
    }
}

#[test]
fn bad_jobs_are_refused() {
    let cluster = Cluster::with_config("{}");
    cluster.write("typo.toml", "command = ['true']\ncpsu = 2");
    cluster.write(
        "cycle.toml",
        "[[groups]]\nname = 'a'\nsleep = 1\nafter = 'b'\n[[groups]]\nname = 'b'\nsleep = 1\nafter = 'a'",
    );
    cluster.write("broken.json", "{\n\"groups\": [");
    cluster.write("empty", "\n\n");
    let cases = [
        ("submit", "program"),
        ("submit --array 5-x -- true", "5-x"),
        ("submit --frames 1-8x-2 -- true", "1-8x-2"),
        ("submit --frames 1-5x0 -- true", "1-5x0"),
        ("submit --array 1-10000001 -- true", "10 million"),
        ("submit --array 1-2 --frames 1-2 -- true", "frames"),
        ("submit --cpus 0 -- true", "cpus"),
        ("submit --mem lots -- true", "lots"),
        ("submit --time-limit soon -- true", "soon"),
        ("submit --where 'zone in (a' -- true", "zone in (a"),
        ("submit --after 99 -- true", "no job 99"),
        ("submit --account nobody -- true", "nobody"),
        ("submit --limit nothing -- true", "nothing"),
        ("submit --each-line missing -- true", "missing"),
        ("submit --each-line empty -- true", "line"),
        ("submit --file typo.toml", "`cpus`"),
        ("submit --file cycle.toml", "cycle"),
        ("submit --file broken.json", "line 2"),
    ];
    check(&cluster, 2, &cases);
    assert_eq!(cluster.json("jobs"), json!([]));
}

#[test]
fn unknown_jobs_groups_and_nodes_are_named() {
    let cluster = Cluster::with_config("{}");
    check(&cluster, 2, &[("job last", "no last job")]);
    cluster.submit("-- true");
    for command in ["job", "tasks", "logs", "why", "wait", "cancel", "retry", "waive", "pause", "resume", "forget"] {
        check(&cluster, 2, &[(&format!("{command} 99"), "no job 99")]);
    }
    let cases = [
        ("job first", "`last`"),
        ("cancel 1 --group mian", "`main`"),
        ("tasks 1 --state done", "succeeded"),
        ("node drain nowhere", "nowhere"),
    ];
    check(&cluster, 2, &cases);
    assert_eq!(cluster.count(1, "waiting"), 1);
}

#[test]
fn without_a_master_commands_exit_with_3() {
    let mut cluster = Cluster::new();
    check(&cluster, 3, &[("jobs", "allot master"), ("submit -- true", "allot master")]);
    cluster.start_master("");
    cluster.end_master(Signal::SIGTERM).exits(0);
    let address = cluster.address().to_string();
    check(&cluster, 3, &[("status", &address), ("run -- true", &address), ("wait 1", &address)]);
}

#[test]
fn a_master_with_bad_settings_does_not_start() {
    let cluster = Cluster::with_config("{}");
    cluster.write("typo.json", r#"{"polcy": "rr"}"#);
    let taken = cluster.address().to_string();
    let cases = [
        ("master --dir other --http off --listen 127.0.0.1:0 --config typo.json", "`policy`"),
        ("master --dir other --http off --listen 127.0.0.1:0 --config missing.json", "missing.json"),
        ("master --dir other --http off --listen 127.0.0.1:0 fastest", "least-loaded"),
        (&format!("master --dir other --http off --listen {taken}"), "--listen"),
        (&format!("master --dir other --http off --listen 127.0.0.1:0 --yacs {taken}"), "--yacs"),
    ];
    check(&cluster, 2, &cases);
    cluster.ok("status");
}
