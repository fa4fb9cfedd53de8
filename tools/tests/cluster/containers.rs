//! `--image`, with each real runtime. `.ci/containers` builds the images, and names them in `ALLOT_TEST_PODMAN` and
//! `ALLOT_TEST_APPTAINER`.

use std::env;

use serde_json::json;

use crate::harness::{
    ALLOT, Cluster, Process, Signal, Victim, column, gate, is_alive, logged, logged_script, or_skip, sh, signal,
    wait_until,
};

struct Bench {
    cluster: Cluster,
    runtime: &'static str,
    /// The flag that names the image.
    image: String,
    worker: Process,
}

/// Runs a test with each runtime that has an image.
fn with_each_runtime(config: &str, test: impl Fn(&mut Bench)) {
    for runtime in ["podman", "apptainer"] {
        let variable = format!("ALLOT_TEST_{}", runtime.to_uppercase());
        let Some(image) = or_skip(env::var(&variable).ok(), &format!("{variable} names no image")) else { continue };
        println!("with {runtime}");
        let cluster = Cluster::with_config(config);
        let worker = cluster.worker("a", &format!("--cpus 4 --gpus 2 --runtimes {runtime}"));
        test(&mut Bench { cluster, runtime, image: format!("--image {image}"), worker });
    }
}

impl Bench {
    /// Starts a task that only SIGKILL ends, and gives its job and its two processes.
    fn start_stubborn_task(&self) -> (u64, [i32; 2]) {
        let starts = self.cluster.ledger().starts().len();
        let script =
            format!("trap '' TERM; setsid env -i /bin/sleep 600 & echo $! >helper; {}", logged_script("sleep 600"));
        let job = self.cluster.submit(&format!("{} {}", self.image, sh(&script)));
        let first = self.cluster.wait_for_starts(starts + 1)[starts].pid;
        assert_eq!(self.containers().len(), usize::from(self.runtime == "podman"));
        (job, [first, self.cluster.read("helper").trim().parse().unwrap()])
    }

    /// The ids of the containers that Podman has on record for this cluster's folder.
    fn containers(&self) -> Vec<String> {
        if self.runtime != "podman" {
            return Vec::new();
        }
        let mut list = self.cluster.program("podman", "ps --all --no-trunc --format {{.ID}}:{{.Mounts}}");
        let listed = self.cluster.launch(&mut list).finish().exits(0).text();
        let folder = self.cluster.path("");
        let own = listed.lines().filter(|line| line.contains(folder.to_str().unwrap().trim_end_matches('/')));
        own.map(|line| line.split_once(':').unwrap().0.into()).collect()
    }

    #[track_caller]
    fn wait_until_gone(&self, pids: [i32; 2]) {
        wait_until("the container is gone", || !pids.into_iter().any(is_alive) && self.containers().is_empty());
    }
}

#[test]
fn a_task_in_an_image_has_its_folder_variables_streams_and_exit_code() {
    with_each_runtime("{}", |Bench { cluster, image, .. }| {
        cluster.write("a \"b\",c:d/given", "from outside\n");
        let script = r#"cat /etc/image given -; echo "$ODD|$HOME|$ALLOT_TASK|$CUDA_VISIBLE_DEVICES|$OMP_NUM_THREADS|$1"
            echo made >made; echo complaint >&2; exit 125"#;
        let flags =
            "--cwd 'a \"b\",c:d' --cpus 2 --gpus 1 --stdin --env HOME=/h --env 'ODD=$(id) \"x\"\n`y`' --env a%b=1";
        let ran = cluster.pipe("input\n", &format!("run {image} {flags} {} - '$(id) `z`'", sh(script))).exits(125);
        assert_eq!(ran.says("complaint").text(), "inside\nfrom outside\ninput\n$(id) \"x\"\n`y`|/h|0|0|2|$(id) `z`\n");
        assert_eq!(cluster.read("a \"b\",c:d/made"), "made\n");
        assert_eq!(cluster.json("job last")["groups"][0]["image"], image["--image ".len()..]);

        let script = r#"[ "$TMPDIR" = "$PWD" ] && grep -c token "$ALLOT_ACCESS" && exit 255"#;
        assert_eq!(
            cluster.allot(&format!("run {image} --scratch --with-access {}", sh(script))).exits(255).text(),
            "1\n"
        );
        assert_eq!(cluster.temporary_files(), [] as [std::path::PathBuf; 0]);
    });
}

