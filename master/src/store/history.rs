//! Reading a store for analysis, whether or not its master runs.

use std::{collections::HashMap, ops::Range};

use allot_common::{config::PolicyName, ids::JobId, refuse, spec::JobSpec, states::JobState, units::Milli};
use allot_core::history::{AccountSample, History, PastAttempt, PastJob, PastNode};
use anyhow::{Result, ensure};

use super::{
    Store,
    database::{Database, Row},
    load::{nodes, outcome},
    place::Place,
    schema,
};

/// Everything that has happened in a store, less the jobs that were forgotten.
pub fn read_history(place: impl Into<Place>) -> Result<History> {
    read(place.into(), |db| {
        let samples = "SELECT account, at, balances FROM samples ORDER BY at";
        Ok(History {
            nodes: nodes(db)?.into_iter().map(|node| PastNode { name: node.name, cpus: node.offer.cpus }).collect(),
            jobs: db.all(
                "SELECT id, account, policy, submitted_at, finished_at, state FROM jobs ORDER BY id",
                &[],
                past_job,
            )?,
            attempts: db.all(
                "SELECT job, place, task, node, cpus, ready_at, started_at, ended_at, outcome FROM attempts \
                 WHERE job IN (SELECT id FROM jobs) ORDER BY job, place, task, number",
                &[],
                past_attempt,
            )?,
            members: other_members(db)?,
            pauses: pauses(db)?,
            samples: db.all(samples, &[], |row| {
                Ok(AccountSample { account: row.string(0)?, at_ms: row.integer(1)?, balance: row.json(2)? })
            })?,
        })
    })
}

/// The specifications of those jobs, in id order.
pub fn read_jobs(place: impl Into<Place>) -> Result<Vec<(JobId, JobSpec)>> {
    read(place.into(), |db| {
        db.all("SELECT job, spec FROM specs ORDER BY job", &[], |row| Ok((JobId(row.integer(0)?), row.json(1)?)))
    })
}

pub(crate) fn read<T>(place: Place, read: impl FnOnce(&mut dyn Database) -> Result<T>) -> Result<T> {
    if let Place::File(path) = &place
        && !path.exists()
    {
        let dir = path.parent().unwrap_or(path);
        refuse!("{} holds no store; name the state folder of a master that has run", dir.display());
    }
    let checked = |db: &mut dyn Database| {
        ensure!(schema::exists(db)?, "no master has run on it");
        schema::version(db)?;
        read(db)
    };
    let store = Store::new(place, None);
    Ok(store.reader().and_then(|mut db| db.transaction(checked)).map_err(|error| store.place.unusable(&error))?)
}

fn other_members(db: &mut dyn Database) -> Result<Vec<PastAttempt>> {
    let sql = "SELECT job, place, task, m.node, m.cpus, ready_at, started_at, ended_at, a.outcome \
               FROM members m JOIN attempts a USING (job, place, task, number) \
               WHERE rank > 0 AND job IN (SELECT id FROM jobs) ORDER BY job, place, task, number, rank";
    // A store from before there were gangs is read as it is.
    if db.tables()?.iter().any(|table| table == "members") { db.all(sql, &[], past_attempt) } else { Ok(Vec::new()) }
}

/// The audit record knows when jobs were paused and resumed.
fn pauses(db: &mut dyn Database) -> Result<Vec<(JobId, Range<u64>)>> {
    let sql = "SELECT job, at, action FROM audit WHERE action IN ('pause', 'resume') ORDER BY seq";
    let (mut paused, mut pauses) = (HashMap::new(), Vec::new());
    db.query(sql, &[], &mut |row| {
        let (job, at_ms) = (JobId(row.integer(0)?), row.integer(1)?);
        if row.text(2)? == "pause" {
            paused.entry(job).or_insert(at_ms);
        } else {
            pauses.extend(paused.remove(&job).map(|from_ms| (job, from_ms..at_ms)));
        }
        Ok(())
    })?;
    Ok(pauses)
}

fn past_job(row: Row) -> Result<PastJob> {
    Ok(PastJob {
        id: JobId(row.integer(0)?),
        account: row.string(1)?,
        policy: row.named(2, PolicyName::from_name)?,
        submitted_ms: row.integer(3)?,
        finished_ms: row.optional(4, Row::integer)?,
        cancelled: row.named(5, JobState::from_name)? == JobState::Cancelled,
    })
}

fn past_attempt(row: Row) -> Result<PastAttempt> {
    Ok(PastAttempt {
        job: JobId(row.integer(0)?),
        group: row.integer(1)?,
        position: row.integer(2)?,
        node: row.integer(3)?,
        cpus: Milli(row.integer(4)?),
        ready_ms: row.integer(5)?,
        started_ms: row.integer(6)?,
        end: row.optional(7, Row::integer)?.zip(outcome(row, 8)?),
    })
}
