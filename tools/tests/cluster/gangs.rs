//! Gangs on real workers. Where and when they are placed is tested on simulated time.

use serde_json::json;

use crate::harness::{ALLOT, Cluster, Process, Signal, column, gate, is_alive, logged, sh, wait_until};

/// The workers a and b, at addresses of their own.
pub(crate) fn pair() -> (Cluster, [Process; 2]) {
    let cluster = Cluster::with_config(r#"{"grace": "1s"}"#);
    let workers = [cluster.worker("a", "--cpus 2"), cluster.worker("b", "--cpus 2 --address 127.0.0.2")];
    (cluster, workers)
}

#[test]
fn each_member_knows_the_others_and_has_output_of_its_own() {
    let (cluster, _) = pair();
    let script = "echo $ALLOT_RANK/$ALLOT_NODES $ALLOT_NODE $ALLOT_HOSTS $(cat $ALLOT_HOSTFILE); \
                  echo $PET_NODE_RANK/$PET_NNODES $PET_MASTER_ADDR $((PET_MASTER_PORT - ALLOT_PORT)) >&2; echo $ALLOT_PORT >>ports";
    let ran = cluster.allot(&format!("run --nodes 2 --cpus 2 --prefer node=b --prefix {}", sh(script))).exits(0);
    let hosts = "127.0.0.2,127.0.0.1 127.0.0.2 127.0.0.2 127.0.0.1 127.0.0.1";
    assert!(ran.text().contains(&format!("main[0] rank 1: 1/2 a {hosts}\n")), "{}", ran.text());
    assert_eq!(cluster.ok("logs 1"), format!("0/2 b {hosts}\n1/2 a {hosts}\n"));
    assert_eq!(cluster.ok("logs 1 --rank 1 --stderr --follow"), "1/2 127.0.0.2 0\n");
    assert_eq!(column(&cluster.json("logs 1 --tail 1"), "rank"), json!([0, 1]));
    cluster.allot("logs 1 --rank 2").says("there is no rank 2");
    let ports = Vec::from_iter(cluster.read("ports").lines().map(|port| port.parse::<u16>().unwrap()));
    assert!(ports[0] > 0 && ports == [ports[0]; 2], "{ports:?}");
    let attempt = cluster.attempts(1)[0].take();
    assert_eq!(json!([attempt["node"], attempt["nodes"]]), json!(["b", ["b", "a"]]));
    assert_eq!(column(&cluster.json("jobs --node a"), "id"), json!([1]));
    assert_eq!(
        cluster.temporary_files().iter().filter(|file| file.extension().is_some_and(|it| it == "hosts")).count(),
        0
    );
}

#[test]
fn no_member_runs_until_all_are_staged_even_across_a_crash_of_the_master() {
    let (mut cluster, _) = pair();
    let setup = format!("touch $ALLOT_NODE.setup; [ $ALLOT_NODE = a ] || {}; touch $ALLOT_NODE.staged", gate("setup"));
    let body = logged(&format!("test -e b.staged && {}", gate("run")));
    let job = cluster.submit(&format!("--nodes 2 --provision x=1 --setup '{setup}' {body}"));
    wait_until("only b is setting up", || {
        cluster.path("a.staged").exists() && cluster.attempts(job)[0]["phase"] == "setting-up"
    });
    cluster.kill_master();
    cluster.open("setup");
    cluster.restart_master();
    cluster.wait_for_starts(2);
    cluster.kill_master();
    cluster.restart_master();
    assert_eq!(json!([cluster.node("a")["cpus_used"], cluster.node("b")["cpus_used"]]), json!([1, 1]));
    cluster.open("run");
    cluster.ends_as(job, "succeeded");
    assert_eq!((cluster.ledger().starts().len(), column(&cluster.attempts(job), "number")), (2, json!([1])));
}

#[test]
fn a_failing_member_stops_the_rest_and_gives_its_exit_code() {
    let (cluster, _) = pair();
    let body = logged(
        "if [ $ALLOT_RANK = 1 ]; then until [ $(wc -l <ledger) = 2 ]; do sleep 0.1; done; exit 7; fi; trap '' TERM; sleep 600",
    );
    cluster.allot(&format!("run --nodes 2 --prefer node=a {body}")).exits(7).says("rank 1 on node b: exit code 7");
    assert!(cluster.ledger().starts().iter().all(|start| !is_alive(start.pid)));
}

#[test]
fn a_gang_that_loses_a_worker_runs_again_whole() {
    let (cluster, [_, b]) = pair();
    let job = cluster.submit(&format!("--nodes 2 {}", logged("[ $ALLOT_ATTEMPT = 2 ] || sleep 600")));
    let first = cluster.wait_for_starts(2);
    b.end(Signal::SIGKILL);
    wait_until("the other member is stopped", || first.iter().all(|start| !is_alive(start.pid)));
    cluster.worker("c", "--cpus 1");
    cluster.ends_as(job, "succeeded");
    assert_eq!(column(&cluster.attempts(job), "outcome"), json!(["lost", "succeeded"]));
}

#[test]
fn with_launch_first_only_rank_0_runs_and_the_rest_are_held() {
    let (cluster, _) = pair();
    let job = cluster.submit(&format!("--nodes 2 --launch first --prefer node=a {}", logged(&gate("go"))));
    wait_until("it runs", || cluster.attempts(job)[0]["phase"] == "running");
    assert_eq!(column(&cluster.json("node show b")["attempts"], "rank"), json!([1]));
    assert!(cluster.ok(&format!("job {job}")).contains("nodes 2; launch first"));
    cluster.open("go");
    cluster.ends_as(job, "succeeded");
    cluster.ledger().assert_each_ran_once(1);
    cluster.ok("run --nodes 2 --sleep 0.1");
}

#[test]
fn what_cannot_be_a_gang_is_refused_and_one_too_large_is_warned_of() {
    let (cluster, _) = pair();
    for (line, words) in [
        ("submit --nodes 0 --sleep 0", "nodes must be 1 or more"),
        ("submit --nodes 1025 --sleep 0", "limit of 1024"),
        ("submit --same rack --sleep 0", "need --nodes"),
        ("submit --nodes 2 --launch first --sleep 0", "needs a program"),
        ("worker --address a,b", "cannot be a worker's address"),
    ] {
        cluster.allot(line).exits(2).says(words);
    }
    cluster.allot("submit --nodes 3 --sleep 0").exits(0).says("each task needs 3 nodes, and 2 of 2 nodes fit");
    cluster.worker("c", "--cpus 1");
    cluster.ends_as(1, "succeeded");
}

#[test]
fn exec_and_rsh_reach_a_member_that_is_held_and_only_rank_0_takes_input() {
    let (cluster, _) = pair();
    let job = cluster.submit(&format!("--nodes 2 --launch first --prefer node=a {}", sh(&gate("go"))));
    wait_until("it runs", || cluster.attempts(job)[0]["phase"] == "running");
    assert_eq!(cluster.ok(&format!("exec {job} --rank 1 {}", sh("echo $ALLOT_RANK $ALLOT_NODE"))), "1 b\n");
    cluster.allot(&format!("exec {job} --rank 2 -- true")).says("no rank 2");
    let inside = format!("exec {job} -- {ALLOT} rsh");
    assert_eq!(cluster.allot(&format!("{inside} 127.0.0.2 echo -n '$ALLOT_NODE;' exit 3")).exits(3).text(), "b");
    cluster.allot(&format!("{inside} elsewhere true")).exits(2).says("not among this gang's hosts");
    cluster.allot("rsh 127.0.0.2 true").exits(2).says("only inside a task");
    cluster.open("go");
    cluster.ends_as(job, "succeeded");

    cluster.pipe("hello", &format!("run --nodes 2 --stdin {}", sh("echo $ALLOT_RANK $(cat)"))).exits(0);
    assert_eq!(cluster.ok("logs last"), "0 hello\n1\n");
}

#[test]
fn run_prints_every_line_of_every_member_past_max_output() {
    let cluster = Cluster::with_config(r#"{"max_output": "64K"}"#);
    let _workers = ["a", "b"].map(|name| cluster.worker(name, ""));
    let printed = cluster.ok(&format!("run --nodes 2 {}", sh("yes $(printf %0999d $ALLOT_RANK) | head -n 20000")));
    let counts =
        [0, 1].map(|rank| printed.lines().filter(|line| line.len() == 999 && line.ends_with(['0', '1'][rank])).count());
    assert_eq!((counts, printed.len()), ([20_000; 2], 40_000_000));
}

#[test]
fn env_all_leaves_out_what_a_gang_was_told_of_itself() {
    let cluster = Cluster::with_cores(3);
    let line = format!("run --env-all --cpus 3 {}", sh("printf %s $PET_NNODES-$OMP_NUM_THREADS-$OWN"));
    let inside =
        [("ALLOT_RANK", "0"), ("ALLOT_CPUS", "0.1"), ("PET_NNODES", "2"), ("OMP_NUM_THREADS", "1"), ("OWN", "x")];
    assert_eq!(cluster.launch(cluster.program(ALLOT, &line).envs(inside)).finish().exits(0).text(), "-3-x");
}
