//! The attempts on a node: sending them, and taking their output and results.

use std::{cell::LazyCell, sync::Arc};

use allot_common::{
    ids::AttemptId,
    spec::TaskSet,
    states::Outcome,
    units::{Milli, Span},
    wire::worker::{Assignment, Ending, Output, Report, ToWorker},
};

use super::{Held, Node};
use crate::{
    effects::Effects,
    messages::{Dispatch, Ended, JobMessage, Message},
    record::{Amounts, Attempt, Record},
    room::Room,
};

/// Keeps a frame of assignments within its limit, even with the largest commands.
const STARTS_PER_FRAME: usize = 32;

impl Node {
    pub(crate) fn hold(&mut self, dispatch: Arc<Dispatch>) {
        self.used.add(&dispatch.attempt.grant);
        self.attempts.insert(dispatch.attempt.id, Held { dispatch, stop: None });
    }

    pub(super) fn assign(&mut self, mut dispatches: Vec<Arc<Dispatch>>, effects: &mut Effects) {
        let returned = self.take_unsuitable(&mut dispatches);
        tell_jobs(returned, effects);
        dispatches.iter().for_each(|dispatch| effects.record(Record::Started(dispatch.attempt.clone())));
        self.send_starts(&dispatches, effects);
        for of_one_job in dispatches.chunk_by(|a, b| a.attempt.id.job == b.attempt.id.job) {
            let attempts = of_one_job.iter().map(|dispatch| dispatch.attempt.clone()).collect();
            effects.send(Message::Job(of_one_job[0].attempt.id.job, JobMessage::Started(attempts)));
        }
        dispatches.into_iter().for_each(|dispatch| self.hold(dispatch));
    }

    /// The node may have closed, lost a label or come back smaller since the placer last heard of it.
    fn take_unsuitable(&self, dispatches: &mut Vec<Arc<Dispatch>>) -> Vec<Ended> {
        let (capacity, labels) = (Room::of(&self.record.machine), LazyCell::new(|| self.labels()));
        let mut free = capacity.minus(&self.used);
        let unsuitable = dispatches.extract_if(.., |dispatch| {
            let (needs, grant) = (&dispatch.group.spec.needs, &dispatch.attempt.grant);
            let suits = self.is_open()
                && free.covers(grant)
                && grant.cpus == capacity.cores_for(needs)
                && needs.required.iter().all(|selector| selector.matches(&labels));
            if suits {
                free.subtract(grant);
            }
            !suits
        });
        unsuitable.map(|dispatch| self.ended(&dispatch.attempt, None, false)).collect()
    }

    pub(super) fn stop(&mut self, attempt: AttemptId, outcome: Outcome, effects: &mut Effects) {
        if let Some(held) = self.attempts.get_mut(&attempt).filter(|held| held.stop.is_none()) {
            held.stop = Some(outcome);
            self.to_worker(ToWorker::Stop(attempt, outcome), effects);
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
        let mut ended = Vec::new();
        for report in reports {
            match report {
                Report::Output(output) if self.attempts.contains_key(&output.attempt) => self.keep(output, effects),
                Report::Output(_) => {}
                Report::Ended(attempt, ending) => ended.extend(self.end(now_ms, attempt, ending, effects)),
            }
        }
        if ended.iter().any(|ended| ended.outcome == Some(Outcome::Succeeded))
            && std::mem::take(&mut self.backoff).is_flagged()
        {
            self.announce(effects);
        }
        self.to_worker(ToWorker::Ack, effects);
        tell_jobs(ended, effects);
    }

    /// Stores output. Past `max_output`, a stream keeps half of that from its start and half from its end.
    fn keep(&self, mut output: Output, effects: &mut Effects) {
        let most = self.settings.config.max_output.bytes;
        let (attempt, stream, head) = (output.attempt, output.stream, most / 2);
        let end = output.offset.saturating_add(output.bytes.len() as u64);
        // A cut takes whole pieces, or the front of one, so no piece may straddle its start.
        if output.offset < head && head < end {
            let rest = output.bytes.split_off((head - output.offset) as usize);
            effects.record(Record::Output(std::mem::replace(
                &mut output,
                Output { attempt, stream, offset: head, bytes: rest },
            )));
        }
        effects.record(Record::Output(output));
        if end > most {
            effects.record(Record::Cut(attempt, stream, head, end - (most - head)));
        }
    }

    pub(super) fn end(
        &mut self,
        now_ms: u64,
        attempt: AttemptId,
        ending: Ending,
        effects: &mut Effects,
    ) -> Option<Ended> {
        let dispatch = self.attempts.remove(&attempt)?.dispatch;
        let Attempt { started_ms, ref grant, .. } = dispatch.attempt;
        self.used.subtract(grant);
        let ended = self.ended(&dispatch.attempt, Some(ending.outcome), ending.setup_failed);
        // The worker measured the duration, so neither a late result nor a jump of the wall clock stretches it.
        let ended_ms =
            if ending.ran_ms > Span::FOREVER.ms { now_ms.max(started_ms) } else { started_ms + ending.ran_ms };
        effects.record(Record::Ended(attempt, ended_ms, ending));
        Some(ended)
    }

    fn ended(&self, attempt: &Attempt, outcome: Option<Outcome>, setup_failed: bool) -> Ended {
        let Attempt { id, may_move, .. } = *attempt;
        Ended { attempt: id, node: self.id, outcome, setup_failed, may_move, cost: Amounts::default() }
    }

    fn send_starts(&self, dispatches: &[Arc<Dispatch>], effects: &mut Effects) {
        for batch in dispatches.chunks(STARTS_PER_FRAME) {
            self.to_worker(ToWorker::Start(batch.iter().map(|dispatch| self.assignment(dispatch)).collect()), effects);
        }
    }

    fn assignment(&self, dispatch: &Dispatch) -> Assignment {
        let (spec, layout, grant) = (&dispatch.group.spec, &dispatch.group.layout, &dispatch.attempt.grant);
        let position = dispatch.attempt.id.position;
        Assignment {
            attempt: dispatch.attempt.id,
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
            cpus: Milli(grant.cpus),
            mem: grant.mem,
            devices: grant.devices(),
            time_limit_ms: spec.needs.time_limit_ms,
            provision: spec.needs.provision.clone(),
            run_as: self.settings.account(dispatch.account).config.run_as.clone(),
        }
    }
}

pub(super) fn tell_jobs(mut ended: Vec<Ended>, effects: &mut Effects) {
    ended.sort_by_key(|ended| ended.attempt.job);
    for of_one_job in ended.chunk_by(|a, b| a.attempt.job == b.attempt.job) {
        effects.send(Message::Job(of_one_job[0].attempt.job, JobMessage::Ended(of_one_job.to_vec())));
    }
}
