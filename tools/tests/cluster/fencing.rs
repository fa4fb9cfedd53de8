//! A task is fenced off from its surroundings: its descendants are its own, and nothing else is. With a cgroup too.

use std::{fs, path::PathBuf};

use serde_json::json;

use crate::harness::{ALLOT, Cluster, Signal, column, gate, is_alive, or_skip, sh, wait_for, wait_until};

/// Ways in which a child leaves its parent's process group, session, line of descent and variables.
const ESCAPES: [&str; 4] =
    ["timeout 600 sh -c CHILD &", "setsid sh -c CHILD &", "(setsid sh -c CHILD &);", "(env -i setsid sh -c CHILD &);"];

/// A new folder under this process's own cgroup, removed on drop.
struct Cgroup(PathBuf);

impl Cgroup {
    fn new() -> Option<Self> {
        let (mounts, own) = (fs::read_to_string("/proc/mounts").ok()?, fs::read_to_string("/proc/self/cgroup").ok()?);
        let mount = mounts.lines().find(|line| line.contains(" cgroup2 "))?.split(' ').nth(1)?;
        let own = own.lines().find_map(|line| line.strip_prefix("0::/"))?;
        let folder = PathBuf::from(mount).join(own).join(format!("allot-test-{:x}", fastrand::u64(..)));
        fs::create_dir(&folder).ok()?;
        Some(Self(folder)).filter(|made| made.0.join("cgroup.kill").exists())
    }
}

impl Drop for Cgroup {
    fn drop(&mut self) {
        fs::remove_dir(&self.0).ok();
    }
}

