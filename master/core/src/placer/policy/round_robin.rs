//! The next node by name after the last one used.

use allot_common::ids::NodeId;

use super::contract::Policy;
use crate::placer::{node_set::Candidates, ranking::Ranking};

#[derive(Default)]
pub(super) struct RoundRobin {
    last: Option<NodeId>,
}

impl Policy for RoundRobin {
    fn pick(&mut self, ranking: &Ranking, candidates: &Candidates) -> Option<NodeId> {
        self.last =
            self.last.and_then(|last| ranking.first_after(last, candidates)).or_else(|| ranking.first(candidates));
        self.last
    }
}
