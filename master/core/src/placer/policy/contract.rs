//! What a policy must do.

use allot_common::ids::NodeId;

use crate::placer::{host::Host, node_set::Candidates, ranking::Ranking};

pub(in crate::placer) trait Policy: Send {
    /// Where a node stands in the ranking: lowest first. It is asked again whenever the node changes.
    fn score(&self, _host: &Host) -> u64 {
        0
    }

    fn pick(&mut self, ranking: &Ranking, candidates: &Candidates) -> Option<NodeId> {
        ranking.first(candidates)
    }
}
