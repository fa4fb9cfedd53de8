//! Reading back what the ring needs: everything at a start, and a finished job when it is wanted again.

use std::sync::Arc;

use allot_common::{
    ids::{AttemptId, JobId, NodeId},
    plan::Plan,
    states::Outcome,
};
use allot_core::{
    gang::Membership,
    record::{Attempt, Checkpoint, Eviction, Ledger, Level, NodeRecord, Stored, StoredJob, Transfer},
    room::Room,
};
use anyhow::{Context, Result, ensure};

use super::{
    calls,
    database::{Database, Row, Value, params},
    members,
    schema::meta,
    successors,
};

pub(crate) fn everything(db: &mut dyn Database) -> Result<Stored> {
    let unfinished = job_ids(db, "SELECT id FROM jobs WHERE finished_at IS NULL ORDER BY id", &[])?;
    let recheck = "SELECT DISTINCT j.id FROM job_references r JOIN jobs j ON j.id = r.job JOIN jobs u ON u.id = r.upstream \
                   WHERE j.finished_at IS NOT NULL AND j.skipped > 0 AND (u.finished_at IS NULL OR u.revived = 1) ORDER BY j.id";
    let transfer = |row: Row| Ok(Transfer { id: row.integer(0)?, account: row.text(1)?.into(), amounts: row.json(2)? });
    let mut stored = Stored {
        last_job: last_job(db)?,
        jobs: unfinished
            .into_iter()
            .map(|id| job(db, id)?.with_context(|| format!("job {id} has no specification")))
            .collect::<Result<_>>()?,
        gangs: Default::default(),
        recheck: job_ids(db, recheck, &[])?,
        nodes: nodes(db)?,
        pools: db
            .all("SELECT name, record FROM pools", &[], |row| Ok((row.string(0)?, row.json(1)?)))?
            .into_iter()
            .collect(),
        ledgers: db
            .all("SELECT account, ledger, costs FROM ledgers LEFT JOIN costs USING (account)", &[], ledger)?
            .into_iter()
            .collect(),
        transfers: db.all("SELECT id, account, amounts FROM transfers ORDER BY id, account", &[], transfer)?,
        evictions: evictions(db)?,
    };
    for gang in stored.jobs.iter().flat_map(|job| &job.open).filter(|attempt| attempt.gang.is_some()) {
        stored.gangs.insert(gang.id, members::progress(db, gang.id)?);
    }
    successors::load(db, &mut stored.jobs)?;
    let mut open = stored.jobs.iter().flat_map(|job| &job.open);
    ensure!(
        open.all(|attempt| attempt.parts().all(|(node, _)| (node.0 as usize) < stored.nodes.len())),
        "an attempt is on a node that is not stored"
    );
    Ok(stored)
}

fn ledger(row: Row) -> Result<(String, Ledger)> {
    let ledger: Ledger = row.json(1)?;
    Ok((row.string(0)?, Ledger { costs: row.optional(2, Row::json)?.unwrap_or(ledger.costs), ..ledger }))
}

pub(super) fn last_job(db: &mut dyn Database) -> Result<u64> {
    let newest = db.first("SELECT coalesce(max(id), 0) FROM jobs", &[], |row| row.integer(0))?;
    Ok(meta(db, "last_job")?.map(|last| last.parse()).transpose()?.max(newest).unwrap_or(0))
}

pub(super) fn nodes(db: &mut dyn Database) -> Result<Vec<NodeRecord>> {
    db.all("SELECT record FROM nodes ORDER BY id", &[], |row| row.json(0))
}

pub(crate) fn plan(db: &mut dyn Database, id: JobId) -> Result<Option<Arc<Plan>>> {
    let plan = db
        .first("SELECT spec FROM specs WHERE job = $1", params![id.0], |row| Ok(Arc::new(Plan::stored(row.json(0)?)?)));
    match plan.with_context(|| format!("the specification of job {id}"))? {
        Some(plan) if plan.takes_calls() => calls::counted(db, id, plan).map(Some),
        plan => Ok(plan),
    }
}

/// When a job was submitted, and its last checkpoint.
pub(crate) fn checkpoint(db: &mut dyn Database, id: JobId) -> Result<Option<(u64, Option<Checkpoint>)>> {
    db.first("SELECT submitted_at, checkpoint FROM jobs WHERE id = $1", params![id.0], |row| {
        Ok((row.integer(0)?, row.optional(1, Row::json)?))
    })
}

