//! A pass: going through the waiting work in order, and booking what fits.

use std::{
    cmp::Reverse,
    collections::BinaryHeap,
    ops::{Bound, RangeInclusive},
};

use allot_common::{ids::NodeId, spec::Needs, units::Span};

use super::{
    Placer,
    backfill::Reservations,
    booking::Choice,
    chances::{Chances, Witnesses},
    lane::LaneId,
    node_set::{Candidates, NodeSet},
    order::{Head, Turn},
    shapes::Shape,
};
use crate::{effects::Effects, messages::Wish, settings::AccountId};

/// A pass stops after booking some number of tasks and goes to the back of the mailbox, so that queries get through.
const BOOKINGS_PER_PASS: RangeInclusive<u32> = 1024..=8192;
/// Within those bounds it books this many for each node, so that a node's tasks share their messages.
const BOOKINGS_PER_NODE: u32 = 8;
/// How long tasks that a freed node is warm for may go ahead of one that needs a setup.
const PASS_OVER_MS: u64 = 60_000;

struct Pass {
    now_ms: u64,
    reservations: Reservations,
    wanted_by_gpu_work: Option<NodeSet>,
    /// Lanes that hold out for a particular node. They are out of the queue until the pass ends.
    parked: Vec<LaneId>,
}

enum Attempted {
    Booked,
    /// No lane of this shape can start.
    Blocked,
    Parked,
}

impl Placer {
    pub(super) fn pass(&mut self, now_ms: u64, effects: &mut Effects) {
        self.passes += 1;
        self.age(now_ms);
        self.review(now_ms, effects);
        let reservations = Reservations::new(self.settings.config.backfill);
        let mut pass = Pass { now_ms, reservations, wanted_by_gpu_work: None, parked: Vec::new() };
        let accounts = (0..self.settings.account_count()).map(AccountId).filter(|_| !self.halted);
        let mut turns: BinaryHeap<_> =
            accounts.filter_map(|account| Some(Reverse((self.turn(account)?, None)))).collect();
        let (mut booked, mut witnesses) = (0, Witnesses::default());
        let most = (self.fleet.size() * BOOKINGS_PER_NODE).clamp(*BOOKINGS_PER_PASS.start(), *BOOKINGS_PER_PASS.end());
        while let Some(Reverse((turn, mut passed))) = turns.pop().filter(|_| booked < most) {
            let chances = self.chances(&mut witnesses, turn);
            if !chances.room && !chances.victims {
                break;
            }
            if self.serve(&mut pass, turn, chances, &mut passed, effects) {
                booked += 1;
                turns.extend(self.turn(turn.account).map(|turn| Reverse((turn, passed))));
            }
        }
        pass.parked.into_iter().for_each(|lane| self.requeue(now_ms, lane));
        self.reservations = pass.reservations;
        self.dispatch(effects);
        // Borrowers may have been kept off nodes for GPU work that has since been placed.
        if booked == most
            || self.reviews.next_ms() == Some(0)
            || (booked > 0 && pass.wanted_by_gpu_work.is_some_and(|wanted| !wanted.is_empty()))
        {
            self.request_pass(effects);
        }
    }

    /// Books an account's first task that can start, after the heads that this pass has `passed` over.
    fn serve(
        &mut self,
        pass: &mut Pass,
        turn: Turn,
        chances: Chances,
        passed: &mut Option<Head>,
        effects: &mut Effects,
    ) -> bool {
        let this = self.passes;
        let may_evict = |shape: &Shape| chances.victims && shape.no_victims_in != this;
        let is_open = |shape: &Shape| chances.room && shape.blocked_in != this || may_evict(shape);
        loop {
            let queue = &self.queues[turn.account.0 as usize];
            let mut heads = queue.heads.range((passed.map_or(Bound::Unbounded, Bound::Excluded), Bound::Unbounded));
            let Some(head) = heads.find(|(_, shape)| is_open(&self.shapes[*shape])).copied() else { return false };
            let (lane, shape) = (head.0.lane, head.1);
            let known = self.shapes[shape].blocked_in == this;
            let may_evict = may_evict(&self.shapes[shape]);
            match if known { Attempted::Blocked } else { self.attempt(pass, turn, head, effects) } {
                Attempted::Booked => return true,
                Attempted::Blocked if may_evict && self.evict_for(pass.now_ms, turn, lane, effects) => return true,
                Attempted::Blocked => {
                    if !known {
                        self.shapes[shape].blocked_in = this;
                        pass.reservations.blocked.push(lane);
                    }
                    *passed = Some(head);
                }
                Attempted::Parked => {
                    self.dequeue(lane);
                    pass.parked.push(lane);
                }
            }
        }
    }

