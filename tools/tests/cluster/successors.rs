//! Queueing ahead: short tasks follow each other on a node without the master, and nobody can tell but by the speed.

use std::collections::BTreeSet;

use crate::harness::{Cluster, Proxy, gate, logged, wait_until};

fn has_successors(cluster: &Cluster, job: u64) -> bool {
    cluster.ok(&format!("why {job}")).contains("queued on nodes")
}

/// A job that will not end by itself, once some of its tasks are queued on a node.
fn stream(cluster: &Cluster) -> u64 {
    let job = cluster.submit(&format!("--array 1-1000000 {}", logged("true")));
    wait_until("tasks are queued ahead", || has_successors(cluster, job));
    job
}

/// Pauses a job, and checks that what ran is what the master counts, each task once and as its first attempt.
fn pause_and_count(cluster: &Cluster, job: u64) -> u64 {
    cluster.ok(&format!("pause {job}"));
    wait_until("nothing is left on a node", || {
        !cluster.ok(&format!("why {job}")).contains("queued on node") && cluster.count(job, "running") == 0
    });
    let starts = Vec::from_iter(cluster.ledger().starts().into_iter().filter(|start| start.job == job));
    let first = BTreeSet::from_iter(starts.iter().filter(|start| start.attempt == 1).map(|start| start.task));
    assert_eq!([first.len() as u64, cluster.count(job, "succeeded")], [starts.len() as u64; 2]);
    starts.len() as u64
}

#[test]
fn a_pause_and_a_cancel_take_successors_back() {
    let cluster = Cluster::with_cores(2);
    let job = stream(&cluster);
    let ran = pause_and_count(&cluster, job);
    assert_eq!(cluster.count(job, "waiting"), 1_000_000 - ran);
    cluster.ok(&format!("resume {job}"));
    wait_until("tasks are queued ahead again", || has_successors(&cluster, job));
    cluster.ok(&format!("cancel {job}"));
    cluster.ends_as(job, "cancelled");
}

#[test]
fn more_urgent_work_and_a_late_worker_get_their_turn() {
    let cluster = Cluster::with_cores(2);
    let job = stream(&cluster);
    cluster.ok("submit --priority 1 --cpus 2 --wait -- true");
    let _late = cluster.worker("b", "--cpus 1");
    cluster.ok("node drain a --wait");
    wait_until("the late worker has successors", || has_successors(&cluster, job));
    pause_and_count(&cluster, job);
}

#[test]
fn a_crash_of_the_master_repeats_and_loses_no_successor() {
    let mut cluster = Cluster::with_cores(2);
    let job = stream(&cluster);
    for _ in 0..2 {
        cluster.kill_master();
        cluster.restart_master();
        let before = cluster.count(job, "succeeded");
        wait_until("it goes on", || cluster.count(job, "succeeded") > before + 50 && has_successors(&cluster, job));
    }
    pause_and_count(&cluster, job);
}

#[test]
fn no_task_waits_behind_one_that_turns_out_long() {
    let cluster = Cluster::with_cores(1);
    let _other = cluster.worker("b", "--cpus 1");
    let job =
        cluster.submit(&format!("--array 1-200 {}", logged(&format!("[ {{task}} != 50 ] || {{ {}; }}", gate("go")))));
    cluster.wait_for_count(job, "succeeded", 199);
    cluster.open("go");
    cluster.ends_as(job, "succeeded");
    cluster.ledger().assert_each_ran_once(200);
}

#[test]
fn successors_on_an_unreachable_node_are_said_to_wait_for_it() {
    let cluster = Cluster::with_config("{}");
    let proxy = Proxy::to(cluster.address());
    let _worker = cluster.worker("a", &format!("--cpus 2 --master {}", proxy.address));
    let job = stream(&cluster);
    // It may have run out of successors at the moment of the cut.
    wait_until("it is cut off with some", || {
        proxy.heal();
        wait_until("tasks are queued ahead", || has_successors(&cluster, job));
        proxy.cut();
        cluster.wait_for_node("a", "unreachable");
        cluster.ok(&format!("why {job}")).contains("they were queued on node a")
    });
    proxy.heal();
    pause_and_count(&cluster, job);
}
