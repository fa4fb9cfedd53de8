//! Putting what a task is sent, and what it takes, into its folder.

use std::{
    collections::{BTreeMap, HashMap},
    fs::{File, Metadata},
    os::unix::fs::MetadataExt,
    path::Path,
    sync::Arc,
    time::{Duration, SystemTime},
};

use allot_common::{
    failure::Failure,
    files::{Content, Entry, Files, Totals, keep_apart, plain_name, read_listing},
    net::freight::{read_listings, unpack},
    placeholders::{expand, expand_glob, varies},
    refuse,
    wire::{files::FileRequest, worker::Assignment},
};
use globset::GlobSet;

use super::errand::{Errand, locked};

const KEPT_LISTINGS: usize = 4;

/// What a task's `--fetch` matches, and how such files stood before it ran.
#[derive(Default)]
pub(crate) struct Placed {
    wanted: GlobSet,
    /// Those of its globs that name `.git`.
    wanted_of_git: GlobSet,
    before: HashMap<String, [i64; 5]>,
}

fn stamp(file: &Metadata) -> [i64; 5] {
    [file.ino() as i64, file.mtime(), file.mtime_nsec(), file.ctime(), file.ctime_nsec()]
}

fn names_git(path: &Path) -> bool {
    path.iter().any(|part| part == ".git")
}

impl Placed {
    /// A `.git` has to be named, since its files would replace those of the submitter's own.
    pub(super) fn wants(&self, path: &Path) -> bool {
        if names_git(path) { self.wanted_of_git.is_match(path) } else { self.wanted.is_match(path) }
    }

    /// Whether a file was put there, and the task has left it alone.
    pub(super) fn is_untouched(&self, path: &Path, file: &Metadata) -> bool {
        path.to_str().and_then(|path| self.before.get(path)) == Some(&stamp(file))
    }
}

impl Errand<'_> {
    /// Each file is a copy, which the task may change.
    pub(crate) fn place(mut self, task: &Assignment, folder: &Path) -> Result<Placed, Failure> {
        let Some(files) = &task.launch.files else { return Ok(Placed::default()) };
        let globs = Vec::from_iter(files.fetch.iter().map(|glob| expand_glob(glob, task.into()).into_owned()));
        let of_git = Vec::from_iter(globs.iter().filter(|glob| names_git(Path::new(glob))).cloned());
        let mut placed =
            Placed { wanted: Files::matcher(&globs)?, wanted_of_git: Files::matcher(&of_git)?, before: HashMap::new() };
        let (shared, own) = (self.listing(files.sent.shared.as_ref())?, self.listing(files.sent.own.as_ref())?);
        let taken = if files.take { self.taken(task)? } else { Vec::new() };
        let mut entries = BTreeMap::from_iter(shared.iter().map(|entry| (&entry.path, entry)));
        for path in files.send.iter().filter(|path| varies(path, &task.launch)) {
            entries.extend(under(&own, &plain_name(&expand(path, task.into()))?)?.map(|entry| (&entry.path, entry)));
        }
        entries.extend(taken.iter().map(|entry| (&entry.path, entry)));
        unpack(&mut self, entries.values().copied().collect(), folder)?;

        // A file's times are coarse, so a quick change would not show unless it seemed older.
        let earlier = SystemTime::now() - Duration::from_secs(2);
        for entry in entries.values().filter(|entry| !entry.folder && placed.wanted.is_match(&entry.path)) {
            let path = folder.join(&entry.path);
            let aged = if entry.link.is_none() {
                File::open(&path).and_then(|file| file.set_modified(earlier))
            } else {
                Ok(())
            };
            let found = aged.and_then(|()| path.symlink_metadata());
            let found = found.map_err(|error| Failure::bad_input(format!("cannot read {}: {error}", entry.path)))?;
            placed.before.insert(entry.path.clone(), stamp(&found));
        }
        Ok(placed)
    }

    /// Reading a long listing again for each task of its group would take too long.
    fn listing(self, content: Option<&Content>) -> Result<Arc<Vec<Entry>>, Failure> {
        let Some(content) = content else { return Ok(Arc::default()) };
        let kept =
            || locked(&self.depot.listings).iter().find(|(known, _)| known == content).map(|kept| kept.1.clone());
        let entries = match kept() {
            Some(entries) => entries,
            None => {
                let mut bytes = Vec::new();
                self.read(content, &mut bytes)?;
                Arc::new(read_listing(&bytes)?)
            }
        };
        let entries = kept().unwrap_or(entries);
        let mut listings = locked(&self.depot.listings);
        listings.retain(|(known, _)| known != content);
        listings.insert(0, (content.clone(), entries.clone()));
        listings.truncate(KEPT_LISTINGS);
        Ok(entries)
    }

    fn taken(mut self, task: &Assignment) -> Result<Vec<Entry>, Failure> {
        let tasks =
            self.with_courier(&self.depot.downloads, |courier| courier.results(FileRequest::Taken(task.attempt)))?;
        let (mut entries, mut totals) = (Vec::new(), Totals::default());
        for some in tasks.chunks(64) {
            let listings = read_listings(&mut self, &Vec::from_iter(some.iter().map(|task| &task.listing)))?;
            listings.iter().flatten().try_for_each(|entry| totals.add(entry))?;
            entries.extend(listings);
        }
        keep_apart(&tasks, &mut entries, false);
        Ok(entries.into_iter().flatten().collect())
    }
}

/// The sorted entries that are at a path, or in it.
fn under<'a>(entries: &'a [Entry], path: &str) -> Result<impl Iterator<Item = &'a Entry> + use<'a>, Failure> {
    let from = |start: String| entries.partition_point(|entry| entry.path < start);
    let inside = if path.is_empty() { entries } else { &entries[from(format!("{path}/"))..from(format!("{path}0"))] };
    let itself = entries.get(from(path.into())).filter(|entry| entry.path == path);
    if itself.is_none() && inside.is_empty() {
        refuse!("`{path}` is not among the files that were sent");
    }
    Ok(itself.into_iter().chain(inside))
}
