//! Keeping what a task has written under the names that `--fetch` gives.

use std::path::{Path, PathBuf};

use allot_common::{
    failure::{Failure, FailureKind},
    files::{Entry, Totals},
    net::freight::{describe, walk},
    wire::{files::FileRequest, worker::Assignment},
};

use super::{errand::Errand, place::Placed};

/// How many links to folders a kept file's name may pass through.
const MOST_LINKS: usize = 4;

/// The files to keep, and why any others that `--fetch` matches cannot be.
#[derive(Default)]
struct Harvest {
    entries: Vec<Entry>,
    totals: Totals,
    fault: Option<Failure>,
}

impl Harvest {
    /// What a link leads to may not be fetched itself, or under another name, so one within the folder is followed.
    fn of(folder: &Path, placed: &Placed) -> Result<Self, Failure> {
        let (mut harvest, root) = (Self::default(), folder.canonicalize().unwrap_or_else(|_| folder.into()));
        let resolve = |path: &Path| Some(root.join(path).canonicalize().ok()?.strip_prefix(&root).ok()?.to_path_buf());
        // Each has its name, its real name, whether the link to it is a result itself, and how many links lead to it.
        let mut starts = vec![(PathBuf::new(), PathBuf::new(), true, 0)];
        while let Some((start, real_start, is_result, links)) = starts.pop() {
            walk(folder, &start, |path, found| {
                if found.is_dir() {
                    return Ok(true);
                }
                let real = real_start.join(path.strip_prefix(&start).unwrap_or(path));
                let is_kept =
                    placed.wants(path) && !placed.is_untouched(path, found) && (is_result || !placed.wants(&real));
                let target = found.is_symlink().then(|| resolve(path)).flatten();
                match target.and_then(|target| Some((root.join(&target).metadata().ok()?, target))) {
                    Some((end, target)) if end.is_dir() && !real.starts_with(&target) => {
                        if is_kept && links == MOST_LINKS {
                            let cause = format!("`{}` is behind too many links to folders", path.display());
                            harvest.add(Err(Failure::bad_input(cause)))?;
                        } else if is_kept || links == 0 {
                            starts.push((path.into(), target, is_kept, links + 1));
                        }
                    }
                    _ if !is_kept => {}
                    Some((end, _)) if end.is_file() => harvest.add(describe(folder, path, &end))?,
                    _ => harvest.add(describe(folder, path, found))?,
                }
                Ok(true)
            })?;
        }
        Ok(harvest)
    }

    fn add(&mut self, described: Result<Option<Entry>, Failure>) -> Result<(), Failure> {
        if let Some(entry) = described.map_err(|fault| _ = self.fault.get_or_insert(fault)).ok().flatten() {
            self.totals.add(&entry)?;
            self.entries.push(entry);
        }
        Ok(())
    }
}

impl Errand<'_> {
    /// Returns once the files are durable, and says how many there are. One that cannot travel fails it only then.
    pub(crate) fn collect(self, task: &Assignment, folder: &Path, placed: &Placed) -> Result<u64, Failure> {
        let Harvest { entries, totals, fault } = Harvest::of(folder, placed)?;
        let rank = task.seat.as_ref().map_or(0, |seat| seat.rank);
        let keep = |listing| FileRequest::Fetched(task.attempt, rank, listing);
        let upload = || self.upload(|upload| upload.add_files(folder, entries.clone()), keep);
        // A master that was restarted meanwhile may have taken the first chunks for leftovers.
        upload().or_else(|failure| if failure.kind == FailureKind::NotFound { upload() } else { Err(failure) })?;
        fault.map_or(Ok(totals.files), |fault| Err(Failure::bad_input(format!("{fault}; the others were kept"))))
    }
}
