//! What clients ask and the master answers.
//!
//! A connection carries one request at a time. Its answer is any number of [`Response`] frames, then
//! [`Response::Done`] or [`Response::Failed`]. Each travels as [`Growing`](crate::codec::Growing), so a new field
//! needs a default, and nothing may be renamed.

use serde::{Deserialize, Serialize};

use super::exec::Exec;
use crate::{
    calls::{NewCall, Results},
    failure::{Failure, FailureKind},
    ids::{AttemptId, JobId},
    plan::Selection,
    signals::Signal,
    spec::{Edit, GroupSpec, JobSpec},
    states::{JobState, Stream, TaskState, named},
    view::{
        AccountView, ArrangementsView, AuditView, GridView, GroupView, JobView, LimitView, NodeDetail, NodeView,
        RangeView, Role, SpendingView, StatusView, SteeredView, TaskView, TokenView, UsageView, WhyView,
    },
    when::When,
};

/// How long the link of a [`Request::SignIn`] works.
pub const SIGN_IN_SECONDS: u64 = 300;

/// A client's request.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum Request {
    /// Answered by `Submitted`.
    Submit {
        /// The job.
        spec: JobSpec,
        /// A second submit to the same account with this key gets the first one's job.
        key: Option<String>,
    },
    /// Checks a job against the cluster without submitting it. Answered by `Warnings`.
    Vet(JobSpec),
    /// The newest job that this token submitted. Answered by `Job`.
    LastJob,
    /// Answered by pages of `Jobs`, newest first.
    Jobs(JobFilter),
    /// Answered by `Job`, then by `Groups` and `Arrangements` if the token may read the job.
    Job(JobId),
    /// Answered by `Job` now and as it changes, until it has ended.
    Wait(JobId),
    /// Answered by pages of `Tasks`, in running order.
    Tasks(JobId, TaskFilter),
    /// Answered by pages of `Output`.
    Logs(JobId, LogFilter),
    /// Answered by `Steered`.
    Steer(JobId, Steer),
    /// Deletes a finished job.
    Forget(JobId),
    /// Answered by `Why`.
    Why(JobId),
    /// Answered by `Nodes`, in name order.
    Nodes,
    /// Changes the node of this name.
    Node(String, NodeAction),
    /// Answered by `Accounts`.
    Accounts,
    /// Answered by `Usage` for accounts, and otherwise by pages of `Spending`, the most first.
    Usage(UsageFilter),
    /// Answered by `Status`.
    Status,
    /// Makes the master read its config file again.
    Reload,
    /// Answered by pages of `Bytes`, which together are a consistent copy of the store.
    Backup,
    /// Answered by `Token`.
    CreateToken {
        /// What it may do.
        role: Role,
        /// Its name; made up from the role if absent.
        name: Option<String>,
    },
    /// Answered by `Tokens`.
    Tokens,
    /// Ends the token of this name, and closes its connections.
    RevokeToken(String),
    /// Answered by `Audit`, newest first.
    Audit {
        /// Only entries about this job.
        job: Option<JobId>,
        /// At most this many.
        limit: u32,
    },
    /// Answered by `Grid`.
    Grid(JobId, GridFilter),
    /// Names those of some tasks that are in some states, or in any. Answered by `Ranges`.
    Ranges(JobId, Selection, Vec<TaskState>),
    /// Answered by `Done`, after which the connection carries only [files](super::files).
    Files,
    /// Answered by `SignIn`.
    SignIn,
    /// Like `Logs`, but what comes before the last so many bytes may be left out.
    Tail(JobId, LogFilter, u64),
    /// The reader of a paced job has printed the output between these two cursors, which may now be cut. The job's
    /// tasks wait for that reader for as long as this connection stays open.
    Printed(JobId, std::ops::Range<u64>),
    /// Answered by `Node`.
    ShowNode(String),
    /// Answered by `Pools`.
    Pools,
    /// Answered by `Limits`.
    Limits,
    /// Answered by pages of `SteeredMany`.
    SteerMany(SteerMany),
    /// Answered by `Connected`, after which the connection carries only [packets](super::exec::Packet).
    Exec(JobId, Box<Exec>),
    /// Adds to an open job those of these groups whose names it lacks, and then calls. Answered by `Warnings`.
    Calls(JobId, Vec<GroupSpec>, Vec<NewCall>),
    /// Answered for so many milliseconds by pages of `Results`, as calls other than these end, which are by group. It
    /// also shows that the job's client is there.
    Results(JobId, Vec<Vec<std::ops::Range<u32>>>, u64),
}

