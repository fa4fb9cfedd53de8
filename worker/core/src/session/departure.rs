//! How far a session has come with leaving.

use std::time::Duration;

use allot_common::failure::Failure;

use crate::time::Uptime;

/// How long a worker with no tasks left waits for a master that acknowledges nothing.
const PATIENCE: Duration = Duration::from_secs(3);

#[derive(Default)]
pub(super) struct Leaving {
    /// Its attempts have ended, and the last sweep has been asked for.
    pub(super) sweeping: bool,
    /// Set once every process is dead.
    pub(super) give_up_at: Option<Uptime>,
    /// The master has heard the goodbye, or is not there to hear it.
    pub(super) master_away: bool,
    /// Why the master will not have this worker.
    pub(super) refusal: Option<Failure>,
    pub(super) orphaned: bool,
}

impl Leaving {
    pub(super) fn give_up_at(&self) -> Option<Uptime> {
        self.give_up_at
    }

    pub(super) fn is_refused(&self) -> bool {
        self.refusal.is_some()
    }

    pub(super) fn note_swept(&mut self, now: Uptime) {
        self.give_up_at = self.sweeping.then_some(now + PATIENCE);
    }

    pub(super) fn note_progress(&mut self, now: Uptime) {
        self.give_up_at = self.give_up_at.map(|_| now + PATIENCE);
    }

    pub(super) fn note_master_away(&mut self) {
        self.master_away = self.give_up_at.is_some();
    }
}
