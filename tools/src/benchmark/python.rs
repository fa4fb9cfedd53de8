//! The turns of Ray, Dask and Allot's `Executor`, which are libraries: a script starts each, and times only its tasks.

use std::{env, fs, process::Command, time::Duration};

use tempfile::TempDir;
use tokio::time::sleep;

use super::{
    names::name,
    process::{Daemon, POLL},
    sample::Sample,
    trial::{Trial, Workload},
};

pub(super) const ALLOT: &str = include_str!("scripts/time_allot.py");
pub(super) const RAY: &str = include_str!("scripts/time_ray.py");
pub(super) const DASK: &str = include_str!("scripts/time_dask.py");

pub(super) async fn run(script: &str, trial: Trial) -> anyhow::Result<Sample> {
    // No prefix, as Ray puts sockets deep inside, and a socket's path holds only 107 bytes.
    let folder = TempDir::with_prefix("")?;
    fs::write(folder.path().join("turn.py"), script)?;
    // A slot is a process or a thread here, so Dispatch too gets only those of Spawn.
    let arguments = [name(trial.workload), trial.tasks.to_string(), Workload::Spawn.slots().to_string()];
    let mut command = Command::new("python3");
    command
        .current_dir(&folder)
        .env("TMPDIR", folder.path())
        .env("ALLOT_PROGRAM", env::current_exe()?)
        .arg("turn.py")
        .args(arguments);
    let python = Daemon::start(command, &folder.path().join("turn.log"))?;
    while python.is_running() {
        sleep(25 * POLL).await;
    }
    let result = fs::read_to_string(folder.path().join("result.json")).map_err(|_| python.early_end())?;
    let (seconds, succeeded) = serde_json::from_str(&result)?;
    Sample::new(trial, Duration::try_from_secs_f64(seconds)?, succeeded)
}
