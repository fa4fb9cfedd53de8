//! A worker's own folder, with its locked identity file and its spool.

use std::{
    fs::{File, TryLockError},
    hash::{BuildHasher, RandomState},
    io::{self, Read},
    os::unix::fs::{FileExt, MetadataExt, OpenOptionsExt},
    path::{Path, PathBuf},
};

use allot_common::{
    failure::Failure,
    net::{access::Location, files::create_private_dir},
    refuse,
};

use crate::options::hostname;

/// The name of the spool file in the folder.
pub(crate) const SPOOL: &str = "spool";

/// The folder, held against other workers for as long as this lives.
pub(crate) struct Home {
    pub(crate) folder: PathBuf,
    pub(crate) identity: u64,
    _lock: File,
}

impl Home {
    pub(crate) fn claim(location: &Location, name: &str) -> Result<Self, Failure> {
        // Machines may share a state folder, but not an identity.
        let folder = location.state_dir()?.join("workers").join(hostname()).join(name);
        create_private_dir(&folder)?;
        let path = folder.join("identity");
        let unusable = |error| Failure::bad_input(format!("cannot use {}: {error}; check --dir", path.display()));
        let mut file = open_private(&path).map_err(unusable)?;
        match file.try_lock() {
            Ok(()) => {}
            Err(TryLockError::Error(error)) => return Err(unusable(error)),
            Err(TryLockError::WouldBlock) => refuse!(
                "a worker named `{name}` is already running here (it holds {}); give this one another --name",
                path.display()
            ),
        }
        // A copy of the folder has a lock of its own, so it must not pass for this worker and kill its tasks.
        let identity = read_or_make_identity(&mut file).map_err(unusable)? ^ file.metadata().map_err(unusable)?.ino();
        Ok(Self { folder, identity, _lock: file })
    }
}

fn read_or_make_identity(file: &mut File) -> io::Result<u64> {
    let mut bytes = Vec::new();
    file.read_to_end(&mut bytes)?;
    if let Ok(identity) = String::from_utf8_lossy(&bytes).trim().parse() {
        return Ok(identity);
    }
    let identity = unique_number();
    file.set_len(0)?;
    file.write_all_at(format!("{identity}\n").as_bytes(), 0)?;
    file.sync_all()?;
    Ok(identity)
}

/// A number drawn from the system's randomness, so that machines that boot alike still differ.
pub(crate) fn unique_number() -> u64 {
    RandomState::new().hash_one(())
}

/// Opens a file that only the owner may read, and creates it if need be.
pub(crate) fn open_private(path: &Path) -> io::Result<File> {
    File::options().read(true).write(true).create(true).truncate(false).mode(0o600).open(path)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_is_held_by_one_worker_and_keeps_its_identity() {
        let state = tempfile::tempdir().unwrap();
        let location = Location { dir: Some(state.path().into()), ..Location::default() };
        let first = Home::claim(&location, "a").unwrap();
        assert_eq!(Home::claim(&location, "a").err().unwrap().exit_code(), 2);
        assert_ne!(Home::claim(&location, "b").unwrap().identity, first.identity);
        first._lock.unlock().unwrap();
        assert_eq!(Home::claim(&location, "a").unwrap().identity, first.identity);
    }
}
