//! Accepting jobs, each key once.

use std::sync::Arc;

use allot_common::{
    failure::{Failure, FailureKind},
    ids::JobId,
    limits::MAX_NAME_BYTES,
    plan::Plan,
    refuse,
    spec::{DEFAULT_ACCOUNT, JobSpec},
    text::{excerpt, suggestion},
    wire::client::Response,
};
use allot_core::{
    effects::Answer,
    record::Submission,
    root::{Command, no_such_job},
};

use super::{Service, unexpected};
use crate::{
    clock::date_ms,
    depot::{Depot, claims::Claim},
    store::{database::Database, listings},
};

impl Service {
    pub(crate) async fn submit(
        self: &Arc<Self>,
        by: &str,
        spec: JobSpec,
        key: Option<String>,
    ) -> Result<Response, Failure> {
        if key.as_ref().is_some_and(|key| key.len() > MAX_NAME_BYTES || key.contains('\0')) {
            refuse!("the key is past the limit of 1 KiB, or holds a NUL byte");
        }
        let (service, by) = (self.clone(), by.to_string());
        // A task of its own, so that the key stays taken until the commit even if the client hangs up.
        let submitting = tokio::spawn(async move {
            let account = spec.account.clone().unwrap_or_else(|| DEFAULT_ACCOUNT.into());
            match key.clone() {
                Some(taken) => service.keys.exclusively((account, taken), service.accept(by, spec, key)).await,
                None => service.accept(by, spec, key).await,
            }
        });
        submitting.await.map_err(|error| Failure::new(FailureKind::Unavailable, format!("internal error: {error}")))?
    }

    async fn accept(&self, by: String, spec: JobSpec, key: Option<String>) -> Result<Response, Failure> {
        self.check_writable()?;
        let (spec, claim) = self.depot.admit(spec).await?;
        let _no_forgetting = self.forgetting.read().await;
        let (known_key, place) = (key.clone(), self.ring.store.place.clone());
        let look = move |db: &mut dyn Database| {
            place.check_room(&spec)?;
            let account = spec.account.as_deref().unwrap_or(DEFAULT_ACCOUNT);
            let earlier: Option<JobId> =
                known_key.map(|key| listings::job_with_key(db, account, &key)).transpose()?.flatten();
            earlier.map_or_else(|| checked_plan(db, spec).map(Ok), |job| Ok(Err(job)))
        };
        let (plan, advice) = match self.ring.store.read(look).await? {
            Ok(plan) => plan,
            Err(job) => {
                claim.into_iter().for_each(Claim::settle);
                return Ok(Response::Submitted {
                    job,
                    warnings: vec![format!("job {job} was already accepted under this key")],
                });
            }
        };
        self.check_against_config(&plan)?;
        let chunks = claim.as_ref().map(Claim::chunks).unwrap_or_default();
        match self.ring.ask(Command::Submit(Submission { plan, key, by, chunks })).await? {
            Answer::Accepted { job: Some(job), warnings } => {
                claim.into_iter().for_each(Claim::settle);
                Ok(Response::Submitted { job, warnings: [advice, warnings].concat() })
            }
            other => Err(unexpected(&other)),
        }
    }

    fn check_against_config(&self, plan: &Plan) -> Result<(), Failure> {
        let config = self.setup.config.borrow();
        let (hooks, most) = (&config.notify, config.longest_grace());
        if plan.groups.iter().any(|group| group.spec.launch.grace_ms > Some(most.ms)) {
            refuse!("--grace is past the limit of {most}, which `max_grace` in the master's config sets");
        }
        if let Some(name) = plan.arrangements.notify.iter().find(|name| !hooks.contains_key(*name)) {
            let nearest = suggestion(name, hooks.keys().map(String::as_str));
            refuse!(
                "--notify takes a name under `notify` in the master's config, which has no `{}`{nearest}",
                excerpt(name)
            );
        }
        Ok(())
    }

    /// A job's plan, and what its submitter would be told.
    pub(super) async fn vetted(&self, spec: JobSpec) -> Result<(Arc<Plan>, Vec<String>), Failure> {
        let (plan, advice) = self.ring.store.read(|db| checked_plan(db, spec)).await?;
        self.check_against_config(&plan)?;
        match self.ring.ask(Command::Vet(plan.clone())).await? {
            Answer::Accepted { warnings, .. } => Ok((plan, [advice, warnings].concat())),
            other => Err(unexpected(&other)),
        }
    }
}

/// A new job's plan, and the warnings that depend on nothing else.
///
/// Laying out a large job takes a while, so this runs with the store's readers, away from the ring.
fn checked_plan(db: &mut dyn Database, spec: JobSpec) -> anyhow::Result<(Arc<Plan>, Vec<String>)> {
    let plan = Plan::new(spec)?;
    for upstream in plan.upstream_jobs() {
        listings::job(db, upstream)?.ok_or_else(|| no_such_job(upstream))?;
    }
    Depot::check_taken(db, &plan)?;
    let mut warnings = plan.warnings();
    warnings.extend(plan.arrangements.warning(date_ms()));
    Ok((Arc::new(plan), warnings))
}
