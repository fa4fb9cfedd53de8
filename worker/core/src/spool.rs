//! Where reports wait while the master is away.

use std::io;

use allot_common::wire::worker::Report;

/// Batches of reports, in order, that may outlive a process. Offsets start at 0, and grow as a spool likes.
pub trait Spool {
    /// The certificate of the master that they are meant for.
    fn master(&self) -> &str;

    /// The offset after the last batch.
    fn end(&self) -> u64;

    /// Adds a batch, or else changes nothing.
    fn append(&mut self, batch: &[Report]) -> io::Result<()>;

    /// The batch at an offset, and the offset after it.
    fn read(&self, at: u64) -> io::Result<(Vec<Report>, u64)>;

    /// Drops every batch. Later ones are meant for this master.
    fn clear(&mut self, master: String);
}

/// A spool for workers that have no disk.
#[derive(Debug, Default)]
pub struct MemorySpool {
    master: String,
    batches: Vec<Vec<Report>>,
}

impl Spool for MemorySpool {
    fn master(&self) -> &str {
        &self.master
    }

    fn end(&self) -> u64 {
        self.batches.len() as u64
    }

    fn append(&mut self, batch: &[Report]) -> io::Result<()> {
        self.batches.push(batch.into());
        Ok(())
    }

    fn read(&self, at: u64) -> io::Result<(Vec<Report>, u64)> {
        Ok((self.batches.get(at as usize).ok_or(io::ErrorKind::UnexpectedEof)?.clone(), at + 1))
    }

    fn clear(&mut self, master: String) {
        *self = Self { master, batches: Vec::new() };
    }
}
