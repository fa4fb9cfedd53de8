//! What the root hears.

use std::sync::Arc;

use allot_common::{
    failure::Failure,
    ids::{JobId, NodeId},
    layout::Reach,
    wire::worker::Join,
};

use super::{
    news::News,
    node::LinkId,
    request::{Answer, Command, Ticket},
};
use crate::record::StoredJob;

/// What the root hears.
#[derive(Debug)]
pub enum RootMessage {
    /// From a client.
    Request(Ticket, Command),
    /// A worker's first message.
    Join(LinkId, Box<Join>),
    /// From the store: the job that was asked for, if it exists.
    Fetched(JobId, Result<Option<Box<StoredJob>>, Failure>),
    /// From the store: finished jobs whose skipped tasks may be able to run now.
    Recheck(Vec<JobId>),
    /// From a job's timer: the time has come at which it was to begin, or to look for its client.
    Due(JobId),
    /// From a job: how it stands with the root's directives.
    Report(JobId, Box<JobReport>),
    /// From a job: it wants news of another.
    Follow {
        /// The job that asks.
        job: JobId,
        /// The one that it refers to.
        upstream: JobId,
        /// The frames of whose tasks it wants news, if it wants more than the verdict.
        frames: Option<Reach>,
    },
    /// From a job: news for one of its followers, or for all.
    Publish(JobId, Option<JobId>, Arc<News>),
    /// From the placer: it has dropped a node that was forgotten by this request.
    Vacated(NodeId, Ticket),
    /// From a node: it has extended its lease for a shutdown.
    LeaseExtended,
}

/// A job's account of the directives that it has handled.
#[derive(Debug)]
pub struct JobReport {
    pub(crate) handled: u32,
    pub(crate) finished: bool,
    /// Tasks have come back from failed, cancelled or skipped.
    pub(crate) revived: bool,
    pub(crate) reply: Option<(Ticket, Answer)>,
}
