//! Standing by: waiting for the lock of a PostgreSQL store while another master leads.

use std::{future::ready, sync::Arc, thread, time::Duration};

use allot_common::{
    failure::{Failure, FailureKind},
    text::printable,
};
use anyhow::Result;
use futures_util::future::join_all;
use tokio::net::TcpListener;

use crate::{
    credentials::LeadersNote,
    listener,
    setup::Setup,
    store::{
        Store,
        database::Database,
        place::Place,
        postgres::{lock::Candidate, url::Server},
        schema,
    },
};

/// The pause between two tries at the lock, or at reaching the database.
const POLL: Duration = Duration::from_millis(200);

/// Waits until this master may write the store. At the start, a database that cannot be used is an error. Later
/// it is an outage, and is waited out.
pub(crate) async fn wait(setup: &Arc<Setup>, is_start: bool) -> Result<Store> {
    let Place::Server(server) = setup.place.clone() else { return Ok(Store::new(setup.place.clone(), None)) };
    let mut standby = Standby { setup: setup.clone(), server, has_reached: !is_start, said: String::new(), note: None };
    let http = setup.http.as_ref().map(|http| http.port()).transpose()?;
    // A YACS client reads no reply, so only the log can tell of it.
    let dropped = Failure::new(FailureKind::Unavailable, "this master stands by, and takes no YACS request");
    let ports = [(Some(&setup.listener), Ok(())), (http.as_ref(), Ok(())), (setup.yacs.as_ref(), Err(dropped))];
    tokio::select! {
        biased;
        store = tokio::task::spawn_blocking(move || standby.run()) => store?,
        _ = join_all(ports.map(turn_away)) => unreachable!(),
    }
}

/// Closes each connection at once, so that its dialler tries another master.
async fn turn_away((port, outcome): (Option<&TcpListener>, Result<(), Failure>)) {
    if let Some(port) = port {
        listener::accept(port, |_| ready(outcome.clone())).await;
    }
}

struct Standby {
    setup: Arc<Setup>,
    server: Server,
    has_reached: bool,
    /// The last thing logged, which is not logged again.
    said: String,
    /// What the access files were last written from.
    note: Option<LeadersNote>,
}

impl Standby {
    fn run(&mut self) -> Result<Store> {
        loop {
            if self.has_reached {
                thread::sleep(POLL);
            }
            match self.compete() {
                Ok(store) => return Ok(store),
                Err(error) if !self.has_reached => return Err(self.setup.place.unusable(&error).into()),
                Err(error) => self.say(format!("waiting for the store {}: {error:#}", self.server)),
            }
        }
    }

    fn compete(&mut self) -> Result<Store> {
        let mut candidate = Candidate::connect(&self.server)?;
        loop {
            candidate = match candidate.try_lock()? {
                Ok((server, tenure)) => {
                    self.refresh_config();
                    return Ok(Store::new(Place::Server(server), Some(tenure)));
                }
                Err(candidate) => candidate,
            };
            self.follow(&mut candidate.db)?;
            if !self.has_reached && self.setup.config.borrow().files.is_none() {
                tracing::warn!("a takeover would lack jobs' files, unless `files` in the config names a shared place");
            }
            self.has_reached = true;
            let address = self.setup.listener.local_addr()?;
            self.say(format!("standing by on {address}: another master leads {}", self.server));
            thread::sleep(POLL);
        }
    }

    /// Keeps this state folder's access files like the leader's.
    fn follow(&mut self, db: &mut dyn Database) -> Result<()> {
        if !schema::exists(db)? {
            return Ok(());
        }
        // A release that could not take over must say so now.
        schema::version(db)?;
        let Some(note) = LeadersNote::read(db)?.filter(|note| Some(note) != self.note.as_ref()) else { return Ok(()) };
        let mut masters = note.masters.clone();
        masters.extend(self.setup.advertised.iter().filter(|address| !note.masters.contains(address)).cloned());
        if masters != note.masters {
            tracing::warn!(
                "the leader's access files lack this master; start every master with --advertise {}",
                printable(&masters.join(","))
            );
        }
        self.setup.credentials(db, masters)?.write_files(&note, &self.setup.dir)?;
        self.note = Some(note);
        Ok(())
    }

    /// The leader may have reloaded its config since this master read its own.
    fn refresh_config(&self) {
        if self.has_reached {
            match self.setup.options.read_config() {
                Ok(config) => drop(self.setup.config.send_replace(config)),
                Err(failure) => tracing::error!("the config is unchanged: {}", printable(&failure.message)),
            }
        }
    }

    fn say(&mut self, news: String) {
        if news != self.said {
            tracing::info!("{}", printable(&news));
            self.said = news;
        }
    }
}
