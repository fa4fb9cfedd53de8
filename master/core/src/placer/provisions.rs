//! Provisioned values: which each node holds, and whether tasks are using them.

use allot_common::{ids::NodeId, selector::Labels, spec::Needs};
use rustc_hash::FxHashMap;

use super::node_set::{Candidates, NodeSet, Tally};

#[derive(Default)]
pub(super) struct Provisions(FxHashMap<String, Name>);

#[derive(Default)]
struct Name {
    users: Tally,
    values: FxHashMap<NodeId, String>,
    holders: FxHashMap<String, NodeSet>,
}

impl Name {
    fn hold(&mut self, node: NodeId, value: Option<&String>) {
        if self.values.get(&node) == value {
            return;
        }
        if let Some(old) = self.values.remove(&node) {
            self.holders.entry(old.clone()).or_default().set(node, false);
            if self.holders[&old].is_empty() {
                self.holders.remove(&old);
            }
        }
        if let Some(value) = value {
            self.values.insert(node, value.clone());
            self.holders.entry(value.clone()).or_default().set(node, true);
        }
    }
}

impl Provisions {
    /// A booking makes its node hold the values that it wants.
    pub(super) fn book(&mut self, needs: &Needs, node: NodeId) {
        for (name, value) in &needs.provision {
            let name = self.0.entry(name.clone()).or_default();
            name.users.count(node, true);
            name.hold(node, Some(value));
        }
    }

    /// After a failed setup the value stays only for other tasks that are about to try it too.
    pub(super) fn release(&mut self, needs: &Needs, node: NodeId, setup_failed: bool) {
        for name in needs.provision.keys() {
            let name = self.0.entry(name.clone()).or_default();
            if name.users.count(node, false) == 0 && setup_failed {
                name.hold(node, None);
            }
        }
    }

    /// Takes a joining worker's word for the values that no booking has settled.
    pub(super) fn adopt(&mut self, node: NodeId, values: &Labels) {
        for name in values.keys() {
            self.0.entry(name.clone()).or_default();
        }
        for (name, state) in self.0.iter_mut().filter(|(_, state)| state.users.on(node) == 0) {
            state.hold(node, values.get(name));
        }
    }

    pub(super) fn held_by(&self, node: NodeId) -> Labels {
        self.0.iter().filter_map(|(name, state)| Some((name.clone(), state.values.get(&node)?.clone()))).collect()
    }

    /// Drops the nodes where running tasks use another value.
    pub(super) fn filter(&self, needs: &Needs, candidates: &mut Candidates) {
        for (name, value) in needs.provision.iter().filter_map(|(name, value)| Some((self.0.get(name)?, value))) {
            candidates.exclude_unless(&name.users.nodes, name.holders.get(value).unwrap_or(&NodeSet::default()));
        }
    }

    pub(super) fn prefer_warm(&self, needs: &Needs, candidates: &mut Candidates) {
        for holders in needs.provision.iter().filter_map(|(name, value)| self.0.get(name)?.holders.get(value)) {
            candidates.prefer(holders);
        }
    }

    pub(super) fn check<'a>(&self, bookings: impl Iterator<Item = (&'a Needs, NodeId)> + Clone) {
        for (name, state) in &self.0 {
            let users = bookings.clone().filter(|(needs, _)| needs.provision.contains_key(name));
            assert!(state.users.agrees_with(users.map(|(_, node)| node)), "the users of {name}");
        }
        assert!(bookings.into_iter().all(|(needs, node)| self.is_warm(needs, node)), "a value in use is not held");
    }

    /// Whether a task could start on a node without any setup.
    pub(super) fn is_warm(&self, needs: &Needs, node: NodeId) -> bool {
        needs
            .provision
            .iter()
            .all(|(name, value)| self.0.get(name).is_some_and(|name| name.values.get(&node) == Some(value)))
    }
}

/// Whether two tasks want different values under one name, and so cannot share a node.
pub(super) fn conflict(one: &Needs, other: &Needs) -> bool {
    one.provision.iter().any(|(name, value)| other.provision.get(name).is_some_and(|other| other != value))
}
