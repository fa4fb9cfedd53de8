//! Policies, the config, YACS, `start-workers`, `generate`, `analyze` and the demo.

use std::{fs, io::Write, net::TcpStream};

use serde_json::{Value, json};

use crate::harness::{Cluster, Process, Signal, children_of, column, signal, wait_until};

const YACS_CONFIG: &str = r#"{"Workers": [
    {"Worker_id": 1, "slots": 5, "port": 4000},
    {"Worker_id": 2, "slots": 7, "port": 4001},
    {"Worker_id": 3, "slots": 3, "port": 4002, "ip": "127.0.0.1"}]}"#;

fn wait_for_workers(cluster: &Cluster, count: usize) {
    wait_until("every worker is up", || column(&cluster.json("nodes"), "state") == json!(vec!["up"; count]));
}

/// A master with these flags, and the `start-workers` of the YACS config.
fn yacs_cluster(flags: &str) -> (Cluster, Process) {
    let mut cluster = Cluster::new();
    cluster.write("config.json", YACS_CONFIG);
    cluster.start_master(flags);
    let starter = cluster.spawn("start-workers");
    wait_for_workers(&cluster, 3);
    (cluster, starter)
}

/// The nodes that long tasks go to, under the policy that some flags choose.
fn placements(flags: &str, policy: &str, tasks: u64) -> String {
    let (cluster, _) = yacs_cluster(flags);
    assert_eq!(cluster.json("status")["policy"], policy);
    let job = cluster.submit(&format!("--array 1-{tasks} --sleep 1h"));
    cluster.wait_for_count(job, "running", tasks);
    let node = |task: &Value| task["attempts"][0]["node"].as_str().unwrap().to_string();
    cluster.tasks(job).as_array().unwrap().iter().map(node).collect()
}

#[test]
fn the_flag_chooses_the_policy() {
    assert_eq!(placements("RR", "round-robin", 12), "123123123121");
    assert_eq!(placements("", "least-loaded", 6), "221212");
    assert_eq!(placements("--policy pack", "pack", 9), "333111112");
    for (flags, policy) in [("--policy lowest-usage", "lowest-usage"), ("r --seed 1", "random")] {
        let nodes = placements(flags, policy, 15);
        assert_eq!(['1', '2', '3'].map(|node| nodes.matches(node).count()), [5, 7, 3]);
    }
}

