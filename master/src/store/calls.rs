//! Calls and their results in the store. The ring holds neither: connections and clients read them from here.

use std::{
    collections::BTreeMap,
    ops::Range,
    sync::{Arc, LazyLock},
};

use allot_common::{
    calls::{Blob, CallId, CallInput, EndedCall, NewCall, Part, Value, parents},
    ids::{AttemptId, JobId},
    plan::Plan,
    states::{Outcome, TaskState},
    wire::worker::Assignment,
};
use anyhow::{Context, Result};

use super::{
    bulk::Bulk,
    database::{Database, Row, params},
};

static INSERT: LazyLock<Bulk> =
    LazyLock::new(|| Bulk::insert("calls", &["job", "place", "task", "name", "parts", "input"]));

pub(super) fn insert(db: &mut dyn Database, job: JobId, calls: &[NewCall]) -> Result<()> {
    calls.iter().try_for_each(|NewCall { id, name, input, parts }| {
        let parts = (!parts.is_empty()).then(|| serde_json::to_string(parts)).transpose()?;
        db.execute_in_bulk(&INSERT, params![job.0, id.0, id.1, name, parts.as_ref(), &input[..]])
    })
}

pub(super) fn keep_result(db: &mut dyn Database, id: AttemptId, value: &Value) -> Result<()> {
    let content = if let Value::Content(content) = value { Some(serde_json::to_string(content)?) } else { None };
    let sql = "INSERT INTO results VALUES ($1, $2, $3, $4, $5, $6) ON CONFLICT (job, place, task) \
               DO UPDATE SET number = excluded.number, content = excluded.content, bytes = excluded.bytes";
    db.execute(sql, params![id.job.0, id.group, id.position, id.number, content.as_ref(), value.inline()])
}

/// Deletes up to so many rows of a forgotten job, and says how many.
pub(super) fn purge(db: &mut dyn Database, job: u64, most: u32) -> Result<u32> {
    ["calls", "results"].iter().try_fold(0, |deleted, table| {
        let sql = format!(
            "DELETE FROM {table} WHERE (job, place, task) IN \
             (SELECT job, place, task FROM {table} WHERE job = $1 LIMIT $2) RETURNING job"
        );
        Ok(deleted + db.all(&sql, params![job, most - deleted], |_| Ok(()))?.len() as u32)
    })
}

/// A stored plan with the calls that its job has been given since.
pub(super) fn counted(db: &mut dyn Database, job: JobId, mut plan: Arc<Plan>) -> Result<Arc<Plan>> {
    for (group, place) in Arc::make_mut(&mut plan).groups.iter_mut().zip(0_u32..) {
        let sql = "SELECT task + 1 FROM calls WHERE job = $1 AND place = $2 ORDER BY task DESC LIMIT 1";
        let count = db.first(sql, params![job.0, place], |row| row.integer(0))?;
        *group = Arc::new(group.with_calls(count.unwrap_or(0))?);
    }
    Ok(plan)
}

pub(super) fn links(db: &mut dyn Database, job: JobId) -> Result<Vec<(CallId, Vec<CallId>)>> {
    let sql = "SELECT place, task, parts FROM calls WHERE job = $1 AND parts IS NOT NULL ORDER BY place, task";
    let link =
        |row: Row| Ok((CallId(row.integer(0)?, row.integer(1)?), Vec::from_iter(parents(&row.json::<Vec<_>>(2)?))));
    let mut links = db.all(sql, params![job.0], link)?;
    links.retain(|(_, parents)| !parents.is_empty());
    Ok(links)
}

/// The names of some calls' functions, in order.
pub(crate) fn names(db: &mut dyn Database, job: JobId, group_id: u32, tasks: Range<u32>) -> Result<Vec<String>> {
    let sql = "SELECT name FROM calls WHERE job = $1 AND place = $2 AND task >= $3 AND task < $4 ORDER BY task";
    db.all(sql, params![job.0, group_id, tasks.start, tasks.end], |row| row.string(0))
}

/// Gives the assignments of calls their input and parts.
pub(crate) fn fill(db: &mut dyn Database, tasks: &mut [&mut Assignment]) -> Result<()> {
    let follows = |a: AttemptId, b: AttemptId| (a.job, a.group, a.position + 1) == (b.job, b.group, b.position);
    let mut known = BTreeMap::<_, Option<Value>>::new();
    for run in tasks.chunk_by_mut(|a, b| follows(a.attempt, b.attempt)) {
        let AttemptId { job, group, position, .. } = run[0].attempt;
        let sql =
            "SELECT input, parts FROM calls WHERE job = $1 AND place = $2 AND task >= $3 AND task < $4 ORDER BY task";
        let read = |row: Row| Ok((Blob(row.bytes(0)?.into()), row.optional(1, Row::json::<Vec<Part>>)?));
        let rows = db.all(sql, params![job.0, group, position, position + run.len() as u32], read)?;
        for (task, (input, parts)) in run.iter_mut().zip(rows) {
            let parts = parts.into_iter().flatten().map(|part| match part {
                Part::Content(content) => Ok(Some(Value::Content(content))),
                Part::Result(parent) if known.contains_key(&(job, parent)) => Ok(known[&(job, parent)].clone()),
                Part::Result(parent) => {
                    result(db, job, parent).inspect(|value| _ = known.insert((job, parent), value.clone()))
                }
            });
            task.call = Some(Box::new(CallInput { input, parts: parts.collect::<Result<_>>()? }));
        }
    }
    Ok(())
}

/// What a call has returned. What it has raised does not count.
fn result(db: &mut dyn Database, job: JobId, call: CallId) -> Result<Option<Value>> {
    let sql = "SELECT content, bytes FROM results JOIN attempts USING (job, place, task, number) \
               WHERE job = $1 AND place = $2 AND task = $3 AND outcome = $4";
    db.first(sql, params![job.0, call.0, call.1, Outcome::Succeeded.name()], value)
}

/// From the first two columns.
fn value(row: Row) -> Result<Value> {
    row.optional(0, Row::json)?
        .map_or_else(|| Ok(Value::Bytes(Blob(row.bytes(1)?.into()))), |it| Ok(Value::Content(it)))
}

/// Some calls that have all ended in one state.
pub(crate) fn ended(
    db: &mut dyn Database,
    job: JobId,
    group_id: u32,
    tasks: Range<u32>,
    state: TaskState,
) -> Result<Vec<EndedCall>> {
    let call = |task| EndedCall { id: CallId(group_id, task), state, value: None, message: None };
    let mut calls = Vec::from_iter(tasks.clone().map(call));
    let sql = match state {
        TaskState::Succeeded => {
            "SELECT content, bytes, task FROM results WHERE job = $1 AND place = $2 AND task >= $3 AND task < $4"
        }
        TaskState::Failed | TaskState::Waived => {
            "SELECT content, bytes, task, outcome, message FROM attempts LEFT JOIN results USING (job, place, task, number) \
             WHERE job = $1 AND place = $2 AND task >= $3 AND task < $4 AND outcome IS NOT NULL ORDER BY task, number"
        }
        _ => return Ok(calls),
    };
    db.query(sql, params![job.0, group_id, tasks.start, tasks.end], &mut |row| {
        let call = calls.get_mut((row.integer::<u32>(2)? - tasks.start) as usize).context("it is another task's")?;
        call.value = row.optional(1, |row, _| value(row))?;
        if state != TaskState::Succeeded {
            call.message = row.optional(4, Row::string)?.or(row.optional(3, Row::string)?);
        }
        Ok(())
    })?;
    Ok(calls)
}
