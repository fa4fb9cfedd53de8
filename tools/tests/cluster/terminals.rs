//! What `run` and `submit` make of their standard input, and of a terminal that closes.

use std::{io::Write, process::Stdio};

use crate::harness::{ALLOT, Cluster, Finished, Signal, gate, logged, sh, wait_until};

const WARNING: &str = "standard input is not passed on";

/// Runs a shell script in which `$0` is `allot`.
#[track_caller]
fn shell(cluster: &Cluster, script: &str) -> Finished {
    cluster.launch(cluster.program("sh", "-c").args([script, ALLOT])).finish().exits(0)
}

#[test]
fn input_that_no_task_will_get_draws_a_warning_and_stays_unread() {
    let cluster = Cluster::with_cores(1);
    cluster.write("list", "a\nb\nc\n");
    let piped = r#"{ echo hi; : >sent; } | { until [ -e sent ]; do sleep 0.01; done; "$0" run -- cat; cat; }"#;
    assert_eq!(shell(&cluster, piped).says(WARNING).text(), "hi\n");
    assert_eq!(shell(&cluster, r#"{ "$0" run -- cat; cat; } <list"#).says(WARNING).text(), "a\nb\nc\n");
    shell(&cluster, r#""$0" submit -- cat <list"#).says(WARNING);
    let in_a_loop = shell(&cluster, r#"cat list | while read x; do "$0" run -- echo $x; done"#);
    assert_eq!(in_a_loop.text(), "a\nb\nc\n");
}

#[test]
fn input_that_is_empty_or_has_its_reader_draws_no_warning() {
    let cluster = Cluster::with_cores(1);
    cluster.write("list", "a\nb\n");
    for script in [
        r#""$0" run -- cat </dev/null"#,
        r#"true | "$0" run -- cat"#,
        r#"cat list | "$0" run --each-line - -- echo {line}"#,
        r#"while read x; do "$0" run -- echo $x; done <list"#,
        r#"cat list | while read x; do "$0" submit -- echo $x; done"#,
    ] {
        assert_eq!(shell(&cluster, script).stderr, "", "{script}");
    }
    let idle_pipe = cluster.launch(cluster.program(ALLOT, "run -- cat").stdin(Stdio::piped()));
    assert_eq!(idle_pipe.finish().exits(0).stderr, "");
}

#[test]
fn input_that_comes_late_draws_the_warning_too() {
    let cluster = Cluster::with_cores(1);
    let (reader, mut writer) = std::io::pipe().unwrap();
    let script = sh(&format!("echo here; {}", gate("end")));
    let run = cluster.launch(cluster.program(ALLOT, &format!("run {script}")).stdin(reader));
    wait_until("the task runs", || run.stdout() == "here\n");
    writer.write_all(b"late\n").unwrap();
    cluster.open("end");
    run.finish().exits(0).says(WARNING);
}

#[test]
fn a_hang_up_cancels_a_run_however_often_it_comes() {
    let cluster = Cluster::with_cores(1);
    let run = cluster.spawn(&format!("run {}", sh(&format!("trap '' TERM; echo here; {}", gate("end")))));
    wait_until("the task runs", || run.stdout() == "here\n");
    run.signal(Signal::SIGHUP);
    run.wait_for_stderr("cancelling");
    run.signal(Signal::SIGHUP);
    wait_until("the cancel is recorded", || cluster.ok("audit 1").contains("cancel"));
    cluster.open("end");
    assert!(!run.finish().stderr.contains("left before"));
}

#[test]
fn a_terminal_that_closes_cancels_a_run_that_is_writing_to_it() {
    let cluster = Cluster::with_cores(1);
    let run = format!("{ALLOT} run {}", logged("while echo more; do :; done"));
    let terminal = cluster.launch(cluster.program("script", "-q /dev/null -c").arg(run).stdin(Stdio::piped()));
    wait_until("output reaches the terminal", || terminal.stdout().contains("more"));
    terminal.end(Signal::SIGKILL);
    cluster.ends_as(1, "cancelled");
}

#[test]
fn under_nohup_a_run_goes_on() {
    let cluster = Cluster::with_cores(1);
    let script = sh(&format!("echo here; {}", gate("end")));
    let run = cluster.launch(&mut cluster.program("nohup", &format!("{ALLOT} run {script}")));
    wait_until("the task runs", || run.stdout() == "here\n");
    run.signal(Signal::SIGHUP);
    cluster.open("end");
    assert_eq!(run.finish().exits(0).stderr, "");
}
