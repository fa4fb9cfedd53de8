//! When to dial the master next: at once, and then after pauses that grow, with jitter.

use std::time::Duration;

use crate::time::Uptime;

const FIRST_PAUSE: Duration = Duration::from_millis(50);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);

pub(crate) struct Redial {
    /// None while a try, or the connection that it made, lasts.
    due: Option<Uptime>,
    pause: Duration,
    random: fastrand::Rng,
}

impl Redial {
    pub(crate) fn new(seed: u64) -> Self {
        Self { due: Some(Uptime::ZERO), pause: Duration::ZERO, random: fastrand::Rng::with_seed(seed) }
    }

    pub(crate) fn next_due(&self) -> Option<Uptime> {
        self.due
    }

    /// Whether to dial now.
    pub(crate) fn fire(&mut self, now: Uptime) -> bool {
        self.due.take_if(|due| *due <= now).is_some()
    }

    /// A try has failed, or its connection is lost.
    pub(crate) fn back_off(&mut self, now: Uptime) {
        self.due = Some(now + self.pause.mul_f32(0.5 + self.random.f32() / 2.0));
        self.pause = (self.pause * 2).clamp(FIRST_PAUSE, LONGEST_PAUSE);
    }

    /// Makes the next try start without a pause.
    pub(crate) fn hurry(&mut self) {
        (self.due, self.pause) = (self.due.map(|_| Uptime::ZERO), Duration::ZERO);
    }
}
