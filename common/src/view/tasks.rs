//! Tasks and their attempts.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::{
    states::{Counts, Outcome, Phase, TaskState},
    units::Moment,
};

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
    /// How many of those that run have been told to end.
    #[serde(default)]
    pub stopping: u32,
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
    /// Where it ran; for a gang, where rank 0 did.
    pub node: String,
    /// All its nodes, by rank.
    #[serde(default)]
    pub nodes: Vec<String>,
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
