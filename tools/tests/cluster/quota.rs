//! Accounts and preemption on a real cluster. The arithmetic is tested on simulated time.

use serde_json::{Value, json};

use crate::harness::{Cluster, Signal, column, gate, logged, wait_until};

fn account(cluster: &Cluster, name: &str) -> Value {
    cluster.json("accounts").as_array().unwrap().iter().find(|account| account["name"] == name).unwrap().clone()
}

fn balance(cluster: &Cluster, name: &str, level: usize) -> f64 {
    account(cluster, name)["balance"][level].as_f64().unwrap()
}

#[test]
fn backlogged_accounts_share_by_rate_and_one_alone_gets_everything() {
    let cluster = Cluster::with_config(r#"{"accounts": {"a": {"rate": [6]}, "b": {"rate": [2]}}}"#);
    let [a, b] = ["a", "b"].map(|name| cluster.submit(&format!("--account {name} --array 1-20 --sleep 1h")));
    cluster.worker("w", "--cpus 8");
    cluster.wait_for_count(a, "running", 6);
    cluster.wait_for_count(b, "running", 2);
    cluster.ok(&format!("cancel {a}"));
    cluster.wait_for_count(b, "running", 8);

    let usage = cluster.json("usage --since 1h");
    assert_eq!((column(&usage, "account"), column(&usage, "level")), (json!(["a", "b"]), json!([0, 0])));
    cluster.allot("submit --account c --sleep 0").exits(2).says("no account `c`");
}

#[test]
fn a_victim_that_exits_0_is_preempted_and_refunded_even_across_a_crash() {
    // Rates far below a core make the recharge too small to blur the sums.
    let accounts = r#""low": {"rate": [0, 0.001], "burst": "100000h"}, "high": {"rate": [0.001], "burst": "100000h"}"#;
    let mut cluster =
        Cluster::with_config(&format!(r#"{{"accounts": {{{accounts}}}, "preemption": true, "grace": "1h"}}"#));
    cluster.worker("w", "--cpus 1");
    let full = balance(&cluster, "low", 1);
    let script = format!("trap 'touch signalled; {}; exit 0' TERM; touch ready; {}", gate("exit"), gate("again"));
    let victim = cluster.submit(&format!("--account low {}", logged(&script)));
    wait_until("the victim has cost something", || {
        cluster.path("ready").exists() && balance(&cluster, "low", 1) < full - 1.0
    });

    let paid = cluster.submit("--account high --sleep 1h");
    wait_until("the victim is signalled", || cluster.path("signalled").exists());
    cluster.kill_master();
    cluster.restart_master();
    cluster.open("exit");
    cluster.wait_for_count(paid, "running", 1);
    assert_eq!(column(&cluster.attempts(victim), "outcome"), json!(["preempted"]));
    assert_eq!((&cluster.attempts(victim)[0]["level"], &cluster.attempts(paid)[0]["level"]), (&json!(1), &json!(0)));
    assert!((balance(&cluster, "low", 1) - full).abs() < 0.5);
    assert!(balance(&cluster, "high", 0) < full - 1.0);

    cluster.open("again");
    cluster.ok(&format!("cancel {paid}"));
    cluster.ends_as(victim, "succeeded");
}

#[test]
fn debt_outlasts_a_restart_and_a_reload_changes_the_account() {
    let mut cluster = Cluster::with_config(r#"{"accounts": {"a": {"rate": [0.001], "burst": "1s", "free": false}}}"#);
    cluster.worker("w", "--cpus 100");
    cluster.ok("submit --account a --cpus 100 --sleep 0.2 --wait");
    let job = cluster.submit("--account a --sleep 0");
    cluster.wait_for_reason(job, "quota");
    assert!(cluster.ok(&format!("why {job}")).contains("in credit again in about"));

    cluster.end_master(Signal::SIGTERM);
    cluster.restart_master();
    assert!(balance(&cluster, "a", 0) < -1.0);
    assert_eq!(account(&cluster, "a")["level"], Value::Null);
    cluster.write("config.json", r#"{"accounts": {"a": {"rate": [0.001], "burst": "1s"}}}"#);
    cluster.ok("reload");
    cluster.ends_as(job, "succeeded");
    assert_eq!(cluster.attempts(job)[0]["level"], Value::Null);
}

#[test]
fn tasks_run_as_their_accounts_user_under_a_root_worker() {
    let cluster = Cluster::with_config(r#"{"accounts": {"a": {"run_as": "nobody"}}}"#);
    cluster.worker("w", "--cpus 1");
    let root = nix::unistd::geteuid().is_root().then_some(());
    let Some(()) = crate::harness::or_skip(root, "only a root worker can change its user") else { return };
    assert_eq!([cluster.ok("run -- id -un"), cluster.ok("run --account a --cwd / -- id -un")], ["root\n", "nobody\n"]);
    let job = cluster.submit("--account a --cwd / -- sleep 1000");
    cluster.wait_for_count(job, "running", 1);
    assert_eq!(cluster.ok(&format!("exec {job} -- id -un")), "nobody\n");
    assert_eq!(cluster.ok(&format!("exec {job} --pty -- stat -Lc %U /dev/stdin")), "nobody\r\n");
}

#[test]
fn a_job_that_is_retried_after_its_account_has_gone_waits_and_holds_nothing_up() {
    let mut cluster = Cluster::with_config(r#"{"accounts": {"a": {}}}"#);
    cluster.worker("w", "--cpus 1");
    let job = cluster.submit("--account a -- test -e mended");
    cluster.ends_as(job, "failed");
    cluster.write("config.json", "{}");
    cluster.ok("reload");
    cluster.ok(&format!("retry {job}"));
    cluster.ok("reload");
    cluster.kill_master();
    cluster.restart_master();
    cluster.wait_for_node("w", "up");
    cluster.wait_for_reason(job, "quota");

    std::fs::remove_file(cluster.path("config.json")).unwrap();
    cluster.allot("reload").exits(2).says("cannot read config.json");
    cluster.write("mended", "");
    cluster.write("config.json", r#"{"accounts": {"a": {}}}"#);
    cluster.ok("reload");
    cluster.ends_as(job, "succeeded");
}
