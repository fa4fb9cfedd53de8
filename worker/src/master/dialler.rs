//! Finding the master's access file and dialling it.

use std::{io, path::Path, pin::Pin};

use allot_common::{
    failure::{Failure, FailureKind},
    net::{
        access::{Access, Location, WORKER_ACCESS, check_address},
        connection::Connection,
    },
    wire::Epoch,
};
use serde::Deserialize;
use tokio::sync::watch;

/// The access file, if `--access -` asks for it. With `stays_open` it is only the first JSON value there.
pub(crate) fn access_from_stdin(location: &Location, stays_open: bool) -> Result<Option<Access>, Failure> {
    if location.access.as_deref() != Some(Path::new("-")) {
        return Ok(None);
    }
    if !stays_open {
        return location.access(WORKER_ACCESS).map(Some);
    }
    let mut access = Access::deserialize(&mut serde_json::Deserializer::from_reader(io::stdin()))
        .map_err(|error| Failure::bad_input(format!("standard input is not an access file: {error}")))?;
    if let Some(master) = &location.master {
        check_address(master).map_err(|failure| failure.at("--master"))?;
        access.masters = master.split(',').map(String::from).collect();
    }
    Ok(Some(access))
}

type Dial = Pin<Box<dyn Future<Output = Result<(Connection, Epoch), Failure>> + Send>>;

pub(crate) struct Dialler {
    /// Where to read the access file afresh, unless it came on standard input.
    location: Option<Location>,
    /// The last good one.
    access: watch::Sender<Option<Access>>,
    /// The highest epoch among the masters with that file's certificate.
    epoch: Epoch,
    dial: Option<Dial>,
}

impl Dialler {
    pub(crate) fn new(location: &Location, access: Option<Access>) -> Self {
        let location = access.is_none().then(|| location.clone());
        Self { location, access: watch::Sender::new(access), epoch: None, dial: None }
    }

    /// The access file as it changes, for other connections and for tasks' access files.
    pub(crate) fn access(&self) -> watch::Receiver<Option<Access>> {
        self.access.subscribe()
    }

    pub(crate) fn start(&mut self) {
        let (access, seen) = (self.read_access(), self.epoch);
        self.dial = Some(Box::pin(async move { Connection::dial_since(&access?, true, seen).await }));
    }

    /// Waits for a dial to be started, and to end. Safe to cancel. A connection comes with its master's certificate.
    pub(crate) async fn outcome(&mut self) -> Result<(Connection, String), Failure> {
        let Some(dial) = &mut self.dial else { return std::future::pending().await };
        let result = dial.await;
        self.dial = None;
        let used = self.access.borrow().clone();
        match result {
            Ok((connection, epoch)) => {
                self.epoch = self.epoch.max(epoch);
                Ok((connection, used.map(|access| access.certificate).unwrap_or_default()))
            }
            // A new master has replaced the file meanwhile.
            Err(failure) if self.read_access().ok() != used => {
                Err(Failure::new(FailureKind::Unreachable, failure.message))
            }
            Err(failure) => Err(failure),
        }
    }

    fn read_access(&mut self) -> Result<Access, Failure> {
        let nowhere = || Err(Failure::bad_input("there is no access file"));
        match self.location.as_ref().map_or_else(nowhere, |location| location.access(WORKER_ACCESS)) {
            Ok(access) => {
                if self
                    .access
                    .send_replace(Some(access.clone()))
                    .is_some_and(|last| last.certificate != access.certificate)
                {
                    self.epoch = None;
                }
                Ok(access)
            }
            Err(failure) => self.access.borrow().clone().ok_or(failure),
        }
    }
}
