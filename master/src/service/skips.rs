//! Naming the failures and cancels that made a job's tasks be skipped.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
};

use allot_common::{
    failure::{Failure, FailureKind},
    ids::JobId,
    layout::{Layout, Positions},
    plan::Plan,
    spec::Upstream,
    states::{JobState, Reason, TaskState},
    view::WhyView,
};
use rangemap::RangeMap;

use super::Service;

/// How many jobs are looked at, how many of them task by task, and how many groups of one upstream job.
const MOST_JOBS: usize = 1000;
const MOST_JOBS_READ: usize = 32;
const MOST_GROUPS: usize = 100;
/// How many causes are named for a group, and how many tasks for a cause.
const NAMED: usize = 5;
const BROKEN: [TaskState; 3] = [TaskState::Failed, TaskState::Cancelled, TaskState::Skipped];

/// A job, and a group's id in it.
type GroupId = (JobId, u32);

/// What is known of a job.
enum Known {
    Sound,
    /// It was skipped as a whole, because all went well.
    Unneeded,
    Forgotten,
    /// It has broken tasks, but is another account's, or one too many to read.
    Broken,
    /// Its plan, and the tasks in each of the [`BROKEN`] states, of the groups that have any.
    Read(Arc<Plan>, BTreeMap<u32, [Positions; 3]>),
}

/// Something that a group waited for in vain.
struct Cause {
    words: String,
    /// The group, if it was only skipped in its turn.
    skipped: Option<GroupId>,
}

impl Service {
    /// One reason for each group of a job that has skipped tasks.
    pub(super) async fn why_skipped(&self, id: JobId) -> Result<Vec<WhyView>, Failure> {
        let view = self.job(id).await?;
        if view.tasks.skipped == 0 {
            return Ok(Vec::new());
        }
        let (mut jobs, mut wanted, mut read) = (HashMap::new(), vec![id], 0);
        while let Some(job) = wanted.pop().filter(|_| jobs.len() < MOST_JOBS) {
            if jobs.contains_key(&job) {
                continue;
            }
            let known = match self.job(job).await {
                Err(failure) if failure.kind == FailureKind::NotFound => Known::Forgotten,
                Err(failure) => return Err(failure),
                Ok(other) if job != id && other.state == JobState::Succeeded => {
                    if other.tasks.are_all_skipped() {
                        Known::Unneeded
                    } else {
                        Known::Sound
                    }
                }
                Ok(other) if BROKEN.iter().all(|state| other.tasks.of(*state) == 0) => Known::Sound,
                Ok(other) if other.account != view.account || read == MOST_JOBS_READ => Known::Broken,
                Ok(other) => {
                    let (plan, states) = self.states(job).await?;
                    wanted.extend(plan.upstream_jobs().into_iter().rev().filter(|_| other.tasks.skipped > 0));
                    read += 1;
                    Known::Read(plan, broken_tasks(&states))
                }
            };
            jobs.insert(job, known);
        }
        tokio::task::spawn_blocking(move || Inquiry { id, jobs, origins: HashMap::new() }.reasons())
            .await
            .map_err(|error| Failure::new(FailureKind::Unavailable, format!("internal error: {error}")))
    }
}

fn broken_tasks(states: &[RangeMap<u32, TaskState>]) -> BTreeMap<u32, [Positions; 3]> {
    let of_group = |states: &RangeMap<u32, TaskState>| {
        BROKEN.map(|wanted| {
            states.iter().filter(|(_, state)| **state == wanted).map(|(range, _)| range.clone()).collect()
        })
    };
    let groups = (0..).zip(states.iter().map(of_group));
    groups.filter(|(_, sets): &(u32, [Positions; 3])| sets.iter().any(|set| !set.is_empty())).collect()
}

struct Inquiry {
    id: JobId,
    jobs: HashMap<JobId, Known>,
    /// What the skips of each group go back to in the end, as far as that was asked.
    origins: HashMap<GroupId, Option<String>>,
}

impl Inquiry {
    fn reasons(mut self) -> Vec<WhyView> {
        let Some(Known::Read(plan, broken)) = self.jobs.get(&self.id) else { return Vec::new() };
        let count = |skipped: &Positions| skipped.iter().map(|range| range.len() as u32).sum::<u32>();
        let groups = broken.iter().map(|(group_id, [.., skipped])| (*group_id, count(skipped)));
        let (plan, groups) = (plan.clone(), groups.filter(|(_, tasks)| *tasks > 0).collect::<Vec<_>>());
        let reason = |(group_id, tasks): (u32, u32)| {
            let causes = self.causes((self.id, group_id)).into_iter().map(|cause| {
                match cause.skipped.and_then(|group| self.origin(group)) {
                    Some(origin) => format!("{}, because {origin}", cause.words),
                    None => cause.words,
                }
            });
            let detail = Some(causes.collect::<Vec<_>>().join("; ")).filter(|detail| !detail.is_empty());
            WhyView {
                group: plan.groups[group_id as usize].spec.name.clone(),
                tasks,
                reason: Reason::Skipped,
                detail: detail.unwrap_or_else(|| "what they waited for did not end as they needed".into()),
            }
        };
        groups.into_iter().map(reason).collect()
    }

    /// Follows a chain of skipped groups up to its start.
    fn origin(&mut self, first: GroupId) -> Option<String> {
        let (mut chain, mut group) = (Vec::new(), first);
        let origin = loop {
            if let Some(origin) = self.origins.get(&group) {
                break origin.clone();
            }
            chain.push(group);
            match self.causes(group).into_iter().min_by_key(|cause| cause.skipped.is_some()) {
                Some(Cause { skipped: Some(earlier), .. }) => group = earlier,
                cause => break cause.map(|cause| cause.words),
            }
        };
        self.origins.extend(chain.into_iter().map(|group| (group, origin.clone())));
        origin
    }

