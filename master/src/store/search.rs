//! Finding jobs. A search goes backwards by id, passes over the shelves that cannot match, and stops when its page is
//! full.

use std::{collections::BTreeSet, ops::Range};

use allot_common::{
    failure::{Failure, FailureKind},
    ids::JobId,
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
    shelves::{self, SHELF},
    tokens::StoredToken,
};

/// How many shelves are held against a search at a time.
const WINDOW: u64 = 32;

/// Conditions in SQL. `$1` and `$2` are left for a range of ids.
#[derive(Default)]
struct Conditions<'a> {
    tests: Vec<String>,
    values: Vec<Value<'a>>,
}

impl<'a> Conditions<'a> {
    fn bind(&mut self, value: impl Into<Value<'a>>) -> String {
        self.values.push(value.into());
        format!("${}", self.values.len() + 2)
    }

    fn add(&mut self, value: impl Into<Value<'a>>, test: impl FnOnce(String) -> String) {
        let value = self.bind(value);
        self.tests.push(test(value));
    }

    fn add_any(&mut self, tests: impl Iterator<Item = String>) {
        let tests = Vec::from_iter(BTreeSet::from_iter(tests));
        self.tests.extend((!tests.is_empty()).then(|| format!("({})", tests.join(" OR "))));
    }

    fn add_name(&mut self, column: &str, (folds, pattern): &'a NamePattern) {
        let name = folds.iter().fold(format!("lower({column})"), |name, (upper, lower)| {
            format!("replace({name}, {}, {})", self.bind(upper), self.bind(lower))
        });
        self.add(pattern, |pattern| format!("{name} LIKE {pattern} ESCAPE '!'"));
    }

    fn parameters(&self, ids: Range<u64>) -> Vec<Value<'a>> {
        [&[ids.start.into(), ids.end.into()], &self.values[..]].concat()
    }
}

/// Up to `limit` jobs below an id that may match, newest first and as of their last checkpoints, and the id below
/// which there may be more.
pub(crate) fn jobs(
    db: &mut dyn Database,
    filter: &JobFilter,
    submitted_ms: Range<u64>,
    mut before: u64,
    limit: u32,
) -> Result<(Vec<JobView>, Option<u64>)> {
    let (name, node) =
        (filter.name.as_deref().map(name_pattern), filter.node.as_deref().map(|name| node_id(db, name)).transpose()?);
    let (mut job, mut shelf) = (Conditions::default(), Conditions::default());
    // Cheap tests come first.
    if submitted_ms != (0..u64::MAX) {
        job.add(submitted_ms.start, |start| format!("submitted_at >= {start}"));
        job.add(submitted_ms.end, |end| format!("submitted_at < {end}"));
        shelf.add(submitted_ms.start, |start| format!("last_submit >= {start}"));
        shelf.add(submitted_ms.end, |end| format!("first_submit < {end}"));
    }
    // The row of an unfinished job does not say which of the unfinished states it is in.
    let is_in = |state: &JobState| {
        if state.is_finished() { format!("state = '{state}'") } else { "finished_at IS NULL".into() }
    };
    job.add_any(filter.states.iter().map(is_in));
    shelf.add_any(filter.states.iter().map(|state| format!("states LIKE '%{state}%'")));
    let node_text = node.map(|node| node.to_string());
    let lines =
        [&filter.account, &filter.user, &node_text].map(|it| it.as_ref().map(|it| format!("%\n{}\n%", escaped(it))));
    for (column, line) in ["accounts", "users", "nodes"].into_iter().zip(&lines) {
        line.iter().for_each(|line| shelf.add(line, |line| format!("{column} LIKE {line} ESCAPE '!'")));
    }
    for (column, wanted) in [("account", &filter.account), ("submitted_by", &filter.user)] {
        wanted.iter().for_each(|wanted| job.add(wanted, |wanted| format!("{column} = {wanted}")));
    }
    if let Some(name) = &name {
        job.add_name("name", name);
        shelf.add_name("names", name);
    }
    if let Some(node) = node {
        job.add(node, |node| {
            let there = format!("job >= $1 AND job < $2 AND node = {node}");
            format!("id IN (SELECT job FROM attempts WHERE {there} UNION ALL SELECT job FROM members WHERE {there})")
        });
    }

    let mut found = Vec::new();
    while let Some(newest) = newest_below(db, before)? {
        let top = newest / SHELF + 1;
        let window = top.saturating_sub(WINDOW)..top;
        before = window.start * SHELF;
        for ids in worth_reading(db, &shelf, window, newest)? {
            let tests = String::from_iter(job.tests.iter().map(|test| format!(" AND {test}")));
            let sql =
                format!("{JOB} WHERE id >= $1 AND id < $2{tests} ORDER BY id DESC LIMIT ${}", job.values.len() + 3);
            let left = limit - found.len() as u32;
            found.extend(db.all(&sql, &[job.parameters(ids), vec![left.into()]].concat(), job_view)?);
            if found.len() == limit as usize {
                let next = found.last().map(|last| last.id.0);
                return Ok((found, next));
            }
        }
    }
    Ok((found, None))
}

