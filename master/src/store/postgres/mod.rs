//! The PostgreSQL store. A transaction's statements are sent together, so a commit takes one round trip.

mod dial;
mod errors;
pub(crate) mod lock;
mod parameters;
mod pipeline;
mod session;
pub(crate) mod tenure;
mod tls;
pub(crate) mod url;
mod values;
mod writer;

use std::{mem, pin::pin};

use anyhow::Result;
use futures_util::TryStreamExt;

use self::{pipeline::Pipeline, session::DatabaseSession, tenure::Tenure, url::Server, values::Parameter};
use super::{
    bulk::Bulk,
    database::{Database, Migration, Row, Value, is_lost, params},
};

/// The SQL is written to walk indices, as SQLite does. Tables grow faster than their statistics, so any other
/// plan may go through a whole table for each page of it.
const SETTINGS: &str = "SET idle_session_timeout = 0; SET jit = off; \
    SET enable_seqscan = off; SET enable_bitmapscan = off; SET enable_hashjoin = off; SET enable_mergejoin = off";

/// The number of the store's schema.
const SCHEMA: &str = "(SELECT oid FROM pg_namespace WHERE nspname = current_schema())";
const BEGIN_READING: &str = "BEGIN ISOLATION LEVEL REPEATABLE READ";

pub(crate) struct Postgres {
    session: DatabaseSession,
    pipeline: Pipeline,
    in_transaction: bool,
    /// Whether its query or transaction has given any result, and so could not start again unnoticed.
    has_shown: bool,
    writes: bool,
    /// The epoch that its transactions must find in the store.
    epoch: Option<String>,
}

impl Postgres {
    fn new(session: DatabaseSession) -> Self {
        Self {
            session,
            pipeline: Pipeline::default(),
            in_transaction: false,
            has_shown: false,
            writes: false,
            epoch: None,
        }
    }

    /// A leader's reader works until its tenure is over.
    pub(super) fn open_for_reading(server: &Server, tenure: Option<&Tenure>) -> Result<Self> {
        let settings = &format!("{SETTINGS}; SET default_transaction_read_only = on");
        let abandoned = tenure.map(|tenure| tenure.over.clone()).unwrap_or_default();
        Ok(Self::new(DatabaseSession::open(server, settings, abandoned)?))
    }

    fn query_once(&mut self, sql: &str, parameters: &[Value], visit: &mut dyn FnMut(Row) -> Result<()>) -> Result<()> {
        self.pipeline.flush(&self.session)?;
        let statement = self.pipeline.prepare(&self.session, sql)?;
        let mut has_shown = self.has_shown;
        let result = self.session.wait(async |client| {
            let mut rows = pin!(client.query_raw(&statement, parameters.iter().map(Parameter::new)).await?);
            while let Some(row) = rows.try_next().await? {
                has_shown = true;
                let values = (0..row.len()).map(|column| row.try_get(column)).collect::<Result<Vec<Value>, _>>();
                // Not the connection's fault, so it must not pass for that.
                visit(Row(&values.map_err(|error| anyhow::anyhow!("{:#}", anyhow::Error::from(error)))?))?;
            }
            Ok(())
        });
        self.has_shown = has_shown;
        result
    }

    /// Does something again on a new connection if a reader's has died, as idle ones do. Others hold locks.
    fn reviving(&mut self, mut work: impl FnMut(&mut Self) -> Result<()>) -> Result<()> {
        let result = work(self);
        if !result.as_ref().is_err_and(is_lost) || self.has_shown || self.writes || self.session.patience.is_some() {
            return result;
        }
        if mem::replace(self, Self::new(self.session.reopen()?)).in_transaction {
            self.in_transaction = true;
            self.run_script(BEGIN_READING)?;
        }
        work(self)
    }

    /// Outside a transaction a statement is run at once.
    fn send_if_due(&mut self) -> Result<()> {
        if self.in_transaction && !self.pipeline.is_full() { Ok(()) } else { self.pipeline.flush(&self.session) }
    }

    /// The server checks it, since the transaction's `COMMIT` may be on its way already.
    fn check_epoch(&mut self) -> Result<()> {
        let Some(epoch) = self.epoch.clone() else { return Ok(()) };
        self.execute("SELECT allot_check_epoch($1)", params![&epoch])
    }

    fn run_script(&mut self, script: &str) -> Result<()> {
        self.pipeline.flush(&self.session)?;
        self.session.wait(async |client| Ok(client.batch_execute(script).await?))
    }
}

impl Database for Postgres {
    fn execute(&mut self, sql: &str, parameters: &[Value]) -> Result<()> {
        self.pipeline.queue(&self.session, sql, parameters)?;
        self.send_if_due()
    }

    fn execute_in_bulk(&mut self, statement: &Bulk, parameters: &[Value]) -> Result<()> {
        self.pipeline.queue_row(&self.session, statement, parameters)?;
        self.send_if_due()
    }

    fn query(&mut self, sql: &str, parameters: &[Value], visit: &mut dyn FnMut(Row) -> Result<()>) -> Result<()> {
        let result = self.reviving(|db| db.query_once(sql, parameters, visit));
        self.has_shown = self.in_transaction;
        result
    }

    fn migrate(&mut self, migration: &Migration) -> Result<()> {
        self.run_script(migration.postgres)
    }

    fn tables(&mut self) -> Result<Vec<String>> {
        let sql = "SELECT relname::text FROM pg_class WHERE relkind = 'r' AND relnamespace = ";
        (self as &mut dyn Database).all(&format!("{sql}{SCHEMA}"), &[], |row| row.string(0))
    }

    fn columns(&mut self, table: &str) -> Result<Vec<String>> {
        let sql = "SELECT column_name::text FROM information_schema.columns \
                   WHERE table_schema = current_schema() AND table_name::text = $1 ORDER BY ordinal_position";
        (self as &mut dyn Database).all(sql, params![table], |row| row.string(0))
    }

    fn begin(&mut self) -> Result<()> {
        if !self.writes {
            self.reviving(|db| db.pipeline.prepare(&db.session, BEGIN_READING).map(drop))?;
            self.in_transaction = true;
            return self.execute(BEGIN_READING, &[]);
        }
        self.in_transaction = true;
        self.execute("BEGIN ISOLATION LEVEL READ COMMITTED", &[])?;
        self.check_epoch()
    }

    fn end(&mut self, commit: bool) -> Result<()> {
        (self.in_transaction, self.has_shown) = (false, false);
        if commit {
            return self.execute("COMMIT", &[]);
        }
        self.pipeline.discard();
        self.run_script("ROLLBACK")
    }
}
