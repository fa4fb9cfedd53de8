//! Pools, with the ready-made commands and with commands that go wrong.

use serde_json::{Value, json};

use crate::{
    harness::{Cluster, Signal, column, gate, is_alive, logged, sh, signal, wait_for, wait_until},
    http_client::Http,
};

const COMMANDS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/packaging/pools");

/// A config whose pool `p` has the ready-made local commands, unless the keys give others.
fn config(keys: Value) -> String {
    let local = |action| json!([format!("{COMMANDS}/local"), action]);
    let mut pool = json!({"cpus": 2, "max": 2, "idle": "1s", "start": local("start"), "stop": local("stop"), "list": local("list")});
    pool.as_object_mut().unwrap().extend(keys.as_object().unwrap().clone());
    json!({"pools": {"p": pool}}).to_string()
}

/// A `start` that runs a script first.
fn start_after(script: &str) -> Value {
    json!(["sh", "-c", format!("echo $ALLOT_NODE >>starts; {script}; exec {COMMANDS}/local start")])
}

impl Cluster {
    fn pool(&self) -> Value {
        self.json("pools")[0].take()
    }

    #[track_caller]
    fn wait_for_pool(&self, states: Value) {
        wait_until(&format!("the pool's workers are {states}"), || column(&self.pool()["workers"], "state") == states);
    }

    #[track_caller]
    fn wait_for_pool_error(&self, text: &str) {
        wait_until(&format!("the pool says `{text}`"), || {
            self.pool()["last_error"].as_str().is_some_and(|it| it.contains(text))
        });
    }
}

#[test]
fn a_local_pool_grows_for_tasks_and_gangs_and_leaves_nothing() {
    let cluster = Cluster::with_config(&config(json!({"mem": "1G", "labels": {"zone": "b"}, "lifetime": "1h"})));
    let submitted =
        cluster.allot(&format!("submit --array 1-9 --where zone=b,pool=p --mem 100M {}", logged(&gate("end"))));
    assert!(!submitted.exits(0).stderr.contains("warning"));
    cluster.wait_for_starts(4);
    wait_until("`why` names the limit", || cluster.ok("why 1").contains("pool p is at its max of 2"));
    assert_eq!(Http::admin(&cluster).get("pools").json(), cluster.json("pools"));
    assert_eq!(cluster.pool()["last_error"], Value::Null);
    cluster.open("end");
    cluster.ends_as(1, "succeeded");
    cluster.ledger().assert_each_ran_once(9);
    cluster.wait_for_pool(json!([]));

    assert_eq!(cluster.ok(&format!("run --nodes 2 {}", sh("echo $ALLOT_NODES"))), "2\n2\n");
    cluster.wait_for_pool(json!([]));
    assert_eq!((cluster.json("nodes"), cluster.pids()), (json!([]), vec![cluster.master().pid()]));
    assert_eq!(std::fs::read_dir(cluster.path("state/pools/p")).unwrap().count(), 1, "only the log stays");
}

/// Another cluster plays Slurm, through Allot's own `sbatch`, `squeue` and `scancel`.
#[test]
fn a_slurm_pool_asks_for_its_offer_and_cancels_jobs_that_run_or_wait() {
    let slurm = Cluster::with_cores(4);
    slurm.ok("slurm install bin");
    let path = format!("PATH={}:{}", slurm.path("bin").display(), std::env::var("PATH").unwrap());
    let dir = format!("ALLOT_DIR={}", slurm.path("state").display());
    let [start, stop, list] =
        ["start", "stop", "list"].map(|action| json!(["env", path, dir, format!("{COMMANDS}/slurm"), action]));
    let keys = json!({"max": 3, "mem": "1G", "lifetime": "1h", "start": start, "stop": stop, "list": list});
    let cluster = Cluster::with_config(&config(keys));
    let job = cluster.submit(&format!("--array 1-6 {}", logged(&gate("end"))));
    cluster.wait_for_starts(4);
    wait_until("the third job waits", || slurm.json("status")["waiting"] == 1);
    let needs = &slurm.json("job 1")["groups"][0]["needs"];
    assert_eq!(json!([needs["mem"], needs["time_limit_ms"]]), json!([1 << 30, 62 * 60_000]));

    cluster.open("end");
    cluster.ends_as(job, "succeeded");
    cluster.wait_for_pool(json!([]));
    assert_eq!(column(&slurm.json("jobs --all"), "state"), json!(["cancelled", "cancelled", "cancelled"]));
    assert_eq!(cluster.pool()["last_error"], Value::Null);
}

#[test]
fn a_master_that_is_killed_during_a_start_neither_forgets_nor_doubles_the_machine() {
    let mut cluster = Cluster::with_config(&config(json!({"max": 1, "start": start_after(&gate("start"))})));
    let job = cluster.submit(&format!("--array 1-4 {}", logged(&gate("end"))));
    wait_until("the start runs", || !cluster.read("starts").is_empty());
    cluster.kill_master();
    cluster.restart_master();
    cluster.wait_for_pool(json!(["starting"]));
    cluster.open("start");
    cluster.wait_for_starts(2);
    cluster.wait_for_pool(json!(["up"]));
    cluster.kill_master();
    cluster.restart_master();
    cluster.open("end");
    cluster.ends_as(job, "succeeded");
    cluster.wait_for_pool(json!([]));
    cluster.ledger().assert_each_ran_once(4);
    assert_eq!(cluster.read("starts"), "pool-p-1\n");
}

