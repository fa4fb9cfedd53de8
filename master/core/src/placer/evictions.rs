//! Evictions under way: who pays for each victim, and which bookings await its room.

use allot_common::ids::{AttemptId, NodeId};
use rustc_hash::FxHashMap;

use super::{
    fleet::Fleet,
    host::Booking,
    node_set::{NodeSet, Tally},
    shares::Promise,
};
use crate::{room::Room, settings::AccountId};

#[derive(Default)]
pub(super) struct Evictions {
    victims: FxHashMap<AttemptId, Victim>,
    /// Victims with cores that nobody awaits.
    leftovers: Tally,
}

struct Victim {
    /// None if it had ended before a restart.
    node: Option<NodeId>,
    account: AccountId,
    payer: Option<Promise>,
    /// The bookings that await it. The one that caused its eviction is the first.
    claimants: Vec<AttemptId>,
    leftover: Room,
}

impl Evictions {
    /// What is not pledged of an attempt's room, if it is a victim.
    pub(super) fn leftover(&self, attempt: AttemptId) -> Option<&Room> {
        if self.victims.is_empty() { None } else { self.victims.get(&attempt).map(|victim| &victim.leftover) }
    }

    /// The nodes where victims leave cores that nobody awaits.
    pub(super) fn with_leftovers(&self) -> &NodeSet {
        &self.leftovers.nodes
    }

    pub(super) fn is_empty(&self) -> bool {
        self.victims.is_empty()
    }

    pub(super) fn claimants(&self, attempt: AttemptId) -> &[AttemptId] {
        self.victims.get(&attempt).map_or(&[], |victim| &victim.claimants)
    }

    /// The booking that pays for a victim's eviction, if one does.
    pub(super) fn paying_claimant(&self, attempt: AttemptId) -> Option<AttemptId> {
        self.victims.get(&attempt).filter(|victim| victim.payer.is_some())?.claimants.first().copied()
    }

    pub(super) fn promises(&self) -> impl Iterator<Item = Promise> {
        self.victims.values().filter_map(|victim| victim.payer)
    }

    /// Makes an attempt of an account a victim. It holds this room on a node, unless it has ended.
    pub(super) fn open(
        &mut self,
        attempt: AttemptId,
        account: AccountId,
        payer: Option<Promise>,
        held: Option<(NodeId, Room)>,
    ) {
        let (node, leftover) = held.unzip();
        self.insert(
            attempt,
            Victim { node, account, payer, claimants: Vec::new(), leftover: leftover.unwrap_or_default() },
        );
    }

    /// Ends an eviction. Returns the victim's account, and who pays.
    pub(super) fn close(&mut self, attempt: AttemptId) -> Option<(AccountId, Option<Promise>)> {
        self.remove(attempt).map(|victim| (victim.account, victim.payer))
    }

    /// Sets aside what a booking awaits of its victims' room.
    pub(super) fn pledge(&mut self, booking: &Booking) {
        for (victim, pledge) in &booking.awaits {
            self.change(*victim, |victim| {
                victim.leftover.subtract(pledge);
                victim.claimants.push(booking.dispatch.attempt.id);
            });
        }
    }

    /// Checks that each victim's room is either pledged to the bookings that await it, or left over.
    pub(super) fn check(&self, fleet: &Fleet) {
        for (claimant, (victim, _)) in
            fleet.bookings().flat_map(|it| it.awaits.iter().map(move |awaited| (it, awaited)))
        {
            assert!(self.claimants(*victim).contains(&claimant.dispatch.attempt.id), "attempt {victim} is no victim");
        }
        for (attempt, victim) in &self.victims {
            let Some(bookings) = victim.node.map(|node| &fleet[node].bookings) else { continue };
            let (mut room, taken) = (victim.leftover.clone(), &bookings[attempt].taken);
            let pledges = victim.claimants.iter().flat_map(|claimant| &bookings[claimant].awaits);
            pledges.filter(|(awaited, _)| awaited == attempt).for_each(|(_, pledge)| room.add(pledge));
            assert!(room.covers(taken) && taken.covers(&room), "victim {attempt} gives {room:?}, not {taken:?}");
        }
        let leaving_cores = self.victims.values().filter(|victim| victim.leftover.cpus > 0);
        assert!(self.leftovers.agrees_with(leaving_cores.filter_map(|victim| victim.node)), "the leftovers");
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
