//! What a machine asks its driver to do.

use std::any::Any;

use allot_common::{
    failure::Failure,
    ids::{AttemptId, JobId, NodeId},
    wire::worker::{Reading, ToWorker},
};

pub use crate::messages::{Answer, Holding, LinkId, Message, Ticket};
use crate::{
    messages::{AccountMessage, Errand, JobMessage, NodeMessage, PlacerMessage, PoolsMessage},
    record::{Record, Summary},
};

/// One actor's state and behaviour.
pub trait Machine: Any + Send {
    /// What its mailbox holds.
    type Message: Send + 'static;

    /// Reacts to one message. `now_ms` never goes back within the life of a machine.
    fn handle(&mut self, now_ms: u64, message: Self::Message, effects: &mut Effects);
}

/// A machine, known only by what it hears.
pub type Spawned<M> = Box<dyn Machine<Message = M>>;

/// A new machine. Accounts come in the order of their ids.
pub enum Spawn {
    /// A job's.
    Job(JobId, Spawned<JobMessage>),
    /// The next account's.
    Account(Spawned<AccountMessage>),
    /// The placer.
    Placer(Spawned<PlacerMessage>),
    /// A node's.
    Node(NodeId, Spawned<NodeMessage>),
    /// That of the pools.
    Pools(Spawned<PoolsMessage>),
}

/// One thing to do.
pub enum Effect {
    /// Put a message in a mailbox.
    Send(Message),
    /// Do so at this time.
    SendAt(u64, Message),
    /// Start a machine.
    Spawn(Spawn),
    /// Drop a job's machine.
    Retire(JobId),
    /// Drop a node's machine.
    RetireNode(NodeId),
    /// Store a record. The records of one call are committed together.
    Record(Record),
    /// Let something leave the master at once.
    Now(Outgoing),
    /// Let it leave once every record so far is committed.
    AfterCommit(Outgoing),
}

/// Something that leaves the ring.
#[derive(Debug)]
pub enum Outgoing {
    /// The answer to a request.
    Reply(Ticket, Result<Answer, Failure>),
    /// From now on, this connection's messages go to this node.
    Bind(LinkId, NodeId),
    /// A message to a worker.
    ToWorker(LinkId, ToWorker),
    /// Close a worker's connection, after what was sent to it.
    Close(LinkId),
    /// A job's standing has changed.
    Progress(JobId, Summary),
    /// How these attempts stand has changed.
    Readings(Vec<Reading>),
    /// This attempt, of which there was a reading, has ended.
    LastReading(AttemptId),
    /// Send this node [`Unread`](crate::node::NodeMessage::Unread), unless somebody reads this job's output.
    FindReader(JobId, NodeId),
    /// Read a job from the store, and send [`Fetched`](crate::root::RootMessage::Fetched).
    Fetch(JobId),
    /// Find the finished jobs with skipped tasks that refer to this one, and send
    /// [`Recheck`](crate::root::RootMessage::Recheck).
    FindSkipped(JobId),
    /// Run a pool's command, and send [`Done`](crate::pools::PoolsMessage::Done).
    Errand(Box<Errand>),
    /// A line for the master's log.
    Notice(String),
}

/// The effects of one call, in order.
#[derive(Default)]
pub struct Effects(Vec<Effect>);

impl Effects {
    /// Takes the effects out, to carry them out.
    pub fn drain(&mut self) -> impl Iterator<Item = Effect> {
        self.0.drain(..)
    }

    pub(crate) fn push(&mut self, effect: Effect) {
        self.0.push(effect);
    }

    pub(crate) fn send(&mut self, message: Message) {
        self.0.push(Effect::Send(message));
    }

    pub(crate) fn record(&mut self, record: Record) {
        self.0.push(Effect::Record(record));
    }

    pub(crate) fn now(&mut self, outgoing: Outgoing) {
        self.0.push(Effect::Now(outgoing));
    }

    pub(crate) fn after_commit(&mut self, outgoing: Outgoing) {
        self.0.push(Effect::AfterCommit(outgoing));
    }

    /// Answers a request that changed something.
    pub(crate) fn confirm(&mut self, ticket: Ticket, answer: Answer) {
        if ticket.is_awaited() {
            self.after_commit(Outgoing::Reply(ticket, Ok(answer)));
        }
    }

    /// Answers a request that only looked.
    pub(crate) fn tell(&mut self, ticket: Ticket, answer: Answer) {
        self.now(Outgoing::Reply(ticket, Ok(answer)));
    }

    pub(crate) fn refuse(&mut self, ticket: Ticket, failure: Failure) {
        if ticket.is_awaited() {
            self.now(Outgoing::Reply(ticket, Err(failure)));
        }
    }
}

/// A machine's one timer. Setting it for later than it is set does nothing: it rings early, and is set again.
#[derive(Debug, Default)]
pub(crate) struct Alarm {
    at_ms: Option<u64>,
}

impl Alarm {
    pub(crate) fn set(&mut self, at_ms: u64, message: Message, effects: &mut Effects) {
        if self.at_ms.is_none_or(|set| at_ms < set) {
            self.at_ms = Some(at_ms);
            effects.push(Effect::SendAt(at_ms, message));
        }
    }

    /// Whether the timer message that just came is the one last set, not one that an earlier time replaced.
    pub(crate) fn rang(&mut self, now_ms: u64) -> bool {
        self.at_ms.take_if(|set| *set <= now_ms).is_some()
    }
}
