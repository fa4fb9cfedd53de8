//! The parts that a booking is counted in, and the few changes that cut across them. Steps read the parts, and
//! book through here.

mod gangs;

use std::sync::Arc;

use allot_common::{
    ids::{AttemptId, NodeId},
    layout::Positions,
    selector::Labels,
    states::Outcome,
};
use rustc_hash::FxHashMap;

use super::{
    backlog::Backlog,
    evictions::Evictions,
    fleet::Fleet,
    host::Booking,
    ids::{LaneId, lane_of},
    lane::Lane,
    licences::Licences,
    locality::Locality,
    provisions::Provisions,
    shares::{Promise, Shares, Turn},
    successions::Successions,
};
use crate::{
    effects::Effects,
    messages::{
        AccountMessage, Dispatch, Ended, JobHeader, JobMessage, Message, Move, NodeInfo, NodeMessage, RootMessage,
        Standing, Ticket, Wish, only,
    },
    record::{Amounts, Attempt, Eviction, Level, Record, Transfer},
    room::Room,
    settings::{AccountId, Settings},
};

/// Where a lane's task is to go.
pub(super) struct Choice {
    pub(super) lane: LaneId,
    pub(super) wish: Wish,
    pub(super) node: NodeId,
    pub(super) grant: Room,
    pub(super) awaits: Vec<(AttemptId, Room)>,
}

/// Where one member of a gang is to go.
pub(super) struct Part {
    pub(super) node: NodeId,
    pub(super) grant: Room,
    pub(super) awaits: Vec<(AttemptId, Room)>,
}

pub(super) struct Books {
    pub(super) settings: Arc<Settings>,
    pub(super) fleet: Fleet,
    pub(super) backlog: Backlog,
    pub(super) shares: Shares,
    pub(super) licences: Licences,
    pub(super) provisions: Provisions,
    pub(super) evictions: Evictions,
    pub(super) successions: Successions,
    /// Booked, and not yet sent to their nodes.
    unsent: Vec<Arc<Dispatch>>,
    /// Nodes that an admin has forgotten by this request, and that go once their last bookings are back.
    forgotten: FxHashMap<NodeId, Ticket>,
    last_transfer: u64,
    seed: u64,
}

/// How many levels, from the best, may have tasks that preempt.
fn preempting_levels(settings: &Settings) -> usize {
    let config = &settings.config;
    config.accounts.values().filter(|_| config.preemption).map(|account| account.rate.len()).max().unwrap_or(0)
}

impl Books {
    pub(super) fn new(settings: Arc<Settings>, seed: u64, last_transfer: u64) -> Self {
        let mut shares = Shares::default();
        shares.grow_to(settings.account_count());
        Self {
            fleet: Fleet::new(settings.config.policy, seed, preempting_levels(&settings)),
            backlog: Backlog::new(settings.clone()),
            settings,
            shares,
            licences: Licences::default(),
            provisions: Provisions::default(),
            evictions: Evictions::default(),
            successions: Successions::default(),
            unsent: Vec::new(),
            forgotten: FxHashMap::default(),
            last_transfer,
            seed,
        }
    }

    /// Brings the order of accounts up to date.
    pub(super) fn update_turns(&mut self) {
        self.backlog.take_flipped().for_each(|account| self.shares.touch(account));
        self.shares.update_turns(&self.settings, |account| !self.backlog.queue(account).is_empty());
    }

    pub(super) fn locality<'a>(&'a self, now_ms: u64, lane: &'a Lane) -> Locality<'a> {
        let shape = &self.backlog.shapes()[lane.shape];
        Locality {
            now_ms,
            settings: &self.settings,
            nodes: self.fleet.kinds(),
            lane,
            shape,
            near: self.backlog.nearness(lane),
        }
    }

    /// A lane's bookings that still await their victims.
    pub(super) fn claims(&self, lane: LaneId) -> impl Iterator<Item = (NodeId, AttemptId)> {
        let booked = self.backlog.booked(lane).take_while(|_| !self.evictions.is_empty());
        booked.filter(|(node, attempt)| !self.fleet[*node].bookings[attempt].awaits.is_empty())
    }

