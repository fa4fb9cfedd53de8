//! Any node, uniformly.

use allot_common::ids::NodeId;

use super::contract::{Policy, Question};

pub(super) struct Random(fastrand::Rng);

impl Random {
    pub(super) fn new(seed: u64) -> Self {
        Self(fastrand::Rng::with_seed(seed))
    }
}

impl Policy for Random {
    fn pick(&mut self, Question { candidates, .. }: &Question) -> Option<NodeId> {
        candidates.nth(self.0.usize(..candidates.len().max(1)))
    }
}
