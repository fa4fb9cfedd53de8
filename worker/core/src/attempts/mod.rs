//! The attempts that the worker holds: admitting them, their limits, and stopping them with a grace period.

mod attempt;
mod gangs;
mod staged;

use std::{
    collections::{BTreeSet, VecDeque},
    mem,
    time::Duration,
};

use allot_common::{
    ids::AttemptId,
    selector::Labels,
    states::{Outcome, Phase},
    wire::worker::{Assignment, Ending, Heir, Reading, Report},
};
use rustc_hash::FxHashMap;

pub(crate) use self::attempt::StopReason;
use self::{
    attempt::{Attempt, Stopping},
    staged::Staged,
};
use crate::{
    effects::Effect,
    executor::{Conclusion, Control, Instruction, Progress, Start},
    provision::{Admission, Provisions},
    time::{Uptime, earliest, millis},
};

/// The master hears of a new phase after this long, so that short attempts cost no message.
const PHASE_DELAY: Duration = Duration::from_millis(50);
/// Reports that free no room wait this long for others to share their frame, and so the master's commit.
const REPORT_DELAY: Duration = Duration::from_millis(10);
const USAGE_DELAY: Duration = Duration::from_millis(500);

#[derive(Default)]
pub(crate) struct Attempts {
    attempts: FxHashMap<AttemptId, Attempt>,
    timers: BTreeSet<(Uptime, AttemptId)>,
    /// Those that wait while another installs what they want.
    queued: Vec<AttemptId>,
    /// Tasks that start, in this order, as attempts of their group succeed. They are no attempts yet.
    successors: VecDeque<Assignment>,
    provisions: Provisions,
    pub(crate) staged: Staged,
    pub(crate) grace: Duration,
    /// The bound on a job's own grace.
    pub(crate) max_grace: Duration,
    readings_due: Option<Uptime>,
    reports: Vec<Report>,
    reports_due: Option<Uptime>,
}

impl Attempts {
    pub(crate) fn is_empty(&self) -> bool {
        self.attempts.is_empty()
    }

    pub(crate) fn holds(&self, id: AttemptId) -> bool {
        self.attempts.contains_key(&id)
    }

    pub(crate) fn phase(&self, id: AttemptId) -> Option<Phase> {
        self.attempts.get(&id).map(|attempt| attempt.reading().phase)
    }

    pub(crate) fn ids(&self) -> impl Iterator<Item = AttemptId> {
        self.attempts.keys().copied()
    }

    pub(crate) fn provisioned(&self) -> &Labels {
        self.provisions.held()
    }

    /// The output and results that have come about since the last call.
    pub(crate) fn take_reports(&mut self) -> impl Iterator<Item = Report> {
        self.reports_due = None;
        self.reports.drain(..)
    }

    /// Whether the reports can wait: none of them frees room, and successors are left for as long again.
    pub(crate) fn delays_reports(&mut self, now: Uptime) -> bool {
        let results = || self.reports.iter().filter_map(Report::result).count();
        !self.successors.is_empty()
            && !self.reports.is_empty()
            && results() < self.successors.len()
            && !self.reports.iter().any(|report| matches!(report, Report::Ended(..)))
            && now < *self.reports_due.get_or_insert(now + REPORT_DELAY)
    }

    pub(crate) fn next_due(&self) -> Option<Uptime> {
        earliest([self.timers.first().map(|(due, _)| *due), self.readings_due, self.reports_due])
    }

    /// How those stand that have changed, if it is time to tell.
    pub(crate) fn take_readings(&mut self, now: Uptime) -> Vec<Reading> {
        if self.readings_due.take_if(|due| *due <= now).is_none() {
            return Vec::new();
        }
        self.attempts.values_mut().filter_map(|it| mem::take(&mut it.untold).then(|| it.reading())).collect()
    }

    /// A new connection's master knows nothing of how they stand.
    pub(crate) fn tell_all(&mut self, now: Uptime) {
        self.attempts.values_mut().for_each(|attempt| attempt.untold = true);
        self.readings_due = Some(now);
        self.staged.tell_again();
    }

    pub(crate) fn add(&mut self, task: Assignment, now: Uptime, effects: &mut Vec<Effect>) {
        let id = task.attempt;
        self.attempts.insert(id, Attempt::new(task, now));
        self.admit(id, now, effects);
    }

    pub(crate) fn queue(&mut self, successors: Vec<Assignment>) {
        self.successors.extend(successors);
    }

    /// Drops the successors, and says which they were.
    pub(crate) fn recall(&mut self) -> Vec<AttemptId> {
        mem::take(&mut self.successors).into_iter().map(|task| task.attempt).collect()
    }

