//! Jobs as Slurm sees them: a record for each task that has started, and one for those of an array that have not.

use std::collections::BTreeMap;

use allot_client::client::{Client, pick};
use allot_common::{
    failure::{Failure, FailureKind},
    ids::JobId,
    plan::Selection,
    spec::{Cpus, Needs},
    states::{JobState, Outcome, Phase, Reason, TaskState},
    view::{ArrangementsView, AttemptView, GroupView, JobView, NodeView},
    wire::client::{JobFilter, Request, Response, TaskFilter},
};
use anyhow::Result;

use super::{environment::Allocation, placement};
use crate::syntax::{
    amounts::size,
    hostlist,
    ids::{self, Target},
    times::now_ms,
};

pub(crate) const UNFINISHED: [JobState; 3] = [JobState::Waiting, JobState::Running, JobState::Paused];

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum State {
    Completing,
    Pending,
    Running,
    Completed,
    Failed,
    Cancelled,
    Timeout,
    OutOfMemory,
    NodeFail,
}

/// In the order of [`State`], and then those that no job has here.
const STATES: [(&str, &str); 19] = [
    ("COMPLETING", "CG"),
    ("PENDING", "PD"),
    ("RUNNING", "R"),
    ("COMPLETED", "CD"),
    ("FAILED", "F"),
    ("CANCELLED", "CA"),
    ("TIMEOUT", "TO"),
    ("OUT_OF_MEMORY", "OOM"),
    ("NODE_FAIL", "NF"),
    ("SUSPENDED", "S"),
    ("CONFIGURING", "CF"),
    ("PREEMPTED", "PR"),
    ("BOOT_FAIL", "BF"),
    ("DEADLINE", "DL"),
    ("REQUEUED", "RQ"),
    ("RESIZING", "RS"),
    ("REVOKED", "RV"),
    ("STOPPED", "ST"),
    ("SPECIAL_EXIT", "SE"),
];

impl State {
    pub(crate) fn name(self) -> &'static str {
        STATES[self as usize].0
    }

    pub(crate) fn code(self) -> &'static str {
        STATES[self as usize].1
    }

    pub(crate) fn has_ended(self) -> bool {
        self > Self::Running
    }

    /// The names of the states that some names, codes or `all` mean.
    pub(crate) fn named(words: &[&str]) -> Result<Vec<&'static str>> {
        let mut names = Vec::new();
        for word in words.iter().map(|word| word.to_uppercase()) {
            let before = names.len();
            names.extend(STATES.iter().filter(|(name, code)| [*name, *code, "ALL"].contains(&&*word)).map(|it| it.0));
            anyhow::ensure!(names.len() > before, "Invalid job state specified: {word}");
        }
        Ok(names)
    }
}

/// Asks until the master answers. What is not there, or not for this token to see, is none.
async fn answer(client: &mut Client, request: Request) -> Result<Vec<Response>, Failure> {
    match client.patiently(async |client| client.list(&request, |response| Some(vec![response])).await).await {
        Err(failure) if failure.kind == FailureKind::NotFound => Ok(Vec::new()),
        other => other,
    }
}

pub(crate) async fn list<T>(
    client: &mut Client,
    request: Request,
    pick: impl Fn(Response) -> Option<Vec<T>>,
) -> Result<Vec<T>> {
    Ok(answer(client, request).await?.into_iter().filter_map(pick).flatten().collect())
}

pub(crate) async fn nodes(client: &mut Client) -> Result<Vec<NodeView>> {
    list(client, Request::Nodes, pick!(Nodes)).await
}

/// The jobs that match a filter and a test, oldest first.
pub(crate) async fn jobs(client: &mut Client, filter: JobFilter, keep: impl Fn(&JobView) -> bool) -> Result<Vec<Job>> {
    let mut jobs = Vec::new();
    for view in list(client, Request::Jobs(filter), pick!(Jobs)).await?.into_iter().rev().filter(keep) {
        jobs.extend(Job::fetch(client, view.id).await?);
    }
    Ok(jobs)
}

/// Those of some targets' jobs that exist, each once and with the elements that are meant.
pub(crate) async fn named(client: &mut Client, targets: &[Target]) -> Result<Vec<(Job, Option<String>)>> {
    let (mut ranges, mut jobs) = (BTreeMap::<_, Vec<_>>::new(), Vec::new());
    targets.iter().for_each(|target| ranges.entry(target.job).or_default().push(target.elements.clone()));
    for (id, ranges) in ranges {
        let elements = ranges.into_iter().collect::<Option<Vec<_>>>().map(|ranges| ranges.join(","));
        jobs.extend(Job::fetch(client, id).await?.map(|job| (job, elements)));
    }
    Ok(jobs)
}

