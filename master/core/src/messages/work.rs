//! The message that carries a job's news through its account to the placer.

use std::{ops::Range, sync::Arc};

use allot_common::{
    ids::{AttemptId, JobId, NodeId},
    layout::Positions,
    plan::{Group, Plan},
    signals::Signal,
    spec::Upstream,
    states::Outcome,
    view::WhyView,
};

use super::{node::Dispatch, request::Ticket};
use crate::{
    record::{Amounts, Attempt},
    settings::AccountId,
};

/// All that one event did to a job. Freed room and new work travel together, so that a dependent can take
/// the room that its parent just left.
#[derive(Debug)]
pub struct Work {
    pub(crate) job: JobHeader,
    pub(crate) started: Vec<Attempt>,
    pub(crate) ended: Vec<Ended>,
    pub(crate) changes: Vec<Change>,
}

/// What the placer must know of a job as a whole.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct JobHeader {
    pub(crate) id: JobId,
    pub(crate) account: AccountId,
    pub(crate) priority: i32,
    pub(crate) paused: bool,
}

/// A booking that is over.
#[derive(Debug, Clone)]
pub struct Ended {
    pub(crate) attempt: AttemptId,
    /// For a gang, that of the member whose ending decided the outcome.
    pub(crate) node: NodeId,
    /// None if the node gave the booking back without starting it.
    pub(crate) outcome: Option<Outcome>,
    pub(crate) setup_failed: bool,
    pub(crate) may_move: bool,
    /// What it drew. The account fills this in.
    pub(crate) cost: Amounts,
    /// How long it ran.
    pub(crate) ran_ms: u64,
    /// The successor that has taken the booking over.
    pub(crate) heir: Option<Arc<Dispatch>>,
}

#[derive(Debug)]
pub(crate) enum Change {
    /// These tasks of a group are ready.
    Ready { group_id: u32, group: Arc<Group>, pieces: Vec<(Wish, Piece)> },
    /// Give these back if they still wait; with `stop`, cancel those that were booked.
    Withdraw { group_id: u32, positions: Positions, stop: bool },
    /// This many of a node's successors are back with their job.
    Returned(NodeId, u32),
    /// Do this to those that run.
    Interrupt { group_id: u32, positions: Positions, how: Interruption },
    /// The group was edited.
    Replan { group_id: u32, group: Arc<Group> },
    /// How many tasks of what some groups want to be `near` ran on these nodes.
    Near { upstream: Upstream, counts: Vec<(NodeId, u32)> },
    /// A waiting task's `near_each` counterpart has been placed.
    Rehome { group_id: u32, position: u32, from: Wish, home: NodeId },
    /// Answer the submit, with warnings.
    Vet(Ticket, Arc<Plan>),
    /// Add the waiting tasks' reasons, and answer.
    Why(Ticket, Vec<WhyView>),
    /// Tell the job that the changes before this one have been made.
    Echo(Ticket, u32),
    /// Tell it the same of a slice of some long work.
    Proceed,
    /// The job has finished.
    Retire,
}

/// What a user can do to running attempts without ending their tasks.
#[derive(Debug, Clone, Copy)]
pub(crate) enum Interruption {
    Signal(Signal),
    Requeue,
}

/// Ready tasks that are alike.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Piece {
    pub(crate) positions: Range<u32>,
    /// The number that their next attempt gets.
    pub(crate) number: u32,
    pub(crate) ready_ms: u64,
}

/// What sets a task apart from the rest of its group, in where it wants to run.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Wish {
    /// Where it has failed.
    pub(crate) avoid: Vec<NodeId>,
    /// The nodes that could not start it, sorted.
    pub(crate) unable: Vec<NodeId>,
    /// Where its `near_each` counterpart ran.
    pub(crate) home: Option<NodeId>,
    /// How often it has been given more memory.
    pub(crate) raises: u8,
}

impl Wish {
    /// Whether the task has had an attempt that went wrong. All such wishes sort after the others.
    pub(crate) fn is_retry(&self) -> bool {
        !self.avoid.is_empty() || !self.unable.is_empty()
    }
}

/// The set of one task.
pub(crate) fn only(position: u32) -> Positions {
    std::iter::once(position..position + 1).collect()
}

impl Work {
    pub(crate) fn concerns_placer(&self) -> bool {
        !self.ended.is_empty() || !self.changes.is_empty()
    }
}
