//! Ctrl-C, SIGTERM and a terminal that closes, for commands that have something to stop before they exit.

use std::io;

use allot_common::net::program::is_under_nohup;
use tokio::signal::unix::{Signal, SignalKind, signal};

/// Once this exists, none of those signals ends the process.
pub(crate) struct Interrupts {
    interrupt: Signal,
    terminate: Signal,
    hangup: Option<Signal>,
}

impl Interrupts {
    pub(crate) fn catch() -> io::Result<Self> {
        Ok(Self {
            interrupt: signal(SignalKind::interrupt())?,
            terminate: signal(SignalKind::terminate())?,
            hangup: (!is_under_nohup()).then(|| signal(SignalKind::hangup())).transpose()?,
        })
    }

    pub(crate) async fn next(&mut self) {
        tokio::select! {
            _ = self.interrupt.recv() => {}
            _ = self.terminate.recv() => {}
            Some(()) = async { self.hangup.as_mut()?.recv().await } => {}
        }
        // The kernel and the shell each send a hang-up, and a second interrupt would cut the stopping short.
        self.hangup = None;
    }
}
