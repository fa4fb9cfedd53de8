//! A SQLite store's use of its disk: folding the log into the file, giving room back, and going on when it is full.

use std::{
    fs::File,
    io::{self, Seek, SeekFrom, Write},
    path::{Path, PathBuf},
};

use anyhow::{Context, Error, Result};
use rusqlite::ErrorCode;

use super::{database::Database, files::beside, reserve::Reserve};

const PAGE_BYTES: u64 = 4096;
/// A page in the log, with its header.
const FRAME_BYTES: u64 = PAGE_BYTES + 24;
/// Fewer free pages than this are kept for the next rows.
const FEWEST_GIVEN_BACK: u64 = 32;
/// A store that cannot shrink in steps is rewritten without need only up to this size, since nothing else is
/// committed meanwhile.
const LIGHTLY_REWRITTEN_BYTES: u64 = 1 << 30;
/// The value of `auto_vacuum` with which it can.
const INCREMENTAL: u64 = 2;

pub(super) struct Disk {
    reserve: Reserve,
    log: PathBuf,
    /// Why the disk counts as full: from the first write that lacked room until the reserve is whole again.
    pub(super) shortage: Option<String>,
    /// Whether rows were deleted, whose pages may still have to be given back.
    pub(super) may_shrink: bool,
}

impl Disk {
    pub(super) fn open(store: &Path) -> Result<Self> {
        Ok(Self { reserve: Reserve::open(store)?, log: beside(store, "-wal"), shortage: None, may_shrink: true })
    }

    /// What one commit, and the log between two foldings, should stay under. The reserve then has room for the log
    /// to take one more commit and be folded.
    pub(super) fn step_bytes(&self) -> u64 {
        self.reserve.bytes() / 4
    }

    /// Takes the reserve, after the writes of a start.
    pub(super) fn settle(&mut self, db: &mut dyn Database) -> Result<()> {
        // SQLite would fold the log by itself, and tell nobody if that failed. No reader is worth waiting for.
        for setting in ["wal_autocheckpoint = 0", "busy_timeout = 0"] {
            pragma(db, setting, 0)?;
        }
        self.shortage = self.reserve.refill().err().map(|error| error.to_string());
        Ok(())
    }

    /// Does some writing, out of the reserve if need be.
    pub(super) fn write<T>(&mut self, work: impl FnMut() -> Result<T>) -> Result<T> {
        self.spending(0, work)
    }

    /// The same for chores, which leave some of the reserve for users' commands.
    fn chore<T>(&mut self, work: impl FnMut() -> Result<T>) -> Result<T> {
        self.spending(25, work)
    }

    fn spending<T>(&mut self, kept_percent: u64, mut work: impl FnMut() -> Result<T>) -> Result<T> {
        loop {
            match work() {
                Err(error) if lacks_room(&error) => {
                    self.shortage.get_or_insert_with(|| error.root_cause().to_string());
                    if !self.reserve.spend(kept_percent) {
                        return Err(error);
                    }
                }
                done => return done,
            }
        }
    }

    /// Does a step of whatever is due after a commit. While rows are still being deleted, the file shrinks only if
    /// the disk is full. An error says no more than `shortage` does, and the next commit meets any other.
    pub(super) fn tidy(&mut self, db: &mut dyn Database, is_purging: bool) {
        let log_bytes = pragma(db, "wal_checkpoint(NOOP)", 1).unwrap_or(0) * FRAME_BYTES;
        if self.shortage.is_some() {
            self.fold(db, "TRUNCATE").ok();
        } else if log_bytes >= self.step_bytes() {
            self.fold(db, "PASSIVE").ok();
        } else {
            self.lengthen_log(log_bytes).ok();
        }
        if self.may_shrink && (!is_purging || self.shortage.is_some()) {
            let shrunk = self.shrink(db).inspect_err(|error| tracing::warn!("cannot shrink the store: {error:#}"));
            self.may_shrink = shrunk.unwrap_or(false) || is_purging;
        }
        if self.shortage.is_some() {
            let is_folded = matches!(self.fold(db, "TRUNCATE"), Ok(true));
            if self.reserve.refill().is_ok() && is_folded {
                self.shortage = None;
            }
        }
    }

    /// Keeps zeros ahead of the log's end, since a sync takes twice as long if its file has grown. SQLite reads no
    /// further than the last valid frame, and keeps no lock on this file that closing it could drop.
    fn lengthen_log(&self, log_bytes: u64) -> io::Result<()> {
        let mut log = File::options().append(true).open(&self.log)?;
        // After a `stat`, Linux gives the next write a time of its own, which its sync would then have to store too.
        if log.seek(SeekFrom::End(0))? < log_bytes + log_bytes / 8 {
            log.write_all(&vec![0; log_bytes as usize / 4])?;
        }
        Ok(())
    }

    /// Copies the log into the file. Says whether no reader kept it from copying all.
    fn fold(&mut self, db: &mut dyn Database, mode: &str) -> Result<bool> {
        self.chore(|| pragma(db, &format!("wal_checkpoint({mode})"), 0)).map(|busy| busy == 0)
    }

    /// Gives some free pages back to the disk. Says whether there may be more.
    fn shrink(&mut self, db: &mut dyn Database) -> Result<bool> {
        let free = pragma(db, "freelist_count", 0)?;
        let step = self.step_bytes() / 4 / PAGE_BYTES + 1;
        if pragma(db, "auto_vacuum", 0)? != INCREMENTAL {
            self.rewrite(db, free)?;
        } else if free >= FEWEST_GIVEN_BACK {
            self.chore(|| db.query(&format!("PRAGMA incremental_vacuum({step})"), &[], &mut |_| Ok(())))?;
            return Ok(true);
        }
        self.fold(db, "TRUNCATE").ok();
        Ok(false)
    }

    /// Rewrites a store of the first release so that it can shrink in steps, once the disk has room for its rows.
    fn rewrite(&mut self, db: &mut dyn Database, free_pages: u64) -> Result<()> {
        let used_pages = pragma(db, "page_count", 0)? - free_pages;
        let bytes = used_pages * PAGE_BYTES;
        let is_worth_it = bytes <= LIGHTLY_REWRITTEN_BYTES || free_pages >= used_pages || self.shortage.is_some();
        if is_worth_it && bytes + bytes / 16 <= self.reserve.room()? {
            db.execute("PRAGMA auto_vacuum = INCREMENTAL", &[])?;
            self.write(|| db.execute("VACUUM", &[]))?;
        }
        Ok(())
    }
}

/// A column of a pragma's first row.
fn pragma(db: &mut dyn Database, text: &str, column: usize) -> Result<u64> {
    db.first(&format!("PRAGMA {text}"), &[], |row| row.integer(column))?.context("a pragma gave no row")
}

/// SQLite reports a quota, or a limit on a file's size, as it does any error of the disk.
pub(super) fn lacks_room(error: &Error) -> bool {
    let code = error.downcast_ref::<rusqlite::Error>().and_then(rusqlite::Error::sqlite_error_code);
    matches!(code, Some(ErrorCode::DiskFull | ErrorCode::SystemIoFailure))
}
