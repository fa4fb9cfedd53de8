//! A pass: going through the waiting work in order, and booking what fits.

mod gangs;

use std::ops::RangeInclusive;

use allot_common::{ids::NodeId, spec::Needs, units::Span};
use rustc_hash::FxHashMap;

use super::{
    ahead::queue_ahead,
    backfill::Reservations,
    books::{Books, Choice},
    chances::Chances,
    filter::Filter,
    ids::LaneId,
    node_set::{Candidates, NodeSet},
    preemptor::{Preemptor, Setback},
    queue::Head,
    shares::Turn,
    victims::Victims,
    wakeups::Wakeups,
};
use crate::{effects::Effects, messages::Wish};

/// A pass stops after booking some number of tasks and goes to the back of the mailbox, so that queries get through.
const BOOKINGS_PER_PASS: RangeInclusive<u32> = 1024..=28_000;
/// Within those bounds it books this many for each node, so that a node's tasks share their messages.
const BOOKINGS_PER_NODE: u32 = 8;
/// Of those, at most this many are the costly kind: by eviction, or from another lane than the booking before.
const COSTLY_PER_PASS: u32 = 8192;
/// How long tasks that a freed node is warm for may go ahead of one that needs a setup.
const PASS_OVER_MS: u64 = 60_000;
/// How many heads are searched for such a task.
const MOST_SUBSTITUTES: usize = 256;

pub(super) struct Pass<'a> {
    now_ms: u64,
    books: &'a mut Books,
    reservations: &'a mut Reservations,
    preemptor: &'a mut Preemptor,
    wakeups: &'a mut Wakeups,
    effects: &'a mut Effects,
    chances: &'a mut Chances,
    wanted_by_gpu_work: Option<NodeSet>,
    /// Lanes that hold out for a particular node. They are out of the queue until the pass ends.
    parked: Vec<LaneId>,
    last_booked: Option<LaneId>,
    /// How many bookings were from the same lane as the one before.
    repeats: u32,
}

enum Attempted {
    Booked,
    /// No lane of this shape can start.
    Blocked,
    Parked,
}

impl<'a> Pass<'a> {
    /// Does what has come due, and drops the last pass's reservations.
    pub(super) fn begin(
        now_ms: u64,
        books: &'a mut Books,
        reservations: &'a mut Reservations,
        preemptor: &'a mut Preemptor,
        chances: &'a mut Chances,
        wakeups: &'a mut Wakeups,
        effects: &'a mut Effects,
    ) -> Self {
        books.backlog.refresh(now_ms, &mut books.fleet);
        if let Some(at_ms) = books.backlog.next_review_ms() {
            wakeups.wake_at(at_ms, effects);
        }
        reservations.begin_pass(books);
        chances.begin_pass(books.backlog.shapes());
        books.update_turns();
        Self {
            now_ms,
            books,
            reservations,
            preemptor,
            wakeups,
            effects,
            chances,
            wanted_by_gpu_work: None,
            parked: Vec::new(),
            last_booked: None,
            repeats: 0,
        }
    }

    pub(super) fn run(mut self) {
        // The last turn that found nothing to start, and the last head that was passed over for each account.
        let (mut spent, mut passed_over) = (None, FxHashMap::default());
        let mut booked = 0;
        while !self.has_done_enough(booked) {
            let Some(turn) = self.books.shares.turns_after(spent).next() else { break };
            let mut passed = passed_over.remove(&turn.account);
            if !self.chances.update(&Victims { now_ms: self.now_ms, books: self.books, turn }, booked) {
                break;
            }
            if self.serve(turn, &mut passed) {
                booked += 1;
                passed_over.extend(passed.map(|head| (turn.account, head)));
            } else {
                spent = Some(turn);
            }
            self.books.update_turns();
        }
        let is_cut_short = self.has_done_enough(booked);
        let Books { backlog, fleet, .. } = self.books;
        self.parked.into_iter().for_each(|lane| backlog.requeue(self.now_ms, lane, fleet));
        self.books.update_turns();
        self.books.dispatch(self.effects);
        queue_ahead(self.now_ms, self.books, self.effects);
        // Borrowers may have been kept off nodes for GPU work that has since been placed.
        let kept_off = booked > 0 && self.wanted_by_gpu_work.is_some_and(|wanted| !wanted.is_empty());
        if is_cut_short || kept_off || self.books.backlog.next_review_ms() == Some(0) {
            self.wakeups.request_pass(self.effects);
        }
    }

    fn has_done_enough(&self, booked: u32) -> bool {
        let (most, cost) = (self.books.fleet.size() * BOOKINGS_PER_NODE, self.books.fleet.pick_cost());
        booked >= most.clamp(*BOOKINGS_PER_PASS.start(), *BOOKINGS_PER_PASS.end()) / cost
            || booked - self.repeats >= COSTLY_PER_PASS / cost
    }

