//! Slurm's commands: the scripts in `slurm_scripts/`, each of which must print what it printed on Slurm, and what only
//! Allot does.

use std::{env, fs, os::unix::fs::symlink};

use crate::harness::{ALLOT, Cluster, Process, gate, wait_until};

const SCRIPTS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/slurm_scripts");

/// With the nodes of the Slurm cluster that the scripts were recorded on, and these flags for each.
fn cluster(flags: [&str; 3]) -> Cluster {
    let cluster = Cluster::with_config(r#"{"accounts": {"lab": {}}, "limits": {"matlab": {"max": 1}}}"#);
    for (flags, number) in flags.iter().zip(1..) {
        cluster.worker(&format!("n{number}"), &format!("--cpus 4 --mem 4GiB {flags}"));
    }
    cluster.ok("slurm install bin");
    cluster
}

/// Starts a shell script that has the commands first on its `PATH`.
fn shell(cluster: &Cluster, script: &str) -> Process {
    let mut command = cluster.program("bash", "-c");
    for (name, _) in env::vars_os().filter(|(name, _)| name.to_string_lossy().starts_with("SLURM")) {
        command.env_remove(name);
    }
    let path = format!("{}:/usr/bin:/bin", cluster.path("bin").display());
    cluster.launch(command.arg(format!(". {SCRIPTS}/prelude\n{script}")).env("PATH", path))
}

#[track_caller]
fn check(cluster: &Cluster, script: &str, expected: &str) {
    assert_eq!(shell(cluster, script).finish().text(), expected);
}

macro_rules! as_on_slurm {
    ($($name:ident)*) => {$(
        #[test]
        fn $name() {
            let read = |kind| fs::read_to_string(format!("{SCRIPTS}/{}.{kind}", stringify!($name))).unwrap();
            check(&cluster([""; 3]), &read("sh"), &read("out"));
        }
    )*};
}

mod as_on_slurm {
    use super::*;

    as_on_slurm!(array cluster_listings interactive mistakes pipeline serial signals sources steps);
}

#[test]
fn installing_overwrites_nothing_but_its_own_links() {
    let cluster = Cluster::new();
    fs::create_dir(cluster.path("real")).unwrap();
    cluster.write("real/squeue", "Slurm's own");
    cluster.allot("slurm install real").exits(2).says("real/squeue is there already");
    assert_eq!(
        (fs::read_dir(cluster.path("real")).unwrap().count(), &*cluster.read("real/squeue")),
        (1, "Slurm's own")
    );
    fs::create_dir(cluster.path("bin")).unwrap();
    symlink("/moved/allot", cluster.path("bin/srun")).unwrap();
    assert_eq!(cluster.json("slurm install bin")["commands"].as_array().unwrap().len(), 9);
    assert_eq!(fs::read_link(cluster.path("bin/srun")).unwrap(), fs::canonicalize(ALLOT).unwrap());
    check(&cluster, "sbatch --version; squeue 2>&1 | cut -c1-30", "slurm 22.05.8\nsqueue: error: no master found\n");
}

#[test]
fn a_crash_of_the_master_repeats_nothing_and_the_commands_that_wait_carry_on() {
    let mut cluster = cluster([""; 3]);
    cluster.write("task", format!("echo task >>ran; {}; echo $SLURM_PROCID", gate("back")));
    let script = format!(
        "#!/bin/sh\necho script >>ran\nsrun sh task >first &\n{}\ntouch asking; srun echo again; wait; exit 7",
        gate("away")
    );
    cluster.write("job", script);
    let waiting = ["try sbatch -Q -W -N2 -n4 -o out job 2>/dev/null", "try srun -Q sh task 2>/dev/null"];
    let waiting = waiting.map(|script| shell(&cluster, script));
    wait_until("all tasks run", || cluster.read("ran").lines().count() == 6);
    cluster.kill_master();
    cluster.open("away");
    wait_until("the script starts a step", || cluster.path("asking").exists());
    cluster.open("back");
    cluster.restart_master();
    let printed = waiting.map(|process| process.finish().text());
    assert_eq!(printed, ["[7]\n", "0\n[0]\n"]);
    let count = |file: &str, text: &str| cluster.read(file).lines().filter(|line| line.starts_with(text)).count();
    assert_eq!([count("ran", ""), count("first", ""), count("out", "again")], [6, 4, 4]);
}

#[test]
fn partitions_features_and_gpus_are_labels_and_devices() {
    let cluster = cluster([
        "--label partition=cpu --label ssd=true",
        "--label partition=cpu",
        "--label partition=gpu --label gpu_type=a100 --gpus 4",
    ]);
    let script = r#"
        sinfo -h -o '%P %N %G'
        for options in -pgpu '-p cpu -C ssd' '-p cpu -x n1' '-C (a100|h100)' --gres=gpu:a100:1; do srun -Q $options printenv SLURMD_NODENAME; done
        batch -o out -n2 --gpus-per-task=2 --wrap 'echo $SLURM_GPUS_ON_NODE; srun -l printenv CUDA_VISIBLE_DEVICES | sort'; cat out
        sacct -nXP -j $id -o partition,alloctres
        try sbatch -p none --wrap true"#;
    let refusal = "sbatch: error: invalid partition specified: none\n\
        sbatch: error: Batch job submission failed: Invalid partition name specified\n[1]\n";
    let ran =
        "cpu n[1-2] (null)\ngpu n3 gpu:4\nn3\nn1\nn2\nn3\nn3\n[0]\n4\n0: 0,1\n1: 2,3\ngpu|cpu=2,gres/gpu=4,node=1\n";
    check(&cluster, script, &[ran, refusal].concat());
}

#[test]
fn options_are_honoured_or_warned_of_or_refused_by_name() {
    let cluster = cluster([""; 3]);
    let script = "
        try sbatch -H -A lab -L matlab --nice=5 --exclusive --comment=why -t 1 --signal=B:USR1@90 --mail-type=END --wrap true
        for option in --reservation=r --licenses=matlab:2 -dafter:1+5 --gres=fpga:1; do sbatch $option --wrap true 2>&1 | grep -c 'Allot '; done
        try scancel -u ''";
    let warned = "sbatch: warning: Allot ignores --mail-type\nSubmitted batch job 1\n[0]\n";
    check(&cluster, script, &format!("{warned}1\n1\n1\n1\nscancel: error: --user is empty\n[1]\n"));
    let (job, expected) = (cluster.json("job last"), r#"[1,"lab",-5,"why","all",["matlab"],"main:USR1@30s"]"#);
    let (group, needs) = (&job["groups"][0], &job["groups"][0]["needs"]);
    let found = [
        &job["id"],
        &job["account"],
        &job["priority"],
        &job["notes"]["comment"],
        &needs["cpus"],
        &needs["limits"],
        &group["signal"],
    ];
    assert_eq!(serde_json::to_string(&found).unwrap(), expected);
}

#[test]
fn other_jobs_are_listed_with_their_notes_and_get_no_slurm_variables() {
    let cluster = cluster([""; 3]);
    assert!(!cluster.ok("run -- env").lines().any(|line| line.starts_with("SLURM_")));
    let job = cluster.submit("--hold --name plain --array 1-3 --note comment=mine -- true");
    assert!(cluster.ok(&format!("job {job}")).contains("comment: mine"));
    check(&cluster, "squeue -h -o '%i %j %k %r'", "2_[1-3] plain mine JobHeldUser\n");
    assert_eq!(cluster.ok("run -- {allot} --version"), cluster.ok("--version"));
}

#[test]
fn an_element_requeues_itself_by_its_own_id_and_use_is_measured() {
    let cluster = cluster([""; 3]);
    let script = r#"
        printf '\xef\xbb\xbf#!/bin/sh\r\n#SBATCH -a 3 -o out --open-mode=append --export=NONE\r\n' >job
        printf 'echo "run $SLURM_RESTART_COUNT"\r\n[ "$SLURM_RESTART_COUNT" ] || { scontrol requeue $SLURM_JOB_ID; sleep 60; }' >>job
        batch job; grep run out
        sacct -nP -j ${id}_3 -o jobid,maxrss,totalcpu | tail -1 | grep -cE '^1_3.batch\|[1-9][0-9]*K\|00:[0-9]{2}\.[0-9]{3}$'
        batch --mem=20 -o out --wrap 'x=$(head -c 200M /dev/zero | tr "\0" x); sleep 60'; sacct -nXP -j $id -o state,exitcode"#;
    check(&cluster, script, "[0]\nrun \nrun 1\n1\n[1]\nOUT_OF_MEMORY|0:125\n");
}

#[test]
fn a_script_that_reaches_its_time_limit_says_so() {
    let cluster = cluster([""; 3]);
    check(&cluster, "sbatch -Q -H -t 1 -o out --wrap 'sleep 600'", "");
    // Slurm's shortest limit is a minute.
    cluster.ok("edit 1 --time-limit 5s");
    let script = "scontrol release 1; gone 1; sacct -nXP -o state; grep -o 'DUE TO TIME LIMIT' out";
    check(&cluster, script, "TIMEOUT\nDUE TO TIME LIMIT\n");
}

#[test]
fn an_allocation_ends_with_the_command_that_holds_it() {
    let cluster = cluster([""; 3]);
    let script = "
        srun -Q -N2 sh -c 'touch up$SLURM_PROCID; exec sleep 60' & until_ '[ -e up0 -a -e up1 ]'
        disown; kill -9 $!; gone 1
        srun -Q -H true & until_ 'squeue -h | grep -q .'; kill $!; wait; sacct -nX -o state%-9
        salloc -Q --no-shell -J kept; srun --jobid 3 printenv SLURM_JOB_NAME; scancel 3; gone 3";
    check(&cluster, script, "srun: error: Job allocation 2 has been revoked\nFAILED    \nCANCELLED \nkept\n");
}

#[test]
fn the_commands_the_umask_and_the_limits_reach_scripts_and_steps() {
    let cluster = cluster([""; 3]);
    let script = r#"
        echo 'MINE=read' >mine; mkdir home; echo PATH=/usr/bin:/bin >home/.bash_profile
        printf '#!/bin/bash -leu\necho $MINE; srun bash -lc "echo \$MINE; sbatch -V"' >job
        HOME=$PWD/home BASH_ENV=$PWD/mine batch -o out job; tail -3 out
        (umask 077; ulimit -Sn 200; batch -o private --wrap 'umask; ulimit -n; umask 027; ulimit -Ss 4000
            srun sh -c "umask; ulimit -s"; srun --propagate=STACK sh -c "ulimit -n" | grep -cx 200; true')
        stat -c %a private; cat private
        batch -o out --wrap 'sbatch -QW -o inner --export=ALL,SLURM_MINE=1 --wrap "printenv SLURM_MINE"'; cat inner"#;
    check(&cluster, script, "[0]\nread\nread\nslurm 22.05.8\n[0]\n600\n0077\n200\n0027\n4000\n0\n[0]\n1\n");
}

#[test]
fn a_job_takes_nodes_that_are_up_or_waits_for_more_of_their_size() {
    let cluster = cluster([""; 3]);
    let script = "
        scontrol update nodename=n[2-3] state=drain reason=test
        batch -N1-2 -o out --wrap 'echo $SLURM_JOB_NODELIST'; cat out
        for tasks in 8 14; do squeue -h -o '%D %c' -j $(sbatch -QH --parsable -n$tasks --wrap true); done";
    check(&cluster, script, "[0]\nn1\n2 4\n4 4\n");
}

#[test]
fn a_job_sees_the_partition_and_the_amounts_that_it_started_with() {
    let cluster = cluster(["--label partition=cpu", "--label partition=cpu", "--label partition=gpu --gpus 2"]);
    let script = "
        sbatch -QH -p cpu --mem-per-cpu=100 -o out --wrap 'echo $SLURM_JOB_PARTITION $SLURM_MEM_PER_CPU $SLURM_MEM_PER_NODE $SLURM_GPUS_ON_NODE'
        scontrol update job=1 Partition=gpu MinMemoryNode=1G Gres=gpu:2; scontrol release 1; gone 1; cat out
        batch -w n1 --mem-per-cpu=100 -o out --wrap 'echo $SLURM_JOB_PARTITION $SLURM_MEM_PER_CPU'; cat out
        srun -Q -w n3 printenv SLURM_JOB_PARTITION";
    check(&cluster, script, "gpu 1024 2\n[0]\ncpu 100\ngpu\n");
}

#[test]
fn a_step_has_the_cores_gpus_and_nodes_that_it_asks_for() {
    let cluster = cluster(["--gpus 2", "", ""]);
    let script = r#"
        batch -n4 --gres=gpu:2 -o out --wrap 'srun -n1 printenv OMP_NUM_THREADS
            SLURM_CPUS_PER_TASK=2 SRUN_CPUS_PER_TASK=4 srun -n1 printenv OMP_NUM_THREADS SLURM_CPUS_PER_TASK
            for none in none gpu:0; do srun -n1 --gres=$none env | grep ^CUDA_VISIBLE; done
            srun -l --ntasks-per-gpu=2 printenv CUDA_VISIBLE_DEVICES | sort
            X=1 SRUN_EXPORT_ENV=NONE srun -n1 env | grep -c ^X=
            srun sh -c "touch up; until [ -e over ]; do sleep 0.1; done" &
            until [ -e up ]; do sleep 0.1; done; srun -I true; touch over; wait'; cat out
        batch -w n[1-3] -o out --wrap 'srun -N2 -n2 -w n3 printenv SLURMD_NODENAME'; wc -l <out; grep n3 out
        batch -G2 --ntasks-per-gpu=1 -o out --wrap 'srun -l printenv CUDA_VISIBLE_DEVICES'; sort out
        SLURM_NTASKS=2 SLURM_NNODES=2 SLURM_LABELIO=1 srun -Q printenv SLURM_NODEID | sort"#;
    let expected = "[0]\n1\n4\n4\nCUDA_VISIBLE_DEVICES=\nCUDA_VISIBLE_DEVICES=\n0: 0\n1: 0\n2: 1\n3: 1\n0\n\
        srun: error: Unable to create step for job 1: Requested nodes are busy\n[0]\n2\nn3\n[0]\n0: 0\n1: 1\n0: 0\n1: 1\n";
    check(&cluster, script, expected);
}

#[test]
fn tasks_that_ignore_signals_are_killed() {
    let cluster = cluster([""; 3]);
    let script = r#"
        echo 'trap "" TERM INT; touch up$SLURM_PROCID; [ $SLURM_PROCID = 1 ] && until [ -e up0 ]; do sleep 0.1; done && exit 3; sleep 600' >task
        SLURM_KILL_BAD_EXIT=1 try srun -Q -w n1 -n2 sh task
        srun -Q -w n1 --quit-on-interrupt sh -c 'trap "" TERM INT; echo up; sleep 600' >said &
        until_ '[ -s said ]'; kill -INT $!; try wait $!"#;
    let killed = "srun: error: n1: task 0: Killed\n";
    check(
        &cluster,
        script,
        &format!("srun: error: n1: task 1: Exited with exit code 3\n{killed}[137]\n{killed}[137]\n"),
    );
}

#[test]
fn values_fields_and_keywords_that_allot_lacks_are_named() {
    let cluster = cluster([""; 3]);
    let script = "
        for options in -mplane=1 -mbogus --exclusive=bogus '--mem-per-cpu=1 --mem-per-gpu=1'; do srun $options true; done
        sbatch -H -m block:block --wrap true
        sacct -nP -o jobid,ReqCPUFreq,ConsumedEnergyRaw; squeue -h -O BatchFlag:2,Deadline:3; squeue -h -o %X
        scontrol suspend 1; scontrol show res; scontrol bogus";
    let expected = "srun: error: Allot does not support --distribution=plane=1
srun: error: Invalid --distribution specification
srun: error: Invalid --exclusive specification
srun: fatal: --mem, --mem-per-cpu, and --mem-per-gpu are mutually exclusive.
sbatch: warning: Allot ignores all but the first part of --distribution
Submitted batch job 1\n1||\n1 N/A\nN/A
scontrol: error: Allot does not support `suspend`
scontrol: error: Allot does not support `reservations`
invalid keyword: bogus\n";
    check(&cluster, script, expected);
}
