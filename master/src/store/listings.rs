//! The queries behind listings.

use std::{
    collections::{HashMap, hash_map::Entry},
    ops::Range,
};

use allot_common::{
    ids::JobId,
    states::{JobState, Outcome},
    units::Moment,
    view::{AttemptView, AuditView, JobView, cpu_seconds},
    wire::worker::Consumption,
};
use allot_core::record::NodeRecord;
use anyhow::{Context, Result};

use super::{
    database::{Database, Row, params},
    load::{job_ids, outcome},
    members,
};

pub(super) const JOB: &str =
    "SELECT id, name, account, state, priority, submitted_at, submitted_by, finished_at, counts FROM jobs";

/// A job as of its last checkpoint.
pub(crate) fn job(db: &mut dyn Database, id: JobId) -> Result<Option<JobView>> {
    db.first(&format!("{JOB} WHERE id = $1"), params![id.0], job_view)
}

pub(super) fn job_view(row: Row) -> Result<JobView> {
    Ok(JobView {
        id: JobId(row.integer(0)?),
        name: row.string(1)?,
        account: row.string(2)?,
        state: row.named(3, JobState::from_name)?,
        priority: row.integer(4)?,
        submitted_at: moment(row, 5)?,
        submitted_by: row.string(6)?,
        finished_at: row.optional(7, moment)?,
        tasks: row.json(8)?,
    })
}

pub(crate) fn job_with_key(db: &mut dyn Database, account: &str, key: &str) -> Result<Option<JobId>> {
    Ok(job_ids(db, "SELECT id FROM jobs WHERE account = $1 AND submit_key = $2", params![account, key])?.pop())
}

pub(crate) fn finished_before(db: &mut dyn Database, at_ms: u64) -> Result<Vec<JobId>> {
    job_ids(db, "SELECT id FROM jobs WHERE finished_at < $1", params![at_ms])
}

/// The attempts of some of a group's tasks, each with its task's position, in order. `names` keeps the names
/// of nodes from one call to the next.
pub(crate) fn attempts(
    db: &mut dyn Database,
    job: JobId,
    group_id: u32,
    tasks: Range<u32>,
    are_gangs: bool,
    names: &mut HashMap<u32, String>,
) -> Result<Vec<(u32, AttemptView)>> {
    let sql = "SELECT task, number, node, level, started_at, ended_at, outcome, exit_code, signal, message, \
               peak_mem, cpu_us FROM attempts WHERE job = $1 AND place = $2 AND task >= $3 AND task < $4 ORDER BY task, number";
    let rows = db.all(sql, params![job.0, group_id, tasks.start, tasks.end], |row| {
        let view = AttemptView {
            number: row.integer(1)?,
            node: String::new(),
            nodes: Vec::new(),
            level: row.optional(3, Row::integer)?,
            started_at: moment(row, 4)?,
            ended_at: row.optional(5, moment)?,
            outcome: outcome(row, 6)?,
            exit_code: row.optional(7, Row::integer)?,
            signal: row.optional(8, Row::integer)?,
            message: row.optional(9, Row::string)?,
            phase: None,
            stdout_file: None,
            stderr_file: None,
            peak_mem: row.optional(10, Row::integer)?,
            cpu_seconds: row.optional(11, Row::integer)?.map(cpu_seconds),
        };
        Ok((row.integer(0)?, row.integer(2)?, view))
    })?;
    let mut others = if are_gangs { members::other_nodes(db, job, group_id, &tasks)? } else { HashMap::new() };
    let mut name = |node| match names.entry(node) {
        Entry::Occupied(known) => Ok(known.get().clone()),
        Entry::Vacant(unknown) => node_name(db, node).map(|name| unknown.insert(name).clone()),
    };
    let named = rows.into_iter().map(|(position, node, view)| {
        let others = others.remove(&(position, view.number)).unwrap_or_default();
        let nodes = std::iter::once(node).chain(others).map(&mut name).collect::<Result<Vec<_>>>()?;
        Ok((position, AttemptView { node: nodes[0].clone(), nodes, ..view }))
    });
    named.collect()
}

/// An attempt that ran to an end of its own, and was measured.
pub(crate) struct Measured {
    pub(crate) group: u32,
    pub(crate) outcome: Outcome,
    pub(crate) ran_ms: u64,
    pub(crate) used: Consumption,
}

/// Those of a job, by group.
pub(crate) fn measured(db: &mut dyn Database, job: JobId) -> Result<Vec<Measured>> {
    let sql = "SELECT place, outcome, ended_at - started_at, peak_mem, cpu_us FROM attempts WHERE job = $1 AND peak_mem IS NOT NULL \
               AND outcome IN ('succeeded', 'failed', 'timed-out', 'out-of-memory') ORDER BY place";
    db.all(sql, params![job.0], |row| {
        let used = Consumption { peak_mem: row.integer(3)?, cpu_us: row.integer(4)? };
        let ran_ms = row.integer::<i64>(2)?.max(0) as u64;
        Ok(Measured { group: row.integer(0)?, outcome: row.named(1, Outcome::from_name)?, ran_ms, used })
    })
}

fn node_name(db: &mut dyn Database, node: u32) -> Result<String> {
    let record = db.first("SELECT record FROM nodes WHERE id = $1", params![node], |row| row.json::<NodeRecord>(0))?;
    Ok(record.context("an attempt is on a node that is not stored")?.name)
}

pub(crate) fn audit(db: &mut dyn Database, job: Option<JobId>, limit: u32) -> Result<Vec<AuditView>> {
    let sql = "SELECT at, token, job, action FROM audit WHERE coalesce(job, 0) = coalesce($1, job, 0) ORDER BY seq DESC LIMIT $2";
    db.all(sql, params![job.map(|job| job.0), limit], |row| {
        Ok(AuditView {
            at: moment(row, 0)?,
            by: row.string(1)?,
            job: row.optional(2, Row::integer)?.map(JobId),
            action: row.string(3)?,
        })
    })
}

fn moment(row: Row, column: usize) -> Result<Moment> {
    row.integer(column).map(|ms| Moment { ms })
}

pub(crate) fn attempt_count(db: &mut dyn Database, job: JobId, group_id: u32, task: u32) -> Result<u32> {
    let sql = "SELECT count(*) FROM attempts WHERE job = $1 AND place = $2 AND task = $3";
    Ok(db.first(sql, params![job.0, group_id, task], |row| row.integer(0))?.unwrap_or(0))
}

/// The date of the last thing that a user did.
pub(crate) fn last_action_ms(db: &mut dyn Database) -> Result<Option<u64>> {
    db.first("SELECT at FROM audit ORDER BY seq DESC LIMIT 1", &[], |row| row.integer(0))
}
