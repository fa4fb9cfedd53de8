//! Large output, arrays and queues. No test asserts a time; each prints what it measured. For the real sizes:
//!
//! `FULL_SIZE=1 cargo test --release --test cluster growth -- --nocapture --test-threads 1`

use std::{
    fs,
    sync::mpsc::{self, RecvTimeoutError},
    thread,
    time::{Duration, Instant},
};

use allot_common::{
    ids::JobId,
    states::Stream,
    wire::client::{LogFilter, Request},
};
use serde_json::json;

use crate::harness::{Cluster, Wire, full_size, gate, logged, sh, wait_until, worker_proper};

const MIB: u64 = 1 << 20;

fn scaled(small: u64, full: u64) -> u64 {
    if full_size() { full } else { small }
}

/// A line of `/proc/PID/status`, in bytes.
fn memory(pid: i32, field: &str) -> u64 {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
    let line = status.lines().find(|line| line.starts_with(field)).unwrap();
    line.split_whitespace().nth(1).unwrap().parse::<u64>().unwrap() << 10
}

/// Does some work while another client keeps asking for the status, and asserts that no worker was dropped.
fn observed<T>(cluster: &Cluster, what: &str, work: impl FnOnce() -> T) -> T {
    let (mut wire, (working, done)) = (Wire::connect(&cluster.path("state/admin.access")), mpsc::channel::<()>());
    let prober = thread::spawn(move || {
        let mut slowest = Duration::ZERO;
        while done.recv_timeout(Duration::from_millis(10)) == Err(RecvTimeoutError::Timeout) {
            let asked = Instant::now();
            wire.ask(&Request::Status);
            slowest = slowest.max(asked.elapsed());
        }
        slowest
    });
    let start = Instant::now();
    let result = work();
    let took = start.elapsed();
    drop(working);
    let (slowest, peak) = (prober.join().unwrap(), memory(cluster.master().pid(), "VmHWM") / MIB);
    println!("{what}: {took:.2?}; slowest status {slowest:.1?}; the master's peak memory {peak} MiB");
    assert!(!cluster.master().stderr().contains("is unreachable"));
    result
}

