//! The nodes as the placer knows them, with every index over their free room.

use std::ops::{Index, IndexMut};

use allot_common::{
    config::PolicyName,
    ids::{AttemptId, NodeId},
    limits::LEVELS,
    spec::{Cpus, Needs},
    wire::worker::Load,
};
use rustc_hash::FxHashMap;

use super::{
    booking::Booking,
    node_map::NodeMap,
    node_set::{Candidates, NodeSet},
    policy::{self, Policy},
    ranking::Ranking,
    thresholds::{RoomIndex, Totals, least_cores},
};
use crate::{
    messages::{Closure, NodeInfo},
    record::Level,
    room::Room,
};

/// One node.
pub(super) struct Host {
    pub(super) info: NodeInfo,
    pub(super) used: Room,
    pub(super) free: Room,
    pub(super) bookings: FxHashMap<AttemptId, Booking>,
    /// How many of the bookings have a time limit.
    pub(super) limited: u32,
    /// What the bookings at each paid level were granted.
    pub(super) paid: [Totals; LEVELS],
    pub(super) load: Load,
    /// Milli-cores booked since that load was reported.
    pub(super) booked_since_load: u64,
}

pub(super) struct Fleet {
    hosts: NodeMap<Box<Host>>,
    /// Those that take new tasks.
    pub(super) open: NodeSet,
    /// Those, and the ones that will once they are connected again.
    pub(super) expected: NodeSet,
    pub(super) with_gpus: NodeSet,
    /// Those whose worker will stop by itself.
    pub(super) closing: NodeSet,
    idle: NodeSet,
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
            open: NodeSet::default(),
            expected: NodeSet::default(),
            with_gpus: NodeSet::default(),
            closing: NodeSet::default(),
            idle: NodeSet::default(),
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

    pub(super) fn iter(&self) -> impl Iterator<Item = (NodeId, &Host)> {
        self.hosts.iter().map(|(node, host)| (node, &**host))
    }

    fn nodes(&self) -> Vec<NodeId> {
        self.iter().map(|(node, _)| node).collect()
    }

    pub(super) fn get(&self, node: NodeId) -> Option<&Host> {
        self.hosts.get(node).map(|host| &**host)
    }

    pub(super) fn size(&self) -> u32 {
        self.hosts.len()
    }

    pub(super) fn describe(&mut self, node: NodeId, info: NodeInfo) {
        if self.hosts.get(node).is_none() {
            self.ranking.add(node, &info.name);
            let host = Host {
                info: info.clone(),
                used: Room::default(),
                free: Room::default(),
                bookings: FxHashMap::default(),
                limited: 0,
                paid: Default::default(),
                load: Load::default(),
                booked_since_load: 0,
            };
            self.hosts.insert(node, Box::new(host));
        }
        self.open.set(node, info.is_open());
        self.expected.set(node, matches!(info.closure, None | Some(Closure::Unreachable)));
        self.with_gpus.set(node, !info.capacity.gpus.is_empty());
        self.closing.set(node, info.closes_ms.is_some());
        self[node].info = info;
        self.reindex(node);
    }

    /// Drops all that is known of a node that is gone, and has no bookings.
    pub(super) fn remove(&mut self, node: NodeId) {
        let Some(host) = self.hosts.remove(node) else { return };
        self.ranking.remove(node, &host.info.name);
        [&mut self.with_gpus, &mut self.closing, &mut self.idle].into_iter().for_each(|set| set.set(node, false));
        self.reclaimable.iter_mut().chain([&mut self.free]).for_each(|index| index.remove(node));
    }

    /// Brings every index up to date after a change to a node's `used`.
    pub(super) fn reindex(&mut self, node: NodeId) {
        let Some(host) = self.hosts.get_mut(node) else { return };
        host.free = host.info.capacity.minus(&host.used);
        let cpus = if host.info.is_open() { host.free.cpus } else { 0 };
        self.free.update(node, [cpus, host.free.mem, host.free.largest_gpu_fit()]);
        self.idle.set(node, host.used.cpus == 0);
        self.reindex_levels(node);
        self.rescore(node);
        let (recent, before) = &mut self.journal;
        if recent.len() > 4 * self.hosts.len() as usize + 64 {
            *before += recent.drain(..recent.len() / 2).len() as u64;
        }
        recent.push(node);
    }

    /// Follows a change to a node's `paid`.
    pub(super) fn reindex_levels(&mut self, node: NodeId) {
        let Some(host) = self.hosts.get(node) else { return };
        let mut left = if host.info.is_open() { totals(&host.info.capacity) } else { Totals::default() };
        for (index, paid) in self.reclaimable.iter_mut().zip(&host.paid).take(self.preempting_levels) {
            left = std::array::from_fn(|resource| left[resource].saturating_sub(paid[resource]));
            index.update(node, left);
        }
    }

    pub(super) fn rescore(&mut self, node: NodeId) {
        let Some(host) = self.hosts.get(node) else { return };
        self.ranking.score(node, (host.info.is_open() && host.free.cpus > 0).then(|| self.policy.score(host)));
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
            Cpus::All => candidates.keep(&self.idle),
            Cpus::PerGpu => {
                candidates.retain_among(among, |node| self[node].free.fits(needs, &self[node].info.capacity))
            }
        }
        candidates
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
            Cpus::All => candidates.exclude(&self.idle),
            _ => candidates.retain_among(self.free.cpus.at_least(least_cores(needs)), lacks_room),
        }
        candidates
    }

    /// The policy's choice.
    pub(super) fn pick(&mut self, candidates: &Candidates) -> Option<NodeId> {
        self.policy.pick(&self.ranking, candidates)
    }
}

pub(super) fn totals(room: &Room) -> Totals {
    [room.cpus, room.mem, room.gpu_total()]
}

impl Index<NodeId> for Fleet {
    type Output = Host;

    fn index(&self, node: NodeId) -> &Host {
        self.get(node).expect("a node is kept as long as it has bookings or room")
    }
}

impl IndexMut<NodeId> for Fleet {
    fn index_mut(&mut self, node: NodeId) -> &mut Host {
        self.hosts.get_mut(node).expect("a node is kept as long as it has bookings or room")
    }
}