#[test]
fn signals_reach_the_program_once_and_it_has_its_grace() {
    with_each_runtime("{}", |Bench { cluster, image, .. }| {
        let traps = format!("trap 'echo usr1 >>heard' USR1; trap '{}; cat /etc/image >>heard; exit' TERM", gate("end"));
        let script = format!("{traps}; {}", logged_script("while :; do sleep 0.05; done"));
        let job = cluster.submit(&format!("{image} --grace 5m {}", sh(&script)));
        cluster.wait_for_starts(1);
        for (times, name) in [(1, "main:USR1"), (2, "USR1")] {
            cluster.ok(&format!("signal {job} {name}"));
            wait_until("it has heard the signal", || cluster.read("heard").lines().count() >= times);
        }
        cluster.ok(&format!("cancel {job}"));
        wait_until("it is stopping", || cluster.attempts(job)[0]["phase"] == "stopping");
        cluster.open("end");
        cluster.ends_as(job, "cancelled");
        assert_eq!(cluster.read("heard"), "usr1\nusr1\ninside\n");
    });
}

#[test]
fn limits_hold_for_the_program_and_not_its_runtime() {
    with_each_runtime("{}", |Bench { cluster, image, .. }| {
        // Another task runs, so that only the runtime's marks can tell whose a container is.
        cluster.submit(&logged(&gate("never")));
        cluster.wait_for_starts(1);
        cluster.ok(&format!("run {image} --mem 8M -- sleep 1"));
        for (flags, program, outcome) in [
            ("--mem 20M", sh("x=$(head -c 60000000 /dev/zero | tr '\\0' a); sleep 600; echo $x"), "out-of-memory"),
            ("--time-limit 2s", "-- sleep 600".into(), "timed-out"),
        ] {
            let job = cluster.submit(&format!("{image} {flags} {program}"));
            cluster.ends_as(job, "failed");
            assert_eq!(column(&cluster.attempts(job), "outcome"), json!([outcome]));
        }
    });
}

#[test]
fn a_task_in_an_image_gets_the_limits_and_umask_that_the_worker_was_started_with() {
    with_each_runtime("{}", |Bench { cluster, image, runtime, .. }| {
        let habits = r#"ulimit -Sn 200; ulimit -Hn 900; ulimit -Su 9000; umask 027; exec "$@""#;
        let worker = format!("worker --name b --cpus 64 --runtimes {runtime}");
        cluster.launch(cluster.program("bash", "-c").args([habits, "-", ALLOT]).args(worker.split(' ')));
        let show = sh("echo $(ulimit -Sn) $(ulimit -Hn) $(ulimit -Su) $(umask)");
        assert_eq!(cluster.ok(&format!("run {image} --cpus 5 {show}")), "200 900 9000 0027\n");
    });
}

#[test]
fn exec_and_gangs_run_in_the_image() {
    with_each_runtime("{}", |bench| {
        let Bench { cluster, image, runtime, .. } = &*bench;
        cluster.worker("b", &format!("--cpus 1 --runtimes {runtime}"));
        let script = format!("wc -l <$ALLOT_HOSTFILE >hosts; {}", logged_script(&gate("end")));
        let job = cluster.submit(&format!("{image} --nodes 2 --launch first {}", sh(&script)));
        cluster.wait_for_starts(1);
        for rank in 0..2 {
            let line = format!("exec {job} --rank {rank} {}", sh("cat /etc/image - hosts; echo $ALLOT_RANK; exit 3"));
            assert_eq!(cluster.pipe("input\n", &line).exits(3).text(), format!("inside\ninput\n2\n{rank}\n"));
        }
        let typed = format!("{ALLOT} exec {job} --pty {}", sh("[ -t 0 ] && cat /etc/image"));
        let mut terminal = cluster.program("script", &format!("-qec {} /dev/null", shell_words::quote(&typed)));
        assert!(
            cluster.launch(terminal.stdin(std::process::Stdio::piped())).finish().exits(0).text().contains("inside")
        );
        cluster.open("end");
        cluster.ends_as(job, "succeeded");
        assert!(bench.containers().is_empty());
    });
}

#[test]
fn an_exec_in_an_image_hears_its_signals_and_ends_with_its_client() {
    with_each_runtime(r#"{"grace": "100ms"}"#, |Bench { cluster, image, .. }| {
        let job = cluster.submit(&format!("{image} {}", logged(&gate("never"))));
        cluster.wait_for_starts(1);
        let inner = "trap 'echo usr1 >heard' USR1; echo $PPID $$ >pids; echo ready >&2; while :; do sleep 0.05; done";
        let script = format!("trap '' TERM HUP; trap : USR1; sh -c {}; :", shell_words::quote(inner));
        cluster.write("heard", "");
        let client = cluster.spawn(&format!("exec {job} {}", sh(&script)));
        client.wait_for_stderr("ready");
        let pids = Vec::from_iter(cluster.read("pids").split_whitespace().map(|pid| pid.parse().unwrap()));
        signal(client.pid(), Signal::SIGUSR1);
        wait_until("its group has heard the signal", || !cluster.read("heard").is_empty());
        signal(client.pid(), Signal::SIGKILL);
        wait_until("its processes are gone", || !pids.iter().copied().any(is_alive));
        assert_eq!(cluster.attempts(job)[0]["phase"], "running");
    });
}

