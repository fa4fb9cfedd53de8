//! The one session that writes a PostgreSQL store, and the epoch that fences it.

use anyhow::{Context, Result};

use super::{
    Postgres, SCHEMA, SETTINGS,
    errors::OTHER_EPOCH,
    lock::WRITER,
    session::DatabaseSession,
    tenure::{PATIENCE, Tenure},
    url::Server,
};
use crate::store::{
    database::{Database, params},
    schema::{self, meta, set_meta},
};

/// A commit must be on disk when it returns, whatever the server's default is or becomes.
const DURABLE: &str =
    "SELECT set_config('synchronous_commit', replace(current_setting('synchronous_commit'), 'off', 'on'), false)";

impl Postgres {
    /// Connects once the last leader's writer is gone. The store may be empty.
    pub(in crate::store) fn open_for_writing(server: &Server, tenure: &Tenure) -> Result<Self> {
        let settings = format!("{SETTINGS}; SET statement_timeout = 0; {DURABLE}");
        let mut writer =
            Self { writes: true, ..Self::new(DatabaseSession::open(server, &settings, tenure.over.clone())?) };
        let DatabaseSession { client, waiter, .. } = &writer.session;
        let lock = format!("SELECT pg_advisory_lock({WRITER}, {SCHEMA}::int)");
        waiter.wait_up_to(PATIENCE, async { Ok(client.batch_execute(&lock).await?) })?;
        let db: &mut dyn Database = &mut writer;
        if db.first("SHOW fsync", &[], |row| row.string(0))?.is_some_and(|fsync| fsync == "off") {
            tracing::warn!("the database runs with fsync = off, so a crash of its machine can lose or repeat work");
        }
        Ok(writer)
    }

    /// Brings the schema up to date, and raises the epoch. That is never less than the database's clock in
    /// milliseconds, so that a store restored from a backup still outranks what workers have seen.
    pub(in crate::store) fn take_charge(&mut self) -> Result<u64> {
        let db: &mut dyn Database = self;
        let version = if schema::exists(db)? { schema::version(db)? } else { 0 };
        schema::upgrade(db, version)?;
        let last = meta(db, "epoch")?.map_or(Ok(0), |epoch| epoch.parse::<u64>()).context("its epoch is damaged")?;
        let now_ms = db.first("SELECT (extract(epoch FROM now()) * 1000)::bigint", &[], |row| row.integer(0))?;
        let epoch = now_ms.unwrap_or(0).max(last + 1);
        set_meta(db, "epoch", &epoch.to_string())?;
        self.run_script(&format!(
            "CREATE OR REPLACE FUNCTION allot_check_epoch(expected text) RETURNS void LANGUAGE plpgsql AS $$ BEGIN \
                 IF NOT EXISTS (SELECT FROM meta WHERE name = 'epoch' AND value = expected) THEN \
                     RAISE 'another master has taken over' USING ERRCODE = '{OTHER_EPOCH}'; \
                 END IF; \
             END $$"
        ))?;
        self.epoch = Some(epoch.to_string());
        Ok(epoch)
    }

    /// Makes the columns that number themselves go on after rows that were copied in.
    pub(in crate::store) fn resume_numbering(db: &mut dyn Database) -> Result<()> {
        let sql = "SELECT table_name::text FROM information_schema.columns \
                   WHERE table_schema = current_schema() AND column_name = 'seq' AND is_identity = 'YES'";
        for table in db.all(sql, &[], |row| row.string(0))? {
            let sql = format!("SELECT setval(pg_get_serial_sequence($1, 'seq'), max(seq)) FROM \"{table}\"");
            db.execute(&sql, params![&table])?;
        }
        Ok(())
    }
}
