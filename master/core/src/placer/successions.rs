//! How many successors each node has, and which lanes' tasks are short enough to have any.

use std::{collections::BTreeMap, sync::Arc};

use allot_common::{
    ids::{JobId, NodeId},
    layout::Positions,
};
use rustc_hash::FxHashMap;

use super::ids::LaneId;
use crate::{
    effects::Effects,
    messages::{Message, NodeMessage},
    record::Level,
};

/// What successors have to hide: the time from a task's end until its worker has been sent more, on a busy master.
const LAP_US: u64 = 20_000;
/// Beside tasks that take longer, a lap is not worth hiding.
const LONGEST_RUN_US: u64 = 500_000;

struct Queued {
    lane: LaneId,
    count: u32,
    /// The level that they start at, until they are recalled.
    level: Option<Level>,
}

#[derive(Default)]
pub(super) struct Successions {
    nodes: BTreeMap<NodeId, Queued>,
    /// How long each lane's tasks have lately taken to succeed.
    run_us: FxHashMap<LaneId, u64>,
    /// Where a short task has succeeded since the last pass.
    hungry: Vec<(NodeId, LaneId)>,
    /// How many nodes have successors that are not recalled, by their lane and level.
    standing: BTreeMap<(LaneId, Level), u32>,
}

impl Successions {
    pub(super) fn is_empty(&self) -> bool {
        self.nodes.is_empty()
    }

    pub(super) fn has_any_on(&self, node: NodeId) -> bool {
        self.nodes.contains_key(&node)
    }

    /// The nodes that have some of a lane's, and how many.
    pub(super) fn of(&self, lane: LaneId) -> impl Iterator<Item = (NodeId, u32)> {
        self.nodes.iter().filter(move |(_, queued)| queued.lane == lane).map(|(node, queued)| (*node, queued.count))
    }

    /// Whether a pass has nothing to do about successors.
    pub(super) fn is_at_rest(&self) -> bool {
        self.hungry.is_empty() && self.standing.is_empty()
    }

    pub(super) fn note_success(&mut self, lane: LaneId, node: NodeId, ran_ms: u64) {
        // Durations are rounded down. One long task does not hide the short ones for long.
        let ran_us = (ran_ms.saturating_mul(1000) + 500).min(4 * LONGEST_RUN_US);
        let run_us = self.run_us.entry(lane).or_insert(ran_us);
        *run_us = (*run_us * 7 + ran_us) / 8;
        if *run_us <= LONGEST_RUN_US && self.hungry.last() != Some(&(node, lane)) {
            self.hungry.push((node, lane));
        }
    }

    /// How many of a lane's tasks one booking gets through in a lap; none if they are long.
    pub(super) fn per_lap(&self, lane: LaneId) -> u32 {
        let short = self.run_us.get(&lane).filter(|run_us| **run_us <= LONGEST_RUN_US);
        short.map_or(0, |run_us| LAP_US.div_ceil(*run_us.max(&500)) as u32)
    }

    pub(super) fn take_hungry(&mut self) -> Vec<(NodeId, LaneId)> {
        self.hungry.sort_unstable();
        self.hungry.dedup();
        std::mem::take(&mut self.hungry)
    }

    /// How many a node has, if it may be given more of this lane at this level.
    pub(super) fn stock(&self, node: NodeId, lane: LaneId, level: Level) -> Option<u32> {
        let Some(queued) = self.nodes.get(&node) else { return Some(0) };
        (queued.lane == lane && queued.level == Some(level)).then_some(queued.count)
    }

    /// Counts more on a node. Without a level they count as recalled.
    pub(super) fn add(&mut self, node: NodeId, lane: LaneId, level: Option<Level>, count: u32) {
        let queued = self.nodes.entry(node).or_insert(Queued { lane, count: 0, level });
        if let Some(level) = level.filter(|_| queued.count == 0) {
            *self.standing.entry((lane, level)).or_default() += 1;
        }
        queued.count += count;
    }

    /// Counts fewer: they have started, or are back.
    pub(super) fn remove(&mut self, node: NodeId, count: u32) {
        let queued = self.nodes.get_mut(&node).expect("only successors start or come back");
        queued.count -= count;
        if queued.count == 0 {
            stand_down(&mut self.standing, queued);
            self.nodes.remove(&node);
        }
    }

    /// Whether those that stand are all of this lane and level.
    pub(super) fn stand_only_for(&self, leader: (LaneId, Level)) -> bool {
        self.standing.keys().all(|key| *key == leader)
    }

    /// Takes back those that stand, wherever they should not.
    pub(super) fn recall_unless(&mut self, may_stay: impl Fn(NodeId, LaneId, Level) -> bool, effects: &mut Effects) {
        for (node, queued) in &mut self.nodes {
            if queued.level.is_some_and(|level| !may_stay(*node, queued.lane, level)) {
                stand_down(&mut self.standing, queued);
                effects.send(Message::Node(*node, NodeMessage::Recall(None)));
            }
        }
    }

    /// Takes back a lane's, and has those among the `doomed` cancelled that have started.
    pub(super) fn recall_lane(&mut self, lane: LaneId, doomed: Option<&Positions>, effects: &mut Effects) {
        let mut shared = None;
        for (node, queued) in self.nodes.iter_mut().filter(|(_, queued)| queued.lane == lane) {
            stand_down(&mut self.standing, queued);
            let doomed = doomed.map(|it| (lane.0, lane.1, shared.get_or_insert_with(|| Arc::new(it.clone())).clone()));
            effects.send(Message::Node(*node, NodeMessage::Recall(doomed)));
        }
    }

    pub(super) fn retire(&mut self, job: JobId, group_ids: &[u32]) {
        group_ids.iter().for_each(|group_id| _ = self.run_us.remove(&(job, *group_id)));
    }

    pub(super) fn check(&self) {
        let mut standing = BTreeMap::<_, u32>::new();
        for Queued { lane, count, level } in self.nodes.values() {
            assert!(*count > 0, "a node is listed with no successors");
            level.iter().for_each(|level| *standing.entry((*lane, *level)).or_default() += 1);
        }
        assert_eq!(self.standing, standing, "the nodes whose successors stand");
    }
}

fn stand_down(standing: &mut BTreeMap<(LaneId, Level), u32>, queued: &mut Queued) {
    let Some(key) = queued.level.take().map(|level| (queued.lane, level)) else { return };
    standing.entry(key).and_modify(|nodes| *nodes -= 1);
    if standing[&key] == 0 {
        standing.remove(&key);
    }
}
