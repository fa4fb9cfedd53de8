//! Workers that are cut off, frozen, killed, stopped, drained or broken.

use std::{
    io::Write,
    os::{fd::OwnedFd, unix::net::UnixStream},
};

use nix::unistd::gethostname;
use serde_json::json;

use crate::harness::{
    ALLOT, Cluster, Process, Proxy, Signal, Victim, column, gate, is_alive, logged, signal, wait_until, worker_proper,
};

const SHORT_LEASE: &str = r#"{"lease": "4s"}"#;

/// A task whose first attempt stays, with a grandchild, and whose later ones fail unless all of that is dead.
fn exclusive_task() -> String {
    logged("exec 9>lock; flock -n 9 || exit 99; [ {attempt} != 1 ] || { sh -c 'sleep 600 & : >deep; wait' & wait; }")
}

/// Starts that task on worker `a`, then adds an idle worker `b`.
fn start_on_a(cluster: &Cluster, flags: &str) -> (u64, Process) {
    let worker = cluster.worker("a", &format!("--cpus 1 {flags}"));
    let job = cluster.submit(&exclusive_task());
    wait_until("the grandchild has started", || cluster.path("deep").exists());
    cluster.worker("b", "--cpus 1");
    (job, worker)
}

#[track_caller]
fn assert_moved_to_b(cluster: &Cluster, job: u64, first_outcome: &str) {
    cluster.ends_as(job, "succeeded");
    let attempts = cluster.attempts(job);
    assert_eq!(column(&attempts, "outcome"), json!([first_outcome, "succeeded"]));
    assert_eq!(column(&attempts, "node"), json!(["a", "b"]));
    assert_eq!(cluster.ledger().starts().len(), 2);
}

#[test]
fn a_cut_shorter_than_the_lease_restarts_nothing() {
    let cluster = Cluster::with_config("{}");
    let proxy = Proxy::to(cluster.address());
    cluster.worker("a", &format!("--cpus 2 --master {}", proxy.address));
    let job = cluster.submit(&format!("--array 1-2 {}", logged(&format!("{}; echo {{task}}", gate("{task}")))));
    cluster.wait_for_starts(2);
    cluster.worker("b", "--cpus 2");
    proxy.cut();
    cluster.wait_for_node("a", "unreachable");
    cluster.open("1");
    wait_until("one task has ended meanwhile", || cluster.ledger().ends().len() == 1);
    proxy.heal();
    cluster.wait_for_node("a", "up");
    cluster.open("2");
    cluster.ends_as(job, "succeeded");
    assert_eq!(cluster.ok("logs last"), "1\n2\n");
    cluster.ledger().assert_each_ran_once(2);
}

#[test]
fn an_assignment_and_a_cancel_that_were_lost_on_the_way_are_sent_again() {
    let cluster = Cluster::with_config("{}");
    let proxy = Proxy::to(cluster.address());
    cluster.worker("a", &format!("--cpus 2 --master {}", proxy.address));
    let doomed = cluster.submit(&logged("sleep 600"));
    let pid = cluster.wait_for_starts(1)[0].pid;
    proxy.black_hole();
    let job = cluster.submit(&logged("true"));
    cluster.wait_for_count(job, "running", 1);
    cluster.ok(&format!("cancel {doomed}"));
    proxy.cut();
    proxy.heal();
    cluster.ends_as(job, "succeeded");
    cluster.ends_as(doomed, "cancelled");
    assert_eq!(column(&cluster.attempts(job), "number"), json!([1]));
    assert!(!is_alive(pid));
}

#[test]
fn past_the_lease_a_silent_worker_kills_its_copy_before_the_retry() {
    let cluster = Cluster::with_config(SHORT_LEASE);
    let proxy = Proxy::to(cluster.address());
    let (job, _) = start_on_a(&cluster, &format!("--master {}", proxy.address));
    proxy.black_hole();
    assert_moved_to_b(&cluster, job, "lost");
    proxy.heal();
    cluster.ok("run --where node=a -- true");
    assert_moved_to_b(&cluster, job, "lost");
}

#[test]
fn past_the_lease_the_guardian_kills_the_copy_of_a_stopped_worker() {
    let cluster = Cluster::with_config(SHORT_LEASE);
    let (job, worker) = start_on_a(&cluster, "");
    signal(worker_proper(&worker), Signal::SIGSTOP);
    assert_moved_to_b(&cluster, job, "lost");
    worker.finish().exits(1).says("hung past its lease");
}

#[test]
fn a_stale_result_is_ignored() {
    let cluster = Cluster::with_config("{}");
    let proxy = Proxy::to(cluster.address());
    cluster.worker("a", &format!("--cpus 1 --master {}", proxy.address));
    let job = cluster.submit(&logged(&format!("{}; echo {{attempt}}; [ {{attempt}} = 2 ]", gate("go"))));
    let pid = cluster.wait_for_starts(1)[0].pid;
    cluster.allot("node forget a").exits(2).says("connected");
    cluster.worker("b", "--cpus 1");
    proxy.cut();
    cluster.wait_for_node("a", "unreachable");
    cluster.open("go");
    wait_until("the first attempt has failed", || !is_alive(pid));
    cluster.ok("node forget a");
    assert!(cluster.node("a").is_null());
    assert_moved_to_b(&cluster, job, "lost");
    proxy.heal();
    // A worker reports in order, so the old result has arrived before this one.
    cluster.ok("run --where node=a -- true");
    assert_moved_to_b(&cluster, job, "lost");
    assert_eq!(cluster.ok(&format!("logs {job}")), "2\n");
}

