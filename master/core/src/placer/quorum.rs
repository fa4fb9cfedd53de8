//! Which nodes are enough for a gang: as many as it takes, with one value of its `same` label.

use std::collections::BTreeMap;

use allot_common::{ids::NodeId, spec::Needs};

use super::{
    fleet::Fleet,
    node_set::{Candidates, NodeSet},
    shapes::Shape,
};

/// The sets among some nodes that a gang's members could all come from.
pub(super) fn quorums(needs: &Needs, fleet: &Fleet, nodes: &Candidates) -> Vec<Candidates> {
    let size = needs.node_count() as usize;
    let Some(label) = &needs.same else { return Vec::from_iter((nodes.len() >= size).then(|| nodes.clone())) };
    let mut by_value = BTreeMap::<_, Vec<NodeId>>::new();
    nodes.iter().for_each(|node| by_value.entry(fleet[node].info.labels.get(label)).or_default().push(node));
    by_value.into_values().filter(|alike| alike.len() >= size).map(Candidates::from_iter).collect()
}

/// Keeps the nodes that are in such a set. Any node is enough for a task that is no gang.
pub(super) fn keep_quorate(needs: &Needs, fleet: &Fleet, nodes: &mut Candidates) {
    if needs.same.is_some() {
        *nodes = quorums(needs, fleet, nodes).iter().flat_map(Candidates::iter).collect();
    } else if needs.nodes.is_some_and(|size| nodes.len() < size as usize) {
        *nodes = Candidates::default();
    }
}

/// The nodes that a gang keeps to. It never borrows, since one eviction would stop all of it: GPU nodes are its own
/// only if the others are not enough.
pub(super) fn gang_nodes<'a>(shape: &'a Shape, fleet: &Fleet) -> &'a NodeSet {
    let without_gpus = shape.could_without_gpus.and(&fleet.kinds().expected);
    if quorums(&shape.needs, fleet, &without_gpus).is_empty() { &shape.could } else { &shape.could_without_gpus }
}

/// Whether the nodes that there are could run a task, whatever runs on them now.
pub(super) fn is_ever_enough(shape: &Shape, fleet: &Fleet) -> bool {
    match shape.needs.nodes {
        Some(_) => !quorums(&shape.needs, fleet, &shape.could.and(&shape.could)).is_empty(),
        None => !shape.could.is_empty(),
    }
}
