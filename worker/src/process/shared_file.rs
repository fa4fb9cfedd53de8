//! An output file that several tasks append to. Each gets whole lines in, however it buffers what it prints.

use std::{
    fs::File,
    io::{self, Write},
};

/// A line that is longer than this is written in parts.
const MAX_LINE_BYTES: usize = 16 << 20;

pub(super) struct SharedFile {
    file: File,
    /// The start of a line that has not ended yet.
    held: Vec<u8>,
}

impl SharedFile {
    pub(super) fn new(file: File) -> Self {
        Self { file, held: Vec::new() }
    }

    pub(super) fn write(&mut self, bytes: &[u8]) -> io::Result<()> {
        let whole = bytes.iter().rposition(|byte| *byte == b'\n').map_or(0, |end| end + 1);
        if whole > 0 || self.held.len() > MAX_LINE_BYTES {
            self.held.extend(&bytes[..whole]);
            self.flush()?;
        }
        self.held.extend(&bytes[whole..]);
        Ok(())
    }

    pub(super) fn flush(&mut self) -> io::Result<()> {
        if self.held.is_empty() {
            return Ok(());
        }
        // Over NFS, appends from several machines are safe only under a lock. Not every file system has locks.
        self.file.lock().ok();
        let written = self.file.write_all(&std::mem::take(&mut self.held));
        self.file.unlock().ok();
        written
    }
}