pub(crate) struct Job {
    pub(crate) view: JobView,
    /// Empty for a job of another account.
    pub(crate) groups: Vec<GroupView>,
    pub(crate) arrangements: ArrangementsView,
}

/// Which records to make.
#[derive(Clone)]
pub(crate) struct Wanted {
    pub(crate) elements: Option<String>,
    pub(crate) ended: bool,
    /// One for each element that has not started, too.
    pub(crate) unfolded: bool,
    /// Ask the master why they wait, which costs it a pass.
    pub(crate) reasons: bool,
}

impl Wanted {
    pub(crate) const ALL: Self = Self { elements: None, ended: true, unfolded: false, reasons: false };
}

/// Which tasks of its job a record is about.
#[derive(Clone, PartialEq)]
pub(crate) enum Part {
    Whole,
    Element(i64),
    Folded(String),
}

#[derive(Clone)]
pub(crate) struct Record<'a> {
    pub(crate) job: &'a Job,
    pub(crate) group: Option<&'a GroupView>,
    pub(crate) part: Part,
    pub(crate) state: State,
    pub(crate) reason: &'static str,
    /// The one that runs, or with which it ended.
    pub(crate) attempt: Option<AttemptView>,
    pub(crate) restarts: usize,
}

impl Job {
    pub(crate) async fn fetch(client: &mut Client, id: JobId) -> Result<Option<Self>> {
        let (mut view, mut groups, mut arrangements) = (None, Vec::new(), ArrangementsView::default());
        for response in answer(client, Request::Job(id)).await? {
            match response {
                Response::Job(found) => view = Some(found),
                Response::Groups(page) => groups.extend(page),
                Response::Arrangements(found) => arrangements = found,
                _ => {}
            }
        }
        Ok(view.map(|view| Self { view, groups, arrangements }))
    }

    pub(crate) fn note(&self, name: &str) -> Option<&str> {
        self.arrangements.notes.get(name).map(String::as_str)
    }

    /// The submitter's login, or for a job that no Slurm command made, its token.
    pub(crate) fn user(&self) -> &str {
        self.note("user").unwrap_or(&self.view.submitted_by)
    }

    pub(crate) fn is_array(&self) -> bool {
        self.note("array").is_some() || self.view.tasks.total() > 1
    }

