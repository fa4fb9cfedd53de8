//! `allot exec`: a further process inside a running attempt.

use std::{io::Write, process::Stdio};

use serde_json::json;

use crate::{
    harness::{ALLOT, Cluster, Process, Proxy, Signal, column, gate, is_alive, logged, sh, wait_for, wait_until},
    http_client::Http,
};

/// Starts job 1, whose tasks run until the gate `end` opens.
fn hold(cluster: &Cluster, options: &str, tasks: usize) {
    cluster.submit(&format!("{options} {}", logged(&gate("end"))));
    cluster.wait_for_starts(tasks);
}

fn holding(options: &str) -> Cluster {
    let cluster = Cluster::with_cores(1);
    hold(&cluster, options, 1);
    cluster
}

/// Starts an exec whose script first prints a process id, and gives that too.
fn start(cluster: &Cluster, script: &str) -> (Process, i32) {
    start_with(cluster, "", script)
}

fn start_with(cluster: &Cluster, flags: &str, script: &str) -> (Process, i32) {
    let exec = cluster.spawn(&format!("{flags} exec 1 {}", sh(script)));
    let pid = wait_for("the process has started", || exec.stdout().split_once('\n')?.0.parse().ok());
    (exec, pid)
}

#[test]
fn a_program_has_the_attempts_folder_and_variables_and_its_own_streams_and_exit_code() {
    let cluster = Cluster::with_cores(1);
    cluster.write("sub/file", "");
    cluster.submit(&format!("--env OF_JOB=j --cwd sub {}", sh(&gate("end"))));
    cluster.wait_for_count(1, "running", 1);
    let script = sh("echo $ALLOT_JOB $OF_JOB $OWN ${PWD##*/} {task}; echo oh >&2; exit 7");
    let finished = cluster.allot(&format!("exec last --env OWN=o {script}")).exits(7);
    assert_eq!((&*finished.text(), &*finished.stderr), ("1 j o sub {task}\n", "oh\n"));
    assert_eq!(cluster.ok("exec 1 --cwd .. -- cat config.json"), "{}");
    let bytes = Vec::from_iter((0..5_000_000_u32).map(|count| (count % 251) as u8));
    assert!(cluster.pipe(&bytes, "exec 1 -- cat").exits(0).stdout == bytes);
    assert_eq!(cluster.pipe(&bytes, "exec 1 -- head -c 2").exits(0).stdout, [0, 1]);
    cluster.allot(&format!("exec 1 {}", sh("kill -KILL $$"))).exits(137);
    cluster.allot("exec 1 -- no-such-program").exits(127).says("no-such-program");
    cluster.allot("exec 1 --cwd nowhere -- true").exits(127).says("nowhere");
    assert_eq!(
        cluster.json("exec 1 -- echo hi"),
        json!({"exit_code": 0, "signal": null, "message": null, "stdout": "hi\n", "stderr": ""})
    );
    cluster.open("sub/end");
    cluster.ends_as(1, "succeeded");
    assert_eq!(cluster.ok("logs 1"), "");
}

#[test]
fn it_needs_exactly_one_running_task() {
    let cluster = Cluster::with_cores(3);
    hold(&cluster, "--array 1-3 --max-parallel 2", 2);
    assert_eq!(cluster.ok("exec 1 2 -- printenv ALLOT_TASK"), "2\n");
    cluster.allot("exec 1 -- true").exits(2).says("several tasks");
    cluster.allot("exec 1 3 -- true").exits(2).says("it is waiting");
    cluster.allot("exec 1 2 --rank 1 -- true").exits(2).says("no rank 1");
    cluster.allot("exec 9 -- true").exits(2);
    cluster.wait_for_count(cluster.submit("--sleep 1h"), "running", 1);
    cluster.allot("exec 2 -- true").exits(2).says("only sleeps");
}

