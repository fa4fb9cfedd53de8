//! Which task goes next: the order of accounts, and of the lanes within one.

use std::{
    cmp::Reverse,
    collections::{BTreeSet, VecDeque},
};

use allot_common::{config::Order, ids::JobId, limits::LEVELS, spec::Cpus, units::Milli};
use rustc_hash::FxHashMap;

use super::{
    Placer,
    lane::{Lane, LaneId},
    shapes::ShapeId,
};
use crate::{
    messages::JobHeader,
    record::{Amounts, Level},
    settings::AccountId,
};

/// Under `shortest`, work that has waited this long goes first.
const PATIENCE_MS: u64 = 24 * 3_600_000;

/// Where a lane stands in its account's queue. The least goes first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Key {
    pub(super) priority: Reverse<i32>,
    rank: u64,
    pub(super) lane: LaneId,
}

/// The first lane of a shape.
pub(super) type Head = (Key, ShapeId);

/// Where an account stands among the others. The least goes first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Turn {
    pub(super) level: Level,
    share: u64,
    served: u64,
    pub(super) account: AccountId,
}

/// A job that has lanes.
pub(super) struct JobEntry {
    pub(super) header: JobHeader,
    pub(super) group_ids: Vec<u32>,
    /// Milli-cores booked.
    pub(super) cpus: u64,
}

/// One account's waiting work, its running counts, and its last word.
#[derive(Default)]
pub(super) struct Queue {
    /// Once a shape is found not to fit, all its lanes are passed over at the cost of one.
    pub(super) heads: BTreeSet<Head>,
    by_shape: FxHashMap<ShapeId, BTreeSet<Key>>,
    pub(super) level: Option<Level>,
    pub(super) balances: Amounts,
    /// What it will pay for the preemptions that its last word does not include.
    pub(super) promised: Amounts,
    /// Those of them that are transfers already, by id.
    pub(super) unconfirmed: VecDeque<(u64, Level, i64)>,
    pub(super) booked: u32,
    /// What its bookings draw at each level.
    pub(super) draws: [i64; LEVELS + 1],
    /// When it last had a task placed, in placements.
    pub(super) served: u64,
    /// Until when a search for victims for each shape would be a repeat of one that failed.
    pub(super) no_victims_until_ms: FxHashMap<ShapeId, u64>,
}

impl Queue {
    fn change(&mut self, shape: ShapeId, key: Key, queued: bool) {
        let lanes = self.by_shape.entry(shape).or_default();
        let before = lanes.first().copied();
        if queued {
            lanes.insert(key);
        } else {
            lanes.remove(&key);
        }
        let after = lanes.first().copied();
        if before != after {
            if let Some(before) = before {
                self.heads.remove(&(before, shape));
            }
            self.heads.extend(after.map(|after| (after, shape)));
        }
        if after.is_none() {
            self.by_shape.remove(&shape);
            self.no_victims_until_ms.remove(&shape);
        }
    }
}

impl Placer {
    /// An account's turn, if it has work that it may start.
    pub(super) fn turn(&self, account: AccountId) -> Option<Turn> {
        let (queue, config) = (&self.queues[account.0 as usize], &self.settings.account(account).config);
        let level = queue
            .level
            .filter(|_| !queue.heads.is_empty() && config.max_parallel.is_none_or(|most| queue.booked < most))?;
        let rate = config.rate.get(level.index()).unwrap_or(&Milli::ONE).0.max(1);
        Some(Turn {
            level,
            share: (queue.draws[level.index()] as u64).saturating_mul(1 << 16) / rate,
            served: queue.served,
            account,
        })
    }

    /// Puts a lane where it now belongs in its account's queue, or takes it out.
    pub(super) fn requeue(&mut self, now_ms: u64, id: LaneId) {
        let (Some(lane), Some(job)) = (self.lanes.get(&id), self.jobs.get(&id.0)) else { return };
        let may_start = lane.waiting > 0 && !job.header.paused && !lane.is_at_max_parallel();
        let key = may_start.then(|| Key {
            priority: Reverse(job.header.priority),
            rank: self.rank(now_ms, job, lane),
            lane: id,
        });
        if key.is_some() && lane.queued.is_none() && self.settings.config.order == Order::Shortest {
            self.ageing.insert((lane.since_ms + PATIENCE_MS, id));
        }
        self.set_key(id, key);
    }

    pub(super) fn requeue_job(&mut self, now_ms: u64, job: JobId) {
        for group_id in self.jobs.get(&job).map(|job| job.group_ids.clone()).unwrap_or_default() {
            self.requeue(now_ms, (job, group_id));
        }
    }

    /// Takes a lane out of the queue until it is next requeued.
    pub(super) fn dequeue(&mut self, id: LaneId) {
        self.set_key(id, None);
    }

    fn set_key(&mut self, id: LaneId, key: Option<Key>) {
        let Some(lane) = self.lanes.get_mut(&id).filter(|lane| lane.queued != key) else { return };
        let queue = &mut self.queues[self.jobs[&id.0].header.account.0 as usize];
        let queued = &mut self.shapes[lane.shape].queued;
        *queued = *queued + u32::from(key.is_some()) - u32::from(lane.queued.is_some());
        if let Some(before) = std::mem::replace(&mut lane.queued, key) {
            queue.change(lane.shape, before, false);
        }
        match key {
            Some(key) => queue.change(lane.shape, key, true),
            None => drop(self.ageing.remove(&(lane.since_ms + PATIENCE_MS, id))),
        }
    }

    fn rank(&self, now_ms: u64, job: &JobEntry, lane: &Lane) -> u64 {
        let needs = &lane.group.spec.needs;
        match self.settings.config.order {
            Order::Fifo => 0,
            Order::Fair => job.cpus,
            Order::Shortest if now_ms >= lane.since_ms + PATIENCE_MS => lane.since_ms,
            Order::Shortest => {
                // Where the cores depend on the node, any node that could run it gives an estimate.
                let on_some_node =
                    || Some(self.fleet[self.shapes[lane.shape].could.first()?].info.capacity.cores_for(needs));
                let cores =
                    if let Cpus::Cores(cores) = needs.cpus { cores.0 } else { on_some_node().unwrap_or(Milli::ONE.0) };
                needs.time_limit_ms.map_or(u64::MAX, |limit_ms| cores.saturating_mul(limit_ms).saturating_add(1 << 62))
            }
        }
    }

    /// Moves up the lanes whose patience has run out.
    pub(super) fn age(&mut self, now_ms: u64) {
        while let Some((_, lane)) = self.ageing.first().copied().filter(|(at_ms, _)| *at_ms <= now_ms) {
            self.ageing.pop_first();
            self.requeue(now_ms, lane);
        }
    }
}
