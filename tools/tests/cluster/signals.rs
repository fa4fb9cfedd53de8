//! Signals by hand and ahead of a stop, a job's own grace, its deadline, and requeues.

use std::time::SystemTime;

use allot_common::wire::client::Response;
use serde_json::json;

use crate::{
    harness::{ALLOT, Cluster, Signal, Wire, column, gate, sh, wait_until},
    http_client::Http,
};

/// Notes each USR1, USR2 and TERM in the file `heard`, until the gate opens.
fn listener(name: &str) -> String {
    let traps = format!("for s in USR1 USR2 TERM; do trap \"echo {name} $s >>heard\" $s; done");
    format!("{traps}; echo {name} >>ready; {}", gate("end"))
}

fn wait_for_lines(cluster: &Cluster, file: &str, expected: &[&str]) {
    wait_until(&format!("{file} holds {expected:?}"), || {
        let mut lines = Vec::from_iter(cluster.read(file).lines().map(String::from));
        lines.sort();
        lines == expected
    });
}

#[test]
fn a_signal_reaches_all_processes_of_the_chosen_tasks_or_only_the_first() {
    let cluster = Cluster::with_cores(2);
    cluster.write("child", listener("child$ALLOT_TASK"));
    let job = cluster.submit(&format!("--array 1-3 {}", sh(&format!("setsid sh child & {}", listener("main{task}")))));
    wait_for_lines(&cluster, "ready", &["child1", "child2", "main1", "main2"]);
    assert_eq!(cluster.ok("signal last --tasks 2-3 sigusr1"), "job 1: sent USR1 to 1 running task\n");
    let sent = Http::admin(&cluster).post("jobs/1/signal", json!({"signal": "main:12"})).json();
    assert_eq!(sent, json!({"tasks": 2}));
    wait_for_lines(&cluster, "heard", &["child2 USR1", "main1 USR2", "main2 USR1", "main2 USR2"]);
    cluster.open("end");
    cluster.ends_as(job, "succeeded");
    assert_eq!(cluster.json("signal 1 KILL"), json!({"job": 1, "tasks": 0}));
    let audited = json!(["signal KILL", "signal main:USR2", "signal USR1 --tasks 2-3", "submit"]);
    assert_eq!(column(&cluster.json("audit 1"), "action"), audited);
}

