//! `--with-access`: a task's token, what it may do, and its end.

use crate::{
    harness::{ALLOT, Cluster, gate, logged, sh, wait_until},
    http_client::Http,
};

fn cluster() -> Cluster {
    let cluster = Cluster::with_config(r#"{"accounts": {"own": {}, "other": {}}}"#);
    cluster.worker("a", "--cpus 4");
    cluster
}

#[test]
fn a_task_submits_waits_and_execs_for_its_own_account() {
    let cluster = cluster();
    let script = format!(
        "set -e; {ALLOT} submit -- echo child; {ALLOT} wait last; {ALLOT} logs last; \
         {ALLOT} exec $ALLOT_JOB -- {ALLOT} logs 2; stat -c %a $ALLOT_ACCESS"
    );
    let printed = cluster.ok(&format!("run --account own --with-access {}", sh(&script)));
    assert!(printed.ends_with("child\nchild\n600\n"), "{printed}");
    let child = cluster.json("job 2");
    assert_eq!([&child["account"], &child["submitted_by"]], ["own", "attempt-1.0.0.1"]);
    assert!(!cluster.temporary_files().iter().any(|file| file.extension().is_some_and(|it| it == "access")));
    cluster.allot("run -- printenv ALLOT_ACCESS").exits(1);
    cluster.allot("submit --with-access --sleep 1").exits(2).says("needs a program");
}

#[test]
fn the_token_acts_for_no_other_account_outlives_the_master_and_ends_with_the_attempt() {
    let mut cluster = cluster();
    cluster.submit(&format!("--account other {}", logged(&gate("never"))));
    let script = sh(&format!("cp $ALLOT_ACCESS new; mv new task.access; {}", gate("end")));
    let job = cluster.submit(&format!("--account own --with-access {script}"));
    wait_until("the task has its file", || cluster.path("task.access").exists());
    cluster.kill_master();
    cluster.restart_master();
    for command in [
        "submit --account other -- true",
        "exec 1 -- true",
        "cancel 1",
        "logs 1",
        "audit",
        "token create --account own --out more.access",
        "worker --name x",
    ] {
        cluster.allot(&format!("--access task.access {command}")).exits(3).says("access refused");
    }
    cluster.allot("--access task.access dashboard").exits(2).says("a task's token");
    cluster.write("changed.access", cluster.read("task.access").replace("attempt-2.", "attempt-1."));
    cluster.allot("--access changed.access jobs").exits(3).says("access refused");

    let mut http = Http::holding(&cluster, "task.access");
    http.url = Http::admin(&cluster).url;
    assert_eq!(http.get("me").json()["account"], "own");
    let waiting = cluster.spawn("--access task.access submit --wait --sleep 1h");
    wait_until("its job is there", || cluster.json("jobs")[0]["id"] == 3);
    cluster.open("end");
    cluster.ends_as(job, "succeeded");
    cluster.allot("--access task.access jobs").exits(3).says("its attempt has ended");
    http.get("me").fails(401, "unauthenticated", "its attempt has ended");
    waiting.finish().exits(3);

    std::fs::remove_file(cluster.path("end.open")).unwrap();
    cluster.write("first.access", cluster.read("task.access"));
    cluster.ok(&format!("retry {job} --succeeded"));
    wait_until("the next attempt has its own", || cluster.read("task.access") != cluster.read("first.access"));
    cluster.ok("--access task.access jobs");
    cluster.allot("--access first.access jobs").exits(3).says("its attempt has ended");
}
