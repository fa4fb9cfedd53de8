//! The rules on tasks: every state has a cause, and nothing stays skipped without one.

use allot_common::{
    calls::CallId,
    ids::{AttemptId, NodeId},
    spec::Upstream,
    states::{Outcome, TaskState},
    wire::client::Steer,
};
use allot_core::record::Checkpoint;

use super::Audit;

const MAX_LOSSES: u32 = 5;

#[derive(Clone, Default)]
pub(super) struct TaskFacts {
    /// The number of its last attempt, and the outcomes of those that have ended.
    pub(super) started: u32,
    pub(super) outcomes: Vec<Outcome>,
    /// Which of those were false starts with another node left to try, and where.
    pub(super) moves: Vec<(usize, NodeId)>,
    /// How many of those came before it was last retried by hand.
    pub(super) written_off: usize,
    /// The calls whose results it takes.
    pub(super) parents: Vec<CallId>,
    /// How it has ended, by the last checkpoint.
    state: Option<TaskState>,
    /// Since when it has ended or is being cancelled.
    pub(super) halted_era: Option<u64>,
    /// The last era in which it counted as passed; the greatest if it does now.
    pub(super) passed_until: Option<u64>,
}

impl TaskFacts {
    /// Whether the attempts from the `first` on have used up its retries.
    pub(super) fn is_spent(&self, first: usize, retries: u32) -> bool {
        let count = |kind: fn(Outcome) -> bool| self.outcomes[first..].iter().filter(|it| kind(**it)).count() as u32;
        let free = self.moves.iter().filter(|(at, _)| *at >= first).count() as u32;
        count(Outcome::is_failure) - free > retries || count(|outcome| outcome == Outcome::Lost) >= MAX_LOSSES
    }
}

/// How a task has ended, whether it is being cancelled, and how many of its attempts are accounted for.
pub(super) fn read(checkpoint: &Checkpoint, group_id: usize, position: u32) -> (Option<TaskState>, bool, usize) {
    let (group, within) = (&checkpoint.groups[group_id], |start: u32, end: u32| (start..end).contains(&position));
    (
        group.ended.iter().find(|it| within(it.0, it.1)).map(|it| it.2),
        group.doomed.iter().any(|it| within(it.0, it.1)),
        group.heard.iter().find(|it| within(it.0, it.1)).map_or(0, |it| it.2 as usize),
    )
}

impl Audit {
    /// Checks one task's state in a checkpoint, and notes it.
    pub(super) fn follow_task(&mut self, id: AttemptId, checkpoint: &Checkpoint) {
        let (state, doomed, heard) = read(checkpoint, id.group as usize, id.position);
        let (era, job) = (self.era, &self.jobs[&id.job]);
        let (spec, group) = (&job.plan().groups[id.group as usize].spec, &job.tasks[id.group as usize]);
        let task = &group[id.position as usize];
        let gave_up =
            || Some(group.iter().filter(|it| it.is_spent(0, spec.retries)).count() as u32) >= spec.max_failures;
        let has_cause = match state {
            Some(TaskState::Succeeded) => task.outcomes.last() == Some(&Outcome::Succeeded),
            Some(TaskState::Failed) => task.is_spent(task.written_off, spec.retries),
            Some(TaskState::Waived) => job.was_asked(|steer| matches!(steer, Steer::Waive(_))),
            Some(TaskState::Cancelled) => {
                job.was_asked(|steer| matches!(steer, Steer::Cancel(_) | Steer::Withdraw(_)))
                    || checkpoint.closed && !job.plan().arrangements.detach
                    || (spec.max_failures.is_some() && gave_up())
            }
            Some(_) => !spec.after.is_empty() || !spec.after_each.is_empty() || !task.parents.is_empty(),
            None if doomed || task.halted_era.is_none() || task.state == Some(TaskState::Skipped) => true,
            None => job.was_asked(|steer| matches!(steer, Steer::Retry { .. })),
        };
        assert!(
            has_cause,
            "task {id} went from {:?} to {state:?} without cause, after {:?}",
            task.state, task.outcomes
        );
        assert!(state.is_none() || heard == task.started as usize, "task {id} is {state:?}, with an attempt open");
        let revived = task.state == Some(TaskState::Skipped) && state.is_none();
        self.count_many("skipped tasks revived", revived.into());

        let task = self.task(id);
        let pending = matches!(state, None | Some(TaskState::Skipped));
        let group = &checkpoint.groups[id.group as usize];
        let ranges = group.setback_ranges.iter().map(|(start, end, setbacks)| (*start..*end, setbacks));
        let mut setbacks = ranges.chain(group.setbacks.iter().map(|(at, setbacks)| (*at..at + 1, setbacks)));
        let setbacks = setbacks.find(|(range, _)| range.contains(&id.position));
        if pending && setbacks.is_none_or(|(_, it)| it.failures + it.losses == 0 && it.unable.is_empty()) {
            task.written_off = heard;
        }
        if matches!(state, Some(TaskState::Succeeded | TaskState::Waived)) {
            task.passed_until = Some(u64::MAX);
        } else if heard == task.outcomes.len() {
            task.passed_until = task.passed_until.map(|until| until.min(era));
        }
        task.halted_era = (state.is_some() || doomed).then(|| task.halted_era.unwrap_or(era));
        task.state = state;
    }

