//! The mark: a small file beside a SQLite store that says how far the store has come.
//!
//! SQLite takes a damaged write-ahead log for one that a crash cut short, and drops the rest without a word. So the
//! store counts its commits, and the count is copied here after each. That needs no sync: a mark may lag behind its
//! store, but is never ahead of one that is whole.

use std::{
    fs::{self, File},
    io::ErrorKind,
    os::unix::fs::FileExt,
    path::Path,
};

use anyhow::{Context, Result};

use super::{
    database::Database,
    files::{beside, open_private},
    load::last_job,
    schema::{self, meta, set_meta},
};

const SUFFIX: &str = "-mark";
/// The row of `meta` that has the count.
pub(super) const COMMITS: &str = "commits";

/// How far a store has come.
#[derive(Clone, Copy, Default)]
pub(super) struct Watermark {
    pub(super) commits: u64,
    pub(super) last_job: u64,
}

/// What a store lacks, although a master acknowledged it.
#[derive(Debug, thiserror::Error)]
#[error(
    "commits are missing from it ({commits} of them, and {jobs} of the jobs submitted), so its write-ahead log was \
     damaged or deleted, or the file was deleted or replaced by an older one"
)]
pub struct Loss {
    /// The number of commits.
    pub commits: u64,
    /// The number of jobs that they accepted.
    pub jobs: u64,
}

impl Watermark {
    /// The one beside a store. A power cut can leave it unreadable, which says no more than none.
    pub(super) fn beside(store: &Path) -> Result<Self> {
        let path = beside(store, SUFFIX);
        let bytes = match fs::read(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => Vec::new(),
            read => read.with_context(|| format!("cannot read {}", path.display()))?,
        };
        let parse = || {
            let (commits, last_job) = str::from_utf8(&bytes).ok()?.lines().next()?.split_once(' ')?;
            Some(Self { commits: commits.parse().ok()?, last_job: last_job.parse().ok()? })
        };
        Ok(parse().unwrap_or_default())
    }

    /// The one that a store's contents would make.
    pub(super) fn of(db: &mut dyn Database) -> Result<Self> {
        if !schema::exists(db)? {
            return Ok(Self::default());
        }
        let commits = meta(db, COMMITS)?.map_or(Ok(0), |commits| commits.parse()).context("it is damaged")?;
        Ok(Self { commits, last_job: last_job(db)? })
    }

    /// Fails if a store that has come as far as `found` falls short of this.
    pub(super) fn check(self, found: Self) -> Result<(), Loss> {
        match self.commits.saturating_sub(found.commits) {
            0 => Ok(()),
            commits => Err(Loss { commits, jobs: self.last_job.saturating_sub(found.last_job) }),
        }
    }

    /// Has a store that falls short go on from here, so that no job's id is given twice.
    pub(super) fn impose(self, db: &mut dyn Database) -> Result<()> {
        db.transaction(|db| {
            let last_job = last_job(db)?.max(self.last_job);
            set_meta(db, "last_job", &last_job.to_string())?;
            set_meta(db, COMMITS, &self.commits.to_string())
        })
    }
}

pub(super) struct WatermarkFile(File);

impl WatermarkFile {
    pub(super) fn open(store: &Path) -> Result<Self> {
        Ok(Self(open_private(&beside(store, SUFFIX))?))
    }

    /// Its length is fixed, so that it needs no further room. If it fails the mark lags, which harms no store.
    pub(super) fn write(&self, mark: Watermark) {
        let line = format!("{:020} {:020}\n", mark.commits, mark.last_job);
        self.0.write_all_at(line.as_bytes(), 0).ok();
    }
}
