//! Turning chunks back into files, each of which appears whole or not at all, and never outside its folder.

use std::{
    collections::HashSet,
    fs::{self, Permissions},
    io::{self, Read, Seek, SeekFrom, Write},
    os::unix::fs::{PermissionsExt, symlink},
    path::Path,
    vec,
};

use crate::{
    failure::Failure,
    files::{Content, Entry, Hash, SMALL_FILE_BYTES, read_listing},
};

/// How many chunks are asked for at once.
const BATCH: usize = 8;

/// Where chunks come from.
pub trait Source {
    /// One chunk.
    type Chunk: Read + Seek;

    /// These chunks, in this order.
    fn open(&mut self, hashes: &[Hash]) -> Result<Vec<Self::Chunk>, Failure>;
}

/// The chunks that are needed, in the order of their use.
struct Supply<'a, S: Source> {
    source: &'a mut S,
    wanted: vec::IntoIter<Hash>,
    opened: vec::IntoIter<S::Chunk>,
    current: Option<(Hash, S::Chunk)>,
}

impl<'a, S: Source> Supply<'a, S> {
    fn new<'b>(source: &'a mut S, hashes: impl Iterator<Item = &'b Hash>) -> Self {
        let mut wanted = Vec::from_iter(hashes.copied());
        wanted.dedup();
        Self { source, wanted: wanted.into_iter(), opened: Vec::new().into_iter(), current: None }
    }

    /// Writes `size` bytes of the next chunks, from an offset in the first.
    fn copy(&mut self, chunks: &[Hash], mut offset: u64, mut size: u64, to: &mut impl Write) -> io::Result<()> {
        for hash in chunks {
            let mut chunk = match self.current.take() {
                Some((current, chunk)) if current == *hash => chunk,
                _ => self.next()?,
            };
            chunk.seek(SeekFrom::Start(std::mem::take(&mut offset)))?;
            size -= io::copy(&mut chunk.by_ref().take(size), to)?;
            self.current = Some((*hash, chunk));
        }
        if size == 0 { Ok(()) } else { Err(io::Error::other("its chunks hold too few bytes")) }
    }

    fn next(&mut self) -> io::Result<S::Chunk> {
        if self.opened.len() == 0 {
            let batch = Vec::from_iter(self.wanted.by_ref().take(BATCH));
            self.opened = self.source.open(&batch).map_err(io::Error::other)?.into_iter();
        }
        self.opened.next().ok_or_else(|| io::ErrorKind::UnexpectedEof.into())
    }
}

/// A failure of the source stays what it is.
fn cannot_write(name: impl std::fmt::Display, error: io::Error) -> Failure {
    error.downcast().unwrap_or_else(|error| Failure::bad_input(format!("cannot write {name}: {error}")))
}

/// Writes out some content.
pub fn copy_content(source: &mut impl Source, content: &Content, to: &mut impl Write) -> Result<(), Failure> {
    let copied = Supply::new(source, content.chunks.iter()).copy(&content.chunks, 0, content.size, to);
    copied.map_err(|error| cannot_write("the content", error))
}

/// The entries of each of some listings.
pub fn read_listings(source: &mut impl Source, listings: &[&Content]) -> Result<Vec<Vec<Entry>>, Failure> {
    let mut supply = Supply::new(source, listings.iter().flat_map(|listing| &listing.chunks));
    let read = |listing: &&Content| {
        let mut bytes = Vec::new();
        supply.copy(&listing.chunks, 0, listing.size, &mut bytes).map_err(|error| cannot_write("a listing", error))?;
        read_listing(&bytes)
    };
    listings.iter().map(read).collect()
}

/// Puts checked entries into a folder, and says how many files that has replaced.
pub fn unpack(source: &mut impl Source, mut entries: Vec<&Entry>, folder: &Path) -> Result<u64, Failure> {
    // Small files that share a chunk then follow one another.
    entries.sort_by_key(|entry| entry.chunks.first().filter(|_| entry.size < SMALL_FILE_BYTES as u64));
    let mut supply = Supply::new(source, entries.iter().flat_map(|entry| &entry.chunks));
    let (mut made, mut replaced) = (HashSet::new(), 0);
    for entry in entries {
        let path = folder.join(&entry.path);
        let mut write = || {
            let ends =
                entry.path.match_indices('/').map(|(end, _)| end).chain(entry.folder.then_some(entry.path.len()));
            let mut parents = ends.map(|end| &entry.path[..end]).filter(|parent| made.insert(*parent));
            parents.try_for_each(|parent| make_folder(&folder.join(parent)))?;
            replaced += u64::from(!entry.folder && path.symlink_metadata().is_ok());
            if entry.folder { Ok(()) } else { write_file(&mut supply, entry, &path) }
        };
        write().map_err(|error| cannot_write(path.display(), error))?;
    }
    Ok(replaced)
}

fn make_folder(path: &Path) -> io::Result<()> {
    fs::create_dir(path).or_else(|error| match path.symlink_metadata() {
        Ok(found) if found.is_dir() => Ok(()),
        Ok(_) => Err(io::Error::other(format!("{} is a file or a link, not a folder", path.display()))),
        Err(_) => Err(error),
    })
}

fn write_file(supply: &mut Supply<impl Source>, entry: &Entry, path: &Path) -> io::Result<()> {
    let (mut builder, parent) = (tempfile::Builder::new(), path.parent().unwrap_or(path));
    builder.prefix(".allot-part-");
    if let Some(target) = &entry.link {
        return Ok(builder.make_in(parent, |link| symlink(target, link))?.persist(path)?);
    }
    let mode = Permissions::from_mode(if entry.executable { 0o777 } else { 0o666 });
    let mut file = builder.permissions(mode).tempfile_in(parent)?;
    if let Some(old) = path.symlink_metadata().ok().filter(|old| old.is_file()) {
        let mode = old.permissions().mode() & 0o777 | if entry.executable { 0o100 } else { 0 };
        file.as_file().set_permissions(Permissions::from_mode(mode))?;
    }
    supply.copy(&entry.chunks, entry.offset, entry.size, file.as_file_mut())?;
    Ok(file.persist(path).map(drop)?)
}