#[test]
fn a_signal_for_an_exec_waits_until_podman_has_started_its_program() {
    let Some(image) = or_skip(env::var("ALLOT_TEST_PODMAN").ok(), "ALLOT_TEST_PODMAN names no image") else { return };
    let cluster = Cluster::with_config("{}");
    let hold = format!("case $* in *'sleep 601') echo starting >&2; {};; esac", gate("start"));
    cluster.write("bin/podman", format!("#!/bin/sh\ntrap 'exit 0' TERM\n{hold}\nPATH=${{PATH#*:}} exec podman \"$@\""));
    cluster.launch(&mut cluster.program("chmod", "+x bin/podman")).finish().exits(0);
    let path = format!("{}:{}", cluster.path("bin").display(), env::var("PATH").unwrap());
    cluster.launch(cluster.program(ALLOT, "worker --name a --runtimes podman").env("PATH", path));
    let job = cluster.submit(&format!("--image {image} {}", logged(&gate("never"))));
    cluster.wait_for_starts(1);
    let client = cluster.spawn(&format!("exec {job} -- sleep 601"));
    client.wait_for_stderr("starting");
    signal(client.pid(), Signal::SIGTERM);
    cluster.open("start");
    client.finish().exits(143);
}

#[test]
fn nothing_is_left_after_a_cancel_a_killed_worker_or_a_lost_lease() {
    with_each_runtime(r#"{"grace": "100ms", "lease": "8s"}"#, |bench| {
        let (job, pids) = bench.start_stubborn_task();
        let ask_runc = |id| bench.cluster.launch(&mut bench.cluster.program("runc", &format!("state {id}"))).finish();
        let ids = bench.containers();
        ids.iter().for_each(|id| drop(ask_runc(id).exits(0)));
        bench.cluster.ok(&format!("cancel {job}"));
        bench.cluster.ends_as(job, "cancelled");
        assert_eq!((pids.map(is_alive), bench.containers()), ([false; 2], Vec::new()));
        ids.iter().for_each(|id| drop(ask_runc(id).exits(1).says("does not exist")));

        let flags = format!("--cpus 4 --runtimes {}", bench.runtime);
        for victim in [Victim::Guardian, Victim::Proper, Victim::Both] {
            let (job, pids) = bench.start_stubborn_task();
            bench.cluster.ok(&format!("pause {job}"));
            victim.kill(&bench.worker);
            if victim != Victim::Both {
                bench.wait_until_gone(pids);
            }
            wait_until("the node is down", || bench.cluster.node("a")["state"] != "up");
            bench.worker = bench.cluster.worker("a", &flags);
            bench.wait_until_gone(pids);
        }

        let (_, pids) = bench.start_stubborn_task();
        bench.cluster.kill_master();
        bench.wait_until_gone(pids);
    });
}

#[test]
fn an_image_that_cannot_be_had_is_a_false_start() {
    with_each_runtime("{}", |Bench { cluster, runtime, .. }| {
        let job = cluster.submit("--image oci-archive:/no/such.tar -- true");
        cluster.ends_as(job, "failed");
        let attempt = &cluster.attempts(job)[0];
        assert_eq!(attempt["outcome"], "not-started");
        assert!(attempt["message"].as_str().unwrap().starts_with(&format!("{runtime} could not start the image")));
    });
}

#[test]
fn an_image_waits_for_a_worker_whose_runtime_works() {
    let cluster = Cluster::with_config("{}");
    cluster.write(
        "bin/podman",
        "#!/bin/sh\n[ $1 != run ] || { echo 'no user namespaces\nError: no logs' >&2; exit 125; }",
    );
    cluster.launch(&mut cluster.program("chmod", "+x bin/podman")).finish().exits(0);
    let worker = |flags: &str| {
        let mut worker = cluster.program(ALLOT, &format!("worker --name a {flags}"));
        cluster.launch(worker.env_remove("ALLOT_RUNTIMES").env("PATH", cluster.path("bin")))
    };
    worker("--runtimes podman").finish().exits(2).says("podman cannot run a container here: no user namespaces; Error");
    worker("").wait_for_stderr("not using podman");
    cluster.wait_for_node("a", "up");
    for (image, lack) in [("tool:1", "a container runtime"), ("tool.sif", "Apptainer"), ("localhost/tool", "Podman")] {
        cluster.allot(&format!("submit --image {image} -- true")).exits(0).says(&format!("1 lacks {lack} for --image"));
    }
    cluster.wait_for_reason(1, "no-node-matches");
    cluster.allot("submit --image=--privileged -- true").exits(2).says("names no image");
    cluster.allot("submit --image tool --sleep 1").exits(2).says("needs a program");
}
