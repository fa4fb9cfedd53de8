//! What machines store, and what recovery reads back.
//!
//! Jobs, checkpoints and attempts are the truth; task states are derived from them. The JSON form of the
//! serializable types here is part of the store's format.

use std::{
    collections::{BTreeMap, BTreeSet},
    ops::Range,
    sync::Arc,
};

use allot_common::{
    calls::{CallId, NewCall, Value},
    config::PolicyName,
    ids::{AttemptId, JobId, NodeId},
    limits::LEVELS,
    offer::Offer,
    plan::{Plan, Selection},
    states::{Counts, JobState, Outcome, Stream, TaskState},
    wire::worker::{Ending, Output},
};
use serde::{Deserialize, Serialize};

use crate::{
    gang::{GangProgress, GangRecord, Member, Membership},
    pool_record::PoolRecord,
    room::Room,
};

/// A quota level. Lower is better, and the worst is free.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Level(pub u8);

impl Level {
    /// The level that draws nothing.
    pub const FREE: Self = Self(LEVELS as u8);

    /// Its number, unless it is the free level.
    pub fn paid(self) -> Option<u8> {
        (self != Self::FREE).then_some(self.0)
    }

    pub(crate) fn index(self) -> usize {
        self.0.into()
    }
}

/// Quota at each paid level, in milli-cores times milliseconds.
pub type Amounts = [i64; LEVELS];

/// An amount of quota in core-seconds.
pub fn core_seconds(amount: i64) -> f64 {
    amount as f64 / 1e6
}

/// One change to the store.
#[derive(Debug, Clone)]
pub enum Record {
    /// A new job.
    Job(Box<NewJob>),
    /// An open job was given these.
    Calls(JobId, Vec<NewCall>),
    /// A call's attempt has returned or raised this. A repeat changes nothing.
    Value(AttemptId, Value),
    /// A job was edited, or given a group.
    Replan(JobId, Arc<Plan>),
    /// A job was steered, or finished.
    Checkpoint(JobId, Box<Checkpoint>, Summary),
    /// These hooks are to hear that a job has ended, as the checkpoint before this says.
    Notices(JobId, Vec<String>),
    /// A finished job is to be deleted.
    Forget(JobId),
    /// An attempt was assigned.
    Started(Attempt),
    /// It ended, at this time.
    Ended(AttemptId, u64, Ending),
    /// A node's worker may start these tasks, and no others, without asking. Those that it has started since count as
    /// their attempts do.
    Successors(NodeId, Option<Box<Successors>>),
    /// Successors may have started unheard, on a worker that was then lost.
    Spent(JobId, Spent),
    /// It is a gang, and has come further.
    Gang(AttemptId, Box<GangRecord>),
    /// This rank of it printed something. A repeat changes nothing.
    Output(u32, Output),
    /// This stream of this rank of it loses the bytes from the first offset up to the second.
    Cut(AttemptId, u32, Stream, u64, u64),
    /// A node changed.
    Node(NodeId, Box<NodeRecord>),
    /// The pool of this name changed.
    Pool(String, Box<PoolRecord>),
    /// An account settled.
    Ledger(Arc<str>, Box<Ledger>, Box<Usage>),
    /// An attempt is to be stopped to make room.
    Eviction(Eviction),
    /// That attempt has ended, and quota moves between these accounts, if any.
    Settlement(AttemptId, Vec<Transfer>),
}

/// A job as it was accepted.
#[derive(Debug, Clone)]
pub struct NewJob {
    /// Its id.
    pub id: JobId,
    /// What was submitted.
    pub submission: Submission,
    /// When.
    pub submitted_ms: u64,
    /// The policy in force.
    pub policy: PolicyName,
}

/// A job that asks to be accepted.
#[derive(Debug, Clone)]
pub struct Submission {
    /// The job.
    pub plan: Arc<Plan>,
    /// What makes a resend harmless.
    pub key: Option<String>,
    /// The name of the token that sent it.
    pub by: String,
    /// The chunks of the files that it sends.
    pub chunks: Vec<allot_common::files::Hash>,
}

/// A job's standing, for listings.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Summary {
    /// Its state.
    pub state: JobState,
    /// Its priority.
    pub priority: i32,
    /// When it ended.
    pub finished_ms: Option<u64>,
    /// Its tasks, by state.
    pub counts: Counts,
}

/// What commands made of a job. Attempts that it has not heard of are replayed on top.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Checkpoint {
    /// Its priority.
    pub priority: i32,
    /// Whether it is paused.
    pub paused: bool,
    /// Whether any task has ever come back after it had ended.
    pub revived: bool,
    /// When it ended.
    pub finished_ms: Option<u64>,
    /// Each group's tasks.
    pub groups: Vec<GroupCheckpoint>,
    /// A command that was still being carried out. Recovery does it again.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sweep: Option<Box<Sweep>>,
    /// The groups whose skipped tasks do not count against it.
    #[serde(default)]
    pub unneeded: Option<BTreeSet<u32>>,
    /// It is a job of calls that takes no more.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub closed: bool,
}

