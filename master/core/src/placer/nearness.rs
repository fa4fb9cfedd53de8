//! Where something ran, and so where tasks that want to be `near` it would like to.

use std::{cmp::Reverse, collections::BTreeSet};

use allot_common::ids::NodeId;
use rustc_hash::FxHashMap;

use super::node_set::{Candidates, NodeSet};

/// The groups of a job that want to be near the same thing share one.
#[derive(Default)]
pub(super) struct Nearness {
    counts: FxHashMap<NodeId, u32>,
    most_first: BTreeSet<(Reverse<u32>, NodeId)>,
}

impl Nearness {
    pub(super) fn set(&mut self, node: NodeId, count: u32) {
        if let Some(before) = self.counts.insert(node, count) {
            self.most_first.remove(&(Reverse(before), node));
        }
        self.most_first.extend((count > 0).then_some((Reverse(count), node)));
    }

    /// Keeps the candidates where most of it ran. Says whether it ran on any.
    pub(super) fn narrow(&self, candidates: &mut Candidates) -> bool {
        let walked =
            self.most_first.iter().take(candidates.len()).find(|(_, node)| candidates.contains(*node)).copied();
        let best = walked
            .or_else(|| candidates.iter().filter_map(|node| Some((Reverse(*self.counts.get(&node)?), node))).min());
        let Some((count, first)) = best.filter(|(count, _)| count.0 > 0) else { return false };
        let mut tied = NodeSet::default();
        self.most_first
            .range((count, first)..)
            .take_while(|(other, _)| *other == count)
            .take(64)
            .for_each(|(_, node)| tied.set(*node, true));
        candidates.keep(&tied);
        true
    }
}