/// Runs a check on a worker of two cores, without a cgroup and then with one.
fn on_each_worker(check: impl Fn(&Cluster)) {
    let check_with = |flags: &str| {
        let cluster = Cluster::with_config(r#"{"grace": "1s"}"#);
        let worker = cluster.worker("a", &format!("--cpus 2 --mem 1G {flags}"));
        check(&cluster);
        worker.end(Signal::SIGTERM).exits(0);
    };
    check_with("");
    if let Some(cgroup) = or_skip(Cgroup::new(), "no cgroup v2 folder can be made") {
        check_with(&format!("--cgroup {}", cgroup.0.display()));
    }
}

/// Starts a task whose child escapes and then does something, and gives the job and that child.
fn escape(cluster: &Cluster, flags: &str, way: &str, name: &str, then: &str) -> (u64, i32) {
    let child = shell_words::quote(&format!("echo $$ >{name}.pid; {then}")).into_owned();
    let job = cluster.submit(&format!("{flags} {}", sh(&format!("{} {}", way.replace("CHILD", &child), gate(name)))));
    (job, wait_for("the child has escaped", || cluster.read(&format!("{name}.pid")).trim().parse().ok()))
}

#[test]
fn descendants_die_with_their_task_however_they_escape() {
    on_each_worker(|cluster| {
        for (n, way) in ESCAPES.iter().enumerate() {
            let (job, child) = escape(cluster, "", way, &format!("cancel{n}"), "trap '' TERM; exec sleep 600");
            cluster.ok(&format!("cancel {job}"));
            cluster.ends_as(job, "cancelled");
            assert!(!is_alive(child), "{way}");

            let (job, child) = escape(cluster, "", way, &format!("end{n}"), "exec sleep 600");
            cluster.open(&format!("end{n}"));
            cluster.ends_as(job, "succeeded");
            assert!(!is_alive(child), "{way}");
        }
    });
}

#[test]
fn descendants_die_with_their_worker() {
    for (way, stop) in ESCAPES.iter().flat_map(|way| [(way, Signal::SIGTERM), (way, Signal::SIGKILL)]) {
        let cluster = Cluster::with_config("{}");
        let worker = cluster.worker("a", "--cpus 1");
        let (_, child) = escape(&cluster, "", way, "never", "exec sleep 600");
        worker.end(stop);
        wait_until("the child is dead", || !is_alive(child));
    }
}

#[test]
fn another_task_s_descendants_are_left_alone() {
    on_each_worker(|cluster| {
        for (n, way) in ESCAPES.iter().enumerate() {
            let (first, second) = (format!("first{n}"), format!("second{n}"));
            let (ending, its_child) = escape(cluster, "", way, &first, "exec sleep 600");
            let (staying, child) = escape(cluster, "", way, &second, "exec sleep 600");
            cluster.open(&first);
            cluster.ends_as(ending, "succeeded");
            assert!(is_alive(child) && (!is_alive(its_child) || way.contains("env -i")), "{way}");
            cluster.open(&second);
            cluster.ends_as(staying, "succeeded");
            assert!(!is_alive(child) && !is_alive(its_child), "{way}");
        }
    });
}

#[test]
fn descendants_count_towards_the_memory_limit() {
    on_each_worker(|cluster| {
        for (n, way) in ESCAPES[..3].iter().enumerate() {
            let (job, _) =
                escape(cluster, "--mem 16M", way, &n.to_string(), "dd if=/dev/zero bs=64M count=1 | sleep 600");
            cluster.ends_as(job, "failed");
            assert_eq!(column(&cluster.attempts(job), "outcome"), json!(["out-of-memory"]), "{way}");
        }
    });
}

#[test]
fn a_task_cannot_join_a_bystander_s_group_and_so_take_it_along() {
    let cluster = Cluster::with_config("{}");
    let bystander = cluster.launch(&mut cluster.program("perl", "-e 'setpgrp; warn q(ready); sleep 600'"));
    bystander.wait_for_stderr("ready");
    let worker = cluster.worker("a", "--cpus 1");
    cluster.submit(&format!("-- perl -e 'fork or setpgrp(0, {}), open(my $f, q(>tried)); sleep 600'", bystander.pid()));
    wait_until("the child has tried", || cluster.path("tried").exists());
    worker.end(Signal::SIGKILL);
    cluster.wait_for_node("a", "gone");
    assert!(bystander.is_running());
}

#[test]
fn a_task_has_no_terminal_even_if_its_worker_has() {
    let cluster = Cluster::with_config("{}");
    let (input, _open) = std::io::pipe().unwrap();
    cluster.launch(
        cluster.program("script", "-qec").args([&format!("{ALLOT} worker --name a"), "/dev/null"]).stdin(input),
    );
    cluster.wait_for_node("a", "up");
    assert_ne!(cluster.allot(&format!("run {}", sh("stty -echo </dev/tty"))).says("/dev/tty").code, Some(0));
}

#[test]
fn a_start_that_hangs_can_be_cancelled_and_the_worker_goes_on() {
    let cluster = Cluster::with_config(r#"{"grace": "1s"}"#);
    // Nothing ever answers this file system's requests.
    let mount =
        "mkdir -p dead; exec 9<>/dev/fuse; mount -i -t fuse -o fd=9,rootmode=40000,user_id=0,group_id=0 none dead";
    let start =
        |then: &str| cluster.launch(cluster.program("unshare", "-m sh -ec").args([&format!("{mount}; {then}"), ALLOT]));
    let mounted = start("true").finish().code.filter(|code| *code == 0);
    let Some(_) = or_skip(mounted, "no FUSE file system can be mounted") else { return };
    start(r#"exec "$0" worker --name a --cpus 1"#);
    for flags in ["--cwd dead -- true", "-- dead/program", "--stdout dead/out -- true"] {
        let job = cluster.submit(flags);
        wait_until("the attempt shows that it has not started", || cluster.attempts(job)[0]["phase"] == "staging");
        cluster.ok(&format!("cancel {job}"));
        cluster.ends_as(job, "cancelled");
        cluster.ok("run -- true");
    }
}

#[test]
fn thread_counts_follow_the_cores_unless_they_are_set() {
    let cluster = Cluster::with_config("{}");
    let mut worker = cluster.program(ALLOT, "worker --name a --cpus 4");
    cluster.launch(worker.env_remove("OMP_NUM_THREADS").env_remove("OPENBLAS_NUM_THREADS").env("MKL_NUM_THREADS", "9"));
    let show = sh("echo $OMP_NUM_THREADS $MKL_NUM_THREADS $OPENBLAS_NUM_THREADS");
    assert_eq!(cluster.ok(&format!("run --cpus 1.5 {show}")), "2 9 2\n");
    assert_eq!(cluster.ok(&format!("run --cpus 3 --env OPENBLAS_NUM_THREADS=7 {show}")), "3 9 7\n");
}

#[test]
fn temporary_files_go_with_the_scratch_folder() {
    let cluster = Cluster::with_cores(1);
    assert!(cluster.ok("run --scratch -- mktemp").contains("allot-1.0.0.1-"));
    assert_eq!(cluster.temporary_files(), [] as [PathBuf; 0]);
}

#[test]
fn tasks_get_the_limits_and_umask_that_the_worker_was_started_with() {
    let cluster = Cluster::with_config("{}");
    cluster.launch(
        cluster.program("sh", "-c").args([r#"ulimit -Sn 100; umask 027; exec "$0" worker --name a --cpus 16"#, ALLOT]),
    );
    let shown = cluster.ok(&format!("run --array 1-16 {}", sh("echo $(ulimit -n) $(umask)")));
    assert_eq!(shown, "100 0027\n".repeat(16));
}

#[test]
fn a_task_inherits_no_blocked_signal_nor_an_ignored_sigpipe() {
    let status = Cluster::with_cores(1).ok("run -- cat /proc/self/status");
    let mask = |name| {
        u64::from_str_radix(status.lines().find_map(|line| line.strip_prefix(name)).unwrap().trim(), 16).unwrap()
    };
    assert_eq!((mask("SigBlk:"), mask("SigIgn:") & 1 << (Signal::SIGPIPE as i32 - 1)), (0, 0));
}
