//! The file that keeps reports while the master is away.
//!
//! It is a series of records, each a three-byte length, a byte for its format, and a body. The first names the master
//! by its certificate, and each later one is a batch of reports. A spool with nothing to deliver is an empty file.

use std::{fs::File, io, os::unix::fs::FileExt, path::Path};

use allot_common::{
    codec::{decode, encode},
    wire::{v1, worker::Report},
};
use allot_worker_core::spool::Spool;
use serde::Serialize;

use crate::host::home::open_private;

/// The format of the first record, and of batches in protocol 1.
const FIRST_FORMAT: u8 = 0;
const FORMAT: u8 = 1;

pub(crate) struct SpoolFile {
    file: File,
    certificate: String,
    /// Offsets in the file: of the first batch, and of the end.
    start: u64,
    end: u64,
}

impl SpoolFile {
    /// Locks the file. Whatever follows the last whole record is cut off.
    pub(crate) fn open(path: &Path) -> io::Result<Self> {
        let file = open_private(path)?;
        file.lock()?;
        let mut spool = Self { file, certificate: String::new(), start: 0, end: 0 };
        if let Ok((_, head, start)) = spool.record(0)
            && let Ok((v1::VERSION, certificate)) = decode(&head)
        {
            (spool.certificate, spool.start, spool.end) = (certificate, start, start);
            while let Ok((_, end)) = spool.read(spool.end()) {
                spool.end = start + end;
            }
        }
        spool.file.set_len(spool.end)?;
        Ok(spool)
    }

    fn write(&mut self, format: u8, record: &impl Serialize) -> io::Result<()> {
        let body = encode(record).map_err(io::Error::other)?;
        let record = [&(body.len() as u32).to_le_bytes()[..3], &[format], &body].concat();
        self.file.write_all_at(&record, self.end).inspect_err(|_| drop(self.file.set_len(self.end)))?;
        self.end += record.len() as u64;
        Ok(())
    }

    /// A record's format and body, and the offset after it.
    fn record(&self, at: u64) -> io::Result<(u8, Vec<u8>, u64)> {
        let mut head = [0; 4];
        self.file.read_exact_at(&mut head, at)?;
        let mut body = vec![0; u32::from_le_bytes([head[0], head[1], head[2], 0]) as usize];
        self.file.read_exact_at(&mut body, at + 4)?;
        let end = at + 4 + body.len() as u64;
        Ok((head[3], body, end))
    }
}

impl Spool for SpoolFile {
    fn master(&self) -> &str {
        &self.certificate
    }

    fn end(&self) -> u64 {
        self.end - self.start
    }

    fn append(&mut self, batch: &[Report]) -> io::Result<()> {
        if self.end == 0 {
            self.write(FIRST_FORMAT, &(v1::VERSION, self.certificate.clone()))?;
            self.start = self.end;
        }
        self.write(FORMAT, &batch)
    }

    fn read(&self, at: u64) -> io::Result<(Vec<Report>, u64)> {
        let (format, body, end) = self.record(self.start + at)?;
        let batch = match format {
            FIRST_FORMAT => decode::<Vec<v1::Report>>(&body).map(|batch| batch.into_iter().map(Into::into).collect()),
            _ => decode(&body),
        };
        Ok((batch.map_err(io::Error::other)?, end - self.start))
    }

    fn clear(&mut self, master: String) {
        (self.certificate, self.start, self.end) = (master, 0, 0);
        if let Err(error) = self.file.set_len(0) {
            tracing::warn!("cannot empty the spool: {error}");
        }
    }
}

#[cfg(test)]
mod tests {
    use allot_common::{
        ids::{AttemptId, JobId},
        states::Outcome,
        wire::worker::Ending,
    };

    use super::*;

    fn ended(position: u32) -> Vec<Report> {
        vec![Report::Ended(
            AttemptId { job: JobId(1), group: 0, position, number: 1 },
            Ending::plain(Outcome::Failed, 5),
        )]
    }

    #[test]
    fn a_spool_of_the_first_release_is_read_and_added_to_and_a_torn_tail_is_dropped() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("spool");
        std::fs::write(&path, [3, 0, 0, 0, 1, 1, b'm', 12, 0, 0, 0, 1, 1, 1, 0, 0, 1, 1, 0, 0, 0, 5, 0]).unwrap();
        let mut spool = SpoolFile::open(&path).unwrap();
        (1..3).for_each(|position| spool.append(&ended(position)).unwrap());
        spool.file.set_len(spool.end - 1).unwrap();
        spool.file.unlock().unwrap();

        let mut spool = SpoolFile::open(&path).unwrap();
        let (first, next) = spool.read(0).unwrap();
        assert_eq!((spool.master(), first, spool.read(next).unwrap()), ("m", ended(0), (ended(1), spool.end())));
        spool.clear("other".into());
        assert_eq!(path.metadata().unwrap().len(), 0);
    }
}
