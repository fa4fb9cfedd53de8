//! The chunks that this worker has, each in a file. Those that were used longest ago go when it is past its bound.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    fs::{self, File},
    io::{self, Write},
    path::PathBuf,
    sync::{Condvar, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use allot_common::{failure::Failure, files::Hash};

const BLOCK_BYTES: u64 = 4 << 10;

pub(super) struct Cache {
    folder: PathBuf,
    most_bytes: u64,
    index: Mutex<Index>,
    arrived: Condvar,
}

#[derive(Default)]
struct Index {
    is_loaded: bool,
    held: HashMap<Hash, Held>,
    by_use: BTreeMap<u64, Hash>,
    bytes: u64,
    /// Those that some thread is getting.
    awaited: HashSet<Hash>,
}

struct Held {
    bytes: u64,
    used: u64,
    /// Nothing here is synced, so what an earlier process left is checked before its first use.
    is_checked: bool,
}

/// Chunks that one thread has to get, while others wait for them.
pub(super) struct Duty<'a> {
    cache: &'a Cache,
    pub(super) hashes: Vec<Hash>,
}

impl Drop for Duty<'_> {
    fn drop(&mut self) {
        let mut index = self.cache.index();
        self.hashes.iter().for_each(|hash| _ = index.awaited.remove(hash));
        self.cache.arrived.notify_all();
    }
}

impl Index {
    fn add(&mut self, hash: Hash, bytes: u64, is_checked: bool) {
        self.remove(hash);
        let (bytes, used) = (bytes.next_multiple_of(BLOCK_BYTES), self.by_use.keys().last().map_or(0, |last| last + 1));
        self.held.insert(hash, Held { bytes, used, is_checked });
        self.by_use.insert(used, hash);
        self.bytes += bytes;
    }

    fn remove(&mut self, hash: Hash) {
        if let Some(held) = self.held.remove(&hash) {
            self.by_use.remove(&held.used);
            self.bytes -= held.bytes;
        }
    }
}

impl Cache {
    pub(super) fn new(folder: PathBuf, most_bytes: u64) -> Self {
        Self { folder, most_bytes, index: Mutex::default(), arrived: Condvar::new() }
    }

    fn path(&self, hash: Hash) -> PathBuf {
        self.folder.join(hash.to_string())
    }

    fn index(&self) -> MutexGuard<'_, Index> {
        let mut index = self.index.lock().unwrap_or_else(PoisonError::into_inner);
        if !std::mem::replace(&mut index.is_loaded, true) {
            let mut found = Vec::new();
            for file in fs::read_dir(&self.folder).into_iter().flatten().flatten() {
                match (file.file_name().to_string_lossy().parse(), file.metadata()) {
                    (Ok(hash), Ok(metadata)) => found.push((metadata.accessed().ok(), hash, metadata.len())),
                    _ => _ = fs::remove_file(file.path()),
                }
            }
            found.sort_unstable();
            found.into_iter().for_each(|(_, hash, bytes)| index.add(hash, bytes, false));
            self.shrink(&mut index, self.most_bytes);
        }
        index
    }

    /// A file that is open stays readable.
    fn shrink(&self, index: &mut Index, to_bytes: u64) {
        while let Some(&oldest) = index.by_use.values().next().filter(|_| index.bytes > to_bytes) {
            index.remove(oldest);
            fs::remove_file(self.path(oldest)).ok();
        }
    }

    /// Opens the chunks that are here and not open yet. Of the others, those that nobody is getting become the caller's
    /// duty. If nothing came of either, it waits a moment.
    pub(super) fn look_up(&self, hashes: &[Hash], files: &mut [Option<File>]) -> Duty<'_> {
        let (mut index, mut mine) = (self.index(), Vec::new());
        for (hash, file) in hashes.iter().zip(&mut *files).filter(|(_, file)| file.is_none()) {
            if let Some(bytes) = index.held.get(hash).filter(|held| held.is_checked).map(|held| held.bytes) {
                index.add(*hash, bytes, true);
                *file = File::open(self.path(*hash)).ok();
            }
            mine.extend(Some(*hash).filter(|hash| file.is_none() && index.awaited.insert(*hash)));
        }
        if mine.is_empty() && files.iter().any(Option::is_none) {
            drop(self.arrived.wait_timeout(index, Duration::from_millis(100)));
        }
        Duty { cache: self, hashes: mine }
    }

    /// A chunk that an earlier process left, if it is whole.
    pub(super) fn recover(&self, hash: Hash) -> Option<File> {
        let bytes = fs::read(self.path(hash)).ok().filter(|bytes| Hash::of(bytes) == hash)?;
        self.index().add(hash, bytes.len() as u64, true);
        File::open(self.path(hash)).ok()
    }

    /// Adds a chunk, and opens it. On a full disk the others make way.
    pub(super) fn insert(&self, hash: Hash, bytes: &[u8]) -> Result<File, Failure> {
        drop(self.index());
        let write = || {
            fs::create_dir_all(&self.folder)?;
            let mut file = tempfile::NamedTempFile::new_in(&self.folder)?;
            file.as_file_mut().write_all(bytes)?;
            let (mut index, file) = (self.index(), file.persist(self.path(hash))?);
            index.add(hash, bytes.len() as u64, true);
            self.shrink(&mut index, self.most_bytes);
            io::Result::Ok(file)
        };
        let written = write().or_else(|_| {
            self.shrink(&mut self.index(), 0);
            write()
        });
        written.map_err(|error| Failure::bad_input(format!("cannot write to {}: {error}", self.folder.display())))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_was_used_longest_ago_goes_and_what_a_crash_damaged_is_not_used() {
        let folder = tempfile::tempdir().unwrap();
        let open = || Cache::new(folder.path().into(), 2 * BLOCK_BYTES);
        let (cache, [a, b, c]) = (open(), [b"a", b"b", b"c"].map(|bytes| Hash::of(bytes)));
        let lacks = |cache: &Cache, hash| cache.look_up(&[hash], &mut [None]).hashes == [hash];
        cache.insert(a, b"a").unwrap();
        cache.insert(b, b"b").unwrap();
        assert!(!lacks(&cache, a));
        cache.insert(c, b"c").unwrap();
        assert_eq!([a, b, c].map(|hash| lacks(&cache, hash)), [false, true, false]);
        assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 2);

        fs::write(cache.path(a), "").unwrap();
        let cache = open();
        assert!(lacks(&cache, a) && cache.recover(a).is_none());
        assert!(cache.recover(c).is_some() && !lacks(&cache, c));
    }

    #[test]
    fn only_one_thread_gets_a_chunk() {
        let folder = tempfile::tempdir().unwrap();
        let (cache, a) = (Cache::new(folder.path().into(), 0), Hash::of(b"a"));
        let duty = cache.look_up(&[a, a], &mut [None, None]);
        assert_eq!((&duty.hashes[..], &cache.look_up(&[a], &mut [None]).hashes[..]), (&[a][..], &[][..]));
        drop(duty);
        assert_eq!(cache.look_up(&[a], &mut [None]).hashes, [a]);
    }
}
