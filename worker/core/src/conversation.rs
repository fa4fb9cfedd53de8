//! What the worker has said and heard on one connection to the master.

use std::{mem, time::Duration};

use allot_common::wire::{
    HELLO_SECONDS,
    worker::{FromWorker, Heartbeat, Load, Terms},
};

use crate::time::{Uptime, millis};

/// A change of load is worth a heartbeat from this much on, in thousandths of the processors or of the memory in use.
const NOTABLE_PERMILLE: u32 = 50;

pub(crate) struct Conversation {
    /// When the `Join` was sent.
    pub(crate) opened: Uptime,
    pub(crate) heard: Uptime,
    /// There are none until the `Join` is accepted.
    terms: Option<Terms>,
    next_heartbeat: Uptime,
    /// The last one under these terms.
    last_heartbeat: Option<(Uptime, Load)>,
    said_leaving: bool,
    said_goodbye: bool,
}

impl Conversation {
    pub(crate) fn open(now: Uptime, leaving: bool) -> Self {
        Self {
            opened: now,
            heard: now,
            terms: None,
            next_heartbeat: now,
            last_heartbeat: None,
            said_leaving: leaving,
            said_goodbye: false,
        }
    }

    pub(crate) fn is_joined(&self) -> bool {
        self.terms.is_some()
    }

    pub(crate) fn said_goodbye(&self) -> bool {
        self.said_goodbye
    }

    /// Takes new terms, which a heartbeat confirms at once.
    pub(crate) fn accept(&mut self, terms: Terms, now: Uptime) {
        (self.terms, self.next_heartbeat, self.last_heartbeat) = (Some(terms), now, None);
    }

    /// The message, unless it has been said.
    pub(crate) fn leaving(&mut self) -> Option<FromWorker> {
        (!mem::replace(&mut self.said_leaving, true)).then_some(FromWorker::Leaving)
    }

    /// The message, unless it has been said.
    pub(crate) fn goodbye(&mut self) -> Option<FromWorker> {
        (!mem::replace(&mut self.said_goodbye, true)).then_some(FromWorker::Goodbye)
    }

    /// A heartbeat, if one is due. One that has no news is left out, as long as three fit in the silence allowed.
    pub(crate) fn heartbeat(&mut self, now: Uptime, measure: impl FnOnce() -> Load) -> Option<FromWorker> {
        let terms = self.terms.filter(|_| now >= self.next_heartbeat)?;
        self.next_heartbeat = now + Duration::from_millis(terms.heartbeat_ms.max(1));
        let load = (!self.said_goodbye).then(measure)?;
        let has_no_news = self.last_heartbeat.is_some_and(|(sent, last)| {
            self.next_heartbeat <= sent + Duration::from_millis(terms.silence_ms / 3)
                && load.cpu_permille.abs_diff(last.cpu_permille) < NOTABLE_PERMILLE
                && load.mem.abs_diff(last.mem) <= last.mem / 1000 * u64::from(NOTABLE_PERMILLE)
        });
        (!has_no_news).then(|| {
            self.last_heartbeat = Some((now, load));
            FromWorker::Heartbeat(Heartbeat { sent_ms: millis(now), serial: terms.serial, load })
        })
    }

    /// When to give the connection up, if nothing more is heard.
    pub(crate) fn silent_at(&self) -> Uptime {
        self.heard + Duration::from_millis(self.terms.map_or(HELLO_SECONDS * 1000, |terms| terms.silence_ms))
    }

    pub(crate) fn next_due(&self) -> Uptime {
        if self.is_joined() { self.next_heartbeat.min(self.silent_at()) } else { self.silent_at() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn heartbeats_are_rarer_while_the_load_is_steady() {
        let mut conversation = Conversation::open(Uptime::ZERO, false);
        conversation.accept(Terms { heartbeat_ms: 1000, silence_ms: 15_000, ..crate::tests::TERMS }, Uptime::ZERO);
        let beats = (0..20).filter(|second| {
            let load = Load { cpu_permille: if *second < 12 { 0 } else { 900 }, mem: 1 << 30 };
            conversation.heartbeat(Uptime::from_secs(*second), || load).is_some()
        });
        assert_eq!(Vec::from_iter(beats), [0, 5, 10, 12, 17]);
    }
}
