//! The attempts on a node: sending them, and taking their output and results.

use std::{cell::LazyCell, sync::Arc};

use allot_common::{
    ids::AttemptId,
    offer::Capability,
    signals::Signal,
    spec::TaskSet,
    states::{Outcome, Phase},
    task_claim::TaskClaim,
    units::{Milli, Size, Span},
    wire::worker::{Assignment, Ending, Reading, Report, ToWorker},
};

use super::{
    Held, Node,
    leader::{seat, tell_leader},
};
use crate::{
    effects::{Effects, Outgoing},
    messages::{Dispatch, Ended, GangMessage, JobMessage, Message},
    record::{Amounts, Attempt, Record},
    room::Room,
};

/// Keeps a frame of assignments within its limit, even with the longest lines and lists of frames.
pub(super) const STARTS_PER_FRAME: usize = 32;

impl Node {
    pub(crate) fn hold(&mut self, now_ms: u64, dispatch: Arc<Dispatch>) {
        self.used.add(&dispatch.attempt.grant);
        let pace = dispatch.group.spec.launch.paced.then(|| self.pace(now_ms));
        self.attempts.insert(dispatch.attempt.id, Held { dispatch, stop: None, reading: None, pace });
    }

    pub(super) fn assign(&mut self, now_ms: u64, mut dispatches: Vec<Arc<Dispatch>>, effects: &mut Effects) {
        let returned = self.take_unsuitable(&mut dispatches);
        tell_jobs(returned, effects);
        dispatches.extract_if(.., |dispatch| dispatch.attempt.gang.is_some()).for_each(|gang| self.lead(gang, effects));
        dispatches.iter().for_each(|dispatch| effects.record(Record::Started(dispatch.attempt.clone())));
        self.send_starts(&dispatches, effects);
        for of_one_job in dispatches.chunk_by(|a, b| a.attempt.id.job == b.attempt.id.job) {
            let attempts = of_one_job.iter().map(|dispatch| dispatch.attempt.clone()).collect();
            effects.send(Message::Job(of_one_job[0].attempt.id.job, JobMessage::Started(attempts)));
        }
        let attempts = dispatches.iter().map(|dispatch| dispatch.attempt.id).collect();
        dispatches.into_iter().for_each(|dispatch| self.hold(now_ms, dispatch));
        self.presume(attempts, effects);
    }

    /// The node may have closed, lost a label or come back smaller since the placer last heard of it.
    pub(super) fn take_unsuitable(&self, dispatches: &mut Vec<Arc<Dispatch>>) -> Vec<Ended> {
        let mut free = Room::of(&self.record.offer).minus(&self.used);
        let unsuitable = dispatches.extract_if(.., |dispatch| {
            let suits = free.covers(&dispatch.attempt.grant) && self.suits(dispatch);
            if suits {
                free.subtract(&dispatch.attempt.grant);
            }
            !suits
        });
        unsuitable.map(|dispatch| self.ended(&dispatch.attempt, None, false)).collect()
    }

    /// Whether it would take a task if it had the room.
    pub(super) fn suits(&self, dispatch: &Dispatch) -> bool {
        let (needs, labels) = (&dispatch.group.spec.needs, LazyCell::new(|| self.labels()));
        self.is_open()
            && dispatch.attempt.grant.cpus == Room::of(&self.record.offer).cores_for(needs)
            && self.record.offer.capabilities.lacks(&needs.capabilities).is_none()
            && needs.required.iter().all(|selector| selector.matches(&labels))
    }

    pub(super) fn stop(&mut self, attempt: AttemptId, outcome: Outcome, effects: &mut Effects) {
        // A cancel also cuts the warning of a preemption short.
        let gives_way =
            |earlier| matches!((earlier, outcome), (Outcome::Requeued | Outcome::Preempted, Outcome::Cancelled));
        if let Some(held) = self.attempts.get_mut(&attempt).filter(|held| held.stop.is_none_or(gives_way)) {
            held.stop = Some(outcome);
            self.order_stop(attempt, outcome, effects);
            self.presume(vec![attempt], effects);
        }
    }

    /// To a worker of any release, a requeue is a cancel.
    pub(super) fn order_stop(&self, attempt: AttemptId, outcome: Outcome, effects: &mut Effects) {
        let outcome = if outcome == Outcome::Requeued { Outcome::Cancelled } else { outcome };
        self.to_worker(ToWorker::Stop(attempt, outcome), effects);
    }

