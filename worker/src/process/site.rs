//! What all task threads share, and what every task gets from the worker.

use std::{
    env,
    ffi::{CString, OsStr, OsString},
    fs::File,
    io,
    os::unix::ffi::OsStrExt,
    path::PathBuf,
    sync::Arc,
};

use allot_common::{image::Runtime, net::access::Access};
use allot_worker_core::{effects::Event, executor::Progress};
use rustix::process::{Resource, Rlimit, getrlimit};
use tokio::sync::{mpsc::UnboundedSender, watch};

use super::{budget::Budget, orphans::Orphanage, spawn::withhold_open_files};
use crate::{
    files::Depot,
    host::{cgroup::Subtree, gpus::Gpus},
};

/// The worker's own variables that lead to the master, or to a gang that it was started in.
const WITHHELD: [&str; 8] = [
    "ALLOT_DIR",
    "ALLOT_ACCESS",
    "ALLOT_STORE",
    "ALLOT_RANK",
    "ALLOT_NODES",
    "ALLOT_HOSTS",
    "ALLOT_HOSTFILE",
    "ALLOT_PORT",
];
/// Numerical libraries start a thread for each core of the machine, unless one of these says otherwise.
const THREAD_COUNTS: [&str; 3] = ["OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"];

pub(crate) struct Site {
    pub(crate) node: String,
    /// Its label of that name.
    pub(crate) partition: Option<String>,
    pub(crate) identity: u64,
    pub(crate) gpus: Gpus,
    pub(crate) cgroup: Option<Subtree>,
    pub(crate) runtimes: Vec<Runtime>,
    /// The worker's own folder.
    pub(crate) home: PathBuf,
    pub(crate) inheritance: Inheritance,
    pub(crate) orphanage: Orphanage,
    pub(crate) depot: Depot,
    pub(crate) budget: Arc<Budget>,
    /// The worker's own access file.
    pub(crate) access: watch::Receiver<Option<Access>>,
    /// Passes news of execs to the event loop.
    pub(crate) events: UnboundedSender<Event>,
    /// Passes progress to the event loop.
    pub(crate) tell: Box<dyn Fn(Progress) + Send + Sync>,
}

/// What every task gets from the worker, made ready once.
pub(crate) struct Inheritance {
    /// Each variable's name, and its whole entry.
    pub(super) variables: Vec<(OsString, CString)>,
    /// The variables for thread counts that the worker leaves open.
    pub(super) thread_counts: Vec<&'static str>,
    pub(super) path: OsString,
    pub(super) null: File,
    /// The limit on open files that the worker was started with.
    pub(super) open_files: Rlimit,
}

impl Inheritance {
    pub(crate) fn gather() -> io::Result<Self> {
        withhold_open_files()?;
        let passed = env::vars_os().filter(|(name, _)| !WITHHELD.iter().any(|withheld| name == withheld));
        Ok(Self {
            variables: passed
                .map(|(name, value)| Ok((name.clone(), entry(&name, &value)?)))
                .collect::<io::Result<_>>()?,
            thread_counts: THREAD_COUNTS.into_iter().filter(|name| env::var_os(name).is_none()).collect(),
            path: env::var_os("PATH").unwrap_or_else(|| "/bin:/usr/bin".into()),
            null: File::options().read(true).write(true).open("/dev/null")?,
            open_files: getrlimit(Resource::Nofile),
        })
    }
}

pub(super) fn entry(name: &OsStr, value: &OsStr) -> io::Result<CString> {
    Ok(CString::new([name.as_bytes(), b"=", value.as_bytes()].concat())?)
}
