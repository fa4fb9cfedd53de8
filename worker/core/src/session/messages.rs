//! What the session does when a connection opens, speaks or breaks.

use std::time::Duration;

use allot_common::{
    failure::{Failure, FailureKind},
    states::Outcome,
    units::Size,
    wire::worker::{Assignment, Consumption, Ending, FromWorker, Join, Report, Terms, ToWorker},
};

use super::{Profile, Session, send};
use crate::{
    attempts::StopReason,
    conversation::Conversation,
    effects::Effect,
    executor::{Control, Instruction},
    spool::Spool,
    time::{Uptime, millis},
};

impl<S: Spool> Session<S> {
    pub(super) fn take_dial_failure(&mut self, failure: Failure, now: Uptime, effects: &mut Vec<Effect>) {
        self.redial.back_off(now);
        if !matches!(failure.kind, FailureKind::Unreachable | FailureKind::Unavailable) {
            return self.give_in(failure, now, effects);
        }
        match &mut self.leaving {
            Some(leaving) => leaving.note_master_away(),
            None => self.complain(format!("waiting for the master: {failure}"), effects),
        }
    }

    pub(super) fn join(&mut self, master: String, now: Uptime, effects: &mut Vec<Effect>) {
        self.collect_reports();
        if self.reports.spool.master() != master {
            if !self.attempts.is_empty() {
                effects.push(Effect::HangUp);
                self.redial.back_off(now);
                return self.abandon_tasks("another master has replaced theirs", now, effects);
            }
            self.reports.start_over(master, effects);
        }
        let Profile { name, identity, session, mut offer, .. } = self.profile.clone();
        offer.address = offer.address.or(self.local_address.map(|address| address.to_string()));
        let join = Join {
            name,
            identity,
            session,
            offer,
            holding: self.attempts.ids().chain(self.reports.results().iter().copied()).collect(),
            provisioned: self.attempts.provisioned().clone(),
            leaving: self.leaving.is_some(),
            lifetime_ms: self.end_of_life.map(|end| millis(end.saturating_sub(now))),
        };
        self.conversation = Some(Conversation::open(now, join.leaving));
        send(Some(FromWorker::Join(Box::new(join))), effects);
    }

    pub(super) fn take_message(&mut self, message: Result<ToWorker, Failure>, now: Uptime, effects: &mut Vec<Effect>) {
        let Some(conversation) = &mut self.conversation else { return };
        conversation.heard = now;
        match message {
            Ok(ToWorker::Terms(terms)) => self.take_terms(terms, now, effects),
            Ok(ToWorker::Beat { sent_ms }) => self.lease.renew(Uptime::from_millis(sent_ms).min(now)),
            Ok(ToWorker::Start(tasks)) if conversation.is_joined() && !conversation.said_goodbye() => {
                self.start(tasks, now, effects);
            }
            Ok(ToWorker::Start(_)) => {}
            Ok(ToWorker::Queue(successors)) => self.attempts.queue(successors),
            Ok(ToWorker::Recall) if conversation.said_goodbye() => {}
            Ok(ToWorker::Recall) => {
                send(Some(self.attempts.recall()).filter(|ids| !ids.is_empty()).map(FromWorker::Returned), effects);
            }
            Ok(ToWorker::Stop(attempt, outcome)) => {
                self.attempts.stop(attempt, &StopReason { outcome, message: None }, false, now, effects);
            }
            Ok(ToWorker::Allow(attempt, stream, up_to)) => {
                effects.push(Effect::Execute(Instruction::Steer(attempt, Control::Allow(stream, up_to))));
            }
            Ok(ToWorker::Call(call)) => self.execs.take_call(call, &self.attempts, now, effects),
            Ok(ToWorker::Go(attempt, port)) => self.attempts.go(attempt, port, now, effects),
            Ok(ToWorker::Signal(attempt, signal)) => {
                effects.push(Effect::Execute(Instruction::Steer(attempt, Control::Signal(signal))));
            }
            Ok(ToWorker::Ack) => {
                self.reports.acknowledge(effects);
                self.leaving.iter_mut().for_each(|leaving| leaving.note_progress(now));
            }
            Ok(ToWorker::Refused { reason, try_again: true }) => {
                // There may be plenty of work for a worker that only waits for its name.
                self.last_busy = now;
                self.disconnect(&reason, now, effects);
            }
            Ok(ToWorker::Refused { reason, try_again: false }) => {
                self.give_in(Failure::new(FailureKind::Denied, reason), now, effects);
            }
            Err(failure) => self.disconnect(&failure.message, now, effects),
        }
    }

    fn take_terms(&mut self, terms: Terms, now: Uptime, effects: &mut Vec<Effect>) {
        let Some(conversation) = &mut self.conversation else { return };
        let (was_joined, length) = (conversation.is_joined(), Duration::from_millis(terms.lease_ms));
        conversation.accept(terms, now);
        self.attempts.grace = Duration::from_millis(terms.grace_ms);
        self.attempts.max_grace = Duration::from_millis(terms.max_grace_ms);
        if was_joined {
            return self.lease.change(now, length);
        }
        self.lease.grant(conversation.opened, length);
        self.attempts.tell_all(now);
        self.execs.renew_patience(now);
        self.redial.hurry();
        self.complaint.clear();
        effects.push(Effect::Joined);
        if self.leaving.is_none() {
            let Profile { name, offer, .. } = &self.profile;
            let (cpus, mem, gpus) = (offer.cpus, Size { bytes: offer.mem }, offer.gpus);
            effects.push(Effect::Notice(format!(
                "joined the master as `{name}`, with {cpus} cores, {mem} and {gpus} GPUs"
            )));
        }
    }

    fn start(&mut self, tasks: Vec<Assignment>, now: Uptime, effects: &mut Vec<Effect>) {
        // The guardian must know the deadline before there is a process to kill.
        self.tell_deadline(true, effects);
        self.last_busy = now;
        self.collect_reports();
        for task in tasks {
            if self.attempts.holds(task.attempt) || self.reports.results().contains(&task.attempt) {
                continue;
            }
            if self.leaving.is_some() {
                let ending = Ending::explained(Outcome::Preempted, "the worker was stopping");
                self.reports.push(Report::Ended(task.attempt, Ending { used: Some(Consumption::default()), ..ending }));
            } else {
                if task.takes_input() {
                    self.execs.expect(task.attempt, now);
                }
                self.attempts.add(task, now, effects);
            }
        }
    }

    /// Closes the connection, if there is one.
    pub(super) fn disconnect(&mut self, why: &str, now: Uptime, effects: &mut Vec<Effect>) {
        let Some(conversation) = self.conversation.take() else { return };
        effects.push(Effect::HangUp);
        self.redial.back_off(now);
        self.reports.rewind();
        self.attempts.recall();
        match &mut self.leaving {
            Some(leaving) if conversation.said_goodbye() => leaving.note_master_away(),
            Some(_) => {}
            None => self.complain(format!("dialling the master again: {why}"), effects),
        }
    }

    fn complain(&mut self, complaint: String, effects: &mut Vec<Effect>) {
        if complaint != self.complaint {
            effects.push(Effect::Warning(complaint.clone()));
            self.complaint = complaint;
        }
    }
}
