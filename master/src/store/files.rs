//! The files of a SQLite store, the lock on their folder, and the file systems that they are not safe on.

use std::{
    fs::{File, TryLockError},
    os::unix::fs::OpenOptionsExt,
    path::{Path, PathBuf},
};

use allot_common::{failure::Failure, net::files::create_private_dir, refuse};
use anyhow::{Context, Result};
use nix::sys::{statfs::statfs, statvfs::Statvfs};

pub(super) const STORE_FILE: &str = "allot.db";

/// By the numbers that `statfs` gives.
const NETWORK_FILE_SYSTEMS: [(u32, &str); 15] = [
    (0x6969, "NFS"),
    (0x517b, "SMB"),
    (0xff53_4d42, "SMB"),
    (0xfe53_4d42, "SMB"),
    (0x0bd0_0bd0, "Lustre"),
    (0x4750_4653, "GPFS"),
    (0x00c3_6400, "CephFS"),
    (0x1983_0326, "BeeGFS"),
    (0xaad7_aaea, "PanFS"),
    (0x5346_414f, "AFS"),
    (0x6b41_4653, "AFS"),
    (0x0102_1997, "9P"),
    (0x0116_1970, "GFS2"),
    (0x7461_636f, "OCFS2"),
    (0x6573_5546, "FUSE"),
];

/// The file whose name is the store's with a suffix.
pub(super) fn beside(store: &Path, suffix: &str) -> PathBuf {
    let mut name = store.as_os_str().to_owned();
    name.push(suffix);
    name.into()
}

/// Opens a file to read and write, making it for its owner alone if there is none.
pub(super) fn open_private(path: &Path) -> Result<File> {
    let file = File::options().read(true).write(true).create(true).truncate(false).mode(0o600).open(path);
    file.with_context(|| format!("cannot open {}", path.display()))
}

pub(super) fn free_bytes(disk: &Statvfs) -> u64 {
    // A tmpfs without a limit has no blocks.
    if disk.blocks() == 0 { u64::MAX } else { disk.blocks_available().saturating_mul(disk.fragment_size()) }
}

/// Makes the state folder, and keeps other masters off it for as long as the result lives.
pub(crate) fn lock(dir: &Path, remedy: &str) -> Result<File, Failure> {
    create_private_dir(dir)?;
    let path = dir.join("master.lock");
    let file = File::options().append(true).create(true).open(&path).map_err(TryLockError::Error);
    match file.and_then(|file| file.try_lock().map(|()| file)) {
        Ok(file) => Ok(file),
        Err(TryLockError::WouldBlock) => {
            refuse!("a master is already using {}; {remedy}", dir.components().as_path().display())
        }
        Err(TryLockError::Error(error)) => refuse!("cannot lock {}: {error}", path.display()),
    }
}

/// SQLite's write-ahead log needs shared memory, locks and syncs that only a local disk is sure to give.
pub(super) fn warn_if_remote(store: &Path) {
    if let Some(name) = statfs(store).ok().and_then(|found| network_name(found.filesystem_type().0 as u32)) {
        tracing::warn!(
            "{} is on {name}. On a network file system SQLite is not safe: an outage, or opening the store from \
             another machine, can damage it. Give --dir a folder on a local disk, or use --store",
            store.display()
        );
    }
}

fn network_name(number: u32) -> Option<&'static str> {
    NETWORK_FILE_SYSTEMS.iter().find(|(known, _)| *known == number).map(|(_, name)| *name)
}

#[cfg(test)]
mod tests {
    use nix::sys::statfs::*;

    #[test]
    fn network_file_systems_are_told_from_local_ones() {
        let kinds = [NFS_SUPER_MAGIC, SMB_SUPER_MAGIC, FUSE_SUPER_MAGIC, EXT4_SUPER_MAGIC, TMPFS_MAGIC];
        let names = kinds.map(|kind| super::network_name(kind.0 as u32));
        assert_eq!(names, [Some("NFS"), Some("SMB"), Some("FUSE"), None, None]);
    }
}
