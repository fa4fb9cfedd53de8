//! The worker's clock: time since boot, which counts suspension and ignores the wall clock.

use std::time::Duration;

use allot_worker_core::time::Uptime;
use rustix::time::{ClockId, clock_gettime};

/// Timers stand still while the machine is suspended, so none is set further ahead than this.
const LONGEST_WAIT: Duration = Duration::from_millis(500);

/// The time since boot. All processes on a machine agree on it.
pub(crate) fn now() -> Uptime {
    clock_gettime(ClockId::Boottime).try_into().unwrap_or_default()
}

/// How long to wait for `moment` before reading the clock again.
pub(crate) fn wait_for(moment: Uptime, now: Uptime) -> Duration {
    moment.saturating_sub(now).min(LONGEST_WAIT)
}
