//! Which nodes have been sent the same large files lately, and so are likely to have them in their caches.

use std::collections::VecDeque;

use allot_common::{files::Hash, ids::NodeId, spec::GroupSpec};

use super::node_set::NodeSet;

const KEPT: usize = 64;

/// By the files' landmark, the latest first. It is only a hint, and starts empty after a restart.
#[derive(Default)]
pub(super) struct Stocks(VecDeque<(Hash, NodeSet)>);

fn landmark(group: &GroupSpec) -> Option<Hash> {
    group.launch.files.as_ref()?.landmark
}

impl Stocks {
    /// A task of this group has gone to this node.
    pub(super) fn note(&mut self, group: &GroupSpec, node: NodeId) {
        let Some(landmark) = landmark(group) else { return };
        let known = self.0.iter().position(|(other, _)| *other == landmark).and_then(|at| self.0.remove(at));
        let mut nodes = known.map(|(_, nodes)| nodes).unwrap_or_default();
        nodes.set(node, true);
        self.0.push_front((landmark, nodes));
        self.0.truncate(KEPT);
    }

    pub(super) fn holders(&self, group: &GroupSpec) -> Option<&NodeSet> {
        let landmark = landmark(group)?;
        self.0.iter().find(|(other, _)| *other == landmark).map(|(_, nodes)| nodes)
    }
}