    pub(super) fn configure(&mut self, now_ms: u64, settings: Arc<Settings>) {
        if self.settings.config.policy != settings.config.policy {
            self.fleet.set_policy(settings.config.policy, self.seed);
        }
        self.fleet.set_preempting_levels(preempting_levels(&settings));
        self.shares.grow_to(settings.account_count());
        (0..settings.account_count()).for_each(|account| self.shares.touch(AccountId(account)));
        self.backlog.configure(now_ms, settings.clone(), &mut self.fleet);
        self.settings = settings;
    }

    pub(super) fn update_node(&mut self, node: NodeId, info: NodeInfo) {
        if info.listed {
            self.forgotten.remove(&node);
        } else if self.fleet.get(node).is_none() {
            return;
        }
        self.backlog.assess(node, &info);
        self.fleet.describe(node, info);
    }

    pub(super) fn forget_node(&mut self, node: NodeId, ticket: Ticket, effects: &mut Effects) {
        self.forgotten.insert(node, ticket);
        self.let_go(node, effects);
    }

    /// Drops a node if it is forgotten and nothing is on its way to it, and tells the root that it may too.
    fn let_go(&mut self, node: NodeId, effects: &mut Effects) {
        if !self.forgotten.is_empty()
            && self.fleet.get(node).is_none_or(|host| host.bookings.is_empty())
            && !self.successions.has_any_on(node)
            && let Some(ticket) = self.forgotten.remove(&node)
        {
            self.fleet.remove(node);
            self.provisions.adopt(node, &Labels::new());
            effects.send(Message::Root(RootMessage::Vacated(node, ticket)));
        }
    }

    /// Takes in an account's word. Says whether that could change what is placed.
    pub(super) fn hear(&mut self, now_ms: u64, account: AccountId, standing: &Standing) -> bool {
        for moved in &standing.moves {
            if let Some((before, booking)) = self.fleet.shift(now_ms, *moved) {
                self.shares.count(booking, before, false);
                self.shares.count(booking, booking.level, true);
                for node in Vec::from_iter(booking.dispatch.attempt.members().iter().skip(1).map(|other| other.node)) {
                    self.fleet.shift(now_ms, Move { node, ..*moved });
                }
            }
        }
        self.shares.hear(account, standing) || !standing.moves.is_empty()
    }

    /// Takes a task from its lane and books it. It starts at once unless it awaits victims.
    pub(super) fn book(&mut self, now_ms: u64, turn: Turn, choice: Choice) -> Option<AttemptId> {
        let (Choice { lane: (job, group_id), wish, node, grant, awaits }, Turn { level, account, .. }) = (choice, turn);
        let locality = self.locality(now_ms, self.backlog.lane((job, group_id)));
        let (may_move, group) = (locality.may_move(&wish, node), locality.lane.group.clone());
        let borrowed = !locality.lane.is_tied(&self.settings)
            && locality.shape.borrows()
            && locality.nodes.with_gpus.contains(node);
        let piece = self.backlog.take(now_ms, (job, group_id), &wish, node)?;
        let id = AttemptId { job, group: group_id, position: piece.positions.start, number: piece.number };
        let ready_ms = piece.ready_ms;
        let attempt =
            Attempt { id, node, grant, level, paid: 0, borrowed, may_move, ready_ms, started_ms: now_ms, gang: None };
        let draw = self.settings.draw(&attempt);
        let dispatch = Arc::new(Dispatch { attempt, group, account });
        if awaits.is_empty() {
            self.unsent.push(dispatch.clone());
        }
        self.shares.serve(account);
        self.enter(now_ms, Booking::new(dispatch, draw, awaits));
        Some(id)
    }

    /// Takes up a booking from before a restart, at the level and cost that it had come to.
    pub(super) fn restore(
        &mut self,
        now_ms: u64,
        header: JobHeader,
        dispatch: &Arc<Dispatch>,
        level: Level,
        cost: i64,
    ) {
        self.backlog.open(now_ms, header, dispatch.attempt.id.group, dispatch.group.clone(), &mut self.fleet);
        let booking = Booking::new(dispatch.clone(), self.settings.draw(&dispatch.attempt), Vec::new());
        self.enter(now_ms, Booking { level, cost_at: (cost, now_ms), ..booking });
    }

    /// Counts a booking everywhere.
    fn enter(&mut self, now_ms: u64, booking: Booking) {
        self.provisions.book(booking.needs(), booking.node());
        self.count(now_ms, &booking, true);
        self.evictions.pledge(&booking);
        self.fleet.enter(booking);
    }

