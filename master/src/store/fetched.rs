//! Which chunks each job refers to, and the listings of what attempts have left. The bytes are in the depot.

use std::ops::Range;

use allot_common::{
    files::{Content, Hash, TaskFiles},
    ids::{AttemptId, JobId},
    limits::MAX_RESULTS,
    plan::Plan,
    refuse,
    states::Outcome,
    wire::files::ResultFilter,
};
use anyhow::Result;

use super::database::{Database, params};

/// A job that has been forgotten meanwhile gets no rows.
pub(super) fn refer(db: &mut dyn Database, job: JobId, chunks: &[Hash]) -> Result<()> {
    let sql = "INSERT INTO job_chunks SELECT id, $2 FROM jobs WHERE id = $1 ON CONFLICT DO NOTHING";
    chunks.iter().try_for_each(|hash| db.execute(sql, params![job.0, &hash.to_string()]))
}

pub(super) fn insert(db: &mut dyn Database, id: AttemptId, rank: u32, listing: &Content) -> Result<()> {
    let sql = "INSERT INTO fetched SELECT id, $2, $3, $4, $5, $6 FROM jobs WHERE id = $1 ON CONFLICT DO NOTHING";
    db.execute(sql, params![id.job.0, id.group, id.position, id.number, rank, &serde_json::to_string(listing)?])
}

/// Deletes at most so many rows of a forgotten job, and says how many it did.
pub(super) fn purge(db: &mut dyn Database, job: u64, most: u32) -> Result<u32> {
    let sql = "DELETE FROM job_chunks WHERE job = $1 AND hash IN \
               (SELECT hash FROM job_chunks WHERE job = $1 LIMIT $2) RETURNING job";
    let chunks = db.all(sql, params![job, most], |_| Ok(()))?.len() as u32;
    let sql = "DELETE FROM fetched WHERE (job, place, task, number, rank) IN \
               (SELECT job, place, task, number, rank FROM fetched WHERE job = $1 LIMIT $2) RETURNING job";
    Ok(chunks + db.all(sql, params![job, most - chunks], |_| Ok(()))?.len() as u32)
}

pub(crate) fn refers(db: &mut dyn Database, job: JobId, hash: Hash) -> Result<bool> {
    let sql = "SELECT job FROM job_chunks WHERE job = $1 AND hash = $2";
    Ok(db.first(sql, params![job.0, &hash.to_string()], |_| Ok(()))?.is_some())
}

/// The accounts whose jobs refer to a chunk.
pub(crate) fn keepers(db: &mut dyn Database, hash: Hash) -> Result<Vec<String>> {
    let sql = "SELECT DISTINCT j.account FROM job_chunks c JOIN jobs j ON j.id = c.job WHERE c.hash = $1";
    db.all(sql, params![&hash.to_string()], |row| row.string(0))
}

/// Shows every reference to `visit`, with its job's account.
pub(crate) fn references(db: &mut dyn Database, mut visit: impl FnMut(JobId, &str, Hash) -> Result<()>) -> Result<()> {
    let sql = "SELECT c.job, j.account, c.hash FROM job_chunks c JOIN jobs j ON j.id = c.job ORDER BY c.job";
    db.query(sql, &[], &mut |row| visit(JobId(row.integer(0)?), row.text(1)?, row.text(2)?.parse()?))
}

/// Adds what some tasks of a group have left: that of each one's latest attempt that the filter counts.
pub(crate) fn results(
    db: &mut dyn Database,
    (job, plan): (JobId, &Plan),
    (group_id, positions): (u32, Range<u32>),
    filter: &ResultFilter,
    found: &mut Vec<TaskFiles>,
) -> Result<()> {
    let sql = "SELECT task, number, rank, listing FROM fetched JOIN attempts USING (job, place, task, number) \
               WHERE job = $1 AND place = $2 AND task >= $3 AND task < $4 AND (outcome = 'succeeded' OR outcome = $5) \
               ORDER BY task, number DESC, rank";
    let (group, other) =
        (&plan.groups[group_id as usize], if filter.failed { Outcome::Failed } else { Outcome::Succeeded });
    let mut latest = None;
    db.query(sql, params![job.0, group_id, positions.start, positions.end, other.name()], &mut |row| {
        let (position, attempt) = (row.integer(0)?, row.integer(1)?);
        if filter.attempt.is_some_and(|number| number != attempt) {
            return Ok(());
        }
        latest = latest.filter(|(task, _)| *task == position).or(Some((position, attempt)));
        if found.len() == MAX_RESULTS {
            refuse!("that is past the limit of 500,000 tasks with files at once; select some with --group and --tasks");
        }
        if latest == Some((position, attempt)) {
            let (name, index) = (group.spec.name.clone(), group.layout.index(position));
            let rank = Some(row.integer(2)?).filter(|_| group.spec.needs.nodes.is_some());
            found.push(TaskFiles { job, group: name, index, attempt, rank, listing: row.json(3)? });
        }
        Ok(())
    })
}
