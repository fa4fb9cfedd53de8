//! What each record does to the tables.

use std::ops::RangeInclusive;

use allot_common::{
    files::{Content, Hash},
    ids::{AttemptId, JobId},
    states::{Counts, JobState},
    view::AuditView,
};
use allot_core::record::{Checkpoint, Ledger, NewJob, Record, Summary, Transfer, Usage};
use anyhow::Result;
use serde_json::to_string as json;

use super::{
    attempts, calls,
    database::{Database, params},
    fetched,
    load::last_job,
    members,
    notices::{self, Notice},
    output,
    schema::set_meta,
    shelves, successors,
    tokens::{self, StoredToken},
};

pub(super) const USAGE_BUCKET_MS: u64 = 60_000;
const SAMPLE_BUCKET_MS: u64 = 2000;
/// Rows of a forgotten job that one commit deletes, so that a large job delays no commit by much.
const PURGED_ATTEMPTS: u32 = 5000;
const PURGED_OUTPUT: u32 = 200;

/// One change to the store.
pub(crate) enum Write {
    /// From the ring.
    Record(Record),
    Audit(AuditView),
    Token(StoredToken),
    Revoke(String),
    /// A notice was tried; and whether that was the last time.
    Tried(Box<Notice>, bool),
    /// A job comes to refer to these chunks.
    Refer(JobId, Vec<Hash>),
    /// The listing of what an attempt's member of this rank has left.
    Fetched(AttemptId, u32, Content),
    /// These shelves are about to be read.
    Shelving(Vec<u64>),
    Shelved(Box<shelves::Summary>),
    /// Set a row of `meta`.
    Meta(&'static str, String),
    /// Delete the samples from before one date, and the usage and audit entries from before another.
    Prune {
        samples_ms: u64,
        accounting_ms: u64,
    },
    /// The clock was set: move those dates of unfinished jobs that it had given.
    Redate {
        given_ms: RangeInclusive<u64>,
        by_ms: i64,
    },
}

/// Commits some writes as one transaction. While `purging`, each commit also deletes a slice of forgotten jobs.
pub(crate) fn commit(db: &mut dyn Database, writes: &[Write], purging: bool) -> Result<bool> {
    db.transaction(|db| {
        // No other write touches attempts, so they can go last, in bulk.
        let (mut started, mut ended) = (Vec::new(), Vec::new());
        for write in writes {
            match write {
                Write::Record(Record::Started(attempt)) => started.push(attempt),
                Write::Record(Record::Ended(id, at_ms, ending)) => ended.push((*id, *at_ms, ending)),
                _ => apply(db, write)?,
            }
        }
        attempts::write(db, started, ended)?;
        let forgets = writes.iter().any(|write| matches!(write, Write::Record(Record::Forget(_))));
        if purging || forgets { purge(db) } else { Ok(false) }
    })
}

fn apply(db: &mut dyn Database, write: &Write) -> Result<()> {
    match write {
        Write::Record(record) => apply_record(db, record),
        Write::Audit(entry) => audit(db, entry.at.ms, &entry.by, entry.job, &entry.action),
        Write::Token(token) => tokens::insert(db, token),
        Write::Revoke(name) => db.execute("DELETE FROM tokens WHERE name = $1", params![name]),
        Write::Tried(notice, is_over) => notices::update(db, notice, *is_over),
        Write::Refer(job, chunks) => fetched::refer(db, *job, chunks),
        Write::Fetched(attempt, rank, listing) => fetched::insert(db, *attempt, *rank, listing),
        Write::Shelving(due) => shelves::claim(db, due),
        Write::Shelved(summary) => shelves::fill(db, summary),
        Write::Meta(name, value) => set_meta(db, name, value),
        Write::Prune { samples_ms, accounting_ms } => {
            // A row's date is the start of its bucket.
            db.execute("DELETE FROM samples WHERE at < $1", params![samples_ms.saturating_sub(SAMPLE_BUCKET_MS)])?;
            db.execute("DELETE FROM usage WHERE at < $1", params![accounting_ms.saturating_sub(USAGE_BUCKET_MS)])?;
            let sql = "DELETE FROM audit WHERE at < $1 AND seq IN (SELECT seq FROM audit ORDER BY seq LIMIT 10000)";
            db.execute(sql, params![*accounting_ms])
        }
        Write::Redate { given_ms, by_ms } => {
            let parameters = params![*given_ms.start(), *given_ms.end(), *by_ms];
            let sql = "UPDATE jobs SET submitted_at = submitted_at + $3 \
                       WHERE finished_at IS NULL AND submitted_at BETWEEN $1 AND $2 AND submitted_at + $3 >= 0";
            db.execute(sql, parameters)?;
            // A running attempt's end will be counted from its start, whichever master gave that.
            let sql = "UPDATE attempts SET ready_at = ready_at + $3, started_at = started_at + $3, ended_at = ended_at + $3 \
                       WHERE job IN (SELECT id FROM jobs WHERE finished_at IS NULL) \
                       AND (started_at >= $1 OR ended_at IS NULL) AND started_at <= $2 AND ready_at + $3 >= 0";
            db.execute(sql, parameters)
        }
    }
}

fn apply_record(db: &mut dyn Database, record: &Record) -> Result<()> {
    match record {
        Record::Job(job) => insert_job(db, job),
        Record::Calls(id, new) => calls::insert(db, *id, new),
        Record::Value(attempt, value) => calls::keep_result(db, *attempt, value),
        Record::Replan(id, plan) => {
            db.execute("UPDATE specs SET spec = $2 WHERE job = $1", params![id.0, &json(&plan.to_spec())?])
        }
        Record::Checkpoint(id, saved, summary) => checkpoint(db, *id, saved, summary),
        Record::Notices(id, hooks) => notices::insert(db, *id, hooks),
        Record::Forget(id) => forget(db, *id),
        // `commit` writes these in bulk.
        Record::Started(_) | Record::Ended(..) => Ok(()),
        Record::Successors(node, queued) => successors::save(db, *node, queued.as_deref()),
        Record::Spent(job, spent) => successors::spend(db, *job, spent),
        Record::Gang(id, record) => members::apply(db, *id, record),
        Record::Output(rank, piece) => output::insert(db, *rank, piece),
        Record::Cut(attempt, rank, stream, from, to) => {
            output::cut(db, *attempt, output::channel(*rank, *stream), *from..*to)
        }
        Record::Node(id, node) => {
            let sql = "INSERT INTO nodes VALUES ($1, $2) ON CONFLICT (id) DO UPDATE SET record = excluded.record";
            db.execute(sql, params![id.0, &json(node)?])
        }
        Record::Pool(name, pool) => {
            let sql = "INSERT INTO pools VALUES ($1, $2) ON CONFLICT (name) DO UPDATE SET record = excluded.record";
            db.execute(sql, params![name, &json(pool)?])
        }
        Record::Ledger(account, saved, usage) => ledger(db, account, saved, usage),
        Record::Eviction(eviction) => {
            let (id, (payer, level)) =
                (eviction.attempt, eviction.payer.as_ref().map(|(payer, level)| (&**payer, level.0)).unzip());
            let sql = "INSERT INTO evictions VALUES ($1, $2, $3, $4, $5, $6, $7, $8)";
            let cost = eviction.cost.as_ref().map(json).transpose()?;
            db.execute(
                sql,
                params![id.job.0, id.group, id.position, id.number, &*eviction.account, payer, level, cost.as_ref()],
            )
        }
        Record::Settlement(attempt, transfers) => settle(db, *attempt, transfers),
    }
}

fn insert_job(db: &mut dyn Database, job: &NewJob) -> Result<()> {
    let (id, plan, by) = (job.id.0, &job.submission.plan, &job.submission.by);
    let counts =
        json(&Counts { blocked: plan.groups.iter().map(|group| group.layout.count()).sum(), ..Counts::default() })?;
    let (key, state) = (job.submission.key.as_ref(), JobState::Waiting.name());
    db.execute(
        "INSERT INTO jobs VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, NULL, 0, 0, $10, NULL)",
        params![
            id,
            &plan.name,
            &plan.account,
            job.policy.name(),
            job.submitted_ms,
            by,
            key,
            state,
            plan.priority,
            &counts
        ],
    )?;
    db.execute("INSERT INTO specs VALUES ($1, $2)", params![id, &json(&plan.to_spec())?])?;
    fetched::refer(db, job.id, &job.submission.chunks)?;
    for upstream in plan.upstream_jobs() {
        db.execute("INSERT INTO job_references VALUES ($1, $2)", params![upstream.0, id])?;
    }
    audit(db, job.submitted_ms, by, Some(job.id), "submit")
}

fn checkpoint(db: &mut dyn Database, id: JobId, checkpoint: &Checkpoint, summary: &Summary) -> Result<()> {
    if checkpoint.revived {
        shelves::disturb(db, id)?;
    }
    let sql = "UPDATE jobs SET state = $2, priority = $3, finished_at = $4, skipped = $5, revived = $6, counts = $7, checkpoint = $8 WHERE id = $1";
    let Summary { state, priority, finished_ms, counts } = *summary;
    db.execute(
        sql,
        params![
            id.0,
            state.name(),
            priority,
            finished_ms,
            counts.skipped,
            checkpoint.revived,
            &json(&counts)?,
            &json(checkpoint)?
        ],
    )
}

fn forget(db: &mut dyn Database, id: JobId) -> Result<()> {
    // The id must not be given again, even if this was the newest job.
    let last = last_job(db)?;
    set_meta(db, "last_job", &last.to_string())?;
    shelves::disturb(db, id)?;
    for sql in [
        "DELETE FROM jobs WHERE id = $1",
        "DELETE FROM specs WHERE job = $1",
        "DELETE FROM job_references WHERE job = $1",
        "DELETE FROM spent WHERE job = $1",
        "INSERT INTO purges VALUES ($1) ON CONFLICT DO NOTHING",
    ] {
        db.execute(sql, params![id.0])?;
    }
    Ok(())
}

/// Deletes a slice of what forgotten jobs left. Says whether there may be more.
fn purge(db: &mut dyn Database) -> Result<bool> {
    let jobs: Vec<u64> = db.all("SELECT job FROM purges LIMIT 100", &[], |row| row.integer(0))?;
    let (mut attempts, mut pieces) = (PURGED_ATTEMPTS, PURGED_OUTPUT);
    for job in &jobs {
        let sql = "DELETE FROM attempts WHERE (job, place, task, number) IN \
                   (SELECT job, place, task, number FROM attempts WHERE job = $1 LIMIT $2) RETURNING job";
        attempts -= db.all(sql, params![*job, attempts], |_| Ok(()))?.len() as u32;
        let sql = "DELETE FROM members WHERE (job, place, task, number, rank) IN \
                   (SELECT job, place, task, number, rank FROM members WHERE job = $1 LIMIT $2) RETURNING job";
        attempts -= db.all(sql, params![*job, attempts], |_| Ok(()))?.len() as u32;
        attempts -= fetched::purge(db, *job, attempts)?;
        attempts -= calls::purge(db, *job, attempts)?;
        let sql = "DELETE FROM output WHERE seq IN (SELECT seq FROM output WHERE job = $1 LIMIT $2) RETURNING job";
        pieces -= db.all(sql, params![*job, pieces], |_| Ok(()))?.len() as u32;
        if attempts == 0 || pieces == 0 {
            return Ok(true);
        }
        db.execute("DELETE FROM purges WHERE job = $1", params![*job])?;
    }
    Ok(jobs.len() == 100)
}

fn ledger(db: &mut dyn Database, account: &str, ledger: &Ledger, usage: &Usage) -> Result<()> {
    let sql = "INSERT INTO ledgers VALUES ($1, $2) ON CONFLICT (account) DO UPDATE SET ledger = excluded.ledger";
    db.execute(sql, params![account, &json(&Ledger { costs: Vec::new(), ..*ledger })?])?;
    if ledger.costs_age_ms == 0 {
        let sql = "INSERT INTO costs VALUES ($1, $2) ON CONFLICT (account) DO UPDATE SET costs = excluded.costs";
        db.execute(sql, params![account, &json(&ledger.costs)?])?;
    }
    db.execute("DELETE FROM transfers WHERE account = $1 AND id <= $2", params![account, ledger.last_transfer])?;
    let bucket = |width_ms: u64| ledger.at_ms / width_ms * width_ms;
    for ((cpus, gpus), level) in usage.iter().zip(0u8..).filter(|((cpus, _), _)| *cpus > 0) {
        let sql = "INSERT INTO usage VALUES ($1, $2, $3, $4, $5) \
                   ON CONFLICT (at, account, level) DO UPDATE SET cpus = usage.cpus + excluded.cpus, gpus = usage.gpus + excluded.gpus";
        db.execute(sql, params![bucket(USAGE_BUCKET_MS), account, level, *cpus, *gpus])?;
    }
    let balances = ledger.balance_seconds();
    if !balances.is_empty() {
        db.execute(
            "INSERT INTO samples VALUES ($1, $2, $3) ON CONFLICT DO NOTHING",
            params![bucket(SAMPLE_BUCKET_MS), account, &json(&balances)?],
        )?;
    }
    Ok(())
}

fn settle(db: &mut dyn Database, id: AttemptId, transfers: &[Transfer]) -> Result<()> {
    db.execute(
        "DELETE FROM evictions WHERE job = $1 AND place = $2 AND task = $3 AND number = $4",
        params![id.job.0, id.group, id.position, id.number],
    )?;
    for transfer in transfers {
        db.execute(
            "INSERT INTO transfers VALUES ($1, $2, $3)",
            params![&*transfer.account, transfer.id, &json(&transfer.amounts)?],
        )?;
    }
    Ok(())
}

fn audit(db: &mut dyn Database, at_ms: u64, by: &str, job: Option<JobId>, action: &str) -> Result<()> {
    db.execute(
        "INSERT INTO audit (at, token, job, action) VALUES ($1, $2, $3, $4)",
        params![at_ms, by, job.map(|job| job.0), action],
    )
}
