//! One connection to PostgreSQL, driven by whichever thread waits for it.

use std::time::Duration;

use anyhow::Result;
use tokio::runtime::Runtime;
use tokio_postgres::Client;
use tokio_util::sync::CancellationToken;

use super::{
    dial::dial,
    errors::{classify, deposed, silent},
    url::Server,
};

pub(super) struct DatabaseSession {
    pub(super) client: Client,
    pub(super) waiter: Waiter,
    /// The server that was asked for, narrowed to the address that answered.
    pub(super) server: Server,
    /// How long a query may take.
    pub(super) patience: Option<Duration>,
    settings: String,
}

pub(super) struct Waiter {
    /// It is taken only when the waiter is dropped.
    runtime: Option<Runtime>,
    /// Ends every wait, since a server that is cut off never answers.
    abandoned: CancellationToken,
}

impl DatabaseSession {
    /// Connects, and runs some statements that set the session up.
    pub(super) fn open(server: &Server, settings: &str, abandoned: CancellationToken) -> Result<Self> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let waiter = Waiter { runtime: Some(runtime), abandoned };
        let (client, server) = waiter.wait(dial(server, settings))?;
        Ok(Self { client, waiter, server, patience: None, settings: settings.into() })
    }

    /// Blocks until some work with its client is done.
    pub(super) fn wait<T>(&self, work: impl AsyncFnOnce(&Client) -> Result<T>) -> Result<T> {
        match self.patience {
            Some(patience) => self.waiter.wait_up_to(patience, work(&self.client)),
            None => self.waiter.wait(work(&self.client)),
        }
    }

    /// A new one like it.
    pub(super) fn reopen(&self) -> Result<Self> {
        Self::open(&self.server, &self.settings, self.waiter.abandoned.clone())
    }
}

impl Waiter {
    /// Blocks until some work on the connection is done.
    pub(super) fn wait<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        self.runtime.as_ref().expect("the waiter is alive").block_on(async {
            tokio::select! {
                biased;
                () = self.abandoned.cancelled() => Err(deposed()),
                result = work => result.map_err(|error| error.downcast().map_or_else(|other| other, classify)),
            }
        })
    }

    pub(super) fn wait_up_to<T>(&self, patience: Duration, work: impl Future<Output = Result<T>>) -> Result<T> {
        self.wait(async { tokio::time::timeout(patience, work).await.map_err(|_| silent(patience))? })
    }
}

impl Drop for Waiter {
    fn drop(&mut self) {
        // Dropping a runtime in the usual way panics on the ring's thread.
        self.runtime.take().map(Runtime::shutdown_background).unwrap_or_default();
    }
}
