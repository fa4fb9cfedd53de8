//! How a session ends: stop the tasks, kill what they left behind, deliver, and say goodbye.

use std::mem;

use allot_common::{failure::Failure, states::Outcome};

use super::{Session, departure::Leaving, send};
use crate::{
    attempts::StopReason,
    effects::{Effect, Fatal, StopCause},
    spool::Spool,
    time::Uptime,
};

impl<S: Spool> Session<S> {
    pub(super) fn obey(&mut self, cause: StopCause, now: Uptime, effects: &mut Vec<Effect>) {
        const STOPPED: &str = "the worker was stopped";
        match cause {
            StopCause::Signal => self.leave(STOPPED, now, effects),
            StopCause::SecondSignal => {
                self.leave(STOPPED, now, effects);
                self.attempts.stop_all(&StopReason::new(Outcome::Preempted, STOPPED), true, now, effects);
            }
            StopCause::GuardianDied => {
                self.leaving.get_or_insert_default().orphaned = true;
                self.abandon_tasks("the worker's guardian process died", now, effects);
            }
        }
    }

    /// Begins a clean stop.
    pub(super) fn leave(&mut self, why: &str, now: Uptime, effects: &mut Vec<Effect>) {
        if self.leaving.is_none() {
            effects.push(Effect::Notice(format!("`{}` is leaving: {why}", self.profile.name)));
            self.leaving = Some(Leaving::default());
            self.attempts.stop_all(&StopReason::new(Outcome::Preempted, why), false, now, effects);
        }
    }

    /// Ends the session because no retry can help.
    pub(super) fn give_in(&mut self, refusal: Failure, now: Uptime, effects: &mut Vec<Effect>) {
        self.leaving.get_or_insert_default().refusal = Some(refusal);
        self.disconnect("it refused this worker", now, effects);
        self.abandon_tasks("the master refused the worker", now, effects);
    }

    /// Takes the next step of leaving. Gives the session's result when there is none left.
    pub(super) fn depart(&mut self, now: Uptime, effects: &mut Vec<Effect>) -> Option<Result<(), Fatal>> {
        let leaving = self.leaving.as_mut().filter(|_| self.attempts.is_empty())?;
        if !mem::replace(&mut leaving.sweeping, true) {
            effects.push(Effect::Sweep);
            self.redial.hurry();
        }
        let give_up_at = leaving.give_up_at?;
        if let Some(refusal) = leaving.refusal.take() {
            return Some(Err(Fatal::Refused(refusal)));
        }
        if leaving.master_away || now >= give_up_at {
            return Some(if leaving.orphaned {
                Err(Fatal::Broken("the guardian process died".into()))
            } else {
                Ok(())
            });
        }
        let conversation = self.conversation.as_mut().filter(|it| it.is_joined() && self.reports.is_empty())?;
        send(conversation.goodbye(), effects);
        None
    }
}