    /// What a group's skipped tasks waited for directly. If their counterparts are sound, they have none.
    fn causes(&self, (job, group_id): GroupId) -> Vec<Cause> {
        let Some(Known::Read(plan, broken)) = self.jobs.get(&job) else { return Vec::new() };
        let (group, [.., skipped]) = (&plan.groups[group_id as usize], &broken[&group_id]);
        let search = |by_counterpart: bool| {
            let whole = group.spec.after.iter().map(|upstream| (*upstream, None));
            let only = by_counterpart.then_some((&*group.layout, skipped));
            let upstreams = whole.chain(group.spec.after_each.iter().map(|upstream| (*upstream, only)));
            upstreams.flat_map(|(upstream, only)| self.causes_in(job, upstream, only)).take(NAMED).collect::<Vec<_>>()
        };
        let unfailed = |upstream: &Upstream, were_skipped: bool| {
            let (name, is_skipped) = match upstream {
                Upstream::Job(other) => match self.jobs.get(other)? {
                    Known::Sound => (format!("job {other}"), false),
                    Known::Unneeded => (format!("job {other}"), true),
                    _ => return None,
                },
                Upstream::Group(other) => {
                    let name = format!("group {}", plan.groups[*other as usize].spec.name);
                    match broken.get(other) {
                        None => (name, false),
                        Some([failed, cancelled, _]) if failed.is_empty() && cancelled.is_empty() => (name, true),
                        Some(_) => return None,
                    }
                }
            };
            let words = match is_skipped {
                true => format!("{name} was not needed, and they were to run only if it failed"),
                false => format!("{name} succeeded, and they were to run only if it did not"),
            };
            (is_skipped == were_skipped).then_some(Cause { words, skipped: None })
        };
        let unfailed = |were_skipped| group.spec.after_failure.iter().filter_map(move |it| unfailed(it, were_skipped));
        let causes = Vec::from_iter(unfailed(false).chain(search(true)).take(NAMED));
        let causes = if causes.is_empty() { search(false) } else { causes };
        // A skipped group may also have missed its turn, which is a failure. Then there is another cause.
        if causes.is_empty() { unfailed(true).take(NAMED).collect() } else { causes }
    }

    /// The broken tasks of an upstream; with `only`, those of them that are counterparts of some tasks.
    fn causes_in(&self, own: JobId, upstream: Upstream, only: Option<(&Layout, &Positions)>) -> Vec<Cause> {
        let (job, group_ids) = match upstream {
            Upstream::Group(group_id) => (own, group_id..=group_id),
            Upstream::Job(job) => (job, 0..=u32::MAX),
        };
        let plainly = |words| vec![Cause { words, skipped: None }];
        let (plan, broken) = match self.jobs.get(&job) {
            None | Some(Known::Sound) => return Vec::new(),
            Some(Known::Forgotten) if only.is_some() => return Vec::new(),
            Some(Known::Forgotten) => return plainly(format!("they waited for job {job}, which has been forgotten")),
            Some(Known::Unneeded) => return plainly(format!("job {job} was not needed")),
            Some(Known::Broken) => return plainly(format!("job {job} did not succeed")),
            Some(Known::Read(plan, broken)) => (plan, broken),
        };
        let mut causes = Vec::new();
        for (group_id, sets) in broken.range(group_ids).take(MOST_GROUPS) {
            let group = &plan.groups[*group_id as usize];
            let name = match (job == self.id, plan.groups.len()) {
                (true, _) => format!("group {}", group.spec.name),
                (false, 1) => format!("job {job}"),
                (false, _) => format!("group {} of job {job}", group.spec.name),
            };
            let mut relevant = Positions::new();
            match only {
                Some((layout, tasks)) => {
                    tasks.iter().for_each(|range| layout.project(range.clone(), &group.layout, &mut relevant))
                }
                None => relevant.insert(0..group.layout.count()),
            }
            for (state, set) in BROKEN.into_iter().zip(sets) {
                let overlaps = relevant.iter().flat_map(|range| {
                    set.overlapping(range).map(|found| found.start.max(range.start)..found.end.min(range.end))
                });
                let words = tell(&name, &group.layout, &overlaps.collect(), state);
                let skipped = (state == TaskState::Skipped).then_some((job, *group_id));
                causes.extend(words.map(|words| Cause { words, skipped }));
            }
        }
        causes
    }
}

/// As in "tasks 2, 5 of job 7 failed".
fn tell(name: &str, layout: &Layout, tasks: &Positions, state: TaskState) -> Option<String> {
    let count: usize = tasks.iter().map(ExactSizeIterator::len).sum();
    let first = tasks.iter().cloned().flatten().take(NAMED).map(|position| layout.index(position).to_string());
    let first = first.collect::<Vec<_>>().join(", ");
    let subject = match count {
        0 => return None,
        _ if layout.count() == 1 => name.into(),
        1 => format!("task {first} of {name}"),
        2..=NAMED => format!("tasks {first} of {name}"),
        _ => format!("tasks {first} and {} more of {name}", count - NAMED),
    };
    let verb = if count == 1 { "was" } else { "were" };
    Some(if state == TaskState::Failed { format!("{subject} failed") } else { format!("{subject} {verb} {state}") })
}
