//! The tasks that are queued on nodes, and the attempt numbers that lost ones have spent.

use allot_common::ids::{JobId, NodeId};
use allot_core::record::{Spent, StoredJob, Successors};
use anyhow::Result;

use super::database::{Database, Row, params};

pub(super) fn save(db: &mut dyn Database, node: NodeId, successors: Option<&Successors>) -> Result<()> {
    let Some(successors) = successors else {
        return db.execute("DELETE FROM successors WHERE node = $1", params![node.0]);
    };
    let sql = "INSERT INTO successors VALUES ($1, $2) ON CONFLICT (node) DO UPDATE SET record = excluded.record";
    db.execute(sql, params![node.0, &serde_json::to_string(successors)?])
}

pub(super) fn spend(db: &mut dyn Database, job: JobId, Spent { group, positions, number }: &Spent) -> Result<()> {
    let sql = "INSERT INTO spent VALUES ($1, $2, $3, $4, $5)";
    db.execute(sql, params![job.0, *group, positions.start, positions.end, *number])
}

/// Gives each of these jobs, which are in order, its own.
pub(super) fn load(db: &mut dyn Database, jobs: &mut [StoredJob]) -> Result<()> {
    let place = |jobs: &[StoredJob], id| jobs.binary_search_by_key(&id, |job| job.id).ok();
    let queued = |row: Row| Ok((NodeId(row.integer(0)?), row.json::<Successors>(1)?));
    for (node, successors) in db.all("SELECT node, record FROM successors ORDER BY node", &[], queued)? {
        if let Some(at) = place(jobs, successors.job) {
            jobs[at].successors.push((node, successors));
        }
    }
    let sql = "SELECT job, place, first_task, end_task, number FROM spent ORDER BY job, place, first_task, number";
    db.query(sql, &[], &mut |row| {
        if let Some(at) = place(jobs, JobId(row.integer(0)?)) {
            let positions = row.integer(2)?..row.integer(3)?;
            jobs[at].spent.push(Spent { group: row.integer(1)?, positions, number: row.integer(4)? });
        }
        Ok(())
    })
}
