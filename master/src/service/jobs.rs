//! Listing jobs, waiting for them and steering them.

use std::{collections::HashMap, sync::Arc, time::Duration};

use allot_common::{
    failure::{Failure, FailureKind},
    ids::JobId,
    limits::{MAX_NAME_BYTES, MAX_SEARCH_BYTES},
    plan::Selection,
    refuse,
    states::Counts,
    units::Moment,
    view::{ArrangementsView, GroupView, JobView},
    when::period,
    wire::client::{JobFilter, Response, Steer},
};
use allot_core::{
    effects::Answer,
    record::Summary,
    root::{Command, no_such_job},
};
use tokio::time::timeout;

use super::{Service, Sink, rights::owns, unexpected};
use crate::{
    clock::date_ms,
    credentials::Principal,
    store::{listings, search},
};

const PAGE: u32 = 1000;
/// A waiting client hears of progress this often at most, and of the end at once.
pub(super) const PROGRESS_PAUSE: Duration = Duration::from_millis(100);

impl Service {
    pub(super) async fn job(&self, id: JobId) -> Result<JobView, Failure> {
        // The board first: a job that leaves it in between has a final row by then.
        let summary = self.ring.board.summary(id);
        let view = self.ring.store.read(move |db| listings::job(db, id)).await?.ok_or_else(|| no_such_job(id))?;
        Ok(if view.state.is_finished() { view } else { updated(view, self.ring.board.summary(id).or(summary)) })
    }

    pub(super) async fn last_job(&self, who: &Principal) -> Result<JobView, Failure> {
        let token = who.token.clone();
        let newest = self.ring.store.read(move |db| search::last_job_of(db, &token)).await?;
        let none = || {
            let name = &who.token.name;
            let message = format!("there is no last job: this token, `{name}`, has submitted none; give a job's id");
            Failure::new(FailureKind::NotFound, message)
        };
        self.job(newest.ok_or_else(none)?).await
    }

    pub(super) async fn list_jobs(
        &self,
        who: &Principal,
        filter: JobFilter,
        sink: &mut impl Sink,
    ) -> Result<(), Failure> {
        let filter = Arc::new(checked(who, filter)?);
        self.check_user(who, &filter).await?;
        let submitted_ms = period(filter.since, filter.until, date_ms())?;
        let (mut next, mut left) =
            (Some(filter.before.map_or(u64::MAX, |job| job.0)), filter.limit.unwrap_or(u32::MAX));
        while let Some(before) = next.filter(|_| left > 0) {
            let size = if filter.states.iter().all(|state| state.is_finished()) { left.min(PAGE) } else { PAGE };
            let (wanted, period) = (filter.clone(), submitted_ms.clone());
            let rows;
            (rows, next) = self.ring.store.read(move |db| search::jobs(db, &wanted, period, before, size)).await?;
            let mut page = Vec::new();
            for row in rows {
                let view = match self.ring.board.summary(row.id) {
                    _ if row.state.is_finished() => row,
                    // It has just finished, or just been forgotten too.
                    None => self.job(row.id).await.unwrap_or(row),
                    summary => updated(row, summary),
                };
                page.extend((filter.states.is_empty() || filter.states.contains(&view.state)).then_some(view));
            }
            page.truncate(left as usize);
            left -= page.len() as u32;
            sink.push(Response::Jobs(page)).await?;
        }
        Ok(())
    }

    pub(super) async fn describe_job(&self, who: &Principal, id: JobId, sink: &mut impl Sink) -> Result<(), Failure> {
        let view = self.job(id).await?;
        let (owned, submitted_ms) = (owns(who, &view), view.submitted_at.ms);
        sink.push(Response::Job(view)).await?;
        if !owned {
            return Ok(());
        }
        let (plan, states) = self.states(id).await?;
        let mut skips: HashMap<_, _> =
            self.why_skipped(id).await?.into_iter().map(|why| (why.group, why.detail)).collect();
        let uses = self.sizing.of(&self.ring.store, id, &plan).await?;
        let groups = plan.groups.iter().zip(states).zip(0..).map(|((group, states), group_id)| {
            let (spec, mut tasks) = (&group.spec, Counts::default());
            states.iter().for_each(|(range, state)| *tasks.of_mut(*state) += range.len() as u32);
            let files = spec.launch.files.clone().unwrap_or_default();
            GroupView {
                name: spec.name.clone(),
                command: spec.launch.command.clone(),
                needs: spec.needs.clone(),
                launch: spec.launchers,
                signal: spec.launch.forewarning.map(String::from),
                grace_ms: spec.launch.grace_ms,
                image: spec.launch.image.clone(),
                send: files.send,
                fetch: files.fetch,
                take: files.take,
                after: plan.names(&spec.after),
                after_each: plan.names(&spec.after_each),
                after_any: plan.names(&spec.after_any),
                after_failure: plan.names(&spec.after_failure),
                after_start: plan.names(&spec.after_start),
                either: spec.either,
                tasks,
                skipped_because: skips.remove(&spec.name),
                used: uses.get(&group_id).cloned(),
            }
        });
        sink.push(Response::Groups(groups.collect())).await?;
        let begin_at = plan.arrangements.begin.map(|begin| Moment { ms: begin.after(submitted_ms) });
        let open = plan.takes_calls() && !self.is_closed(id).await?;
        let (notify, notes) = (plan.arrangements.notify.clone(), plan.arrangements.notes.clone());
        sink.push(Response::Arrangements(ArrangementsView { begin_at, notify, open, notes })).await
    }

