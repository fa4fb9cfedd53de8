//! The jobs that have ready or booked tasks: their lanes, the shapes of those, and each account's queue.

use std::{cmp::Reverse, collections::BTreeSet, sync::Arc};

use allot_common::{
    config::Order,
    ids::{AttemptId, JobId, NodeId},
    layout::Positions,
    plan::Group,
    spec::{Cpus, Needs, Upstream},
    states::Outcome,
    units::Milli,
};
use rustc_hash::FxHashMap;

use super::{
    fleet::Fleet,
    ids::{LaneId, ShapeId, lane_of},
    lane::{Lane, is_pinned},
    nearness::Nearness,
    queue::{JobKey, Key, Queue},
    quorum::is_ever_enough,
    reviews::Reviews,
    shapes::Shapes,
};
use crate::{
    messages::{JobHeader, NodeInfo, Piece, Wish},
    record::Attempt,
    settings::{AccountId, Settings},
};

/// Under `shortest`, work that has waited this long goes first.
const PATIENCE_MS: u64 = 24 * 3_600_000;

/// Under `fair`, a job with more lanes than this is wide.
const NARROW_LANES: usize = 8;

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

    /// Makes a job wide, or narrow, if the order and the number of its lanes call for that.
    fn classify(&mut self, now_ms: u64, id: JobId, fleet: &Fleet) {
        let job = &self.jobs[&id];
        let is_wide = self.settings.config.order == Order::Fair && job.group_ids.len() > NARROW_LANES;
        if is_wide != job.is_wide {
            job.group_ids.clone().into_iter().for_each(|group_id| self.dequeue((id, group_id)));
            self.jobs.entry(id).and_modify(|job| job.is_wide = is_wide);
            self.requeue_job(now_ms, id, fleet);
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

    /// Adopts an edit.
    pub(super) fn replan(&mut self, now_ms: u64, id: LaneId, group: Arc<Group>, fleet: &mut Fleet) {
        self.reshape(now_ms, id, group, &[], fleet);
        self.reviews.hasten(id);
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

    /// Does what has come due before a pass: moves up the lanes whose patience has run out, and lets those that
    /// have had false starts, or have tasks of several sizes, choose anew which nodes they want.
    pub(super) fn refresh(&mut self, now_ms: u64, fleet: &mut Fleet) {
        while let Some((_, lane)) = self.ageing.first().copied().filter(|(at_ms, _)| *at_ms <= now_ms) {
            self.ageing.pop_first();
            self.requeue(now_ms, lane, fleet);
        }
        for id in self.reviews.due(now_ms) {
            self.reviews.schedule(id, None);
            self.change_rung(now_ms, id, fleet);
            let Some(lane) = self.lanes.get_mut(&id).filter(|lane| lane.waiting > 0) else { continue };
            let Some(false_starts) = lane.false_starts.as_mut().filter(|_| !is_pinned(&self.settings, &lane.group))
            else {
                continue;
            };
            let shape = &self.shapes[lane.shape];
            let starts = lane.has_run || lane.booked.values().any(|(node, _)| !false_starts.is_suspect(*node));
            let nodes = || shape.unbarred(self.settings.may_borrow()).iter_and(&fleet.kinds().expected);
            let barred = false_starts.review(now_ms, nodes, lane.bins.keys(), starts);
            self.reviews.schedule(id, false_starts.next_review_ms(now_ms));
            if barred != shape.barred {
                let group = lane.planned().clone();
                self.reshape(now_ms, id, group, &barred, fleet);
            }
        }
    }

    fn change_rung(&mut self, now_ms: u64, id: LaneId, fleet: &mut Fleet) {
        let Some((rung, group)) =
            self.lanes.get(&id).and_then(|lane| Some((lane.next_rung()?, lane.planned().clone())))
        else {
            return;
        };
        self.dequeue(id);
        self.lanes.entry(id).and_modify(|lane| lane.step_to(rung));
        self.reshape(now_ms, id, group, &[], fleet);
    }

    /// When a lane must next choose the nodes that it keeps off.
    pub(super) fn next_review_ms(&self) -> Option<u64> {
        self.reviews.next_ms()
    }

    fn shape_for(&mut self, id: LaneId, group: &Group, barred: &[NodeId], fleet: &mut Fleet) -> ShapeId {
        let alone = group.spec.max_per_node.is_some() || is_pinned(&self.settings, group);
        self.shapes.acquire(&group.spec.needs, alone.then_some(id), barred, fleet)
    }

    fn reshape(&mut self, now_ms: u64, id: LaneId, group: Arc<Group>, barred: &[NodeId], fleet: &mut Fleet) {
        let Some((before, group)) = self.lanes.get_mut(&id).map(|lane| (lane.shape, lane.raise(group))) else { return };
        self.dequeue(id);
        let shape = self.shape_for(id, &group, barred, fleet);
        self.lanes.entry(id).and_modify(|lane| lane.replan(group, shape));
        self.shapes.release(before, fleet);
        self.requeue(now_ms, id, fleet);
    }

    /// Puts a lane where it now belongs in its account's queue, or takes it out.
    pub(super) fn requeue(&mut self, now_ms: u64, id: LaneId, fleet: &Fleet) {
        let (Some(lane), Some(job)) = (self.lanes.get(&id), self.jobs.get(&id.0)) else { return };
        let key = may_start(job, lane).then(|| match job.is_wide {
            true => Key::within_job(id),
            false => {
                Key { priority: Reverse(job.header.priority), rank: self.rank(now_ms, job, lane, fleet), lane: id }
            }
        });
        if key.is_some() && lane.queued.is_none() && self.settings.config.order == Order::Shortest {
            self.ageing.insert((lane.since_ms + PATIENCE_MS, id));
        }
        self.set_key(id, key);
    }

    fn requeue_job(&mut self, now_ms: u64, job: JobId, fleet: &Fleet) {
        for group_id in self.jobs.get(&job).map(|job| job.group_ids.clone()).unwrap_or_default() {
            self.requeue(now_ms, (job, group_id), fleet);
        }
    }

    /// Takes a lane out of the queue until it is next requeued.
    pub(super) fn dequeue(&mut self, id: LaneId) {
        self.set_key(id, None);
    }

    fn set_key(&mut self, id: LaneId, key: Option<Key>) {
        let Some(lane) = self.lanes.get_mut(&id).filter(|lane| lane.queued != key) else { return };
        let (wide, account) = (self.jobs[&id.0].wide_key(), self.jobs[&id.0].header.account);
        let queue = &mut self.queues[account.0 as usize];
        let was_empty = queue.is_empty();
        if key.is_some() != lane.queued.is_some() {
            self.shapes.count_queued(lane.shape, key.is_some());
        }
        if let Some(before) = std::mem::replace(&mut lane.queued, key) {
            queue.change(wide, lane.shape, before, false);
        }
        match key {
            Some(key) => queue.change(wide, lane.shape, key, true),
            None => drop(self.ageing.remove(&(lane.since_ms + PATIENCE_MS, id))),
        }
        self.flipped.extend((queue.is_empty() != was_empty).then_some(account));
    }

    fn rank(&self, now_ms: u64, job: &JobEntry, lane: &Lane, fleet: &Fleet) -> u64 {
        let needs = &lane.group.spec.needs;
        match self.settings.config.order {
            Order::Fifo => 0,
            Order::Fair => job.cpus,
            Order::Shortest if now_ms >= lane.since_ms + PATIENCE_MS => lane.since_ms,
            Order::Shortest => {
                // Where the cores depend on the node, any node that could run it gives an estimate.
                let on_some_node =
                    || Some(fleet[self.shapes[lane.shape].could.first()?].info.capacity.cores_for(needs));
                let cores =
                    if let Cpus::Cores(cores) = needs.cpus { cores.0 } else { on_some_node().unwrap_or(Milli::ONE.0) };
                let cores = cores.saturating_mul(needs.node_count().into());
                needs.time_limit_ms.map_or(u64::MAX, |limit_ms| cores.saturating_mul(limit_ms).saturating_add(1 << 62))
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
