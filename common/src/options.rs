//! The options of a group. They are both the flags of `allot submit` and the keys of a job file.

use std::collections::BTreeMap;

use serde::Deserialize;

use crate::{
    document::{command, optional_scalar, optional_whole, pairs, scalars, tables},
    failure::Failure,
    files::Sent,
    grid::{Axis, axes},
    ids::JobId,
    refuse,
    selector::Selector,
    signals::Forewarning,
    spec::{Cpus, Launchers},
    units::{Milli, Size, Span},
};

/// What a submission takes from the place where it is made. The defaults suit a remote submitter,
/// who has no folder, environment or files here.
pub trait Submitter {
    /// The folder that tasks run in by default; without one they get a scratch folder.
    fn cwd(&self) -> Result<Option<String>, Failure> {
        Ok(None)
    }

    /// The variables that `--env K` and `--env-all` copy.
    fn environment(&self) -> Result<BTreeMap<String, String>, Failure> {
        refuse!("there is no environment to copy from here; give each variable as K=V")
    }

    /// The text of an `--each-line` or `--each-row` file.
    fn read(&self, _path: &str) -> Result<String, Failure> {
        refuse!("a file cannot be read from here; list the lines under `lines`, or the rows under `rows` or `csv`")
    }

    /// The job that `last` means.
    fn last_job(&self) -> Result<JobId, Failure> {
        refuse!("`last` cannot be used here; give the job's id")
    }
}

/// A submitter with no folder, environment or files.
pub struct Remote;

impl Submitter for Remote {}

/// The bytes that `--mem` books. A bare number is bytes, which people used to other schedulers do not expect.
pub fn booked_memory(Size { bytes }: Size) -> Result<u64, Failure> {
    if (1..1 << 20).contains(&bytes) {
        refuse!("mem is {bytes} bytes, too little for any program; give a unit, as in 4000M or 4G");
    }
    Ok(bytes)
}

/// The name and the value that an `--env` gives. `look_up` finds the value of a name that stands alone.
pub fn variable(
    entry: &str,
    look_up: impl Fn(&str) -> Result<Option<String>, Failure>,
) -> Result<(String, String), Failure> {
    if let Some((name, value)) = entry.split_once('=') {
        return Ok((name.into(), value.into()));
    }
    match look_up(entry)? {
        Some(value) => Ok((entry.into(), value)),
        None => refuse!("--env {entry}: no such variable is set here; write {entry}=VALUE"),
    }
}

/// One group, as people write it.
#[derive(Debug, Clone, Default, PartialEq, Deserialize, clap::Args)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(default, deny_unknown_fields)]
pub struct GroupOptions {
    /// The group's name, in a job file
    #[arg(skip)]
    #[serde(deserialize_with = "optional_scalar")]
    #[cfg_attr(feature = "openapi", schema(value_type = Option<crate::openapi::Scalar>))]
    pub name: Option<String>,

