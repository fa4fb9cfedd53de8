//! Resources, labels, licences and GPUs on real workers. The rules themselves are tested on simulated time.

use serde_json::json;

use crate::harness::{Cluster, Signal, column, gate, logged, sh, wait_until};

#[test]
fn work_that_no_node_could_run_is_explained_and_starts_after_a_label_or_an_edit() {
    let cluster = Cluster::with_cores(2);
    cluster.allot("submit --where zone=west --sleep 0").exits(0).says("1 lacks zone=west");
    cluster.allot("submit --cpus 64 --sleep 0").exits(0).says("1 has under 64 cores");
    cluster.wait_for_reason(1, "no-node-matches");
    cluster.wait_for_reason(2, "too-big");
    cluster.ok("node label a zone=west");
    cluster.ok("edit 2 --cpus 0.5");
    cluster.ends_as(1, "succeeded");
    cluster.ends_as(2, "succeeded");
    cluster.allot("submit --where 'zone in (a b)' --sleep 0").exits(2).says("character 12");
}

#[test]
fn labels_set_on_a_live_node_outlast_restarts() {
    let mut cluster = Cluster::with_config("{}");
    let worker = cluster.worker("a", "--label rack=1 --label disk=slow");
    cluster.ok("node label a rack=2 disk-");
    worker.end(Signal::SIGTERM);
    cluster.kill_master();
    cluster.restart_master();
    cluster.worker("a", "--label rack=1 --label disk=slow");
    let labels = cluster.node("a")["labels"].take();
    assert_eq!(json!([labels["node"], labels["os"], labels["rack"], labels["disk"]]), json!(["a", "linux", "2", null]));
}

#[test]
fn a_licence_holds_across_a_restart_and_follows_a_reload() {
    let mut cluster = Cluster::with_config(r#"{"limits": {"nuke": {"max": 1}}}"#);
    cluster.worker("a", "--cpus 4");
    cluster.allot("submit --limit nuek --sleep 0").exits(2).says("nearest known one is `nuke`");
    let job = cluster.submit(&format!("--array 1-3 --limit nuke {}", logged(&gate("go"))));
    cluster.wait_for_starts(1);
    cluster.kill_master();
    cluster.restart_master();
    cluster.wait_for_node("a", "up");
    cluster.wait_for_reason(job, "limit");

    cluster.write("config.json", "{}");
    cluster.allot("reload").exits(2).says("unfinished job 1 uses it");
    cluster.write("config.json", r#"{"limits": {"nuke": {"max": 2}}, "policy": "pack"}"#);
    cluster.master().signal(Signal::SIGHUP);
    cluster.wait_for_starts(2);
    wait_until("the policy has changed", || cluster.json("status")["policy"] == "pack");
    cluster.open("go");
    cluster.ends_as(job, "succeeded");
    assert_eq!(cluster.ledger().most_at_once(), 2);
}

#[test]
fn a_task_past_its_memory_is_stopped() {
    let cluster = Cluster::with_cores(2);
    let job = cluster
        .submit(&format!("--mem 16M {}", sh("x=$(head -c 64000000 /dev/zero | tr '\\0' x); sleep 600; echo $x")));
    cluster.ends_as(job, "failed");
    assert_eq!(cluster.attempts(job)[0]["outcome"], "out-of-memory");
}

#[test]
fn a_borrower_gives_the_gpu_node_back() {
    let cluster = Cluster::with_config("{}");
    cluster.worker("cpu", "--cpus 1");
    cluster.worker("gpu", "--cpus 2 --gpus 2");
    let borrowers = cluster.submit(&format!("--array 1-3 {}", logged(&gate("go"))));
    cluster.wait_for_starts(3);
    assert_eq!(cluster.ok(&format!("run --gpus 2 {}", sh("echo $CUDA_VISIBLE_DEVICES"))), "0,1\n");
    cluster.open("go");
    cluster.ends_as(borrowers, "succeeded");
    let tasks = cluster.tasks(borrowers);
    let outcomes: Vec<_> = (0..3).map(|task| column(&tasks[task]["attempts"], "outcome")).collect();
    assert_eq!(outcomes, [json!(["succeeded"]), json!(["succeeded"]), json!(["preempted", "succeeded"])]);
}

#[test]
fn setup_runs_once_for_each_change_of_value() {
    let cluster = Cluster::with_cores(3);
    let submit = |image: &str, setup: &str| {
        cluster
            .submit(&format!("--array 1-4 --provision image={image} --setup '{setup}' -- grep -qx {image} installed"))
    };
    let install = "echo $ALLOT_PROVISION_IMAGE | tee -a setups > installed";
    for job in [submit("a", install), submit("b", install)] {
        cluster.ends_as(job, "succeeded");
    }
    assert_eq!(cluster.read("setups"), "a\nb\n");
    assert_eq!(cluster.node("a")["provisioned"], json!({"image": "b"}));

    let broken = submit("c", "exit 9");
    cluster.ends_as(broken, "failed");
    assert_eq!(cluster.attempts(broken)[0]["outcome"], "not-started");
    assert_eq!(cluster.node("a")["provisioned"], json!({}));
}
