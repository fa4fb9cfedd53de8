//! What users are told of tasks that do not run.

use serde_json::json;

use crate::harness::{Cluster, column, sh};

#[test]
fn job_wait_and_why_name_what_made_tasks_be_skipped() {
    let cluster = Cluster::with_cores(2);
    cluster.submit(&format!("--array 1-9 {}", sh("[ {task} != 2 ] && [ {task} != 7 ]")));
    cluster.ends_as(1, "failed");
    cluster.submit("--where nowhere -- true");
    cluster.ok("cancel 2");
    for (options, cause) in [
        ("--after 1", "tasks 2, 7 of job 1 failed"),
        ("--after-each 1 --array 1-3", "task 2 of job 1 failed"),
        ("--after-each 1 --array 20-21", "tasks 2, 7 of job 1 failed"),
        ("--after 2", "job 2 was cancelled"),
        ("--after 6", "job 6 was skipped, because job 2 was cancelled"),
        ("--after 7", "job 7 was skipped, because job 2 was cancelled"),
    ] {
        let job = cluster.submit(&format!("{options} -- true"));
        cluster.allot(&format!("wait {job}")).exits(1).says(cause);
        assert!(cluster.ok(&format!("job {job}")).contains(cause));
        assert_eq!(cluster.json(&format!("job {job}"))["groups"][0]["skipped_because"], cause);
        let why = cluster.json(&format!("why {job}"));
        assert_eq!((column(&why, "reason"), column(&why, "detail")), (json!(["skipped"]), json!([cause])));
    }
    cluster.ok("forget 2");
    assert!(cluster.ok("why 6").contains("job 2, which has been forgotten"));
}

#[test]
fn a_skipped_group_names_the_group_that_failed_while_the_job_goes_on() {
    let cluster = Cluster::with_cores(1);
    let groups = json!([
        {"name": "build", "command": ["false"]},
        {"name": "test", "command": ["true"], "after": "build"},
        {"name": "other", "command": ["true"], "where": "nowhere"},
    ]);
    cluster.write("job.json", json!({"groups": groups}).to_string());
    let job = cluster.submit("--file job.json");
    cluster.wait_for_count(job, "skipped", 1);
    let why = cluster.json(&format!("why {job}"));
    assert_eq!(column(&why, "reason"), json!(["no-node-matches", "skipped"]));
    assert_eq!(why[1]["detail"], "group build failed");
}

#[test]
fn workers_that_are_drained_or_would_stop_too_soon_are_not_called_busy() {
    let cluster = Cluster::with_config("{}");
    cluster.worker("a", "--cpus 1 --max-lifetime 1h");
    let job = cluster.submit("--time-limit 2h -- true");
    cluster.wait_for_reason(job, "lifetime");
    cluster.ok("node drain a");
    cluster.wait_for_reason(job, "unavailable");
    assert!(cluster.ok(&format!("why {job}")).contains("1 is drained"));
}

#[test]
fn status_and_the_report_count_a_paused_jobs_tasks_apart() {
    let cluster = Cluster::with_config("{}");
    let (paused, _) = (cluster.submit("--array 1-3 -- true"), cluster.submit("--array 1-2 -- true"));
    cluster.ok(&format!("pause {paused}"));
    let status = cluster.json("status");
    assert_eq!((&status["waiting"], &status["paused"]), (&json!(2), &json!(3)));
    assert!(cluster.ok("status").contains("2 waiting, 0 blocked, 3 paused"));
    cluster.worker("a", "--cpus 1");
    cluster.ok(&format!("resume {paused}"));
    cluster.ends_as(paused, "succeeded");
    cluster.ok("analyze --out report");
    assert!(cluster.read("report/queue.svg").contains("paused"));
}
