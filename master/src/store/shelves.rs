//! The index of old jobs: one row sums up a *shelf* of finished jobs with neighbouring ids, so that a search reads only
//! the shelves that could match. Submits and attempts pay nothing for it.
//!
//! A shelf gets an empty row first, is then read, and the row is filled last. A job that is revived or forgotten
//! deletes its shelf's row, so what was read before that is never stored. Jobs without a filled row are always read.

use std::{collections::BTreeSet, ops::Range};

use allot_common::{ids::JobId, view::SpendingView};
use anyhow::Result;

use super::{
    database::{Database, params},
    spending,
};

/// How many ids a shelf has. It is part of the store's format.
pub(super) const SHELF: u64 = 1024;

/// What the jobs on a shelf have between them.
pub(crate) struct Summary {
    shelf: u64,
    /// The first and the last submit, the first start and the last end.
    times_ms: [u64; 4],
    /// States, accounts, users, nodes and names.
    texts: [String; 5],
    spending: Vec<SpendingView>,
}

pub(super) fn jobs_on(shelf: u64) -> Range<u64> {
    shelf * SHELF..(shelf + 1) * SHELF
}

/// The shelves whose rows are not filled, and whose jobs have all come and finished. The newest is first.
pub(crate) fn due(db: &mut dyn Database) -> Result<Vec<u64>> {
    let mut shelves = |sql: &str| db.all(sql, &[], |row| row.integer::<u64>(0));
    let [first, last] =
        ["min", "max"].map(|end| shelves(&format!("SELECT coalesce({end}(id), 0) / {SHELF} FROM jobs")));
    let mut due = BTreeSet::from_iter(first?.pop().unwrap_or(0)..last?.pop().unwrap_or(0));
    shelves("SELECT id FROM shelves WHERE states IS NOT NULL")?.iter().for_each(|shelf| _ = due.remove(shelf));
    let due = due.into_iter().rev().map(|shelf| Ok(is_finished(db, shelf)?.then_some(shelf)));
    due.filter_map(Result::transpose).collect()
}

fn is_finished(db: &mut dyn Database, shelf: u64) -> Result<bool> {
    let (sql, ids) = ("SELECT 1 FROM jobs WHERE finished_at IS NULL AND id >= $1 AND id < $2 LIMIT 1", jobs_on(shelf));
    Ok(db.first(sql, params![ids.start, ids.end], |_| Ok(()))?.is_none())
}

/// Gives shelves their empty rows, and drops the rows of those before the oldest job.
pub(super) fn claim(db: &mut dyn Database, shelves: &[u64]) -> Result<()> {
    db.execute(&format!("DELETE FROM shelves WHERE id < (SELECT min(id) FROM jobs) / {SHELF}"), &[])?;
    let sql = "INSERT INTO shelves (id) VALUES ($1) ON CONFLICT DO NOTHING";
    shelves.iter().try_for_each(|shelf| db.execute(sql, params![*shelf]))
}

/// Reads a shelf, unless one of its jobs has come back.
pub(crate) fn summary(db: &mut dyn Database, shelf: u64) -> Result<Option<Summary>> {
    if !is_finished(db, shelf)? {
        return Ok(None);
    }
    let ids = jobs_on(shelf);
    let (mut values, mut times_ms) = (<[BTreeSet<String>; 5]>::default(), [u64::MAX, 0, u64::MAX, 0]);
    let sql = "SELECT state, account, submitted_by, name, submitted_at FROM jobs WHERE id >= $1 AND id < $2";
    db.query(sql, params![ids.start, ids.end], &mut |row| {
        for (column, kind) in [0, 1, 2, 4].into_iter().enumerate() {
            values[kind].insert(row.string(column)?);
        }
        (times_ms[0], times_ms[1]) = (times_ms[0].min(row.integer(4)?), times_ms[1].max(row.integer(4)?));
        Ok(())
    })?;
    let sql = "SELECT node, min(started_at), coalesce(max(ended_at), 0) FROM attempts WHERE job >= $1 AND job < $2 GROUP BY node";
    db.query(sql, params![ids.start, ids.end], &mut |row| {
        values[3].insert(row.integer::<u32>(0)?.to_string());
        (times_ms[2], times_ms[3]) = (times_ms[2].min(row.integer(1)?), times_ms[3].max(row.integer(2)?));
        Ok(())
    })?;
    let sql = "SELECT DISTINCT node FROM members WHERE job >= $1 AND job < $2";
    values[3].extend(db.all(sql, params![ids.start, ids.end], |row| Ok(row.integer::<u32>(0)?.to_string()))?);
    let spending = spending::of_jobs(db, ids, &(0..times_ms[3] + 1), false)?;
    let texts = values.map(|values| values.iter().fold("\n".into(), |text: String, value| text + value + "\n"));
    Ok(Some(Summary { shelf, times_ms, texts, spending }))
}

/// Fills a shelf's row, if it is still there.
pub(super) fn fill(db: &mut dyn Database, summary: &Summary) -> Result<()> {
    let sql = "UPDATE shelves SET first_submit = $2, last_submit = $3, first_start = $4, last_end = $5, states = $6, \
               accounts = $7, users = $8, nodes = $9, names = $10, spending = $11 WHERE id = $1";
    let spending = serde_json::to_string(&summary.spending)?;
    let times = [summary.shelf].into_iter().chain(summary.times_ms).map(Into::into);
    db.execute(sql, &Vec::from_iter(times.chain(summary.texts.iter().chain([&spending]).map(Into::into))))
}

/// Drops what is known of a job's shelf.
pub(super) fn disturb(db: &mut dyn Database, job: JobId) -> Result<()> {
    db.execute("DELETE FROM shelves WHERE id = $1", params![job.0 / SHELF])
}
