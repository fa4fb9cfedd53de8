//! What a node hears.

use std::sync::Arc;

use allot_common::{
    ids::{AttemptId, JobId},
    plan::Group,
    states::{Outcome, Stream},
    wire::{client::NodeAction, exec::Call, worker::FromWorker},
};

use super::request::Ticket;
use crate::{
    record::Attempt,
    settings::{AccountId, Settings},
};

/// Names a worker's connection. One that was accepted later has a greater id.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct LinkId(pub u64);

/// What a node hears.
#[derive(Debug)]
pub enum NodeMessage {
    /// From its worker.
    Worker(LinkId, FromWorker),
    /// A connection has closed.
    Closed(LinkId),
    /// From the placer: start these.
    Assign(Vec<Arc<Dispatch>>),
    /// From the placer: stop this one, which then ends in this way.
    Stop(AttemptId, Outcome),
    /// From a job: a task that failed here has succeeded elsewhere.
    Blame,
    /// A paced attempt's reader has printed this stream up to this offset.
    Read(AttemptId, Stream, u64),
    /// Nobody reads this paced job.
    Unread(JobId),
    /// An admin's command.
    Act(Ticket, NodeAction),
    /// A client's call, for its worker.
    Call(Ticket, Arc<Call>),
    /// New settings.
    Configure(Arc<Settings>),
    /// The store is full, so its worker's reports are not being taken. This is repeated for as long as that lasts.
    ReportsHeldBack,
    /// The master is stopping cleanly.
    Shutdown,
    /// Its timer.
    Tick,
}

/// An attempt, and what it takes to start it. The placer and the node share one copy.
#[derive(Debug, Clone)]
pub struct Dispatch {
    pub(crate) attempt: Attempt,
    pub(crate) group: Arc<Group>,
    pub(crate) account: AccountId,
}