    /// A task per index: 1-100, 1,5,9-12, 0-100:5 (step), 1-100%4 (four at a time)
    #[arg(long, value_name = "RANGE", allow_hyphen_values = true, help_heading = "Tasks")]
    #[serde(deserialize_with = "optional_scalar")]
    #[cfg_attr(feature = "openapi", schema(value_type = Option<crate::openapi::Scalar>))]
    pub array: Option<String>,
    /// A task per frame: 1-100, 1-100x2 (step), 1-100y3 (all but every third), 1-100:8 (interleaved)
    #[arg(long, value_name = "RANGE", allow_hyphen_values = true, help_heading = "Tasks")]
    #[serde(deserialize_with = "optional_scalar")]
    #[cfg_attr(feature = "openapi", schema(value_type = Option<crate::openapi::Scalar>))]
    pub frames: Option<String>,
    /// Frames to a task
    #[arg(long, value_name = "N", help_heading = "Tasks")]
    #[serde(deserialize_with = "optional_whole")]
    pub chunk: Option<u32>,
    /// A task per non-empty line of a file, or of standard input with -
    #[arg(long, value_name = "FILE", help_heading = "Tasks")]
    pub each_line: Option<String>,
    /// The lines themselves, in a job file
    #[arg(skip)]
    pub lines: Option<Vec<String>>,
    /// A NUL byte ends each of those, as from find -print0, and they are kept as they are
    #[arg(long, short = '0', help_heading = "Tasks")]
    pub null: bool,
    /// A task per row of a CSV or TSV file, or of standard input with -; each {column} is replaced
    #[arg(long, value_name = "FILE", help_heading = "Tasks")]
    pub each_row: Option<String>,
    /// The rows themselves, in a job file
    #[arg(skip)]
    #[serde(deserialize_with = "tables")]
    #[cfg_attr(feature = "openapi", schema(value_type = Option<Vec<BTreeMap<String, crate::openapi::Scalar>>>))]
    pub rows: Option<Vec<BTreeMap<String, String>>>,
    /// Or the text of such a file
    #[arg(skip)]
    pub csv: Option<String>,
    /// A task per combination, as in --grid lr=0.1,0.01 --grid seed=1,2,3; each {name} is replaced
    #[arg(long, value_name = "NAME=A,B", help_heading = "Tasks")]
    #[serde(deserialize_with = "axes")]
    #[cfg_attr(feature = "openapi", schema(value_type = crate::openapi::Axes))]
    pub grid: Vec<Axis>,
    /// Run no program: hold the resources for this long
    #[arg(long, value_name = "DURATION", help_heading = "Tasks")]
    pub sleep: Option<Span>,
    /// In a job file: the tasks are calls, which are added later, and the program is their runner
    #[arg(skip)]
    pub calls: bool,

    /// Cores for each task: a number (default 1), all, or per-gpu
    #[arg(long, value_name = "N", help_heading = "Resources")]
    #[serde(deserialize_with = "optional_scalar")]
    #[cfg_attr(feature = "openapi", schema(value_type = Option<crate::openapi::Scalar>))]
    pub cpus: Option<Cpus>,
    /// Memory to book and enforce, such as 512M or 4GiB
    #[arg(long, value_name = "SIZE", help_heading = "Resources")]
    pub mem: Option<Size>,
    /// Run an attempt that is out of memory again with twice as much, up to this; it uses no retry
    #[arg(long, value_name = "SIZE", help_heading = "Resources")]
    pub max_mem: Option<Size>,
    /// Whole GPUs, or a fraction of one
    #[arg(long, value_name = "N", help_heading = "Resources")]
    #[cfg_attr(feature = "openapi", schema(value_type = Option<crate::openapi::Scalar>))]
    pub gpus: Option<Milli>,
    /// Make each task a gang, which takes those cores, memory and GPUs on each of this many nodes
    #[arg(long, value_name = "N", help_heading = "Resources")]
    #[serde(deserialize_with = "optional_whole")]
    pub nodes: Option<u32>,
    /// Keep a gang on nodes that have one value of this label, such as rack
    #[arg(long, value_name = "LABEL", help_heading = "Resources")]
    pub same: Option<String>,
    /// Which members of a gang run the program: all (default), or first, for which the others are held
    #[arg(long, value_name = "MEMBERS", hide_possible_values = true, help_heading = "Resources")]
    #[cfg_attr(feature = "openapi", schema(inline))]
    pub launch: Option<Launchers>,
    /// Run only on nodes with these labels, such as 'gpu_type in (a100, h100)'
    #[arg(long = "where", value_name = "SELECTOR", help_heading = "Resources")]
    #[serde(rename = "where", deserialize_with = "scalars")]
    #[cfg_attr(feature = "openapi", schema(value_type = crate::openapi::Scalars))]
    pub required: Vec<Selector>,
    /// Prefer nodes with these labels, without waiting for them
    #[arg(long, value_name = "SELECTOR", help_heading = "Resources")]
    #[serde(deserialize_with = "scalars")]
    #[cfg_attr(feature = "openapi", schema(value_type = crate::openapi::Scalars))]
    pub prefer: Vec<Selector>,
    /// Take one of this licence, from the master's config
    #[arg(long, value_name = "NAME", help_heading = "Resources")]
    #[serde(alias = "limits", deserialize_with = "scalars")]
    #[cfg_attr(feature = "openapi", schema(value_type = crate::openapi::Scalars))]
    pub limit: Vec<String>,
    /// Run at most this many tasks at once
    #[arg(long, value_name = "N", help_heading = "Resources")]
    #[serde(deserialize_with = "optional_whole")]
    pub max_parallel: Option<u32>,
    /// Run at most this many tasks at once on one node
    #[arg(long, value_name = "N", help_heading = "Resources")]
    #[serde(deserialize_with = "optional_whole")]
    pub max_per_node: Option<u32>,
    /// State that the node must hold, installed by --setup
    #[arg(long, value_name = "NAME=VALUE", help_heading = "Resources")]
    #[serde(deserialize_with = "pairs")]
    #[cfg_attr(feature = "openapi", schema(value_type = crate::openapi::Pairs))]
    pub provision: Vec<String>,
    /// The shell command that installs it, run once before a node's first such task
    #[arg(long, value_name = "COMMAND", help_heading = "Resources")]
    pub setup: Option<String>,

