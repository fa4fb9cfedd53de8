//! The job that the options of `sbatch`, `salloc` or `srun` ask for.

use std::{collections::BTreeMap, sync::Arc};

use allot_client::{
    client::{Client, random_key},
    surroundings::current_folder,
};
use allot_common::{
    ids::JobId,
    layout::Layout,
    spec::{Arrangements, GroupSpec, JobSpec, Launch, Launchers, OWN_PROGRAM, TaskSet},
    units::Span,
    when::When,
};
use anyhow::{Context, Result, anyhow, bail};

use super::{
    dependency,
    environment::{Variables, set},
    placement, records,
    shape::Wishes,
};
use crate::{
    program::{self, CLUSTER, warn},
    syntax::{amounts, getopt::Given, ids::MAX_ARRAY_SIZE, times},
};

/// The command that makes a worker run the launcher.
pub(crate) fn launcher(role: &str, words: &[String]) -> Vec<String> {
    [OWN_PROGRAM, "slurm", "launch", role, "--"].map(String::from).into_iter().chain(words.iter().cloned()).collect()
}

/// The folder that a job or step runs in.
pub(crate) fn folder(given: &Given) -> Result<String> {
    let mut folder = current_folder().context("cannot tell the current folder")?;
    folder.extend(given.get("chdir"));
    folder
        .components()
        .collect::<std::path::PathBuf>()
        .into_os_string()
        .into_string()
        .map_err(|_| anyhow!("the current folder's path is not UTF-8"))
}

pub(crate) struct Request {
    /// It lacks its launch.
    pub(crate) spec: JobSpec,
    /// The `SLURM_` variables that are known before it runs.
    pub(crate) variables: Variables,
}

impl Request {
    pub(crate) async fn new(client: &mut Client, given: &Given, name: &str) -> Result<Self> {
        let (wishes, name) = (Wishes::read(given)?, given.get("job-name").unwrap_or(name));
        let time_limit_ms = given.read("time", times::limit)?.flatten().filter(|ms| *ms < Span::FOREVER.ms);
        let begin = given.read("begin", |text| times::moment(text, true))?;
        let nice = given.read("nice", |text| if text.is_empty() { Some(100) } else { text.parse::<i32>().ok() })?;
        let priority = given.read("priority", |text| text.parse::<i32>().ok())?;

        let chooses = ["partition", "constraint", "prefer", "nodelist", "nodefile"].iter().any(|name| given.has(name));
        let asks = chooses || wishes.is_flexible() || wishes.gpu_type.is_some();
        let nodes = if asks { records::nodes(client).await? } else { Vec::new() };
        let required = placement::required(given, wishes.gpu_type.as_deref(), &nodes)?;
        let candidates = Vec::from_iter(nodes.iter().filter(|node| required.iter().all(|it| it.matches(&node.labels))));
        let shape = wishes.shape(given, &candidates)?;

        let mut group = GroupSpec { name: "main".into(), needs: wishes.needs(&shape), ..GroupSpec::default() };
        if matches!(wishes.memory, Some(("mem-per-gpu", _))) && group.needs.gpus.0 == 0 {
            warn("the job has no GPUs, so --mem-per-gpu books no memory");
        }
        group.launchers = if shape.nodes > 1 { Launchers::First } else { Launchers::All };
        group.needs.preferred.extend(given.get("prefer").map(|text| placement::constraint(text, &nodes)).transpose()?);
        (group.needs.required, group.needs.limits, group.needs.time_limit_ms) =
            (required, licences(given)?, time_limit_ms);
        if let Some(text) = given.get("dependency") {
            dependency::apply(client, text, name, &mut group).await?;
        }

        let (mut variables, mut notes) = (Variables::new(), BTreeMap::new());
        if let Some(text) = given.get("array") {
            array(text, &mut group, &mut variables).ok_or_else(|| anyhow!("Invalid job array specification"))?;
        }
        let partition = given.get("partition").and_then(|names| names.split(',').next());
        let vars = &mut variables;
        set(vars, "CLUSTER_NAME", CLUSTER);
        set(vars, "JOB_NAME", name);
        set(vars, "JOB_PARTITION", partition.unwrap_or(placement::WHOLE));
        set(vars, "JOB_QOS", given.get("qos").unwrap_or("normal"));
        set(vars, "SUBMIT_DIR", folder(&Given::default())?);
        set(vars, "SUBMIT_HOST", program::host());
        shape.tasks.into_iter().for_each(|tasks| set(vars, "NTASKS NPROCS", tasks));
        if let Some((option, megabytes)) = wishes.memory {
            set(
                vars,
                &format!("MEM_PER_{}", option.strip_prefix("mem-per-").unwrap_or("node").to_uppercase()),
                megabytes,
            );
        }
        for option in [
            "cpus-per-task",
            "ntasks-per-node",
            "cpus-per-gpu",
            "gpus",
            "gpus-per-node",
            "gpus-per-task",
            "ntasks-per-gpu",
            "distribution",
        ] {
            given.get(option).into_iter().for_each(|value| set(vars, &option.replace('-', "_").to_uppercase(), value));
        }
        given.get("account").into_iter().for_each(|account| set(vars, "JOB_ACCOUNT", account));
        given.get("dependency").into_iter().for_each(|text| set(vars, "JOB_DEPENDENCY", text));
        given.get("overcommit").into_iter().for_each(|_| set(vars, "OVERCOMMIT", 1));

        for option in
            ["array", "comment", "constraint", "cpus-per-task", "dependency", "exclude", "nodelist", "qos", "wckey"]
        {
            notes.extend(given.get(option).map(|value| (option.into(), value.into())));
        }
        notes.extend(shape.tasks.map(|tasks| ("ntasks".into(), tasks.to_string())));
        notes.extend(
            [("via", program::name().into()), ("user", program::user()), ("folder", folder(given)?)]
                .map(|(name, text)| (name.into(), text)),
        );
        let begin = begin.filter(|ms| *ms > times::now_ms()).map(When::At);
        let spec = JobSpec {
            name: name.into(),
            account: given.get("account").filter(|name| !name.is_empty()).map(Into::into),
            priority: priority.unwrap_or(0).saturating_sub(nice.unwrap_or(0)),
            groups: vec![group],
            arrangements: Arrangements { hold: given.has("hold"), begin, notes, ..Arrangements::default() },
        };
        Ok(Self { spec, variables })
    }

