//! Writing a commit's attempts in bulk. One that both starts and ends in it costs one row and no search.

use std::sync::LazyLock;

use allot_common::{ids::AttemptId, wire::worker::Ending};
use allot_core::{record::Attempt, room::Room};
use anyhow::Result;

use super::{
    bulk::Bulk,
    database::{Database, Value, params},
};

const KEY: [&str; 4] = ["job", "place", "task", "number"];
const START: [&str; 10] =
    ["node", "cpus", "mem", "gpus", "level", "paid", "borrowed", "ready_at", "started_at", "may_move"];
const END: [&str; 7] = ["ended_at", "outcome", "exit_code", "signal", "message", "peak_mem", "cpu_us"];
/// A commit may start a hundred thousand attempts, whose values take 500 bytes each.
const ROWS_PER_INSERT: usize = 1024;

static INSERT: LazyLock<Bulk> = LazyLock::new(|| Bulk::insert("attempts", &[&KEY[..], &START, &END].concat()));
static UPDATE: LazyLock<Bulk> = LazyLock::new(|| Bulk::update("attempts", &KEY, &END));

/// An attempt's end, and its time.
type End<'a> = (AttemptId, u64, &'a Ending);

pub(super) fn write(db: &mut dyn Database, mut started: Vec<&Attempt>, mut ended: Vec<End>) -> Result<()> {
    started.sort_by_cached_key(|attempt| attempt.id);
    ended.sort_by_key(|(id, ..)| *id);
    let gpus = started.iter().map(|it| gpus_json(&it.grant)).collect::<Result<Vec<_>>>()?;
    let (mut ended, mut earlier) = (ended.into_iter().peekable(), Vec::new());
    let mut values = Vec::with_capacity(started.len().min(ROWS_PER_INSERT) * INSERT.columns.len());
    for (attempt, gpus) in started.iter().zip(&gpus) {
        let Attempt { id, node, ref grant, level, paid, borrowed, may_move, ready_ms, started_ms, .. } = **attempt;
        add_key(&mut values, id);
        values.extend_from_slice(params![node.0, grant.cpus, grant.mem, gpus.as_ref(), level.paid()]);
        values.extend_from_slice(params![paid, borrowed, ready_ms, started_ms, may_move]);
        earlier.extend(std::iter::from_fn(|| ended.next_if(|(other, ..)| *other < id)));
        match ended.next_if(|(other, ..)| *other == id) {
            Some(end) => add_end(&mut values, end),
            None => values.extend([Value::Null; END.len()]),
        }
        if values.len() == ROWS_PER_INSERT * INSERT.columns.len() {
            db.insert_rows(&INSERT, &values)?;
            values.clear();
        }
    }
    db.insert_rows(&INSERT, &values)?;
    earlier.into_iter().chain(ended).try_for_each(|end| {
        values.clear();
        add_key(&mut values, end.0);
        add_end(&mut values, end);
        db.execute_in_bulk(&UPDATE, &values)
    })
}

/// What the column `gpus` holds.
pub(super) fn gpus_json(grant: &Room) -> Result<Option<String>> {
    Ok((!grant.gpus.is_empty()).then(|| serde_json::to_string(&grant.gpus)).transpose()?)
}

fn add_key(values: &mut Vec<Value>, id: AttemptId) {
    values.extend_from_slice(params![id.job.0, id.group, id.position, id.number]);
}

fn add_end<'a>(values: &mut Vec<Value<'a>>, (_, at_ms, end): End<'a>) {
    values.extend_from_slice(params![at_ms, end.outcome.name(), end.exit_code, end.signal, end.message.as_ref()]);
    values.extend_from_slice(params![end.used.map(|used| used.peak_mem), end.used.map(|used| used.cpu_us)]);
}
