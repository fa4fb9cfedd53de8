//! The lanes that have had false starts or tasks of several sizes, and when each must next choose the nodes that it wants.

use std::collections::{BTreeMap, BTreeSet};

use super::ids::LaneId;

const NEVER: u64 = u64::MAX;

#[derive(Default)]
pub(super) struct Reviews {
    times: BTreeMap<LaneId, u64>,
    soonest_first: BTreeSet<(u64, LaneId)>,
    /// Whether a node has changed, which concerns them all.
    all_due: bool,
}

impl Reviews {
    pub(super) fn schedule(&mut self, lane: LaneId, at_ms: Option<u64>) {
        self.remove(lane);
        self.times.insert(lane, at_ms.unwrap_or(NEVER));
        self.soonest_first.extend(at_ms.map(|at_ms| (at_ms, lane)));
    }

    /// Makes a lane due, if it is one of these.
    pub(super) fn hasten(&mut self, lane: LaneId) {
        if self.times.get(&lane).is_some_and(|at_ms| *at_ms > 0) {
            self.schedule(lane, Some(0));
        }
    }

    pub(super) fn hasten_all(&mut self) {
        self.all_due = true;
    }

    pub(super) fn remove(&mut self, lane: LaneId) {
        if let Some(at_ms) = self.times.remove(&lane) {
            self.soonest_first.remove(&(at_ms, lane));
        }
    }

    /// The lanes that are due. Each is then to be scheduled again.
    pub(super) fn due(&mut self, now_ms: u64) -> Vec<LaneId> {
        if std::mem::take(&mut self.all_due) {
            return self.times.keys().copied().collect();
        }
        self.soonest_first.iter().take_while(|(at_ms, _)| *at_ms <= now_ms).map(|(_, lane)| *lane).collect()
    }

    pub(super) fn next_ms(&self) -> Option<u64> {
        self.soonest_first.first().map(|(at_ms, _)| *at_ms)
    }
}