    /// Books an account's first task that can start, after the heads that this pass has `passed` over.
    fn serve(&mut self, turn: Turn, passed: &mut Option<Head>) -> bool {
        let quiet_until_ms = self.books.backlog.queue(turn.account).quiet_until_ms();
        let (is_quiet, room, mut search_again_ms) = (self.now_ms < quiet_until_ms, self.chances.any_room(), None);
        let may_evict = |chances: &Chances, shape| !is_quiet && chances.may_evict(shape);
        loop {
            let heads = self.books.backlog.queue(turn.account).heads_after(*passed);
            let is_open =
                |(_, shape): &Head| room && !self.chances.is_blocked(*shape) || may_evict(self.chances, *shape);
            let Some(head) = heads.take_while(|_| room || !is_quiet).find(is_open) else { break };
            let (lane, shape) = (head.0.lane, head.1);
            let known = self.chances.is_blocked(shape);
            match if known { Attempted::Blocked } else { self.attempt(turn, head) } {
                Attempted::Booked => {
                    self.repeats += u32::from(self.last_booked.replace(lane) == Some(lane));
                    return true;
                }
                Attempted::Blocked => {}
                Attempted::Parked => {
                    self.books.backlog.dequeue(lane);
                    self.parked.push(lane);
                    continue;
                }
            }
            if may_evict(self.chances, shape) {
                match self.preemptor.make_room(self.now_ms, self.books, turn, lane, self.effects) {
                    Ok(()) => return true,
                    Err(Setback::NoVictims) => self.chances.note_no_victims(shape),
                    Err(Setback::Until(at_ms)) => {
                        self.wakeups.wake_at(at_ms, self.effects);
                        search_again_ms = Some(at_ms.min(search_again_ms.unwrap_or(at_ms)));
                    }
                }
            }
            if !known {
                self.chances.note_no_room(shape);
                self.reservations.note_blocked(lane);
            }
            *passed = Some(head);
        }
        if let Some(at_ms) = search_again_ms {
            self.books.backlog.keep_quiet(self.now_ms, turn.account, at_ms);
        } else if is_quiet {
            self.wakeups.wake_at(quiet_until_ms, self.effects);
        }
        false
    }

    /// Filter, rank, book.
    fn attempt(&mut self, turn: Turn, head: Head) -> Attempted {
        let (id, now_ms) = (head.0.lane, self.now_ms);
        let Some(mut candidates) = self.candidates(id) else { return Attempted::Blocked };
        let lane = self.books.backlog.lane(id);
        if lane.group.spec.needs.nodes.is_some() {
            return self.place_gang(turn, id, candidates).map_or(Attempted::Blocked, |()| Attempted::Booked);
        }
        let wish = match self.books.locality(now_ms, lane).choose_bin(&mut candidates) {
            Ok(wish) => wish,
            Err(holdout) => {
                if holdout.until_ms < now_ms + Span::FOREVER.ms / 2 {
                    self.wakeups.wake_at(holdout.until_ms, self.effects);
                }
                return Attempted::Parked;
            }
        };
        Filter { now_ms, books: self.books }.narrow(lane, &wish, &mut candidates);
        let Some(node) = self.books.fleet.pick(&lane.group.spec.needs, &candidates) else { return Attempted::Blocked };
        let (id, wish) = self.warm_substitute(turn, head, node).unwrap_or((id, wish));
        let needs = &self.books.backlog.lane(id).group.spec.needs;
        let Some(grant) = self.reservations.grant(now_ms, needs, node, &self.books.fleet[node]) else {
            return Attempted::Blocked;
        };
        self.reservations.take(now_ms, needs, node, &grant);
        let choice = Choice { lane: id, wish, node, grant, awaits: Vec::new() };
        self.books.book(now_ms, turn, choice).map_or(Attempted::Blocked, |_| Attempted::Booked)
    }

    fn candidates(&mut self, id: LaneId) -> Option<Candidates> {
        let (filter, lane) = (Filter { now_ms: self.now_ms, books: self.books }, self.books.backlog.lane(id));
        let mut candidates = filter.candidates(lane, &mut self.wanted_by_gpu_work).ok()?;
        self.reservations.reserve(&filter);
        self.reservations.filter(self.now_ms, &lane.group.spec.needs, &self.books.fleet, &mut candidates);
        (!candidates.is_empty()).then_some(candidates)
    }

    /// If the task at `head` would need a setup on its node: a later one, of the same priority, that would not.
    fn warm_substitute(&mut self, turn: Turn, head: Head, node: NodeId) -> Option<(LaneId, Wish)> {
        let (Books { backlog, provisions, .. }, now_ms) = (&*self.books, self.now_ms);
        let lane = backlog.lane(head.0.lane);
        let since_ms = lane.extras().and_then(|extras| extras.passed_over_ms).unwrap_or(now_ms);
        if provisions.is_warm(&lane.group.spec.needs, node) || now_ms >= since_ms + PASS_OVER_MS {
            return None;
        }
        let later = backlog.queue(turn.account).heads_after(Some(head)).take(MOST_SUBSTITUTES);
        let peers = later.take_while(|(key, _)| key.priority == head.0.priority);
        let is_warm =
            |needs: &Needs| needs.nodes.is_none() && !needs.provision.is_empty() && provisions.is_warm(needs, node);
        let warm: Vec<LaneId> =
            peers.filter(|(_, shape)| is_warm(&backlog.shapes()[*shape].needs)).map(|(key, _)| key.lane).collect();
        let substitute = warm.into_iter().find_map(|id| {
            let mut candidates = self.candidates(id)?;
            candidates.prefer_node(node).then_some(())?;
            Some((id, self.books.locality(now_ms, self.books.backlog.lane(id)).choose_bin(&mut candidates).ok()?))
        })?;
        self.books.backlog.note_passed_over(head.0.lane, since_ms);
        Some(substitute)
    }
}
