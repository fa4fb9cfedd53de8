//! The variables of a job: those that it takes from its submitter, and those that describe it.

use std::collections::BTreeMap;

use allot_client::surroundings::variables;
use allot_common::ids::JobId;
use serde::{Deserialize, Serialize};

use super::shape::spread;
use crate::{
    program::variable,
    syntax::{amounts::runs, hostlist, ids::number},
};

pub(crate) type Variables = BTreeMap<String, String>;

/// Numerical libraries would start a thread for each core of the node, since no task is bound to its own.
const THREAD_COUNTS: [&str; 3] = ["OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"];
/// Names those of them that were set for that reason, and not by the user.
const COUNTED: &str = "ALLOT_SLURM_THREADS";
/// The name of the file that a launcher gives as `BASH_ENV`, and the variable that then has the user's own.
pub(crate) const BASH_HOOK: &str = "slurm-bash-env";
pub(crate) const USERS_BASH_ENV: &str = "ALLOT_SLURM_BASH_ENV";

/// Whether a variable belongs to the place where a process runs, and so is never carried to another.
pub(crate) fn is_local(name: &str) -> bool {
    name.starts_with("ALLOT_") || name.ends_with("_VISIBLE_DEVICES")
}

/// The variables that an `--export` passes on. Slurm's own always pass.
pub(crate) fn exported(export: &str) -> Variables {
    let (mut own, counted) = (variables(), variable(COUNTED).unwrap_or_default());
    own.retain(|name, value| !is_local(name) && !counted.split(' ').any(|it| it == format!("{name}={value}")));
    if own.get("BASH_ENV").is_some_and(|path| path.ends_with(BASH_HOOK)) {
        own.remove("BASH_ENV");
        own.extend(variable(USERS_BASH_ENV).map(|path| ("BASH_ENV".into(), path)));
    }
    let mut quote = None;
    let separates = |letter: char| {
        quote = if quote == Some(letter) { None } else { quote.or("'\"".contains(letter).then_some(letter)) };
        letter == ',' && quote.is_none()
    };
    let items = Vec::from_iter(export.split(separates));
    let is_named = |name: &str| items.iter().any(|item| item.eq_ignore_ascii_case("all") || *item == name);
    own.retain(|name, _| name.starts_with("SLURM") || is_named(name));
    let pairs = items.iter().filter_map(|item| item.split_once('='));
    own.extend(pairs.map(|(name, value)| (name.into(), value.trim_matches(['\'', '"']).into())));
    own
}

pub(crate) fn set(variables: &mut Variables, names: &str, value: impl ToString) {
    variables.extend(names.split(' ').map(|name| (format!("SLURM_{name}"), value.to_string())));
}

/// Sets the thread counts that the user has not.
pub(crate) fn count_threads(variables: &mut Variables, cpus: u32) {
    let unset = Vec::from_iter(THREAD_COUNTS.into_iter().filter(|name| !variables.contains_key(*name)));
    variables.insert(COUNTED.into(), Vec::from_iter(unset.iter().map(|name| format!("{name}={cpus}"))).join(" "));
    variables.extend(unset.into_iter().map(|name| (name.into(), cpus.to_string())));
}

/// Sets the partition that a job has started in, and its memory if that was changed while it waited.
pub(crate) fn describe_booking(variables: &mut Variables, partition: Option<&str>, submitted_mem: u64, mem: u64) {
    // Where no node has a partition, the name that the job gave stands.
    partition.into_iter().for_each(|name| set(variables, "JOB_PARTITION", name));
    if mem != submitted_mem {
        variables.retain(|name, _| !name.starts_with("SLURM_MEM_PER_"));
        set(variables, "MEM_PER_NODE", mem >> 20);
    }
}

/// What a running job holds.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Allocation {
    pub(crate) job: JobId,
    pub(crate) index: Option<i64>,
    /// By rank.
    pub(crate) nodes: Vec<String>,
    /// On each of them.
    pub(crate) cpus: Vec<u32>,
    pub(crate) gpus: u32,
}

impl Allocation {
    pub(crate) fn number(&self) -> u64 {
        number(self.job, self.index)
    }

    /// Adds the variables that were not known at submission.
    pub(crate) fn describe(&self, variables: &mut Variables) {
        let count = |name: &str| variables.get(name).and_then(|text| text.parse::<u32>().ok()).filter(|it| *it > 0);
        let room =
            Vec::from_iter(self.cpus.iter().map(|cpus| (cpus / count("SLURM_CPUS_PER_TASK").unwrap_or(1)).max(1)));
        let tasks = count("SLURM_NTASKS").and_then(|tasks| spread(tasks, &vec![tasks; room.len()])).unwrap_or(room);
        set(variables, "JOB_ID JOBID", self.number());
        set(variables, "JOB_NODELIST NODELIST", hostlist::compress(&self.nodes));
        set(variables, "JOB_NUM_NODES NNODES", self.nodes.len());
        set(variables, "JOB_CPUS_PER_NODE", runs(self.cpus.iter().copied()));
        set(variables, "TASKS_PER_NODE", runs(tasks));
        if let Some(index) = self.index {
            set(variables, "ARRAY_JOB_ID", self.job);
            set(variables, "ARRAY_TASK_ID", index);
        }
    }
}
