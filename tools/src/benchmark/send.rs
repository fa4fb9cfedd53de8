//! Send: a large file to each of some workers, and then again, beside `cp` to as many folders.

use std::{env, fs::File, io::Write, path::Path, time::Duration};

use tempfile::TempDir;
use tokio::{process::Command, time::sleep};

use super::{
    allot::start_cluster,
    process::{Memory, timed},
    sample::{Metric, Sample},
    trial::Trial,
};

/// The file's size at scale 1.
const MIB: f64 = 1024.0;
/// A virtual machine may give freed memory back to its host, and memory that it has just freed is then several times
/// faster to fill. After this long at scale 1, no contender gains from the turn before its own.
const SETTLING: Duration = Duration::from_secs(25);

/// A folder with the file `data`, in which no chunk comes twice, and its size. Nothing is left to be synced.
async fn input(scale: f64) -> anyhow::Result<(TempDir, u64)> {
    let (folder, mut block, count) = (TempDir::new()?, vec![0; 1 << 20], (MIB * scale).ceil() as u64);
    let mut file = File::create(folder.path().join("data"))?;
    fastrand::fill(&mut block);
    for at in 0..count {
        block[..8].copy_from_slice(&at.to_le_bytes());
        file.write_all(&block)?;
    }
    timed(&mut Command::new("sync")).await?;
    sleep(SETTLING.mul_f64(scale)).await;
    Ok((folder, count << 20))
}

pub(super) async fn copies(trial: Trial, scale: f64) -> anyhow::Result<Sample> {
    let (folder, _) = input(scale).await?;
    let script = format!("for i in $(seq {}); do mkdir $i && cp data $i || exit; done; sync", trial.tasks);
    let (took, _) = timed(Command::new("sh").args(["-c", &script]).current_dir(&folder)).await?;
    Sample::new(trial, took, trial.tasks.into())
}

pub(super) async fn run(trial: Trial, scale: f64) -> anyhow::Result<Sample> {
    let ((folder, bytes), mut cluster) = (input(scale).await?, start_cluster(trial.workload, &[]).await?);
    let (state, master) = (cluster.state_dir(), cluster.master_pid());
    // Each chunk that travels is read from a file by the master, or written to one.
    let moved = || anyhow::Ok(procfs::process::Process::new(master as i32)?.io().map(|io| io.rchar + io.wchar)?);
    let measure = async {
        let (took, _) = send(trial, &state, folder.path(), &["/bin/true"]).await?;
        let before = moved()?;
        let (again, _) = send(trial, &state, folder.path(), &["/bin/true"]).await?;
        let (share, peak) = ((moved()? - before) as f64 / bytes as f64, Memory::of(master)?.peak);
        let original = folder.path().join("data").display().to_string();
        let check = ["sh", "-c", r#"cmp data "$0" && echo $ALLOT_NODE"#, &original];
        let (_, nodes) = send(trial, &state, folder.path(), &check).await?;
        let verified = std::collections::BTreeSet::from_iter(nodes.lines()).len() as u64;
        let figures =
            [(Metric::PeakBytes, peak), (Metric::AgainSeconds, again.as_secs_f64()), (Metric::AgainShare, share)];
        Ok(Sample::new(trial, took, verified)?.with(figures))
    };
    cluster.supervise(measure).await
}

/// Runs a program once on each worker, with the file beside it.
async fn send(trial: Trial, state: &Path, folder: &Path, program: &[&str]) -> anyhow::Result<(Duration, String)> {
    let (mut command, array) = (Command::new(env::current_exe()?), format!("1-{}", trial.tasks));
    command.current_dir(folder).env_remove("ALLOT_ACCESS").arg("--dir").arg(state);
    timed(command.args(["run", "--send", "data", "--no-expand", "--array", &array, "--"]).args(program)).await
}
