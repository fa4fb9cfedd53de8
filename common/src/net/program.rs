//! What every binary does at its start and end.

use std::{
    io::{IsTerminal, Write},
    process::ExitCode,
};

use tracing_subscriber::{
    filter::{LevelFilter, Targets},
    prelude::*,
};

use crate::{failure::Failure, text::printable};

/// Sends log lines to standard error. `ALLOT_LOG` sets the level, which is `info` by default.
pub fn start_logging() {
    let level = std::env::var("ALLOT_LOG").ok().and_then(|level| level.parse().ok());
    // ractor would keep a span for every actor, and put its id on each line.
    let filter =
        Targets::new().with_default(level.unwrap_or(LevelFilter::INFO)).with_target("ractor", LevelFilter::WARN);
    let logger = tracing_subscriber::fmt::layer()
        .with_writer(std::io::stderr)
        .with_ansi(std::io::stderr().is_terminal())
        .with_target(false)
        .log_internal_errors(false);
    // It fails only if logging has been started already.
    tracing_subscriber::registry().with(filter).with(logger).try_init().ok();
}

/// Prints the error, if any, and gives the exit code: a [`Failure`]'s own, or else 1.
pub fn finish(result: anyhow::Result<ExitCode>) -> ExitCode {
    result.unwrap_or_else(|error| {
        let lines: Vec<String> = format!("{error:#}").split('\n').map(|line| printable(line).into()).collect();
        // One write, so that processes that share a terminal do not mix their lines.
        std::io::stderr().write_all(format!("error: {}\n", lines.join("\n")).as_bytes()).ok();
        ExitCode::from(error.downcast_ref::<Failure>().map_or(1, Failure::exit_code))
    })
}
