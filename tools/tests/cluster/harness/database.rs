//! PostgreSQL for one test: a schema on the server that `ALLOT_TEST_POSTGRES` names, or a server of its own.

use std::{env, fs, net::SocketAddr, process::Command, thread};

use tempfile::TempDir;

use super::skip::or_skip;

const SCRIPT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../.ci/postgres");

/// Dropping it removes the schema, or the server.
pub(crate) struct Database {
    /// What `--store` takes.
    pub(crate) url: String,
    own_server: Option<TempDir>,
}

fn named_server() -> Option<String> {
    or_skip(env::var("ALLOT_TEST_POSTGRES").ok(), "ALLOT_TEST_POSTGRES names no server")
}

#[track_caller]
fn output(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(output.status.success() || thread::panicking(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap().trim().into()
}

impl Database {
    pub(crate) fn shared() -> Option<Self> {
        let (url, schema) = (named_server()?, format!("test_{:x}", fastrand::u64(..)));
        let joint = if url.contains('?') { '&' } else { '?' };
        let database = Self { url: format!("{url}{joint}options=-csearch_path%3D{schema}"), own_server: None };
        database.sql(&format!("CREATE SCHEMA {schema}"));
        Some(database)
    }

    /// One that the test may restart. It takes only TLS, and its certificate is for 127.0.0.1 alone.
    pub(crate) fn private() -> Option<Self> {
        named_server()?;
        let mut database = Self { url: String::new(), own_server: Some(TempDir::new().unwrap()) };
        database.url = database.control("start");
        Some(database)
    }

    /// Has a private server `start` or `crash`.
    #[track_caller]
    pub(crate) fn control(&self, action: &str) -> String {
        output(Command::new(SCRIPT).arg(action).arg(self.own_server.as_ref().unwrap().path()))
    }

    /// Restarts a private server with this `pg_hba.conf`, and these further settings.
    pub(crate) fn reconfigure(&self, rules: &str, settings: &str) {
        self.control("crash");
        let data = self.own_server.as_ref().unwrap().path().join("data");
        fs::write(data.join("pg_hba.conf"), rules).unwrap();
        fs::write(data.join("postgresql.auto.conf"), settings).unwrap();
        self.control("start");
    }

    #[track_caller]
    pub(crate) fn sql(&self, sql: &str) -> String {
        output(Command::new("psql").args(["-XAtq", "-c", sql, &self.url]))
    }

    /// The URL must give an IP address and a port.
    pub(crate) fn address(&self) -> SocketAddr {
        self.url.split_once('@').unwrap().1.split('/').next().unwrap().parse().unwrap()
    }

    /// The URL, by way of a proxy.
    pub(crate) fn through(&self, proxy: SocketAddr) -> String {
        self.url.replace(&self.address().to_string(), &proxy.to_string())
    }
}

impl Drop for Database {
    fn drop(&mut self) {
        match &self.own_server {
            Some(_) => self.control("crash"),
            None => self.sql(&format!("DROP SCHEMA {} CASCADE", self.url.rsplit_once("%3D").unwrap().1)),
        };
    }
}
