//! What attempts use, as they run and once they have ended.

use serde_json::{Value, json};

use crate::harness::{Cluster, column, gate, sh, wait_for, wait_until};

const MIB: u64 = 1 << 20;

/// A command that holds this many MiB until the gate of that name opens.
fn hold(mib: u64, name: &str) -> String {
    format!("dd if=/dev/zero bs={mib}M count=1 2>/dev/null | ({})", gate(name))
}

/// With 1 MiB to spare, because the kernel's counts of resident pages lag a little.
fn mib(bytes: &Value) -> u64 {
    bytes.as_u64().map_or(0, |bytes| bytes.div_ceil(MIB) + 1)
}

fn peak_mib(attempt: &Value) -> u64 {
    mib(&attempt["peak_mem"])
}

#[test]
fn memory_is_summed_over_an_attempt_s_processes_and_shown_while_it_runs() {
    let mut cluster = Cluster::with_cores(1);
    let job = cluster.submit(&sh(&format!("{} & {}; wait", hold(40, "go"), hold(40, "go"))));
    let is_shown = |cluster: &Cluster| Some(cluster.attempts(job)[0].take()).filter(|it| peak_mib(it) >= 80);
    assert_eq!(wait_for("both processes count", || is_shown(&cluster))["phase"], "running");
    cluster.kill_master();
    cluster.restart_master();
    wait_for("the new master knows", || is_shown(&cluster));
    cluster.open("go");
    cluster.ends_as(job, "succeeded");
    let ended = &cluster.attempts(job)[0];
    assert!((80..100).contains(&peak_mib(ended)) && ended["phase"].is_null(), "{ended}");
}

#[test]
fn a_brief_peak_counts_and_the_worker_s_own_size_does_not() {
    let cluster = Cluster::with_cores(1);
    cluster.ok("run -- /bin/true");
    assert!((1..3 * MIB).contains(&cluster.attempts(1)[0]["peak_mem"].as_u64().unwrap()), "{}", cluster.attempts(1));
    cluster.ok("run -- dd if=/dev/zero of=/dev/null bs=200M count=1");
    assert!((200..220).contains(&peak_mib(&cluster.attempts(2)[0])), "{}", cluster.attempts(2));
}

#[test]
fn processor_time_includes_that_of_orphans_and_of_what_was_killed() {
    let cluster = Cluster::with_cores(1);
    let burn = |then: &str| {
        format!("perl -e '1 while (times)[0] + (times)[1] < 0.3; open(my $f, q(>>burnt)); syswrite $f, 1; {then}'")
    };
    let job =
        cluster.submit(&sh(&format!("({} &); setsid {} & {}; {}", burn(""), burn("sleep 600"), burn(""), gate("go"))));
    wait_until("all three have had their time", || cluster.read("burnt") == "111");
    cluster.open("go");
    cluster.ends_as(job, "succeeded");
    assert!(
        (0.85..1.8).contains(&cluster.attempts(job)[0]["cpu_seconds"].as_f64().unwrap()),
        "{}",
        cluster.attempts(job)
    );
}

#[test]
fn an_attempt_shows_its_phase() {
    let cluster = Cluster::with_cores(2);
    let flags = format!("--array 1-2 --provision v=1 --setup '{}'", gate("installed"));
    let job = cluster.submit(&format!("{flags} {}", sh(&format!("trap '' TERM; : >{{task}}; {}", gate("end")))));
    let wait_for_phases = |phases: Value| {
        wait_until(&format!("the phases are {phases}"), || {
            Value::from_iter(
                cluster.tasks(job).as_array().unwrap().iter().map(|task| task["attempts"][0]["phase"].clone()),
            ) == phases
        });
    };
    wait_for_phases(json!(["setting-up", "queued"]));
    cluster.open("installed");
    wait_for_phases(json!(["running", "running"]));
    wait_until("the task ignores SIGTERM", || cluster.path("1").exists());
    cluster.ok("cancel 1 --tasks 1");
    wait_for_phases(json!(["stopping", "running"]));
}

#[test]
fn a_job_sets_what_its_groups_used_beside_what_they_booked() {
    let cluster = Cluster::with_config("{}");
    cluster.worker("a", "--cpus 4 --mem 16G");
    // A brief peak counts only above the worker's own size, which is about 40 MiB in a debug build.
    cluster.ok("run --array 100,150,190 --cpus 4 --mem 8G -- dd if=/dev/zero of=/dev/null bs={task}M count=1");
    let used = &cluster.json("job 1")["groups"][0]["used"];
    assert!(
        (150..160).contains(&mib(&used["median_mem"])) && (190..200).contains(&mib(&used["highest_mem"])),
        "{used}"
    );
    let text = cluster.ok("job 1");
    assert!(text.contains("8 GiB booked; over 3 attempts") && text.contains("--mem 256M would do"), "{text}");
}

#[test]
fn a_task_that_runs_out_of_memory_gets_more_even_across_a_crash_of_the_master() {
    let mut cluster = Cluster::with_config("{}");
    cluster.worker("a", "--cpus 1 --mem 1G");
    let job = cluster.submit(&format!(
        "--mem 16M --max-mem 1G {}",
        sh(&format!("[ {{attempt}} != 2 ] || {}; {}", gate("crashed"), hold(40, "go")))
    ));
    wait_until("the second attempt runs", || cluster.attempts(job)[1].is_object());
    cluster.kill_master();
    cluster.restart_master();
    cluster.open("crashed");
    wait_until("the third attempt holds its memory", || peak_mib(&cluster.attempts(job)[2]) >= 40);
    assert_eq!(cluster.node("a")["mem_used"], 64 * MIB);
    cluster.open("go");
    cluster.ends_as(job, "succeeded");
    assert_eq!(column(&cluster.attempts(job), "outcome"), json!(["out-of-memory", "out-of-memory", "succeeded"]));
    cluster.allot("submit --max-mem 1G -- true").exits(2).says("needs a --mem");
}

#[test]
fn a_mapped_file_is_not_the_task_s_memory() {
    let cluster = Cluster::with_cores(1);
    cluster.write("data", "x".repeat(60 << 20));
    cluster.write("map.py", "import mmap, time\nf = open('data')\nm = mmap.mmap(f.fileno(), 0, prot=mmap.PROT_READ)\nm.find(b'y')\ntime.sleep(0.6)");
    cluster.ok("run --mem 40M -- python3 map.py");
}
