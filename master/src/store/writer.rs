//! The store's one writer: its commits, and the chores between them.

use allot_core::record::Record;
use anyhow::Result;

use super::{
    database::Database,
    disk::Disk,
    mark::{COMMITS, Watermark, WatermarkFile},
    place::Place,
    write::{Write, commit},
};

pub(crate) struct StoreWriter {
    pub(crate) db: Box<dyn Database>,
    /// Whether forgotten jobs may still have rows.
    is_purging: bool,
    local: Option<Local>,
}

/// What a store in a file needs, and a server sees to itself.
struct Local {
    disk: Disk,
    mark: Watermark,
    mark_file: WatermarkFile,
}

impl StoreWriter {
    pub(crate) fn open(place: &Place, connect: impl FnOnce() -> Result<Box<dyn Database>>) -> Result<Self> {
        let Place::File(path) = place else { return Ok(Self { db: connect()?, is_purging: true, local: None }) };
        let (disk, mut db) = (Disk::open(path)?, connect()?);
        let local = Local { disk, mark: Watermark::of(&mut *db)?, mark_file: WatermarkFile::open(path)? };
        local.mark_file.write(local.mark);
        Ok(Self { db, is_purging: true, local: Some(local) })
    }

    /// Ends the writes of a start, which go straight to the connection.
    pub(crate) fn settle(&mut self) -> Result<()> {
        self.local.as_mut().map_or(Ok(()), |local| local.disk.settle(&mut *self.db))?;
        self.tidy();
        Ok(())
    }

    /// Commits some writes as one transaction. They are left as they were.
    pub(crate) fn commit(&mut self, writes: &mut Vec<Write>) -> Result<()> {
        let (db, is_purging) = (&mut *self.db, self.is_purging);
        if writes.is_empty() && !is_purging {
            return Ok(());
        }
        let Some(Local { disk, mark, mark_file }) = &mut self.local else {
            return commit(db, writes, is_purging).map(|more| self.is_purging = more);
        };
        let (count, next) = (writes.len(), advanced(*mark, writes));
        writes.extend(next.map(|next| Write::Meta(COMMITS, next.commits.to_string())));
        let committed = disk.write(|| commit(db, writes, is_purging));
        writes.truncate(count);
        self.is_purging = committed?;
        disk.may_shrink |= is_purging || writes.iter().any(|write| matches!(write, Write::Record(Record::Forget(_))));
        if let Some(next) = next {
            mark_file.write(next);
            *mark = next;
        }
        Ok(())
    }

    /// Does a step of the chores. It follows every commit, even one that failed.
    pub(crate) fn tidy(&mut self) {
        if let Some(local) = &mut self.local {
            local.disk.tidy(&mut *self.db, self.is_purging);
        }
    }

    /// Whether it should commit again at once, even with nothing to write.
    pub(crate) fn has_chores(&self) -> bool {
        self.is_purging || self.local.as_ref().is_some_and(|local| local.disk.may_shrink)
    }

    /// Why its disk counts as full, if it does. Small commits may still succeed.
    pub(crate) fn shortage(&self) -> Option<&str> {
        self.local.as_ref()?.disk.shortage.as_deref()
    }

    /// How much output one commit should hold at most.
    pub(crate) fn output_bytes(&self) -> usize {
        self.local.as_ref().map_or(usize::MAX, |local| local.disk.step_bytes() as usize)
    }
}

/// The mark after some writes, unless nobody was promised anything by them.
fn advanced(mark: Watermark, writes: &[Write]) -> Option<Watermark> {
    let is_routine =
        |write: &Write| matches!(write, Write::Record(Record::Ledger(..)) | Write::Prune { .. } | Write::Meta(..));
    let job = |write: &Write| if let Write::Record(Record::Job(job)) = write { Some(job.id.0) } else { None };
    let last_job = writes.iter().filter_map(job).fold(mark.last_job, u64::max);
    (!writes.iter().all(is_routine)).then_some(Watermark { commits: mark.commits + 1, last_job })
}
