//! A simulated worker, which holds each attempt for as long as its fate says.

use allot_common::{
    ids::{AttemptId, NodeId},
    offer::{Capability, Offer},
    selector::Labels,
    states::Outcome,
    units::Span,
    wire::worker::{Assignment, Ending, FromWorker, Heartbeat, Join, Load},
};
use rustc_hash::FxHashMap;

use crate::messages::{LinkId, Message, NodeMessage};

/// How an attempt goes if nothing stops it. One that would run past its time limit ends there, `timed-out`.
#[derive(Debug, Clone, Copy)]
pub struct Fate {
    /// How long it runs.
    pub run_ms: u64,
    /// How it ends. `not-started` stands for a failed setup, if the task has provisioned values.
    pub outcome: Outcome,
    /// How long an order to stop it takes. If it ends by itself first, it keeps its result.
    pub stop_ms: u64,
}

impl Fate {
    /// It succeeds after this long, and stops at once when told to.
    pub fn success(run_ms: u64) -> Self {
        Self { run_ms, outcome: Outcome::Succeeded, stop_ms: 0 }
    }
}

struct Held {
    started_ms: u64,
    fate: Fate,
    cpus: u64,
    provisions: bool,
}

pub(super) struct Worker {
    link: LinkId,
    pub(super) name: String,
    /// None while it is not connected.
    pub(super) node: Option<NodeId>,
    /// Whether its load has changed since it last reported it.
    pub(super) unmeasured: bool,
    cpus: u64,
    held: FxHashMap<AttemptId, Held>,
}

impl Worker {
    /// A new worker, and its first message.
    pub(super) fn start(link: LinkId, name: &str, mut offer: Offer) -> (Self, Join) {
        // Here messages and commits take no time, so there is none for successors to hide.
        offer.capabilities.remove(Capability::Successors);
        let (cpus, held) = (offer.cpus.0, FxHashMap::default());
        let join = Join {
            name: name.into(),
            identity: 1,
            session: link.0 + 1,
            offer,
            holding: Vec::new(),
            provisioned: Labels::new(),
            leaving: false,
            lifetime_ms: None,
        };
        (Self { link, name: name.into(), node: None, unmeasured: false, cpus, held }, join)
    }

    pub(super) fn say(&self, message: FromWorker) -> Option<Message> {
        Some(Message::Node(self.node?, NodeMessage::Worker(self.link, message)))
    }

    /// Returns when the attempt will end.
    pub(super) fn hold(&mut self, now_ms: u64, assignment: &Assignment, mut fate: Fate) -> u64 {
        if assignment.is_held() {
            fate.run_ms = Span::FOREVER.ms;
        }
        if let Some(limit_ms) = assignment.time_limit_ms.filter(|limit_ms| *limit_ms < fate.run_ms) {
            (fate.run_ms, fate.outcome) = (limit_ms, Outcome::TimedOut);
        }
        let (cpus, provisions) = (assignment.cpus.0, !assignment.provision.is_empty());
        self.held.insert(assignment.attempt, Held { started_ms: now_ms, fate, cpus, provisions });
        now_ms + fate.run_ms
    }

    /// Returns when the attempt will end now, if that is sooner than it would have.
    pub(super) fn stop(&mut self, now_ms: u64, attempt: AttemptId, outcome: Outcome) -> Option<u64> {
        let Held { started_ms, fate, .. } = self.held.get_mut(&attempt)?;
        let at_ms = now_ms + fate.stop_ms;
        (at_ms < *started_ms + fate.run_ms).then(|| {
            (fate.run_ms, fate.outcome) = (at_ms - *started_ms, outcome);
            at_ms
        })
    }

    /// Ends an attempt, unless it was stopped earlier.
    pub(super) fn end(&mut self, now_ms: u64, attempt: AttemptId) -> Option<Ending> {
        let Held { started_ms, fate, provisions, .. } = self.held.remove(&attempt)?;
        let setup_failed = provisions && fate.outcome == Outcome::NotStarted;
        Some(Ending { setup_failed, ..Ending::plain(fate.outcome, now_ms - started_ms) })
    }

    /// Tasks use exactly the cores that they booked.
    pub(super) fn measure(&mut self, now_ms: u64) -> Heartbeat {
        self.unmeasured = false;
        let used: u64 = self.held.values().map(|held| held.cpus).sum();
        Heartbeat { sent_ms: now_ms, serial: 0, load: Load { cpu_permille: (used * 1000 / self.cpus) as u32, mem: 0 } }
    }
}
