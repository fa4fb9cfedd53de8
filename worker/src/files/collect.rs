//! Keeping what a task has written under the names that `--fetch` gives.

use std::path::Path;

use allot_common::{
    failure::{Failure, FailureKind},
    files::Totals,
    net::freight::{describe, walk},
    wire::{files::FileRequest, worker::Assignment},
};

use super::{errand::Errand, place::Placed};

impl Errand<'_> {
    /// Returns once the files are durable, and says how many there are.
    pub(crate) fn collect(self, task: &Assignment, folder: &Path, placed: &Placed) -> Result<u64, Failure> {
        let (mut entries, mut totals, root) = (Vec::new(), Totals::default(), folder.canonicalize().ok());
        walk(folder, Path::new(""), |path, found| {
            if !found.is_dir() && placed.wanted.is_match(path) && !placed.is_untouched(path, found) {
                // What a link leads to may not be fetched itself, so a link to a file in the folder becomes that file.
                let target = found.is_symlink().then(|| folder.join(path).canonicalize().ok()).flatten();
                let target = target.filter(|target| root.as_ref().is_some_and(|root| target.starts_with(root)));
                let file = target.and_then(|target| target.metadata().ok()).filter(|target| target.is_file());
                if let Some(entry) = describe(folder, path, file.as_ref().unwrap_or(found))? {
                    totals.add(&entry)?;
                    entries.push(entry);
                }
            }
            Ok(true)
        })?;
        let rank = task.seat.as_ref().map_or(0, |seat| seat.rank);
        let keep = |listing| FileRequest::Fetched(task.attempt, rank, listing);
        let upload = || self.upload(|upload| upload.add_files(folder, entries.clone()), keep);
        // A master that was restarted meanwhile may have taken the first chunks for leftovers.
        upload().or_else(|failure| if failure.kind == FailureKind::NotFound { upload() } else { Err(failure) })?;
        Ok(totals.files)
    }
}
