//! Booking room for a task and freeing it again, with every count that a booking is part of.

use std::sync::Arc;

use allot_common::{
    config::Order,
    ids::{AttemptId, NodeId},
};

use super::{Placer, fleet::totals, lane::LaneId, thresholds::Totals};
use crate::{
    effects::Effects,
    messages::{Dispatch, Message, Move, NodeMessage, Wish},
    record::{Attempt, Level},
    room::Room,
    settings::AccountId,
};

/// Room that is held on a node.
pub(super) struct Booking {
    pub(super) dispatch: Arc<Dispatch>,
    /// The part of its grant that it holds. That is all of it, unless it awaits victims.
    pub(super) taken: Room,
    /// The victims that must end before it starts, and what it gets from each.
    pub(super) awaits: Vec<(AttemptId, Room)>,
    /// When its time limit ends it.
    pub(super) ends_ms: Option<u64>,
    pub(super) level: Level,
    pub(super) draw: i64,
    /// What it had cost at some moment, and that moment.
    cost: (i64, u64),
}

impl Booking {
    pub(super) fn cost(&self, now_ms: u64) -> i64 {
        let (cost, at_ms) = self.cost;
        if self.level == Level::FREE { cost } else { cost + self.draw * now_ms.saturating_sub(at_ms) as i64 }
    }

    fn weight(&self) -> Weight {
        let attempt = &self.dispatch.attempt;
        Weight { account: self.dispatch.account, node: attempt.node, draw: self.draw, grant: totals(&attempt.grant) }
    }

    fn begin(&mut self, now_ms: u64) {
        let attempt = &mut Arc::make_mut(&mut self.dispatch).attempt;
        attempt.started_ms = now_ms;
        self.cost = (attempt.paid, now_ms);
        self.ends_ms = self.dispatch.group.spec.needs.time_limit_ms.map(|limit_ms| now_ms + limit_ms);
    }
}

/// What a booking adds to the counts of its level.
#[derive(Clone, Copy)]
struct Weight {
    account: AccountId,
    node: NodeId,
    draw: i64,
    grant: Totals,
}

/// Where a lane's task is to go.
pub(super) struct Choice {
    pub(super) lane: LaneId,
    pub(super) wish: Wish,
    pub(super) node: NodeId,
    pub(super) grant: Room,
    pub(super) awaits: Vec<(AttemptId, Room)>,
}

impl Placer {
    /// Takes a task from its lane and books it. It starts at once unless it awaits victims.
    pub(super) fn book(&mut self, now_ms: u64, level: Level, choice: Choice) -> Option<AttemptId> {
        let Choice { lane: (job, group_id), wish, node, grant, awaits } = choice;
        let tied = self.is_tied(self.lanes.get(&(job, group_id))?);
        let may_move = self.may_move(&self.lanes[&(job, group_id)], &wish, node);
        let (lane, account) = (self.lanes.get_mut(&(job, group_id))?, self.jobs.get(&job)?.header.account);
        let piece = lane.take(&wish, None)?;
        if !lane.bins.contains_key(&wish) {
            self.reviews.hasten((job, group_id));
        }
        if !wish.avoid.is_empty() && !wish.avoid.contains(&node) {
            lane.extras_mut().retried_ms = now_ms;
        }
        if !lane.group.spec.needs.provision.is_empty() && lane.extras().is_some() {
            lane.extras_mut().passed_over_ms = None;
        }
        let id = AttemptId { job, group: group_id, position: piece.positions.start, number: piece.number };
        let borrowed = !tied && self.shapes[lane.shape].borrows() && self.fleet.with_gpus.contains(node);
        let attempt = Attempt {
            id,
            node,
            grant,
            level,
            paid: 0,
            borrowed,
            may_move,
            ready_ms: piece.ready_ms,
            started_ms: now_ms,
        };
        let dispatch = Arc::new(Dispatch { attempt, group: lane.group.clone(), account });
        if awaits.is_empty() {
            self.unsent.push(dispatch.clone());
        }
        self.placements += 1;
        self.queues[account.0 as usize].served = self.placements;
        self.enter(now_ms, dispatch, level, 0, awaits);
        Some(id)
    }

    /// Counts a booking everywhere.
    pub(super) fn enter(
        &mut self,
        now_ms: u64,
        dispatch: Arc<Dispatch>,
        level: Level,
        cost: i64,
        awaits: Vec<(AttemptId, Room)>,
    ) {
        let Attempt { id, node, ref grant, started_ms, .. } = dispatch.attempt;
        let mut taken = grant.clone();
        awaits.iter().for_each(|(_, pledge)| taken.subtract(pledge));
        let ends_ms = dispatch.group.spec.needs.time_limit_ms.map(|limit_ms| started_ms + limit_ms);
        let booking =
            Booking { draw: self.settings.draw(grant), dispatch, taken, awaits, ends_ms, level, cost: (cost, now_ms) };
        self.provisions.book(&booking.dispatch.group.spec.needs, node);
        self.count(now_ms, &booking, true);
        let host = &mut self.fleet[node];
        host.used.add(&booking.taken);
        host.booked_since_load += booking.dispatch.attempt.grant.cpus;
        host.bookings.insert(id, booking);
        self.fleet.reindex(node);
    }