    /// The tasks that one waits for. A forgotten job holds nothing back.
    pub(super) fn dependencies(&self, id: AttemptId) -> impl Iterator<Item = &TaskFacts> {
        let own = &self.jobs[&id.job].plan().groups[id.group as usize];
        let whole = own.spec.after.iter().map(|upstream| (upstream, true));
        let own_tasks = &self.jobs[&id.job].tasks;
        let parents = own_tasks[id.group as usize][id.position as usize].parents.iter();
        let parents = parents.map(|parent| &own_tasks[parent.0 as usize][parent.1 as usize]);
        parents.chain(whole.chain(own.spec.after_each.iter().map(|upstream| (upstream, false))).flat_map(
            move |(upstream, whole)| {
                let (job, only) = match upstream {
                    Upstream::Group(group_id) => (&self.jobs[&id.job], Some(*group_id as usize)),
                    Upstream::Job(job) => (&self.jobs[job], None),
                };
                let groups = job.tasks.iter().zip(&job.plan().groups).enumerate();
                let groups =
                    groups.filter(move |(group_id, _)| !job.forgotten && only.is_none_or(|it| it == *group_id));
                let tasks = groups.flat_map(move |(_, (tasks, group))| {
                    let shares = move |at: u32| {
                        group.layout.frames(at).any(|it| own.layout.frames(id.position).any(|own| own == it))
                    };
                    tasks.iter().zip((0..).map(shares))
                });
                let whole = whole || job.plan().takes_calls() || tasks.clone().all(|(_, shares)| !shares);
                tasks.filter(move |(_, shares)| whole || *shares).map(|(task, _)| task)
            },
        ))
    }

    /// Everything has ended, and what stays skipped has a dependency that stays broken.
    pub(crate) fn check_end(&self) {
        assert!(self.runs_nothing(), "the master is idle while tasks run");
        assert_eq!(self.unfinished_jobs(), [], "the master is idle while jobs are unfinished");
        for (id, job) in self.jobs.iter().filter(|(_, job)| !job.forgotten) {
            let orphaned = job.plan().upstream_jobs().iter().any(|upstream| self.jobs[upstream].forgotten);
            let group_ids = job
                .tasks
                .iter()
                .zip(0..)
                .flat_map(|(tasks, group_id)| tasks.iter().zip(0..).zip(std::iter::repeat(group_id)));
            for ((_, position), group) in group_ids.filter(|((task, _), _)| task.state == Some(TaskState::Skipped)) {
                let task = AttemptId { job: *id, group, position, number: 0 };
                let broken = self.dependencies(task).any(|dependency| dependency.passed_until != Some(u64::MAX));
                assert!(broken || orphaned, "task {task} stays skipped, though all that it waits for has passed");
            }
        }
    }
}
