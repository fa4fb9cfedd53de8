//! Timing commands, keeping a peer's daemons, and reading a process's memory.

use std::{
    fs::{self, File},
    os::unix::process::CommandExt,
    path::{Path, PathBuf},
    process::{Child, Stdio},
    thread,
    time::{Duration, Instant},
};

use anyhow::{Context as _, anyhow, ensure};
use nix::{
    sys::{
        signal::{Signal, killpg},
        wait::{Id, WaitPidFlag, WaitStatus, waitid},
    },
    unistd::Pid,
};
use tokio::process::Command;

use crate::children::{terminate, tie_to_parent};

pub(super) const POLL: Duration = Duration::from_millis(10);
const STOP_LIMIT: Duration = Duration::from_secs(10);

/// Runs a command that must succeed, and gives the time it took and its standard output.
///
/// It is not tied to its parent, as that takes a fork, whose cost grows with this process and would be timed.
pub(super) async fn timed(command: &mut Command) -> anyhow::Result<(Duration, String)> {
    let program = command.as_std().get_program().display().to_string();
    let start = Instant::now();
    let output = command.kill_on_drop(true).output().await.with_context(|| format!("cannot run {program}"))?;
    let took = start.elapsed();
    let (stdout, stderr) = (String::from_utf8_lossy(&output.stdout), String::from_utf8_lossy(&output.stderr));
    ensure!(output.status.success(), "{program} failed ({}): {}", output.status, tail(&format!("{stdout}{stderr}")));
    Ok((took, stdout.into()))
}

fn tail(text: &str) -> String {
    let lines: Vec<&str> = text.lines().collect();
    lines[lines.len().saturating_sub(10)..].join("\n")
}

/// A process's resident memory, in bytes.
pub(super) struct Memory {
    pub(super) now: f64,
    pub(super) peak: f64,
}

impl Memory {
    pub(super) fn of(pid: u32) -> anyhow::Result<Self> {
        let status = procfs::process::Process::new(pid as i32)?.status()?;
        let bytes = |kib: Option<u64>| {
            anyhow::Ok(kib.context("the process whose memory is measured has ended")? as f64 * 1024.0)
        };
        Ok(Self { now: bytes(status.vmrss)?, peak: bytes(status.vmhwm)? })
    }
}

/// A peer's process. Dropping it ends its whole process group.
pub(super) struct Daemon {
    child: Child,
    log: PathBuf,
}

impl Daemon {
    pub(super) fn start(mut command: std::process::Command, log: &Path) -> anyhow::Result<Self> {
        let file = File::create(log)?;
        command.process_group(0).stdin(Stdio::null()).stdout(file.try_clone()?).stderr(file);
        tie_to_parent(&mut command);
        let child = command.spawn().with_context(|| format!("cannot run {}", command.get_program().display()))?;
        Ok(Self { child, log: log.into() })
    }

    pub(super) fn pid(&self) -> u32 {
        self.child.id()
    }

    /// It does not reap, so that the id of the process group stays ours until the drop.
    pub(super) fn is_running(&self) -> bool {
        let flags = WaitPidFlag::WEXITED | WaitPidFlag::WNOHANG | WaitPidFlag::WNOWAIT;
        waitid(Id::Pid(Pid::from_raw(self.pid() as i32)), flags) == Ok(WaitStatus::StillAlive)
    }

    pub(super) fn check(&self) -> anyhow::Result<()> {
        if self.is_running() { Ok(()) } else { Err(self.early_end()) }
    }

    pub(super) fn early_end(&self) -> anyhow::Error {
        let log = fs::read_to_string(&self.log).unwrap_or_default();
        anyhow!("a process of the peer ended early. Its log ends:\n{}", tail(&log))
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        terminate(self.pid());
        let deadline = Instant::now() + STOP_LIMIT;
        while self.is_running() && Instant::now() < deadline {
            thread::sleep(POLL);
        }
        killpg(Pid::from_raw(self.pid() as i32), Signal::SIGKILL).ok();
        self.child.wait().ok();
    }
}
