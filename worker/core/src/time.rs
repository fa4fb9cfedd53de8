//! Time as a worker counts it.

use std::time::Duration;

/// A moment, as the time since any fixed one. It counts suspension, and ignores the wall clock.
pub type Uptime = Duration;

/// Whole milliseconds, as the wire counts time.
pub fn millis(duration: Duration) -> u64 {
    duration.as_millis() as u64
}

/// The first of some moments, of which any may be missing.
pub fn earliest(moments: impl IntoIterator<Item = Option<Uptime>>) -> Option<Uptime> {
    moments.into_iter().flatten().min()
}
