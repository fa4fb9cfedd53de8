//! A worker's two processes, and killing them.

use super::{Process, Signal, children_of, is_alive, signal, wait_until};

/// The guardian's child, which runs the tasks.
pub(crate) fn worker_proper(guardian: &Process) -> i32 {
    children_of(guardian.pid())[0]
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Victim {
    Guardian,
    Proper,
    /// Neither gets to clean up after the other.
    Both,
}

impl Victim {
    /// Sends SIGKILL, and waits until both processes have ended.
    #[track_caller]
    pub(crate) fn kill(self, guardian: &Process) {
        let proper = worker_proper(guardian);
        match self {
            Self::Guardian => guardian.signal(Signal::SIGKILL),
            Self::Proper => signal(proper, Signal::SIGKILL),
            // The other way round fails: the kernel wakes a stopped process whose group loses its parent.
            Self::Both => {
                guardian.freeze();
                signal(proper, Signal::SIGKILL);
                wait_until("the worker proper is dead", || !is_alive(proper));
                guardian.signal(Signal::SIGKILL);
            }
        }
        guardian.finish();
        wait_until("the worker proper has ended", || !is_alive(proper));
    }
}
