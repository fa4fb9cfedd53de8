//! The hardware and the build that the figures belong to.

use std::{
    path::{Path, PathBuf},
    thread,
};

use allot_common::units::Size;
use serde::Serialize;
use sysinfo::{CpuRefreshKind, System};

use crate::describe::plural;

#[derive(Serialize)]
pub(super) struct Testbed {
    cpu: String,
    /// Those that this process may use.
    cores: u64,
    mem: u64,
    kernel: String,
    /// The load average of the minute before the benchmark.
    load: f64,
    /// Where state folders and journals are.
    folder: PathBuf,
    filesystem: String,
    version: &'static str,
    build: &'static str,
}

impl Testbed {
    pub(super) fn describe(temporary: &Path) -> anyhow::Result<Self> {
        let mut system = System::new()?;
        system.refresh_cpu_list(CpuRefreshKind::nothing());
        system.refresh_memory();
        let folder = temporary.parent().unwrap_or(temporary).canonicalize()?;
        Ok(Self {
            cpu: system.cpus().first().map(|cpu| cpu.brand().into()).unwrap_or_default(),
            cores: thread::available_parallelism()?.get() as u64,
            mem: system.total_memory(),
            kernel: System::kernel_long_version()?,
            load: System::load_average()?.one,
            filesystem: filesystem(procfs::mounts()?, &folder),
            folder,
            version: env!("CARGO_PKG_VERSION"),
            build: if cfg!(debug_assertions) { "debug" } else { "release" },
        })
    }

    /// What makes the figures unfit to quote.
    pub(super) fn warnings(&self) -> Vec<String> {
        let warnings = [
            (self.build == "debug", "this is a debug build; use `cargo build --release`"),
            (self.filesystem == "tmpfs", "commits to tmpfs reach no disk; give --temp"),
            (self.load > self.cores as f64 / 2.0, "the machine was busy when the benchmark started"),
        ];
        warnings.into_iter().filter(|(holds, _)| *holds).map(|(_, warning)| format!("warning: {warning}")).collect()
    }

    pub(super) fn facts(&self) -> [(&'static str, Option<String>); 3] {
        let (cores, mem) = (plural(self.cores, "core"), Size { bytes: self.mem });
        [
            ("Machine", Some(format!("{}, {cores}, {mem}, {}", self.cpu, self.kernel))),
            ("State", Some(format!("under {}, on {}", self.folder.display(), self.filesystem))),
            ("Allot", Some(format!("{}, {} build", self.version, self.build))),
        ]
    }
}

/// The type of the deepest mount that holds the folder.
fn filesystem(mounts: Vec<procfs::MountEntry>, folder: &Path) -> String {
    let holders = mounts.into_iter().filter(|mount| folder.starts_with(&mount.fs_file));
    holders.max_by_key(|mount| mount.fs_file.len()).map_or("an unknown filesystem".into(), |mount| mount.fs_vfstype)
}
