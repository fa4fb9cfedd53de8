//! Empty stores of both kinds.

use std::{env, io::Write as _, thread, time::Duration};

use allot_core::record::Record;
use tempfile::TempDir;

use crate::store::{
    Store,
    database::{Database, Row},
    place::Place,
    postgres::{
        lock::Candidate,
        url::{Server, StoreUrl},
    },
    write::{Write, commit},
};

/// A store with its writer.
pub(super) struct Open {
    pub(super) db: Box<dyn Database>,
    pub(super) store: Store,
}

impl Open {
    /// Waits for the lock, if the store has one.
    pub(super) fn locked(place: Place) -> Store {
        let tenure = if let Place::Server(server) = &place {
            (0..6000).find_map(|_| {
                let locked = Candidate::connect(server).unwrap().try_lock().unwrap();
                locked.map(|(_, tenure)| tenure).inspect_err(|_| thread::sleep(Duration::from_millis(10))).ok()
            })
        } else {
            None
        };
        Store::new(place, tenure)
    }

    pub(super) fn at(place: Place) -> Self {
        let store = Self::locked(place);
        Self { db: store.writer().unwrap(), store }
    }

    /// Gives the lock up, and opens the store again.
    pub(super) fn reopen(self) -> Self {
        let place = self.store.place.clone();
        drop(self);
        Self::at(place)
    }

    /// Says whether forgotten jobs still have rows.
    pub(super) fn commit(&mut self, records: impl IntoIterator<Item = Record>) -> bool {
        commit(&mut *self.db, &Vec::from_iter(records.into_iter().map(Write::Record)), false).unwrap()
    }

    pub(super) fn count(&mut self, table: &str) -> u64 {
        self.db.first(&format!("SELECT count(*) FROM {table}"), &[], |row| row.integer(0)).unwrap().unwrap()
    }

    /// Every row of every table, in one order.
    pub(super) fn dump(&mut self) -> Vec<String> {
        let mut rows = Vec::new();
        for table in self.db.tables().unwrap().iter().filter(|table| *table != "meta") {
            let show = |row: Row| Ok(format!("{table} {:?}", row.0));
            rows.extend(self.db.all(&format!("SELECT * FROM {table}"), &[], show).unwrap());
        }
        rows.sort();
        rows
    }
}

/// A schema of one test's own, on the server that `ALLOT_TEST_POSTGRES` names.
pub(super) struct Schema {
    name: String,
    url: String,
}

impl Schema {
    /// Without a server, says that the test was skipped.
    pub(super) fn new() -> Option<Self> {
        let Ok(url) = env::var("ALLOT_TEST_POSTGRES") else {
            let test = thread::current().name().unwrap_or_default().to_string();
            // The test runner would swallow `eprintln!`.
            writeln!(std::io::stderr(), "{test} on PostgreSQL was skipped: ALLOT_TEST_POSTGRES names no server").ok();
            return None;
        };
        let schema = Self { name: format!("test_{:x}", fastrand::u64(..)), url };
        schema.administer(&format!("CREATE SCHEMA {}", schema.name));
        Some(schema)
    }

    /// Its server, with further options of the form `-cNAME=VALUE`.
    pub(super) fn server_with(&self, options: &str) -> Server {
        let joint = if self.url.contains('?') { '&' } else { '?' };
        let url = format!("{}{joint}options=-csearch_path={} {options}", self.url, self.name);
        url.parse::<StoreUrl>().unwrap().server().unwrap()
    }

    pub(super) fn place(&self) -> Place {
        Place::Server(self.server_with(""))
    }

    /// Runs a statement on a connection of its own.
    pub(super) fn administer(&self, sql: &str) {
        let mut db = Store::new(self.place(), None).reader().unwrap();
        db.execute("SET default_transaction_read_only = off", &[]).unwrap();
        db.execute(sql, &[]).unwrap();
    }
}

impl Drop for Schema {
    fn drop(&mut self) {
        if !thread::panicking() {
            self.administer(&format!("DROP SCHEMA {} CASCADE", self.name));
        }
    }
}

/// Runs a test on an empty SQLite store, and then on an empty PostgreSQL one.
pub(super) fn on_each_store(test: impl Fn(Open)) {
    let dir = TempDir::new().unwrap();
    test(Open::at(dir.path().into()));
    if let Some(schema) = Schema::new() {
        test(Open::at(schema.place()));
    }
}