    pub(super) fn signal(&self, attempt: AttemptId, signal: Signal, effects: &mut Effects) {
        if self.record.offer.capabilities.has(signal.capability()) {
            self.to_worker(ToWorker::Signal(attempt, signal), effects);
        }
    }

    /// Deals with assignments that never reached the worker: they go again, under the same number.
    pub(super) fn resend(&mut self, now_ms: u64, mut attempts: Vec<AttemptId>, effects: &mut Effects) {
        attempts.sort_unstable();
        let (mut dispatches, mut ended) = (Vec::new(), Vec::new());
        for attempt in attempts {
            match self.attempts[&attempt].stop {
                Some(outcome) => ended.extend(self.end(now_ms, attempt, Ending::plain(outcome, 0), effects)),
                None => dispatches.push(self.attempts[&attempt].dispatch.clone()),
            }
        }
        self.send_starts(&dispatches, effects);
        tell_jobs(ended, effects);
    }

    pub(super) fn lose(&mut self, now_ms: u64, mut attempts: Vec<AttemptId>, cause: &str, effects: &mut Effects) {
        attempts.sort_unstable();
        let ending = Ending {
            message: Some(format!("node {}: {cause}", self.record.name)),
            ..Ending::plain(Outcome::Lost, u64::MAX)
        };
        let ended =
            attempts.into_iter().filter_map(|attempt| self.end(now_ms, attempt, ending.clone(), effects)).collect();
        tell_jobs(ended, effects);
    }

    /// Repeats, and reports of attempts that were written off, are acknowledged and otherwise ignored.
    pub(super) fn on_reports(&mut self, now_ms: u64, reports: Vec<Report>, effects: &mut Effects) {
        let (mut ended, mut unbooked) = (Vec::new(), Vec::new());
        for report in reports {
            let stray = report.result().map(|(attempt, _)| attempt).filter(|id| !self.attempts.contains_key(id));
            unbooked.extend(stray.filter(|attempt| self.is_successor(*attempt)));
            match report {
                Report::Output(output) => self.keep(output, effects),
                Report::Value(attempt, value) if self.attempts.contains_key(&attempt) => {
                    effects.record(Record::Value(attempt, value))
                }
                Report::Value(..) => {}
                Report::Ended(attempt, ending) => ended.extend(self.end(now_ms, attempt, ending, effects)),
                Report::Relieved(attempt, ending, heir) => {
                    ended.extend(self.relieve(now_ms, attempt, ending, heir, effects))
                }
            }
        }
        self.give_back(unbooked, true, effects);
        if ended.iter().any(|ended| ended.outcome == Some(Outcome::Succeeded))
            && std::mem::take(&mut self.backoff).is_flagged()
        {
            self.announce(effects);
        }
        self.to_worker(ToWorker::Ack, effects);
        tell_jobs(ended, effects);
    }

    /// Passes on how attempts stand. Nothing of it is stored, so a worker tells it again when it joins.
    pub(super) fn post(&mut self, mut readings: Vec<Reading>, effects: &mut Effects) {
        readings.retain(|reading| {
            self.keep_early(*reading);
            let Some(held) = self.attempts.get_mut(&reading.attempt) else { return false };
            held.reading = Some(Box::new(*reading));
            let attempt = &held.dispatch.attempt;
            if let Some(gang) = &attempt.gang {
                tell_leader(attempt, GangMessage::Measured(gang.rank, *reading), effects);
            }
            attempt.gang.is_none()
        });
        effects.now(Outgoing::Readings(readings));
    }

    /// Says how attempts stand, for a worker that cannot.
    pub(super) fn presume(&mut self, attempts: Vec<AttemptId>, effects: &mut Effects) {
        if !self.record.offer.capabilities.has(Capability::Readings) {
            let phase = |attempt| if self.attempts[&attempt].stop.is_some() { Phase::Stopping } else { Phase::Running };
            let readings = attempts.into_iter().map(|attempt| Reading { attempt, phase: phase(attempt), used: None });
            self.post(readings.collect(), effects);
        }
    }

