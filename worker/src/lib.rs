//! The Allot worker: it joins a master, runs tasks, and reports their output and results.
//!
//! The process that the user starts is the `guardian`. Its child, the worker proper, runs the `driver`: one event loop
//! that gives the session of `allot-worker-core` its events, and carries out what that decides.

mod clock;
mod container;
mod driver;
mod files;
mod guardian;
mod host;
mod master;
mod options;
mod process;
mod serve;
mod sleeper;
mod spool;

use std::process::ExitCode;

use allot_common::net::{access::Location, program::start_logging};

pub use crate::{options::WorkerOptions, sleeper::sleeper};

/// Runs a worker until it is stopped.
///
/// It starts the current program again with the same arguments and one more flag, so those arguments must
/// lead back here.
pub fn run(options: WorkerOptions, location: &Location) -> anyhow::Result<ExitCode> {
    start_logging();
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let result = if options.guarded {
        runtime.block_on(serve::serve(&options, location)).map(|()| ExitCode::SUCCESS)
    } else {
        runtime.block_on(guardian::guard(&options, location, async |briefing| {
            serve::farewell(&options, location, briefing).await
        }))
    };
    // A name lookup may still be under way.
    runtime.shutdown_background();
    result
}
