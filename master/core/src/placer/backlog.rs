//! The jobs that have ready or booked tasks: their lanes, the shapes of those, and each account's queue.

mod order;
mod reshaping;

use std::{cmp::Reverse, collections::BTreeSet, sync::Arc};

use allot_common::{
    config::Order,
    ids::{AttemptId, JobId, NodeId},
    layout::Positions,
    plan::Group,
    spec::{Needs, Upstream},
    states::Outcome,
};
use rustc_hash::FxHashMap;

use super::{
    fleet::Fleet,
    ids::{LaneId, ShapeId, lane_of},
    lane::Lane,
    nearness::Nearness,
    queue::{JobKey, Queue},
    quorum::is_ever_enough,
    reviews::Reviews,
    shapes::Shapes,
    stocks::Stocks,
};
use crate::{
    messages::{JobHeader, NodeInfo, Piece, Wish},
    record::Attempt,
    settings::{AccountId, Settings},
};

/// A job that has lanes.
pub(super) struct JobEntry {
    pub(super) header: JobHeader,
    pub(super) group_ids: Vec<u32>,
    /// Milli-cores booked.
    cpus: u64,
    /// Whether its lanes are apart from others in the queue.
    is_wide: bool,
    near: FxHashMap<Upstream, Nearness>,
}

impl JobEntry {
    fn wide_key(&self) -> Option<JobKey> {
        self.is_wide.then_some((Reverse(self.header.priority), self.cpus, self.header.id))
    }
}

pub(super) struct Backlog {
    settings: Arc<Settings>,
    jobs: FxHashMap<JobId, JobEntry>,
    lanes: FxHashMap<LaneId, Lane>,
    shapes: Shapes,
    queues: Vec<Queue>,
    /// When queued lanes run out of patience, under the order `shortest`.
    ageing: BTreeSet<(u64, LaneId)>,
    reviews: Reviews,
    stocks: Stocks,
    /// The accounts whose queue has become empty, or ceased to be, since that was last asked.
    flipped: Vec<AccountId>,
}

