//! Where a store is, and what to say when it cannot be used.

use std::{
    fmt,
    path::{Path, PathBuf},
};

use allot_common::{
    failure::{Failure, FailureKind},
    spec::JobSpec,
    units::Size,
};
use nix::sys::statvfs::statvfs;

use super::{
    database::is_lost,
    disk::lacks_room,
    files::{STORE_FILE, free_bytes},
    mark::Loss,
    postgres::url::Server,
};

const SMALL_JOB_BYTES: u64 = 64 << 10;

/// Where a store is.
#[derive(Clone)]
pub enum Place {
    /// A SQLite file.
    File(PathBuf),
    /// A PostgreSQL database.
    Server(Server),
}

/// The SQLite store of a state folder.
impl<P: AsRef<Path> + ?Sized> From<&P> for Place {
    fn from(dir: &P) -> Self {
        Self::File(dir.as_ref().join(STORE_FILE))
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::File(path) => path.display().fmt(f),
            Self::Server(server) => server.fmt(f),
        }
    }
}

impl Place {
    /// Refuses a job that the disk has no room for. Even the reserve might not hold it, and no `cancel` or `forget`
    /// could then be committed behind it.
    pub(crate) fn check_room(&self, spec: &JobSpec) -> anyhow::Result<()> {
        let Self::File(path) = self else { return Ok(()) };
        let bytes = serde_json::to_vec(spec)?.len() as u64;
        // It is written twice: to the log, and from there to the file.
        if bytes > SMALL_JOB_BYTES && 2 * bytes > free_bytes(&statvfs(path)?) {
            let cause = format!("its disk has no room for a job of {}", Size { bytes });
            return Err(cannot_write(&cause, "make room there, as with `allot forget`").into());
        }
        Ok(())
    }

    /// Says why the store cannot be used.
    pub(crate) fn unusable(&self, error: &anyhow::Error) -> Failure {
        let (kind, remedy) = match (self, error.downcast_ref::<Failure>()) {
            (Self::File(_), _) if error.is::<Loss>() => (
                FailureKind::BadInput,
                "; nothing was changed. Put the right files back, or restore a backup. To go on without what is \
                 missing, stop the workers and run `allot store accept-loss` with the same --dir",
            ),
            (Self::File(_), _) if lacks_room(error) => {
                (FailureKind::BadInput, "; nothing was changed. If its disk is full, make 8 MB of room there")
            }
            (Self::File(_), _) => {
                (FailureKind::BadInput, "; nothing was changed. Use a newer release, a backup, or another --dir")
            }
            (Self::Server(_), Some(failure)) if is_lost(error) => (failure.kind, ""),
            (Self::Server(_), failure) => {
                (failure.map_or(FailureKind::BadInput, |failure| failure.kind), "; check --store")
            }
        };
        Failure::new(kind, format!("cannot use the store {self}: {error:#}{remedy}"))
    }
}

pub(crate) fn cannot_write(cause: &str, remedy: &str) -> Failure {
    Failure::new(FailureKind::Unavailable, format!("the master cannot write its store: {cause}; {remedy}"))
}
