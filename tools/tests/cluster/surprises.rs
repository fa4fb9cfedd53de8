//! Submissions that could do something else than their user means: they do the right thing, or warn.

use std::{
    fs::{self, Permissions},
    os::unix::fs::{PermissionsExt, symlink},
};

use serde_json::json;

use crate::{
    harness::{ALLOT, Cluster, column},
    http_client::Http,
};

fn write_program(cluster: &Cluster, name: &str, text: &str) {
    cluster.write(name, text);
    fs::set_permissions(cluster.path(name), Permissions::from_mode(0o755)).unwrap();
}

#[test]
fn last_is_the_last_job_of_this_token() {
    let mut cluster = Cluster::with_config(r#"{"accounts": {"lab": {}}}"#);
    for name in ["ann", "bob"] {
        cluster.ok(&format!("token create --account lab --name {name} --out {name}"));
    }
    let anns = cluster.submit("--access ann -- true");
    cluster.allot("--access bob cancel last").exits(2).says("no last job");
    cluster.allot("cancel last").exits(2).says("no last job");
    let bobs = cluster.submit("--access bob -- true");
    cluster.kill_master();
    cluster.restart_master();

    let follower = cluster.submit("--access ann --after last -- true");
    assert_eq!(cluster.json(&format!("job {follower}"))["groups"][0]["after"], json!([anns.to_string()]));
    assert_eq!(cluster.json("--access bob cancel last")["job"], bobs);
    assert_eq!(cluster.json("--access ann job last")["id"], follower);

    cluster.ok("token revoke ann");
    cluster.ok("token create --account lab --name ann --out namesake");
    cluster.allot("--access namesake cancel last").exits(2).says("no last job");
}

#[test]
fn warnings_about_the_job_itself_reach_every_submitter() {
    let (flags, shared, literal) =
        ("--array 1-3 --stdout out.txt --env SEED={task} -- true", "put {task} in the path", "--env SEED keeps {task}");
    let mut cluster = Cluster::new();
    cluster.allot(&format!("submit --dry-run {flags}")).exits(0).says(shared).says(literal);
    cluster.start_master("");
    for command in ["submit --dry-run", "submit"] {
        let said = cluster.allot(&format!("{command} {flags}")).exits(0).says(literal).stderr;
        assert_eq!(said.matches(shared).count(), 1, "{said}");
    }
    let job = json!({"command": ["true"], "array": "1-3", "stdout": "/nowhere/out"});
    assert!(Http::admin(&cluster).post("jobs", job).text().contains(shared));
}

#[test]
fn numbers_pad_and_variables_stay_as_written() {
    let cluster = Cluster::with_cores(1);
    let printed = cluster.ok("run --frames 1-20 --chunk 10 -- echo {job:02} {first:04}-{last:04}");
    assert_eq!(printed, "01 0001-0010\n01 0011-0020\n");
    assert_eq!(cluster.ok("run --env SEED={task} -- printenv SEED"), "{task}\n");
}

#[test]
fn a_dry_run_shows_each_tasks_paths() {
    let cluster = Cluster::new();
    let dry_run = "submit --dry-run --array 1-2 --cwd run-{task:02} --stdout {task}.out -- true";
    let tasks = &cluster.json(dry_run)["groups"][0]["first_tasks"];
    assert_eq!(column(tasks, "cwd"), json!([cluster.path("run-01"), cluster.path("run-02")]));
    assert_eq!(column(tasks, "stdout"), json!(["1.out", "2.out"]));
    assert!(cluster.ok(dry_run).contains(&format!("true > 2.out # in {}", cluster.path("run-02").display())));
}

#[test]
fn the_folder_expands_but_not_the_name_of_the_current_one() {
    let cluster = Cluster::with_cores(1);
    cluster.write("{task}/run-7/file", "");
    let run = |flags: &str| {
        let mut run = cluster.program(ALLOT, &format!("run --array 7 {flags} -- sh -c 'echo {{task}} $PWD'"));
        cluster.launch(run.current_dir(cluster.path("{task}"))).finish()
    };
    assert_eq!(run("").exits(0).text(), format!("7 {}\n", cluster.path("{task}").display()));
    assert_eq!(run("--cwd run-{task}").exits(0).text(), format!("7 {}\n", cluster.path("{task}/run-7").display()));
    run("--cwd gone-{task}").exits(1).says("gone-7");
}

#[test]
fn a_line_may_name_the_folder() {
    let cluster = Cluster::new();
    let dry_run = |lines| cluster.pipe(lines, "--json submit --dry-run --each-line - --cwd {line}/in -- true");
    let folders = |lines| column(&dry_run(lines).exits(0).json()["groups"][0]["first_tasks"], "cwd");
    assert_eq!(folders("/a\n/b"), json!(["/a/in", "/b/in"]));
    assert_eq!(folders("a"), json!([cluster.path("a/in")]));
    dry_run("/a\nb").exits(2).says("all absolute");
}

#[test]
fn the_folder_keeps_the_name_that_the_shell_has_for_it() {
    let cluster = Cluster::with_cores(1);
    cluster.write("real/file", "");
    symlink("real", cluster.path("link")).unwrap();
    for (pwd, expected) in [("link", "link"), ("state", "real"), ("gone", "real"), ("link/../link", "real")] {
        let mut run = cluster.program(ALLOT, "run -- printenv PWD");
        let printed = cluster.launch(run.current_dir(cluster.path("link")).env("PWD", cluster.path(pwd))).finish();
        assert_eq!(printed.exits(0).text().trim(), cluster.path(expected).to_str().unwrap(), "{pwd}");
    }
}

#[test]
fn another_schedulers_directives_draw_a_warning() {
    let cluster = Cluster::with_cores(1);
    write_program(&cluster, "job.sh", "#!/bin/sh\n# A job\n#SBATCH --mem=8G\ntrue\n");
    write_program(&cluster, "inner/pbs.sh", "#!/bin/sh\n#PBS -l nodes=1\n");
    write_program(&cluster, "plain.sh", "#!/bin/sh\n##SBATCH --mem=8G\necho '#SBATCH -n 1'\n");
    cluster.write("job.toml", "command = ['./job.sh']");
    for command in
        ["submit -- ./job.sh", "run -- sh -e job.sh", "submit --dry-run -- ./job.sh", "submit --file job.toml"]
    {
        cluster.allot(command).exits(0).says("warning: the #SBATCH lines in").says("submit it with sbatch");
    }
    cluster.allot("submit --cwd inner -- ./pbs.sh").exits(0).says("#PBS lines");
    for command in ["submit -- ./plain.sh", "submit -- cat job.sh"] {
        assert_eq!(cluster.allot(command).exits(0).stderr, "", "{command}");
    }
}

#[test]
fn a_program_of_the_active_environment_draws_a_hint() {
    let cluster = Cluster::with_cores(1);
    write_program(&cluster, "train", "#!/usr/bin/env snake\n");
    cluster.write("venv/bin/activate", "");
    symlink("/bin/true", cluster.path("venv/bin/snake")).unwrap();
    for variable in ["VIRTUAL_ENV", "CONDA_PREFIX"] {
        let activated = |arguments: &str| {
            let mut command = cluster.program(ALLOT, arguments);
            let path = format!("{}:/usr/bin:/bin", cluster.path("venv/bin").display());
            cluster.launch(command.env("PATH", path).env(variable, cluster.path("venv"))).finish().exits(0)
        };
        for command in ["snake", "./train", "sh -c 'snake x'"] {
            activated(&format!("submit -- {command}")).says("the worker's environment").says(variable);
        }
        for arguments in ["--env PATH -- snake", "--env-all -- snake", "-- true", "-- venv/bin/snake"] {
            assert_eq!(activated(&format!("run {arguments}")).stderr, "", "{arguments}");
        }
    }
}

#[test]
fn durations_may_be_written_as_for_slurm() {
    let cluster = Cluster::with_config(r#"{"lease": "00:05:00"}"#);
    let limit = || cluster.json("job 1")["groups"][0]["needs"]["time_limit_ms"].take();
    cluster.submit("--time-limit 01:30:00 -- true");
    assert_eq!(limit(), 5_400_000);
    cluster.ok("edit 1 --time-limit 2-00:00:00");
    assert_eq!(limit(), 172_800_000);
    cluster.allot("submit --time-limit 30:00 -- true").exits(2).says("ambiguous");
}
