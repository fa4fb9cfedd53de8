//! A cluster's own past as a workload: the same jobs at the same moments, each task as long as it was measured.

use std::{collections::HashMap, sync::Arc};

use allot_common::{
    failure::Failure,
    ids::JobId,
    plan::{Group, Selection},
    spec::{JobSpec, Upstream},
    states::Outcome,
};
use allot_core::history::History;

use super::{Durations, Workload};

impl Workload {
    /// The jobs of a state folder, in id order, with its history.
    ///
    /// A task runs once and succeeds, taking as long as its last success, or else its last attempt. One without any
    /// is cancelled, and a job with none at all is counted and left out. References to jobs that are left out
    /// or forgotten are dropped.
    pub fn from_history(jobs: Vec<(JobId, JobSpec)>, history: &History) -> Result<Self, Failure> {
        let submitted: HashMap<JobId, u64> = history.jobs.iter().map(|job| (job.id, job.submitted_ms)).collect();
        let (mut measured, mut ids) = (measure(history), HashMap::new());
        let (mut workload, mut durations, mut first_ms) = (Self::default(), HashMap::new(), None);
        for (old, mut spec) in jobs {
            let (Some(&submitted_ms), Some(tasks)) = (submitted.get(&old), measured.remove(&old)) else {
                workload.left_out += 1;
                continue;
            };
            renumber(&mut spec, &ids);
            let at_ms = submitted_ms.saturating_sub(*first_ms.get_or_insert(submitted_ms));
            workload.add(at_ms, spec).map_err(|failure| failure.at(format!("job {old}")))?;
            let new = JobId(workload.jobs.len() as u64);
            if let Some(job) = workload.jobs.last_mut() {
                let groups = job.plan.groups.iter().zip(0..);
                job.cancelled = groups.flat_map(|(group, group_id)| never_ran(group, group_id, &tasks)).collect();
            }
            ids.insert(old, new);
            durations.insert(new, tasks);
        }
        Ok(Self { durations: Arc::new(durations), ..workload })
    }
}

fn measure(history: &History) -> HashMap<JobId, Durations> {
    let mut attempts: Vec<_> = history.attempts.iter().filter_map(|past| Some((past, past.end?))).collect();
    // The last one in this order decides.
    attempts.sort_by_key(|(past, (_, outcome))| (*outcome == Outcome::Succeeded, past.started_ms));
    let mut measured = HashMap::<JobId, Durations>::new();
    for (past, (end_ms, _)) in attempts {
        measured
            .entry(past.job)
            .or_default()
            .insert((past.group, past.position), end_ms.saturating_sub(past.started_ms));
    }
    measured
}

fn renumber(spec: &mut JobSpec, ids: &HashMap<JobId, JobId>) {
    let find = |upstream: &Upstream| match upstream {
        Upstream::Job(old) => ids.get(old).copied().map(Upstream::Job),
        Upstream::Group(_) => Some(*upstream),
    };
    for group in &mut spec.groups {
        group.after = group.after.iter().filter_map(find).collect();
        group.after_each = group.after_each.iter().filter_map(find).collect();
        // Nothing fails here, so what ran because of a failure waits for the end.
        group.after_any = group.after_any.iter().chain(&group.after_failure).filter_map(find).collect();
        group.after_failure.clear();
        group.after_start = group.after_start.iter().filter_map(find).collect();
        group.near = group.near.as_ref().and_then(find);
        group.near_each = group.near_each.as_ref().and_then(find);
    }
}

/// The tasks of a group that have no measured duration, in selections that are short enough to be taken.
fn never_ran(group: &Group, group_id: u32, measured: &Durations) -> Vec<Selection> {
    let missing = (0..group.layout.count()).filter(|position| !measured.contains_key(&(group_id, *position)));
    let ranges = group.layout.ranges(missing).into_iter();
    ranges.map(|(tasks, _)| Selection { group: Some(group.spec.name.clone()), tasks: Some(tasks) }).collect()
}