/// A cancel, a retry or a waive.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Sweep {
    /// The tasks that it is about.
    pub selection: Selection,
    /// Those in these states change.
    pub from: Vec<TaskState>,
    /// `cancelled`, `waived`, or for a retry `blocked`.
    pub to: TaskState,
}

/// One group's part of a [`Checkpoint`]. Ranges of positions leave out their end.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct GroupCheckpoint {
    /// The tasks that have ended, and how.
    pub ended: Vec<(u32, u32, TaskState)>,
    /// The number of the last attempt that is accounted for.
    pub heard: Vec<(u32, u32, u32)>,
    /// The tasks that are being cancelled.
    pub doomed: Vec<(u32, u32)>,
    /// The tasks whose running attempts are being requeued.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub requeuing: Vec<(u32, u32)>,
    /// The tasks that are being tried again.
    pub setbacks: Vec<(u32, Setbacks)>,
    /// The same for ranges of several such tasks.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub setback_ranges: Vec<(u32, u32, Setbacks)>,
}

/// What has gone wrong for a task since it was submitted or last retried by hand.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Setbacks {
    /// Attempts that used up a retry.
    pub failures: u32,
    /// Attempts that were lost.
    pub losses: u32,
    /// Where it failed, sorted.
    pub nodes: Vec<NodeId>,
    /// The nodes that could not start it, sorted.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub unable: Vec<NodeId>,
    /// How often it has run out of memory, and been given more.
    #[serde(default)]
    pub raises: u8,
}

/// An attempt as it was assigned.
#[derive(Debug, Clone, PartialEq)]
pub struct Attempt {
    /// Which one.
    pub id: AttemptId,
    /// Where.
    pub node: NodeId,
    /// What it holds there.
    pub grant: Room,
    /// The level that it started at.
    pub level: Level,
    /// What was paid at that level to make room for it.
    pub paid: i64,
    /// Whether it is CPU work borrowing a GPU node.
    pub borrowed: bool,
    /// Whether another node was left to try. If so, failing to start uses up no retry.
    pub may_move: bool,
    /// When its task became ready.
    pub ready_ms: u64,
    /// When it was assigned.
    pub started_ms: u64,
    /// If it is a gang: which member the node and the grant above are those of.
    pub gang: Option<Box<Membership>>,
}

impl Attempt {
    /// Its members, by rank. It has none unless it is a gang.
    pub fn members(&self) -> &[Member] {
        self.gang.as_ref().map_or(&[], |gang| &gang.members)
    }

    /// Which member the node and the grant are those of.
    pub fn rank(&self) -> u32 {
        self.gang.as_ref().map_or(0, |gang| gang.rank)
    }

    /// The node of rank 0, which speaks for the whole.
    pub(crate) fn first_node(&self) -> NodeId {
        self.members().first().map_or(self.node, |first| first.node)
    }

    /// What it holds on all its nodes together, by some measure.
    pub(crate) fn total(&self, of: impl Fn(&Room) -> u64) -> u64 {
        match &self.gang {
            None => of(&self.grant),
            Some(gang) => gang.members.iter().map(|member| of(&member.grant)).sum(),
        }
    }

    /// Each of its nodes, and what it holds there.
    pub fn parts(&self) -> impl Iterator<Item = (NodeId, &Room)> + Clone {
        let alone = self.gang.is_none().then_some((self.node, &self.grant));
        alone.into_iter().chain(self.members().iter().map(|member| (member.node, &member.grant)))
    }
}

/// The tasks that are queued on one node. Each is to take the booking of an attempt of their group that succeeds.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Successors {
    /// Their job.
    pub job: JobId,
    /// Their group's place in it.
    pub group: u32,
    /// Their positions.
    pub tasks: Vec<(Range<u32>, Prospect)>,
}

/// What a successor's attempt will have that is not its predecessor's.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Prospect {
    /// Its number.
    pub number: u32,
    /// The level that it starts at.
    pub level: Level,
    /// See [`Attempt::may_move`].
    pub may_move: bool,
    /// When its task became ready. Recovery takes the time of the submit.
    #[serde(skip)]
    pub ready_ms: u64,
    /// When it was queued, and so the earliest that it can have started.
    #[serde(skip)]
    pub queued_ms: u64,
}

/// An attempt number that some tasks must not be given, though no attempt has it.
#[derive(Debug, Clone, PartialEq)]
pub struct Spent {
    /// Their group's place in its job.
    pub group: u32,
    /// Their positions.
    pub positions: Range<u32>,
    /// The number.
    pub number: u32,
}

