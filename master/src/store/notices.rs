//! The notices of jobs' ends that are still to be delivered. Each holds all that it tells, and so outlives its job.

use allot_common::{ids::JobId, view::JobView};
use anyhow::{Context, Result};

use super::{
    database::{Database, params},
    listings,
};

/// One end of one job, for one hook.
#[derive(Clone)]
pub(crate) struct Notice {
    pub(crate) hook: String,
    /// The job as it ended.
    pub(crate) job: JobView,
    pub(crate) tries: u32,
    /// The date of the next one.
    pub(crate) due_ms: u64,
}

/// Follows the checkpoint that ends the job, in the same commit.
pub(super) fn insert(db: &mut dyn Database, id: JobId, hooks: &[String]) -> Result<()> {
    let job = listings::job(db, id)?.context("a job that has ended is not stored")?;
    let (sql, json) =
        ("INSERT INTO notices VALUES ($1, $2, $3, $4, 0, 0) ON CONFLICT DO NOTHING", serde_json::to_string(&job)?);
    hooks.iter().try_for_each(|hook| db.execute(sql, params![hook, id.0, job.finished_at.map_or(0, |at| at.ms), &json]))
}

/// Notes a try that failed, or that there are to be no more.
pub(super) fn update(db: &mut dyn Database, notice: &Notice, is_over: bool) -> Result<()> {
    let (Notice { hook, job, tries, due_ms }, ended_ms) = (notice, notice.job.finished_at.map_or(0, |at| at.ms));
    if is_over {
        return db.execute(
            "DELETE FROM notices WHERE hook = $1 AND job = $2 AND ended_at = $3",
            params![hook, job.id.0, ended_ms],
        );
    }
    let sql = "UPDATE notices SET tries = $1, due_at = $2 WHERE hook = $3 AND job = $4 AND ended_at = $5";
    db.execute(sql, params![*tries, *due_ms, hook, job.id.0, ended_ms])
}

/// The one that is due first, for each hook.
pub(crate) fn next(db: &mut dyn Database) -> Result<Vec<Notice>> {
    let sql = "SELECT hook, body, tries, due_at FROM notices WHERE hook > $1 ORDER BY hook, due_at, job LIMIT 1";
    let mut found = Vec::<Notice>::new();
    while let Some(notice) = db.first(sql, params![found.last().map_or("", |last| &last.hook)], |row| {
        Ok(Notice { hook: row.string(0)?, job: row.json(1)?, tries: row.integer(2)?, due_ms: row.integer(3)? })
    })? {
        found.push(notice);
    }
    Ok(found)
}
