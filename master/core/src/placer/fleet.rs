//! The nodes and their bookings, with every index over them.

use std::{ops::Index, sync::Arc};

use allot_common::{
    config::PolicyName,
    ids::{AttemptId, NodeId},
    limits::LEVELS,
    selector::Labels,
    spec::{Cpus, Needs},
    wire::worker::Load,
};

use super::{
    host::{Booking, Host, totals},
    label_index::LabelIndex,
    node_map::NodeMap,
    node_set::{Candidates, NodeSet, Tally},
    policy::{self, Policy, Question},
    ranking::Ranking,
    thresholds::{RoomIndex, Totals, least_cores},
};
use crate::{
    messages::{Closure, Dispatch, Move, NodeInfo},
    record::Level,
};

/// Which nodes are of each kind.
#[derive(Default)]
pub(super) struct Kinds {
    /// Those that take new tasks.
    pub(super) open: NodeSet,
    /// Those, and the ones that will once they are connected again.
    pub(super) expected: NodeSet,
    pub(super) with_gpus: NodeSet,
    /// Those whose worker will stop by itself.
    pub(super) closing: NodeSet,
    /// The bookings at each level, and those that borrow a GPU node.
    pub(super) at_level: [Tally; LEVELS + 1],
    pub(super) borrowers: Tally,
    idle: NodeSet,
}

pub(super) struct Fleet {
    hosts: NodeMap<Box<Host>>,
    kinds: Kinds,
    labels: LabelIndex,
    free: RoomIndex,
    /// For each level, the room that would be free without the bookings at worse ones.
    reclaimable: [RoomIndex; LEVELS],
    /// How many of those are kept up to date.
    preempting_levels: usize,
    ranking: Ranking,
    policy: Box<dyn Policy>,
    /// The nodes that changed lately, oldest first, and how many changes came before those.
    journal: (Vec<NodeId>, u64),
}

impl Fleet {
    pub(super) fn new(policy: PolicyName, seed: u64, preempting_levels: usize) -> Self {
        Self {
            hosts: NodeMap::default(),
            kinds: Kinds::default(),
            labels: LabelIndex::default(),
            free: RoomIndex::default(),
            reclaimable: Default::default(),
            preempting_levels,
            ranking: Ranking::default(),
            policy: policy::named(policy, seed),
            journal: (Vec::new(), 0),
        }
    }

    pub(super) fn set_policy(&mut self, policy: PolicyName, seed: u64) {
        self.policy = policy::named(policy, seed);
        self.nodes().into_iter().for_each(|node| self.rescore(node));
    }

