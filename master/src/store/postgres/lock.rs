//! The advisory locks that masters compete for, and the leader's proof that it still leads.
//!
//! The leader's lock belongs to a session that does nothing but confirm it, and which the server ends once it
//! falls silent. The writer's lock marks the one session that writes, so that the next leader can end that too.

use std::{sync::Arc, thread, time::Duration};

use anyhow::{Error, Result};
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use super::{Postgres, errors::deposed, session::Session, url::Server};
use crate::clock::since_boot;

/// The first halves of the locks' keys: "allo" and the next number.
const LEADER: i32 = 0x616c_6c6f;
pub(super) const WRITER: i32 = LEADER + 1;
/// The second half, so that stores in different schemas of one database do not compete.
pub(super) const SCHEMA: &str = "(SELECT oid FROM pg_namespace WHERE nspname = current_schema())";

/// After this much silence the server takes the lock away, and the leader gives it up.
pub(super) const PATIENCE: Duration = Duration::from_secs(4);
/// A leader answers nobody unless it held the lock this recently. It is half of the smallest lease margin.
const ASSURANCE: Duration = Duration::from_secs(1);
const CONFIRM_EVERY: Duration = Duration::from_millis(200);

/// A connection that may get the leader's lock.
pub(crate) struct Candidate {
    /// It reads the store meanwhile.
    pub(crate) db: Postgres,
}

/// One holding of the leader's lock.
#[derive(Clone)]
pub(crate) struct Tenure {
    /// When the last confirmation that was answered was sent, in time since boot.
    confirmed: Arc<watch::Sender<Duration>>,
    /// Cancelling it gives the lock up, and ends every wait for the database.
    pub(super) over: CancellationToken,
}

impl Candidate {
    pub(crate) fn connect(server: &Server) -> Result<Self> {
        let (server, ms) = (server.primary(), PATIENCE.as_millis());
        let settings = format!("SET idle_session_timeout = {ms}; SET default_transaction_read_only = on");
        Ok(Self { db: Postgres::new(Session::open(&server, &settings, CancellationToken::new())?, Some(PATIENCE)) })
    }

    /// Takes the lock if it is free, and ends the last leader's writer, which may be stuck in a transaction. The
    /// server that it gives has only the address where the lock is.
    pub(crate) fn try_lock(self) -> Result<Result<(Server, Tenure), Self>> {
        let Session { client, driver, .. } = &self.db.session;
        let taken = driver.wait_up_to(PATIENCE, async {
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
        let confirmed = Arc::new(watch::Sender::new(confirm(&self.db.session, &sql)?));
        let tenure = Tenure { confirmed, over: CancellationToken::new() };
        let (kept, server) = (tenure.clone(), self.db.session.server.clone());
        thread::Builder::new().name("store-lock".into()).spawn(move || kept.keep(&self.db.session))?;
        Ok(Ok((server, tenure)))
    }
}

impl Tenure {
    fn keep(&self, session: &Session) {
        let _ends = self.over.drop_guard_ref();
        let pause = async || Ok(tokio::time::timeout(CONFIRM_EVERY, self.over.cancelled()).await.is_err());
        while session.driver.wait(pause()).unwrap_or_default() {
            match confirm(session, "") {
                Ok(sent) => _ = self.confirmed.send_replace(sent),
                Err(error) => return tracing::error!("cannot confirm the store's lock: {error:#}"),
            }
        }
    }

    /// Waits until no other master can have led for longer than [`ASSURANCE`], which may be never.
    pub(crate) async fn assured(&self) {
        let is_recent = |confirmed: &Duration| since_boot() < *confirmed + ASSURANCE;
        self.confirmed.subscribe().wait_for(is_recent).await.ok();
    }

    /// Waits until the lock is lost.
    pub(crate) async fn ended(&self) -> Error {
        self.over.cancelled().await;
        deposed()
    }

    /// Gives the lock up.
    pub(crate) fn end(&self) {
        self.over.cancel();
    }
}

/// A session that answers held its lock when the question was sent.
fn confirm(session: &Session, sql: &str) -> Result<Duration> {
    let sent = since_boot();
    session.driver.wait_up_to(PATIENCE, async { Ok(session.client.batch_execute(sql).await?) })?;
    Ok(sent)
}
