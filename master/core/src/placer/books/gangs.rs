//! Booking a gang: a booking on each member's node, all entered, begun and released together.

use std::sync::Arc;

use allot_common::ids::{AttemptId, NodeId};

use super::{Books, Part};
use crate::{
    gang::{Member, Membership},
    messages::{Dispatch, Wish},
    placer::{host::Booking, ids::LaneId, shares::Turn},
    record::Attempt,
    room::Room,
};

impl Books {
    /// Takes a task from its lane and books its members, in the order of their ranks. It starts at once unless one
    /// awaits victims.
    pub(in crate::placer) fn book_gang(
        &mut self,
        now_ms: u64,
        turn: Turn,
        lane: LaneId,
        wish: &Wish,
        parts: Vec<Part>,
    ) {
        let member = |Part { node, grant, .. }: &Part| {
            let info = &self.fleet[*node].info;
            Member { node: *node, address: info.address.clone().unwrap_or(info.name.clone()), grant: grant.clone() }
        };
        let members: Arc<[Member]> = parts.iter().map(member).collect();
        let Some(piece) = self.backlog.take(now_ms, lane, wish, members[0].node) else { return };
        let id = AttemptId { job: lane.0, group: lane.1, position: piece.positions.start, number: piece.number };
        let attempt = Attempt {
            id,
            node: members[0].node,
            grant: members[0].grant.clone(),
            level: turn.level,
            paid: 0,
            borrowed: false,
            may_move: false,
            ready_ms: piece.ready_ms,
            started_ms: now_ms,
            gang: Some(Box::new(Membership { rank: 0, members })),
        };
        let (draw, must_wait) = (self.settings.draw(&attempt), parts.iter().any(|part| !part.awaits.is_empty()));
        let whole = Arc::new(Dispatch { attempt, group: self.backlog.lane(lane).group.clone(), account: turn.account });
        for (dispatch, Part { mut awaits, .. }) in whole.members().zip(parts) {
            awaits.extend(must_wait.then(|| (id, Room::default())));
            self.enter(now_ms, Booking::new(dispatch, draw, awaits));
        }
        self.unsent.extend((!must_wait).then_some(whole));
        self.shares.serve(turn.account);
    }

    /// Starts the gangs for which this was the last victim.
    pub(super) fn begin_gangs_awaiting(&mut self, now_ms: u64, victim: AttemptId) {
        for (node, gang) in self.evictions.claimants(victim).to_vec() {
            let nodes =
                Vec::from_iter(self.fleet[node].bookings[&gang].dispatch.attempt.members().iter().map(|it| it.node));
            if !nodes.is_empty() && nodes.iter().all(|node| self.fleet[*node].bookings[&gang].awaits.len() == 1) {
                nodes.iter().for_each(|node| self.fleet.begin(now_ms, *node, gang));
                self.unsent.push(self.fleet[nodes[0]].bookings[&gang].dispatch.clone());
            }
        }
    }

    /// What an attempt that is booked on a node holds, there and anywhere else.
    pub(super) fn held_by(&self, node: NodeId, attempt: AttemptId) -> Vec<(NodeId, Room)> {
        let parts = self.fleet[node].bookings.get(&attempt).into_iter().flat_map(|it| it.dispatch.attempt.parts());
        parts.map(|(node, _)| (node, self.fleet[node].bookings[&attempt].taken.clone())).collect()
    }

    /// Checks that each gang is booked whole, at one level, and waits or runs as one.
    pub(super) fn check_gangs(&self) {
        for booking in self.fleet.bookings() {
            let attempt = &booking.dispatch.attempt;
            assert_eq!(attempt.members().len() as u32, booking.needs().nodes.unwrap_or(0), "gang {}", attempt.id);
            for (member, rank) in attempt.members().iter().zip(0..) {
                let other = self.fleet[member.node].bookings.get(&attempt.id);
                let found = other.map(|it| (it.dispatch.attempt.rank(), it.level, it.awaits.is_empty()));
                assert_eq!(found, Some((rank, booking.level, booking.awaits.is_empty())), "gang {}", attempt.id);
            }
        }
    }
}