    /// Undoes [`Self::enter`]. A booking that is not there is no error, so this is safe to repeat.
    pub(super) fn release(&mut self, now_ms: u64, node: NodeId, attempt: AttemptId, setup_failed: bool) {
        let host = &mut self.fleet[node];
        let Some(booking) = host.bookings.remove(&attempt) else { return };
        host.used.subtract(&booking.taken);
        self.provisions.release(&booking.dispatch.group.spec.needs, node, setup_failed);
        self.count(now_ms, &booking, false);
        self.evictions.unpledge(&booking);
        for claimant in self.evictions.claimants(attempt) {
            self.inherit(now_ms, node, claimant, attempt);
        }
        self.fleet.reindex(node);
    }

    /// Hands a victim's room to a booking that awaits it, and starts that one if it was the last.
    fn inherit(&mut self, now_ms: u64, node: NodeId, claimant: AttemptId, victim: AttemptId) {
        let host = &mut self.fleet[node];
        let Some(booking) = host.bookings.get_mut(&claimant) else { return };
        for (_, pledge) in booking.awaits.extract_if(.., |(awaited, _)| *awaited == victim) {
            booking.taken.add(&pledge);
            host.used.add(&pledge);
        }
        if booking.awaits.is_empty() {
            booking.begin(now_ms);
            self.unsent.push(booking.dispatch.clone());
        }
    }

    fn count(&mut self, now_ms: u64, booking: &Booking, more: bool) {
        let Attempt { id, node, ref grant, borrowed, .. } = booking.dispatch.attempt;
        let step = if more { 1 } else { -1 };
        self.count_at_level(booking.weight(), booking.level, more);
        self.licences.count(&booking.dispatch.group.spec.needs, node, more);
        if borrowed {
            self.evictions.borrowers.count(node, more);
        }
        let host = &mut self.fleet[node];
        host.limited = host.limited.wrapping_add_signed(step * i32::from(booking.ends_ms.is_some()));
        let queue = &mut self.queues[booking.dispatch.account.0 as usize];
        queue.booked = queue.booked.wrapping_add_signed(step);
        let (Some(job), Some(lane)) = (self.jobs.get_mut(&id.job), self.lanes.get_mut(&(id.job, id.group))) else {
            return;
        };
        job.cpus = job.cpus.wrapping_add_signed(i64::from(step) * grant.cpus as i64);
        if more {
            lane.booked.insert(id.position, (node, id.number));
        } else {
            lane.booked.remove(&id.position);
        }
        lane.count_on(node, more);
        if lane.group.spec.near.is_some() {
            lane.extras_mut().nearness.own.set(node, true);
        }
        if self.settings.config.order == Order::Fair {
            self.requeue_job(now_ms, id.job);
        } else if lane.waiting == 0 || lane.group.spec.max_parallel.is_some() {
            self.requeue(now_ms, (id.job, id.group));
        }
    }

    fn count_at_level(&mut self, Weight { account, node, draw, grant }: Weight, level: Level, more: bool) {
        let (queue, step) = (&mut self.queues[account.0 as usize], if more { 1 } else { -1 });
        queue.draws[level.index()] += step * draw;
        self.evictions.at_level[level.index()].count(node, more);
        for (sum, amount) in self.fleet[node].paid.get_mut(level.index()).into_iter().flatten().zip(grant) {
            *sum = if more { *sum + amount } else { *sum - amount };
        }
    }

    /// Follows an account in moving a running task to another level.
    pub(super) fn shift(&mut self, now_ms: u64, moved: Move) {
        let Some(booking) = self.fleet[moved.node].bookings.get_mut(&moved.attempt) else { return };
        let (weight, before) = (booking.weight(), booking.level);
        (booking.level, booking.cost) = (moved.level, (moved.cost, now_ms));
        self.count_at_level(weight, before, false);
        self.count_at_level(weight, moved.level, true);
        self.fleet.reindex_levels(moved.node);
    }

    pub(super) fn booked(&self, (job, group): LaneId) -> impl Iterator<Item = (NodeId, AttemptId)> {
        let booked = self.lanes.get(&(job, group)).into_iter().flat_map(|lane| &lane.booked);
        booked.map(move |(position, (node, number))| {
            (*node, AttemptId { job, group, position: *position, number: *number })
        })
    }

    /// A lane's bookings that still await their victims.
    pub(super) fn claims(&self, lane: LaneId) -> impl Iterator<Item = (NodeId, AttemptId)> {
        self.booked(lane).filter(|(node, attempt)| !self.fleet[*node].bookings[attempt].awaits.is_empty())
    }

    /// Sends each node what was booked on it, in one message.
    pub(super) fn dispatch(&mut self, effects: &mut Effects) {
        self.unsent.sort_by_key(|dispatch| dispatch.attempt.node);
        let mut unsent = self.unsent.drain(..);
        while let Some(node) = unsent.as_slice().first().map(|dispatch| dispatch.attempt.node) {
            let count = unsent.as_slice().iter().take_while(|dispatch| dispatch.attempt.node == node).count();
            effects.send(Message::Node(node, NodeMessage::Assign(unsent.by_ref().take(count).collect())));
        }
    }
}