#[test]
fn a_failed_start_shows_in_why_and_a_reload_tries_again() {
    let start = start_after("[ -e mended ] || { printf 'no \\033[31mcapacity\\r\\n' >&2; exit 3; }");
    let mut cluster = Cluster::with_config(&config(json!({"start": start})));
    let job = cluster.submit("-- true");
    cluster.wait_for_reason(job, "unavailable");
    for text in [cluster.ok(&format!("why {job}")), cluster.ok("pools")] {
        assert!(text.contains("exited with 3: no ") && text.contains("capacity") && !text.contains('\x1b'), "{text}");
    }
    cluster.kill_master();
    cluster.restart_master();
    assert!(cluster.pool()["last_error"].as_str().unwrap().contains("exited with 3"));

    cluster.write("config.json", config(json!({"max": 1, "min": 2})));
    cluster.allot("reload").exits(2).says("pools.p: give `max`");
    cluster.write("config.json", config(json!({"start": ["./missing"]})));
    cluster.ok("reload");
    cluster.wait_for_pool_error("./missing");
    cluster.write("config.json", config(json!({})));
    cluster.ok("reload");
    cluster.ends_as(job, "succeeded");
}

#[test]
fn a_start_that_hangs_is_killed_even_without_a_master() {
    let keys = json!({"command_timeout": "2s", "start": start_after("sleep 600 & echo $! >>sleepers; wait")});
    let mut cluster = Cluster::with_config(&config(keys));
    cluster.submit("-- true");
    cluster.wait_for_pool_error("took longer than the command_timeout of 2s");
    cluster.ok("reload");
    let sleepers =
        wait_for("it tries again", || Some(cluster.read("sleepers")).filter(|pids| pids.lines().count() > 1));
    cluster.end_master(Signal::SIGKILL);
    wait_until("the commands are dead", || !sleepers.lines().any(|pid| is_alive(pid.parse().unwrap())));
}

#[test]
fn a_worker_that_offers_less_than_the_config_says_is_named_and_a_dead_one_replaced() {
    let start =
        json!(["sh", "-c", format!("ALLOT_WORKER_FLAGS=\"--name=$ALLOT_NODE --cpus=1\" {COMMANDS}/local start")]);
    let cluster = Cluster::with_config(&config(json!({"min": 1, "start": start})));
    cluster.wait_for_pool_error("pool-p-1 has less room than the config says");
    let pid = wait_for("its pid is written", || cluster.read("state/pools/p/pool-p-1.pid").trim().parse().ok());
    signal(pid, Signal::SIGKILL);
    wait_until("it is replaced", || column(&cluster.json("nodes"), "name") == json!(["pool-p-2"]));
}

#[test]
fn simulate_tells_what_a_pool_would_cost() {
    let cluster = Cluster::new();
    cluster.write("config.json", config(json!({"cpus": 4, "max": 3, "idle": "5m"})));
    let row = |at| format!("1 {at} -1 3240 4 -1 -1 4 -1{}\n", " -1".repeat(9));
    cluster.write("trace.swf", [0, 0, 7200].map(row).concat());
    let figures = &cluster.json("simulate --swf trace.swf --boot 1m")[0];
    let near = |value: &Value, expected: f64| (value.as_f64().unwrap() / expected - 1.0).abs() < 0.02;
    assert_eq!(json!([figures["jobs"], figures["pools"][0]["starts"], figures["pools"][0]["peak"]]), json!([3, 3, 2]));
    assert!(near(&figures["pools"][0]["worker_hours"], 3.0) && near(&figures["mean_wait_s"], 60.0), "{figures}");
    assert!(near(&figures["utilization"], 3.0 * 54.0 / (3.0 * 54.0 + 2.0 * 5.0)), "{figures}");
    assert!(cluster.ok("simulate --swf trace.swf").contains("WORKER-HOURS"));
    cluster.allot("simulate --swf trace.swf --boot 1h").exits(2).says("join_timeout");
}

#[test]
fn a_pool_that_cannot_stop_its_machines_leaves_the_work_to_others() {
    let mut both: Value = serde_json::from_str(&config(json!({}))).unwrap();
    both["pools"]["a"] = json!({"cpus": 2, "max": 1, "start": ["false"], "stop": ["false"]});
    let cluster = Cluster::with_config(&both.to_string());
    cluster.ok("run -- true");
    // A reload ends its rest, so it comes first again.
    wait_until("the other pool is empty", || cluster.json("pools")[1]["workers"] == json!([]));
    cluster.ok("reload");
    assert_eq!(cluster.ok(&format!("run {}", sh("echo $ALLOT_NODE"))), "pool-p-2\n");
    assert_eq!(cluster.pool()["status"], "is at its max of 1, with machines whose `stop` fails");
}

#[test]
fn the_keys_to_the_bucket_of_files_reach_no_task() {
    let (mut cluster, bucket) = (Cluster::new(), std::net::TcpListener::bind("127.0.0.1:0").unwrap());
    let mut keys: Value = serde_json::from_str(&config(json!({}))).unwrap();
    keys["files"] = json!("s3://allot/files");
    cluster.write("config.json", keys.to_string());
    let server = format!("http://{}", bucket.local_addr().unwrap());
    let given = [("AWS_ENDPOINT", &*server), ("AWS_ACCESS_KEY_ID", "id"), ("AWS_SECRET_ACCESS_KEY", "hush")];
    cluster.master_variables =
        given.into_iter().chain([("OTHER", "kept")]).map(|(name, it)| (name, it.into())).collect();
    cluster.start_master("");
    assert_eq!(cluster.ok(&format!("run {}", sh("echo $AWS_ACCESS_KEY_ID $AWS_SECRET_ACCESS_KEY $OTHER"))), "kept\n");
}