/// One change to several jobs.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct SteerMany {
    /// These jobs; or if there are none,
    pub jobs: Vec<JobId>,
    /// those that match this, that the token may steer, and that the change could concern.
    pub filter: JobFilter,
    /// The change; none forgets them.
    pub steer: Option<Steer>,
    /// Only tell which they are.
    pub dry_run: bool,
}

named! {
    /// What usage is added up for.
    UsageKey {
        /// Each account and level
        Account = "account",
        /// Each token that submitted
        User = "user",
        /// Each job
        Job = "job",
    }
}

/// Which usage to add up.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct UsageFilter {
    /// For what.
    pub by: UsageKey,
    /// From when; 30 days before the end by default.
    pub since: Option<When>,
    /// Up to when; now by default.
    pub until: Option<When>,
}

/// Which jobs to list.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct JobFilter {
    /// Only these states; all if empty.
    pub states: Vec<JobState>,
    /// Only this account's.
    pub account: Option<String>,
    /// Only those whose name holds this, in any case.
    pub name: Option<String>,
    /// Only those that the token of this name submitted.
    pub user: Option<String>,
    /// Only those that the asking token submitted.
    pub mine: bool,
    /// Only those that have, or had, an attempt on this node.
    pub node: Option<String>,
    /// Only those submitted at this time or later.
    pub since: Option<When>,
    /// Only those submitted before this time.
    pub until: Option<When>,
    /// Only those with a lower id.
    pub before: Option<JobId>,
    /// At most this many.
    pub limit: Option<u32>,
}

/// Which tasks to list.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct TaskFilter {
    /// Which groups and indices.
    pub selection: Selection,
    /// Only these states; all if empty.
    pub states: Vec<TaskState>,
    /// Pass over this many of those that match.
    pub offset: u32,
    /// At most this many.
    pub limit: Option<u32>,
    /// The client does not know the outcome `requeued`, and is told `preempted`. Such a client leaves this out.
    #[serde(default = "yes")]
    pub predates_requeues: bool,
}

fn yes() -> bool {
    true
}

/// Which tasks to count, and in how many cells.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct GridFilter {
    /// Which group; the first if none.
    pub group: Option<String>,
    /// The first position.
    pub from: u32,
    /// The position after the last; the group's end if none.
    pub to: Option<u32>,
    /// At most this many cells.
    pub cells: u32,
}

/// Which output to read.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct LogFilter {
    /// Which groups and indices.
    pub selection: Selection,
    /// Which attempt. Without it: each task's last one, or when following, all of them.
    pub attempt: Option<u32>,
    /// Which streams.
    pub streams: Vec<Stream>,
    /// Send output in the order of its arrival, from after this [`OutputChunk::cursor`] (0 for all), until the
    /// selected tasks have ended. Without it, output comes task by task.
    pub follow_after: Option<u64>,
    /// Of what each stream holds so far, only this many lines from the end.
    pub last_lines: Option<u32>,
    /// Only this member of a gang. A task that is no gang is its own rank 0.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rank: Option<u32>,
}

/// A change to a job.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum Steer {
    /// Stops tasks that have not ended.
    Cancel(Selection),
    /// Brings back failed and cancelled tasks.
    Retry {
        /// Which tasks.
        selection: Selection,
        /// Also those that succeeded or were waived.
        succeeded: bool,
    },
    /// Writes failed tasks off, so that their dependents run.
    Waive(Selection),
    /// Starts no further tasks.
    Pause,
    /// Undoes a pause.
    Resume,
    /// Sets the priority.
    Priority(i32),
    /// Changes one group, by name, or all of them.
    Edit(Option<String>, Edit),
    /// Sends a signal to tasks that run.
    Signal(Selection, Signal),
    /// Stops tasks that run and queues them again, using up no retry.
    Requeue(Selection),
    /// Cancels calls, but only those that have not started.
    Withdraw(Selection),
    /// Takes no more calls, so that the job can end.
    Close,
}

impl Steer {
    /// The tasks that it is about, if it can be about some.
    pub fn selection(&self) -> Option<&Selection> {
        match self {
            Self::Cancel(selection) | Self::Retry { selection, .. } | Self::Waive(selection) => Some(selection),
            Self::Signal(selection, _) | Self::Requeue(selection) | Self::Withdraw(selection) => Some(selection),
            Self::Pause | Self::Resume | Self::Priority(_) | Self::Edit(..) | Self::Close => None,
        }
    }
}

