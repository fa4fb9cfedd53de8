//! What PostgreSQL's errors mean to a master.

use std::time::Duration;

use allot_common::failure::{Failure, FailureKind};
use anyhow::Error;
use tokio_postgres::error::{Severity, SqlState};

/// The code with which the server fails the transaction of a writer that has been replaced.
pub(super) const OTHER_EPOCH: &str = "AL001";

/// Only an error that the server reported, and survived, says that a statement had no effect.
pub(super) fn classify(error: tokio_postgres::Error) -> Error {
    match error.as_db_error() {
        Some(refusal) if refusal.code().code() == OTHER_EPOCH => deposed(),
        Some(refusal) if refusal.parsed_severity() == Some(Severity::Error) => Error::msg(words(error)),
        _ => lost(words(error)),
    }
}

/// Tells a server that is away from one that will not have us.
pub(super) fn classify_refusal(error: tokio_postgres::Error) -> Error {
    // The classes of broken connections, lacking resources, and a server that starts or stops.
    let is_passing = |code: &SqlState| ["08", "53", "57"].iter().any(|class| code.code().starts_with(class));
    let source = std::error::Error::source(&error).and_then(|source| source.downcast_ref::<std::io::Error>());
    let is_away = error.is_closed()
        || error.code().is_some_and(is_passing)
        || source.is_some_and(|source| source.kind() != std::io::ErrorKind::InvalidData);
    if is_away { lost(words(error)) } else { Failure::new(FailureKind::Denied, words(error)).into() }
}

/// Leaves out a server's details, which quote the row.
fn words(error: tokio_postgres::Error) -> String {
    match error.as_db_error() {
        Some(refusal) => refusal.message().into(),
        None => format!("{:#}", Error::from(error)),
    }
}

/// An error that [`is_lost`](crate::store::database::is_lost).
pub(super) fn lost(cause: impl std::fmt::Display) -> Error {
    Failure::new(FailureKind::Unreachable, format!("the database is out of reach: {cause}")).into()
}

/// Another, for a server that says nothing.
pub(super) fn silent(patience: Duration) -> Error {
    lost(format!("no answer came in {} s", patience.as_secs()))
}

/// Another, for the lock.
pub(super) fn deposed() -> Error {
    Failure::new(FailureKind::Unreachable, "this master no longer holds the store's lock").into()
}