    pub(super) fn set_preempting_levels(&mut self, levels: usize) {
        if std::mem::replace(&mut self.preempting_levels, levels) < levels {
            self.nodes().into_iter().for_each(|node| self.reindex_levels(node));
        }
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = (NodeId, &Host)> + Clone {
        self.hosts.iter().map(|(node, host)| (node, &**host))
    }

    fn nodes(&self) -> Vec<NodeId> {
        self.iter().map(|(node, _)| node).collect()
    }

    /// All nodes that satisfy some needs' selectors, and perhaps others.
    pub(super) fn shortlist(&self, needs: &Needs) -> Vec<NodeId> {
        self.labels.shortlist(&needs.required, self.size() as usize).unwrap_or_else(|| self.nodes())
    }

    pub(super) fn get(&self, node: NodeId) -> Option<&Host> {
        self.hosts.get(node).map(|host| &**host)
    }

    pub(super) fn size(&self) -> u32 {
        self.hosts.len()
    }

    pub(super) fn kinds(&self) -> &Kinds {
        &self.kinds
    }

    pub(super) fn bookings(&self) -> impl Iterator<Item = &Booking> + Clone {
        self.iter().flat_map(|(_, host)| host.bookings.values())
    }

    pub(super) fn describe(&mut self, node: NodeId, info: NodeInfo) {
        self.kinds.open.set(node, info.is_open());
        self.kinds.expected.set(node, matches!(info.closure, None | Some(Closure::Unreachable)));
        self.kinds.with_gpus.set(node, !info.capacity.gpus.is_empty());
        self.kinds.closing.set(node, info.closes_ms.is_some());
        if let Some(host) = self.hosts.get_mut(node) {
            self.labels.change(node, &host.info.labels, &info.labels);
            host.info = info;
        } else {
            self.labels.change(node, &Labels::new(), &info.labels);
            self.ranking.add(node, &info.name);
            self.hosts.insert(node, Box::new(Host::new(info)));
        }
        self.reindex(node);
    }

    /// Drops all that is known of a node that is gone, and has no bookings.
    pub(super) fn remove(&mut self, node: NodeId) {
        let Some(host) = self.hosts.remove(node) else { return };
        self.ranking.remove(node, &host.info.name);
        self.labels.change(node, &host.info.labels, &Labels::new());
        let Kinds { with_gpus, closing, idle, .. } = &mut self.kinds;
        [with_gpus, closing, idle].into_iter().for_each(|set| set.set(node, false));
        self.reclaimable.iter_mut().chain([&mut self.free]).for_each(|index| index.remove(node));
    }

    /// Takes in what a worker measured.
    pub(super) fn measure(&mut self, node: NodeId, load: Load) {
        if let Some(host) = self.hosts.get_mut(node) {
            (host.load, host.booked_since_load) = (load, 0);
            self.rescore(node);
        }
    }

    pub(super) fn enter(&mut self, booking: Booking) {
        self.count(&booking, true);
        let (node, attempt) = (booking.node(), &booking.dispatch.attempt);
        let host = self.host_mut(node);
        host.used.add(&booking.taken);
        host.booked_since_load += attempt.grant.cpus;
        host.ever_booked += 1;
        host.bookings.insert(attempt.id, booking);
        self.reindex(node);
    }

    /// Takes a booking out, and hands its room to those of the `claimants` that await it. Those that now await
    /// nothing more are added to `begun`.
    pub(super) fn release(
        &mut self,
        now_ms: u64,
        (node, attempt): (NodeId, AttemptId),
        claimants: &[(NodeId, AttemptId)],
        begun: &mut Vec<Arc<Dispatch>>,
    ) -> Option<Booking> {
        let host = self.hosts.get_mut(node)?;
        let booking = host.bookings.remove(&attempt)?;
        host.used.subtract(&booking.taken);
        for (_, claimant) in claimants.iter().filter(|(on, _)| *on == node) {
            let Some(heir) = host.bookings.get_mut(claimant) else { continue };
            for (_, pledge) in heir.awaits.extract_if(.., |(awaited, _)| *awaited == attempt) {
                heir.taken.add(&pledge);
                host.used.add(&pledge);
            }
            if heir.awaits.is_empty() {
                heir.begin(now_ms);
                begun.push(heir.dispatch.clone());
            }
        }
        self.count(&booking, false);
        self.reindex(node);
        Some(booking)
    }

    /// Starts the clock of a gang's member that awaits nothing but the others.
    pub(super) fn begin(&mut self, now_ms: u64, node: NodeId, attempt: AttemptId) {
        if let Some(booking) = self.host_mut(node).bookings.get_mut(&attempt) {
            booking.awaits.clear();
            booking.begin(now_ms);
        }
        self.reindex(node);
    }

    /// Follows an account in moving a running task. Returns its level until now, and its booking.
    pub(super) fn shift(&mut self, now_ms: u64, moved: Move) -> Option<(Level, &Booking)> {
        let booking = self.hosts.get_mut(moved.node)?.bookings.get_mut(&moved.attempt)?;
        let (before, grant) = (booking.level, totals(&booking.dispatch.attempt.grant));
        (booking.level, booking.cost_at) = (moved.level, (moved.cost, now_ms));
        self.count_at_level(moved.node, before, grant, false);
        self.count_at_level(moved.node, moved.level, grant, true);
        self.reindex_levels(moved.node);
        Some((before, self[moved.node].bookings.get(&moved.attempt)?))
    }

    /// Adds to what was paid to make room for a booking that has not begun.
    pub(super) fn charge(&mut self, node: NodeId, attempt: AttemptId, paid: i64) {
        if let Some(booking) = self.host_mut(node).bookings.get_mut(&attempt) {
            Arc::make_mut(&mut booking.dispatch).attempt.paid += paid;
        }
    }

    fn host_mut(&mut self, node: NodeId) -> &mut Host {
        self.hosts.get_mut(node).expect("a node is kept as long as it has bookings or room")
    }

    fn count(&mut self, booking: &Booking, more: bool) {
        let (node, attempt) = (booking.node(), &booking.dispatch.attempt);
        self.count_at_level(node, booking.level, totals(&attempt.grant), more);
        if attempt.borrowed {
            self.kinds.borrowers.count(node, more);
        }
        if booking.ends_ms.is_some() {
            let limited = &mut self.host_mut(node).limited;
            *limited = if more { *limited + 1 } else { *limited - 1 };
        }
    }

    fn count_at_level(&mut self, node: NodeId, level: Level, grant: Totals, more: bool) {
        self.kinds.at_level[level.index()].count(node, more);
        for (sum, amount) in self.host_mut(node).paid.get_mut(level.index()).into_iter().flatten().zip(grant) {
            *sum = if more { *sum + amount } else { *sum - amount };
        }
    }

    /// Brings every index up to date after a change to a node's `used`.
    fn reindex(&mut self, node: NodeId) {
        let Some(host) = self.hosts.get_mut(node) else { return };
        host.free = host.info.capacity.minus(&host.used);
        self.free.update(node, host.available());
        self.kinds.idle.set(node, host.used.cpus == 0);
        self.reindex_levels(node);
        self.rescore(node);
        let (recent, before) = &mut self.journal;
        if recent.len() > 4 * self.hosts.len() as usize + 64 {
            *before += recent.drain(..recent.len() / 2).len() as u64;
        }
        recent.push(node);
    }

    /// Follows a change to a node's `paid`.
    fn reindex_levels(&mut self, node: NodeId) {
        let Some(host) = self.hosts.get(node).filter(|_| self.preempting_levels > 0) else { return };
        for (index, left) in self.reclaimable.iter_mut().zip(host.reclaimable()).take(self.preempting_levels) {
            index.update(node, left);
        }
    }

    fn rescore(&mut self, node: NodeId) {
        self.ranking.score(node, self.score(&self[node]));
    }

    fn score(&self, host: &Host) -> Option<u64> {
        (host.info.is_open() && host.free.cpus > 0).then(|| self.policy.score(host))
    }

    /// Checks every sum and index against the bookings.
    pub(super) fn check(&self) {
        self.iter().for_each(|(_, host)| host.check());
        let those = |is: fn(&Host) -> bool| self.iter().filter(move |(_, host)| is(host)).map(|(node, _)| node);
        assert!(self.kinds.open.is_exactly(those(|host| host.info.is_open())), "the open nodes");
        assert!(self.kinds.idle.is_exactly(those(|host| host.used.cpus == 0)), "the idle nodes");
        let borrowers = self.bookings().filter(|booking| booking.dispatch.attempt.borrowed);
        assert!(self.kinds.borrowers.agrees_with(borrowers.map(Booking::node)), "the borrowers");
        for (level, tally) in self.kinds.at_level.iter().enumerate() {
            let bookings = self.bookings().filter(|booking| booking.level.index() == level);
            assert!(tally.agrees_with(bookings.map(Booking::node)), "the bookings at level {level}");
        }
        self.free.check(self.iter().map(|(node, host)| (node, host.available())));
        for (level, index) in self.reclaimable.iter().enumerate().take(self.preempting_levels) {
            index.check(self.iter().map(|(node, host)| (node, host.reclaimable()[level])));
        }
        self.ranking.check(self.iter().map(|(node, host)| (node, self.score(host))));
    }

    /// Moves a reader's mark to the end of the journal. Returns the nodes that changed, if those are known.
    pub(super) fn changed_since(&self, mark: &mut Option<u64>) -> Option<&[NodeId]> {
        let (recent, before) = &self.journal;
        let read = mark.replace(before + recent.len() as u64)?;
        Some(&recent[read.checked_sub(*before)? as usize..])
    }

    /// Starts or stops indexing the amounts that a shape asks for.
    pub(super) fn watch(&mut self, needs: &Needs, wanted: bool) {
        self.reclaimable.iter_mut().chain([&mut self.free]).for_each(|index| index.watch(needs, wanted));
    }

    /// Whether even the smallest task could fit anywhere.
    pub(super) fn has_room(&self) -> bool {
        self.free.cpus.has_any()
    }

    /// The open nodes among some that have room for a watched shape now.
    pub(super) fn with_room(&self, needs: &Needs, among: &NodeSet) -> Candidates {
        let mut candidates = self.free.enough_for(needs, among);
        match needs.cpus {
            Cpus::Cores(_) => {}
            Cpus::All => candidates.keep(&self.kinds.idle),
            Cpus::PerGpu => {
                candidates.retain_among(among, |node| self[node].free.fits(needs, &self[node].info.capacity))
            }
        }
        candidates
    }

    /// Whether there is such a node.
    pub(super) fn has_room_for(&self, needs: &Needs, among: &NodeSet) -> bool {
        self.free.has_enough_for(needs, among)
            && (matches!(needs.cpus, Cpus::Cores(_)) || !self.with_room(needs, among).is_empty())
    }

    /// The nodes that have a watched shape's GPUs free.
    pub(super) fn with_free_gpus(&self, needs: &Needs) -> &NodeSet {
        self.free.gpus.at_least(needs.gpus.0)
    }

    /// The open nodes among some where a watched shape does not fit, and might without the tasks at worse levels.
    pub(super) fn reclaimable_for(&self, needs: &Needs, level: Level, among: &NodeSet) -> Candidates {
        let Some(index) = self.reclaimable[..self.preempting_levels].get(level.index()) else {
            return Candidates::default();
        };
        let mut candidates = index.enough_for(needs, among);
        let lacks_room = |node| !self[node].free.fits(needs, &self[node].info.capacity);
        match needs.cpus {
            Cpus::All => candidates.exclude(&self.kinds.idle),
            _ => candidates.retain_among(self.free.cpus.at_least(least_cores(needs)), lacks_room),
        }
        candidates
    }

    /// The policy's choice.
    pub(super) fn pick(&mut self, needs: &Needs, candidates: &Candidates) -> Option<NodeId> {
        self.policy.pick(&Question { needs, candidates, ranking: &self.ranking, hosts: &self.hosts })
    }

    pub(super) fn pick_cost(&self) -> u32 {
        self.policy.cost()
    }
}

impl Index<NodeId> for Fleet {
    type Output = Host;

    fn index(&self, node: NodeId) -> &Host {
        self.get(node).expect("a node is kept as long as it has bookings or room")
    }
}
