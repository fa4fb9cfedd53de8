//! Reservations, so that big tasks do not starve, and what may run on a reserved node meanwhile.

use std::{collections::BTreeSet, sync::Arc};

use allot_common::{ids::NodeId, plan::Group, spec::Needs};

use super::{
    Placer,
    fleet::{Fleet, Host},
    lane::LaneId,
    node_map::NodeMap,
    node_set::{Candidates, NodeSet},
    provisions::conflict,
};
use crate::room::Room;

const NEVER: u64 = u64::MAX;

/// When a task could start on a node, judging by time limits, and then how far it is from fitting now: in
/// GPUs, cores, memory and tasks that use another provisioned value.
type Prospect = (u64, [u64; 4]);

/// One shape's prospects on every node that it could use, best first. Only the nodes that changed since the
/// last look are worked out again.
#[derive(Default)]
pub(super) struct Outlook {
    prospects: NodeMap<Prospect>,
    order: BTreeSet<(Prospect, NodeId)>,
    journal_mark: Option<u64>,
}

impl Outlook {
    fn best(
        &mut self,
        needs: &Needs,
        awaitable: &NodeSet,
        fleet: &Fleet,
        allowed: impl Fn(NodeId) -> bool,
    ) -> Option<NodeId> {
        let changed = fleet.changed_since(&mut self.journal_mark);
        if changed.is_none() {
            (self.prospects, self.order) = Default::default();
        }
        let update = |node: NodeId| {
            let prospect =
                (awaitable.contains(node) && fleet.open.contains(node)).then(|| prospect(needs, &fleet[node]));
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
            None => fleet.iter().map(|(node, _)| node).for_each(update),
        }
        self.order.iter().map(|(_, node)| *node).find(|node| allowed(*node))
    }
}

fn prospect(needs: &Needs, host: &Host) -> Prospect {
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
    bookings.filter(|booking| conflict(needs, &booking.dispatch.group.spec.needs)).count() as u64
}

/// When a task could start on a node, and what will be free then.
fn soonest(needs: &Needs, host: &Host) -> (u64, Room) {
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
            in_the_way -= u64::from(conflict(needs, &booking.dispatch.group.spec.needs));
        }
    }
    (at_ms, free)
}

/// A node that is kept for a task.
pub(super) struct Reservation {
    node: NodeId,
    pub(super) lane: LaneId,
    group: Arc<Group>,
    at_ms: u64,
    /// What the task will not need.
    spare: Room,
}

/// The reservations of one pass.
#[derive(Default)]
pub(super) struct Reservations {
    /// Lanes that found no room, in order. They reserve only once a later task could take room from them.
    pub(super) blocked: Vec<LaneId>,
    made: Vec<Reservation>,
    nodes: NodeSet,
    backfill: bool,
}

impl Reservations {
    pub(super) fn new(backfill: bool) -> Self {
        Self { backfill, ..Self::default() }
    }

    pub(super) fn on(&self, node: NodeId) -> Option<&Reservation> {
        self.made.iter().find(|reservation| reservation.node == node)
    }

    /// The reservation that a task would outlast on a node, if any.
    fn outlasted(&self, now_ms: u64, needs: &Needs, node: NodeId) -> Option<usize> {
        let index = self.made.iter().position(|reservation| reservation.node == node)?;
        let in_time =
            self.backfill && needs.time_limit_ms.is_some_and(|limit_ms| now_ms + limit_ms <= self.made[index].at_ms);
        (!in_time).then_some(index)
    }

    /// What a task would get on a node, leaving a reserving task what it will need.
    pub(super) fn grant(&self, now_ms: u64, needs: &Needs, node: NodeId, host: &Host) -> Option<Room> {
        let Some(index) = self.outlasted(now_ms, needs, node) else {
            return host.free.grant(needs, &host.info.capacity);
        };
        let reservation = Some(&self.made[index])
            .filter(|reservation| self.backfill && !conflict(needs, &reservation.group.spec.needs))?;
        host.free.overlap(&reservation.spare).grant(needs, &host.info.capacity)
    }

    /// Drops the reserved nodes where a task may not start.
    pub(super) fn filter(&self, now_ms: u64, needs: &Needs, fleet: &Fleet, candidates: &mut Candidates) {
        if !self.made.is_empty() {
            candidates.retain_among(&self.nodes, |node| self.grant(now_ms, needs, node, &fleet[node]).is_some());
        }
    }

    /// Notes that a task got this room.
    pub(super) fn take(&mut self, now_ms: u64, needs: &Needs, node: NodeId, grant: &Room) {
        if let Some(index) = self.outlasted(now_ms, needs, node) {
            self.made[index].spare.subtract(grant);
        }
    }
}

impl Placer {
    /// Lets each blocked lane that could use no reserved node reserve the one where it could start soonest.
    pub(super) fn reserve(&mut self, now_ms: u64, reservations: &mut Reservations) {
        for id in std::mem::take(&mut reservations.blocked) {
            let lane = &self.lanes[&id];
            let (shape, needs) = (&self.shapes[lane.shape], &lane.group.spec.needs);
            // Most lanes have no restrictions, and are spared the listing of every node that they could use.
            let plain = needs.limits.is_empty() && lane.extras().is_none() && self.fleet.closing.is_empty();
            let listed = (!plain).then(|| self.worth_waiting_for(now_ms, lane).unwrap_or_default());
            let is_allowed = |own: &NodeSet, node| {
                listed.as_ref().map_or_else(|| own.contains(node), |listed| listed.contains(node))
            };
            if listed.as_ref().is_some_and(Candidates::is_empty)
                || reservations.made.iter().any(|made| is_allowed(shape.own_nodes(), made.node))
            {
                continue;
            }
            let mut outlook = std::mem::take(&mut self.shapes[lane.shape].outlook);
            let shape = &self.shapes[lane.shape];
            let best = outlook.best(needs, shape.awaitable(), &self.fleet, |node| is_allowed(shape.own_nodes(), node));
            self.shapes[lane.shape].outlook = outlook;
            let Some(node) = best else { continue };
            let host = &self.fleet[node];
            let (at_ms, free) = soonest(needs, host);
            let gpus =
                if free.largest_gpu_fit() >= needs.gpus.0 { free.gpu_grant(needs.gpus) } else { free.gpus.clone() };
            let spare = free.minus(&Room { cpus: host.info.capacity.cores_for(needs), mem: needs.mem, gpus });
            self.reservations_made += 1;
            reservations.nodes.set(node, true);
            reservations.made.push(Reservation { node, lane: id, group: lane.group.clone(), at_ms, spare });
        }
    }
}