pub(crate) fn job(db: &mut dyn Database, id: JobId) -> Result<Option<StoredJob>> {
    let (Some(plan), Some((submitted_ms, checkpoint))) = (plan(db, id)?, checkpoint(db, id)?) else { return Ok(None) };
    let (ended, open, successors, spent) = Default::default();
    let links = if plan.takes_calls() { calls::links(db, id)? } else { Vec::new() };
    let mut job = StoredJob { id, plan, submitted_ms, checkpoint, ended, open, successors, spent, links };
    let sql = "SELECT job, place, task, number, node, outcome, cpus, mem, gpus, level, paid, borrowed, ready_at, started_at, may_move \
               FROM attempts WHERE job = $1 ORDER BY place, task, number";
    db.query(sql, params![id.0], &mut |row| {
        let (id, node) = (attempt_id(row)?, NodeId(row.integer(4)?));
        let group = job.plan.groups.get(id.group as usize);
        ensure!(group.is_some_and(|group| id.position < group.layout.count()), "attempt {id} belongs to no task");
        let may_move = row.optional(14, Row::integer::<i64>)? == Some(1);
        match outcome(row, 5)? {
            Some(outcome) => job.ended.push((id, node, outcome, may_move)),
            None => job.open.push(Attempt {
                id,
                node,
                grant: Room {
                    cpus: row.integer(6)?,
                    mem: row.integer(7)?,
                    gpus: row.optional(8, Row::json)?.unwrap_or_default(),
                },
                level: row.optional(9, Row::integer)?.map_or(Level::FREE, Level),
                paid: row.integer(10)?,
                borrowed: row.integer::<i64>(11)? != 0,
                may_move,
                ready_ms: row.integer(12)?,
                started_ms: row.integer(13)?,
                gang: None,
            }),
        }
        Ok(())
    })?;
    for attempt in job.open.iter_mut().filter(|it| job.plan.groups[it.id.group as usize].spec.needs.nodes.is_some()) {
        let members = members::of(db, attempt.id)?;
        ensure!(!members.is_empty(), "gang {} has no members", attempt.id);
        attempt.gang = Some(Box::new(Membership { rank: 0, members }));
    }
    Ok(Some(job))
}

/// The finished jobs with skipped tasks that refer to this one.
pub(crate) fn skipped_after(db: &mut dyn Database, upstream: JobId) -> Result<Vec<JobId>> {
    let sql = "SELECT j.id FROM job_references r JOIN jobs j ON j.id = r.job WHERE r.upstream = $1 AND j.finished_at IS NOT NULL AND j.skipped > 0";
    job_ids(db, sql, params![upstream.0])
}

fn evictions(db: &mut dyn Database) -> Result<Vec<(Eviction, Option<Outcome>)>> {
    // An eviction can be committed without the start of its victim, which then never happened.
    let sql = "SELECT job, place, task, number, account, payer, e.level, CASE WHEN a.node IS NULL THEN 'lost' ELSE a.outcome END, cost \
               FROM evictions e LEFT JOIN attempts a USING (job, place, task, number) ORDER BY job, place, task, number";
    db.all(sql, &[], |row| {
        let payer = row.optional(5, Row::text)?.map(Into::into).zip(row.optional(6, Row::integer)?.map(Level));
        Ok((
            Eviction {
                attempt: attempt_id(row)?,
                account: row.text(4)?.into(),
                payer,
                cost: row.optional(8, Row::json)?,
            },
            outcome(row, 7)?,
        ))
    })
}

pub(super) fn job_ids(db: &mut dyn Database, sql: &str, parameters: &[Value]) -> Result<Vec<JobId>> {
    db.all(sql, parameters, |row| row.integer(0).map(JobId))
}

/// From the first four columns.
pub(super) fn attempt_id(row: Row) -> Result<AttemptId> {
    Ok(AttemptId {
        job: JobId(row.integer(0)?),
        group: row.integer(1)?,
        position: row.integer(2)?,
        number: row.integer(3)?,
    })
}

pub(super) fn outcome(row: Row, column: usize) -> Result<Option<Outcome>> {
    row.optional(column, |row, column| row.named(column, Outcome::from_name))
}
