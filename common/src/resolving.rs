//! How a group's options become its specification.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::Path,
    sync::Arc,
};

use crate::{
    failure::Failure,
    files::Files,
    grid::Grid,
    lines::Lines,
    options::{GroupOptions, Submitter, booked_memory, variable},
    placeholders::{self, Name},
    ranges::array_cap,
    refuse,
    rows::Rows,
    selector::parse_label,
    spec::{Column, Destination, GroupSpec, Launch, Needs, TaskSet, Upstream},
    text::excerpt,
    units::Span,
};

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