    pub(super) fn end(
        &mut self,
        now_ms: u64,
        attempt: AttemptId,
        mut ending: Ending,
        effects: &mut Effects,
    ) -> Option<Ended> {
        let Held { dispatch, reading, stop, .. } = self.attempts.remove(&attempt)?;
        // A task that requeues itself may well exit before the stop reaches it.
        if stop == Some(Outcome::Requeued) && ending.outcome != Outcome::Lost {
            ending.outcome = Outcome::Requeued;
        }
        ending.used = ending.used.or(reading.as_ref().and_then(|reading| reading.used));
        let Attempt { started_ms, ref grant, .. } = dispatch.attempt;
        self.used.subtract(grant);
        if let Some(most) = dispatch.group.spec.needs.max_mem.filter(|_| ending.outcome == Outcome::OutOfMemory) {
            let next = if grant.mem < most { "so it is given more" } else { "which is its --max-mem" };
            ending.message = Some(format!("it used more than its {} of memory, {next}", Size { bytes: grant.mem }));
        }
        let ended = self.ended(&dispatch.attempt, Some(ending.outcome), ending.setup_failed);
        // The worker measured the duration, so neither a late result nor a jump of the wall clock stretches it.
        let ended_ms =
            if ending.ran_ms > Span::FOREVER.ms { now_ms.max(started_ms) } else { started_ms + ending.ran_ms };
        if dispatch.attempt.gang.is_some() {
            self.end_member(&dispatch.attempt, Ending { ran_ms: ended_ms - started_ms, ..ending }, effects);
            return None;
        }
        effects.record(Record::Ended(attempt, ended_ms, ending));
        if reading.is_some() {
            effects.after_commit(Outgoing::LastReading(attempt));
        }
        Some(Ended { ran_ms: ended_ms - started_ms, ..ended })
    }

    fn ended(&self, attempt: &Attempt, outcome: Option<Outcome>, setup_failed: bool) -> Ended {
        let Attempt { id, may_move, .. } = *attempt;
        Ended {
            attempt: id,
            node: self.id,
            outcome,
            setup_failed,
            may_move,
            cost: Amounts::default(),
            ran_ms: 0,
            heir: None,
        }
    }

    pub(super) fn send_starts(&self, dispatches: &[Arc<Dispatch>], effects: &mut Effects) {
        for batch in dispatches.chunks(STARTS_PER_FRAME) {
            self.to_worker(
                ToWorker::Start(batch.iter().map(|dispatch| self.assignment(dispatch, dispatch.attempt.id)).collect()),
                effects,
            );
        }
    }

    /// An attempt of the same group as one that is booked, in a booking like that one's.
    pub(super) fn assignment(&self, dispatch: &Dispatch, attempt: AttemptId) -> Assignment {
        let (spec, layout, grant) = (&dispatch.group.spec, &dispatch.group.layout, &dispatch.attempt.grant);
        let position = attempt.position;
        Assignment {
            attempt,
            group: spec.name.clone(),
            index: layout.index(position),
            launch: spec.launch.clone(),
            sleep_ms: if let TaskSet::Sleeps { ms } = &spec.tasks {
                ms[position as usize]
            } else {
                spec.launch.sleep_ms
            },
            line: if let TaskSet::Lines(lines) = &spec.tasks { lines.get(position).map(String::from) } else { None },
            frames: if let TaskSet::Frames { .. } = &spec.tasks {
                layout.frames(position).collect()
            } else {
                Vec::new()
            },
            values: spec.tasks.values(position),
            cpus: Milli(grant.cpus),
            mem: grant.mem,
            devices: grant.devices(),
            time_limit_ms: spec.needs.time_limit_ms,
            provision: spec.needs.provision.clone(),
            run_as: self.settings.account(dispatch.account).config.run_as.clone(),
            token: spec.launch.with_access.then(|| {
                let account = self.settings.account(dispatch.account).name.to_string();
                TaskClaim { attempt: dispatch.attempt.id, account }.to_string()
            }),
            seat: seat(dispatch),
            call: None,
        }
    }
}

pub(super) fn tell_jobs(mut ended: Vec<Ended>, effects: &mut Effects) {
    ended.sort_by_key(|ended| ended.attempt.job);
    for of_one_job in ended.chunk_by(|a, b| a.attempt.job == b.attempt.job) {
        effects.send(Message::Job(of_one_job[0].attempt.job, JobMessage::Ended(of_one_job.to_vec())));
    }
}
