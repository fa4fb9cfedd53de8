//! Reservations, so that big tasks do not starve, and what may run on a reserved node meanwhile.

use std::sync::Arc;

use allot_common::{ids::NodeId, plan::Group, spec::Needs};
use rustc_hash::FxHashMap;

use super::{
    books::Books,
    filter::Filter,
    fleet::Fleet,
    gang_outlook::soonest_together,
    host::Host,
    ids::{LaneId, ShapeId},
    node_set::{Candidates, NodeSet},
    outlook::{Outlook, soonest},
    provisions::conflict,
    quorum::keep_quorate,
};
use crate::room::Room;

/// A node that is kept for a task.
pub(super) struct Reservation {
    node: NodeId,
    pub(super) lane: LaneId,
    group: Arc<Group>,
    at_ms: u64,
    /// What the task will not need.
    spare: Room,
}

/// The reservations of the latest pass.
#[derive(Default)]
pub(super) struct Reservations {
    /// Lanes that found no room, in order. They reserve only once a later task could take room from them.
    blocked: Vec<LaneId>,
    made: Vec<Reservation>,
    nodes: NodeSet,
    backfill: bool,
    /// These outlast a pass.
    outlooks: FxHashMap<ShapeId, Outlook>,
    ever_made: u64,
}

impl Reservations {
    /// Drops those of the last pass.
    pub(super) fn begin_pass(&mut self, books: &Books) {
        self.made.drain(..).for_each(|reservation| self.nodes.set(reservation.node, false));
        self.blocked.clear();
        self.backfill = books.settings.config.backfill;
        let shapes = books.backlog.shapes();
        if self.outlooks.len() > 2 * shapes.len() {
            self.outlooks.retain(|id, outlook| shapes.get(*id).is_some_and(|shape| shape.edition == outlook.edition));
        }
    }

    pub(super) fn note_blocked(&mut self, lane: LaneId) {
        self.blocked.push(lane);
    }

    pub(super) fn ever_made(&self) -> u64 {
        self.ever_made
    }

    /// Lets each blocked lane that could use no reserved node reserve where it could start soonest.
    pub(super) fn reserve(&mut self, filter: &Filter) {
        let Books { fleet, backlog, .. } = filter.books;
        for id in self.blocked.drain(..) {
            let lane = backlog.lane(id);
            let (shape, needs) = (&backlog.shapes()[lane.shape], &lane.group.spec.needs);
            // Most lanes have no restrictions, and are spared the listing of every node that they could use.
            let plain = needs.limits.is_empty()
                && needs.nodes.is_none()
                && lane.extras().is_none()
                && fleet.kinds().closing.is_empty();
            let listed = (!plain).then(|| filter.worth_waiting_for(lane).unwrap_or_default());
            let is_allowed =
                |node| listed.as_ref().map_or_else(|| shape.own_nodes().contains(node), |listed| listed.contains(node));
            if match &listed {
                Some(listed) => listed.is_empty() || listed.meets(&self.nodes),
                None => shape.own_nodes().iter_and(&self.nodes).next().is_some(),
            } {
                continue;
            }
            let (together_ms, nodes) = match listed.as_ref().filter(|_| needs.nodes.is_some()) {
                Some(listed) => soonest_together(needs, fleet, listed).unwrap_or_default(),
                None => {
                    (0, Vec::from_iter(self.outlooks.entry(lane.shape).or_default().best(shape, fleet, is_allowed)))
                }
            };
            for node in nodes {
                let host = &fleet[node];
                let (at_ms, free) = soonest(needs, host);
                let at_ms = at_ms.max(together_ms);
                let gpus =
                    if free.largest_gpu_fit() >= needs.gpus.0 { free.gpu_grant(needs.gpus) } else { free.gpus.clone() };
                let spare = free.minus(&Room { cpus: host.info.capacity.cores_for(needs), mem: needs.mem, gpus });
                self.ever_made += 1;
                self.nodes.set(node, true);
                self.made.push(Reservation { node, lane: id, group: lane.group.clone(), at_ms, spare });
            }
        }
    }

    pub(super) fn nodes(&self) -> &NodeSet {
        &self.nodes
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
            keep_quorate(needs, fleet, candidates);
        }
    }

    /// Notes that a task got this room.
    pub(super) fn take(&mut self, now_ms: u64, needs: &Needs, node: NodeId, grant: &Room) {
        if let Some(index) = self.outlasted(now_ms, needs, node) {
            self.made[index].spare.subtract(grant);
        }
    }
}