    pub(super) async fn wait(&self, id: JobId, sink: &mut impl Sink) -> Result<(), Failure> {
        let mut watcher = self.ring.board.watch(id);
        let mut view = self.job(id).await?;
        loop {
            sink.push(Response::Job(view.clone())).await?;
            if view.state.is_finished() {
                return Ok(());
            }
            sink.flush().await?;
            let finished = |summary: &Option<Summary>| summary.is_some_and(|summary| summary.state.is_finished());
            timeout(PROGRESS_PAUSE, watcher.changes.wait_for(finished)).await.ok();
            let differs = |summary: &Option<Summary>| updated(view.clone(), *summary) != view;
            let summary = watcher.changes.wait_for(differs).await.map(|summary| *summary).unwrap_or_default();
            view = updated(view, summary);
        }
    }

    pub(super) async fn forget(&self, by: &str, job: JobId) -> Result<(), Failure> {
        let _forgetting = self.forgetting.write().await;
        self.change(by, Some(job), "forget".into(), Command::Forget(job)).await?;
        self.depot.forgotten.notify_one();
        Ok(())
    }

    /// Says how many tasks were concerned.
    pub(super) async fn steer(&self, by: &str, job: JobId, steer: Steer) -> Result<u32, Failure> {
        if let Steer::Edit(group, edit) = &steer {
            self.states(job).await?.0.check_edit(group.as_deref(), edit)?;
        }
        match self.change(by, Some(job), describe(&steer), Command::Steer(job, Box::new(steer))).await? {
            Answer::Steered(tasks) => Ok(tasks),
            Answer::SteeredInPart(failure) => Err(failure),
            other => Err(unexpected(&other)),
        }
    }
}

/// A filter in which `mine` has become a user's name.
fn checked(who: &Principal, mut filter: JobFilter) -> Result<JobFilter, Failure> {
    if filter.mine && *filter.user.get_or_insert_with(|| who.token.name.clone()) != who.token.name {
        refuse!("give `mine` or `user`, not both");
    }
    let texts = [("name", &filter.name), ("user", &filter.user), ("account", &filter.account), ("node", &filter.node)];
    for (what, text) in texts.into_iter().filter_map(|(what, text)| Some((what, text.as_ref()?))) {
        // An empty one is most likely an unset shell variable, and would match every name.
        if text.is_empty() || text.contains('\0') {
            refuse!("the {what} to look for is empty, or holds a NUL byte");
        }
        if text.len() > MAX_NAME_BYTES {
            refuse!("the {what} to look for is past the limit of 1 KiB");
        }
    }
    if filter.name.as_ref().is_some_and(|name| name.len() > MAX_SEARCH_BYTES) {
        refuse!("the name to look for is past the limit of {MAX_SEARCH_BYTES} bytes; a part of it will do");
    }
    Ok(filter)
}

fn updated(view: JobView, summary: Option<Summary>) -> JobView {
    let Some(Summary { state, priority, finished_ms, counts }) = summary else { return view };
    JobView { state, priority, finished_at: finished_ms.map(|ms| Moment { ms }), tasks: counts, ..view }
}

/// A command as the audit record words it.
fn describe(steer: &Steer) -> String {
    let narrowed = |verb: &str, selection: &Selection| {
        let flags = [("group", &selection.group), ("tasks", &selection.tasks)];
        flags.iter().fold(verb.to_string(), |text, (flag, value)| {
            value.iter().fold(text, |text, value| format!("{text} --{flag} {value}"))
        })
    };
    match steer {
        Steer::Cancel(selection) => narrowed("cancel", selection),
        Steer::Retry { selection, succeeded } => {
            narrowed(if *succeeded { "retry --succeeded" } else { "retry" }, selection)
        }
        Steer::Waive(selection) => narrowed("waive", selection),
        Steer::Signal(selection, signal) => narrowed(&format!("signal {signal}"), selection),
        Steer::Requeue(selection) => narrowed("requeue", selection),
        Steer::Withdraw(selection) => narrowed("withdraw", selection),
        Steer::Close => "close".into(),
        Steer::Pause => "pause".into(),
        Steer::Resume => "resume".into(),
        Steer::Priority(priority) => format!("priority {priority}"),
        Steer::Edit(group, edit) => {
            let mut changes = serde_json::json!(edit);
            changes.as_object_mut().into_iter().for_each(|fields| fields.retain(|_, value| !value.is_null()));
            format!("{} {changes}", narrowed("edit", &Selection { group: group.clone(), tasks: None }))
        }
    }
}