/// The newest job that a token submitted. One that is older than the token came from a revoked namesake, if there
/// was any; otherwise the clock has been set back.
pub(crate) fn last_job_of(db: &mut dyn Database, token: &StoredToken) -> Result<Option<JobId>> {
    let filter = JobFilter { user: Some(token.name.clone()), ..JobFilter::default() };
    let Some(job) = jobs(db, &filter, 0..u64::MAX, u64::MAX, 1)?.0.pop() else { return Ok(None) };
    let (revoked, action) = ("SELECT 1 FROM audit WHERE action = $1 LIMIT 1", format!("token revoke {}", token.name));
    let inherited =
        job.submitted_at.ms < token.created_ms && db.first(revoked, params![action.as_str()], |_| Ok(()))?.is_some();
    Ok((!inherited).then_some(job.id))
}

fn newest_below(db: &mut dyn Database, id: u64) -> Result<Option<u64>> {
    db.first("SELECT id FROM jobs WHERE id < $1 ORDER BY id DESC LIMIT 1", params![id], |row| row.integer(0))
}

/// The ids, up to `newest`, on each of some shelves that is not known to fail the conditions. The highest come first.
fn worth_reading(
    db: &mut dyn Database,
    wanted: &Conditions,
    window: Range<u64>,
    newest: u64,
) -> Result<Vec<Range<u64>>> {
    let mut passed_over = Vec::new();
    if !wanted.tests.is_empty() {
        let sql = format!("SELECT id FROM shelves WHERE id >= $1 AND id < $2 AND NOT ({})", wanted.tests.join(" AND "));
        passed_over = db.all(&sql, &wanted.parameters(window.clone()), |row| row.integer(0))?;
    }
    let ids = window.rev().filter(|shelf| !passed_over.contains(shelf)).map(shelves::jobs_on);
    Ok(ids.map(|ids| ids.start..ids.end.min(newest + 1)).collect())
}

/// A text as a part of a pattern for `LIKE`.
fn escaped(text: &str) -> String {
    text.replace('!', "!!").replace('%', "!%").replace('_', "!_")
}

type NamePattern = (BTreeSet<(String, String)>, String);

/// The letters to make small, since `lower` does that only for ASCII, and the pattern that a name then matches.
fn name_pattern(text: &str) -> NamePattern {
    let small = text.to_lowercase();
    let letters = small.chars().map(|letter| (letter.to_uppercase().to_string(), letter.to_string()));
    let folds = letters.filter(|(upper, lower)| !upper.is_ascii() && upper != lower).collect();
    (folds, format!("%{}%", escaped(&small)))
}

fn node_id(db: &mut dyn Database, name: &str) -> Result<u32> {
    let nodes = load::nodes(db)?;
    let unknown = || {
        let nearest = suggestion(name, nodes.iter().map(|node| node.name.as_str()));
        Failure::new(FailureKind::NotFound, format!("there is no node `{}`{nearest}", excerpt(name)))
    };
    Ok(nodes.iter().position(|node| node.name == name).ok_or_else(unknown)? as u32)
}
