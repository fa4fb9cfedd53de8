//! The session: one worker process's dealings with its masters, from its start to its exit.

mod departure;
mod leaving;
mod messages;

use std::{io, net::IpAddr, sync::Arc, time::Duration};

use allot_common::{
    offer::Offer,
    states::Outcome,
    wire::worker::{FromWorker, Load},
};

use self::departure::Leaving;
use crate::{
    attempts::{Attempts, StopReason},
    conversation::Conversation,
    effects::{Effect, Event, Fatal},
    execs::Execs,
    lease::Lease,
    redial::Redial,
    reports::Reports,
    spool::Spool,
    time::{Uptime, earliest},
};

/// Who a worker is, and how long it stays.
#[derive(Debug, Clone, Default)]
pub struct Profile {
    /// The node's name.
    pub name: String,
    /// The same for every process that has this worker's folder.
    pub identity: u64,
    /// Different for each process. It also seeds the pauses between dials.
    pub session: u64,
    /// What it offers.
    pub offer: Offer,
    /// Stop after this long without a task.
    pub idle_timeout: Option<Duration>,
    /// Stop after this long.
    pub max_lifetime: Option<Duration>,
    /// It comes only to deliver the spool of a process that died, and to say goodbye.
    pub farewell: bool,
}

/// The state of one worker process.
pub struct Session<S> {
    profile: Profile,
    redial: Redial,
    conversation: Option<Conversation>,
    lease: Lease,
    /// The deadline that the driver knows.
    told_deadline: Option<Uptime>,
    /// Its end of the latest connection.
    local_address: Option<IpAddr>,
    attempts: Attempts,
    execs: Execs,
    reports: Reports<S>,
    last_busy: Uptime,
    end_of_life: Option<Uptime>,
    leaving: Option<Leaving>,
    /// The last complaint about the master, which is not logged again.
    complaint: String,
}

impl<S: Spool> Session<S> {
    /// Takes over what an earlier process left in the spool.
    pub fn new(now: Uptime, profile: Profile, spool: S) -> io::Result<Self> {
        Ok(Self {
            redial: Redial::new(profile.session),
            conversation: None,
            lease: Lease::default(),
            told_deadline: None,
            local_address: None,
            attempts: Attempts::default(),
            execs: Execs::default(),
            reports: Reports::open(spool)?,
            last_busy: now,
            end_of_life: profile.max_lifetime.map(|span| now + span),
            leaving: profile.farewell.then(Leaving::default),
            complaint: String::new(),
            profile,
        })
    }

    /// Notes the address that a dial has come from, ahead of its [`Event::Dialled`].
    pub fn locate(&mut self, address: Option<IpAddr>) {
        self.local_address = address;
    }

    /// What a later process would find.
    pub fn into_spool(self) -> S {
        self.reports.spool
    }

    /// Takes in one event. A [turn](Self::turn) must follow one or more of them.
    pub fn handle(&mut self, now: Uptime, event: Event, effects: &mut Vec<Effect>) {
        self.check_lease(now, effects);
        if !self.attempts.is_empty() {
            self.last_busy = now;
        }
        match event {
            Event::Dialled(Ok(master)) => self.join(master, now, effects),
            Event::Dialled(Err(failure)) => self.take_dial_failure(failure, now, effects),
            Event::Heard(message) => self.take_message(message, now, effects),
            Event::Progress(progress) => self.attempts.advance(progress, now, effects),
            Event::Exec(exec, news) => self.execs.take_news(exec, news, &mut self.attempts, now, effects),
            Event::Stop(cause) => self.obey(cause, now, effects),
            Event::Swept => self.leaving.iter_mut().for_each(|leaving| leaving.note_swept(now)),
        }
    }

    /// Does what is due, and sends what the master is owed. `measure` is called if that includes a heartbeat.
    pub fn turn(&mut self, now: Uptime, measure: impl FnOnce() -> Load, effects: &mut Vec<Effect>) {
        self.keep_time(now, effects);
        let delivered = self.deliver(now, measure, effects);
        let broken = delivered.err().map(|error| Err(Fatal::Broken(format!("cannot read the spool: {error}"))));
        if let Some(result) = broken.or_else(|| self.depart(now, effects)) {
            self.reports.close(effects);
            return effects.push(Effect::Exit(result));
        }
        if self.may_dial() && self.redial.fire(now) {
            effects.push(Effect::Dial);
        }
        self.tell_deadline(!self.attempts.is_empty(), effects);
    }