#[test]
fn a_flood_of_output_with_a_stalled_follower_takes_little_memory() {
    let cluster = Cluster::with_config(if full_size() { "{}" } else { r#"{"max_output": "1M"}"# });
    let worker = worker_proper(&cluster.worker("a", "--cpus 2"));
    let peaks = || [cluster.master().pid(), worker].map(|pid| memory(pid, "VmHWM") / MIB);
    let before = peaks();
    let bytes = scaled(64, 1024) * MIB;
    let job = cluster.submit(&sh(&format!("{}; head -c {bytes} /dev/zero; printf end", gate("go"))));
    let mut follower = Wire::connect(&cluster.path("state/admin.access"));
    let filter = LogFilter { streams: vec![Stream::Stdout], follow_after: Some(0), ..LogFilter::default() };
    follower.send(&Request::Logs(JobId(job), filter));
    observed(&cluster, &format!("{} MiB of output", bytes / MIB), || {
        cluster.open("go");
        assert_eq!(cluster.ok("run -- echo prompt"), "prompt\n");
        cluster.ends_as(job, "succeeded");
    });
    let after = peaks();
    println!("peak memory of master and worker: {before:?} MiB before, {after:?} MiB after");
    assert!((0..2).all(|which| after[which] - before[which] < scaled(48, 128)));
    assert!(cluster.allot(&format!("logs {job}")).exits(0).stdout.ends_with(b"\0end"));
}

#[test]
fn a_million_tasks_are_cancelled_listed_and_forgotten() {
    let cluster = Cluster::with_cores(8);
    let job = observed(&cluster, "submit", || cluster.submit("--array 1-1000000 --sleep 1h"));
    let dependent = cluster.submit(&format!("--array 1-1000000 --after-each {job} --sleep 1h"));
    cluster.wait_for_count(job, "running", 8);
    observed(&cluster, "cancel every other one", || {
        cluster.ok(&format!("cancel {job} --tasks 1-{}:2", scaled(2000, 1_000_000)))
    });
    let ended = observed(&cluster, "cancel the rest", || {
        cluster.ok(&format!("cancel {job}"));
        cluster.ends_as(job, "cancelled")
    });
    assert_eq!(ended["tasks"]["cancelled"], 1_000_000);
    assert_eq!(cluster.ends_as(dependent, "failed")["tasks"]["skipped"], 1_000_000);
    let listed = scaled(20_000, 1_000_000);
    let listing = observed(&cluster, "list", || cluster.ok(&format!("--json tasks {job} --tasks 1-{listed}")));
    assert_eq!(listing.matches("\"index\"").count() as u64, listed);
    observed(&cluster, "forget", || [dependent, job].map(|job| cluster.ok(&format!("forget {job}"))));
    assert_eq!(cluster.json("jobs"), json!([]));
}

#[test]
fn jobs_of_distinct_shapes_and_priorities_all_run_on_unequal_workers() {
    let cluster = Cluster::with_config("{}");
    let (jobs, workers) = (scaled(150, 10_000), scaled(4, 50));
    for number in 0..workers {
        cluster.worker(&number.to_string(), &format!("--cpus {} --mem {}G", 4 + number, 16 + 3 * number));
    }
    // These hold every core, so that all the shapes wait together.
    let plug = cluster.submit(&format!("--array 1-{workers} --cpus all --sleep 1h"));
    cluster.wait_for_count(plug, "running", workers);
    let mut wire = Wire::connect(&cluster.path("state/admin.access"));
    observed(&cluster, &format!("submit {jobs} shapes"), || {
        for number in 0..jobs {
            let (cpus, mem, priority) = (1 + number % 7, format!("{}M", 1 + number), number * 7919 % jobs);
            wire.submit(&json!({"sleep": "10ms", "cpus": cpus, "mem": mem, "priority": priority}));
        }
    });
    observed(&cluster, &format!("run them on {workers} workers"), || {
        cluster.ok(&format!("cancel {plug}"));
        wait_until("every job has ended", || cluster.json("status")["jobs"] == 0);
    });
    let succeeded = observed(&cluster, "list", || cluster.json("jobs --state succeeded"));
    assert_eq!(succeeded.as_array().unwrap().len() as u64, jobs);
}

#[test]
fn a_queued_job_takes_little_memory_and_can_be_woken() {
    let cluster = Cluster::with_config("{}");
    let (jobs, used) = (scaled(3000, 100_000), || memory(cluster.master().pid(), "RssAnon"));
    let submit = |count| {
        let mut wire = Wire::connect(&cluster.path("state/admin.access"));
        (0..count).for_each(|_| _ = wire.submit(&json!({"sleep": 0})));
    };
    submit(500);
    let before = used();
    submit(jobs);
    let each = used().saturating_sub(before) / jobs;
    println!("{each} bytes for each of {jobs} jobs");
    assert!(each < 5000, "{each} bytes");
    cluster.ok("cancel 1");
    cluster.worker("a", "--cpus 1000");
    wait_until("every job has ended", || cluster.json("status")["jobs"] == 0);
    assert_eq!(cluster.json("jobs --state succeeded").as_array().unwrap().len() as u64, jobs + 499);
}

#[test]
fn memory_and_the_store_level_off_over_equal_batches() {
    let cluster = Cluster::with_cores(8);
    let (batches, tasks) = (scaled(8, 50), scaled(40, 1000));
    let mut sizes = Vec::new();
    for batch in 1..=batches {
        let start = Instant::now();
        let job = cluster.submit(&format!("--wait --array 1-{tasks} -- printf %4000s {{task}}"));
        let took = start.elapsed();
        cluster.ok(&format!("forget {job}"));
        let store = rusqlite::Connection::open(cluster.path("state/allot.db")).unwrap();
        let number = |sql| store.query_row(sql, [], |row| row.get::<_, u32>(0)).map(u64::from).unwrap();
        wait_until("the job's rows are deleted", || number("SELECT count(*) FROM purges") == 0);
        let size = (number("PRAGMA page_count") * number("PRAGMA page_size"), memory(cluster.master().pid(), "VmRSS"));
        println!("batch {batch}: {took:.2?}, store {} KiB, memory {} KiB", size.0 >> 10, size.1 >> 10);
        sizes.push(size);
    }
    let (early, last) = (sizes[2], sizes[sizes.len() - 1]);
    assert!(last.0 < early.0 * 3 / 2 && last.1 < early.1 + 16 * MIB, "{sizes:?}");
}

#[test]
fn cancelling_arrays_while_they_are_placed_leaves_nothing_booked() {
    let cluster =
        Cluster::with_config(r#"{"limits": {"seat": {"max": 6}}, "accounts": {"team": {"max_parallel": 6}}}"#);
    cluster.worker("a", "--cpus 3 --mem 3G");
    cluster.worker("b", "--cpus 3 --mem 3G");
    let needs = "--account team --limit seat --mem 1G";
    for work in ["--sleep 1h", "--sleep 1ms", "-- true"].iter().cycle().take(21) {
        let job = cluster.submit(&format!("{needs} --array 1-1000000 {work}"));
        cluster.ok(&format!("cancel {job}"));
    }
    wait_until("every job has ended", || cluster.json("status")["jobs"] == 0);
    // Six at once take every core, byte, seat and share of the account's cap.
    let job = cluster.submit(&format!("{needs} --array 1-6 {}", logged(&gate("go"))));
    cluster.wait_for_starts(6);
    cluster.open("go");
    cluster.ends_as(job, "succeeded");
}
