//! The node with the most free cores.

use super::contract::Policy;
use crate::placer::host::Host;

pub(super) struct LeastLoaded;

impl Policy for LeastLoaded {
    fn score(&self, host: &Host) -> u64 {
        u64::MAX - host.free.cpus
    }
}
