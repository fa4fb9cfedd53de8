//! What the master tells clients. The JSON form of these types is public: add fields, change none.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::{
    config::{Per, PolicyName},
    ids::JobId,
    selector::Labels,
    spec::Needs,
    states::{Counts, JobState, NodeState, Outcome, Phase, Reason, TaskState},
    units::{Milli, Moment},
};

/// A job, as listings show it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct JobView {
    /// Its id.
    pub id: JobId,
    /// Its name.
    pub name: String,
    /// Who pays.
    pub account: String,
    /// Where it stands.
    pub state: JobState,
    /// Higher goes first.
    pub priority: i32,
    /// When it was accepted.
    pub submitted_at: Moment,
    /// The name of the token that submitted it.
    pub submitted_by: String,
    /// When it ended.
    pub finished_at: Option<Moment>,
    /// Its tasks, by state.
    pub tasks: Counts,
}

/// When a job starts, and who hears of its end.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct ArrangementsView {
    /// No task starts before this.
    pub begin_at: Option<Moment>,
    /// The hooks that are notified.
    pub notify: Vec<String>,
}

/// One group of a job.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct GroupView {
    /// Its name.
    pub name: String,
    /// Its program and arguments; empty if it sleeps.
    pub command: Vec<String>,
    /// What each task needs.
    pub needs: Needs,
    /// The groups, by name, and jobs, by id, that it waits for as a whole.
    pub after: Vec<String>,
    /// Those that it waits for task by task.
    pub after_each: Vec<String>,
    /// Those whose end it waits for, however they end.
    #[serde(default)]
    pub after_any: Vec<String>,
    /// Those that must end without success.
    #[serde(default)]
    pub after_failure: Vec<String>,
    /// Its tasks, by state.
    pub tasks: Counts,
    /// The failures and cancels that made its tasks be skipped, if any are.
    #[serde(default)]
    pub skipped_because: Option<String>,
    /// What its ended attempts used, if any was measured.
    pub used: Option<GroupUse>,
}

/// What a group's attempts used, of those that ran to an end of their own.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct GroupUse {
    /// How many attempts this is about.
    pub attempts: u32,
    /// The median of their peaks, in bytes.
    pub median_mem: u64,
    /// The highest.
    pub highest_mem: u64,
    /// The median of the cores that each used, on average over its run.
    pub median_cpus: Milli,
    /// The highest.
    pub highest_cpus: Milli,
    /// A much smaller request that would do, in words.
    pub advice: Option<String>,
}

/// One task.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct TaskView {
    /// Its group's name.
    pub group: String,
    /// Its index.
    pub index: i64,
    /// Where it stands.
    pub state: TaskState,
    /// Its input line, if it has one.
    pub line: Option<String>,
    /// Its row or its combination, by name, if it has one.
    pub values: Option<BTreeMap<String, String>>,
    /// Its frames, such as `1-10`, if it has any.
    pub frames: Option<String>,
    /// Its runs, oldest first.
    pub attempts: Vec<AttemptView>,
}

/// The states of a stretch of a group's tasks, in cells of equal size but for the last.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct GridView {
    /// The group's name.
    pub group: String,
    /// How many tasks it has.
    pub total: u32,
    /// The first position: a task's place in the running order, from 0.
    pub from: u32,
    /// The position after the last.
    pub to: u32,
    /// The cells, in running order.
    pub cells: Vec<CellView>,
}

/// Tasks that are neighbours in the running order.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct CellView {
    /// The first one's position.
    pub position: u32,
    /// How many there are.
    pub count: u32,
    /// The first one's index.
    pub first_index: i64,
    /// The last one's index.
    pub last_index: i64,
    /// How many are in each state.
    pub tasks: Counts,
}

/// Some tasks of one group, as a cancel, retry or waive names them.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct RangeView {
    /// The group's name.
    pub group: String,
    /// Their indices, such as `1-10,15`.
    pub tasks: String,
    /// How many they are.
    pub count: u32,
}

