//! A worker's coming and going: joins, heartbeats, terms and goodbyes.

use allot_common::{
    states::Outcome,
    units::Span,
    wire::worker::{FromWorker, Heartbeat, Join, Terms, ToWorker},
};
use rustc_hash::FxHashSet;

use super::{Attachment, Node, lease};
use crate::{
    effects::{Effects, Outgoing},
    messages::{LinkId, Message, PlacerMessage},
};

impl Node {
    pub(super) fn on_worker(&mut self, now_ms: u64, id: LinkId, message: FromWorker, effects: &mut Effects) {
        if let FromWorker::Join(join) = message {
            return self.join(now_ms, id, *join, effects);
        }
        let Some(link) = self.link.as_mut().filter(|link| link.id == id) else { return };
        link.heard_ms = now_ms;
        match message {
            FromWorker::Join(_) | FromWorker::Pickup(_) | FromWorker::Files => {}
            FromWorker::Heartbeat(heartbeat) => self.heartbeat(now_ms, heartbeat, effects),
            FromWorker::Reports(reports) => self.on_reports(now_ms, reports, effects),
            FromWorker::Readings(readings) => self.post(readings, effects),
            FromWorker::Staged(attempt, port) => self.on_staged(attempt, port, effects),
            FromWorker::Returned(ids) => self.give_back(ids, false, effects),
            FromWorker::Leaving => {
                link.leaving = true;
                self.announce(effects);
                self.warn_gangs(effects);
            }
            FromWorker::Goodbye => {
                self.give_back(self.successors().collect(), false, effects);
                self.depart(now_ms, "its worker said goodbye", effects);
            }
        }
    }

    /// Sends something to the worker once all that it may depend on is committed.
    pub(super) fn to_worker(&self, message: ToWorker, effects: &mut Effects) {
        if let Some(link) = &self.link {
            effects.after_commit(Outgoing::ToWorker(link.id, message));
        }
    }

    fn join(&mut self, now_ms: u64, id: LinkId, join: Join, effects: &mut Effects) {
        if let Some(refusal) = self.refusal(now_ms, id, &join) {
            effects.now(Outgoing::ToWorker(id, refusal));
            return effects.now(Outgoing::Close(id));
        }
        if let Some(old) = self.link.take() {
            effects.now(Outgoing::Close(old.id));
        }
        // With no link this sends nothing: the worker dropped its successors with its last connection.
        self.recall(effects);
        effects.now(Outgoing::Bind(id, self.id));
        let same_process = (join.identity, join.session) == (self.record.identity, self.record.session);
        let record = &mut self.record;
        (record.identity, record.session, record.offer, record.forgotten) =
            (join.identity, join.session, join.offer, false);
        self.latest_link = id;
        self.closes_ms = join.lifetime_ms.map(|left_ms| now_ms + left_ms.min(Span::FOREVER.ms));
        self.link =
            Some(Attachment { id, heard_ms: now_ms, terms: lease::terms(&self.settings, 0), leaving: join.leaving });
        self.offer_terms(now_ms, effects);

        let holding: FxHashSet<_> = join.holding.iter().copied().collect();
        let missing = self.attempts.keys().filter(|attempt| !holding.contains(attempt)).copied().collect();
        if same_process {
            self.resend(now_ms, missing, effects);
        } else {
            self.lose(now_ms, missing, "its worker was restarted", effects);
        }
        self.give_back(self.successors().filter(|id| !holding.contains(id)).collect(), !same_process, effects);
        // The start of a successor that it holds is among the reports to come.
        for attempt in join.holding.into_iter().filter(|id| !self.is_successor(*id)) {
            // One that the master has written off may be running elsewhere.
            if let Some(outcome) = self.attempts.get(&attempt).map_or(Some(Outcome::Lost), |held| held.stop) {
                self.order_stop(attempt, outcome, effects);
            }
        }
        self.repeat_allowances(effects);
        self.cleared.iter().for_each(|(attempt, port)| self.to_worker(ToWorker::Go(*attempt, *port), effects));
        self.presume(self.attempts.keys().copied().collect(), effects);
        self.notice(format_args!("joined with {} cores", self.record.offer.cpus), effects);
        self.announce(effects);
        effects.send(Message::Placer(PlacerMessage::Provisioned(self.id, join.provisioned)));
    }

