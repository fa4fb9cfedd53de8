//! Licence limits, per task and per node.

use allot_common::{
    config::{Config, Per},
    spec::Needs,
};
use rustc_hash::FxHashMap;

use super::{
    host::Booking,
    node_set::{Candidates, Tally},
};

/// The bookings that hold each licence.
#[derive(Default)]
pub(super) struct Licences(FxHashMap<String, Holders>);

#[derive(Default)]
struct Holders {
    bookings: Tally,
    /// A gang is one task, however many bookings it has.
    tasks: u32,
}

impl Licences {
    pub(super) fn count(&mut self, booking: &Booking, more: bool) {
        for name in &booking.needs().limits {
            let (holders, step) = (self.0.entry(name.clone()).or_default(), u32::from(booking.is_first()));
            holders.bookings.count(booking.node(), more);
            holders.tasks = if more { holders.tasks + step } else { holders.tasks - step };
        }
    }

    /// How many of a licence are taken, and how many there are. One that has left the config has none.
    pub(super) fn standing(&self, config: &Config, name: &str) -> (u32, u32) {
        let (Some(limit), holders) = (config.limits.get(name), self.0.get(name)) else { return (0, 0) };
        (
            holders.map_or(
                0,
                |holders| if limit.per == Per::Node { holders.bookings.node_count() } else { holders.tasks },
            ),
            limit.max,
        )
    }

    /// Keeps the nodes where a task of this many nodes can have this licence.
    pub(super) fn filter(&self, config: &Config, name: &str, size: u32, candidates: &mut Candidates) {
        let ((taken, most), holders) = (self.standing(config, name), self.per_node_holders(config, name));
        let held = || holders.map_or(0, |it| candidates.iter().filter(|node| it.nodes.contains(*node)).count() as u32);
        let wanted = if is_per_node(config, name) { size } else { 1 };
        match holders {
            _ if taken + wanted <= most || (taken < most && taken + wanted <= most + held()) => {}
            Some(holders) => candidates.keep(&holders.nodes),
            None => *candidates = Candidates::default(),
        }
    }

    /// Whether there are licences for a gang on just these nodes.
    pub(super) fn suffice(&self, config: &Config, needs: &Needs, nodes: &Candidates) -> bool {
        let mut left = nodes.clone();
        needs.limits.iter().for_each(|name| self.filter(config, name, needs.node_count(), &mut left));
        left.len() == nodes.len()
    }

    /// Narrows to the nodes that hold a task's per-node licences already.
    pub(super) fn prefer_holders(&self, config: &Config, needs: &Needs, candidates: &mut Candidates) {
        for holders in needs.limits.iter().filter_map(|name| self.per_node_holders(config, name)) {
            candidates.prefer(&holders.nodes);
        }
    }

    pub(super) fn check<'a>(&self, bookings: impl Iterator<Item = &'a Booking> + Clone) {
        assert!(bookings.clone().flat_map(|booking| &booking.needs().limits).all(|name| self.0.contains_key(name)));
        for (name, holders) in &self.0 {
            let held = bookings.clone().filter(|booking| booking.needs().limits.contains(name));
            assert!(holders.bookings.agrees_with(held.clone().map(Booking::node)), "licence {name}");
            assert_eq!(holders.tasks as usize, held.filter(|booking| booking.is_first()).count(), "licence {name}");
        }
    }

    fn per_node_holders(&self, config: &Config, name: &str) -> Option<&Tally> {
        self.0.get(name).filter(|_| is_per_node(config, name)).map(|holders| &holders.bookings)
    }
}

pub(super) fn is_per_node(config: &Config, name: &str) -> bool {
    config.limits.get(name).is_some_and(|limit| limit.per == Per::Node)
}
