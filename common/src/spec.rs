//! A job as the master receives and stores it.
//!
//! The JSON form of these types is part of the store's format: add fields with `#[serde(default)]`, and
//! rename none.

use std::{collections::BTreeMap, fmt, str::FromStr, sync::Arc};

use serde::{Deserialize, Deserializer, Serialize};

use crate::{
    failure::Failure, files::Files, grid::Grid, ids::JobId, lines::Lines, offer::Capability, rows::Rows,
    selector::Selector, signals::Forewarning, states::named, units::Milli, when::When,
};

/// The account that always exists.
pub const DEFAULT_ACCOUNT: &str = "default";

/// As a program, this is the `allot` beside the worker's own program.
pub const OWN_PROGRAM: &str = "{allot}";

/// One submission.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct JobSpec {
    /// What listings call it.
    pub name: String,
    /// Who pays. The master fills in the token's account, or the default one.
    pub account: Option<String>,
    /// Higher goes first within the account.
    pub priority: i32,
    /// Its groups of like tasks.
    pub groups: Vec<GroupSpec>,
    /// When it starts, and who hears of its end.
    #[serde(default)]
    pub arrangements: Arrangements,
}

/// What holds a job back at first, and who hears of its end.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Arrangements {
    /// It is submitted paused.
    pub hold: bool,
    /// No task starts before this. A delay counts from the submit.
    pub begin: Option<When>,
    /// Hooks in the master's config, by name.
    pub notify: Vec<String>,
    /// Its calls carry on when their client has gone.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub detach: bool,
    /// How long that client may be silent, if not for [`ABANDON_AFTER`](crate::calls::ABANDON_AFTER).
    #[serde(skip_serializing_if = "Option::is_none")]
    pub abandon_ms: Option<u64>,
    /// What its submitter wants kept with it. Allot only shows them.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub notes: BTreeMap<String, String>,
}

impl Arrangements {
    /// What to tell the submitter of a job whose time has passed, as by a wrong year or zone.
    pub fn warning(&self, now_ms: u64) -> Option<String> {
        let ago = match now_ms.saturating_sub(self.begin?.after(now_ms)) / 1000 {
            // It may have been now when it was given.
            ..10 => return None,
            seconds @ ..120 => format!("{seconds} seconds"),
            seconds @ ..7200 => format!("{} minutes", seconds / 60),
            seconds @ ..172_800 => format!("{} hours", seconds / 3600),
            seconds => format!("{} days", seconds / 86_400),
        };
        Some(format!("--begin is {ago} in the past, so it holds nothing back"))
    }
}

/// Tasks that differ only in their index.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct GroupSpec {
    /// Unique within the job.
    pub name: String,
    /// Which tasks there are.
    pub tasks: TaskSet,
    /// What each does.
    pub launch: Arc<Launch>,
    /// What each needs of a node.
    pub needs: Needs,
    /// Wait for all of each of these.
    pub after: Vec<Upstream>,
    /// Each task waits for the tasks of these that share a frame with it.
    pub after_each: Vec<Upstream>,
    /// Wait until each of these has ended, however it did.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub after_any: Vec<Upstream>,
    /// The same, and run only if none of them succeeded.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub after_failure: Vec<Upstream>,
    /// Wait until every task of each of these jobs has started.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub after_start: Vec<Upstream>,
    /// One of all that it waits for is enough.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub either: bool,
    /// Prefer the nodes where this ran.
    pub near: Option<Upstream>,
    /// Each task prefers the node where its counterpart in this ran.
    pub near_each: Option<Upstream>,
    /// How long a task waits for that node, if not as long as the master's config says.
    pub locality_wait_ms: Option<u64>,
    /// Further attempts after a failure.
    pub retries: u32,
    /// This many failed tasks cancel the unstarted ones.
    pub max_failures: Option<u32>,
    /// A cap on running tasks.
    pub max_parallel: Option<u32>,
    /// A cap on running tasks on one node.
    pub max_per_node: Option<u32>,
    /// Which members of a gang run the command.
    #[serde(skip_serializing_if = "Launchers::is_all")]
    pub launchers: Launchers,
}

named! {
    /// Which members of a gang run its command.
    #[derive(Default)]
    Launchers {
        /// Every member
        #[default]
        All = "all",
        /// Rank 0, and the other members are held for it
        First = "first",
    }
}

impl Launchers {
    fn is_all(&self) -> bool {
        *self == Self::All
    }
}