/// One run of a task.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct AttemptView {
    /// From 1.
    pub number: u32,
    /// Where it ran.
    pub node: String,
    /// The quota level that it started at; none for the free level.
    pub level: Option<u8>,
    /// When it was assigned.
    pub started_at: Moment,
    /// When it ended.
    pub ended_at: Option<Moment>,
    /// How it ended.
    pub outcome: Option<Outcome>,
    /// The program's exit code.
    pub exit_code: Option<i32>,
    /// The signal that killed it.
    pub signal: Option<i32>,
    /// What went wrong, in words.
    pub message: Option<String>,
    /// How far it has come, until it has ended.
    pub phase: Option<Phase>,
    /// The most bytes of memory that its processes have held together. None if its worker has not said.
    pub peak_mem: Option<u64>,
    /// The processor time that they have used.
    pub cpu_seconds: Option<f64>,
    /// The file on its node that standard output goes to, unless the master keeps it. `/dev/null` if it is discarded.
    pub stdout_file: Option<String>,
    /// Likewise for standard error.
    pub stderr_file: Option<String>,
}

/// Microseconds as [`AttemptView::cpu_seconds`] shows them.
pub fn cpu_seconds(microseconds: u64) -> f64 {
    microseconds as f64 / 1e6
}

/// One node.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct NodeView {
    /// Its name.
    pub name: String,
    /// Where it stands.
    pub state: NodeState,
    /// Cores offered.
    pub cpus: Milli,
    /// Cores booked.
    pub cpus_used: Milli,
    /// Bytes of memory offered.
    pub mem: u64,
    /// Bytes of memory booked.
    pub mem_used: u64,
    /// GPUs offered.
    pub gpus: Milli,
    /// GPUs booked.
    pub gpus_used: Milli,
    /// Measured CPU use, in percent of the machine.
    pub cpu_usage: f64,
    /// Measured memory use of the machine, in bytes.
    pub mem_usage: u64,
    /// Tasks on it.
    pub running: u32,
    /// Its labels.
    #[cfg_attr(feature = "openapi", schema(value_type = std::collections::BTreeMap<String, String>))]
    pub labels: Labels,
    /// The provisioned values that it holds.
    #[cfg_attr(feature = "openapi", schema(value_type = std::collections::BTreeMap<String, String>))]
    pub provisioned: Labels,
    /// Whether an admin has drained it. That holds while it is not connected, too.
    #[serde(default)]
    pub drained: bool,
    /// Whether it keeps failing tasks that succeed elsewhere.
    pub flagged: bool,
    /// The release of its worker.
    pub version: String,
    /// Why it is drained, if an admin said.
    pub drain_reason: Option<String>,
}

/// A node, and what runs on it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct NodeDetail {
    /// The node.
    #[serde(flatten)]
    pub node: NodeView,
    /// Oldest first.
    pub attempts: Vec<RunningView>,
    /// When their time limits will have ended them all; none if one has no limit.
    pub drained_by: Option<Moment>,
}

/// For the wire. A flattened field is read as if people had written it, which would take thousandths for cores.
pub(crate) mod node_detail_in_parts {
    use serde::{Deserialize, Deserializer, Serialize, Serializer};

    use super::NodeDetail;

    pub(crate) fn serialize<S: Serializer>(detail: &NodeDetail, serializer: S) -> Result<S::Ok, S::Error> {
        (&detail.node, &detail.attempts, detail.drained_by).serialize(serializer)
    }

    pub(crate) fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Box<NodeDetail>, D::Error> {
        let (node, attempts, drained_by) = Deserialize::deserialize(deserializer)?;
        Ok(Box::new(NodeDetail { node, attempts, drained_by }))
    }
}

/// An attempt that holds room on a node.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct RunningView {
    /// Its job.
    pub job: JobId,
    /// The job's name.
    pub name: String,
    /// Who pays.
    pub account: String,
    /// The name of the token that submitted the job.
    pub submitted_by: String,
    /// Its group's name, if the token may read the job.
    pub group: Option<String>,
    /// Its task's index, likewise.
    pub index: Option<i64>,
    /// From 1.
    pub number: u32,
    /// Where it runs.
    pub node: String,
    /// When it was assigned.
    pub started_at: Moment,
    /// Cores booked.
    pub cpus: Milli,
    /// Bytes of memory booked.
    pub mem: u64,
    /// GPUs booked.
    pub gpus: Milli,
    /// When its time limit ends it, if it has one.
    pub ends_by: Option<Moment>,
}