    /// Wait for this whole job to succeed
    #[arg(long, value_name = "JOB", help_heading = "Order and locality")]
    #[serde(deserialize_with = "scalars")]
    #[cfg_attr(feature = "openapi", schema(value_type = crate::openapi::Scalars))]
    pub after: Vec<String>,
    /// Task i waits for this job's task i
    #[arg(long, value_name = "JOB", help_heading = "Order and locality")]
    #[serde(deserialize_with = "scalars")]
    #[cfg_attr(feature = "openapi", schema(value_type = crate::openapi::Scalars))]
    pub after_each: Vec<String>,
    /// Wait until this job has ended, however it did
    #[arg(long, value_name = "JOB", help_heading = "Order and locality")]
    #[serde(deserialize_with = "scalars")]
    #[cfg_attr(feature = "openapi", schema(value_type = crate::openapi::Scalars))]
    pub after_any: Vec<String>,
    /// The same, and run only if it did not succeed
    #[arg(long, value_name = "JOB", help_heading = "Order and locality")]
    #[serde(deserialize_with = "scalars")]
    #[cfg_attr(feature = "openapi", schema(value_type = crate::openapi::Scalars))]
    pub after_failure: Vec<String>,
    /// Wait until every task of this job has started
    #[arg(long, value_name = "JOB", help_heading = "Order and locality")]
    #[serde(deserialize_with = "scalars")]
    #[cfg_attr(feature = "openapi", schema(value_type = crate::openapi::Scalars))]
    pub after_start: Vec<String>,
    /// Start as soon as any one of those holds
    #[arg(long, help_heading = "Order and locality")]
    pub either: bool,
    /// Prefer the nodes where this job ran
    #[arg(long, value_name = "JOB", help_heading = "Order and locality")]
    #[serde(deserialize_with = "optional_scalar")]
    #[cfg_attr(feature = "openapi", schema(value_type = Option<crate::openapi::Scalar>))]
    pub near: Option<String>,
    /// Task i goes to the node where this job's task i ran
    #[arg(long, value_name = "JOB", help_heading = "Order and locality")]
    #[serde(deserialize_with = "optional_scalar")]
    #[cfg_attr(feature = "openapi", schema(value_type = Option<crate::openapi::Scalar>))]
    pub near_each: Option<String>,
    /// How long a task waits for that node: a duration, or forever
    #[arg(long, value_name = "DURATION", help_heading = "Order and locality")]
    pub locality_wait: Option<Span>,