/// Which tasks a group has.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum TaskSet {
    /// One task, with index 0.
    #[default]
    Single,
    /// A range in Slurm's syntax.
    Array(String),
    /// Frames, some to a task.
    Frames {
        /// A range in OpenCue's syntax.
        range: String,
        /// Frames to a task.
        chunk: u32,
    },
    /// A task per line, numbered from 1.
    Lines(Lines),
    /// Tasks that sleep, numbered from 0.
    Sleeps {
        /// Each task's own duration.
        ms: Vec<u64>,
    },
    /// A task per row, numbered from 1.
    Rows(Rows),
    /// A task per combination, numbered from 1.
    Grid(Grid),
    /// So many calls as the job has been given yet, numbered from 0.
    Calls(u32),
}

impl TaskSet {
    /// The named values of the task at a position. Only rows and grids have any.
    pub fn values(&self, position: u32) -> BTreeMap<String, String> {
        let owned = |(name, value): (&str, &str)| (name.into(), value.into());
        match self {
            Self::Rows(rows) => rows.get(position).map(owned).collect(),
            Self::Grid(grid) => grid.get(position).map(owned).collect(),
            _ => BTreeMap::new(),
        }
    }

    /// The names of those values, each with all that it stands for.
    pub(crate) fn columns(&self) -> Vec<(&str, Column<'_>)> {
        match self {
            Self::Rows(Rows { names, cells }) => {
                let column = |first| (first..).step_by(names.len()).map_while(|at| cells.get(at));
                names.iter().zip(0..).map(|(name, at)| (name.as_str(), Box::new(column(at)) as Column)).collect()
            }
            Self::Grid(grid) => grid
                .0
                .iter()
                .map(|axis| (axis.name.as_str(), Box::new(axis.values.iter().map(String::as_str)) as Column))
                .collect(),
            _ => Vec::new(),
        }
    }
}

/// The values that one name takes.
pub(crate) type Column<'a> = Box<dyn Iterator<Item = &'a str> + 'a>;

impl GroupSpec {
    /// All that it waits for, in any way.
    pub fn awaited(&self) -> impl Iterator<Item = &Upstream> {
        [&self.after, &self.after_each, &self.after_any, &self.after_failure, &self.after_start].into_iter().flatten()
    }
}

/// What a group refers to.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Upstream {
    /// A group of the same job, by its place.
    Group(u32),
    /// An earlier job.
    Job(JobId),
}

/// How a worker starts a group's tasks.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Launch {
    /// The program and its arguments. Empty for tasks that sleep.
    pub command: Vec<String>,
    /// How long a task without a command holds its resources.
    pub sleep_ms: u64,
    /// The working folder; a fresh one, removed afterwards, if there is none.
    pub cwd: Option<String>,
    /// The image whose containers its programs run in.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub image: Option<String>,
    /// What is put into a fresh folder, and kept of it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub files: Option<Box<Files>>,
    /// Added to the worker's environment.
    pub env: BTreeMap<String, String>,
    /// Where standard output goes.
    pub stdout: Destination,
    /// Where standard error goes.
    pub stderr: Destination,
    /// Leave placeholders as they are.
    pub no_expand: bool,
    /// The submitter's folder, if its name holds what looks like a placeholder. A text that starts with it keeps it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub literal_folder: Option<String>,
    /// The shell command that installs the provisioned values.
    pub setup: Option<String>,
    /// For each stream, whether other tasks write to its file too.
    pub shared: [bool; 2],
    /// Somebody reads its output as it comes, and none of it may be cut before they have.
    pub paced: bool,
    /// The program is a runner, which stays to serve one call after another.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub runner: bool,
    /// Each attempt gets a token that acts for the job's account.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub with_access: bool,
    /// The program waits for a client, which gives it its input.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub input: Option<Input>,
    /// The signal that comes before its time limit, a preemption or its worker's end.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub forewarning: Option<Forewarning>,
    /// How long a stop waits before it kills, if not as long as the master's config says.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub grace_ms: Option<u64>,
}

impl Launch {
    /// The paths that it names, each with its option.
    pub(crate) fn paths(&self) -> impl Iterator<Item = (&'static str, &str)> {
        self.cwd.iter().map(|cwd| ("--cwd", cwd.as_str())).chain(self.output_files())
    }

    /// Those that output goes to.
    pub(crate) fn output_files(&self) -> impl Iterator<Item = (&'static str, &str)> {
        [("--stdout", &self.stdout), ("--stderr", &self.stderr)].into_iter().filter_map(|(option, to)| match to {
            Destination::File(path) => Some((option, path.as_str())),
            Destination::Kept | Destination::Discarded => None,
        })
    }
}

/// How a client's input reaches a task.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Input {
    /// On its standard input.
    Pipe,
    /// On a terminal, which also takes its output to that client.
    Terminal,
}

/// Where an output stream goes.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Destination {
    /// To the master's store.
    #[default]
    Kept,
    /// Nowhere.
    Discarded,
    /// To a path on the worker, which may hold placeholders.
    File(String),
}