    fn summary(&self) -> Record<'_> {
        let state = match self.view.state {
            JobState::Succeeded => State::Completed,
            JobState::Failed => State::Failed,
            JobState::Cancelled => State::Cancelled,
            _ if self.view.tasks.running > 0 => State::Running,
            _ => State::Pending,
        };
        Record { job: self, group: None, part: Part::Whole, state, reason: "None", attempt: None, restarts: 0 }
    }

    pub(crate) async fn records(&self, client: &mut Client, wanted: &Wanted) -> Result<Vec<Record<'_>>> {
        if self.groups.is_empty() {
            return Ok(vec![self.summary()]);
        }
        let (id, selection) = (self.view.id, Selection { group: None, tasks: wanted.elements.clone() });
        let folds = self.is_array() && !wanted.unfolded;
        let waits = |state: &TaskState| matches!(state, TaskState::Blocked | TaskState::Waiting);
        let is_listed =
            |state: &TaskState| if waits(state) { !folds } else { wanted.ended || *state == TaskState::Running };
        let states = TaskState::ALL.iter().copied().filter(is_listed).collect();
        let group = |name: &str| self.groups.iter().find(|group| group.name == name);
        // Tasks go from waiting to running, so one that moves meanwhile is seen twice rather than not at all.
        let mut records = Vec::new();
        if folds {
            let request = Request::Ranges(id, selection.clone(), vec![TaskState::Blocked, TaskState::Waiting]);
            for range in list(client, request, pick!(Ranges)).await? {
                let part = Part::Folded(range.tasks);
                records.push(Record { group: group(&range.group), part, state: State::Pending, ..self.summary() });
            }
        }
        let filter = TaskFilter { selection, states, ..TaskFilter::default() };
        for mut task in list(client, Request::Tasks(id, filter), pick!(Tasks)).await? {
            let attempt = task.attempts.pop_if(|_| !waits(&task.state) && task.state != TaskState::Skipped);
            let state = match (task.state, attempt.as_ref().and_then(|it| it.outcome)) {
                (TaskState::Blocked | TaskState::Waiting, _) => State::Pending,
                (TaskState::Running, _) if attempt.as_ref().is_some_and(|it| it.phase == Some(Phase::Stopping)) => {
                    State::Completing
                }
                (TaskState::Running, _) => State::Running,
                (TaskState::Succeeded, _) => State::Completed,
                (TaskState::Cancelled | TaskState::Skipped, _) => State::Cancelled,
                (_, Some(Outcome::TimedOut)) => State::Timeout,
                (_, Some(Outcome::OutOfMemory)) => State::OutOfMemory,
                (_, Some(Outcome::Lost)) => State::NodeFail,
                _ => State::Failed,
            };
            let reason = match state {
                _ if task.state == TaskState::Skipped => "DependencyNeverSatisfied",
                State::Failed => "NonZeroExitCode",
                State::Timeout => "TimeLimit",
                State::OutOfMemory => "OutOfMemory",
                _ => "None",
            };
            let part = if self.is_array() { Part::Element(task.index) } else { Part::Whole };
            let restarts = task.attempts.iter().filter(|it| it.outcome != Some(Outcome::NotStarted)).count();
            records.push(Record { job: self, group: group(&task.group), part, state, reason, attempt, restarts });
        }
        if records.iter().any(|record| record.state == State::Pending) {
            let reason = self.why_pending(client, wanted.reasons).await?;
            records
                .iter_mut()
                .filter(|record| record.state == State::Pending)
                .for_each(|record| record.reason = reason);
        }
        Ok(records)
    }

    async fn why_pending(&self, client: &mut Client, asks: bool) -> Result<&'static str> {
        let reason = match self.view.tasks.waiting {
            _ if self.view.state == JobState::Paused => Some(Reason::Paused),
            _ if self.arrangements.begin_at.is_some_and(|at| at.ms > now_ms()) => Some(Reason::Begin),
            0 if self.view.tasks.blocked > 0 => Some(Reason::Dependency),
            _ if asks => list(client, Request::Why(self.view.id), pick!(Why)).await?.first().map(|why| why.reason),
            _ => Some(Reason::Reserved),
        };
        Ok(match reason {
            None => "None",
            Some(Reason::Paused) => "JobHeldUser",
            Some(Reason::Begin) => "BeginTime",
            Some(Reason::Dependency) => "Dependency",
            Some(Reason::Skipped) => "DependencyNeverSatisfied",
            Some(Reason::Reserved) => "Priority",
            Some(Reason::NoNodeMatches) => "BadConstraints",
            Some(Reason::TooBig) => "PartitionConfig",
            Some(Reason::Quota) => "AssocGrpCPUMinutesLimit",
            Some(Reason::MaxParallel) if self.is_array() => "JobArrayTaskLimit",
            Some(Reason::MaxParallel) => "AssocMaxJobsLimit",
            Some(Reason::Limit) => "Licenses",
            Some(Reason::Unavailable | Reason::Lifetime | Reason::NeedsNewerWorker) => "ReqNodeNotAvail",
            Some(_) => "Resources",
        })
    }
}

