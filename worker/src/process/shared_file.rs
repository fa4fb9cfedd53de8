//! An output file that several tasks append to. Each gets whole lines in, however it buffers what it prints.

use std::{
    fs::{File, TryLockError},
    io::{self, Write},
    thread::sleep,
    time::Duration,
};

/// A line that is longer than this is written in parts.
const MAX_LINE_BYTES: usize = 16 << 20;
const LOCK_PAUSE: Duration = Duration::from_millis(2);
const LOCK_PAUSES: u32 = 250;

pub(super) struct SharedFile {
    file: File,
    /// The start of a line that has not ended yet.
    held: Vec<u8>,
    /// Whether the last wait for the lock was in vain. The task itself may hold it, and wait for this thread.
    is_locked_out: bool,
}

impl SharedFile {
    pub(super) fn new(file: File) -> Self {
        Self { file, held: Vec::new(), is_locked_out: false }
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
        self.lock();
        let written = self.file.write_all(&std::mem::take(&mut self.held));
        self.file.unlock().ok();
        written
    }

    /// Over NFS, appends from several machines are safe only under a lock. Not every file system has locks.
    fn lock(&mut self) {
        let mut pauses = if self.is_locked_out { 0 } else { LOCK_PAUSES };
        loop {
            self.is_locked_out = matches!(self.file.try_lock(), Err(TryLockError::WouldBlock));
            if !self.is_locked_out || pauses == 0 {
                return;
            }
            pauses -= 1;
            sleep(LOCK_PAUSE);
        }
    }
}