/// Everything about a task that decides where it fits.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(default)]
pub struct Needs {
    /// Cores.
    pub cpus: Cpus,
    /// Bytes of memory; 0 books and enforces none.
    pub mem: u64,
    /// An attempt that runs out of memory is followed by one with twice as much, up to this many bytes.
    pub max_mem: Option<u64>,
    /// Whole GPUs, or a fraction of one.
    pub gpus: Milli,
    /// Selectors that must all hold.
    pub required: Vec<Selector>,
    /// Selectors to prefer, the weightiest first.
    pub preferred: Vec<Selector>,
    /// Licences, sorted.
    pub limits: Vec<String>,
    /// Installable state that the node must hold.
    pub provision: BTreeMap<String, String>,
    /// How long an attempt may run.
    pub time_limit_ms: Option<u64>,
    /// It is a gang, which takes those cores, memory and GPUs on each of this many nodes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub nodes: Option<u32>,
    /// A label that those nodes must all have, with one value.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub same: Option<String>,
    /// What its worker must be able to do.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub capabilities: Vec<Capability>,
}

impl Needs {
    /// How many nodes a task takes.
    pub fn node_count(&self) -> u32 {
        self.nodes.unwrap_or(1)
    }

    /// The bytes of memory for a task that has been given more so many times.
    pub fn mem_after(&self, raises: u8) -> u64 {
        self.mem.saturating_mul(1 << raises.min(63)).min(self.max_mem.unwrap_or(0).max(self.mem))
    }
}

/// How many cores a task takes.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "snake_case")]
pub enum Cpus {
    /// This many.
    Cores(Milli),
    /// Every core of the node.
    All,
    /// The node's cores per GPU, for each GPU that the task takes.
    PerGpu,
}

impl Default for Cpus {
    fn default() -> Self {
        Self::Cores(Milli::ONE)
    }
}

impl FromStr for Cpus {
    type Err = Failure;

    fn from_str(text: &str) -> Result<Self, Failure> {
        match text {
            "all" => Ok(Self::All),
            "per-gpu" => Ok(Self::PerGpu),
            _ => text
                .parse()
                .map(Self::Cores)
                .map_err(|failure| Failure::bad_input(format!("{failure}, nor `all` or `per-gpu`"))),
        }
    }
}

impl fmt::Display for Cpus {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Cores(cores) => cores.fmt(f),
            Self::All => f.write_str("all"),
            Self::PerGpu => f.write_str("per-gpu"),
        }
    }
}

/// Changes to a group, for attempts not yet started. What is `None` stays as it is.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[expect(missing_docs, reason = "each field replaces the one of that name in `Needs` or `GroupSpec`")]
pub struct Edit {
    pub cpus: Option<Cpus>,
    pub mem: Option<u64>,
    /// 0 removes the bound.
    pub max_mem: Option<u64>,
    pub gpus: Option<Milli>,
    pub required: Option<Vec<Selector>>,
    pub preferred: Option<Vec<Selector>>,
    #[serde(deserialize_with = "present", skip_serializing_if = "Option::is_none")]
    pub time_limit_ms: Option<Option<u64>>,
    #[serde(deserialize_with = "present", skip_serializing_if = "Option::is_none")]
    pub max_parallel: Option<Option<u32>>,
    #[serde(deserialize_with = "present", skip_serializing_if = "Option::is_none")]
    pub max_per_node: Option<Option<u32>>,
}

/// A null that is there lifts the setting, and so differs from a field that is left out.
fn present<'de, D: Deserializer<'de>, T: Deserialize<'de>>(deserializer: D) -> Result<Option<T>, D::Error> {
    T::deserialize(deserializer).map(Some)
}

impl Edit {
    /// The group with these changes made.
    pub(crate) fn applied_to(&self, group: &GroupSpec) -> GroupSpec {
        let (edit, mut group) = (self.clone(), group.clone());
        let needs = &mut group.needs;
        needs.cpus = edit.cpus.unwrap_or(needs.cpus);
        needs.mem = edit.mem.unwrap_or(needs.mem);
        needs.max_mem = edit
            .max_mem
            .or(needs.max_mem)
            .filter(|most| *most > 0 && (edit.max_mem.is_some() || (1..=*most).contains(&needs.mem)));
        needs.gpus = edit.gpus.unwrap_or(needs.gpus);
        needs.required = edit.required.unwrap_or(std::mem::take(&mut needs.required));
        needs.preferred = edit.preferred.unwrap_or(std::mem::take(&mut needs.preferred));
        needs.time_limit_ms = edit.time_limit_ms.unwrap_or(needs.time_limit_ms);
        group.max_parallel = edit.max_parallel.unwrap_or(group.max_parallel);
        group.max_per_node = edit.max_per_node.unwrap_or(group.max_per_node);
        group
    }
}
