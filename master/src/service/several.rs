//! Making one change to several jobs.

use allot_common::{
    failure::{Failure, FailureKind},
    ids::JobId,
    limits::MAX_STEERED_JOBS,
    plan::Selection,
    refuse,
    states::JobState,
    view::{JobView, Role, SteeredView},
    wire::client::{JobFilter, Response, Steer, SteerMany},
};
use allot_core::root::{Command, no_such_job};
use futures_util::future::join_all;

use super::{Service, Sink, rights::check_owner};
use crate::{
    credentials::Principal,
    store::{database::Database, load},
};

/// This many changes share their commits.
const BATCH: usize = 200;

/// Gathers the ids of the listed jobs that a change could concern.
struct Matches<'a>(Option<&'a Steer>, Vec<JobId>);

impl Sink for Matches<'_> {
    async fn push(&mut self, response: Response) -> Result<(), Failure> {
        if let Response::Jobs(page) = response {
            self.1.extend(page.iter().filter(|job| concerns(self.0, job)).map(|job| job.id));
        }
        check_count(&self.1)
    }

    async fn flush(&mut self) -> Result<(), Failure> {
        Ok(())
    }
}

impl Service {
    /// A job that cannot be changed is told with its error, and does not hold the others up.
    pub(super) async fn steer_many(
        &self,
        who: &Principal,
        many: SteerMany,
        sink: &mut impl Sink,
    ) -> Result<(), Failure> {
        let SteerMany { mut jobs, filter, steer, dry_run } = many;
        match (jobs.is_empty(), JobFilter { before: None, limit: None, ..filter.clone() } == JobFilter::default()) {
            (true, true) => refuse!("name some jobs, or give a filter such as --mine, --name or --state"),
            (false, false) => refuse!("name some jobs or give filters, not both"),
            (true, false) => jobs = self.matching(who, filter, steer.as_ref()).await?,
            (false, true) => check_count(&jobs)?,
        }
        jobs.sort();
        jobs.dedup();
        // A later job must not start in the room, or on the news, of an earlier one that is stopped.
        if !matches!(steer, Some(Steer::Resume | Steer::Retry { .. })) {
            jobs.reverse();
        }
        for batch in jobs.chunks(BATCH) {
            let mut found = Vec::new();
            for id in batch {
                found.push((*id, self.job(*id).await));
            }
            let changes = found.into_iter().map(|(id, job)| self.steer_one(who, id, job, steer.as_ref(), dry_run));
            sink.push(Response::SteeredMany(join_all(changes).await)).await?;
        }
        Ok(())
    }

    async fn matching(
        &self,
        who: &Principal,
        mut filter: JobFilter,
        steer: Option<&Steer>,
    ) -> Result<Vec<JobId>, Failure> {
        if let Role::Account(own) = &who.token.role
            && filter.account.get_or_insert_with(|| own.clone()) != own
        {
            let message = format!("access refused: this token steers only the jobs of account {own}");
            return Err(Failure::new(FailureKind::Denied, message));
        }
        if filter.states.is_empty() && !matches!(steer, None | Some(Steer::Retry { .. } | Steer::Waive(_))) {
            filter.states = JobState::ALL.iter().copied().filter(|state| !state.is_finished()).collect();
        }
        self.check_account(&filter).await?;
        let mut matches = Matches(steer, Vec::new());
        self.list_jobs(who, filter, &mut matches).await?;
        Ok(matches.1)
    }

    async fn steer_one(
        &self,
        who: &Principal,
        id: JobId,
        job: Result<JobView, Failure>,
        steer: Option<&Steer>,
        dry_run: bool,
    ) -> (SteeredView, Option<FailureKind>) {
        let (name, state) = job.as_ref().ok().map(|job| (job.name.clone(), job.state)).unzip();
        let result = match (job.and_then(|job| check_owner(who, &job)), steer) {
            (Err(failure), _) => Err(failure),
            _ if dry_run => self.vet_change(id, steer).await.map(|()| None),
            (_, Some(steer)) => self.steer(&who.token.name, id, steer.clone()).await.map(Some),
            (_, None) => self.forget(&who.token.name, id).await.map(|()| None),
        };
        let tasks = result.as_ref().ok().copied().flatten();
        let (error, kind) = result.err().map(|failure| (failure.message, failure.kind)).unzip();
        (SteeredView { job: id, name, state, tasks, error }, kind)
    }

    /// Refuses what the change itself, or else forgetting, would refuse.
    async fn vet_change(&self, id: JobId, steer: Option<&Steer>) -> Result<(), Failure> {
        self.check_store(steer)?;
        let Some(steer) = steer else { return self.ring.ask(Command::VetForget(id)).await.map(drop) };
        if steer.selection().is_none_or(|selection| *selection == Selection::default())
            && !matches!(steer, Steer::Edit(..))
        {
            return Ok(());
        }
        let steer = steer.clone();
        let check = move |db: &mut dyn Database| {
            let plan = load::plan(db, id)?.ok_or_else(|| no_such_job(id))?;
            steer.selection().map(|selection| plan.select(selection)).transpose()?;
            if let Steer::Edit(group, edit) = steer {
                plan.check_edit(group.as_deref(), &edit)?;
                plan.edited(group, &edit)?;
            }
            Ok(())
        };
        self.ring.store.read(check).await
    }
}

/// Whether a change, or else forgetting, could do anything to a job.
fn concerns(steer: Option<&Steer>, job: &JobView) -> bool {
    match steer {
        None => job.state.is_finished(),
        Some(Steer::Retry { succeeded, .. }) => *succeeded || job.tasks.failed + job.tasks.cancelled > 0,
        Some(Steer::Waive(_)) => job.tasks.failed > 0,
        Some(Steer::Signal(..) | Steer::Requeue(_)) => job.tasks.running > 0,
        Some(Steer::Resume) => job.state == JobState::Paused,
        Some(_) => !job.state.is_finished(),
    }
}

fn check_count(jobs: &[JobId]) -> Result<(), Failure> {
    if jobs.len() > MAX_STEERED_JOBS {
        refuse!("that is past the limit of 100,000 jobs for one command; narrow it, as with --until");
    }
    Ok(())
}
