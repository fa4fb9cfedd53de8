//! Finding jobs. Each search walks one table backwards by its key, and stops when its page is full.

use std::{collections::BTreeSet, ops::Range};

use allot_common::{
    failure::{Failure, FailureKind},
    states::JobState,
    text::{excerpt, suggestion},
    view::JobView,
    wire::client::JobFilter,
};
use anyhow::Result;

use super::{
    database::{Database, Value, params},
    listings::{JOB, job_view},
    load,
};

/// How many of a node's jobs are held against the other filters at a time.
const WINDOW: u32 = 1000;
const ON_NODE: &str = "FROM attempts WHERE job < $1 AND node = $2";

/// Up to `limit` jobs below an id that may match, newest first and as of their last checkpoints, and the id below
/// which there may be more.
pub(crate) fn jobs(
    db: &mut dyn Database,
    filter: &JobFilter,
    submitted_ms: Range<u64>,
    before: u64,
    limit: u32,
) -> Result<(Vec<JobView>, Option<u64>)> {
    let (folds, pattern) = filter.name.as_deref().map(name_pattern).unzip();
    let (mut values, mut tests, mut window_end) = (vec![Value::from(before)], vec!["id < $1".to_string()], None);
    if let Some(name) = &filter.node {
        let node = node_id(db, name)?;
        let sql = format!("SELECT DISTINCT job {ON_NODE} ORDER BY job DESC LIMIT {WINDOW}");
        let window: Vec<u64> = db.all(&sql, params![before, node], |row| row.integer(0))?;
        let (Some(newest), Some(oldest)) = (window.first(), window.last()) else { return Ok(Default::default()) };
        window_end = (window.len() == WINDOW as usize).then_some(*oldest);
        values = vec![(newest + 1).into(), node.into(), (*oldest).into()];
        tests = vec![format!("id IN (SELECT job {ON_NODE} AND job >= $3)")];
    }
    let mut bind = |value| {
        values.push(value);
        format!("${}", values.len())
    };
    for (column, wanted) in [("account", &filter.account), ("submitted_by", &filter.user)] {
        tests.extend(wanted.as_ref().map(|wanted| format!("{column} = {}", bind(wanted.into()))));
    }
    if submitted_ms != (0..u64::MAX) {
        tests.push(format!("submitted_at >= {}", bind(submitted_ms.start.into())));
        tests.push(format!("submitted_at < {}", bind(submitted_ms.end.into())));
    }
    if let Some((folds, pattern)) = folds.as_ref().zip(pattern.as_ref()) {
        let name = folds.iter().fold("lower(name)".into(), |name: String, (upper, lower)| {
            format!("replace({name}, {}, {})", bind(upper.into()), bind(lower.into()))
        });
        tests.push(format!("{name} LIKE {} ESCAPE '!'", bind(pattern.into())));
    }
    // The row of an unfinished job does not say which of the unfinished states it is in.
    let test = |state: &JobState| {
        if state.is_finished() { format!("state = '{state}'") } else { "finished_at IS NULL".into() }
    };
    let states = Vec::from_iter(filter.states.iter().map(test).collect::<BTreeSet<_>>());
    tests.extend((!states.is_empty()).then(|| format!("({})", states.join(" OR "))));
    let sql = format!("{JOB} WHERE {} ORDER BY id DESC LIMIT {}", tests.join(" AND "), bind(limit.into()));
    let found = db.all(&sql, &values, job_view)?;
    let page_end = found.last().filter(|_| found.len() == limit as usize).map(|last| last.id.0);
    Ok((found, page_end.or(window_end)))
}

/// The letters to make small, since `lower` does that only for ASCII, and the pattern that a name then matches.
fn name_pattern(text: &str) -> (BTreeSet<(String, String)>, String) {
    let small = text.to_lowercase();
    let letters = small.chars().map(|letter| (letter.to_uppercase().to_string(), letter.to_string()));
    let folds = letters.filter(|(upper, lower)| !upper.is_ascii() && upper != lower).collect();
    (folds, format!("%{}%", small.replace('!', "!!").replace('%', "!%").replace('_', "!_")))
}

fn node_id(db: &mut dyn Database, name: &str) -> Result<u32> {
    let nodes = load::nodes(db)?;
    let unknown = || {
        let nearest = suggestion(name, nodes.iter().map(|node| node.name.as_str()));
        Failure::new(FailureKind::NotFound, format!("there is no node `{}`{nearest}", excerpt(name)))
    };
    Ok(nodes.iter().position(|node| node.name == name).ok_or_else(unknown)? as u32)
}
