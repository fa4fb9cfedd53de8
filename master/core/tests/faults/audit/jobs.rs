//! The rules on jobs: what was acknowledged is committed and stays so.

use std::sync::Arc;

use allot_common::{
    calls::{CallId, NewCall},
    ids::{AttemptId, JobId},
    plan::{Plan, Selection},
    states::TaskState,
    wire::client::Steer,
};
use allot_core::record::{Checkpoint, NewJob, Summary};

use super::{
    Audit,
    tasks::{TaskFacts, read},
};

pub(super) struct JobFacts {
    /// Each version, and the era in which it came.
    pub(super) plans: Vec<(u64, Arc<Plan>)>,
    checkpoints: Vec<Checkpoint>,
    /// What users have asked for, whether or not it arrived.
    asked: Vec<Steer>,
    pub(super) tasks: Vec<Vec<TaskFacts>>,
    pub(super) paused_era: Option<u64>,
    pub(super) forgotten: bool,
}

/// How many checkpoints, plans and tasks in each group a job had when a request was sent.
#[derive(Debug, Default)]
pub(crate) struct Mark(usize, usize, Vec<usize>);

impl JobFacts {
    pub(super) fn plan(&self) -> &Plan {
        &self.plans[self.plans.len() - 1].1
    }

    fn is_finished(&self) -> bool {
        self.checkpoints.last().is_some_and(|checkpoint| checkpoint.finished_ms.is_some())
    }

    pub(super) fn was_asked(&self, kind: impl Fn(&Steer) -> bool) -> bool {
        self.asked.iter().any(kind)
    }

    fn selected(&self, selection: &Selection) -> Vec<(usize, u32)> {
        let groups = self.plan().select(selection).unwrap_or_default().into_iter();
        groups.flat_map(|(group_id, set)| set.into_iter().flatten().map(move |at| (group_id as usize, at))).collect()
    }
}

impl Audit {
    pub(super) fn job(&mut self, id: JobId) -> &mut JobFacts {
        self.jobs.get_mut(&id).unwrap_or_else(|| panic!("job {id} is not committed"))
    }

    pub(super) fn task(&mut self, id: AttemptId) -> &mut TaskFacts {
        &mut self.job(id.job).tasks[id.group as usize][id.position as usize]
    }

    pub(crate) fn known_jobs(&self) -> Vec<JobId> {
        self.jobs_where(|_| true)
    }

    pub(crate) fn unfinished_jobs(&self) -> Vec<JobId> {
        self.jobs_where(|job| !job.is_finished())
    }

    pub(crate) fn paused_jobs(&self) -> Vec<JobId> {
        self.jobs_where(|job| job.paused_era.is_some())
    }

    pub(crate) fn plan(&self, id: JobId) -> &Plan {
        self.jobs[&id].plan()
    }

    fn jobs_where(&self, wanted: impl Fn(&JobFacts) -> bool) -> Vec<JobId> {
        self.jobs.iter().filter(|(_, job)| !job.forgotten && wanted(job)).map(|(id, _)| *id).collect()
    }

    pub(super) fn on_job(&mut self, new: &NewJob) {
        assert!(self.jobs.keys().all(|id| *id < new.id), "job id {} was given before", new.id);
        let plan = &new.submission.plan;
        let tasks = plan.groups.iter().map(|group| vec![TaskFacts::default(); group.layout.count() as usize]).collect();
        let (plans, checkpoints, asked) = (vec![(0, plan.clone())], Vec::new(), Vec::new());
        self.jobs.insert(new.id, JobFacts { plans, checkpoints, asked, tasks, paused_era: None, forgotten: false });
    }

    pub(super) fn on_replan(&mut self, id: JobId, plan: &Arc<Plan>) {
        self.count("edits");
        let era = self.era;
        let job = self.job(id);
        job.tasks.resize(plan.groups.len(), Vec::new());
        job.plans.push((era, plan.clone()));
    }

    pub(super) fn on_calls(&mut self, id: JobId, calls: &[NewCall]) {
        self.count_many("calls", calls.len());
        let job = self.job(id);
        assert!(job.checkpoints.iter().all(|it| !it.closed), "job {id} took calls after it was closed");
        for call in calls {
            let (CallId(group_id, index), plan) = (call.id, &mut job.plans.last_mut().expect("it has a plan").1);
            let (group, tasks) =
                (&mut Arc::make_mut(plan).groups[group_id as usize], &mut job.tasks[group_id as usize]);
            assert_eq!(tasks.len(), index as usize, "call {:?} of job {id} is out of order", call.id);
            tasks.push(TaskFacts::default());
            tasks[index as usize].parents = call.parents().collect();
            *group = Arc::new(group.with_calls(index + 1).expect("calls can be laid out"));
        }
    }

