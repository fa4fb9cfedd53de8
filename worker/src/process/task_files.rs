//! The small files that a task is given, such as its access file. They lie where any user can be let at them.

use std::{
    env,
    fs::{self, Permissions},
    io::{self, Write},
    os::unix::fs::PermissionsExt,
    path::PathBuf,
};

use allot_common::ids::AttemptId;
use tempfile::{TempDir, TempPath};

fn prefix(identity: u64) -> String {
    format!("allot-worker-{identity}-")
}

/// Writes one for the caller's user alone. Dropping the path removes it.
pub(super) fn write(identity: u64, suffix: &str, text: &str) -> io::Result<TempPath> {
    let mut file = tempfile::Builder::new().prefix(&prefix(identity)).suffix(suffix).tempfile()?;
    file.write_all(text.as_bytes()).map(|()| file.into_temp_path())
}

/// Makes a folder for the caller's user alone, which is removed when it is dropped.
pub(super) fn folder(identity: u64) -> io::Result<TempDir> {
    tempfile::Builder::new().prefix(&prefix(identity)).permissions(Permissions::from_mode(0o700)).tempdir()
}

/// Makes an attempt's scratch folder. Its name is short, since sockets are made in it.
pub(super) fn scratch(identity: u64, attempt: AttemptId) -> io::Result<PathBuf> {
    let (prefix, suffix, private) =
        (format!("allot-{attempt}-"), scratch_suffix(identity), Permissions::from_mode(0o700));
    tempfile::Builder::new().prefix(&prefix).suffix(&suffix).permissions(private).tempdir().map(TempDir::keep)
}

fn scratch_suffix(identity: u64) -> String {
    format!("-{:08x}", identity as u32)
}

/// Removes those that this worker left when it was killed.
pub(super) fn remove_stale(identity: u64) {
    let (files, prefix) = (fs::read_dir(env::temp_dir()).into_iter().flatten().flatten(), prefix(identity));
    let is_own = |name: &str| {
        name.starts_with(&prefix) || name.starts_with("allot-") && name.ends_with(&scratch_suffix(identity))
    };
    for file in files.filter(|file| is_own(&file.file_name().to_string_lossy())) {
        fs::remove_file(file.path()).or_else(|_| fs::remove_dir_all(file.path())).ok();
    }
}
