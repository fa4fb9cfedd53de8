//! Taking in a job's news: freed room, ready tasks, and commands.

use std::sync::Arc;

use allot_common::{
    config::Borrowing,
    ids::{AttemptId, JobId, NodeId},
    layout::Positions,
    plan::Group,
    states::Outcome,
};

use super::{
    Placer,
    false_starts::FalseStarts,
    lane::{Lane, LaneId},
    locality::is_pinned,
    order::JobEntry,
    shapes::ShapeId,
};
use crate::{
    effects::Effects,
    messages::{Answer, Change, Dispatch, Ended, JobHeader, JobMessage, Message, NodeMessage, Wish, Work, only},
    record::Level,
};

impl Placer {
    pub(super) fn on_work(&mut self, now_ms: u64, work: Work, effects: &mut Effects) {
        let job = work.job.id;
        if self.jobs.get_mut(&job).is_some_and(|entry| std::mem::replace(&mut entry.header, work.job) != work.job) {
            self.requeue_job(now_ms, job);
            if work.job.paused {
                self.jobs[&job]
                    .group_ids
                    .clone()
                    .into_iter()
                    .for_each(|group_id| self.recall_claims(now_ms, (job, group_id), None, effects));
            }
        }
        for ended in work.ended {
            if ended.outcome == Some(Outcome::Preempted) {
                self.pass_on_cost(ended.attempt, ended.node, ended.cost);
            }
            self.note_start(now_ms, &ended);
            self.release(now_ms, ended.node, ended.attempt, ended.setup_failed);
            self.settle(ended.attempt, ended.outcome, ended.cost, effects);
            self.let_go(ended.node, effects);
        }
        // A task must have reached its node before a cancel can.
        self.dispatch(effects);
        for change in work.changes {
            self.on_change(now_ms, work.job, change, effects);
        }
    }

    fn on_change(&mut self, now_ms: u64, header: JobHeader, change: Change, effects: &mut Effects) {
        let job = header.id;
        match change {
            Change::Ready { group_id, group, pieces } => {
                let lane = self.open_lane(header, group_id, group);
                for (wish, piece) in pieces {
                    if !wish.unable.is_empty() {
                        lane.false_starts.get_or_insert_with(|| Box::new(FalseStarts::new(now_ms))).recall(&wish);
                    }
                    lane.add(wish, piece);
                }
                if lane.false_starts.is_some() {
                    self.reviews.schedule((job, group_id), Some(0));
                }
                self.requeue(now_ms, (job, group_id));
            }
            Change::Withdraw { group_id, positions, stop } => {
                self.withdraw(now_ms, (job, group_id), &positions, stop, effects)
            }
            Change::Replan { group_id, group } => {
                self.recall_claims(now_ms, (job, group_id), None, effects);
                self.replan(now_ms, (job, group_id), group);
            }
            Change::Near { group_id, counts } => {
                if let Some(lane) = self.lanes.get_mut(&(job, group_id)) {
                    counts.into_iter().for_each(|(node, count)| lane.extras_mut().nearness.set(node, count));
                }
            }
            Change::Rehome { group_id, position, from, home } => {
                if let Some(lane) = self.lanes.get_mut(&(job, group_id))
                    && let Some(piece) = lane.take(&from, Some(position))
                {
                    lane.add(Wish { home: Some(home), ..from }, piece);
                }
            }
            Change::Vet(ticket, plan) => {
                effects.confirm(ticket, Answer::Accepted { job: Some(job), warnings: self.warnings(&plan) })
            }
            Change::Why(ticket, mut reasons) => {
                self.pass(now_ms, effects);
                reasons.extend(self.why(now_ms, job));
                effects.tell(ticket, Answer::Why(reasons));
            }
            Change::Echo(ticket, tasks) => effects.send(Message::Job(job, JobMessage::Echo(ticket, tasks))),
            Change::Retire => self.retire(job),
        }
    }

    /// Takes up a booking from before a restart.
    pub(crate) fn restore(
        &mut self,
        now_ms: u64,
        header: JobHeader,
        dispatch: &Arc<Dispatch>,
        level: Level,
        cost: i64,
    ) {
        self.open_lane(header, dispatch.attempt.id.group, dispatch.group.clone());
        self.enter(now_ms, dispatch.clone(), level, cost, Vec::new());
    }

    fn open_lane(&mut self, header: JobHeader, group_id: u32, group: Arc<Group>) -> &mut Lane {
        let id = (header.id, group_id);
        let shape = self.lanes.get(&id).map(|lane| lane.shape).unwrap_or_else(|| {
            self.jobs
                .entry(header.id)
                .or_insert(JobEntry { header, group_ids: Vec::new(), cpus: 0 })
                .group_ids
                .push(group_id);
            self.shape_for(id, &group, &[])
        });
        self.lanes.entry(id).or_insert_with(|| Lane::new(group, shape))
    }

