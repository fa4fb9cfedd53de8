//! What a node hears.

use std::{ops::Range, sync::Arc};

use allot_common::{
    ids::{AttemptId, JobId},
    layout::Positions,
    plan::Group,
    signals::Signal,
    states::{Outcome, Stream},
    wire::{
        client::NodeAction,
        exec::Call,
        worker::{Ending, FromWorker, Reading},
    },
};

use super::request::Ticket;
use crate::{
    gang::Membership,
    record::{Attempt, Prospect},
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
    /// From another node of this gang, or from itself.
    Gang(AttemptId, Box<GangMessage>),
    /// From the placer: queue these successors. They are like this attempt, which it has booked there.
    Queue(Arc<Dispatch>, Vec<(Range<u32>, Prospect)>),
    /// From the placer: take back the successors. Any of these tasks of a group that have started are cancelled.
    Recall(Option<(JobId, u32, Arc<Positions>)>),
    /// From the placer: send this one a signal.
    Signal(AttemptId, Signal),
    /// From a job: a task that failed here has succeeded elsewhere.
    Blame,
    /// A paced attempt's reader has printed this stream of this rank up to this offset.
    Read(AttemptId, u32, Stream, u64),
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

/// What the nodes of a gang say to each other. That of rank 0 leads it, and is a member like the others too.
#[derive(Debug)]
pub enum GangMessage {
    /// To a member: stage your part.
    Enlist(Arc<Dispatch>),
    /// To a member: run, with this port.
    Go(u16),
    /// To a member: stop, and end in this way.
    Stop(Outcome),
    /// To the leader: this rank is staged, and names this port.
    Staged(u32, u16),
    /// To the leader: how this rank stands.
    Measured(u32, Reading),
    /// To the leader: this rank is dead.
    Ended(u32, Ending),
    /// To the leader, from recovery: go on from what is stored.
    Resume,
}

/// An attempt, and what it takes to start it. The placer and the node share one copy.
#[derive(Debug, Clone)]
pub struct Dispatch {
    pub(crate) attempt: Attempt,
    pub(crate) group: Arc<Group>,
    pub(crate) account: AccountId,
}

impl Dispatch {
    /// The same as each member has it, by rank. There are none unless it is a gang.
    pub(crate) fn members(&self) -> impl Iterator<Item = Arc<Self>> {
        self.attempt.gang.iter().flat_map(move |gang| {
            gang.members.iter().zip(0..).map(move |(member, rank)| {
                let gang = Some(Box::new(Membership { rank, members: gang.members.clone() }));
                let attempt = Attempt { node: member.node, grant: member.grant.clone(), gang, ..self.attempt };
                Arc::new(Self { attempt, ..self.clone() })
            })
        })
    }
}