    /// Gives an attempt to its executor, if its provisioned values allow that.
    fn admit(&mut self, id: AttemptId, now: Uptime, effects: &mut Vec<Effect>) {
        let Some(attempt) = self.attempts.get_mut(&id) else { return };
        match self.provisions.admit(&attempt.task.provision, attempt.task.launch.setup.is_some()) {
            Admission::Wait => self.queued.push(id),
            admission => {
                attempt.installing = admission == Admission::Install;
                attempt.set_up_apart =
                    attempt.installing && (attempt.task.launch.command.is_empty() || attempt.task.launch.runner);
                attempt.enter(Phase::Staging, now);
                let start =
                    Start { task: attempt.task.clone(), setup: attempt.installing, deadline: attempt.limit_ends() };
                effects.push(Effect::Execute(Instruction::Start(start)));
            }
        }
        self.changed(id, now + PHASE_DELAY);
    }

    fn admit_queued(&mut self, now: Uptime, effects: &mut Vec<Effect>) {
        mem::take(&mut self.queued).into_iter().for_each(|id| self.admit(id, now, effects));
    }

    /// Acts on an executor's word. That of an attempt that was given up counts for nothing.
    pub(crate) fn advance(&mut self, progress: Progress, now: Uptime, effects: &mut Vec<Effect>) {
        match progress {
            Progress::Output(output) => self.reports.push(Report::Output(output)),
            Progress::SetUp(id) => {
                let Some(attempt) = self.attempts.get_mut(&id) else { return };
                attempt.installing = false;
                attempt.enter(Phase::Staging, now);
                self.provisions.settle(&attempt.task.provision, true);
                self.changed(id, now + PHASE_DELAY);
                self.admit_queued(now, effects);
            }
            Progress::Staged(id, port) => self.note_staged(id, port, now),
            Progress::Measured(Reading { attempt: id, phase, used }, held) => {
                let Some(attempt) = self.attempts.get_mut(&id) else { return };
                let (limit, used) = (attempt.task.mem, used.unwrap_or(attempt.used));
                if attempt.enter(phase, now) {
                    attempt.used = used;
                    self.changed(id, now + PHASE_DELAY);
                } else if mem::replace(&mut attempt.used, used) != used {
                    self.changed(id, now + USAGE_DELAY);
                }
                if limit > 0 && held > limit {
                    let Ending { outcome, message, .. } = Ending::out_of_memory(limit);
                    self.stop(id, &StopReason { outcome, message }, true, now, effects);
                }
            }
            Progress::Ended(id, conclusion) => self.conclude(id, conclusion, now, effects),
        }
    }

    fn conclude(&mut self, id: AttemptId, conclusion: Conclusion, now: Uptime, effects: &mut Vec<Effect>) {
        let Conclusion { output, value, ending, signalled } = conclusion;
        self.reports.extend(output.into_iter().map(Report::Output));
        self.reports.extend(value.map(|value| Report::Value(id, value)));
        let Some(attempt) = self.attempts.get_mut(&id) else { return };
        attempt.used = ending.used.map_or(attempt.used, |used| used.at_least(attempt.used));
        let halfway = mem::take(&mut attempt.set_up_apart) && ending.outcome == Outcome::Succeeded;
        match attempt.stopping.as_ref().filter(|_| signalled || halfway) {
            Some(stopping) => {
                let ending = stopping.reason.clone().passed_on(ending);
                self.finish(id, ending, now, effects);
            }
            None if halfway => {
                steer(id, Control::Release, effects);
                self.admit(id, now, effects);
            }
            None => self.finish(id, ending, now, effects),
        }
    }

    /// Asks an attempt to end, and kills it after the grace period or `at_once`. One that is preempted is warned first,
    /// if it wants that.
    pub(crate) fn stop(
        &mut self,
        id: AttemptId,
        reason: &StopReason,
        at_once: bool,
        now: Uptime,
        effects: &mut Vec<Effect>,
    ) {
        let Some(attempt) = self.attempts.get_mut(&id) else { return };
        if !attempt.has_begun() {
            return self.finish(id, reason.clone().passed_on(Ending::plain(reason.outcome, 0)), now, effects);
        }
        let grace = attempt.task.launch.grace_ms.map_or(self.grace, |ms| Duration::from_millis(ms).min(self.max_grace));
        let terminate_at =
            attempt.respite_ends(now, grace).filter(|_| reason.outcome == Outcome::Preempted && !at_once);
        match &mut attempt.stopping {
            Some(stopping) if stopping.killed => return,
            Some(stopping) if at_once => (stopping.killed, stopping.since, stopping.terminate_at) = (true, now, None),
            Some(stopping) if stopping.terminate_at.is_some() && terminate_at.is_none() => stopping.terminate_at = None,
            Some(_) => return,
            none => *none = Some(Stopping { reason: reason.clone(), killed: at_once, since: now, grace, terminate_at }),
        }
        if terminate_at.is_some() {
            steer(id, Control::Doom, effects);
            attempt.warn(now).into_iter().for_each(|signal| steer(id, Control::Signal(signal), effects));
        } else {
            steer(id, if at_once { Control::Kill } else { Control::Terminate }, effects);
        }
        self.changed(id, now + PHASE_DELAY);
    }

