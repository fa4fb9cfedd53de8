//! How the placer gets its next pass: by a message to itself, or by its timer.

use crate::{
    effects::{Alarm, Effects},
    messages::{Message, PlacerMessage},
};

#[derive(Default)]
pub(super) struct Wakeups {
    pass_requested: bool,
    alarm: Alarm,
}

impl Wakeups {
    pub(super) fn request_pass(&mut self, effects: &mut Effects) {
        if !std::mem::replace(&mut self.pass_requested, true) {
            effects.send(Message::Placer(PlacerMessage::Pass));
        }
    }

    pub(super) fn wake_at(&mut self, at_ms: u64, effects: &mut Effects) {
        self.alarm.set(at_ms, Message::Placer(PlacerMessage::Tick), effects);
    }

    pub(super) fn on_pass(&mut self) {
        self.pass_requested = false;
    }

    /// Whether the timer that just rang is the one last set.
    pub(super) fn on_tick(&mut self, now_ms: u64) -> bool {
        self.alarm.rang(now_ms)
    }
}
