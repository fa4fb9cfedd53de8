//! Licence limits, per task and per node.

use allot_common::{
    config::{Config, Per},
    ids::NodeId,
    spec::Needs,
};
use rustc_hash::FxHashMap;

use super::node_set::{Candidates, Tally};

/// The bookings that hold each licence.
#[derive(Default)]
pub(super) struct Licences(FxHashMap<String, Tally>);

impl Licences {
    pub(super) fn count(&mut self, needs: &Needs, node: NodeId, more: bool) {
        for name in &needs.limits {
            self.0.entry(name.clone()).or_default().count(node, more);
        }
    }

    /// How many of a licence are taken, and how many there are. One that has left the config has none.
    pub(super) fn standing(&self, config: &Config, name: &str) -> (u32, u32) {
        let (Some(limit), holders) = (config.limits.get(name), self.0.get(name)) else { return (0, 0) };
        (
            holders.map_or(0, |holders| if limit.per == Per::Node { holders.node_count() } else { holders.total }),
            limit.max,
        )
    }

    /// Keeps the nodes where a task can have this licence.
    pub(super) fn filter(&self, config: &Config, name: &str, candidates: &mut Candidates) {
        let (taken, most) = self.standing(config, name);
        match self.per_node_holders(config, name) {
            _ if taken < most => {}
            Some(holders) => candidates.keep(&holders.nodes),
            None => *candidates = Candidates::default(),
        }
    }

    /// Narrows to the nodes that hold a task's per-node licences already.
    pub(super) fn prefer_holders(&self, config: &Config, needs: &Needs, candidates: &mut Candidates) {
        for holders in needs.limits.iter().filter_map(|name| self.per_node_holders(config, name)) {
            candidates.prefer(&holders.nodes);
        }
    }

    pub(super) fn check<'a>(&self, bookings: impl Iterator<Item = (&'a Needs, NodeId)> + Clone) {
        assert!(bookings.clone().flat_map(|(needs, _)| &needs.limits).all(|name| self.0.contains_key(name)));
        for (name, holders) in &self.0 {
            let held = bookings.clone().flat_map(|(needs, node)| needs.limits.iter().map(move |limit| (limit, node)));
            assert!(
                holders.agrees_with(held.filter(|(limit, _)| *limit == name).map(|(_, node)| node)),
                "licence {name}"
            );
        }
    }

    fn per_node_holders(&self, config: &Config, name: &str) -> Option<&Tally> {
        self.0.get(name).filter(|_| config.limits.get(name).is_some_and(|limit| limit.per == Per::Node))
    }
}
