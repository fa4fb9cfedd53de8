//! What a client can ask of the ring, and what it is answered.

use std::sync::Arc;

use allot_common::{
    calls::NewCall,
    config::Config,
    failure::Failure,
    ids::{JobId, NodeId},
    plan::{Group, Plan},
    states::TaskState,
    view::{AccountView, NodeView, PoolView, WhyView},
    wire::{
        client::{NodeAction, Steer},
        exec::Call,
    },
};
use rangemap::RangeMap;

use crate::record::{Attempt, Submission};

/// Names a request that awaits its [`Answer`].
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Ticket(pub u64);

impl Ticket {
    const UNANSWERED: u64 = 1 << 63;

    /// For a request of a machine's own, whose answer is dropped.
    pub(crate) fn unanswered(serial: u64) -> Self {
        Self(Self::UNANSWERED | serial)
    }

    pub(crate) fn is_awaited(self) -> bool {
        self.0 & Self::UNANSWERED == 0
    }
}

/// What a client can ask of the ring.
#[derive(Debug)]
pub enum Command {
    /// Accept a job. The jobs that it refers to exist.
    Submit(Submission),
    /// Check one without accepting it.
    Vet(Arc<Plan>),
    /// Change a job.
    Steer(JobId, Box<Steer>),
    /// Tell a job's task states.
    Inspect(JobId),
    /// The same for the client of its calls, which is so known to be there.
    Attend(JobId),
    /// Give an open job more groups and calls.
    Extend(JobId, Box<Extension>),
    /// Tell why its tasks wait.
    Why(JobId),
    /// Delete it, if it has finished and no unfinished job refers to it.
    Forget(JobId),
    /// Check that without deleting it.
    VetForget(JobId),
    /// List the nodes.
    Nodes,
    /// List the attempts on the node of this name, or else all that hold a licence.
    Holdings(Option<String>),
    /// Change the node of this name.
    Node(String, NodeAction),
    /// Pass a call to this node's worker.
    Call(NodeId, Arc<Call>),
    /// List the accounts. Each writes its ledger first.
    Accounts,
    /// List the pools.
    Pools,
    /// Use another config.
    Reload(Box<Config>),
    /// Start nothing more, and extend every lease.
    Shutdown,
}

/// What an open job is given. Groups and calls that it has already are repeats.
#[derive(Debug)]
pub struct Extension {
    /// The groups, as a valid job of the same account.
    pub groups: Option<Arc<Plan>>,
    /// The calls, each within the limits.
    pub calls: Vec<NewCall>,
}

/// What a request comes to.
#[derive(Debug)]
pub enum Answer {
    /// It is done.
    Done,
    /// A job was accepted or vetted.
    Accepted {
        /// Its id, unless it was only vetted.
        job: Option<JobId>,
        /// About work that no node could run.
        warnings: Vec<String>,
    },
    /// A job was steered, and this many tasks were concerned.
    Steered(u32),
    /// A job was steered, but not all of it.
    SteeredInPart(Failure),
    /// The job has finished: the store has all there is to know.
    Finished,
    /// An unfinished job, and the states of each group's tasks.
    States(Arc<Plan>, Vec<RangeMap<u32, TaskState>>),
    /// Why a job's tasks wait.
    Why(Vec<WhyView>),
    /// The nodes.
    Nodes(Vec<NodeView>),
    /// The pools.
    Pools(Vec<PoolView>),
    /// The accounts.
    Accounts(Vec<AccountView>),
    /// Attempts that hold something.
    Holdings(Vec<Holding>),
}

/// An attempt that holds room, and perhaps licences.
#[derive(Debug)]
pub struct Holding {
    /// The attempt.
    pub attempt: Attempt,
    /// Its group, as it was when it was assigned.
    pub group: Arc<Group>,
    /// Its node's name.
    pub node: String,
    /// When its time limit ends it.
    pub ends_ms: Option<u64>,
}
