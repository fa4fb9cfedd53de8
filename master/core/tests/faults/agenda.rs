//! True time, and what is due when. Events of one instant come in random order.

use std::collections::BTreeMap;

use allot_common::ids::JobId;
use allot_core::effects::{LinkId, Message};

use crate::{cloud::Change, dice::Dice, master::Address};

pub(crate) enum Event {
    /// Something inside the master. It is void once that master has stopped.
    Ring(RingEvent),
    StartMaster,
    /// The oldest frame on its way to the master arrives.
    AtMaster(LinkId),
    /// The oldest frame on its way to the worker arrives.
    AtWorker(LinkId),
    WakeWorker(usize),
    StartWorker(usize),
    /// Something becomes of a pool's machine.
    Cloud(String, Change),
    User,
    Mishap,
    /// Something goes wrong, or changes, just as this worker has started a successor of this job.
    Race(usize, JobId),
}

pub(crate) enum RingEvent {
    /// A machine takes the oldest message in its mailbox.
    Turn(Address),
    Timer(Box<Message>),
    Commit,
    /// The store answers its oldest read.
    Read,
}

pub(crate) struct Agenda {
    pub(crate) now_ms: u64,
    events: BTreeMap<(u64, u64), Event>,
    dice: Dice,
}

impl Agenda {
    pub(crate) fn new(seed: u64) -> Self {
        Self { now_ms: 0, events: BTreeMap::new(), dice: Dice::new(seed) }
    }

    pub(crate) fn at(&mut self, at_ms: u64, event: Event) {
        self.events.insert((at_ms.max(self.now_ms), self.dice.any()), event);
    }

    pub(crate) fn after(&mut self, wait_ms: u64, event: Event) {
        self.at(self.now_ms + wait_ms, event);
    }

    /// Moves time on to the next event, or to `until_ms` if that is sooner.
    pub(crate) fn next(&mut self, until_ms: u64) -> Option<Event> {
        let next = self.events.first_entry().filter(|entry| entry.key().0 <= until_ms);
        self.now_ms = next.as_ref().map_or(until_ms, |entry| entry.key().0);
        next.map(|entry| entry.remove())
    }

    pub(crate) fn void_ring_events(&mut self) {
        self.events.retain(|_, event| !matches!(event, Event::Ring(_)));
    }
}
