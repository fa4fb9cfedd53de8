//! Statements that wait to be sent together, with runs of like ones merged into one.

use std::mem;

use anyhow::Result;
use futures_util::FutureExt;
use rustc_hash::FxHashMap;
use tokio_postgres::Statement;

use super::{
    session::DatabaseSession,
    values,
    values::{Parameter, over_arrays},
};
use crate::store::database::Value;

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
    run: (String, Vec<Vec<Parameter>>),
    bytes: usize,
    prepared: FxHashMap<String, Statement>,
}

impl Pipeline {
    pub(super) fn prepare(&mut self, session: &DatabaseSession, sql: &str) -> Result<Statement> {
        if let Some(statement) = self.prepared.get(sql) {
            return Ok(statement.clone());
        }
        let statement = session.wait(async |client| Ok(client.prepare(&values::statement(sql)).await?))?;
        self.prepared.insert(sql.into(), statement.clone());
        Ok(statement)
    }

    /// Forgets what was not sent yet.
    pub(super) fn discard(&mut self) {
        *self = Self { prepared: mem::take(&mut self.prepared), ..Self::default() };
    }

    pub(super) fn queue(
        &mut self,
        session: &DatabaseSession,
        sql: &str,
        parameters: &[Value],
        may_merge: bool,
    ) -> Result<()> {
        if sql != self.run.0 {
            self.end_run(session)?;
            self.run.0 = sql.into();
        }
        let parameters = Vec::from_iter(parameters.iter().map(Parameter::new));
        self.bytes += parameters.iter().map(Parameter::bytes).sum::<usize>();
        self.run.1.push(parameters);
        if !may_merge {
            self.end_run(session)?;
        }
        if self.bytes < MOST_BYTES { Ok(()) } else { self.flush(session) }
    }

    fn end_run(&mut self, session: &DatabaseSession) -> Result<()> {
        let (sql, rows) = mem::take(&mut self.run);
        if rows.is_empty() {
            return Ok(());
        }
        let single = self.prepare(session, &sql)?;
        if rows.len() < FEWEST_MERGED {
            self.statements.extend(rows.into_iter().map(|row| (single.clone(), row)));
        } else {
            let (afresh, merged) =
                (self.prepare(session, PLAN_AFRESH)?, self.prepare(session, &over_arrays(&sql, single.params())?)?);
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
