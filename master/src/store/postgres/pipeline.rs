//! Statements that wait to be sent together, with runs of like ones merged into one.

use std::mem;

use anyhow::Result;
use futures_util::FutureExt;
use rustc_hash::FxHashMap;
use tokio_postgres::{Statement, types::Type};

use super::{session::DatabaseSession, values::Parameter};
use crate::store::{bulk::Bulk, database::Value};

/// A transaction sends what it has gathered when that reaches this size.
const MOST_BYTES: usize = 1 << 20;
/// Fewer rows than this are quicker one by one than planning a merged statement is.
const FEWEST_MERGED: usize = 12;
/// A plan that was kept from when a table was small would scan all of it for every merged statement.
const PLAN_AFRESH: &str = "SET LOCAL plan_cache_mode = force_custom_plan";

#[derive(Default)]
pub(super) struct Pipeline {
    statements: Vec<(Statement, Vec<Parameter>)>,
    /// The statement that comes after those, and each set of its parameters.
    run: Option<(Bulk, Vec<Vec<Parameter>>)>,
    bytes: usize,
    prepared: FxHashMap<String, Statement>,
}

impl Pipeline {
    pub(super) fn prepare(&mut self, session: &DatabaseSession, sql: &str) -> Result<Statement> {
        if let Some(statement) = self.prepared.get(sql) {
            return Ok(statement.clone());
        }
        let statement = session.wait(async |client| Ok(client.prepare(sql).await?))?;
        self.prepared.insert(sql.into(), statement.clone());
        Ok(statement)
    }

    /// Forgets what was not sent yet.
    pub(super) fn discard(&mut self) {
        *self = Self { prepared: mem::take(&mut self.prepared), ..Self::default() };
    }

    pub(super) fn queue(&mut self, session: &DatabaseSession, sql: &str, parameters: &[Value]) -> Result<()> {
        self.end_run(session)?;
        let statement = (self.prepare(session, sql)?, self.counted(parameters));
        self.statements.push(statement);
        Ok(())
    }

    pub(super) fn queue_row(&mut self, session: &DatabaseSession, bulk: &Bulk, parameters: &[Value]) -> Result<()> {
        if self.run.as_ref().is_some_and(|(running, _)| running.for_one_row != bulk.for_one_row) {
            self.end_run(session)?;
        }
        let row = self.counted(parameters);
        self.run.get_or_insert_with(|| (bulk.clone(), Vec::new())).1.push(row);
        Ok(())
    }

    pub(super) fn is_full(&self) -> bool {
        self.bytes >= MOST_BYTES
    }

    fn counted(&mut self, parameters: &[Value]) -> Vec<Parameter> {
        let parameters = Vec::from_iter(parameters.iter().map(Parameter::new));
        self.bytes += parameters.iter().map(Parameter::bytes).sum::<usize>();
        parameters
    }

    fn end_run(&mut self, session: &DatabaseSession) -> Result<()> {
        let Some((bulk, rows)) = self.run.take() else { return Ok(()) };
        let single = self.prepare(session, &bulk.for_one_row)?;
        if rows.len() < FEWEST_MERGED {
            self.statements.extend(rows.into_iter().map(|row| (single.clone(), row)));
        } else {
            let afresh = self.prepare(session, PLAN_AFRESH)?;
            let merged = self.prepare(session, &over_arrays(&bulk, single.params()))?;
            self.statements.extend([(afresh, Vec::new()), (merged, Parameter::columns(rows))]);
        }
        Ok(())
    }

    /// Sends every statement, and only then reads their results. After one has failed, the server refuses the
    /// rest, and turns a `COMMIT` into a rollback.
    pub(super) fn flush(&mut self, session: &DatabaseSession) -> Result<()> {
        self.end_run(session)?;
        let statements = mem::take(&mut self.statements);
        self.bytes = 0;
        session.wait(async |client| {
            let mut sent = Vec::with_capacity(statements.len());
            for (statement, parameters) in &statements {
                // The first poll queues the request. If that fails the server never hears of it, so none may follow.
                let mut request = Box::pin(client.execute_raw(statement, parameters));
                match request.as_mut().now_or_never() {
                    Some(result) => _ = result?,
                    None => sent.push(request),
                }
            }
            for request in sent {
                request.await?;
            }
            Ok(())
        })
    }
}

/// The statement for many rows, which takes an array in place of each parameter.
fn over_arrays(Bulk { table, keys, columns, .. }: &Bulk, kinds: &[Type]) -> String {
    let arrays = Vec::from_iter(kinds.iter().zip(1..).map(|(kind, at)| format!("${at}::{kind}[]"))).join(", ");
    let names = [&keys[..], columns].concat().join(", ");
    if keys.is_empty() {
        return format!("INSERT INTO {table} ({names}) SELECT * FROM unnest({arrays})");
    }
    let changes = Vec::from_iter(columns.iter().map(|name| format!("{name} = given.{name}"))).join(", ");
    let tests = Vec::from_iter(keys.iter().map(|name| format!("{table}.{name} = given.{name}"))).join(" AND ");
    format!("UPDATE {table} SET {changes} FROM unnest({arrays}) AS given({names}) WHERE {tests}")
}
