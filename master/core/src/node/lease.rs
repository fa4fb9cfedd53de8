//! The master's side of a lease: when a silent worker's tasks are surely dead.

use allot_common::{units::Span, wire::worker::Terms};

use crate::settings::Settings;

/// What a master that stops cleanly extends every lease to.
pub(super) const SHUTDOWN_LEASE_MS: u64 = 3_600_000;

/// When tasks may be run elsewhere, if the lease runs from `now_ms`. The margin covers clocks that run at
/// different speeds, and the time that it takes to kill.
pub(super) fn expiry(now_ms: u64, lease_ms: u64) -> u64 {
    now_ms + lease_ms + lease_ms / 10 + 2000
}

pub(super) fn terms(settings: &Settings, serial: u32) -> Terms {
    let (config, forever) = (&settings.config, Span::FOREVER.ms);
    let lease_ms = if settings.heartbeats { config.lease.ms } else { forever };
    let silence_ms = if settings.heartbeats { (lease_ms / 2).min(15_000) } else { forever };
    let (grace_ms, max_grace_ms) = (config.grace.ms, config.longest_grace().ms);
    Terms { serial, lease_ms, heartbeat_ms: (lease_ms / 8).min(1000), silence_ms, grace_ms, max_grace_ms }
}
