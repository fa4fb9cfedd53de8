//! Finding what tasks have left: for those who download it, and for tasks that take it.

use std::{collections::BTreeMap, sync::Arc};

use allot_common::{
    failure::{Failure, FailureKind},
    files::{Entry, TaskFiles},
    ids::{AttemptId, JobId},
    layout::Positions,
    plan::Plan,
    refuse,
    spec::Upstream,
    wire::files::ResultFilter,
};
use allot_core::root::no_such_job;
use anyhow::Result;
use futures_util::{StreamExt, TryStreamExt, stream};

use super::state::{Depot, LOOKUPS};
use crate::store::{database::Database, fetched, listings, load};

const KEPT_PLANS: usize = 16;

fn fetches(plan: &Plan, group: Option<u32>) -> bool {
    let groups = group.map_or(&plan.groups[..], |id| std::slice::from_ref(&plan.groups[id as usize]));
    groups.iter().any(|group| group.spec.launch.files.as_ref().is_some_and(|files| !files.fetch.is_empty()))
}

impl Depot {
    /// Refuses a new job that would take another account's files, or none.
    pub(crate) fn check_taken(db: &mut dyn Database, plan: &Plan) -> Result<()> {
        let mut known = BTreeMap::new();
        for spec in plan.groups.iter().map(|group| &group.spec) {
            let takes = spec.launch.files.as_ref().is_some_and(|files| files.take);
            let mut gets_any = !takes;
            for upstream in spec.after.iter().chain(&spec.after_each).filter(|_| takes) {
                gets_any |= match *upstream {
                    Upstream::Group(id) => fetches(plan, Some(id)),
                    Upstream::Job(job) if known.contains_key(&job) => known[&job],
                    Upstream::Job(job) => {
                        let other = load::plan(db, job)?.ok_or_else(|| no_such_job(job))?;
                        if other.account != plan.account {
                            refuse!("--take stays within an account, and job {job} belongs to {}", other.account);
                        }
                        *known.entry(job).or_insert(fetches(&other, None))
                    }
                };
            }
            if !gets_any {
                refuse!("group `{}` has --take, but nothing that it waits for has --fetch", spec.name);
            }
        }
        Ok(())
    }

    pub(super) async fn results(&self, job: JobId, filter: ResultFilter) -> Result<Vec<TaskFiles>, Failure> {
        let read = move |db: &mut dyn Database| {
            let (plan, mut found) = (load::plan(db, job)?.ok_or_else(|| no_such_job(job))?, Vec::new());
            for (group, positions) in
                plan.select(&filter.selection)?.into_iter().filter(|(id, _)| fetches(&plan, Some(*id)))
            {
                for range in positions {
                    fetched::results(db, (job, &plan), (group, range), &filter, &mut found)?;
                }
            }
            Ok(found)
        };
        self.ring.store.read(|db| db.transaction(read)).await
    }

    /// The files of each of some results of a job.
    pub(crate) async fn files_of(&self, job: JobId, tasks: &[TaskFiles]) -> Result<Vec<Vec<Entry>>, Failure> {
        let shelf = self.shelf(&self.job(job).await?.account);
        let read = |at: usize| self.entries(&shelf, &tasks[at].listing);
        stream::iter(0..tasks.len()).map(read).buffered(LOOKUPS).try_collect().await
    }

    pub(super) async fn taken(self: &Arc<Self>, id: AttemptId) -> Result<Vec<TaskFiles>, Failure> {
        let depot = self.clone();
        let read = move |db: &mut dyn Database| {
            let (own, mut wanted) = (depot.plan(db, id.job)?, BTreeMap::new());
            let Some(group) = own.groups.get(id.group as usize).filter(|group| id.position < group.layout.count())
            else {
                refuse!("attempt {id} belongs to no task")
            };
            let whole = group.spec.after.iter().map(|upstream| (upstream, true));
            for (upstream, is_whole) in whole.chain(group.spec.after_each.iter().map(|upstream| (upstream, false))) {
                let (job, plan, ids) = match *upstream {
                    Upstream::Group(other) => (id.job, own.clone(), other..other + 1),
                    Upstream::Job(job) => {
                        depot.plan(db, job).map(|plan| (job, plan.clone(), 0..plan.groups.len() as u32))?
                    }
                };
                for other in ids.filter(|other| fetches(&plan, Some(*other))) {
                    let layout = &plan.groups[other as usize].layout;
                    let (_, positions) = wanted.entry((job, other)).or_insert((plan.clone(), Positions::new()));
                    match is_whole {
                        true => positions.extend(Some(0..layout.count()).filter(|all| !all.is_empty())),
                        false => group.layout.project(id.position..id.position + 1, layout, positions),
                    }
                }
            }
            let mut found = Vec::new();
            for ((job, other), (plan, positions)) in wanted {
                for range in positions {
                    fetched::results(db, (job, &plan), (other, range), &ResultFilter::default(), &mut found)?;
                }
            }
            Ok(found)
        };
        self.ring.store.read(|db| db.transaction(read)).await
    }

    /// Laying a large job out again for each of its tasks would take too long. An edit changes nothing that is used here.
    fn plan(&self, db: &mut dyn Database, job: JobId) -> Result<Arc<Plan>> {
        let gone =
            || Failure::new(FailureKind::NotFound, format!("job {job} has been forgotten, and its files with it"));
        listings::job(db, job)?.ok_or_else(gone)?;
        let kept = self.plans.lock().extract_if(.., |(id, _)| *id == job).next();
        let plan = match kept {
            Some((_, plan)) => plan,
            None => load::plan(db, job)?.ok_or_else(gone)?,
        };
        let mut plans = self.plans.lock();
        plans.insert(0, (job, plan.clone()));
        plans.truncate(KEPT_PLANS);
        Ok(plan)
    }
}
