//! Evictions under way: holding the room for the task that caused each, and paying for it once it is over.

use std::sync::Arc;

use allot_common::{
    ids::{AttemptId, NodeId},
    limits::LEVELS,
    states::Outcome,
};
use rustc_hash::FxHashMap;

use super::{
    Placer,
    booking::{Booking, Choice},
    lane::LaneId,
    node_set::Tally,
    order::Turn,
    victims::{Clearance, Grounds},
};
use crate::{
    effects::Effects,
    messages::{AccountMessage, Message, NodeMessage, Wish},
    record::{Amounts, Eviction, Level, Record, Transfer},
    room::Room,
    settings::AccountId,
};

/// A search for victims that failed is not made again for this long. Costs and balances change as slowly. The
/// pause grows with the number of an account's shapes that fail, so that its searches stay this far apart.
const SEARCH_PAUSE_MS: u64 = 500;
const LONGEST_SEARCH_PAUSE_MS: u64 = 10_000;

/// The victims, and the indexes that find new ones.
#[derive(Default)]
pub(super) struct Evictions {
    victims: FxHashMap<AttemptId, Victim>,
    /// Bookings at each level, and those that borrow a GPU node.
    pub(super) at_level: [Tally; LEVELS + 1],
    pub(super) borrowers: Tally,
    /// Victims with cores that nobody awaits.
    pub(super) leftovers: Tally,
    /// How many searches there have been. It decides where the next starts.
    pub(super) searches: u32,
    pub(super) last_transfer: u64,
}

struct Victim {
    /// None if it had ended before a restart.
    node: Option<NodeId>,
    account: AccountId,
    /// Who pays, at which level, and the price that was set aside.
    payer: Option<(AccountId, Level, i64)>,
    /// The bookings that await it. The one that caused its eviction is the first.
    claimants: Vec<AttemptId>,
    leftover: Room,
}

impl Evictions {
    /// What is not pledged of an attempt's room, if it is a victim.
    pub(super) fn leftover(&self, attempt: AttemptId) -> Option<&Room> {
        if self.victims.is_empty() { None } else { self.victims.get(&attempt).map(|victim| &victim.leftover) }
    }

    pub(super) fn is_idle(&self) -> bool {
        self.victims.is_empty()
            && self.at_level.iter().chain([&self.borrowers, &self.leftovers]).all(|tally| tally.total == 0)
    }

    pub(super) fn claimants(&self, attempt: AttemptId) -> Vec<AttemptId> {
        self.victims.get(&attempt).map(|victim| victim.claimants.clone()).unwrap_or_default()
    }

    /// Gives back what a booking that will never start was promised.
    pub(super) fn unpledge(&mut self, booking: &Booking) {
        for (victim, pledge) in &booking.awaits {
            self.change(*victim, |victim| {
                victim.leftover.add(pledge);
                victim.claimants.retain(|claimant| *claimant != booking.dispatch.attempt.id);
            });
        }
    }

    fn change(&mut self, attempt: AttemptId, change: impl FnOnce(&mut Victim)) {
        if let Some(mut victim) = self.remove(attempt) {
            change(&mut victim);
            self.insert(attempt, victim);
        }
    }

    fn insert(&mut self, attempt: AttemptId, victim: Victim) {
        if let Some(node) = victim.node.filter(|_| victim.leftover.cpus > 0) {
            self.leftovers.count(node, true);
        }
        self.victims.insert(attempt, victim);
    }

    fn remove(&mut self, attempt: AttemptId) -> Option<Victim> {
        let victim = self.victims.remove(&attempt)?;
        if let Some(node) = victim.node.filter(|_| victim.leftover.cpus > 0) {
            self.leftovers.count(node, false);
        }
        Some(victim)
    }
}

impl Placer {
    /// Tries to make room for a lane's next task. Says whether it is booked.
    pub(super) fn evict_for(&mut self, now_ms: u64, turn: Turn, id: LaneId, effects: &mut Effects) -> bool {
        let (account, shape) = (turn.account.0 as usize, self.lanes[&id].shape);
        let mut again_ms = self.queues[account].no_victims_until_ms.get(&shape).copied().unwrap_or(0);
        if now_ms >= again_ms {
            if !self.has_victims(&self.shapes[shape], turn.level) {
                self.shapes[shape].no_victims_in = self.passes;
                return false;
            }
            self.evictions.searches = self.evictions.searches.wrapping_add(1);
            self.queues[account].no_victims_until_ms.remove(&shape);
            if let Some((wish, clearance)) = self.plan_eviction(now_ms, turn, id) {
                self.evict(now_ms, turn, id, wish, clearance, effects);
                return true;
            }
            let paused = &mut self.queues[account].no_victims_until_ms;
            again_ms = now_ms + LONGEST_SEARCH_PAUSE_MS.min(SEARCH_PAUSE_MS * (paused.len() as u64 + 1));
            paused.insert(shape, again_ms);
        }
        self.wake_at(again_ms, effects);
        false
    }