    /// Filter, rank, book.
    fn attempt(&mut self, pass: &mut Pass, turn: Turn, head: Head, effects: &mut Effects) -> Attempted {
        let id = head.0.lane;
        let Some(mut candidates) = self.candidates(pass, id) else { return Attempted::Blocked };
        let lane = &self.lanes[&id];
        let wish = match self.choose_bin(pass.now_ms, lane, &mut candidates) {
            Ok(wish) => wish,
            Err(holdout) => {
                if holdout.until_ms < pass.now_ms + Span::FOREVER.ms / 2 {
                    self.wake_at(holdout.until_ms, effects);
                }
                return Attempted::Parked;
            }
        };
        self.narrow(lane, &wish, &mut candidates);
        let Some(node) = self.fleet.pick(&candidates) else { return Attempted::Blocked };
        let (id, wish) = self.warm_substitute(pass, turn, head, node).unwrap_or((id, wish));
        let needs = &self.lanes[&id].group.spec.needs;
        let Some(grant) = pass.reservations.grant(pass.now_ms, needs, node, &self.fleet[node]) else {
            return Attempted::Blocked;
        };
        pass.reservations.take(pass.now_ms, needs, node, &grant);
        let choice = Choice { lane: id, wish, node, grant, awaits: Vec::new() };
        self.book(pass.now_ms, turn.level, choice).map_or(Attempted::Blocked, |_| Attempted::Booked)
    }

    fn candidates(&mut self, pass: &mut Pass, id: LaneId) -> Option<Candidates> {
        let mut candidates = self.filter(pass.now_ms, &self.lanes[&id], &mut pass.wanted_by_gpu_work).ok()?;
        self.reserve(pass.now_ms, &mut pass.reservations);
        pass.reservations.filter(pass.now_ms, &self.lanes[&id].group.spec.needs, &self.fleet, &mut candidates);
        (!candidates.is_empty()).then_some(candidates)
    }

    /// If the task at `head` would need a setup on its node: a later one, of the same priority, that would not.
    fn warm_substitute(&mut self, pass: &mut Pass, turn: Turn, head: Head, node: NodeId) -> Option<(LaneId, Wish)> {
        let (lane, now_ms) = (&self.lanes[&head.0.lane], pass.now_ms);
        let since_ms = lane.extras().and_then(|extras| extras.passed_over_ms).unwrap_or(now_ms);
        if self.provisions.is_warm(&lane.group.spec.needs, node) || now_ms >= since_ms + PASS_OVER_MS {
            return None;
        }
        let peers = self.queues[turn.account.0 as usize]
            .heads
            .range(head..)
            .take_while(|(key, _)| key.priority == head.0.priority);
        let is_warm = |needs: &Needs| !needs.provision.is_empty() && self.provisions.is_warm(needs, node);
        let warm: Vec<LaneId> =
            peers.filter(|(_, shape)| is_warm(&self.shapes[*shape].needs)).map(|(key, _)| key.lane).collect();
        let substitute = warm.into_iter().find_map(|id| {
            let mut candidates = self.candidates(pass, id)?;
            candidates.prefer_node(node).then_some(())?;
            Some((id, self.choose_bin(now_ms, &self.lanes[&id], &mut candidates).ok()?))
        })?;
        self.lanes.get_mut(&head.0.lane)?.extras_mut().passed_over_ms = Some(since_ms);
        Some(substitute)
    }
}
