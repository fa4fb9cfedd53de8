//! The access file of a task with `--with-access`.

use allot_common::net::access::Access;
use tempfile::TempPath;

use super::{site::Site, task_files};

/// Writes the worker's own way to the master with the task's token, for the caller's user alone. Dropping the path
/// removes the file.
pub(super) fn write(site: &Site, token: &str) -> Result<TempPath, String> {
    let access = site.access.borrow().clone().ok_or("the worker has no access file")?;
    let text = Access { token: token.into(), ..access }.to_json();
    task_files::write(site.identity, ".access", &text)
        .map_err(|error| format!("cannot write the task's access file: {error}; check the worker's TMPDIR"))
}
