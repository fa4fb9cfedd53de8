//! A delegated cgroup v2 subtree, in which each task gets a cgroup of its own.

use std::{
    fs::{self, File},
    io::{self, Write},
    path::{Path, PathBuf},
    thread::sleep,
    time::Duration,
};

use allot_common::{failure::Failure, ids::AttemptId};
use serde::{Deserialize, Serialize};

/// The cgroup that holds those of one worker's tasks.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Subtree {
    folder: PathBuf,
    /// Whether the kernel enforces `--mem` here.
    pub(crate) limits_memory: bool,
}

impl Subtree {
    /// Sets one up under the named folder, or else under the worker's own cgroup if systemd delegated that.
    pub(crate) fn open(named: Option<&Path>, identity: u64) -> Result<Option<Self>, Failure> {
        if let Some(root) = named {
            return Self::create(root, identity).map(Some).map_err(|error| {
                let remedy = "name a cgroup v2 folder that this user may write to, on Linux 5.14 or later";
                Failure::bad_input(format!("cannot use --cgroup {}: {error}; {remedy}", root.display()))
            });
        }
        let Some(root) = own_cgroup().filter(|own| is_delegated(own)) else { return Ok(None) };
        let created = Self::create(&root, identity);
        Ok(created.inspect_err(|error| tracing::info!("not using the cgroup {}: {error}", root.display())).ok())
    }

    fn create(root: &Path, identity: u64) -> io::Result<Self> {
        let root = root.canonicalize()?;
        let folder = root.join(format!("allot-{identity:016x}"));
        fs::metadata(root.join("cgroup.controllers"))?;
        remove(&folder);
        fs::create_dir_all(&folder)?;
        fs::metadata(folder.join("cgroup.kill")).inspect_err(|_| remove(&folder))?;
        if own_cgroup().is_some_and(|own| own == root) {
            // A cgroup cannot both hold processes and pass controllers on.
            fs::create_dir_all(root.join("workers"))?;
            set(&root.join("workers"), "cgroup.procs", "0")?;
        }
        set(&root, "cgroup.subtree_control", "+memory").ok();
        let limits_memory = set(&folder, "cgroup.subtree_control", "+memory").is_ok();
        let enforced = if limits_memory { "the kernel" } else { "sampling, as it has no memory controller" };
        tracing::info!("tasks run in {}; --mem is enforced by {enforced}", folder.display());
        Ok(Self { folder, limits_memory })
    }

    /// Makes an attempt's cgroup, with a limit of `mem` bytes unless that is 0.
    pub(crate) fn add(&self, attempt: AttemptId, mem: u64) -> io::Result<Cgroup> {
        let cgroup = Cgroup(self.folder.join(format!("task-{attempt}")));
        fs::create_dir_all(&cgroup.0)?;
        if self.limits_memory && mem > 0 {
            set(&cgroup.0, "memory.max", &mem.to_string())?;
            set(&cgroup.0, "memory.oom.group", "1")?;
            // The file is missing where the kernel does not account for swap.
            set(&cgroup.0, "memory.swap.max", "0").ok();
        }
        Ok(cgroup)
    }

    /// Kills every process in it, and removes it.
    pub(crate) fn remove(&self) {
        remove(&self.folder);
    }
}

/// Whose memory has run out.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Starvation {
    Task,
    /// The machine's, or that of a cgroup above the task's.
    Machine,
}

/// One attempt's cgroup. Dropping it kills what is in it, and waits for that.
pub(crate) struct Cgroup(PathBuf);

impl Cgroup {
    /// The file to which a process writes `0` to move in.
    pub(crate) fn entrance(&self) -> io::Result<File> {
        File::options().write(true).open(self.0.join("cgroup.procs"))
    }

    /// The processes in it, but not those in cgroups that the task has made below it.
    pub(crate) fn members(&self) -> Vec<i32> {
        let listed = fs::read_to_string(self.0.join("cgroup.procs")).unwrap_or_default();
        listed.lines().filter_map(|pid| pid.parse().ok()).collect()
    }

    /// Microseconds of processor time that all of it has used.
    pub(crate) fn cpu_us(&self) -> Option<u64> {
        self.counter("cpu.stat", "usage_usec")
    }

    /// Whose memory ran out, if the kernel has killed something in it for that.
    pub(crate) fn starvation(&self) -> Option<Starvation> {
        let happened = |event| self.counter("memory.events", event) > Some(0);
        // `oom_kill` counts kills for any limit or none, and `oom` only reaching its own.
        happened("oom_kill").then(|| if happened("oom") { Starvation::Task } else { Starvation::Machine })
    }

    fn counter(&self, file: &str, name: &str) -> Option<u64> {
        let text = fs::read_to_string(self.0.join(file)).ok()?;
        text.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(' ')?.parse().ok())
    }
}

impl Drop for Cgroup {
    fn drop(&mut self) {
        if fs::remove_dir(&self.0).is_err() {
            remove(&self.0);
        }
    }
}

fn set(cgroup: &Path, file: &str, value: &str) -> io::Result<()> {
    File::options().write(true).open(cgroup.join(file))?.write_all(value.as_bytes())
}

fn remove(cgroup: &Path) {
    set(cgroup, "cgroup.kill", "1").ok();
    let populated = || fs::read_to_string(cgroup.join("cgroup.events")).is_ok_and(|text| text.contains("populated 1"));
    (0..2500).take_while(|_| populated()).for_each(|_| sleep(Duration::from_millis(2)));
    let entries = fs::read_dir(cgroup).into_iter().flatten().flatten();
    entries.map(|entry| entry.path()).filter(|path| path.is_dir()).for_each(|inner| remove(&inner));
    fs::remove_dir(cgroup).ok();
}

fn own_cgroup() -> Option<PathBuf> {
    let mounts = ["/sys/fs/cgroup", "/sys/fs/cgroup/unified"].map(Path::new);
    let mount = mounts.into_iter().find(|mount| mount.join("cgroup.controllers").exists())?;
    let memberships = fs::read_to_string("/proc/self/cgroup").ok()?;
    Some(mount.join(memberships.lines().find_map(|line| line.strip_prefix("0::/"))?))
}

fn is_delegated(cgroup: &Path) -> bool {
    ["user.delegate", "trusted.delegate"].into_iter().any(|name| {
        let mut value = [0_u8];
        rustix::fs::getxattr(cgroup, name, &mut value[..]).is_ok() && value == *b"1"
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_kill_for_want_of_the_machine_s_memory_is_not_the_task_s_fault() {
        let folder = tempfile::tempdir().unwrap();
        let cgroup = Cgroup(folder.path().into());
        for (oom, kills, whose) in [(0, 0, None), (1, 1, Some(Starvation::Task)), (0, 1, Some(Starvation::Machine))] {
            fs::write(cgroup.0.join("memory.events"), format!("max 0\noom {oom}\noom_kill {kills}\n")).unwrap();
            assert_eq!(cgroup.starvation(), whose);
        }
    }
}
