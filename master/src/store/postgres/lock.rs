//! The advisory locks that masters compete for.
//!
//! The leader's lock belongs to a session that does nothing but confirm it, and which the server ends once it
//! falls silent. The writer's lock marks the one session that writes, so that the next leader can end that too.

use anyhow::{Error, Result};
use tokio_util::sync::CancellationToken;

use super::{
    Postgres, SCHEMA,
    session::DatabaseSession,
    tenure::{PATIENCE, Tenure},
    url::Server,
};

/// The first halves of the locks' keys: "allo" and the next number. The second half is the schema, so that stores in
/// different schemas of one database do not compete.
const LEADER: i32 = 0x616c_6c6f;
pub(super) const WRITER: i32 = LEADER + 1;

/// A connection that may get the leader's lock.
pub(crate) struct Candidate {
    /// It reads the store meanwhile.
    pub(crate) db: Postgres,
}

impl Candidate {
    pub(crate) fn connect(server: &Server) -> Result<Self> {
        let (server, ms) = (server.primary(), PATIENCE.as_millis());
        let settings = format!("SET idle_session_timeout = {ms}; SET default_transaction_read_only = on");
        let mut session = DatabaseSession::open(&server, &settings, CancellationToken::new())?;
        session.patience = Some(PATIENCE);
        Ok(Self { db: Postgres::new(session) })
    }

    /// Takes the lock if it is free, and ends the last leader's writer, which may be stuck in a transaction. The
    /// server that it gives has only the address where the lock is.
    pub(crate) fn try_lock(self) -> Result<Result<(Server, Tenure), Self>> {
        let DatabaseSession { client, waiter, .. } = &self.db.session;
        let taken = waiter.wait_up_to(PATIENCE, async {
            let taken =
                client.query_typed_one(&format!("SELECT pg_try_advisory_lock({LEADER}, {SCHEMA}::int)"), &[]).await;
            let taken: Option<bool> = taken?.try_get(0)?;
            taken.ok_or_else(|| Error::msg("its search_path names no schema that exists"))
        })?;
        if !taken {
            return Ok(Err(self));
        }
        let sql = format!(
            "SELECT pg_terminate_backend(pid) FROM pg_locks WHERE locktype = 'advisory' AND classid = {WRITER} \
             AND objid = {SCHEMA} AND objsubid = 2 \
             AND database = (SELECT oid FROM pg_database WHERE datname = current_database())"
        );
        let server = self.db.session.server.clone();
        Ok(Ok((server, Tenure::begin(self.db.session, &sql)?)))
    }
}
