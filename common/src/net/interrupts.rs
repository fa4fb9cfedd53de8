//! Ctrl-C, SIGTERM and a terminal that closes, for programs that have something to stop before they exit.

use std::io;

use tokio::signal::unix::{Signal, SignalKind, signal};

/// Once this exists, none of those signals ends the process.
pub struct Interrupts {
    interrupt: Signal,
    terminate: Signal,
    hangup: Option<Signal>,
}

impl Interrupts {
    /// Starts to catch them.
    pub fn catch() -> io::Result<Self> {
        Ok(Self {
            interrupt: signal(SignalKind::interrupt())?,
            terminate: signal(SignalKind::terminate())?,
            hangup: (!is_under_nohup()).then(|| signal(SignalKind::hangup())).transpose()?,
        })
    }

    /// Waits for one. Safe to cancel.
    pub async fn next(&mut self) {
        tokio::select! {
            _ = self.interrupt.recv() => {}
            _ = self.terminate.recv() => {}
            Some(()) = async { self.hangup.as_mut()?.recv().await } => {}
        }
        // The kernel and the shell each send a hang-up, and a second interrupt would cut the stopping short.
        self.hangup = None;
    }
}

/// Whether SIGHUP is ignored, as `nohup` leaves it. Catching it would undo that.
pub fn is_under_nohup() -> bool {
    let stat = procfs::process::Process::myself().and_then(|process| process.stat());
    stat.is_ok_and(|stat| stat.sigignore & 1 << (SignalKind::hangup().as_raw_value() - 1) != 0)
}