#[test]
fn a_warning_comes_before_the_deadline_and_the_job_s_grace_after_it() {
    let cluster = Cluster::with_config(r#"{"grace": "1h"}"#);
    cluster.worker("a", "--cpus 1");
    let job = cluster.submit(&format!("--time-limit 4s --signal USR1@2s --grace 3s {}", sh(&listener("it"))));
    let group = cluster.json("job 1")["groups"][0].take();
    assert_eq!(json!([group["signal"], group["grace_ms"]]), json!(["USR1@2s", 3000]));
    cluster.ends_as(job, "failed");
    assert_eq!(cluster.read("heard"), "it USR1\nit TERM\n");
    assert_eq!(column(&cluster.attempts(job), "outcome"), json!(["timed-out"]));

    let now = || SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs();
    let (before, told) = (now(), cluster.ok("run --time-limit 1h -- printenv ALLOT_DEADLINE"));
    assert!((before..=now()).contains(&(told.trim().parse::<u64>().unwrap() - 3600)), "{told}");
    cluster.allot("run --env ALLOT_DEADLINE=1 -- printenv ALLOT_DEADLINE").exits(1);
}

#[test]
fn a_task_that_saves_its_work_at_a_worker_s_end_runs_again() {
    let cluster = Cluster::with_config("{}");
    let worker = cluster.worker("a", "--cpus 1");
    // The outer shell dies of the signal, and its child is still given its time.
    let saving = format!("trap 'echo it >>heard; {}; : >saved; exit 0' USR1; echo it >>ready; sleep 600", gate("save"));
    cluster.write("child", saving);
    let job = cluster.submit(&format!("--signal USR1@5m --grace 5m {}", sh("[ -e saved ] || sh child; exit")));
    wait_for_lines(&cluster, "ready", &["it"]);
    worker.signal(Signal::SIGTERM);
    wait_for_lines(&cluster, "heard", &["it"]);
    wait_until("it is shown as stopping", || cluster.attempts(job)[0]["phase"] == "stopping");
    cluster.open("save");
    worker.finish().exits(0);
    cluster.worker("a", "--cpus 1");
    cluster.ends_as(job, "succeeded");
    assert_eq!(column(&cluster.attempts(job), "outcome"), json!(["preempted", "succeeded"]));
}

#[test]
fn a_requeue_outlasts_a_crash_and_an_exit_of_the_task_s_own() {
    let mut cluster = Cluster::with_config("{}");
    cluster.worker("a", "--cpus 1");
    let requeue = format!("{ALLOT} requeue $ALLOT_JOB --tasks $ALLOT_TASK");
    let script = format!(
        "case {{attempt}} in 1) {};; 2|3) trap '' TERM; {requeue}; exit $(({{attempt}} - 2));; esac",
        listener("it")
    );
    let job = cluster.submit(&format!("--with-access --grace 5m {}", sh(&script)));
    wait_for_lines(&cluster, "ready", &["it"]);
    assert_eq!(cluster.ok("requeue --mine"), "job 1: requeued 1 running task\n");
    wait_for_lines(&cluster, "heard", &["it TERM"]);
    cluster.kill_master();
    cluster.open("end");
    cluster.restart_master();
    cluster.ends_as(job, "succeeded");
    assert_eq!(column(&cluster.attempts(job), "outcome"), json!(["requeued", "requeued", "requeued", "succeeded"]));
    let audited = json!(["requeue --tasks 0", "requeue --tasks 0", "requeue", "submit"]);
    assert_eq!(column(&cluster.json("audit 1"), "action"), audited);

    let older = serde_json::from_value(json!({"Tasks": [1, {"selection": {}, "states": [], "offset": 0}]})).unwrap();
    let frames = Wire::connect(&cluster.path("state/admin.access")).ask(&older);
    let Response::Tasks(tasks) = &frames[0] else { panic!("{frames:?}") };
    assert_eq!(json!(tasks[0].attempts[0].outcome), "preempted");
}

#[test]
fn every_member_of_a_gang_is_signalled_requeued_and_warned() {
    let cluster = Cluster::with_config("{}");
    let workers = ["a", "b"].map(|name| cluster.worker(name, "--cpus 1"));
    let script = listener("{attempt}.$ALLOT_RANK").replace(" TERM;", ";");
    let job = cluster.submit(&format!("--nodes 2 --signal USR2@5m --grace 5m {}", sh(&script)));
    wait_for_lines(&cluster, "ready", &["1.0", "1.1"]);
    assert_eq!(cluster.json("signal 1 USR1")["tasks"], 1);
    wait_for_lines(&cluster, "heard", &["1.0 USR1", "1.1 USR1"]);
    cluster.ok("requeue 1");
    wait_for_lines(&cluster, "ready", &["1.0", "1.1", "2.0", "2.1"]);
    workers[1].signal(Signal::SIGTERM);
    wait_for_lines(&cluster, "heard", &["1.0 USR1", "1.1 USR1", "2.0 USR2", "2.1 USR2"]);
    cluster.open("end");
    cluster.wait_for_count(job, "waiting", 1);
    assert_eq!(column(&cluster.attempts(job), "outcome"), json!(["requeued", "preempted"]));
}

#[test]
fn a_held_member_outlives_a_signal_and_does_not_outlast_rank_0() {
    let cluster = Cluster::with_config("{}");
    let workers = ["a", "b"].map(|name| cluster.worker(name, "--cpus 1"));
    let job = cluster.submit(&format!("--nodes 2 --launch first --signal USR2@5m --grace 5m {}", sh(&listener("it"))));
    wait_until("it runs", || cluster.read("ready") == "it\n" && cluster.attempts(job)[0]["phase"] == "running");
    cluster.ok("signal 1 USR1");
    wait_for_lines(&cluster, "heard", &["it USR1"]);
    workers[0].signal(Signal::SIGTERM);
    wait_for_lines(&cluster, "heard", &["it USR1", "it USR2"]);
    cluster.open("end");
    cluster.wait_for_count(job, "waiting", 1);
    assert_eq!(column(&cluster.attempts(job), "outcome"), json!(["preempted"]));
}

#[test]
fn mistakes_are_named() {
    let cluster = Cluster::with_config(r#"{"max_grace": "1m", "accounts": {"lab": {}}}"#);
    cluster.submit("--grace 1m --signal TERM --time-limit 2m -- true");
    for (command, error) in [
        ("submit --grace 61s -- true", "`max_grace`"),
        ("submit --dry-run --grace forever -- true", "`max_grace`"),
        ("submit --signal USR3 -- true", "not a signal"),
        ("submit --signal USR1 --time-limit 1m -- true", "before the program starts"),
        ("edit 1 --time-limit 30s", "before the program starts"),
        ("submit --grace 1s --sleep 1s", "has none"),
        ("signal 1", "and then the signal"),
        ("signal --mine 9", "give its name"),
        ("signal USR1 1", "USR1"),
        ("requeue 1 --tasks 5", "no task 5"),
    ] {
        cluster.allot(command).exits(2).says(error);
    }
    cluster.ok("token create --account lab --out lab.access");
    for command in ["signal 1 USR1", "requeue 1"] {
        cluster.allot(&format!("--access lab.access {command}")).exits(3).says("belongs to account");
    }
    Http::admin(&cluster).post("steer", json!({"action": "signal", "jobs": [1]})).fails(400, "bad-input", "`signal`");
}