/// A change to a node.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum NodeAction {
    /// Gives it no new tasks.
    Drain,
    /// Undoes a drain or a back-off.
    Resume,
    /// Declares the tasks of a disconnected node dead, and takes it off the list.
    Forget,
    /// Sets labels, and removes those without a value.
    Label(Vec<(String, Option<String>)>),
    /// Drains it, and notes why.
    DrainFor(String),
}

impl NodeAction {
    /// A drain. One without a reason keeps the reason that the node has.
    pub fn drain(reason: Option<String>) -> Self {
        reason.filter(|reason| !reason.trim().is_empty()).map_or(Self::Drain, Self::DrainFor)
    }
}

/// One frame of an answer.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum Response {
    /// The answer is complete.
    Done,
    /// The request failed.
    Failed(Failure),
    /// The job is committed.
    Submitted {
        /// Its id.
        job: JobId,
        /// What the submitter should know, such as that no node could run it.
        warnings: Vec<String>,
    },
    /// What a submitter would be told.
    Warnings(Vec<String>),
    /// One job.
    Job(JobView),
    /// Its groups.
    Groups(Vec<GroupView>),
    /// A page of jobs.
    Jobs(Vec<JobView>),
    /// A page of tasks.
    Tasks(Vec<TaskView>),
    /// A page of output.
    Output(Vec<OutputChunk>),
    /// The change is committed.
    Steered {
        /// How many tasks it concerned.
        tasks: u32,
    },
    /// Why tasks wait.
    Why(Vec<WhyView>),
    /// The nodes.
    Nodes(Vec<NodeView>),
    /// The accounts.
    Accounts(Vec<AccountView>),
    /// What accounts used.
    Usage(Vec<UsageView>),
    /// The master's status.
    Status(StatusView),
    /// A piece of a file.
    Bytes(#[serde(with = "serde_bytes")] Vec<u8>),
    /// A new token.
    Token {
        /// Its name.
        name: String,
        /// The text of its access file.
        access: String,
    },
    /// The tokens.
    Tokens(Vec<TokenView>),
    /// Who did what.
    Audit(Vec<AuditView>),
    /// Task states in cells.
    Grid(GridView),
    /// Tasks by their indices.
    Ranges(Vec<RangeView>),
    /// A link that signs one browser in, with the rights of the token that asked.
    SignIn(String),
    /// When a job starts, and who hears of its end.
    Arrangements(ArrangementsView),
    /// One node.
    Node(#[serde(with = "crate::view::node_detail_in_parts")] Box<NodeDetail>),
    /// The pools.
    Pools(Vec<crate::view::PoolView>),
    /// The licences.
    Limits(Vec<LimitView>),
    /// A page of what users or jobs used.
    Spending(Vec<SpendingView>),
    /// A page of jobs that were changed, each with the kind of its error.
    SteeredMany(Vec<(SteeredView, Option<FailureKind>)>),
    /// The connection now leads into this attempt.
    Connected(AttemptId),
    /// Calls that have ended.
    Results(Results),
}

/// A piece of an attempt's output. Where output was cut, the master has put a mark in the bytes.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct OutputChunk {
    /// The group's name.
    pub group: String,
    /// The task's index.
    pub index: i64,
    /// The attempt's number.
    pub attempt: u32,
    /// Which member, if the task is a gang.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rank: Option<u32>,
    /// Which stream.
    pub stream: Stream,
    /// Where to follow on from, after a lost connection.
    pub cursor: u64,
    /// Which bytes of the stream it holds, without any mark. An empty range ends a stream whose last line has no end.
    #[serde(default)]
    pub offsets: std::ops::Range<u64>,
    /// Whether the master wants to hear of it in a [`Request::Printed`], if the job is paced.
    #[serde(default)]
    pub awaits_reader: bool,
    /// The output.
    #[serde(with = "serde_bytes")]
    pub bytes: Vec<u8>,
}

/// Names one stream: its group, task, attempt, rank and kind.
pub type OutputSource = (String, i64, u32, Option<u32>, Stream);

impl OutputChunk {
    /// The stream that it is part of.
    pub fn source(&self) -> OutputSource {
        (self.group.clone(), self.index, self.attempt, self.rank, self.stream)
    }
}