/// One licence.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct LimitView {
    /// Its name.
    pub name: String,
    /// What takes one.
    pub per: Per,
    /// How many there are.
    pub max: u32,
    /// How many are taken.
    pub used: u32,
    /// The attempts that hold it, oldest first.
    pub holders: Vec<RunningView>,
}

/// What a command for several jobs did to one of them.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct SteeredView {
    /// Its id.
    pub job: JobId,
    /// Its name, if there is such a job.
    pub name: Option<String>,
    /// Where it stood before.
    pub state: Option<JobState>,
    /// How many tasks were concerned. None in a dry run, for a job that is forgotten, and after an error.
    pub tasks: Option<u32>,
    /// Why it was left as it is.
    pub error: Option<String>,
}

/// One account.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct AccountView {
    /// Its name.
    pub name: String,
    /// Cores per level.
    pub rate: Vec<Milli>,
    /// Core-seconds per level.
    pub balance: Vec<f64>,
    /// What each level's bucket holds when full, in core-seconds.
    pub cap: Vec<f64>,
    /// The level that its next task would run at; none for the free level.
    pub level: Option<u8>,
    /// Whether it may run at the free level.
    pub free: bool,
    /// Its running tasks.
    pub running: u32,
    /// The cores that they hold.
    pub cpus_used: Milli,
    /// Its cap on running tasks.
    pub max_parallel: Option<u32>,
}

/// What an account used at one level.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct UsageView {
    /// The account's name.
    pub account: String,
    /// The level; none for the free level.
    pub level: Option<u8>,
    /// Cores times seconds.
    pub core_seconds: f64,
    /// GPUs times seconds.
    pub gpu_seconds: f64,
}

/// What a user's jobs in one account used, or what one job did.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct SpendingView {
    /// The job, if this is about one.
    pub job: Option<JobId>,
    /// Its name.
    pub name: Option<String>,
    /// The name of the token that submitted.
    pub user: String,
    /// Who paid.
    pub account: String,
    /// Cores times seconds.
    pub core_seconds: f64,
    /// GPUs times seconds.
    pub gpu_seconds: f64,
}

/// Why some tasks of a group are not running.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct WhyView {
    /// The group's name.
    pub group: String,
    /// How many of its tasks this is about.
    pub tasks: u32,
    /// The kind of cause.
    pub reason: Reason,
    /// The cause, in words.
    pub detail: String,
}

/// The master, and totals over the cluster.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct StatusView {
    /// The master's release.
    pub version: String,
    /// Its policy.
    pub policy: PolicyName,
    /// Where workers and clients connect.
    pub listen: String,
    /// Where it serves HTTP.
    pub http: Option<String>,
    /// Where it takes YACS requests.
    pub yacs: Option<String>,
    /// When it started.
    pub started_at: Moment,
    /// Connected nodes.
    pub nodes: u32,
    /// Their cores.
    pub cpus: Milli,
    /// Cores booked on them.
    pub cpus_used: Milli,
    /// Unfinished jobs.
    pub jobs: u32,
    /// The tasks of those jobs that wait for a dependency.
    pub blocked: u64,
    /// Those that wait for a node.
    pub waiting: u64,
    /// Those that would, if their job were not paused.
    #[serde(default)]
    pub paused: u64,
    /// Those that run.
    pub running: u64,
    /// Why the store cannot be written, if it cannot.
    pub store_error: Option<String>,
}

/// What a token may do.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    /// Anything.
    Admin,
    /// Only be a worker.
    Worker,
    /// Submit to this account, and steer and read its jobs.
    Account(String),
}

/// One token. The secret itself is not kept.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct TokenView {
    /// What it is revoked by, and what records call its holder.
    pub name: String,
    /// `admin`, `worker` or `account`.
    pub role: String,
    /// The account of an account token.
    pub account: Option<String>,
    /// When it was made.
    pub created_at: Moment,
}

/// One entry in the record of who did what.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct AuditView {
    /// When.
    pub at: Moment,
    /// The token's name.
    pub by: String,
    /// The job that it concerned.
    pub job: Option<JobId>,
    /// What was done.
    pub action: String,
}
