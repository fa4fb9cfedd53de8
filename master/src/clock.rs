//! The master's two times. *Steady* time starts from the wall clock and never jumps; the machines count in it.
//! A *date* is what the wall clock says.

use std::time::{Duration, SystemTime};

use nix::time::{ClockId, clock_gettime};
use tokio::time::Instant;

#[derive(Debug, Clone, Copy)]
pub(crate) struct Clock {
    pub(crate) started_ms: u64,
    started: Instant,
}

/// The clocks at one moment.
#[derive(Clone, Copy)]
pub(crate) struct Clocks {
    pub(crate) steady_ms: u64,
    pub(crate) date_ms: u64,
    pub(crate) since_boot_ms: u64,
}

impl Clock {
    pub(crate) fn start() -> Self {
        Self { started_ms: date_ms(), started: Instant::now() }
    }

    /// The steady time.
    pub(crate) fn now_ms(self) -> u64 {
        self.started_ms + self.started.elapsed().as_millis() as u64
    }

    pub(crate) fn instant(self, at_ms: u64) -> Instant {
        self.started + Duration::from_millis(at_ms.saturating_sub(self.started_ms))
    }

    /// The date of a steady time that has passed, counted back from today's.
    pub(crate) fn date_of(self, steady_ms: u64) -> u64 {
        let now = self.read();
        if now.date_ms.abs_diff(now.steady_ms) < SMALLEST_JUMP_MS {
            return steady_ms;
        }
        (now.date_ms + steady_ms).saturating_sub(now.steady_ms)
    }

    pub(crate) fn read(self) -> Clocks {
        loop {
            let (steady_ms, date_ms, since_boot_ms) = (self.now_ms(), date_ms(), since_boot().as_millis() as u64);
            // Otherwise a pause of this thread would pass for a jump.
            if self.now_ms() - steady_ms < SMALLEST_JUMP_MS / 10 {
                return Clocks { steady_ms, date_ms, since_boot_ms };
            }
        }
    }
}

/// The wall clock has jumped if it has moved this far from the steady time.
pub(crate) const SMALLEST_JUMP_MS: u64 = 500;

pub(crate) fn date_ms() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() as u64
}

/// Unlike `Instant`, it counts the time that the machine was suspended.
pub(crate) fn since_boot() -> Duration {
    clock_gettime(ClockId::CLOCK_BOOTTIME).expect("Linux has this clock").into()
}