    pub(crate) fn stop_all(&mut self, reason: &StopReason, at_once: bool, now: Uptime, effects: &mut Vec<Effect>) {
        // Those that wait go first, or the end of a setup would start them.
        for id in mem::take(&mut self.queued).into_iter().chain(self.ids()).collect::<Vec<_>>() {
            self.stop(id, reason, at_once, now, effects);
        }
    }

    /// Acts on the timers that are due.
    pub(crate) fn keep_time(&mut self, now: Uptime, effects: &mut Vec<Effect>) {
        while let Some(&(_, id)) = self.timers.first().filter(|(due, _)| *due <= now) {
            self.timers.pop_first();
            let Some(attempt) = self.attempts.get_mut(&id) else { continue };
            if attempt.warning_due().is_some_and(|due| due <= now) {
                attempt.warn(now).into_iter().for_each(|signal| steer(id, Control::Signal(signal), effects));
                self.changed(id, now + USAGE_DELAY);
                continue;
            }
            match attempt.stuck() {
                Some(ending) => {
                    effects.push(Effect::Warning(format!("attempt {id} is stuck in the kernel; going on without it")));
                    self.finish(id, ending, now, effects);
                }
                // For one that is being stopped this is the next step, and its first reason stands.
                None => {
                    let was_asked = attempt.stopping.as_ref().is_some_and(|stopping| stopping.terminate_at.is_none());
                    let reason = attempt.overdue(now);
                    self.stop(id, &reason, was_asked, now, effects);
                }
            }
        }
    }

    /// Sets an attempt's timer afresh, and sees to it that the master hears how it stands by then.
    fn changed(&mut self, id: AttemptId, tell_by: Uptime) {
        let Some(attempt) = self.attempts.get_mut(&id) else { return };
        attempt.untold = true;
        self.readings_due = earliest([self.readings_due, Some(tell_by)]);
        let due = attempt.next_due();
        if let Some(old) = mem::replace(&mut attempt.due, due) {
            self.timers.remove(&(old, id));
        }
        self.timers.extend(due.map(|due| (due, id)));
    }

    fn finish(&mut self, id: AttemptId, ending: Ending, now: Uptime, effects: &mut Vec<Effect>) {
        let Some(attempt) = self.attempts.remove(&id) else { return };
        if let Some(due) = attempt.due {
            self.timers.remove(&(due, id));
        }
        self.readings_due.take_if(|_| self.attempts.is_empty());
        if attempt.is_staged {
            self.staged.remove(id);
        }
        steer(id, Control::Release, effects);
        let (ran_ms, used) = (millis(now.saturating_sub(attempt.received)), Some(attempt.used));
        let ending = Ending { ran_ms, used, setup_failed: attempt.installing, ..ending };
        // After anything but a success the master decides anew, so that a node that fails everything gets no more.
        let is_relieved = ending.outcome == Outcome::Succeeded && attempt.stopping.is_none();
        let is_heir =
            |next: &mut Assignment| is_relieved && (next.attempt.job, next.attempt.group) == (id.job, id.group);
        if let Some(next) = self.successors.pop_front_if(is_heir) {
            let heir = Heir { attempt: next.attempt, after_ms: millis(now).saturating_sub(millis(attempt.received)) };
            self.reports.push(Report::Relieved(id, ending, heir));
            self.add(Assignment { devices: attempt.task.devices.clone(), ..next }, now, effects);
        } else {
            self.reports.push(Report::Ended(id, ending));
        }
        if attempt.installing {
            self.provisions.settle(&attempt.task.provision, false);
            self.admit_queued(now, effects);
        }
    }
}

fn steer(id: AttemptId, control: Control, effects: &mut Vec<Effect>) {
    effects.push(Effect::Execute(Instruction::Steer(id, control)));
}
