//! Where a group's `near` ran, and so where its tasks would like to.

use std::{cmp::Reverse, collections::BTreeSet};

use allot_common::ids::NodeId;
use rustc_hash::FxHashMap;

use super::node_set::{Candidates, NodeSet};

/// Where a group's `near` ran, and where the group itself has.
#[derive(Default)]
pub(super) struct Nearness {
    counts: FxHashMap<NodeId, u32>,
    most_first: BTreeSet<(Reverse<u32>, NodeId)>,
    pub(super) own: NodeSet,
}

impl Nearness {
    pub(super) fn set(&mut self, node: NodeId, count: u32) {
        if let Some(before) = self.counts.insert(node, count) {
            self.most_first.remove(&(Reverse(before), node));
        }
        self.most_first.extend((count > 0).then_some((Reverse(count), node)));
    }

    pub(super) fn narrow(&self, candidates: &mut Candidates) {
        let walked =
            self.most_first.iter().take(candidates.len()).find(|(_, node)| candidates.contains(*node)).copied();
        let best = walked
            .or_else(|| candidates.iter().filter_map(|node| Some((Reverse(*self.counts.get(&node)?), node))).min());
        let Some((count, first)) = best.filter(|(count, _)| count.0 > 0) else {
            candidates.prefer(&self.own);
            return;
        };
        let mut tied = NodeSet::default();
        self.most_first
            .range((count, first)..)
            .take_while(|(other, _)| *other == count)
            .take(64)
            .for_each(|(_, node)| tied.set(*node, true));
        candidates.keep(&tied);
    }
}
