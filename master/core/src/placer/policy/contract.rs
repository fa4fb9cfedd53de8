//! What a policy must do.

use allot_common::{ids::NodeId, spec::Needs};

use crate::placer::{host::Host, node_map::NodeMap, node_set::Candidates, ranking::Ranking};

/// Which of these nodes is to get this task?
pub(in crate::placer) struct Question<'a> {
    pub(in crate::placer) needs: &'a Needs,
    pub(in crate::placer) candidates: &'a Candidates,
    pub(in crate::placer) ranking: &'a Ranking,
    pub(in crate::placer) hosts: &'a NodeMap<Box<Host>>,
}

pub(in crate::placer) trait Policy: Send {
    /// Where a node stands in the ranking: lowest first. It is asked again whenever the node changes.
    fn score(&self, _host: &Host) -> u64 {
        0
    }

    fn pick(&mut self, question: &Question) -> Option<NodeId> {
        question.ranking.first(question.candidates)
    }

    /// How many plain bookings one of its own takes as long as. A pass makes that many times fewer.
    fn cost(&self) -> u32 {
        1
    }
}