    fn shape_for(&mut self, id: LaneId, group: &Group, barred: &[NodeId]) -> ShapeId {
        let alone = group.spec.max_per_node.is_some() || is_pinned(&self.settings, group);
        self.shapes.acquire(&group.spec.needs, alone.then_some(id), barred, &mut self.fleet)
    }

    pub(super) fn replan(&mut self, now_ms: u64, id: LaneId, group: Arc<Group>) {
        self.reshape(now_ms, id, group, &[]);
        self.reviews.hasten(id);
    }

    /// Learns from how an attempt ended whether its node can start the group's tasks.
    fn note_start(&mut self, now_ms: u64, ended: &Ended) {
        let id = (ended.attempt.job, ended.attempt.group);
        let Some(lane) = self.lanes.get_mut(&id) else { return };
        match ended.outcome {
            Some(Outcome::NotStarted) => {
                lane.false_starts.get_or_insert_with(|| Box::new(FalseStarts::new(now_ms))).strike(now_ms, ended.node)
            }
            None | Some(Outcome::Cancelled | Outcome::Preempted | Outcome::Lost) => {}
            Some(_) => {
                lane.has_run = true;
                lane.false_starts.iter_mut().for_each(|false_starts| false_starts.acquit(ended.node));
            }
        }
        if lane.false_starts.is_some() {
            self.reviews.schedule(id, Some(0));
        }
    }

    /// Lets the lanes that are due choose anew which nodes they keep off.
    pub(super) fn review(&mut self, now_ms: u64, effects: &mut Effects) {
        let may_borrow = self.settings.config.gpu_borrowing != Borrowing::Never;
        for id in self.reviews.due(now_ms) {
            self.reviews.schedule(id, None);
            let Some(lane) = self.lanes.get_mut(&id).filter(|lane| lane.waiting > 0) else { continue };
            let Some(false_starts) = lane.false_starts.as_mut().filter(|_| !is_pinned(&self.settings, &lane.group))
            else {
                continue;
            };
            let shape = &self.shapes[lane.shape];
            let starts = lane.has_run || lane.booked.values().any(|(node, _)| !false_starts.is_suspect(*node));
            let nodes = || shape.unbarred(may_borrow).iter_and(&self.fleet.expected);
            let barred = false_starts.review(now_ms, nodes, lane.bins.keys(), starts);
            self.reviews.schedule(id, false_starts.next_review_ms(now_ms));
            if barred != shape.barred {
                let group = lane.group.clone();
                self.reshape(now_ms, id, group, &barred);
            }
        }
        if let Some(at_ms) = self.reviews.next_ms() {
            self.wake_at(at_ms, effects);
        }
    }

    fn reshape(&mut self, now_ms: u64, id: LaneId, group: Arc<Group>, barred: &[NodeId]) {
        let Some(before) = self.lanes.get(&id).map(|lane| lane.shape) else { return };
        self.dequeue(id);
        let shape = self.shape_for(id, &group, barred);
        self.lanes.entry(id).and_modify(|lane| lane.replan(group, shape));
        self.shapes.release(before, &mut self.fleet);
        self.requeue(now_ms, id);
    }

    fn withdraw(&mut self, now_ms: u64, id: LaneId, positions: &Positions, stop: bool, effects: &mut Effects) {
        self.recall_claims(now_ms, id, Some(positions), effects);
        let Some(lane) = self.lanes.get_mut(&id) else { return };
        let withdrawn = lane.withdraw(positions);
        self.reviews.hasten(id);
        if !withdrawn.is_empty() {
            effects.send(Message::Job(id.0, JobMessage::Withdrawn(id.1, withdrawn)));
        }
        for (node, attempt) in self.booked(id).filter(|(_, attempt)| stop && positions.contains(&attempt.position)) {
            effects.send(Message::Node(node, NodeMessage::Stop(attempt, Outcome::Cancelled)));
        }
        self.requeue(now_ms, id);
    }

    /// Gives back those of some tasks, or all, that are booked but still await their victims.
    fn recall_claims(
        &mut self,
        now_ms: u64,
        (job, group): LaneId,
        positions: Option<&Positions>,
        effects: &mut Effects,
    ) {
        let named = |attempt: &AttemptId| positions.is_none_or(|positions| positions.contains(&attempt.position));
        let claims: Vec<_> = self.claims((job, group)).filter(|(_, attempt)| named(attempt)).collect();
        for (node, attempt) in claims {
            self.release(now_ms, node, attempt, false);
            self.let_go(node, effects);
            effects.send(Message::Job(job, JobMessage::Withdrawn(group, only(attempt.position))));
        }
    }

    fn retire(&mut self, job: JobId) {
        for group_id in self.jobs.remove(&job).map(|job| job.group_ids).unwrap_or_default() {
            if let Some(lane) = self.lanes.remove(&(job, group_id)) {
                debug_assert!(
                    lane.waiting == 0 && lane.booked.is_empty() && lane.queued.is_none(),
                    "job {job} finished with work left"
                );
                self.reviews.remove((job, group_id));
                self.shapes.release(lane.shape, &mut self.fleet);
            }
        }
    }
}
