//! Passing a client's call to the worker. What follows from it goes past the ring.

use std::sync::Arc;

use allot_common::{
    failure::{Failure, FailureKind},
    offer::Capability,
    wire::{exec::Call, worker::ToWorker},
};

use super::Node;
use crate::{
    effects::Effects,
    messages::{Answer, Ticket},
};

impl Node {
    /// The attempt may have ended: its worker keeps an exec's last output until the client has it.
    pub(super) fn call(&self, ticket: Ticket, call: Arc<Call>, effects: &mut Effects) {
        let (kind, why) = match &self.link {
            _ if !self.record.offer.capabilities.has(Capability::Exec) => {
                (FailureKind::BadInput, "has a worker that is too old for exec; upgrade it")
            }
            None if self.record.lease_ms.is_some() => (FailureKind::Unreachable, "is not connected"),
            None => (FailureKind::Unavailable, "is gone, and its processes with it"),
            Some(_) => {
                self.to_worker(ToWorker::Call(call), effects);
                return effects.tell(ticket, Answer::Done);
            }
        };
        effects.refuse(ticket, Failure::new(kind, format!("node {} {why}", self.record.name)));
    }
}
