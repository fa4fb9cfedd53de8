//! The index of free capacity: for each amount that some task asks for, the nodes that have it free.

use std::collections::{BTreeMap, btree_map::Entry};

use allot_common::{
    ids::NodeId,
    spec::{Cpus, Needs},
};

use super::{
    node_map::NodeMap,
    node_set::{Candidates, NodeSet},
};

/// Milli-cores, bytes and milli-GPUs.
pub(super) type Totals = [u64; 3];

/// An index for each resource.
#[derive(Debug, Default)]
pub(super) struct RoomIndex {
    pub(super) cpus: Thresholds,
    mem: Thresholds,
    pub(super) gpus: Thresholds,
}

impl RoomIndex {
    pub(super) fn update(&mut self, node: NodeId, [cpus, mem, gpus]: Totals) {
        self.cpus.update(node, cpus);
        self.mem.update(node, mem);
        self.gpus.update(node, gpus);
    }

    pub(super) fn remove(&mut self, node: NodeId) {
        self.update(node, Totals::default());
        [&mut self.cpus, &mut self.mem, &mut self.gpus].into_iter().for_each(|index| _ = index.free.remove(node));
    }

    /// Checks it against what each node has.
    pub(super) fn check(&self, nodes: impl Iterator<Item = (NodeId, Totals)> + Clone) {
        for (resource, index) in [&self.cpus, &self.mem, &self.gpus].into_iter().enumerate() {
            for (amount, (set, _)) in &index.sets {
                let enough = nodes.clone().filter(|(_, free)| free[resource] >= *amount);
                assert!(set.is_exactly(enough.map(|(node, _)| node)), "the nodes with {amount} of resource {resource}");
            }
        }
    }

    /// Starts or stops indexing the amounts that a shape asks for.
    pub(super) fn watch(&mut self, needs: &Needs, wanted: bool) {
        for (index, amount) in
            [(&mut self.cpus, least_cores(needs)), (&mut self.mem, needs.mem), (&mut self.gpus, needs.gpus.0)]
        {
            if wanted { index.acquire(amount) } else { index.release(amount) }
        }
    }

    /// The nodes among some that have what a watched shape asks for. Cores that depend on the node count as few.
    pub(super) fn enough_for(&self, needs: &Needs, among: &NodeSet) -> Candidates {
        let mut candidates = self.cpus.at_least(least_cores(needs)).and(among);
        self.besides_cores(needs).into_iter().flatten().for_each(|enough| candidates.keep(enough));
        candidates
    }

    /// Whether there is such a node.
    pub(super) fn has_enough_for(&self, needs: &Needs, among: &NodeSet) -> bool {
        self.cpus.at_least(least_cores(needs)).meets_all(among, self.besides_cores(needs))
    }

    fn besides_cores(&self, needs: &Needs) -> [Option<&NodeSet>; 2] {
        [(&self.mem, needs.mem), (&self.gpus, needs.gpus.0)].map(|(index, it)| (it > 0).then(|| index.at_least(it)))
    }
}

pub(super) fn least_cores(needs: &Needs) -> u64 {
    if let Cpus::Cores(cores) = needs.cpus { cores.0 } else { 1 }
}

/// One resource's index.
#[derive(Debug, Default)]
pub(super) struct Thresholds {
    free: NodeMap<u64>,
    /// Each amount's nodes, and how many shapes ask for it.
    sets: BTreeMap<u64, (NodeSet, u32)>,
    none: NodeSet,
}

impl Thresholds {
    /// Touches only the amounts between the old value and the new one.
    fn update(&mut self, node: NodeId, free: u64) {
        let before = self.free.insert(node, free).unwrap_or(0);
        if before != free {
            self.sets
                .range_mut(before.min(free) + 1..=before.max(free))
                .for_each(|(_, (set, _))| set.set(node, free > before));
        }
    }

    fn acquire(&mut self, amount: u64) {
        let gather = || {
            let mut set = NodeSet::default();
            self.free.iter().for_each(|(node, free)| set.set(node, *free >= amount));
            (set, 0)
        };
        if amount > 0 {
            self.sets.entry(amount).or_insert_with(gather).1 += 1;
        }
    }

    fn release(&mut self, amount: u64) {
        if let Entry::Occupied(mut entry) = self.sets.entry(amount) {
            entry.get_mut().1 -= 1;
            if entry.get().1 == 0 {
                entry.remove();
            }
        }
    }

    /// The nodes with at least this much free. The amount must have been acquired.
    pub(super) fn at_least(&self, amount: u64) -> &NodeSet {
        self.sets.get(&amount).map_or(&self.none, |(set, _)| set)
    }

    /// Whether any node has the least amount that is asked for.
    pub(super) fn has_any(&self) -> bool {
        self.sets.values().next().is_some_and(|(set, _)| !set.is_empty())
    }
}
