//! The node with the least room left, which keeps whole nodes and GPUs free.

use super::contract::Policy;
use crate::placer::host::Host;

pub(super) struct Pack;

impl Policy for Pack {
    /// By free GPUs, then by free cores, and last a node in use before an idle one.
    fn score(&self, host: &Host) -> u64 {
        host.free.gpu_total() << 32 | host.free.cpus << 1 | u64::from(host.used.cpus == 0)
    }
}
