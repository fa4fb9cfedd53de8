//! The leader's proof that it still holds the lock.

use std::{sync::Arc, thread, time::Duration};

use anyhow::{Error, Result};
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use super::{errors::deposed, session::DatabaseSession};
use crate::clock::since_boot;

/// After this much silence the server takes the lock away, and the leader gives it up.
pub(super) const PATIENCE: Duration = Duration::from_secs(4);
/// A leader answers nobody unless it held the lock this recently. It is half of the smallest lease margin.
const ASSURANCE: Duration = Duration::from_secs(1);
const CONFIRM_EVERY: Duration = Duration::from_millis(200);

/// One holding of the leader's lock.
#[derive(Clone)]
pub(crate) struct Tenure {
    /// When the last confirmation that was answered was sent, in time since boot.
    confirmed: Arc<watch::Sender<Duration>>,
    /// Cancelling it gives the lock up, and ends every wait for the database.
    pub(super) over: CancellationToken,
}

impl Tenure {
    /// Keeps a session that has just got the lock. `first_words` serve as its first confirmation.
    pub(super) fn begin(session: DatabaseSession, first_words: &str) -> Result<Self> {
        let confirmed = Arc::new(watch::Sender::new(confirm(&session, first_words)?));
        let tenure = Self { confirmed, over: CancellationToken::new() };
        let kept = tenure.clone();
        thread::Builder::new().name("store-lock".into()).spawn(move || kept.keep(&session))?;
        Ok(tenure)
    }

    fn keep(&self, session: &DatabaseSession) {
        let _ends = self.over.drop_guard_ref();
        let pause = async || Ok(tokio::time::timeout(CONFIRM_EVERY, self.over.cancelled()).await.is_err());
        while session.waiter.wait(pause()).unwrap_or_default() {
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
fn confirm(session: &DatabaseSession, sql: &str) -> Result<Duration> {
    let sent = since_boot();
    session.waiter.wait_up_to(PATIENCE, async { Ok(session.client.batch_execute(sql).await?) })?;
    Ok(sent)
}