    /// The bytes that it asks for on each node.
    pub(crate) fn mem(&self) -> u64 {
        self.spec.groups.iter().map(|group| group.needs.mem).sum()
    }

    /// The whole job. It runs in a scratch folder, which its launcher leaves for the user's.
    pub(crate) fn with_launch(mut self, given: &Given, launch: Launch) -> Result<JobSpec> {
        let mut forewarning = given.read("signal", amounts::forewarning)?;
        for group in &mut self.spec.groups {
            if let Some((warning, limit_ms)) = forewarning.as_mut().zip(group.needs.time_limit_ms) {
                // Slurm would send it at once. Half the limit lets the program get ready for it.
                warning.ahead.ms = if warning.ahead.ms < limit_ms { warning.ahead.ms } else { limit_ms / 2 };
            }
            group.launch = Arc::new(Launch { no_expand: true, with_access: true, forewarning, ..launch.clone() });
        }
        Ok(self.spec)
    }
}

/// Sends a job, however long the master is away. It is accepted at most once.
pub(crate) async fn submit(client: &mut Client, given: &Given, spec: JobSpec) -> Result<JobId> {
    let submitted = client.submit(spec, random_key()?).await?;
    submitted.warnings.iter().filter(|_| !given.has("quiet")).for_each(warn);
    Ok(submitted.job)
}

fn licences(given: &Given) -> Result<Vec<String>> {
    let mut names = Vec::new();
    for item in given.get("licenses").unwrap_or_default().split([',', ';']).filter(|item| !item.is_empty()) {
        match item.split_once([':', '*']).unwrap_or((item, "1")) {
            (name, "1") => names.push(name.to_string()),
            _ => bail!("Allot does not support a count other than 1 in --licenses"),
        }
    }
    names.sort();
    names.dedup();
    Ok(names)
}

fn array(text: &str, group: &mut GroupSpec, variables: &mut Variables) -> Option<()> {
    let (range, cap) = text.split_once('%').unwrap_or((text, "0"));
    let range = range.trim_matches(['[', ']']);
    group.max_parallel = Some(cap.parse().ok()?).filter(|cap| *cap > 0);
    group.tasks = TaskSet::Array(range.into());
    let layout = Layout::new(&group.tasks).ok()?;
    let (first, last) = layout.span(0..layout.count()).filter(|(first, last)| *first >= 0 && *last < MAX_ARRAY_SIZE)?;
    let step = range.split_once(':').and_then(|(_, step)| step.parse().ok());
    for (name, value) in [("MIN", first), ("MAX", last), ("COUNT", layout.count().into()), ("STEP", step.unwrap_or(1))]
    {
        set(variables, &format!("ARRAY_TASK_{name}"), value);
    }
    Some(())
}
