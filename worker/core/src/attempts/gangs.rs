//! Members of gangs: each waits, once it is staged, until the master says that all are.

use std::collections::BTreeMap;

use allot_common::{ids::AttemptId, wire::worker::FromWorker};

use super::{Attempts, PHASE_DELAY, steer};
use crate::{effects::Effect, executor::Control, time::Uptime};

/// The members that wait: each one's port, and whether this connection has heard of it.
#[derive(Default)]
pub(super) struct Staged(BTreeMap<AttemptId, (u16, bool)>);

impl Staged {
    pub(super) fn tell_again(&mut self) {
        self.0.values_mut().for_each(|(_, told)| *told = false);
    }

    pub(super) fn remove(&mut self, id: AttemptId) {
        self.0.remove(&id);
    }
}

impl Attempts {
    pub(super) fn note_staged(&mut self, id: AttemptId, port: u16, now: Uptime) {
        if let Some(attempt) = self.attempts.get_mut(&id) {
            attempt.is_staged = true;
            self.staged.0.insert(id, (port, false));
            self.changed(id, now + PHASE_DELAY);
        }
    }

    /// What the master has yet to hear of the members that wait.
    pub(crate) fn take_staged(&mut self) -> impl Iterator<Item = FromWorker> {
        let tell = |(id, (port, told)): (&AttemptId, &mut (u16, bool))| {
            (!std::mem::replace(told, true)).then_some(FromWorker::Staged(*id, *port))
        };
        self.staged.0.iter_mut().filter_map(tell)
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