    pub(crate) fn on_extended(&mut self, id: JobId, calls: &[CallId]) {
        let tasks = &self.job(id).tasks;
        let is_stored = |call: &CallId| tasks.get(call.0 as usize).is_some_and(|it| it.len() > call.1 as usize);
        assert!(calls.iter().all(is_stored), "calls of job {id} were acknowledged before their commit");
    }

    pub(super) fn on_forget(&mut self, id: JobId) {
        self.count("jobs forgotten");
        let refers = |job: &&JobId| **job == id || self.jobs[job].plan().upstream_jobs().contains(&id);
        let unfinished = self.unfinished_jobs();
        let needy = unfinished.iter().find(refers).filter(|_| !self.jobs[&id].forgotten);
        assert!(needy.is_none(), "job {id} was forgotten while job {needy:?} needs it");
        self.job(id).forgotten = true;
    }

    pub(super) fn on_checkpoint(&mut self, id: JobId, checkpoint: &Checkpoint, summary: &Summary) {
        let (era, finished, job) = (self.era, checkpoint.finished_ms.is_some(), self.job(id));
        let is_open = job.plan().takes_calls() && !checkpoint.closed;
        assert_eq!(finished, summary.counts.unfinished() == 0 && !is_open, "job {id} ends when its tasks have");
        let revived = job.is_finished() && !finished;
        // A pause ends with its job.
        let resumed = job.paused_era.is_some() && !checkpoint.paused && !finished;
        assert!(!resumed || job.was_asked(|steer| *steer == Steer::Resume), "job {id} lost its pause");
        job.paused_era = checkpoint.paused.then(|| job.paused_era.unwrap_or(era));
        job.checkpoints.push(checkpoint.clone());
        for (group_id, count) in job.tasks.iter().map(Vec::len).enumerate().collect::<Vec<_>>() {
            for position in 0..count as u32 {
                self.follow_task(AttemptId { job: id, group: group_id as u32, position, number: 0 }, checkpoint);
            }
        }
        self.count_many("finished jobs revived", revived.into());
    }

    pub(crate) fn on_steer(&mut self, id: JobId, steer: &Steer) -> Mark {
        let job = self.job(id);
        job.asked.push(steer.clone());
        Mark(job.checkpoints.len(), job.plans.len(), job.tasks.iter().map(Vec::len).collect())
    }

    pub(crate) fn on_accepted(&mut self, id: JobId) {
        assert!(self.jobs.contains_key(&id), "job {id} was acknowledged before its commit");
    }

    pub(crate) fn on_progress(&mut self, id: JobId, summary: Summary) {
        let committed = self.job(id).checkpoints.iter().any(|it| it.finished_ms == summary.finished_ms);
        assert!(
            summary.finished_ms.is_none() || committed,
            "job {id} was said to have ended before that was committed"
        );
    }

    /// A command that was acknowledged shows in something committed since it was sent.
    pub(crate) fn on_steered(&mut self, id: JobId, steer: &Steer, tasks: u32, mark: Mark) {
        let job = self.job(id);
        let shows = |checkpoint: &Checkpoint| {
            let all = |selection, holds: fn(Option<TaskState>, bool) -> bool| {
                let mut selected = job
                    .selected(selection)
                    .into_iter()
                    .filter(|(group_id, at)| mark.2.get(*group_id) > Some(&(*at as usize)))
                    .map(|(group_id, at)| read(checkpoint, group_id, at));
                selected.all(|(state, doomed, _)| holds(state, doomed))
            };
            match steer {
                Steer::Cancel(selection) => all(selection, |state, doomed| doomed || state.is_some()),
                Steer::Retry { selection, .. } => {
                    all(selection, |state, _| !matches!(state, Some(TaskState::Failed | TaskState::Cancelled)))
                }
                Steer::Waive(selection) => all(selection, |state, _| state != Some(TaskState::Failed)),
                Steer::Pause | Steer::Resume => checkpoint.paused == (*steer == Steer::Pause),
                Steer::Priority(priority) => checkpoint.priority == *priority,
                Steer::Requeue(_) => checkpoint.groups.iter().any(|group| !group.requeuing.is_empty()),
                Steer::Close => checkpoint.closed,
                Steer::Signal(..) | Steer::Withdraw(_) => true,
                Steer::Edit(..) => false,
            }
        };
        let edited = matches!(steer, Steer::Edit(..)) && job.plans.len() > mark.1;
        // Neither of these changes anything that it finds done, or under way.
        let is_moot =
            matches!(steer, Steer::Withdraw(_)) || *steer == Steer::Close && job.checkpoints.iter().any(shows);
        // A job may find its client silent, and cancel its calls, in the very step that retries them.
        let closed_at = job.checkpoints.iter().position(|checkpoint| checkpoint.closed);
        let is_overtaken = matches!(steer, Steer::Retry { .. }) && closed_at >= Some(mark.0);
        let committed = edited || is_moot || is_overtaken || job.checkpoints[mark.0..].iter().any(shows);
        assert!(tasks == 0 || committed, "{steer:?} of job {id} was acknowledged, and is not committed");
    }
}
