//! `run --stdin`: a task's input, whole or not at all.

use std::{
    io::{PipeWriter, Write},
    process::Stdio,
};

use crate::harness::{ALLOT, Cluster, Process, Signal, full_size, gate, sh, wait_until, worker_proper};

fn feed(cluster: &Cluster, arguments: &str) -> (Process, PipeWriter) {
    let (reader, writer) = std::io::pipe().unwrap();
    (cluster.launch(cluster.program(ALLOT, &format!("run --stdin {arguments}")).stdin(Stdio::from(reader))), writer)
}

/// A run whose task has echoed its first line, and makes the file `whole` once its input has ended.
fn echoing(cluster: &Cluster) -> (Process, PipeWriter) {
    let (run, mut input) = feed(cluster, &sh("cat && touch whole"));
    input.write_all(b"one\n").unwrap();
    wait_until("the line is back", || run.stdout() == "one\n");
    (run, input)
}

fn peak_kib(pid: i32) -> u64 {
    procfs::process::Process::new(pid).unwrap().status().unwrap().vmhwm.unwrap()
}

#[test]
fn input_arrives_whole_and_output_is_kept_as_usual() {
    let cluster = Cluster::with_cores(1);
    let bytes = Vec::from_iter((0..3_000_000_u32).map(|count| (count % 251) as u8));
    assert!(cluster.pipe(&bytes, "run --stdin -- cat").exits(0).stdout == bytes);
    assert!(cluster.allot("logs 1").stdout == bytes);
    assert_eq!(cluster.pipe(&bytes, "run --stdin -- head -c 2").exits(0).stdout, [0, 1]);
    assert_eq!(cluster.pipe("", &format!("run --stdin {}", sh("wc -c; exit 4"))).exits(4).text(), "0\n");
    cluster.pipe("x", "run --stdin -- no-such-program").exits(1).says("no-such-program");
    assert_eq!(cluster.pipe("x", "run --stdin --provision p=1 --setup cat -- wc -c").exits(0).text(), "1\n");
}

#[test]
fn much_input_takes_little_memory() {
    let cluster = Cluster::with_config("{}");
    let worker = cluster.worker("a", "--cpus 1");
    let (run, mut input) = feed(&cluster, "-- wc -c");
    let (mebibyte, count) = (vec![0; 1 << 20], if full_size() { 5000 } else { 200 });
    let peaks = || [run.pid(), cluster.master().pid(), worker_proper(&worker)].map(peak_kib);
    input.write_all(&mebibyte).unwrap();
    let before = peaks();
    (1..count).for_each(|_| input.write_all(&mebibyte).unwrap());
    let after = peaks();
    assert!((0..3).all(|at| after[at] < before[at] + (32 << 10)), "{before:?} became {after:?}");
    drop(input);
    assert_eq!(run.finish().exits(0).text(), format!("{}\n", (count as u64) << 20));
}

#[test]
fn input_waits_for_its_task_and_goes_on_after_a_crash_of_the_master() {
    let mut cluster = Cluster::with_cores(1);
    cluster.submit(&sh(&gate("end")));
    let (run, mut input) = feed(&cluster, "-- cat");
    input.write_all(b"one\n").unwrap();
    wait_until("the job is there", || cluster.json("jobs")[0]["id"] == 2);
    cluster.open("end");
    wait_until("the line is back", || run.stdout() == "one\n");
    cluster.kill_master();
    input.write_all(b"two\n").unwrap();
    drop(input);
    cluster.restart_master();
    assert_eq!(run.finish().exits(0).text(), "one\ntwo\n");
}

#[test]
fn input_that_is_cut_off_never_passes_for_complete() {
    let cluster = Cluster::with_cores(1);
    let (run, _input) = echoing(&cluster);
    run.end(Signal::SIGKILL);
    cluster.ends_as(1, "failed");
    assert!(cluster.attempts(1)[0]["message"].as_str().unwrap().contains("input was cut off"));
    let (run, _input) = echoing(&cluster);
    run.end(Signal::SIGINT).exits(1);
    cluster.ends_as(2, "cancelled");
    assert!(!cluster.path("whole").exists());
}

#[test]
fn a_task_that_would_need_its_input_again_is_cancelled() {
    let cluster = Cluster::with_config("{}");
    let worker = cluster.worker("a", "--cpus 1");
    let (run, _input) = echoing(&cluster);
    worker.end(Signal::SIGTERM);
    run.finish().exits(1).says("cannot be given again");
    cluster.ends_as(1, "cancelled");
}

#[test]
fn what_cannot_have_one_input_is_refused() {
    let cluster = Cluster::with_cores(1);
    for (arguments, cause) in [
        ("--stdin --array 1-2 -- cat", "one task"),
        ("--pty --sleep 1", "runs a program"),
        ("--stdin --retries 1 -- cat", "a second time"),
        ("--stdin --each-line - -- cat", "cannot both"),
        ("--pty --stdout none -- cat", "on the terminal"),
    ] {
        cluster.pipe("x", &format!("run {arguments}")).exits(2).says(cause);
    }
}
