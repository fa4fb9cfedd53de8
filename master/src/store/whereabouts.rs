//! Where an attempt runs or ran, for those who reach into it or act in its name.

use allot_common::ids::{AttemptId, JobId, NodeId};
use anyhow::Result;

use super::{
    database::{Database, params},
    members,
};

/// A task's attempt that has not ended, if it has one.
pub(crate) fn running(db: &mut dyn Database, job: JobId, group: u32, position: u32) -> Result<Option<AttemptId>> {
    let sql = "SELECT number FROM attempts WHERE job = $1 AND place = $2 AND task = $3 AND outcome IS NULL";
    let number = db.first(sql, params![job.0, group, position], |row| row.integer(0))?;
    Ok(number.map(|number| AttemptId { job, group, position, number }))
}

/// The node of an attempt's member with this rank, if there is such a member.
pub(crate) fn node_of_rank(db: &mut dyn Database, attempt: AttemptId, rank: u32) -> Result<Option<NodeId>> {
    let AttemptId { job, group, position, number } = attempt;
    if rank > 0 {
        return Ok(members::of(db, attempt)?.get(rank as usize).map(|member| member.node));
    }
    let sql = "SELECT node FROM attempts WHERE job = $1 AND place = $2 AND task = $3 AND number = $4";
    db.first(sql, params![job.0, group, position, number], |row| row.integer(0).map(NodeId))
}