    fn plan_eviction(&self, now_ms: u64, turn: Turn, id: LaneId) -> Option<(Wish, Clearance)> {
        let lane = &self.lanes[&id];
        let mut nodes = self.worth_waiting_for(now_ms, lane).ok()?;
        self.provisions.filter(&lane.group.spec.needs, &mut nodes);
        let wish = self.choose_bin(now_ms, lane, &mut nodes).ok()?;
        let mut at_home = nodes.clone();
        let at_home = wish
            .home
            .filter(|home| at_home.prefer_node(*home))
            .and_then(|_| self.find_clearance(now_ms, turn, lane, &at_home));
        Some((wish, at_home.or_else(|| self.find_clearance(now_ms, turn, lane, &nodes))?))
    }

    fn evict(
        &mut self,
        now_ms: u64,
        turn: Turn,
        lane: LaneId,
        wish: Wish,
        clearance: Clearance,
        effects: &mut Effects,
    ) {
        let Clearance { node, grounds, grant, victims, .. } = clearance;
        let (mut unmet, mut awaits) = (grant.clone(), Vec::new());
        for (attempt, room, price) in victims {
            if let Some(price) = price {
                let account = self.fleet[node].bookings[&attempt].dispatch.account;
                let payer = (grounds == Grounds::Preempted).then_some((turn.account, turn.level, price));
                if payer.is_some() {
                    self.queues[turn.account.0 as usize].promised[turn.level.index()] += price;
                }
                let name = |account| self.settings.account(account).name.clone();
                effects.record(Record::Eviction(Eviction {
                    attempt,
                    account: name(account),
                    payer: payer.map(|(payer, level, _)| (name(payer), level)),
                }));
                self.evictions.insert(
                    attempt,
                    Victim { node: Some(node), account, payer, claimants: Vec::new(), leftover: room.clone() },
                );
                // It may have been booked in this very pass, and its node must know it before it can stop it.
                self.dispatch(effects);
                effects.send(Message::Node(node, NodeMessage::Stop(attempt, Outcome::Preempted)));
            }
            let pledge = unmet.overlap(&room);
            unmet.subtract(&pledge);
            awaits.push((attempt, pledge));
        }
        let Some(claimant) = self.book(now_ms, turn.level, Choice { lane, wish, node, grant, awaits: awaits.clone() })
        else {
            return;
        };
        for (attempt, pledge) in awaits {
            self.evictions.change(attempt, |victim| {
                victim.leftover.subtract(&pledge);
                victim.claimants.push(claimant);
            });
        }
    }

    /// Adds what a victim cost to the starting cost of the task that it makes room for.
    pub(super) fn pass_on_cost(&mut self, attempt: AttemptId, node: NodeId, cost: Amounts) {
        let victim = self.evictions.victims.get(&attempt).filter(|victim| victim.payer.is_some());
        if let Some(booking) = victim.and_then(|victim| self.fleet[node].bookings.get_mut(victim.claimants.first()?)) {
            Arc::make_mut(&mut booking.dispatch).attempt.paid += cost.iter().sum::<i64>();
        }
    }

    /// Closes the books on an attempt, if it is a victim. One that ended by itself is not paid for.
    pub(super) fn settle(
        &mut self,
        attempt: AttemptId,
        outcome: Option<Outcome>,
        cost: Amounts,
        effects: &mut Effects,
    ) {
        let Some(victim) = self.evictions.remove(attempt) else { return };
        let mut sides = Vec::new();
        if outcome == Some(Outcome::Preempted) && cost != Amounts::default() {
            self.evictions.last_transfer += 1;
            sides.push((victim.account, cost));
        }
        let id = self.evictions.last_transfer;
        if let Some((payer, level, price)) = victim.payer {
            let queue = &mut self.queues[payer.0 as usize];
            if sides.is_empty() {
                queue.promised[level.index()] -= price;
            } else {
                queue.unconfirmed.push_back((id, level, price));
                sides.push((
                    payer,
                    std::array::from_fn(|at| if at == level.index() { -cost.iter().sum::<i64>() } else { 0 }),
                ));
            }
        }
        let transfers = sides.iter().map(|(account, amounts)| Transfer {
            id,
            account: self.settings.account(*account).name.clone(),
            amounts: *amounts,
        });
        effects.record(Record::Settlement(attempt, transfers.collect()));
        for (account, amounts) in sides {
            effects.send(Message::Account(account, AccountMessage::Transfer(id, amounts)));
        }
    }

    /// Takes up an eviction from before a restart. Returns where the victim must be stopped, if it still runs.
    pub(crate) fn restore_eviction(&mut self, eviction: &Eviction) -> Option<(NodeId, AttemptId)> {
        let attempt = eviction.attempt;
        let booked = self.lanes.get(&(attempt.job, attempt.group)).and_then(|lane| lane.booked.get(&attempt.position));
        let node = booked.filter(|(_, number)| *number == attempt.number).map(|(node, _)| *node);
        let leftover = node.map(|node| self.fleet[node].bookings[&attempt].taken.clone()).unwrap_or_default();
        let payer = eviction.payer.as_ref().and_then(|(payer, level)| Some((self.settings.find(payer)?, *level, 0)));
        self.evictions.insert(
            attempt,
            Victim { node, account: self.settings.find(&eviction.account)?, payer, claimants: Vec::new(), leftover },
        );
        node.map(|node| (node, attempt))
    }
}
