//! The options of a group. They are both the flags of `allot submit` and the keys of a job file.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::Path,
    sync::Arc,
};

use serde::Deserialize;

use crate::{
    document::{command, optional_scalar, optional_whole, pairs, scalars, tables},
    failure::Failure,
    files::{Files, Sent},
    grid::{Axis, Grid, axes},
    ids::JobId,
    lines::Lines,
    placeholders::{self, Name},
    ranges::array_cap,
    refuse,
    rows::Rows,
    selector::{Selector, parse_label},
    signals::Forewarning,
    spec::{Column, Cpus, Destination, GroupSpec, Launch, Launchers, Needs, TaskSet, Upstream},
    text::excerpt,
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

impl GroupOptions {
    /// The group that these options describe. `find` says what a reference means.
    pub(crate) fn resolve(
        self,
        name: String,
        submitter: &dyn Submitter,
        find: &dyn Fn(&str) -> Result<Upstream, Failure>,
    ) -> Result<GroupSpec, Failure> {
        if self.locality_wait.is_some() && self.near_each.is_none() && !self.calls {
            refuse!("--locality-wait needs --near-each");
        }
        let array_cap = self.array.as_deref().map(array_cap).transpose()?.flatten();
        let find_all =
            |references: &[String]| references.iter().map(|reference| find(reference)).collect::<Result<_, _>>();
        let tasks = self.tasks(submitter)?;
        Ok(GroupSpec {
            name,
            launch: Arc::new(self.launch(&tasks, submitter)?),
            tasks,
            needs: self.needs()?,
            after: find_all(&self.after)?,
            after_each: find_all(&self.after_each)?,
            after_any: find_all(&self.after_any)?,
            after_failure: find_all(&self.after_failure)?,
            after_start: find_all(&self.after_start)?,
            either: self.either,
            near: self.near.as_deref().map(find).transpose()?,
            near_each: self.near_each.as_deref().map(find).transpose()?,
            locality_wait_ms: self.locality_wait.map(|wait| wait.ms),
            retries: self.retries.unwrap_or(0),
            max_failures: self.max_failures,
            max_parallel: self.max_parallel.into_iter().chain(array_cap).min(),
            max_per_node: self.max_per_node,
            launchers: self.launch.unwrap_or_default(),
        })
    }

    fn tasks(&self, submitter: &dyn Submitter) -> Result<TaskSet, Failure> {
        if self.chunk.is_some() && self.frames.is_none() {
            refuse!("--chunk needs --frames");
        }
        if self.null && self.each_line.is_none() && self.lines.is_none() {
            refuse!("-0 needs --each-line");
        }
        let ways = [&self.array, &self.frames, &self.each_line, &self.each_row, &self.csv].map(Option::is_some);
        if ways
            .iter()
            .chain(&[self.lines.is_some(), self.rows.is_some(), !self.grid.is_empty(), self.calls])
            .filter(|given| **given)
            .count()
            > 1
        {
            refuse!("give only one of --array, --frames, --each-line, --each-row and --grid");
        }
        if self.calls {
            return Ok(TaskSet::Calls(0));
        }
        if let Some(path) = &self.each_row {
            let name = if path == "-" { "standard input" } else { path };
            return Rows::parse(&submitter.read(path)?).map(TaskSet::Rows).map_err(|failure| failure.at(name));
        }
        if let Some(text) = &self.csv {
            return Rows::parse(text).map(TaskSet::Rows).map_err(|failure| failure.at("the table"));
        }
        if let Some(rows) = &self.rows {
            return Rows::of_tables(rows).map(TaskSet::Rows);
        }
        if !self.grid.is_empty() {
            return Ok(TaskSet::Grid(Grid(self.grid[..].into())));
        }
        let lines = match (&self.array, &self.frames, &self.each_line, &self.lines) {
            (Some(range), ..) => return Ok(TaskSet::Array(range.clone())),
            (_, Some(range), ..) => {
                return Ok(TaskSet::Frames { range: range.clone(), chunk: self.chunk.unwrap_or(1) });
            }
            (.., Some(path), _) if self.null => Lines::parse_items(&submitter.read(path)?)?,
            (.., Some(path), _) => Lines::parse(&submitter.read(path)?)?,
            (.., Some(lines)) if self.null && !lines.iter().any(|line| line.contains('\0')) => {
                Lines::parse_items(&lines.join("\0"))?
            }
            (.., Some(lines)) if lines.iter().any(|line| line.contains('\n')) => {
                refuse!("an item of `lines` holds a line break; if that is meant, set `null`")
            }
            (.., Some(lines)) => Lines::parse(&lines.join("\n"))?,
            _ => return Ok(TaskSet::Single),
        };
        if lines.count() == 0 {
            refuse!("the line list is empty, so there is nothing to run");
        }
        Ok(TaskSet::Lines(lines))
    }

    fn needs(&self) -> Result<Needs, Failure> {
        let mut limits = self.limit.clone();
        limits.sort();
        limits.dedup();
        Ok(Needs {
            cpus: self.cpus.unwrap_or_default(),
            mem: self.mem.map(booked_memory).transpose()?.unwrap_or(0),
            max_mem: self.max_mem.map(|size| size.bytes),
            gpus: self.gpus.unwrap_or_default(),
            required: self.required.clone(),
            preferred: self.prefer.clone(),
            limits,
            provision: self.provision.iter().map(|pair| parse_label(pair)).collect::<Result<_, _>>()?,
            time_limit_ms: self.time_limit.filter(|limit| *limit != Span::FOREVER).map(|limit| limit.ms),
            nodes: self.nodes,
            same: self.same.clone(),
            ..Needs::default()
        })
    }

    fn launch(&self, tasks: &TaskSet, submitter: &dyn Submitter) -> Result<Launch, Failure> {
        match (self.command.is_empty(), self.sleep) {
            (true, None) => {
                refuse!("there is nothing to run: give a program after `--` (`command` in a job file), or --sleep")
            }
            (false, Some(_)) => refuse!("give a program or --sleep, not both"),
            (true, _) if self.image.is_some() => refuse!("--image needs a program to run in it"),
            (true, _) if self.with_access => refuse!("--with-access needs a program that could use it"),
            (true, _) if self.files().is_some() => refuse!("--send, --fetch and --take need a program"),
            _ => {}
        }
        let here = submitter.cwd();
        let files = self.files();
        let cwd = match (&self.cwd, self.scratch || files.is_some()) {
            (Some(_), _) if files.is_some() => {
                refuse!("--send, --fetch and --take use a scratch folder; leave out --cwd")
            }
            (Some(_), true) => refuse!("give --cwd or --scratch, not both"),
            (None, true) => None,
            (None, false) => here.clone()?,
            (Some(folder), false) if self.is_absolute(folder, tasks)? => Some(folder.clone()),
            (Some(folder), false) => match here.clone()? {
                Some(here) => Some(Path::new(&here).join(folder).display().to_string()),
                None => refuse!("cwd must be an absolute path here, not `{folder}`"),
            },
        };
        let destination = |target: &Option<String>| match target.as_deref() {
            None => Ok(Destination::Kept),
            Some("none") => Ok(Destination::Discarded),
            Some(path) if cwd.is_none() && !path.starts_with("{line}") && !self.is_absolute(path, tasks)? => {
                refuse!(
                    "output in `{}` would be deleted with the scratch folder; give an absolute path, or a cwd",
                    excerpt(path)
                )
            }
            Some(path) => Ok::<_, Failure>(Destination::File(path.into())),
        };
        let (stdout, stderr) = (destination(&self.stdout)?, destination(&self.stderr)?);
        Ok(Launch {
            command: self.command.clone(),
            sleep_ms: self.sleep.map_or(0, |sleep| sleep.ms),
            cwd,
            files,
            env: self.environment(submitter)?,
            stdout,
            stderr,
            no_expand: self.no_expand || self.calls,
            runner: self.calls,
            literal_folder: here.ok().flatten().filter(|here| placeholders::find(here, None).next().is_some()),
            image: self.image.clone(),
            setup: self.setup.clone(),
            with_access: self.with_access || (self.nodes.is_some() && !self.command.is_empty()),
            forewarning: self.signal,
            grace_ms: self.grace.map(|grace| grace.ms),
            ..Launch::default()
        })
    }

    fn files(&self) -> Option<Box<Files>> {
        let (send, sent, fetch) = (self.send.clone(), self.sent.clone().unwrap_or_default(), self.fetch.clone());
        Some(Files { send, sent, fetch, take: self.take, landmark: None })
            .filter(|files| !files.is_empty())
            .map(Box::new)
    }

    /// Whether a path is absolute for each task, which its line or one of its values may decide.
    fn is_absolute(&self, path: &str, tasks: &TaskSet) -> Result<bool, Failure> {
        let first = placeholders::find(path, None).next().filter(|found| found.at.start == 0 && !self.no_expand);
        let values = match (first.as_ref().map(|found| found.name), tasks) {
            (Some(Name::Line), TaskSet::Lines(lines)) => Some(Box::new(lines.iter()) as Column),
            (Some(Name::Own(own)), _) => {
                tasks.columns().into_iter().find(|(name, _)| *name == own).map(|(_, values)| values)
            }
            _ => None,
        };
        let Some((first, values)) = first.zip(values) else { return Ok(path.starts_with('/')) };
        let kinds = BTreeSet::from_iter(values.map(|value| value.starts_with('/')));
        if kinds.len() > 1 {
            refuse!(
                "a path starts with {}, so its values must be all absolute paths or all relative ones",
                &path[first.at]
            );
        }
        Ok(kinds.contains(&true))
    }

    fn environment(&self, submitter: &dyn Submitter) -> Result<BTreeMap<String, String>, Failure> {
        let mut env = if self.env_all { submitter.environment()? } else { BTreeMap::new() };
        // These describe the submitter's access, devices, gang and cores, not the task's.
        let threads =
            env.get("ALLOT_CPUS").and_then(|cpus| cpus.parse::<f64>().ok()).map(|cpus| cpus.ceil().to_string());
        let of_gang = ["PET_", "HYDRA_", "OMPI_MCA_", "PRTE_MCA_", "GLOO_SOCKET_IFNAME"];
        let prefixes = [&["ALLOT_"][..], if env.contains_key("ALLOT_RANK") { &of_gang } else { &[] }].concat();
        env.retain(|key, value| {
            let is_given_count = key.ends_with("_NUM_THREADS") && Some(&*value) == threads.as_ref();
            !(is_given_count || key.ends_with("_VISIBLE_DEVICES") || prefixes.iter().any(|it| key.starts_with(it)))
        });
        for entry in &self.env {
            env.extend([variable(entry, |name| Ok(submitter.environment()?.remove(name)))?]);
        }
        Ok(env)
    }
}
