//! One account's lanes that may start a task, in order.

use std::{cmp::Reverse, collections::BTreeSet, ops::Bound};

use allot_common::ids::JobId;
use rustc_hash::FxHashMap;

use super::ids::{LaneId, ShapeId};

/// A search for victims that failed is not made again for this long. Costs and balances change as slowly. The
/// pause grows with the number of an account's shapes that fail, so that its searches stay this far apart.
const SEARCH_PAUSE_MS: u64 = 500;
const LONGEST_SEARCH_PAUSE_MS: u64 = 10_000;

/// Where a lane stands in its account's queue. The least goes first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Key {
    pub(super) priority: Reverse<i32>,
    pub(super) rank: u64,
    pub(super) lane: LaneId,
}

/// The first lane of a shape.
pub(super) type Head = (Key, ShapeId);

/// Where a job stands, all of whose lanes have the same priority and rank.
pub(super) type JobKey = (Reverse<i32>, u64, JobId);

impl Key {
    /// The key of a wide job's lane among that job's others.
    pub(super) fn within_job(lane: LaneId) -> Self {
        Self { priority: Reverse(0), rank: 0, lane }
    }

    fn job(self) -> JobKey {
        (self.priority, self.rank, self.lane.0)
    }
}

/// Lanes in order. Once a shape is found not to fit, all its lanes are passed over at the cost of one.
#[derive(Debug, Default, PartialEq)]
struct Heads {
    heads: BTreeSet<Head>,
    by_shape: FxHashMap<ShapeId, BTreeSet<Key>>,
}

impl Heads {
    /// Says whether the shape has lanes left.
    fn change(&mut self, shape: ShapeId, key: Key, queued: bool) -> bool {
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
        }
        after.is_some()
    }
}

#[derive(Default)]
pub(super) struct Queue {
    shared: Heads,
    /// Under the order `fair` every booking moves its job. A *wide* job, one of many lanes, keeps those apart from
    /// the rest, so that it moves as one.
    wide: FxHashMap<JobId, (JobKey, Heads)>,
    wide_in_order: BTreeSet<JobKey>,
    /// Until when a search for victims for each shape would be a repeat of one that failed.
    no_victims_until_ms: FxHashMap<ShapeId, u64>,
    /// Until when no head is worth a look for victims, unless a lane is added.
    quiet_until_ms: u64,
}

impl Queue {
    pub(super) fn is_empty(&self) -> bool {
        self.shared.heads.is_empty() && self.wide.is_empty()
    }

    /// The heads, from the first or from after one. A shape may come once more for each wide job.
    pub(super) fn heads_after(&self, passed: Option<Head>) -> impl Iterator<Item = Head> {
        let after = |head: Option<Head>| (head.map_or(Bound::Unbounded, Bound::Excluded), Bound::Unbounded);
        let first_job = passed.map_or(Bound::Unbounded, |(key, _)| Bound::Included(key.job()));
        let wide = self.wide_in_order.range((first_job, Bound::Unbounded)).flat_map(move |job| {
            let passed =
                passed.filter(|(key, _)| key.job() == *job).map(|(key, shape)| (Key::within_job(key.lane), shape));
            let heads = self.wide[&job.2].1.heads.range(after(passed));
            heads.map(|(key, shape)| (Key { priority: job.0, rank: job.1, lane: key.lane }, *shape))
        });
        let (mut shared, mut wide) = (self.shared.heads.range(after(passed)).copied().peekable(), wide.peekable());
        std::iter::from_fn(move || match wide.peek() {
            Some(next) if shared.peek().is_none_or(|other| next < other) => wide.next(),
            _ => shared.next(),
        })
    }

    /// The lanes that a head stands for, in order.
    pub(super) fn lanes_under(&self, (key, shape): Head) -> impl Iterator<Item = LaneId> {
        let heads = self.wide.get(&key.lane.0).map_or(&self.shared, |(_, heads)| heads);
        heads.by_shape.get(&shape).into_iter().flatten().map(|key| key.lane)
    }

    /// Whether a head hides a lane of another job that has the same priority.
    pub(super) fn has_peer_of(&self, (key, shape): Head) -> bool {
        let mut lanes = self.shared.by_shape.get(&shape).into_iter().flatten();
        lanes.find(|other| other.lane.0 != key.lane.0).is_some_and(|other| other.priority == key.priority)
    }

    /// Puts a lane in, or takes it out. If its job is wide, that stands at `wide`.
    pub(super) fn change(&mut self, wide: Option<JobKey>, shape: ShapeId, key: Key, queued: bool) {
        if queued {
            self.quiet_until_ms = 0;
        }
        let heads = wide.map_or(&mut self.shared, |job| {
            let add = || {
                self.wide_in_order.insert(job);
                (job, Heads::default())
            };
            &mut self.wide.entry(job.2).or_insert_with(add).1
        });
        if !heads.change(shape, key, queued) {
            self.no_victims_until_ms.remove(&shape);
        }
        if heads.heads.is_empty()
            && let Some((job, _)) = wide.and_then(|job| self.wide.remove(&job.2))
        {
            self.wide_in_order.remove(&job);
        }
    }

    /// Moves a wide job.
    pub(super) fn move_job(&mut self, to: JobKey) {
        if let Some((key, _)) = self.wide.get_mut(&to.2) {
            self.wide_in_order.remove(&std::mem::replace(key, to));
            self.wide_in_order.insert(to);
        }
    }

    pub(super) fn no_victims_until_ms(&self, shape: ShapeId) -> u64 {
        self.no_victims_until_ms.get(&shape).copied().unwrap_or(0)
    }

    pub(super) fn quiet_until_ms(&self) -> u64 {
        self.quiet_until_ms
    }

    /// Notes that a pass has found no victims for any head, and when the first search is worth making again.
    pub(super) fn keep_quiet(&mut self, now_ms: u64, until_ms: u64) {
        self.quiet_until_ms = until_ms.min(now_ms + SEARCH_PAUSE_MS);
    }

    /// Notes how a search for victims went.
    pub(super) fn searched(&mut self, now_ms: u64, shape: ShapeId, found: bool) {
        let paused = &mut self.no_victims_until_ms;
        paused.remove(&shape);
        if !found {
            paused.insert(shape, now_ms + LONGEST_SEARCH_PAUSE_MS.min(SEARCH_PAUSE_MS * (paused.len() as u64 + 1)));
        }
    }

    /// Checks it against the lanes that are to be in it.
    pub(super) fn check(&self, lanes: impl Iterator<Item = (Option<JobKey>, ShapeId, Key)>) {
        let mut fresh = Self::default();
        lanes.for_each(|(wide, shape, key)| fresh.change(wide, shape, key, true));
        assert_eq!((&self.shared, &self.wide, &self.wide_in_order), (&fresh.shared, &fresh.wide, &fresh.wide_in_order));
    }
}
