//! The nodes that have each label, so that a selector which names a few is not tried on them all.

use std::{
    collections::{BTreeSet, hash_map::Entry},
    hash::BuildHasher,
};

use allot_common::{
    ids::NodeId,
    selector::{Labels, Selector},
};
use rustc_hash::{FxBuildHasher, FxHashMap};

/// By a hash of the key and the value. A collision only adds nodes to try.
#[derive(Default)]
pub(super) struct LabelIndex(FxHashMap<u64, BTreeSet<NodeId>>);

fn hash(key: &str, value: &str) -> u64 {
    FxBuildHasher.hash_one((key, value))
}

impl LabelIndex {
    pub(super) fn change(&mut self, node: NodeId, before: &Labels, after: &Labels) {
        if before == after {
            return;
        }
        for (key, value) in before {
            if let Entry::Occupied(mut nodes) = self.0.entry(hash(key, value))
                && nodes.get_mut().remove(&node)
                && nodes.get().is_empty()
            {
                nodes.remove();
            }
        }
        after.iter().for_each(|(key, value)| _ = self.0.entry(hash(key, value)).or_default().insert(node));
    }

    /// Fewer than `most` nodes, among which are all that satisfy the selectors, if it can name such.
    pub(super) fn shortlist(&self, selectors: &[Selector], most: usize) -> Option<Vec<NodeId>> {
        let nodes = |key: &str, value: &str| self.0.get(&hash(key, value));
        let lists =
            selectors.iter().filter_map(|it| it.rarest_labels(|key, value| nodes(key, value).map_or(0, BTreeSet::len)));
        let (_, labels) = lists.min().filter(|(count, _)| *count < most)?;
        Some(labels.into_iter().filter_map(|(key, value)| nodes(key, value)).flatten().copied().collect())
    }
}