/// What must outlive a restart, of a node.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct NodeRecord {
    /// Its name.
    pub name: String,
    /// The identity of its last worker.
    pub identity: u64,
    /// That worker's process.
    pub session: u64,
    /// What that worker offered.
    #[serde(rename = "machine")]
    pub offer: Offer,
    /// Labels that an admin set or removed.
    pub overrides: BTreeMap<String, Option<String>>,
    /// Whether an admin drained it.
    pub drained: bool,
    /// Why, if they said.
    pub drain_reason: Option<String>,
    /// The longest lease that its worker may be counting with. None once its tasks are known to be dead.
    pub lease_ms: Option<u64>,
    /// Whether an admin took it off the list.
    pub forgotten: bool,
}

impl NodeRecord {
    /// Whether it is forgotten, and an admin has set nothing since. Only its name then matters, to past attempts.
    pub(crate) fn is_void(&self) -> bool {
        self.forgotten && !self.drained && self.overrides.is_empty()
    }
}

/// An account's buckets and running costs.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Ledger {
    /// When it was settled.
    pub at_ms: u64,
    /// The balances.
    pub balances: Amounts,
    /// What the buckets hold when full.
    pub caps: Amounts,
    /// The last transfer that the balances include.
    pub last_transfer: u64,
    /// The level and cost of its running tasks, as of `costs_age_ms` before. They have drawn at that level since,
    /// and later ones at the level that they started at.
    pub costs: Vec<(AttemptId, Level, Amounts)>,
    /// In a record, more than zero means that `costs` is left empty, and that those last stored stay.
    #[serde(default)]
    pub costs_age_ms: u64,
}

impl Ledger {
    /// The balances in core-seconds, up to the last level that has a bucket.
    pub fn balance_seconds(&self) -> Vec<f64> {
        let levels = self.caps.iter().rposition(|cap| *cap > 0).map_or(0, |last| last + 1);
        self.balances[..levels].iter().copied().map(core_seconds).collect()
    }
}

/// Milli-cores and milli-GPUs, times milliseconds, used at each level since the last ledger.
pub type Usage = [(i64, i64); LEVELS + 1];

/// An attempt that is being stopped to make room.
#[derive(Debug, Clone)]
pub struct Eviction {
    /// The victim.
    pub attempt: AttemptId,
    /// Its account, which gets its cost back.
    pub account: Arc<str>,
    /// The account that pays for that, and at which level. Nobody pays for a borrower.
    pub payer: Option<(Arc<str>, Level)>,
    /// What it had cost by then, for a settlement after a crash.
    pub cost: Option<Amounts>,
}

/// One account's side of a settlement.
#[derive(Debug, Clone)]
pub struct Transfer {
    /// The same for both sides. Ids ascend.
    pub id: u64,
    /// The account.
    pub account: Arc<str>,
    /// What it gains.
    pub amounts: Amounts,
}

/// A job, read back.
#[derive(Debug, Clone)]
pub struct StoredJob {
    /// Its id.
    pub id: JobId,
    /// Its plan, with edits.
    pub plan: Arc<Plan>,
    /// When it was accepted.
    pub submitted_ms: u64,
    /// Its last checkpoint.
    pub checkpoint: Option<Checkpoint>,
    /// The attempts that have ended, in id order, each with its [`Attempt::may_move`].
    pub ended: Vec<(AttemptId, NodeId, Outcome, bool)>,
    /// Those that have not.
    pub open: Vec<Attempt>,
    /// Its successors as last stored, in the order of their nodes. Only a start reads them: a finished job has none.
    pub successors: Vec<(NodeId, Successors)>,
    /// The numbers that are spent, in order. Only a start reads them: a finished job has them in its checkpoint.
    pub spent: Vec<Spent>,
    /// Its calls that take the results of others, in order, with those.
    pub links: Vec<(CallId, Vec<CallId>)>,
}

/// All that a master starts from.
#[derive(Debug, Clone, Default)]
pub struct Stored {
    /// The highest job id ever given.
    pub last_job: u64,
    /// The unfinished jobs, in id order.
    pub jobs: Vec<StoredJob>,
    /// How far their open attempts have come that are gangs.
    pub gangs: BTreeMap<AttemptId, GangProgress>,
    /// The finished jobs with skipped tasks that refer to an unfinished or revived job. A crash may have kept
    /// the news of a retry from them.
    pub recheck: Vec<JobId>,
    /// The nodes, in id order.
    pub nodes: Vec<NodeRecord>,
    /// Every pool that has had a machine.
    pub pools: BTreeMap<String, PoolRecord>,
    /// Each account's last ledger.
    pub ledgers: BTreeMap<String, Ledger>,
    /// The transfers that those do not include, in id order.
    pub transfers: Vec<Transfer>,
    /// The evictions that are not settled, and how each victim ended, if it has.
    pub evictions: Vec<(Eviction, Option<Outcome>)>,
}
