//! The next node by name after the last one used.

use allot_common::ids::NodeId;

use super::contract::{Policy, Question};

#[derive(Default)]
pub(super) struct RoundRobin {
    last: Option<NodeId>,
}

impl Policy for RoundRobin {
    fn pick(&mut self, Question { ranking, candidates, .. }: &Question) -> Option<NodeId> {
        self.last =
            self.last.and_then(|last| ranking.first_after(last, candidates)).or_else(|| ranking.first(candidates));
        self.last
    }
}
