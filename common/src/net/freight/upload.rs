//! Cutting files into chunks, and putting those that the master lacks.

use std::{
    fs::File,
    io::{self, Read},
    mem,
    path::Path,
};

use serde_bytes::ByteBuf;

use super::courier::{Courier, unexpected};
use crate::{
    failure::Failure,
    files::{CHUNK_BYTES, Content, Entry, Hash, SMALL_FILE_BYTES, write_listing},
    wire::files::{FileRequest, FileResponse, Owner},
};

/// How many chunks are asked about, and put, at once.
const BATCH: usize = 8;

/// Its content is durable only after [`Self::finish`].
pub struct Upload<'a, 'b> {
    courier: &'a mut Courier<'b>,
    owner: Owner,
    watcher: &'a dyn Fn(Hash, &[u8]),
    batch: Vec<(Hash, Vec<u8>)>,
    put_bytes: u64,
}

impl<'a, 'b> Upload<'a, 'b> {
    /// The watcher sees each chunk as it is cut.
    pub fn new(courier: &'a mut Courier<'b>, owner: Owner, watcher: &'a dyn Fn(Hash, &[u8])) -> Self {
        Self { courier, owner, watcher, batch: Vec::new(), put_bytes: 0 }
    }

    /// Adds all that a reader gives. `name` is what errors call it.
    pub fn add_stream(&mut self, mut reader: impl Read, name: &str) -> Result<Content, Failure> {
        let mut content = Content::default();
        loop {
            let mut chunk = Vec::with_capacity(CHUNK_BYTES);
            reader.by_ref().take(CHUNK_BYTES as u64).read_to_end(&mut chunk).map_err(cannot_read(name))?;
            if chunk.is_empty() {
                return Ok(content);
            }
            content.size += chunk.len() as u64;
            content.chunks.push(self.add_chunk(chunk)?);
        }
    }

    /// Adds the files of a folder that some entries name, and gives their listing.
    pub fn add_files(&mut self, folder: &Path, mut entries: Vec<Entry>) -> Result<Content, Failure> {
        entries.sort_unstable_by(|a, b| a.path.cmp(&b.path));
        let (mut pack, mut packed) = (Vec::new(), Vec::new());
        for entry in entries.iter_mut().filter(|entry| !entry.folder && entry.link.is_none()) {
            let (file, mut head) =
                (File::open(folder.join(&entry.path)).map_err(cannot_read(&entry.path))?, Vec::new());
            head.reserve(entry.size.min(SMALL_FILE_BYTES as u64) as usize + 1);
            (&file).take(SMALL_FILE_BYTES as u64).read_to_end(&mut head).map_err(cannot_read(&entry.path))?;
            entry.size = head.len() as u64;
            if head.len() == SMALL_FILE_BYTES {
                let content = self.add_stream(head.chain(file), &entry.path)?;
                (entry.size, entry.chunks) = (content.size, content.chunks);
            } else if !head.is_empty() {
                // Names decide where a pack ends, so that a change to one file leaves the other packs as they were.
                let ends_pack = Hash::of(entry.path.as_bytes()).to_string().starts_with("00");
                entry.offset = pack.len() as u64;
                pack.extend(head);
                packed.push(entry);
                if ends_pack || pack.len() > CHUNK_BYTES - SMALL_FILE_BYTES {
                    self.add_pack(mem::take(&mut pack), mem::take(&mut packed))?;
                }
            }
        }
        self.add_pack(pack, packed)?;
        self.add_stream(&write_listing(&entries)?[..], "the listing")
    }

    fn add_pack(&mut self, pack: Vec<u8>, entries: Vec<&mut Entry>) -> Result<(), Failure> {
        if !pack.is_empty() {
            let hash = self.add_chunk(pack)?;
            entries.into_iter().for_each(|entry| entry.chunks = vec![hash]);
        }
        Ok(())
    }

    fn add_chunk(&mut self, bytes: Vec<u8>) -> Result<Hash, Failure> {
        let hash = Hash::of(&bytes);
        (self.watcher)(hash, &bytes);
        if self.batch.iter().all(|(other, _)| *other != hash) {
            self.batch.push((hash, bytes));
        }
        if self.batch.len() == BATCH {
            self.put_batch()?;
        }
        Ok(hash)
    }

    fn put_batch(&mut self) -> Result<(), Failure> {
        let hashes = self.batch.iter().map(|(hash, _)| *hash).collect();
        let FileResponse::Missing(missing) = self.courier.ask(FileRequest::Missing(self.owner.clone(), hashes))? else {
            return Err(unexpected());
        };
        let mut puts = Vec::new();
        for (_, bytes) in self.batch.drain(..).filter(|(hash, _)| missing.contains(hash)) {
            self.put_bytes += bytes.len() as u64;
            puts.push(FileRequest::Put(self.owner.clone(), ByteBuf::from(bytes)));
        }
        self.courier.exchange(&puts, |_, _, _| Ok(()))
    }

    /// Puts what is left, and says how many bytes had to travel in all.
    pub fn finish(mut self) -> Result<u64, Failure> {
        if !self.batch.is_empty() {
            self.put_batch()?;
        }
        Ok(self.put_bytes)
    }
}

fn cannot_read(name: &str) -> impl Fn(io::Error) -> Failure {
    move |error| Failure::bad_input(format!("cannot read {name}: {error}"))
}