/// The lease and the grace period both outlast the tests' patience.
#[test]
fn a_killed_worker_takes_its_tree_along_and_the_task_moves_at_once() {
    for victim in [Victim::Guardian, Victim::Proper] {
        let cluster = Cluster::with_config(r#"{"grace": "1h"}"#);
        let (job, worker) = start_on_a(&cluster, "");
        victim.kill(&worker);
        assert_moved_to_b(&cluster, job, "lost");
        cluster.wait_for_node("a", "gone");
    }
}

#[test]
fn a_worker_spares_the_daemons_of_the_script_that_became_it() {
    let cluster = Cluster::with_config("{}");
    let script = r#"setsid sh -c 'setsid sleep 600 & echo $$ $! >daemons; wait' &
        until [ -s daemons ]; do sleep 0.01; done
        exec "$0" worker --name a"#;
    let worker = cluster.launch(cluster.program("sh", "-c").args([script, ALLOT]));
    cluster.ok("run -- true");
    worker.end(Signal::SIGTERM).exits(0);
    let alive: Vec<_> = cluster.read("daemons").split_whitespace().map(|pid| is_alive(pid.parse().unwrap())).collect();
    assert_eq!(alive, [true, true]);
}

/// An orphan's parent is init. A shell stands in for that here, so that a failure costs only the shell's children.
#[test]
fn a_worker_orphaned_before_it_starts_spares_the_children_of_its_new_parent() {
    let cluster = Cluster::with_config("{}");
    let (mut guardian, child) = UnixStream::pair().unwrap();
    let briefing = json!({"name": "a", "identity": 1, "folder": cluster.path(""), "guardian": i32::MAX, "strangers": [], "runtimes": []});
    writeln!(guardian, "{briefing}").unwrap();
    drop(guardian);
    let script = r#"setsid sh -c ': >apart; exec sleep 600' &
        until [ -e apart ]; do sleep 0.01; done
        "$0" worker --guarded; kill -TERM $!; wait $!"#;
    let mut shell = cluster.program("sh", "-c");
    shell.args([script, ALLOT]).stdin(OwnedFd::from(child));
    cluster.launch(&mut shell).finish().says("the guardian process died").exits(128 + Signal::SIGTERM as i32);
}

#[test]
fn a_worker_that_lost_both_processes_cleans_up_when_it_comes_back() {
    let cluster = Cluster::with_config("{}");
    let worker = cluster.worker("a", "--cpus 1");
    let job = cluster.submit(&exclusive_task());
    wait_until("the grandchild has started", || cluster.path("deep").exists());
    Victim::Both.kill(&worker);
    cluster.wait_for_node("a", "unreachable");
    cluster.worker("a", "--cpus 1");
    cluster.ends_as(job, "succeeded");
    assert_eq!(column(&cluster.attempts(job), "outcome"), json!(["lost", "succeeded"]));
}

#[test]
fn a_clean_stop_requeues_tasks_at_once() {
    for stop in [Signal::SIGTERM, Signal::SIGINT] {
        let cluster = Cluster::with_config("{}");
        let (job, worker) = start_on_a(&cluster, "");
        worker.end(stop).exits(0);
        assert_moved_to_b(&cluster, job, "preempted");
        cluster.wait_for_node("a", "gone");
    }
}

#[test]
fn a_drained_node_finishes_its_task_and_takes_no_other() {
    let mut cluster = Cluster::with_cores(2);
    let running = cluster.submit(&logged(&gate("go")));
    cluster.wait_for_starts(1);
    cluster.ok("node drain a");
    let held = cluster.submit(&logged("true"));
    cluster.kill_master();
    cluster.restart_master();
    cluster.wait_for_node("a", "draining");
    cluster.open("go");
    cluster.ends_as(running, "succeeded");
    assert_eq!(cluster.count(held, "waiting"), 1);
    cluster.ok("node resume a");
    cluster.ends_as(held, "succeeded");
    cluster.ledger().assert_each_ran_once(2);
}

#[test]
fn a_second_worker_of_the_same_name_is_refused() {
    let cluster = Cluster::with_cores(1);
    let job = cluster.submit(&logged(&gate("go")));
    let pid = cluster.wait_for_starts(1)[0].pid;
    let identity = format!("state/workers/{}/a/identity", gethostname().unwrap().display());
    cluster.allot("worker --name a").exits(2).says("already running").says(&identity);
    cluster
        .allot("worker --name a --dir elsewhere --access state/worker.access")
        .exits(3)
        .says("another worker named a");
    cluster.write(&identity.replacen("state", "copy", 1), cluster.read(&identity));
    cluster.allot("worker --name a --dir copy --access state/worker.access").exits(3).says("another worker named a");
    assert!(is_alive(pid));
    cluster.open("go");
    cluster.ends_as(job, "succeeded");
    cluster.ledger().assert_each_ran_once(1);
}

#[test]
fn retries_leave_a_node_that_fails_everything_and_it_is_flagged() {
    let cluster = Cluster::with_cores(2);
    cluster.worker("broken", "--cpus 4");
    let job = cluster.submit(&format!("--array 1-100 --retries 2 {}", logged("[ $ALLOT_NODE != broken ]")));
    cluster.ends_as(job, "succeeded");
    assert_eq!(cluster.ledger().starts().iter().filter(|start| start.node == "a").count(), 100);
    wait_until("the node is flagged", || cluster.node("broken")["flagged"] == true);
    assert_eq!(cluster.node("a")["flagged"], false);
    cluster.master().wait_for_stderr("it gets none for");
    cluster.ok("node resume broken");
    wait_until("the flag is cleared", || cluster.node("broken")["flagged"] == false);
}