    /// Try a failed task again, up to this many times
    #[arg(long, value_name = "N", help_heading = "Failures")]
    #[serde(deserialize_with = "optional_whole")]
    pub retries: Option<u32>,
    /// Stop an attempt that runs longer than this, such as 90m or 01:30:00
    #[arg(long, value_name = "DURATION", help_heading = "Failures")]
    pub time_limit: Option<Span>,
    /// Send a signal this long before the time limit, such as USR1@60s; and before a preemption or a worker's end
    #[arg(long, value_name = "SIGNAL[@DURATION]", help_heading = "Failures")]
    #[serde(deserialize_with = "optional_scalar")]
    #[cfg_attr(feature = "openapi", schema(value_type = Option<crate::openapi::Scalar>))]
    pub signal: Option<Forewarning>,
    /// How long a stop waits before it kills [default: the config's grace]
    #[arg(long, value_name = "DURATION", help_heading = "Failures")]
    pub grace: Option<Span>,
    /// This many failed tasks cancel the unstarted ones
    #[arg(long, value_name = "N", help_heading = "Failures")]
    #[serde(deserialize_with = "optional_whole")]
    pub max_failures: Option<u32>,

    /// Put this file or folder into each task's scratch folder; it may hold placeholders
    #[arg(long, value_name = "PATH", help_heading = "Files")]
    #[serde(deserialize_with = "scalars")]
    #[cfg_attr(feature = "openapi", schema(value_type = crate::openapi::Scalars))]
    pub send: Vec<String>,
    /// What a program has uploaded for those, in a job file
    #[arg(skip)]
    pub sent: Option<Sent>,
    /// Keep what a task wrote there under these names, such as 'out/*.png', for `allot fetch`
    #[arg(long, value_name = "GLOB", help_heading = "Files")]
    #[serde(deserialize_with = "scalars")]
    #[cfg_attr(feature = "openapi", schema(value_type = crate::openapi::Scalars))]
    pub fetch: Vec<String>,
    /// Give each task the fetched files of what it waits for with --after or --after-each
    #[arg(long, help_heading = "Files")]
    pub take: bool,

    /// Run in this folder, which may hold placeholders [default: the current one]
    #[arg(long, value_name = "DIR", help_heading = "Folder, environment and output")]
    pub cwd: Option<String>,
    /// Run in a fresh folder, removed afterwards
    #[arg(long, help_heading = "Folder, environment and output")]
    pub scratch: bool,
    /// Run in a container of this image, such as python:3.12 or ./tool.sif, with Podman or Apptainer
    #[arg(long, value_name = "REF", help_heading = "Folder, environment and output")]
    pub image: Option<String>,
    /// Set a variable; a name alone copies its value from here
    #[arg(long, value_name = "K[=V]", help_heading = "Folder, environment and output")]
    #[serde(deserialize_with = "pairs")]
    #[cfg_attr(feature = "openapi", schema(value_type = crate::openapi::Pairs))]
    pub env: Vec<String>,
    /// Copy every variable from here
    #[arg(long, help_heading = "Folder, environment and output")]
    pub env_all: bool,
    /// none, or a path on the worker, with placeholders [default: kept by the master]
    #[arg(long, value_name = "TARGET", help_heading = "Folder, environment and output")]
    pub stdout: Option<String>,
    /// The same for standard error
    #[arg(long, value_name = "TARGET", help_heading = "Folder, environment and output")]
    pub stderr: Option<String>,
    /// Leave placeholders as they are
    #[arg(long, help_heading = "Folder, environment and output")]
    pub no_expand: bool,
    /// Let each task run allot for the job's account, until its attempt ends
    #[arg(long, help_heading = "Folder, environment and output")]
    pub with_access: bool,

    /// The program and its arguments, passed as given, with no shell. Placeholders: {job}, {task},
    /// {attempt}, {line}, {first}, {last}, {frames}, columns and grid names; numbers pad as in {task:04}
    #[arg(value_name = "PROGRAM", last = true)]
    #[serde(deserialize_with = "command")]
    #[cfg_attr(feature = "openapi", schema(value_type = Vec<crate::openapi::Scalar>))]
    pub command: Vec<String>,
}
