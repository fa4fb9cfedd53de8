//! A pool as a source of nodes: what one that it has yet to start would look like.

use allot_common::{spec::Needs, states::NodeState};

use super::shapes::suits;
use crate::{
    messages::{NodeInfo, Prospect},
    room::Room,
};

/// A new worker has used some of its lifetime by the time that a gang's other members are there too.
const SPARE_LIFETIME_SHARE: u64 = 20;

pub(super) struct Supply {
    pub(super) pool: Prospect,
    pub(super) info: NodeInfo,
}

impl Supply {
    pub(super) fn new(pool: Prospect) -> Self {
        let offer = pool.config.offer(&pool.name);
        let info = NodeInfo {
            name: String::new(),
            state: NodeState::Up,
            closure: None,
            drained: false,
            listed: true,
            flagged: false,
            capacity: Room::of(&offer),
            labels: offer.labels,
            address: None,
            version: offer.version,
            capabilities: offer.capabilities,
            closes_ms: None,
            drain_reason: None,
        };
        Self { pool, info }
    }

    /// Whether a new worker could run a task.
    pub(super) fn suits(&self, needs: &Needs) -> bool {
        let lasts =
            |(limit_ms, life): (u64, allot_common::units::Span)| limit_ms <= life.ms - life.ms / SPARE_LIFETIME_SHARE;
        suits(needs, &self.info) && needs.time_limit_ms.zip(self.pool.config.lifetime).is_none_or(lasts)
    }

    /// Whether work that it suits is no reason to start GPU machines.
    pub(super) fn spares_gpus(&self) -> bool {
        !self.has_gpus() && !self.pool.is_failing
    }

    pub(super) fn has_gpus(&self) -> bool {
        self.pool.config.gpus > 0
    }
}
