//! When a task that lacks room could start on each node, judging by time limits.

use std::collections::BTreeSet;

use allot_common::{ids::NodeId, spec::Needs};

use super::{fleet::Fleet, host::Host, node_map::NodeMap, provisions::conflict, shapes::Shape};
use crate::room::Room;

pub(super) const NEVER: u64 = u64::MAX;

/// When a task could start on a node, judging by time limits, and then how far it is from fitting now: in
/// GPUs, cores, memory and tasks that use another provisioned value.
pub(super) type Prospect = (u64, [u64; 4]);

/// One shape's prospects on every node that it could use, best first. Only the nodes that changed since the
/// last look are worked out again.
#[derive(Default)]
pub(super) struct Outlook {
    prospects: NodeMap<Prospect>,
    order: BTreeSet<(Prospect, NodeId)>,
    journal_mark: Option<u64>,
    /// That of the shape which it is about.
    pub(super) edition: (u64, u32),
}

impl Outlook {
    pub(super) fn best(&mut self, shape: &Shape, fleet: &Fleet, allowed: impl Fn(NodeId) -> bool) -> Option<NodeId> {
        let nodes = || shape.awaitable().iter_and(&fleet.kinds().open);
        if nodes().nth(1).is_none() {
            return nodes().find(|node| allowed(*node));
        }
        if std::mem::replace(&mut self.edition, shape.edition) != shape.edition {
            self.journal_mark = None;
        }
        let (needs, awaitable) = (&shape.needs, shape.awaitable());
        let changed = fleet.changed_since(&mut self.journal_mark);
        if changed.is_none() {
            (self.prospects, self.order) = Default::default();
        }
        let update = |node: NodeId| {
            let prospect =
                (awaitable.contains(node) && fleet.kinds().open.contains(node)).then(|| prospect(needs, &fleet[node]));
            let before = match prospect {
                Some(prospect) => self.prospects.insert(node, prospect),
                None => self.prospects.remove(node),
            };
            if before != prospect {
                if let Some(before) = before {
                    self.order.remove(&(before, node));
                }
                self.order.extend(prospect.map(|prospect| (prospect, node)));
            }
        };
        match changed {
            Some(changed) => changed.chunk_by(|a, b| a == b).map(|same| same[0]).for_each(update),
            None => nodes().for_each(update),
        }
        self.order.iter().map(|(_, node)| *node).find(|node| allowed(*node))
    }
}

pub(super) fn prospect(needs: &Needs, host: &Host) -> Prospect {
    let free = &host.free;
    let short = [
        needs.gpus.0.saturating_sub(free.largest_gpu_fit()),
        host.info.capacity.cores_for(needs).saturating_sub(free.cpus),
        needs.mem.saturating_sub(free.mem),
        conflicts(needs, host),
    ];
    (soonest(needs, host).0, short)
}

fn conflicts(needs: &Needs, host: &Host) -> u64 {
    let bookings = host.bookings.values().take_while(|_| !needs.provision.is_empty());
    bookings.filter(|booking| conflict(needs, booking.needs())).count() as u64
}

/// When a task could start on a node, and what will be free then.
pub(super) fn soonest(needs: &Needs, host: &Host) -> (u64, Room) {
    let limited = host.bookings.values().take_while(|_| host.limited > 0);
    let mut ends: Vec<_> = limited.filter_map(|booking| Some((booking.ends_ms?, booking))).collect();
    ends.sort_unstable_by_key(|(ends_ms, _)| *ends_ms);
    let (mut at_ms, mut free, mut in_the_way) = (0, host.free.clone(), conflicts(needs, host));
    let mut together = ends.chunk_by(|a, b| a.0 == b.0);
    while in_the_way > 0 || !free.fits(needs, &host.info.capacity) {
        let Some(ending) = together.next() else { return (NEVER, free) };
        for (ends_ms, booking) in ending {
            at_ms = *ends_ms;
            free.add(&booking.taken);
            in_the_way -= u64::from(conflict(needs, booking.needs()));
        }
    }
    (at_ms, free)
}
