//! Jobs and their groups.

use serde::{Deserialize, Serialize};

use crate::{
    ids::JobId,
    spec::{Launchers, Needs},
    states::{Counts, JobState, Reason},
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
    /// It takes more calls, and so does not end.
    #[serde(default)]
    pub open: bool,
    /// What its submitter wanted kept with it.
    #[serde(default)]
    pub notes: std::collections::BTreeMap<String, String>,
}

/// One group of a job.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct GroupView {
    /// Its name.
    pub name: String,
    /// Its program and arguments; empty if it sleeps.
    pub command: Vec<String>,
    /// The image that it runs in.
    #[serde(default)]
    pub image: Option<String>,
    /// What each task needs.
    pub needs: Needs,
    /// Which members of a gang run the program.
    #[serde(default)]
    pub launch: Launchers,
    /// Its `--signal`, such as `USR1@1m`.
    #[serde(default)]
    pub signal: Option<String>,
    /// Its own `--grace`.
    #[serde(default)]
    pub grace_ms: Option<u64>,
    /// The paths that it sends.
    #[serde(default)]
    pub send: Vec<String>,
    /// The globs that it fetches.
    #[serde(default)]
    pub fetch: Vec<String>,
    /// Whether it takes the files of what it waits for.
    #[serde(default)]
    pub take: bool,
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
    /// The jobs whose tasks must all have started.
    #[serde(default)]
    pub after_start: Vec<String>,
    /// Whether one of all those is enough.
    #[serde(default)]
    pub either: bool,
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