    /// Frees an attempt's room, on this node and any other. If it has none that is no error, so this is safe to repeat.
    fn release(&mut self, now_ms: u64, node: NodeId, attempt: AttemptId, setup_failed: bool, effects: &mut Effects) {
        let Some(booking) = self.undo(now_ms, node, attempt, setup_failed) else { return };
        for other in booking.dispatch.attempt.members().iter().filter(|member| member.node != node) {
            self.undo(now_ms, other.node, attempt, setup_failed);
            self.let_go(other.node, effects);
        }
        if !self.evictions.is_empty() {
            self.begin_gangs_awaiting(now_ms, attempt);
        }
    }

    /// Undoes [`Self::enter`].
    fn undo(&mut self, now_ms: u64, node: NodeId, attempt: AttemptId, setup_failed: bool) -> Option<Booking> {
        let claimants = self.evictions.claimants(attempt);
        let booking = self.fleet.release(now_ms, (node, attempt), claimants, &mut self.unsent)?;
        self.provisions.release(booking.needs(), node, setup_failed);
        self.count(now_ms, &booking, false);
        self.evictions.unpledge(&booking);
        Some(booking)
    }

    fn count(&mut self, now_ms: u64, booking: &Booking, more: bool) {
        self.shares.count(booking, booking.level, more);
        self.licences.count(booking, more);
        self.backlog.count(now_ms, &booking.dispatch.attempt, more, &self.fleet);
    }

    /// Frees a booking that is over, and closes the books on it.
    pub(super) fn end(&mut self, now_ms: u64, ended: &Ended, effects: &mut Effects) {
        let Ended { attempt, node, outcome, cost, .. } = *ended;
        // What a victim cost counts as the starting cost of the task that it makes room for.
        if outcome == Some(Outcome::Preempted)
            && let Some((node, claimant)) = self.evictions.paying_claimant(attempt)
        {
            self.held_by(node, claimant).iter().for_each(|(on, _)| self.fleet.charge(*on, claimant, cost.iter().sum()));
        }
        self.backlog.note_outcome(now_ms, lane_of(attempt), node, outcome);
        self.release(now_ms, node, attempt, ended.setup_failed, effects);
        self.settle(attempt, outcome, cost, effects);
        if outcome == Some(Outcome::Succeeded) && self.backlog.lane(lane_of(attempt)).waiting > 0 {
            self.successions.note_success(lane_of(attempt), node, ended.ran_ms);
        }
        // If the room was pledged to a preemptor, the node gives that one back for lack of it.
        if let Some(heir) = &ended.heir {
            self.successions.remove(node, 1);
            self.shares.serve(heir.account);
            self.enter(now_ms, Booking::new(heir.clone(), self.settings.draw(&heir.attempt), Vec::new()));
        }
        self.let_go(node, effects);
    }

    /// Counts successors that are back with their job.
    pub(super) fn take_back(&mut self, node: NodeId, count: u32, effects: &mut Effects) {
        self.successions.remove(node, count);
        self.let_go(node, effects);
    }

    /// Gives some tasks back to their job if they still wait; with `stop`, cancels those that were booked.
    pub(super) fn withdraw(
        &mut self,
        now_ms: u64,
        id: LaneId,
        positions: &Positions,
        stop: bool,
        effects: &mut Effects,
    ) {
        self.recall_claims(now_ms, id, Some(positions), effects);
        self.successions.recall_lane(id, stop.then_some(positions), effects);
        let withdrawn = self.backlog.withdraw(now_ms, id, positions, &self.fleet);
        if !withdrawn.is_empty() {
            effects.send(Message::Job(id.0, JobMessage::Withdrawn(id.1, withdrawn)));
        }
        let booked = self.backlog.booked(id).take_while(|_| stop);
        for (node, attempt) in booked.filter(|(_, attempt)| positions.contains(&attempt.position)) {
            effects.send(Message::Node(node, NodeMessage::Stop(attempt, Outcome::Cancelled)));
        }
    }

    /// Gives back those of some tasks, or all, that are booked but still await their victims.
    pub(super) fn recall_claims(
        &mut self,
        now_ms: u64,
        (job, group): LaneId,
        positions: Option<&Positions>,
        effects: &mut Effects,
    ) {
        let named = |attempt: &AttemptId| positions.is_none_or(|positions| positions.contains(&attempt.position));
        let claims: Vec<_> = self.claims((job, group)).filter(|(_, attempt)| named(attempt)).collect();
        for (node, attempt) in claims {
            self.release(now_ms, node, attempt, false, effects);
            self.let_go(node, effects);
            effects.send(Message::Job(job, JobMessage::Withdrawn(group, only(attempt.position))));
        }
    }

