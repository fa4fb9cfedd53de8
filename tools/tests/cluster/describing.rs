//! Describing work: rows, grids, NUL-ended lists, jobs that start later, and those that follow a failure.

use serde_json::json;

use crate::{
    harness::{ALLOT, Cluster, column, sh},
    http_client::Http,
};

#[test]
fn rows_grids_and_items_reach_their_tasks_after_a_crash() {
    let mut cluster = Cluster::with_cores(2);
    let table = "id\tfull name\r\n7\t\"Zoë\r\n$(x)\"\r\n8\t{id}\r\n";
    cluster.write("sheet.txt", Vec::from_iter(format!("\u{feff}{table}").encode_utf16().flat_map(u16::to_le_bytes)));
    cluster.write("items", "a\nb\0 \0");
    cluster.submit("--hold --each-row sheet.txt -- printf '%s|' {id:03} '{full name}'");
    cluster.submit(&format!("--hold --grid lr=0.1,0.01 --grid seed=1,2 {}", sh("printf '%s|' {lr}/$ALLOT_VALUE_SEED")));
    cluster.submit("--hold -0 --each-line items -- printf '%s|' {line}");
    let rows = json!({"hold": true, "rows": [{"n": 1}, {"n": "two"}], "command": ["printf", "%s|", "{n}"]});
    Http::admin(&cluster).post("jobs", rows).json();
    cluster.kill_master();
    cluster.restart_master();
    assert_eq!(column(&cluster.json("jobs"), "state"), json!(["paused", "paused", "paused", "paused"]));
    cluster.ok("resume --mine");
    for (job, output) in (1..).zip(["007|Zoë\n$(x)|008|{id}|", "0.1/1|0.1/2|0.01/1|0.01/2|", "a\nb| |", "1|two|"]) {
        cluster.ends_as(job, "succeeded");
        assert_eq!(cluster.ok(&format!("logs {job}")), output);
    }
    assert_eq!(cluster.tasks(2)[2]["values"], json!({"lr": "0.01", "seed": "1"}));
    assert!(cluster.ok("tasks 2").contains("lr=0.01 seed=2"));
    let job = cluster.submit("--frames 1-12 --chunk 10 --sleep 0");
    assert_eq!(column(&cluster.tasks(job), "frames"), json!(["1-10", "11-12"]));

    for (table, error) in
        [("a,a\n1,2\n", "`a` is there twice"), ("line\n1\n", "built-in"), ("a,b\n1\n", "line 2 has 1")]
    {
        cluster.pipe(table, "submit --each-row - -- true").exits(2).says(error);
    }
    cluster.allot("submit --each-line items -- true").exits(2).says("add -0");
}

#[test]
fn a_job_begins_at_its_time_and_handlers_follow_an_end_across_a_crash() {
    let mut cluster = Cluster::with_cores(2);
    let distant = cluster.submit("--begin 1h -- true");
    let soon = cluster.submit("--begin 2s -- true");
    let [unneeded, any, needed] = [("failure", soon), ("any", distant), ("failure", distant)]
        .map(|(way, job)| cluster.submit(&format!("--after-{way} {job} -- true")));
    cluster.kill_master();
    cluster.restart_master();
    cluster.ends_as(soon, "succeeded");
    let begin_at = cluster.json(&format!("job {soon}"))["begin_at"].take();
    assert!(begin_at.is_string() && cluster.attempts(soon)[0]["started_at"].as_str() >= begin_at.as_str());
    assert_eq!(cluster.ends_as(unneeded, "succeeded")["tasks"]["skipped"], 1);
    for way in ["after", "after-failure"] {
        cluster.allot(&format!("run --{way} {unneeded} -- false")).exits(0).says("job 3 was not needed");
    }
    assert!(
        cluster.ok(&format!("why {unneeded}")).contains("job 2 succeeded, and they were to run only if it did not")
    );

    cluster.wait_for_reason(distant, "begin");
    let later = cluster.submit("--begin 2099-06-15T08:00Z -- true");
    let why = cluster.launch(cluster.program(ALLOT, &format!("why {later}")).env("TZ", "XST-2")).finish();
    assert!(why.exits(0).text().contains("begins at 2099-06-15 10:00:00"));
    cluster.allot("submit --begin 2001-01-01 -- true").exits(0).says("in the past");
    cluster.allot("submit --begin 1800 -- true").exits(2).says("ambiguous");
    cluster.wait_for_reason(any, "dependency");
    cluster.ok(&format!("cancel {distant}"));
    cluster.ends_as(any, "succeeded");
    cluster.ends_as(needed, "succeeded");
}

#[test]
fn output_that_is_sent_to_the_workers_own_streams_leaves_its_log_whole() {
    let cluster = Cluster::with_config("{}");
    let worker = cluster.worker("a", "--cpus 1");
    for word in ["one", "two"] {
        cluster.submit(&format!(
            "--wait --stdout /dev/stdout --stderr /dev/stderr {}",
            sh(&format!("echo {word}; echo {word} >&2"))
        ));
    }
    assert_eq!(worker.stdout(), "one\ntwo\n");
    assert!(worker.stderr().ends_with("one\ntwo\n") && worker.stderr().lines().count() > 2, "{}", worker.stderr());
}

#[test]
fn the_help_of_submit_and_run_is_short_and_names_every_option() {
    let cluster = Cluster::new();
    for command in ["submit", "run"] {
        let [short, long, whole] = [format!("{command} -h"), format!("{command} --help"), format!("help {command}")]
            .map(|line| cluster.ok(&line));
        assert!(short == long && short.lines().count() <= 55, "{short}");
        let flags =
            whole.lines().filter_map(|line| line.split_whitespace().next().filter(|word| word.starts_with("--")));
        assert!(flags.clone().count() > 40);
        flags.for_each(|flag| assert!(short.split_whitespace().any(|word| word == flag), "{flag}"));
    }
}