    fn refusal(&self, now_ms: u64, id: LinkId, join: &Join) -> Option<ToWorker> {
        let (name, namesake) = (&self.record.name, join.identity != self.record.identity);
        let (reason, try_again) = if id < self.latest_link {
            ("a later connection has joined under this name".into(), true)
        } else if namesake && self.link.is_some() {
            (format!("another worker named {name} is connected; give this one its own --name"), false)
        } else if namesake && (!self.attempts.is_empty() || self.succession.is_some()) {
            let left = Span::seconds(self.expires_ms.saturating_sub(now_ms).div_ceil(1000));
            (
                format!(
                    "another worker named {name} may still be running tasks; its lease ends in {left}, or on `allot node forget {name}`"
                ),
                true,
            )
        } else {
            return None;
        };
        Some(ToWorker::Refused { reason, try_again })
    }

    /// Sends the current terms. The lease is stored before the worker can count with it.
    pub(super) fn offer_terms(&mut self, now_ms: u64, effects: &mut Effects) {
        let Some(link) = &mut self.link else { return };
        let terms = lease::terms(&self.settings, link.terms.serial + 1);
        let at_least_ms = if self.stopping { lease::SHUTDOWN_LEASE_MS } else { 0 };
        link.terms = Terms { lease_ms: terms.lease_ms.max(at_least_ms), ..terms };
        let (terms, granted_ms) = (link.terms, link.terms.lease_ms.max(self.record.lease_ms.unwrap_or(0)));
        self.record.lease_ms = Some(granted_ms);
        self.expires_ms = lease::expiry(now_ms, granted_ms);
        self.save(effects);
        self.to_worker(ToWorker::Terms(terms), effects);
    }

    fn heartbeat(&mut self, now_ms: u64, heartbeat: Heartbeat, effects: &mut Effects) {
        let Some(link) = &self.link else { return };
        effects.now(Outgoing::ToWorker(link.id, ToWorker::Beat { sent_ms: heartbeat.sent_ms }));
        // A longer lease is taken back only once the worker is known to count with the shorter one.
        if heartbeat.serial == link.terms.serial && self.record.lease_ms != Some(link.terms.lease_ms) {
            self.record.lease_ms = Some(link.terms.lease_ms);
            self.save(effects);
        }
        self.expires_ms = lease::expiry(now_ms, self.record.lease_ms.unwrap_or(0));
        effects.send(Message::Placer(PlacerMessage::Load(self.id, heartbeat.load)));
    }

    /// Gives the connection up. The tasks may be running still.
    pub(super) fn disconnect(&mut self, cause: &str, effects: &mut Effects) {
        if let Some(link) = self.link.take() {
            effects.now(Outgoing::Close(link.id));
            self.notice(format_args!("is unreachable: {cause}"), effects);
            self.announce(effects);
        }
    }

    /// The node's tasks are known to be dead.
    pub(super) fn depart(&mut self, now_ms: u64, cause: &str, effects: &mut Effects) {
        let link = self.link.take();
        self.record.lease_ms = None;
        self.save(effects);
        // The placer hears first, so that it does not send the same tasks straight back.
        self.announce(effects);
        self.lose(now_ms, self.attempts.keys().copied().collect(), cause, effects);
        self.give_back(self.successors().collect(), true, effects);
        self.notice(format_args!("is gone: {cause}"), effects);
        if let Some(link) = link {
            effects.after_commit(Outgoing::Close(link.id));
        }
    }
}
