//! The store, and the connections that read it away from the ring.

mod attempts;
mod bulk;
pub(crate) mod calls;
pub(crate) mod copy;
pub(crate) mod database;
mod disk;
pub(crate) mod fetched;
pub(crate) mod files;
pub(crate) mod history;
pub(crate) mod listings;
pub(crate) mod load;
pub(crate) mod mark;
mod members;
pub(crate) mod notices;
pub(crate) mod output;
pub(crate) mod place;
pub(crate) mod postgres;
mod reserve;
pub(crate) mod salvage;
pub(crate) mod schema;
pub(crate) mod search;
pub(crate) mod shelves;
pub(crate) mod spending;
mod sqlite;
mod successors;
#[cfg(test)]
mod tests;
pub(crate) mod tokens;
pub(crate) mod usage;
pub(crate) mod whereabouts;
pub(crate) mod write;
pub(crate) mod writer;

use std::sync::Arc;

use allot_common::{
    failure::{Failure, FailureKind},
    wire::Epoch,
};
use anyhow::{Context, Result};
use parking_lot::Mutex;
use tokio::sync::Semaphore;

use self::{
    database::Database,
    place::Place,
    postgres::{Postgres, tenure::Tenure, url::Server},
    sqlite::Sqlite,
};

const READERS: usize = 8;

impl Server {
    /// Whether a master has run on this database. It blocks, so it is not for async code.
    pub fn holds_store(&self) -> Result<bool, Failure> {
        let store = Store::new(Place::Server(self.clone()), None);
        store.reader().and_then(|mut db| schema::exists(&mut *db)).map_err(|error| store.place.unusable(&error))
    }
}

pub(crate) struct Store {
    pub(crate) place: Place,
    /// The hold on a store that standby masters share. Dropping the store ends it.
    pub(crate) tenure: Option<Tenure>,
    epoch: Mutex<Epoch>,
    idle_readers: Mutex<Vec<Box<dyn Database>>>,
    readers: Arc<Semaphore>,
}

impl Store {
    pub(crate) fn new(place: Place, tenure: Option<Tenure>) -> Self {
        Self {
            place,
            tenure,
            epoch: Mutex::default(),
            idle_readers: Mutex::default(),
            readers: Arc::new(Semaphore::new(READERS)),
        }
    }

    /// The connection of the one writer. The caller holds the folder's [`files::lock`], or a tenure.
    pub(crate) fn writer(&self) -> Result<Box<dyn Database>> {
        match &self.place {
            Place::File(path) => Ok(Box::new(Sqlite::open_for_writing(path)?)),
            Place::Server(server) => {
                let mut db = Postgres::open_for_writing(server, self.tenure.as_ref().context("it is not locked")?)?;
                *self.epoch.lock() = Some(db.take_charge()?);
                Ok(Box::new(db))
            }
        }
    }

    /// The writer's epoch.
    pub(crate) fn epoch(&self) -> Epoch {
        *self.epoch.lock()
    }

    fn reader(&self) -> Result<Box<dyn Database>> {
        Ok(match &self.place {
            Place::File(path) => Box::new(Sqlite::open_for_reading(path)?),
            Place::Server(server) => Box::new(Postgres::open_for_reading(server, self.tenure.as_ref())?),
        })
    }

    /// Waits until this master may speak for the store.
    pub(crate) async fn assured(&self) {
        if let Some(tenure) = &self.tenure {
            tenure.assured().await;
        }
    }

    /// Waits until it never may again.
    pub(crate) async fn deposed(&self) -> anyhow::Error {
        match &self.tenure {
            Some(tenure) => tenure.ended().await,
            None => std::future::pending().await,
        }
    }

    /// Lets a standby take over, and ends every wait for the database.
    pub(crate) fn resign(&self) {
        self.tenure.iter().for_each(Tenure::end);
    }

    /// Reads on another thread.
    pub(crate) async fn read<T: Send + 'static>(
        self: &Arc<Self>,
        read: impl FnOnce(&mut dyn Database) -> Result<T> + Send + 'static,
    ) -> Result<T, Failure> {
        let (store, turn) = (self.clone(), self.readers.clone().acquire_owned().await);
        let reading = tokio::task::spawn_blocking(move || {
            let idle = store.idle_readers.lock().pop();
            let mut db = idle.map_or_else(|| store.reader(), Ok)?;
            let value = read(&mut *db)?;
            store.idle_readers.lock().push(db);
            drop(turn);
            Ok(value)
        });
        reading.await.unwrap_or_else(|panic| Err(panic.into())).map_err(|error: anyhow::Error| {
            error.downcast().unwrap_or_else(|error| {
                Failure::new(FailureKind::Unavailable, format!("cannot read the store: {error:#}"))
            })
        })
    }

    /// Closes the idle readers, so that the writer is the last to close, and folds its log into the file.
    pub(crate) fn close_readers(&self) {
        self.idle_readers.lock().clear();
    }
}

impl Drop for Store {
    fn drop(&mut self) {
        self.resign();
    }
}