impl Backlog {
    pub(super) fn new(settings: Arc<Settings>) -> Self {
        Self {
            queues: (0..settings.account_count()).map(|_| Queue::default()).collect(),
            settings,
            jobs: FxHashMap::default(),
            lanes: FxHashMap::default(),
            shapes: Shapes::default(),
            ageing: BTreeSet::new(),
            reviews: Reviews::default(),
            stocks: Stocks::default(),
            flipped: Vec::new(),
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.lanes.is_empty()
    }

    pub(super) fn job(&self, id: JobId) -> Option<&JobEntry> {
        self.jobs.get(&id)
    }

    pub(super) fn lane(&self, id: LaneId) -> &Lane {
        &self.lanes[&id]
    }

    pub(super) fn shapes(&self) -> &Shapes {
        &self.shapes
    }

    pub(super) fn queue(&self, account: AccountId) -> &Queue {
        &self.queues[account.0 as usize]
    }

    /// The accounts that may have gained or lost their turn.
    pub(super) fn flipped(&self) -> &[AccountId] {
        &self.flipped
    }

    pub(super) fn take_flipped(&mut self) -> impl Iterator<Item = AccountId> {
        self.flipped.drain(..)
    }

    /// A lane's booked attempts, and their nodes.
    pub(super) fn booked(&self, (job, group): LaneId) -> impl Iterator<Item = (NodeId, AttemptId)> {
        let booked = self.lanes.get(&(job, group)).into_iter().flat_map(|lane| &lane.booked);
        booked.map(move |(position, (node, number))| {
            (*node, AttemptId { job, group, position: *position, number: *number })
        })
    }

    /// Where an attempt is booked.
    pub(super) fn node_of(&self, attempt: AttemptId) -> Option<NodeId> {
        let (node, number) = self.lanes.get(&lane_of(attempt))?.booked.get(&attempt.position)?;
        (*number == attempt.number).then_some(*node)
    }

    /// Whether enough nodes could ever meet some needs.
    pub(super) fn is_runnable(&mut self, needs: &Needs, fleet: &mut Fleet) -> bool {
        let shape = self.shapes.acquire(needs, None, &[], fleet);
        let runnable = is_ever_enough(&self.shapes[shape], fleet);
        self.shapes.release(shape, fleet);
        runnable
    }

    pub(super) fn configure(&mut self, now_ms: u64, settings: Arc<Settings>, fleet: &mut Fleet) {
        let before = std::mem::replace(&mut self.settings, settings);
        self.queues.resize_with(self.settings.account_count() as usize, Queue::default);
        self.reviews.hasten_all();
        let (old, new) = (&before.config, &self.settings.config);
        if (old.order, old.locality_wait) != (new.order, new.locality_wait) {
            for (id, group) in self.lanes.iter().map(|(id, lane)| (*id, lane.planned().clone())).collect::<Vec<_>>() {
                self.classify(now_ms, id.0, fleet);
                self.replan(now_ms, id, group, fleet);
            }
        }
    }

    /// Follows a change to a node.
    pub(super) fn assess(&mut self, node: NodeId, info: &NodeInfo) {
        self.reviews.hasten_all();
        self.shapes.assess(node, info);
    }

    /// Takes in a job's priority and pause. Says whether they have changed.
    pub(super) fn update_header(&mut self, now_ms: u64, header: JobHeader, fleet: &Fleet) -> bool {
        let changed =
            self.jobs.get_mut(&header.id).is_some_and(|job| std::mem::replace(&mut job.header, header) != header);
        if changed {
            self.jobs[&header.id]
                .wide_key()
                .into_iter()
                .for_each(|key| self.queues[header.account.0 as usize].move_job(key));
            self.requeue_job(now_ms, header.id, fleet);
        }
        changed
    }

    /// Gives a group a lane, unless it has one.
    pub(super) fn open(&mut self, now_ms: u64, header: JobHeader, group_id: u32, group: Arc<Group>, fleet: &mut Fleet) {
        let id = (header.id, group_id);
        if !self.lanes.contains_key(&id) {
            let entry = JobEntry { header, group_ids: Vec::new(), cpus: 0, is_wide: false, near: FxHashMap::default() };
            self.jobs.entry(header.id).or_insert(entry).group_ids.push(group_id);
            let shape = self.shape_for(id, &group, &[], fleet);
            self.lanes.insert(id, Lane::new(header.id, group, shape));
            self.classify(now_ms, header.id, fleet);
        }
    }

    /// Adds ready tasks to an open lane.
    pub(super) fn add(&mut self, now_ms: u64, id: LaneId, pieces: Vec<(Wish, Piece)>, fleet: &Fleet) {
        let Some(lane) = self.lanes.get_mut(&id) else { return };
        for (wish, piece) in pieces {
            if !wish.unable.is_empty() && lane.group.spec.needs.nodes.is_none() {
                lane.false_starts_mut(now_ms).recall(&wish);
            }
            lane.add(wish, piece);
        }
        if lane.false_starts.is_some() || lane.has_ladder() {
            self.reviews.schedule(id, Some(0));
        }
        self.requeue(now_ms, id, fleet);
    }

    /// Takes the first task with this wish out of a lane, to be booked on a node.
    pub(super) fn take(&mut self, now_ms: u64, id: LaneId, wish: &Wish, node: NodeId) -> Option<Piece> {
        let lane = self.lanes.get_mut(&id)?;
        let piece = lane.take(wish, None)?;
        if !lane.bins.contains_key(wish) {
            self.reviews.hasten(id);
        }
        if !wish.avoid.is_empty() && !wish.avoid.contains(&node) {
            lane.extras_mut().retried_ms = now_ms;
        }
        if !lane.group.spec.needs.provision.is_empty() && lane.extras().is_some() {
            lane.extras_mut().passed_over_ms = None;
        }
        Some(piece)
    }

    /// Takes successors out of a lane that has more tasks than that, and so keeps its place.
    pub(super) fn take_plain(&mut self, id: LaneId, count: u32) -> Vec<Piece> {
        self.lanes.get_mut(&id).map(|lane| lane.take_plain(count)).unwrap_or_default()
    }

    /// Takes out those of some tasks that are ready, and returns them.
    pub(super) fn withdraw(&mut self, now_ms: u64, id: LaneId, positions: &Positions, fleet: &Fleet) -> Positions {
        let withdrawn = self.lanes.get_mut(&id).map(|lane| lane.withdraw(positions)).unwrap_or_default();
        self.reviews.hasten(id);
        self.requeue(now_ms, id, fleet);
        withdrawn
    }

    /// Gives a ready task another home.
    pub(super) fn rehome(&mut self, id: LaneId, position: u32, from: Wish, home: NodeId) {
        if let Some(lane) = self.lanes.get_mut(&id)
            && let Some(piece) = lane.take(&from, Some(position))
        {
            lane.add(Wish { home: Some(home), ..from }, piece);
        }
    }

    /// Notes how many tasks of what a job's groups want to be `near` ran on some nodes.
    pub(super) fn note_near(&mut self, job: JobId, upstream: Upstream, counts: Vec<(NodeId, u32)>) {
        if let Some(nearness) = self.jobs.get_mut(&job).map(|job| job.near.entry(upstream).or_default()) {
            counts.into_iter().for_each(|(node, count)| nearness.set(node, count));
        }
    }

    pub(super) fn nearness(&self, lane: &Lane) -> Option<&Nearness> {
        lane.group.spec.near.and_then(|upstream| self.jobs[&lane.job].near.get(&upstream))
    }

    /// Notes since when tasks that a freed node was warm for have gone ahead of a lane.
    pub(super) fn note_passed_over(&mut self, id: LaneId, since_ms: u64) {
        self.lanes.entry(id).and_modify(|lane| lane.extras_mut().passed_over_ms = Some(since_ms));
    }

    pub(super) fn note_outcome(&mut self, now_ms: u64, id: LaneId, node: NodeId, outcome: Option<Outcome>) {
        let Some(lane) = self.lanes.get_mut(&id) else { return };
        outcome.into_iter().for_each(|outcome| lane.note_outcome(now_ms, node, outcome));
        if lane.false_starts.is_some() {
            self.reviews.schedule(id, Some(0));
        }
    }

    pub(super) fn note_search(&mut self, now_ms: u64, account: AccountId, shape: ShapeId, found: bool) {
        self.queues[account.0 as usize].searched(now_ms, shape, found);
    }

    pub(super) fn keep_quiet(&mut self, now_ms: u64, account: AccountId, until_ms: u64) {
        self.queues[account.0 as usize].keep_quiet(now_ms, until_ms);
    }

    pub(super) fn stocks(&self) -> &Stocks {
        &self.stocks
    }

    /// Counts one more, or one fewer, booked attempt.
    pub(super) fn count(&mut self, now_ms: u64, attempt: &Attempt, more: bool, fleet: &Fleet) {
        let Attempt { id, node, ref grant, .. } = *attempt;
        let (Some(job), Some(lane)) = (self.jobs.get_mut(&id.job), self.lanes.get_mut(&lane_of(id))) else { return };
        job.cpus = if more { job.cpus + grant.cpus } else { job.cpus - grant.cpus };
        match (attempt.rank(), more) {
            (0, true) => _ = lane.booked.insert(id.position, (node, id.number)),
            (0, false) => _ = lane.booked.remove(&id.position),
            (_, true) => _ = lane.extras_mut().other_members.insert((id.position, node)),
            (_, false) => _ = lane.extras_mut().other_members.remove(&(id.position, node)),
        }
        lane.count_on(node, more);
        self.stocks.note(&lane.group.spec, node);
        if lane.group.spec.near.is_some() {
            lane.extras_mut().visited.set(node, true);
        }
        if let Some(key) = job.wide_key() {
            self.queues[job.header.account.0 as usize].move_job(key);
        }
        if self.settings.config.order == Order::Fair && !job.is_wide {
            self.requeue_job(now_ms, id.job, fleet);
        } else if lane.waiting == 0 || lane.group.spec.max_parallel.is_some() {
            self.requeue(now_ms, lane_of(id), fleet);
        }
    }

    pub(super) fn retire(&mut self, job: JobId, fleet: &mut Fleet) {
        for group_id in self.jobs.remove(&job).map(|job| job.group_ids).unwrap_or_default() {
            if let Some(lane) = self.lanes.remove(&(job, group_id)) {
                debug_assert!(
                    lane.ready() == 0 && lane.booked.is_empty() && lane.queued.is_none(),
                    "job {job} finished with work left"
                );
                self.reviews.remove((job, group_id));
                self.shapes.release(lane.shape, fleet);
            }
        }
    }

    /// Checks the lanes, the queues and the shapes against each other, and against the fleet's bookings.
    pub(super) fn check(&self, fleet: &Fleet) {
        let mut cpus = FxHashMap::<JobId, u64>::default();
        for attempt in fleet.bookings().map(|booking| &booking.dispatch.attempt) {
            assert_eq!(
                self.node_of(attempt.id),
                Some(attempt.first_node()),
                "attempt {} is not its lane's",
                attempt.id
            );
            *cpus.entry(attempt.id.job).or_default() += attempt.grant.cpus;
        }
        assert_eq!(
            self.lanes.values().map(|lane| lane.booked_nodes().count()).sum::<usize>(),
            fleet.bookings().count()
        );
        assert_eq!(self.jobs.values().map(|job| job.group_ids.len()).sum::<usize>(), self.lanes.len());
        let mut queued = vec![Vec::new(); self.queues.len()];
        for (id, lane) in &self.lanes {
            let job = &self.jobs[&id.0];
            lane.check();
            assert_eq!(job.cpus, cpus.get(&id.0).copied().unwrap_or(0), "the cores of job {}", id.0);
            assert_eq!(lane.queued.is_some(), may_start(job, lane), "whether lane {id:?} is queued");
            if let Some(key) = lane.queued {
                let is_fair = self.settings.config.order == Order::Fair;
                assert!(job.is_wide || key.priority.0 == job.header.priority, "the priority of lane {id:?}");
                assert!(job.is_wide || !is_fair || key.rank == job.cpus, "the rank of lane {id:?}");
                queued[job.header.account.0 as usize].push((job.wide_key(), lane.shape, key));
            }
        }
        self.queues.iter().zip(queued).for_each(|(queue, lanes)| queue.check(lanes.into_iter()));
        self.shapes.check(fleet, self.lanes.values().map(|lane| (lane.shape, lane.queued.is_some())));
    }
}

fn may_start(job: &JobEntry, lane: &Lane) -> bool {
    lane.waiting > 0 && !job.header.paused && !lane.is_at_max_parallel()
}
