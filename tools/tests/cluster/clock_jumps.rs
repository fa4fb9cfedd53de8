//! A master whose wall clock jumps, by way of libfaketime.

use std::{fs, time::SystemTime};

use allot_common::units::Moment;
use serde_json::{Value, json};

use crate::harness::{Cluster, PATIENCE, Signal, column, gate, logged, or_skip, wait_until};

const CONFIG: &str = r#"{"accounts": {"team": {"rate": [0.001], "burst": "1000h"}}}"#;
const DAY_MS: i64 = 86_400_000;

/// A master whose clock is off by some days, and a worker.
fn off_by(days: i64) -> Option<Cluster> {
    let candidates = fs::read_dir("/usr/lib").unwrap().map(|entry| entry.unwrap().path());
    let library = candidates.map(|dir| dir.join("faketime/libfaketimeMT.so.1")).find(|path| path.exists());
    let (library, mut cluster) = (or_skip(library, "libfaketime is not installed")?, Cluster::new());
    cluster.master_variables = vec![
        ("LD_PRELOAD", library.display().to_string()),
        ("FAKETIME_TIMESTAMP_FILE", cluster.path("clock").display().to_string()),
        ("FAKETIME_NO_CACHE", "1".into()),
        ("FAKETIME_DONT_FAKE_MONOTONIC", "1".into()),
    ];
    set_clock(&cluster, days);
    cluster.write("config.json", CONFIG);
    cluster.start_master("");
    cluster.worker("a", "--cpus 2");
    Some(cluster)
}

fn set_clock(cluster: &Cluster, days: i64) {
    cluster.write("clock.new", format!("{days:+}d"));
    fs::rename(cluster.path("clock.new"), cluster.path("clock")).unwrap();
}

#[track_caller]
fn assert_off_by(days: i64, date: &Value) {
    let (ms, now) = (serde_json::from_value::<Moment>(date.clone()).unwrap().ms, SystemTime::UNIX_EPOCH.elapsed());
    let error_ms = ms as i64 - now.unwrap().as_millis() as i64 - days * DAY_MS;
    assert!(error_ms.unsigned_abs() < 5 * PATIENCE.as_millis() as u64, "{date} is not {days} days off");
}

/// Has retention look for old jobs, and gives the ids that are left. A sweep takes fewer commits than the job
/// that follows it here.
fn ids_after_a_sweep(cluster: &Cluster) -> Value {
    cluster.ok("reload");
    let last = cluster.submit("--wait -- true");
    cluster.ok(&format!("forget {last}"));
    column(&cluster.json("jobs"), "id")
}

#[test]
fn dates_follow_a_clock_that_is_set_and_nothing_else_does() {
    for days in [-2000, 2000] {
        let Some(mut cluster) = off_by(days) else { return };
        let early = cluster.submit("--wait -- true");
        assert_off_by(days, &cluster.json(&format!("job {early}"))["finished_at"]);
        let across = cluster.submit(&format!("--account team --time-limit 1h {}", logged(&gate("go"))));
        cluster.wait_for_starts(1);

        set_clock(&cluster, 0);
        let late = cluster.submit("--wait -- true");
        cluster.open("go");
        for job in [across, late] {
            let (view, attempts) = (cluster.ends_as(job, "succeeded"), cluster.attempts(job));
            let dates =
                [&view["submitted_at"], &view["finished_at"], &attempts[0]["started_at"], &attempts[0]["ended_at"]];
            dates.into_iter().for_each(|date| assert_off_by(0, date));
        }
        cluster.ledger().assert_each_ran_once(1);
        assert_off_by(0, &cluster.json("status")["started_at"]);
        let accounts = cluster.json("accounts");
        let team = accounts.as_array().unwrap().iter().find(|account| account["name"] == "team").unwrap();
        assert!((3000.0..3600.0).contains(&team["balance"][0].as_f64().unwrap()), "{team}");
        cluster.ok(&format!("priority {late} 3"));
        assert_off_by(0, &cluster.json(&format!("job {late}"))["finished_at"]);

        assert_eq!(ids_after_a_sweep(&cluster), json!([late, across, early]));
        cluster.kill_master();
        cluster.restart_master();
        assert_eq!(ids_after_a_sweep(&cluster), json!([late, across, early]));
    }
}

#[test]
fn a_jump_between_two_runs_deletes_nothing_but_time_does() {
    let Some(mut cluster) = off_by(0) else { return };
    let mut jobs = Vec::new();
    for days in [2000, -2000, 0] {
        jobs.insert(0, cluster.submit("--wait -- true"));
        cluster.end_master(Signal::SIGTERM).exits(0);
        set_clock(&cluster, days);
        cluster.restart_master();
        assert_eq!(ids_after_a_sweep(&cluster), json!(jobs));
        assert!(jobs.iter().all(|job| cluster.json(&format!("audit {job}")) != json!([])));
    }
    cluster.write("config.json", r#"{"retention": "1s"}"#);
    cluster.ok("reload");
    wait_until("only the job with a date to come is left", || column(&cluster.json("jobs"), "id") == json!([jobs[1]]));
}
