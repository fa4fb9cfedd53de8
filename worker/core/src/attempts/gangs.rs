//! Members of gangs: each waits, once it is staged, until the master says that all are.

use allot_common::ids::AttemptId;

use super::{Attempts, PHASE_DELAY, steer};
use crate::{effects::Effect, executor::Control, time::Uptime};

impl Attempts {
    pub(super) fn note_staged(&mut self, id: AttemptId, port: u16, now: Uptime) {
        if let Some(attempt) = self.attempts.get_mut(&id) {
            attempt.is_staged = true;
            self.staged.add(id, port);
            self.changed(id, now + PHASE_DELAY);
        }
    }

    /// Lets a member run, unless it does already or is being stopped.
    pub(crate) fn go(&mut self, id: AttemptId, port: u16, now: Uptime, effects: &mut Vec<Effect>) {
        if let Some(attempt) = self.attempts.get_mut(&id).filter(|it| it.is_staged && it.stopping.is_none()) {
            attempt.go(now);
            self.staged.remove(id);
            steer(id, Control::Go(port), effects);
            self.changed(id, now + PHASE_DELAY);
        }
    }
}