impl Record<'_> {
    pub(crate) fn index(&self) -> Option<i64> {
        if let Part::Element(index) = self.part { Some(index) } else { None }
    }

    /// `3`, or `4-9%2` for the elements that wait.
    pub(crate) fn indices(&self) -> Option<String> {
        let cap = self.job.note("array").and_then(|text| text.find('%').map(|at| &text[at..]));
        match &self.part {
            Part::Whole => None,
            Part::Element(index) => Some(index.to_string()),
            Part::Folded(range) => Some(format!("{range}{}", cap.unwrap_or_default())),
        }
    }

    pub(crate) fn id(&self) -> String {
        match (&self.part, self.indices()) {
            (Part::Folded(_), Some(range)) => format!("{}_[{range}]", self.job.view.id),
            (_, Some(index)) => format!("{}_{index}", self.job.view.id),
            (_, None) => self.job.view.id.to_string(),
        }
    }

    pub(crate) fn number(&self) -> u64 {
        ids::number(self.job.view.id, self.index())
    }

    /// Its tasks, for a command.
    pub(crate) fn selection(&self) -> Selection {
        let tasks = if let Part::Folded(range) = &self.part { Some(range.clone()) } else { self.indices() };
        Selection { group: self.group.map(|group| group.name.clone()), tasks }
    }

    pub(crate) fn needs(&self) -> Needs {
        self.group.map(|group| group.needs.clone()).unwrap_or_default()
    }

    pub(crate) fn nodes(&self) -> &[String] {
        match &self.attempt {
            Some(attempt) if attempt.nodes.is_empty() => std::slice::from_ref(&attempt.node),
            Some(attempt) => &attempt.nodes,
            None => &[],
        }
    }

    pub(crate) fn node_list(&self) -> String {
        hostlist::compress(self.nodes())
    }

    pub(crate) fn partition(&self, cluster: &[NodeView]) -> String {
        let node = cluster.iter().find(|node| self.nodes().first() == Some(&node.name));
        let own = node.and_then(|node| node.labels.get("partition").cloned());
        own.or_else(|| placement::partition_in(&self.needs().required)).unwrap_or(placement::WHOLE.into())
    }

    /// What it holds, or would hold. A whole node counts as one core until it is known.
    pub(crate) fn allocation(&self, cluster: &[NodeView]) -> Allocation {
        let needs = self.needs();
        let cpus = |rank: usize| {
            let node = cluster.iter().find(|node| self.nodes().get(rank) == Some(&node.name));
            let milli = match (needs.cpus, node) {
                (Cpus::Cores(cores), _) => cores.0,
                (Cpus::All, Some(node)) => node.cpus.0,
                (Cpus::PerGpu, Some(node)) => node.cpus.0 * needs.gpus.0 / node.gpus.0.max(1),
                (_, None) => 1,
            };
            milli.div_ceil(1000) as u32
        };
        let cpus = (0..needs.node_count() as usize).map(cpus).collect();
        let (nodes, gpus) = (self.nodes().into(), needs.gpus.0.div_ceil(1000) as u32);
        Allocation { job: self.job.view.id, index: self.index(), nodes, cpus, gpus }
    }

    pub(crate) fn cpus(&self, cluster: &[NodeView]) -> u64 {
        self.allocation(cluster).cpus.into_iter().map(u64::from).sum()
    }

    /// As in `cpu=6,mem=200M,node=2`.
    pub(crate) fn resources(&self, cluster: &[NodeView]) -> String {
        let (needs, mut text) = (self.needs(), format!("cpu={}", self.cpus(cluster)));
        let nodes = u64::from(needs.node_count());
        text.extend((needs.gpus.0 > 0).then(|| format!(",gres/gpu={}", needs.gpus.0.div_ceil(1000) * nodes)));
        text.extend((needs.mem > 0).then(|| format!(",mem={}", size(needs.mem.saturating_mul(nodes), None))));
        format!("{text},node={nodes}")
    }

    pub(crate) fn start_ms(&self) -> Option<u64> {
        self.attempt.as_ref().map(|attempt| attempt.started_at.ms)
    }

    pub(crate) fn end_ms(&self) -> Option<u64> {
        let own = self.attempt.as_ref().and_then(|attempt| attempt.ended_at);
        own.or(self.job.view.finished_at).filter(|_| self.state.has_ended()).map(|at| at.ms)
    }

    /// Its end, or when its time limit will be that.
    pub(crate) fn expected_end_ms(&self) -> Option<u64> {
        self.end_ms().or(self.start_ms().zip(self.needs().time_limit_ms).map(|(start, limit)| start + limit))
    }

    pub(crate) fn seconds(&self) -> u64 {
        self.start_ms().map_or(0, |start| (self.end_ms().unwrap_or_else(now_ms) / 1000).saturating_sub(start / 1000))
    }

    pub(crate) fn limit_seconds(&self) -> Option<u64> {
        self.needs().time_limit_ms.map(|ms| ms / 1000)
    }

    /// The exit code and the signal of its program.
    pub(crate) fn exit(&self) -> (i32, i32) {
        match &self.attempt {
            _ if self.state == State::OutOfMemory => (0, 125),
            Some(AttemptView { outcome: Some(Outcome::NotStarted), .. }) => (1, 0),
            Some(attempt) => (attempt.exit_code.unwrap_or(0), attempt.signal.unwrap_or(0)),
            None => (0, 0),
        }
    }

    pub(crate) fn exit_text(&self) -> String {
        format!("{}:{}", self.exit().0, self.exit().1)
    }

    /// A note of its job, or a text in place of it.
    pub(crate) fn note_or(&self, name: &str, otherwise: &str) -> String {
        self.job.note(name).unwrap_or(otherwise).into()
    }
}
