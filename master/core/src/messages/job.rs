//! What a job hears.

use std::sync::Arc;

use allot_common::{
    ids::{JobId, NodeId},
    layout::{Positions, Reach},
    wire::client::Steer,
};

use super::{
    news::News,
    request::{Extension, Ticket},
    work::Ended,
};
use crate::record::{Attempt, Spent};

/// What a job hears.
#[derive(Debug)]
pub enum JobMessage {
    /// From the root, which keeps the job alive until each directive is reported as handled.
    Directive(Directive),
    /// From a node: these attempts are assigned.
    Started(Vec<Attempt>),
    /// From a node: these are over.
    Ended(Vec<Ended>),
    /// From a node: these successors of a group have not started, as far as is known. The numbers may be spent.
    Returned(NodeId, u32, Positions, Vec<Spent>),
    /// From the placer: these tasks of a group no longer wait there.
    Withdrawn(u32, Positions),
    /// From the placer: the last slice of some long work has been round the ring.
    Proceed,
    /// From the placer: so many tasks did not get the signal whose echo comes next; and why the first did not.
    Unreached(u32, String),
    /// From the placer: a command that concerned this many tasks has been round the ring.
    Echo(Ticket, u32),
}

/// What the root tells a job.
#[derive(Debug)]
pub enum Directive {
    /// Follow the jobs that it refers to and send on what is ready. The ticket is a submit's.
    Begin(Option<Ticket>),
    /// A user's command.
    Steer(Ticket, Box<Steer>),
    /// Tell the states of the tasks.
    Inspect(Ticket),
    /// The same for the client of its calls.
    Attend(Ticket),
    /// Take more groups and calls.
    Extend(Ticket, Box<Extension>),
    /// Tell why tasks wait.
    Why(Ticket),
    /// Another job follows this one, and the tasks of these frames: send it a snapshot, and publish changes from now on.
    Watch(JobId, Option<Reach>),
    /// From a job that this one follows.
    News(JobId, Arc<News>),
}