    /// When it next wants a turn, if nothing happens.
    pub fn next_due(&self) -> Option<Uptime> {
        earliest([
            self.lease.deadline(),
            self.conversation.as_ref().map(Conversation::next_due),
            self.redial.next_due().filter(|_| self.may_dial()),
            self.attempts.next_due(),
            self.execs.next_due(self.is_joined()),
            self.idle_until(),
            self.leaving.as_ref().map_or(self.end_of_life, Leaving::give_up_at),
        ])
    }

    /// Whether it holds no attempt that has not ended.
    pub fn is_idle(&self) -> bool {
        self.attempts.is_empty()
    }

    fn is_joined(&self) -> bool {
        self.conversation.as_ref().is_some_and(Conversation::is_joined)
    }

    fn may_dial(&self) -> bool {
        !self.leaving.as_ref().is_some_and(Leaving::is_refused)
    }

    fn keep_time(&mut self, now: Uptime, effects: &mut Vec<Effect>) {
        self.check_lease(now, effects);
        self.attempts.keep_time(now, effects);
        self.execs.keep_time(self.is_joined(), &mut self.attempts, now, effects);
        if self.conversation.as_ref().is_some_and(|conversation| now >= conversation.silent_at()) {
            self.disconnect("the master has gone silent", now, effects);
        }
        if self.end_of_life.is_some_and(|end| now >= end) {
            self.leave("the worker reached its --max-lifetime", now, effects);
        }
        if self.idle_until().is_some_and(|end| now >= end) {
            self.leave("the worker reached its --idle-timeout", now, effects);
        }
    }

    fn idle_until(&self) -> Option<Uptime> {
        Some(self.last_busy + self.profile.idle_timeout?).filter(|_| self.leaving.is_none() && self.is_idle())
    }

    fn check_lease(&mut self, now: Uptime, effects: &mut Vec<Effect>) {
        if self.lease.expire(now) {
            self.disconnect("the lease ran out", now, effects);
            self.abandon_tasks("the worker was cut off from the master for longer than its lease", now, effects);
        }
    }

    /// Kills every task at once, as lost, and whatever tasks left behind.
    fn abandon_tasks(&mut self, why: &str, now: Uptime, effects: &mut Vec<Effect>) {
        if !self.attempts.is_empty() {
            effects.push(Effect::Warning(format!("killing all tasks: {why}")));
            self.attempts.stop_all(&StopReason::new(Outcome::Lost, why), true, now, effects);
            effects.push(Effect::Sweep);
        }
    }

    /// An idle worker withdraws the deadline only when it next moves, so that its guardian is not woken for every
    /// short task.
    fn tell_deadline(&mut self, busy: bool, effects: &mut Vec<Effect>) {
        let deadline = self.lease.deadline().filter(|deadline| busy || Some(*deadline) == self.told_deadline);
        if std::mem::replace(&mut self.told_deadline, deadline) != deadline {
            effects.push(Effect::Deadline(deadline));
        }
    }

    /// A result must be among the attempts or among the reports whenever the worker says what it holds.
    fn collect_reports(&mut self) {
        self.attempts.take_reports().for_each(|report| self.reports.push(report));
    }

    /// Sends what the master is owed, or spools it if there is no master.
    fn deliver(&mut self, now: Uptime, measure: impl FnOnce() -> Load, effects: &mut Vec<Effect>) -> io::Result<()> {
        if !self.attempts.delays_reports(now) {
            self.collect_reports();
        }
        let readings = self.attempts.take_readings(now);
        let Some(conversation) = self.conversation.as_mut().filter(|conversation| conversation.is_joined()) else {
            self.reports.spill(effects);
            return Ok(());
        };
        send(self.leaving.as_ref().and_then(|_| conversation.leaving()), effects);
        send(conversation.heartbeat(now, measure), effects);
        send((!readings.is_empty()).then_some(FromWorker::Readings(readings)), effects);
        self.attempts.staged.take_news().for_each(|staged| send(Some(staged), effects));
        while let Some(frame) = self.reports.next_frame()? {
            effects.push(Effect::Send(frame));
        }
        Ok(())
    }
}

fn send(message: Option<FromWorker>, effects: &mut Vec<Effect>) {
    effects.extend(message.map(Arc::new).map(Effect::Send));
}
