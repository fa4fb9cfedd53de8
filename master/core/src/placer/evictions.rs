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
    account: AccountId,
    payer: Option<Promise>,
    /// The bookings that await it. The one that caused its eviction is the first.
    claimants: Vec<(NodeId, AttemptId)>,
    /// What is not pledged of its room, on each of its nodes. It has none if it had ended before a restart.
    leftovers: Vec<(NodeId, Room)>,
}

impl Victim {
    fn leftover_mut(&mut self, node: NodeId) -> Option<&mut Room> {
        self.leftovers.iter_mut().find(|(on, _)| *on == node).map(|(_, room)| room)
    }

    fn leaving_cores(&self) -> impl Iterator<Item = NodeId> {
        self.leftovers.iter().filter(|(_, room)| room.cpus > 0).map(|(node, _)| *node)
    }
}

impl Evictions {
    /// What is not pledged of an attempt's room on a node, if it is a victim.
    pub(super) fn leftover(&self, attempt: AttemptId, node: NodeId) -> Option<&Room> {
        let victim = if self.victims.is_empty() { None } else { self.victims.get(&attempt) }?;
        victim.leftovers.iter().find(|(on, _)| *on == node).map(|(_, room)| room)
    }

    /// The nodes where victims leave cores that nobody awaits.
    pub(super) fn with_leftovers(&self) -> &NodeSet {
        &self.leftovers.nodes
    }

    pub(super) fn is_empty(&self) -> bool {
        self.victims.is_empty()
    }

    pub(super) fn claimants(&self, attempt: AttemptId) -> &[(NodeId, AttemptId)] {
        self.victims.get(&attempt).map_or(&[], |victim| &victim.claimants)
    }

    /// The booking that pays for a victim's eviction, if one does.
    pub(super) fn paying_claimant(&self, attempt: AttemptId) -> Option<(NodeId, AttemptId)> {
        self.victims.get(&attempt).filter(|victim| victim.payer.is_some())?.claimants.first().copied()
    }

    pub(super) fn promises(&self) -> impl Iterator<Item = Promise> {
        self.victims.values().filter_map(|victim| victim.payer)
    }

    /// Makes an attempt of an account a victim. It holds this room, unless it has ended.
    pub(super) fn open(
        &mut self,
        attempt: AttemptId,
        account: AccountId,
        payer: Option<Promise>,
        held: Vec<(NodeId, Room)>,
    ) {
        self.insert(attempt, Victim { account, payer, claimants: Vec::new(), leftovers: held });
    }

    /// Ends an eviction. Returns the victim's account, and who pays.
    pub(super) fn close(&mut self, attempt: AttemptId) -> Option<(AccountId, Option<Promise>)> {
        self.remove(attempt).map(|victim| (victim.account, victim.payer))
    }

    /// Sets aside what a booking awaits of its victims' room.
    pub(super) fn pledge(&mut self, booking: &Booking) {
        for (victim, pledge) in &booking.awaits {
            self.change(*victim, |victim| {
                victim.leftover_mut(booking.node()).into_iter().for_each(|room| room.subtract(pledge));
                victim.claimants.push((booking.node(), booking.dispatch.attempt.id));
            });
        }
    }

    /// Checks that each victim's room is either pledged to the bookings that await it, or left over.
    pub(super) fn check(&self, fleet: &Fleet) {
        for (claimant, (victim, _)) in
            fleet.bookings().flat_map(|it| it.awaits.iter().map(move |awaited| (it, awaited)))
        {
            let (node, id) = (claimant.node(), claimant.dispatch.attempt.id);
            assert!(*victim == id || self.claimants(*victim).contains(&(node, id)), "attempt {victim} is no victim");
        }
        for (attempt, victim) in &self.victims {
            for (node, leftover) in &victim.leftovers {
                let bookings = &fleet[*node].bookings;
                let (mut room, taken) = (leftover.clone(), &bookings[attempt].taken);
                let claimants = victim.claimants.iter().filter(|(on, _)| on == node);
                let pledges = claimants.flat_map(|(_, claimant)| &bookings[claimant].awaits);
                pledges.filter(|(awaited, _)| awaited == attempt).for_each(|(_, pledge)| room.add(pledge));
                assert!(room.covers(taken) && taken.covers(&room), "victim {attempt} gives {room:?}, not {taken:?}");
            }
        }
        assert!(self.leftovers.agrees_with(self.victims.values().flat_map(Victim::leaving_cores)), "the leftovers");
    }

    /// Gives back what a booking that will never start was promised.
    pub(super) fn unpledge(&mut self, booking: &Booking) {
        for (victim, pledge) in &booking.awaits {
            self.change(*victim, |victim| {
                victim.leftover_mut(booking.node()).into_iter().for_each(|room| room.add(pledge));
                victim.claimants.retain(|claimant| *claimant != (booking.node(), booking.dispatch.attempt.id));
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
        victim.leaving_cores().for_each(|node| _ = self.leftovers.count(node, true));
        self.victims.insert(attempt, victim);
    }

    fn remove(&mut self, attempt: AttemptId) -> Option<Victim> {
        let victim = self.victims.remove(&attempt)?;
        victim.leaving_cores().for_each(|node| _ = self.leftovers.count(node, false));
        Some(victim)
    }
}
