//! One account's lanes that may start a task, in order.

use std::{cmp::Reverse, collections::BTreeSet, ops::Bound};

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

#[derive(Default)]
pub(super) struct Queue {
    /// Once a shape is found not to fit, all its lanes are passed over at the cost of one.
    heads: BTreeSet<Head>,
    by_shape: FxHashMap<ShapeId, BTreeSet<Key>>,
    /// Until when a search for victims for each shape would be a repeat of one that failed.
    no_victims_until_ms: FxHashMap<ShapeId, u64>,
}

impl Queue {
    pub(super) fn is_empty(&self) -> bool {
        self.heads.is_empty()
    }

    pub(super) fn heads_from(&self, first: Bound<Head>) -> impl Iterator<Item = Head> {
        self.heads.range((first, Bound::Unbounded)).copied()
    }

    pub(super) fn no_victims_until_ms(&self, shape: ShapeId) -> u64 {
        self.no_victims_until_ms.get(&shape).copied().unwrap_or(0)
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
    pub(super) fn check(&self, lanes: impl Iterator<Item = (Key, ShapeId)>) {
        let mut by_shape = FxHashMap::<_, BTreeSet<_>>::default();
        lanes.for_each(|(key, shape)| _ = by_shape.entry(shape).or_default().insert(key));
        assert_eq!(self.by_shape, by_shape);
        assert_eq!(self.heads, by_shape.iter().filter_map(|(shape, keys)| Some((*keys.first()?, *shape))).collect());
    }

    pub(super) fn change(&mut self, shape: ShapeId, key: Key, queued: bool) {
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
