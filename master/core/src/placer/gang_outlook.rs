//! When a gang that lacks room could start, judging by time limits, and which nodes it should keep for that.

use allot_common::{ids::NodeId, spec::Needs};

use super::{
    fleet::Fleet,
    node_set::Candidates,
    outlook::{NEVER, Prospect, prospect},
    quorum::quorums,
};

/// The soonest that enough of some nodes have room together, and the ones to reserve.
pub(super) fn soonest_together(needs: &Needs, fleet: &Fleet, among: &Candidates) -> Option<(u64, Vec<NodeId>)> {
    let size = needs.node_count() as usize;
    let ranked = quorums(needs, fleet, among).into_iter().map(|quorum| {
        let mut nodes: Vec<(Prospect, NodeId)> =
            quorum.iter().map(|node| (prospect(needs, &fleet[node]), node)).collect();
        nodes.sort_unstable();
        nodes
    });
    let lacking = |nodes: &[(Prospect, NodeId)]| nodes[..size].iter().filter(|((at_ms, _), _)| *at_ms == NEVER).count();
    let nodes = ranked.min_by_key(|nodes| (lacking(nodes), nodes[size - 1].0))?;
    let ((at_ms, _), _) = nodes[size - 1];
    // Any that are free by then will do. Keeping the last of them leaves those that are free now to other work.
    let end = if at_ms == NEVER { size } else { nodes.partition_point(|((free_ms, _), _)| *free_ms <= at_ms) };
    Some((at_ms, nodes[end - size..end].iter().map(|(_, node)| *node).collect()))
}