#[test]
fn only_the_account_and_admins_may_and_it_is_audited() {
    let cluster = Cluster::with_config(r#"{"accounts": {"own": {}, "other": {}}}"#);
    cluster.worker("a", "--cpus 1");
    for account in ["own", "other"] {
        cluster.ok(&format!("token create --account {account} --out {account}.access"));
    }
    hold(&cluster, "--account own", 1);
    for access in ["other.access", "state/worker.access"] {
        cluster.allot(&format!("--access {access} exec 1 -- touch made")).exits(3).says("access refused");
        let reply = Http::holding(&cluster, access).post("jobs/1/exec", json!({"command": ["touch", "made"]}));
        reply.fails(403, "denied", "access refused");
    }
    cluster.ok("exec 1 -- true");
    let body = json!({"command": ["cat", "-"], "stdin": "in"});
    assert_eq!(Http::holding(&cluster, "own.access").post("jobs/1/exec", body).json()["stdout"], "in");
    assert!(!cluster.path("made").exists());
    let audit = cluster.json("audit 1");
    assert_eq!(column(&audit, "by"), json!(["own", "admin", "admin"]));
    assert_eq!(audit[0]["action"], "exec main[0] --rank 0 -- cat -");
}

#[test]
fn a_revoked_tokens_programs_are_stopped_without_the_wait_that_an_absent_client_gets() {
    let mut cluster = Cluster::with_config(r#"{"accounts": {"own": {}}}"#);
    cluster.worker("a", "--cpus 1");
    hold(&cluster, "--account own", 1);
    cluster.ok("token create --account own --out own.access");
    let script = "echo $$; exec sleep 1000";
    // The worker waits a minute for this client, so its program outlives those that are stopped at once.
    let (absent, awaited) = start(&cluster, script);
    absent.freeze();
    cluster.kill_master();
    cluster.restart_master();
    cluster.wait_for_node("a", "up");
    let execs = [(); 8].map(|()| start_with(&cluster, "--access own.access", script));
    cluster.ok("token revoke own");
    for (exec, pid) in execs {
        exec.finish().exits(3).says("revoked");
        wait_until("the process has gone", || !is_alive(pid));
    }
    assert!(is_alive(awaited));
}

#[test]
fn it_dies_with_the_attempt_and_so_does_what_it_left_behind() {
    let cluster = holding("");
    let left: i32 = cluster.ok(&format!("exec 1 {}", sh("setsid sleep 1000 & echo $!"))).trim().parse().unwrap();
    let (exec, pid) = start(&cluster, "echo $$; exec sleep 1000");
    assert!(is_alive(left));
    cluster.open("end");
    exec.finish().exits(137).says("ended with its attempt");
    cluster.ends_as(1, "succeeded");
    assert!(!is_alive(left) && !is_alive(pid));
}

#[test]
fn its_memory_counts_towards_the_attempts_limit() {
    let cluster = holding("--mem 20M");
    cluster.allot(&format!("exec 1 {}", sh("x=$(head -c 60000000 /dev/zero | tr '\\0' x); sleep 1000"))).exits(137);
    cluster.ends_as(1, "failed");
    assert_eq!(cluster.attempts(1)[0]["outcome"], "out-of-memory");
}

#[test]
fn signals_are_passed_on_and_a_client_that_dies_takes_its_process_along() {
    let cluster = holding("");
    let (exec, _) = start(&cluster, &format!("trap 'echo usr1' USR1; trap 'exit 9' TERM; echo $$; {}", gate("never")));
    exec.signal(Signal::SIGUSR1);
    wait_until("the signal has come", || exec.stdout().contains("usr1"));
    exec.end(Signal::SIGTERM).exits(9);

    let (exec, child) = start(&cluster, "sleep 1000 & echo $!; wait");
    exec.end(Signal::SIGKILL);
    wait_until("the child has gone", || !is_alive(child));
    assert_eq!(cluster.count(1, "running"), 1);
}

#[test]
fn nothing_is_lost_or_repeated_when_the_master_crashes_or_the_worker_is_cut_off() {
    let mut cluster = Cluster::with_config("{}");
    let proxy = Proxy::to(cluster.address());
    cluster.worker("a", &format!("--cpus 1 --master {}", proxy.address));
    hold(&cluster, "", 1);
    let (reader, mut writer) = std::io::pipe().unwrap();
    let exec = cluster.launch(cluster.program(ALLOT, "exec 1 -- cat").stdin(Stdio::from(reader)));
    let text = String::from_iter((0..3_000_000).map(|number| format!("{number}\n")));
    std::thread::scope(|scope| {
        let feeding = scope.spawn(|| writer.write_all(text.as_bytes()).unwrap());
        wait_until("output flows", || !exec.stdout().is_empty());
        cluster.kill_master();
        cluster.restart_master();
        let before = exec.stdout().len().min(text.len() - 1);
        wait_until("output flows again", || exec.stdout().len() > before);
        proxy.cut();
        proxy.heal();
        feeding.join().unwrap();
    });
    drop(writer);
    assert!(exec.finish().exits(0).text() == text);
    assert_eq!(cluster.json("audit 1").as_array().unwrap().len(), 2);
}

#[test]
fn a_worker_that_dies_ends_the_client_with_an_error() {
    let cluster = Cluster::with_config("{}");
    let worker = cluster.worker("a", "--cpus 1");
    hold(&cluster, "", 1);
    let (exec, pid) = start(&cluster, "echo $$; exec sleep 1000");
    worker.end(Signal::SIGKILL);
    wait_until("the process has gone", || !is_alive(pid));
    cluster.worker("a", "--cpus 1");
    assert!(matches!(exec.finish().code, Some(3 | 137)));
}