#[test]
fn a_reload_applies_a_good_config_and_ignores_a_bad_one() {
    let mut cluster = Cluster::with_config(r#"{"policy": "pack"}"#);
    cluster.write("config.json", r#"{"policy": "rr"}"#);
    cluster.master().signal(Signal::SIGHUP);
    wait_until("SIGHUP has reloaded it", || cluster.json("status")["policy"] == "round-robin");
    cluster.write("config.json", r#"{"policy": "pack", "leese": "1m"}"#);
    cluster.allot("reload").exits(2).says("`lease`");
    assert_eq!(cluster.json("status")["policy"], "round-robin");

    cluster.write("config.json", r#"{"policy": "pack"}"#);
    cluster.end_master(Signal::SIGINT).exits(0);
    cluster.start_master("--policy random");
    cluster.ok("reload");
    assert_eq!(cluster.json("status")["policy"], "random", "the flag beats the file");
}

#[test]
fn yacs_requests_run_their_reduces_after_their_maps() {
    let (cluster, _) = yacs_cluster("--yacs 127.0.0.1:0");
    let port = cluster.json("status")["yacs"].as_str().unwrap().to_string();
    let send = |text: &str| TcpStream::connect(&port).unwrap().write_all(text.as_bytes()).unwrap();
    let request = json!({"job_id": "0",
        "map_tasks": [{"task_id": "0_M0", "duration": 0.2}, {"task_id": "0_M1", "duration": 0.1}],
        "reduce_tasks": [{"task_id": "0_R0", "duration": 0.1}]});
    for bad in ["not JSON", r#"{"command": ["touch", "ran"]}"#] {
        send(bad);
    }
    wait_until("both are refused", || cluster.master().stderr().matches("YACS request:").count() == 2);
    // A generator starts again at the same id on every run.
    send(&request.to_string());
    send(&request.to_string());
    cluster.pipe(request.to_string(), "submit --file -").exits(0);
    wait_until("all three are there", || column(&cluster.json("jobs"), "id") == json!([3, 2, 1]));
    cluster.ok("wait 1 2 3");
    let tasks = cluster.tasks(1);
    assert_eq!((column(&tasks, "group"), column(&tasks, "index")), (json!(["map", "map", "reduce"]), json!([0, 1, 0])));
    let time = |task: usize, field: &str| tasks[task]["attempts"][0][field].as_str().unwrap();
    assert!(time(2, "started_at") >= time(0, "ended_at").max(time(1, "ended_at")));
}

#[test]
fn start_workers_restarts_a_crashed_worker_and_takes_all_along() {
    for stop in [Signal::SIGINT, Signal::SIGKILL] {
        let (cluster, starter) = yacs_cluster("");
        let crashed = children_of(starter.pid())[0];
        signal(crashed, Signal::SIGKILL);
        wait_until("a worker has joined again", || cluster.master().stderr().matches("joined").count() == 4);
        wait_for_workers(&cluster, 3);
        starter.end(stop);
        wait_until("only the master is left", || cluster.pids() == [cluster.master().pid()]);
        wait_until("all said goodbye", || column(&cluster.json("nodes"), "state") == json!(vec!["gone"; 3]));
    }
}

#[test]
fn init_writes_a_config_whose_workers_wait_for_their_master() {
    let mut cluster = Cluster::new();
    cluster.ok("init --workers 2 --slots 3");
    cluster.allot("init --workers 9").exits(2).says("config.json");
    cluster.spawn("start-workers");
    cluster.start_master("");
    wait_for_workers(&cluster, 2);
    assert_eq!(cluster.json("status")["cpus"].as_f64(), Some(6.0));
}

#[test]
fn generated_load_is_analyzed_per_policy_with_or_without_a_master() {
    let (mut cluster, _) = yacs_cluster("rr");
    let generate = "generate 5 --maps 2 --reduces 1 --duration 1s --time-scale 0.02 --seed 1 --wait";
    assert_eq!(cluster.json(generate), json!({"jobs": [1, 2, 3, 4, 5]}));
    cluster.end_master(Signal::SIGTERM);
    cluster.start_master("pack");
    cluster.ok(generate);
    let live = cluster.json("analyze");
    assert_eq!(column(&live, "policy"), json!(["round-robin", "pack"]));
    assert_eq!((column(&live, "jobs"), column(&live, "tasks")), (json!([5, 5]), json!([15, 15])));
    assert!(
        live[0]["task_time"]["mean_s"].as_f64() >= Some(0.019)
            && live[0]["job_time"]["median_s"].as_f64() >= Some(0.038)
    );

    cluster.kill_master();
    assert_eq!(cluster.json("analyze state --out report"), live);
    let files: Vec<_> = fs::read_dir(cluster.path("report")).unwrap().map(|file| file.unwrap().path()).collect();
    let count = |extension: &str| files.iter().filter(|file| file.extension().unwrap() == extension).count();
    assert!(count("html") == 1 && count("svg") >= 4, "{files:?}");
    cluster.allot("analyze nowhere").exits(2).says("nowhere");
}

#[test]
fn the_demo_compares_policies_and_leaves_only_its_report() {
    let cluster = Cluster::new();
    cluster.write("config.json", r#"{"workers": [{"slots": 1}, {"slots": 1}]}"#);
    let demo = cluster.json("demo");
    assert_eq!(column(&demo["policies"], "policy"), json!(["random", "round-robin", "least-loaded", "pack"]));
    assert_eq!(demo["word_count"]["words"], 60_000);
    let page = cluster.read(demo["report"].as_str().unwrap());
    assert!(["<svg", "2 with 1 core", demo["conclusion"].as_str().unwrap()].iter().all(|text| page.contains(text)));
    assert_eq!((cluster.pids(), cluster.temporary_files()), (vec![], vec![]));
    assert!(!cluster.path("state").exists());
}

#[test]
fn an_interrupted_demo_leaves_nothing_running() {
    for stop in [Signal::SIGINT, Signal::SIGKILL] {
        let cluster = Cluster::new();
        let demo = cluster.spawn("demo");
        demo.wait_for_stderr("random: running");
        demo.end(stop);
        wait_until("every process has ended", || cluster.pids().is_empty());
    }
}
