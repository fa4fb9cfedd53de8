//! The node with the lowest measured CPU use. What was booked since the measurement counts as in use, so
//! that a burst spreads.

use super::contract::Policy;
use crate::placer::host::Host;

pub(super) struct LowestUsage;

impl Policy for LowestUsage {
    fn score(&self, host: &Host) -> u64 {
        u64::from(host.load.cpu_permille) * 1000
            + host.booked_since_load.saturating_mul(1_000_000) / host.info.capacity.cpus.max(1)
    }
}
