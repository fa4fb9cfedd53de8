//! What the placer hears.

use std::sync::Arc;

use allot_common::{
    ids::{AttemptId, NodeId},
    offer::Capabilities,
    plan::Plan,
    selector::Labels,
    states::{NodeState, Outcome},
    wire::worker::Load,
};

use super::{pools::Prospect, request::Ticket, work::Work};
use crate::{
    record::{Amounts, Level},
    room::Room,
    settings::{AccountId, Settings},
};

/// What the placer hears.
#[derive(Debug)]
pub enum PlacerMessage {
    /// From a job, through its account.
    Work(Work),
    /// From an account: its level and balances.
    Standing(AccountId, Box<Standing>),
    /// From a node: it joined, left or changed.
    Node(NodeId, Box<NodeInfo>),
    /// From a node: what its worker measured.
    Load(NodeId, Load),
    /// From a node: the provisioned values that its worker came with.
    Provisioned(NodeId, Labels),
    /// From a node: after this request of an admin's, nothing of it is worth keeping.
    Forgotten(NodeId, Ticket),
    /// From recovery: a victim ended in this way, at this cost, and was not settled before the restart.
    Settle(AttemptId, Outcome, Amounts),
    /// Tell what a submitter of this job would be warned of.
    Vet(Ticket, Arc<Plan>),
    /// List the nodes.
    ListNodes(Ticket),
    /// List the bookings on the node of this name, or else all that hold a licence.
    ListHoldings(Ticket, Option<String>),
    /// From the pools: what each could do, under a serial number. A survey answers it.
    Prospects(u64, Vec<Prospect>),
    /// New settings.
    Configure(Arc<Settings>),
    /// Book nothing more.
    Halt,
    /// From itself, behind whatever else was in its mailbox: place what can be placed.
    Pass,
    /// Its timer.
    Tick,
}

/// A node as the placer sees it.
#[derive(Debug, Clone, PartialEq)]
pub struct NodeInfo {
    pub(crate) name: String,
    pub(crate) state: NodeState,
    /// Why it takes no new tasks, if it does not.
    pub(crate) closure: Option<Closure>,
    pub(crate) drained: bool,
    pub(crate) listed: bool,
    pub(crate) flagged: bool,
    pub(crate) capacity: Room,
    pub(crate) labels: Labels,
    pub(crate) address: Option<String>,
    pub(crate) version: String,
    pub(crate) capabilities: Capabilities,
    /// When its worker will stop by itself.
    pub(crate) closes_ms: Option<u64>,
    pub(crate) drain_reason: Option<String>,
}

impl NodeInfo {
    pub(crate) fn is_open(&self) -> bool {
        self.closure.is_none()
    }
}

/// Why a node takes no new tasks.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Closure {
    /// By an admin.
    Drained,
    /// Its worker is about to stop.
    Leaving,
    Unreachable,
    /// It keeps failing tasks that succeed elsewhere.
    BackedOff,
    MasterStopping,
    Gone,
}

/// An account's last word, which the placer works from.
#[derive(Debug, Clone)]
pub struct Standing {
    /// The level of its next task, if it may start one.
    pub(crate) level: Option<Level>,
    pub(crate) balances: Amounts,
    /// The last transfer that the balances include.
    pub(crate) last_transfer: u64,
    pub(crate) moves: Vec<Move>,
}

/// A task that changed level, as the placer hears of it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Move {
    pub(crate) attempt: AttemptId,
    pub(crate) node: NodeId,
    pub(crate) level: Level,
    pub(crate) cost: i64,
}