    /// Has a running attempt stopped to make room.
    pub(super) fn evict(
        &mut self,
        now_ms: u64,
        node: NodeId,
        attempt: AttemptId,
        payer: Option<Promise>,
        effects: &mut Effects,
    ) {
        let booking = &self.fleet[node].bookings[&attempt];
        let (account, name) = (booking.dispatch.account, |account| self.settings.account(account).name.clone());
        let drawn_at = if booking.level == Level::FREE { booking.dispatch.attempt.level } else { booking.level };
        let cost = std::array::from_fn(|level| if level == drawn_at.index() { booking.cost(now_ms) } else { 0 });
        let paid_by = payer.map(|(payer, level, _)| (name(payer), level));
        effects.record(Record::Eviction(Eviction {
            attempt,
            account: name(account),
            payer: paid_by,
            cost: Some(cost),
        }));
        payer.into_iter().for_each(|promise| self.shares.promise(promise));
        let first_node = booking.dispatch.attempt.first_node();
        self.evictions.open(attempt, account, payer, self.held_by(node, attempt));
        // It may have been booked in this very pass, and its node must know it before it can stop it.
        self.dispatch(effects);
        effects.send(Message::Node(first_node, NodeMessage::Stop(attempt, Outcome::Preempted)));
    }

    /// Takes up an eviction from before a restart. Returns where the victim must be stopped, if it still runs.
    pub(super) fn restore_eviction(&mut self, eviction: &Eviction) -> Option<NodeId> {
        let node = self.backlog.node_of(eviction.attempt);
        let held = node.map(|node| self.held_by(node, eviction.attempt)).unwrap_or_default();
        let payer = eviction.payer.as_ref().and_then(|(payer, level)| Some((self.settings.find(payer)?, *level, 0)));
        self.evictions.open(eviction.attempt, self.settings.find(&eviction.account)?, payer, held);
        node
    }

    /// Pays for an attempt, if it is a victim. One that ended by itself is not paid for.
    pub(super) fn settle(
        &mut self,
        attempt: AttemptId,
        outcome: Option<Outcome>,
        cost: Amounts,
        effects: &mut Effects,
    ) {
        let Some((account, payer)) = self.evictions.close(attempt) else { return };
        let is_due = outcome == Some(Outcome::Preempted) && cost != Amounts::default();
        self.last_transfer += u64::from(is_due);
        let id = self.last_transfer;
        payer.into_iter().for_each(|promise| self.shares.redeem(promise, is_due.then_some(id)));
        let charge = payer.map(|(payer, level, _)| {
            (payer, std::array::from_fn(|at| if at == level.index() { -cost.iter().sum::<i64>() } else { 0 }))
        });
        let sides = [(account, cost)].into_iter().chain(charge).filter(|_| is_due);
        let name = |account| self.settings.account(account).name.clone();
        let transfers = sides.clone().map(|(account, amounts)| Transfer { id, account: name(account), amounts });
        effects.record(Record::Settlement(attempt, transfers.collect()));
        for (account, amounts) in sides {
            effects.send(Message::Account(account, AccountMessage::Transfer(id, amounts)));
        }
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

    /// Works every count and index out afresh from the bookings and the ready tasks, and panics at a difference.
    pub(super) fn check(&self) {
        assert!(self.unsent.is_empty(), "a booking was not sent to its node");
        let is_in_use = |node: &NodeId| !self.fleet[*node].bookings.is_empty() || self.successions.has_any_on(*node);
        assert!(self.forgotten.keys().all(is_in_use), "a forgotten node stays");
        self.successions.check();
        self.fleet.check();
        self.backlog.check(&self.fleet);
        self.evictions.check(&self.fleet);
        self.shares.check_turns(
            &self.settings,
            |account| !self.backlog.queue(account).is_empty(),
            self.backlog.flipped(),
        );
        self.shares.check(self.fleet.bookings(), self.evictions.promises());
        self.licences.check(self.fleet.bookings());
        self.provisions.check(self.fleet.bookings().map(|booking| (booking.needs(), booking.node())));
        self.check_gangs();
    }
}
