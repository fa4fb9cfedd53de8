//! What the worker has said and heard on one connection to the master.

use std::{mem, time::Duration};

use allot_common::wire::{
    HELLO_SECONDS,
    worker::{FromWorker, Heartbeat, Load, Terms},
};

use crate::time::{Uptime, millis};

pub(crate) struct Conversation {
    /// When the `Join` was sent.
    pub(crate) opened: Uptime,
    pub(crate) heard: Uptime,
    /// There are none until the `Join` is accepted.
    terms: Option<Terms>,
    next_heartbeat: Uptime,
    said_leaving: bool,
    said_goodbye: bool,
}

impl Conversation {
    pub(crate) fn open(now: Uptime, leaving: bool) -> Self {
        Self { opened: now, heard: now, terms: None, next_heartbeat: now, said_leaving: leaving, said_goodbye: false }
    }

    pub(crate) fn is_joined(&self) -> bool {
        self.terms.is_some()
    }

    pub(crate) fn said_goodbye(&self) -> bool {
        self.said_goodbye
    }

    /// Takes new terms, which a heartbeat confirms at once.
    pub(crate) fn accept(&mut self, terms: Terms, now: Uptime) {
        (self.terms, self.next_heartbeat) = (Some(terms), now);
    }

    /// The message, unless it has been said.
    pub(crate) fn leaving(&mut self) -> Option<FromWorker> {
        (!mem::replace(&mut self.said_leaving, true)).then_some(FromWorker::Leaving)
    }

    /// The message, unless it has been said.
    pub(crate) fn goodbye(&mut self) -> Option<FromWorker> {
        (!mem::replace(&mut self.said_goodbye, true)).then_some(FromWorker::Goodbye)
    }

    /// A heartbeat, if one is due.
    pub(crate) fn heartbeat(&mut self, now: Uptime, measure: impl FnOnce() -> Load) -> Option<FromWorker> {
        let terms = self.terms.filter(|_| now >= self.next_heartbeat)?;
        self.next_heartbeat = now + Duration::from_millis(terms.heartbeat_ms.max(1));
        let heartbeat = || Heartbeat { sent_ms: millis(now), serial: terms.serial, load: measure() };
        (!self.said_goodbye).then(heartbeat).map(FromWorker::Heartbeat)
    }

    /// When to give the connection up, if nothing more is heard.
    pub(crate) fn silent_at(&self) -> Uptime {
        self.heard + Duration::from_millis(self.terms.map_or(HELLO_SECONDS * 1000, |terms| terms.silence_ms))
    }

    pub(crate) fn next_due(&self) -> Uptime {
        if self.is_joined() { self.next_heartbeat.min(self.silent_at()) } else { self.silent_at() }
    }
}
