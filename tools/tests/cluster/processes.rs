//! A task's processes: how they are stopped, what they may leave behind, and how their deaths are told.

use std::fs;

use serde_json::json;

use crate::harness::{ALLOT, Cluster, Signal, column, sh, wait_until};

/// A script with a background child, and one that ignores SIGTERM. All of them hold a lock.
const STUBBORN: &str = "exec 9>lock; flock 9; sleep 600 & (trap '' TERM; : >ready; sleep 600) & wait";
const OBLIGING: &str = "[ {attempt} = 1 ] || exit 3; trap 'exit 0' TERM; : >ready; sleep 600 & wait";

/// The next task on the only core succeeds if it finds the lock free.
fn check_all_gone_before_reuse(flags: &str, stop: impl Fn(&Cluster), outcome: &str) {
    let cluster = Cluster::with_config(r#"{"grace": "1s"}"#);
    cluster.worker("a", "--cpus 1");
    let job = cluster.submit(&format!("{flags} {}", sh(STUBBORN)));
    let next = cluster.submit("-- flock -n lock true");
    stop(&cluster);
    cluster.ends_as(next, "succeeded");
    assert_eq!(column(&cluster.attempts(job), "outcome"), json!([outcome]));
}

fn wait_until_ready(cluster: &Cluster) {
    wait_until("the task is ready", || cluster.path("ready").exists());
}

#[test]
fn a_cancel_ends_every_child_before_the_core_is_reused() {
    let cancel = |cluster: &Cluster| {
        wait_until_ready(cluster);
        cluster.ok("cancel 1");
    };
    check_all_gone_before_reuse("", cancel, "cancelled");
}

#[test]
fn a_time_limit_ends_every_child_before_the_core_is_reused() {
    check_all_gone_before_reuse("--time-limit 1s", |_| {}, "timed-out");
}

#[test]
fn a_task_that_ignores_sigterm_is_killed_after_the_grace_period() {
    let cluster = Cluster::with_config(r#"{"grace": "1s"}"#);
    cluster.worker("a", "--cpus 1");
    let job = cluster.submit(&sh("trap '' TERM; : >ready; sleep 600"));
    wait_until_ready(&cluster);
    cluster.ok("cancel last");
    cluster.ends_as(job, "cancelled");
    assert_eq!(column(&cluster.attempts(job), "signal"), json!([9]));
}

#[test]
fn what_a_task_leaves_behind_dies_with_it() {
    let cluster = Cluster::with_cores(1);
    cluster.ok(&format!("run {}", sh("exec 9>lock; flock 9; sleep 600 &")));
    cluster.ok("run -- flock -n lock true");
}

#[test]
fn exiting_0_on_a_time_limit_is_no_success() {
    let cluster = Cluster::with_cores(1);
    let job = cluster.submit(&format!("--time-limit 1s {}", sh(OBLIGING)));
    cluster.ends_as(job, "failed");
    assert_eq!(column(&cluster.attempts(job), "outcome"), json!(["timed-out"]));
}

#[test]
fn exiting_0_when_preempted_is_no_success() {
    let cluster = Cluster::with_config("{}");
    let worker = cluster.worker("a", "--cpus 1");
    let job = cluster.submit(&sh(OBLIGING));
    wait_until_ready(&cluster);
    worker.end(Signal::SIGTERM).exits(0);
    cluster.worker("a", "--cpus 1");
    cluster.ends_as(job, "failed");
    assert_eq!(column(&cluster.attempts(job), "outcome"), json!(["preempted", "failed"]));
}

#[test]
fn a_crash_a_missing_program_and_one_that_is_not_executable_read_differently() {
    let cluster = Cluster::with_cores(1);
    cluster.write("plain", "text");
    let cases = [
        (sh("ulimit -c 0; kill -SEGV $$"), 139, "SIGSEGV", "failed"),
        ("-- no-such-program".into(), 1, "not found", "not-started"),
        ("-- ./plain".into(), 1, "not executable", "not-started"),
    ];
    for ((command, code, message, outcome), job) in cases.into_iter().zip(1..) {
        cluster.allot(&format!("run {command}")).exits(code).says(message);
        assert_eq!(column(&cluster.attempts(job), "outcome"), json!([outcome]));
    }
}

#[test]
fn a_worker_under_taskset_offers_one_core() {
    let cluster = Cluster::with_config("{}");
    let status = fs::read_to_string("/proc/self/status").unwrap();
    let allowed = status.lines().find_map(|line| line.strip_prefix("Cpus_allowed_list:")).unwrap();
    let core = allowed.trim().split([',', '-']).next().unwrap();
    cluster.launch(cluster.program("taskset", &format!("-c {core}")).args([ALLOT, "worker", "--name", "a"]));
    cluster.wait_for_node("a", "up");
    assert_eq!(cluster.node("a")["cpus"].as_f64(), Some(1.0));
}

#[test]
fn a_task_gets_no_file_that_its_worker_was_started_with() {
    let cluster = Cluster::with_config("{}");
    cluster.launch(cluster.program("sh", "-c").args([r#"exec "$0" worker --name a 7>private"#, ALLOT]));
    cluster.wait_for_node("a", "up");
    let files = cluster.ok("run -- ls -l /proc/self/fd/");
    assert!(files.contains("/dev/null") && !files.contains("private"), "{files}");
}

#[test]
fn a_task_past_its_memory_is_stopped() {
    let cluster = Cluster::with_config("{}");
    cluster.worker("a", "--cpus 1 --mem 1G");
    let job = cluster.submit(&format!("--mem 8M {}", sh("dd if=/dev/zero bs=64M count=1 | sleep 600")));
    cluster.ends_as(job, "failed");
    assert_eq!(column(&cluster.attempts(job), "outcome"), json!(["out-of-memory"]));
}
