//! Output arrives whole: at a slow reader, in a stream that tasks share, and in files.

use std::{
    io::{self, PipeReader, Read},
    process::Child,
};

use crate::harness::{ALLOT, Cluster, Signal, gate, sh, wait_until};

const MIB: usize = 1 << 20;
/// Prints 64 MiB of distinct lines, and notes how far it has come.
const COUNT: &str = "seq -f %015.0f 1 65536; : >early; seq -f %015.0f 65537 4194304; : >late";
/// Prints long lines of the task's own digit through a buffer that ignores line ends.
const LINES: &str = r"yes $(printf %03000d 0 | tr 0 {task}) | head -n 1000";

/// An `allot run` of `COUNT` whose output nobody reads yet. It is held up once the task is under way.
fn unread_run(cluster: &Cluster) -> (Child, PipeReader) {
    let (reader, writer) = io::pipe().unwrap();
    let errors = std::fs::File::create(cluster.path("errors")).unwrap();
    let run = cluster.program(ALLOT, &format!("run {}", sh(COUNT))).stdout(writer).stderr(errors).spawn().unwrap();
    wait_until("the task is under way", || cluster.path("early").exists());
    (run, reader)
}

fn small_store() -> Cluster {
    let cluster = Cluster::with_config(r#"{"max_output": "64K"}"#);
    cluster.worker("a", "--cpus 2");
    cluster
}

#[test]
fn a_slow_reader_slows_the_task_and_gets_every_byte_even_across_a_crash_of_the_master() {
    let mut cluster = small_store();
    let (mut run, mut reader) = unread_run(&cluster);
    let mut bytes = vec![0; 8 * MIB];
    reader.read_exact(&mut bytes).unwrap();
    cluster.kill_master();
    cluster.restart_master();
    cluster.ok("run -- true");
    assert!(!cluster.path("late").exists());

    reader.read_to_end(&mut bytes).unwrap();
    assert!(run.wait().unwrap().success(), "{}", cluster.read("errors"));
    assert_eq!(bytes.len(), 64 * MIB);
    assert!(bytes.chunks(16).zip(1..).step_by(1009).all(|(line, n)| line == format!("{n:015}\n").as_bytes()));
    wait_until("the store keeps no more than max_output", || cluster.ok("logs 1").len() < 65 << 10);
}

#[test]
fn a_task_goes_on_when_its_reader_is_killed() {
    let cluster = small_store();
    let (mut run, _reader) = unread_run(&cluster);
    run.kill().and_then(|()| run.wait()).unwrap();
    cluster.ends_as(1, "succeeded");
    assert!(cluster.ok("logs 1").len() < 65 << 10);
}

#[test]
fn a_reader_that_has_missed_output_says_so_and_fails() {
    let mut cluster = small_store();
    let run = cluster.spawn(&format!("run {}", sh(&format!("echo here; {}; {COUNT}", gate("go")))));
    wait_until("the task runs", || run.stdout() == "here\n");
    run.freeze();
    cluster.kill_master();
    cluster.restart_master();
    cluster.open("go");
    cluster.ends_as(1, "succeeded");
    run.end(Signal::SIGCONT).exits(1).says("bytes of output were lost");
}

#[track_caller]
fn assert_whole_lines(text: &str, count: usize) {
    assert_eq!(text.lines().count(), count);
    assert!(text.lines().all(|line| line.len() == 3000 && line.bytes().all(|byte| byte == line.as_bytes()[0])));
}

#[test]
fn lines_stay_whole_wherever_tasks_share_a_stream() {
    let cluster = Cluster::with_cores(4);
    assert_whole_lines(&cluster.ok(&format!("run --array 1-4 {}", sh(LINES))), 4000);
    assert_whole_lines(&cluster.ok("logs 1 --follow"), 4000);
    let labelled = cluster.ok("logs 1 --follow --prefix");
    assert_whole_lines(&String::from_iter(labelled.split_inclusive('\n').map(|line| &line["main[1]: ".len()..])), 4000);
    cluster.allot(&format!("run --array 1-4 --stdout out --stderr out {}", sh(LINES))).exits(0).says("{task}");
    assert_whole_lines(&cluster.read("out"), 4000);
}

#[test]
fn a_last_line_without_an_end_comes_when_its_task_ends_and_a_lone_task_s_at_once() {
    let cluster = Cluster::with_cores(2);
    let several = cluster
        .spawn(&format!("run --array 1-2 {}", sh(&format!("printf {{task}}; [ {{task}} = 1 ] || {}", gate("a")))));
    wait_until("the first task's line is there", || several.stdout() == "1");
    let lone = cluster.spawn(&format!("run {}", sh(&format!("printf x; {}", gate("a")))));
    wait_until("the lone task's bytes are there", || lone.stdout() == "x");
    cluster.open("a");
    assert_eq!(several.finish().exits(0).text(), "12");
}

#[test]
fn a_first_attempt_replaces_its_own_file_and_a_later_one_appends() {
    let cluster = Cluster::with_cores(1);
    ["out", "err2"].iter().for_each(|name| cluster.write(name, "stale\n"));
    let script = sh("echo {attempt}; echo e >&2; [ {attempt} = 2 ]");
    cluster.ok(&format!("run --retries 1 --stdout out --stderr err{{attempt}} {script}"));
    assert_eq!([cluster.read("out"), cluster.read("err2")], ["1\n2\n", "e\n"]);
}

#[test]
fn both_streams_may_share_one_file() {
    let cluster = Cluster::with_cores(1);
    cluster.ok(&format!("run --array 3 --stdout logs/{{task}} --stderr ./logs/3 {}", sh("echo a; echo b >&2; echo c")));
    assert_eq!(cluster.read("logs/3"), "a\nb\nc\n");
}

#[test]
fn a_task_that_waits_for_its_reader_can_be_cancelled() {
    let cluster = small_store();
    let (mut run, mut reader) = unread_run(&cluster);
    cluster.ok("cancel 1");
    cluster.ends_as(1, "cancelled");
    io::copy(&mut reader, &mut io::sink()).unwrap();
    assert_eq!(run.wait().unwrap().code(), Some(1));
}

#[test]
fn a_task_may_lock_the_file_that_it_shares() {
    let cluster = Cluster::with_cores(2);
    cluster.allot("run --array 1-2 --stdout out -- flock out seq 30000").exits(0);
    assert_eq!(cluster.read("out").lines().count(), 60_000);
}

#[test]
fn a_first_attempt_replaces_its_file_even_if_it_cannot_enter_its_folder() {
    let cluster = Cluster::with_cores(1);
    cluster.write("out", "stale\n");
    cluster.allot(&format!("run --cwd absent --stdout {} -- echo new", cluster.path("out").display())).exits(1);
    assert_eq!(cluster.read("out"), "");
}

#[test]
fn a_run_that_cannot_print_cancels_its_job() {
    let cluster = Cluster::with_cores(1);
    let full = std::fs::File::create("/dev/full").unwrap();
    let run = cluster.program(ALLOT, &format!("run {}", sh("echo hi; sleep 600"))).stdout(full).output().unwrap();
    assert_eq!(run.status.code(), Some(1));
    cluster.ends_as(1, "cancelled");
}
