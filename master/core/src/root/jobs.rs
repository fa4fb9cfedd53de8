//! The life of job machines: starting them, passing news between them, retiring and reloading them.

use std::{mem, sync::Arc};

use allot_common::{failure::Failure, ids::JobId, layout::Reach, plan::Plan, refuse};

use super::{Held, LiveJob, Root, followers::Followers, no_such_job};
use crate::{
    effects::{Effect, Effects, Outgoing, Spawn},
    job::JobGroup,
    messages::{AccountMessage, Answer, Directive, Extension, JobMessage, JobReport, Message, News, Ticket},
    record::{NewJob, Record, StoredJob, Submission},
    settings::{AccountId, check_plan},
};

impl Root {
    pub(super) fn submit(
        &mut self,
        now_ms: u64,
        ticket: Ticket,
        submission: Submission,
        effects: &mut Effects,
    ) -> Result<(), Failure> {
        let plan = submission.plan.clone();
        check_plan(&self.settings.config, &plan)?;
        if let Some(unknown) = plan.upstream_jobs().last().filter(|job| job.0 > self.last_job) {
            return Err(no_such_job(*unknown));
        }
        self.last_job += 1;
        let (id, policy) = (JobId(self.last_job), self.settings.config.policy);
        effects.record(Record::Job(Box::new(NewJob { id, submission, submitted_ms: now_ms, policy })));
        let account = self.account_id(now_ms, &plan.account, effects);
        self.spawn(JobGroup::new(id, account, plan.clone(), now_ms), plan, effects);
        self.direct(id, Directive::Begin(Some(ticket)), effects);
        Ok(())
    }

    pub(super) fn extend(
        &mut self,
        ticket: Ticket,
        id: JobId,
        extension: Box<Extension>,
        effects: &mut Effects,
    ) -> Result<(), Failure> {
        let Some(job) = self.live.get_mut(&id) else { refuse!("job {id} has ended, and takes no more calls") };
        if let Some(added) = &extension.groups {
            check_plan(&self.settings.config, added)?;
            // So that a reload keeps their licences.
            Arc::make_mut(&mut job.plan).groups.extend(added.groups.iter().cloned());
        }
        self.direct(id, Directive::Extend(ticket, extension), effects);
        Ok(())
    }

    /// A finished job may belong to an account that has left the config.
    fn account_id(&mut self, now_ms: u64, name: &str, effects: &mut Effects) -> AccountId {
        self.settings.find(name).unwrap_or_else(|| {
            let mut settings = Arc::unwrap_or_clone(self.settings.clone());
            let id = settings.number(name);
            self.configure(now_ms, settings, effects);
            id
        })
    }

    pub(super) fn spawn(&mut self, mut job: JobGroup, plan: Arc<Plan>, effects: &mut Effects) {
        let id = job.header().id;
        job.set_interest(self.followers.get(&id).map(Followers::interest));
        self.live.insert(id, LiveJob { plan, unhandled: 0 });
        effects.push(Effect::Spawn(Spawn::Job(id, Box::new(job))));
    }

    /// Sends a job a directive, reloading it first if it has finished.
    pub(super) fn direct(&mut self, id: JobId, directive: Directive, effects: &mut Effects) {
        self.in_flight += 1;
        if let Some(job) = self.live.get_mut(&id) {
            job.unhandled += 1;
            return effects.send(Message::Job(id, JobMessage::Directive(directive)));
        }
        let waiting = self.fetching.entry(id).or_default();
        if waiting.is_empty() {
            effects.after_commit(Outgoing::Fetch(id));
        }
        waiting.push(directive);
    }

    pub(super) fn on_fetched(
        &mut self,
        now_ms: u64,
        id: JobId,
        mut stored: Result<Option<Box<StoredJob>>, Failure>,
        effects: &mut Effects,
    ) {
        if let Ok(Some(stored)) = &mut stored {
            let account = self.account_id(now_ms, &stored.plan.account, effects);
            self.spawn(JobGroup::restore(stored, account), stored.plan.clone(), effects);
        }
        for directive in self.fetching.remove(&id).unwrap_or_default() {
            self.in_flight -= 1;
            match (&stored, directive) {
                (Ok(Some(_)), directive) => self.direct(id, directive, effects),
                (Ok(None), Directive::Watch(follower, _)) => {
                    self.publish(id, Some(follower), &Arc::new(News::Forgotten), effects)
                }
                (Ok(None), Directive::Steer(ticket, _)) => effects.refuse(ticket, no_such_job(id)),
                (Err(failure), Directive::Steer(ticket, _)) => effects.refuse(ticket, failure.clone()),
                // A job that cannot be read has not passed: its followers are skipped, not left hanging.
                (Err(_), Directive::Watch(follower, _)) => {
                    self.publish(id, Some(follower), &Arc::new(News::unreadable()), effects)
                }
                _ => {}
            }
        }
    }

    pub(super) fn on_report(&mut self, id: JobId, report: JobReport, effects: &mut Effects) {
        self.in_flight -= report.handled as usize;
        self.held.extend(report.reply.map(|(ticket, answer)| Held::Reply(ticket, answer)));
        if report.revived {
            self.in_flight += 1;
            effects.after_commit(Outgoing::FindSkipped(id));
        }
        let Some(job) = self.live.get_mut(&id) else { return };
        job.unhandled -= report.handled;
        if report.finished && job.unhandled == 0 {
            for upstream in job.plan.upstream_jobs() {
                let Some(followers) = self.followers.get_mut(&upstream) else { continue };
                followers.remove(id);
                if followers.first().is_none() {
                    self.followers.remove(&upstream);
                }
            }
            self.live.remove(&id);
            effects.push(Effect::Retire(id));
        }
    }

    pub(super) fn follow(&mut self, job: JobId, upstream: JobId, frames: Option<Reach>, effects: &mut Effects) {
        self.followers.entry(upstream).or_default().add(job, frames);
        self.direct(upstream, Directive::Watch(job, frames), effects);
    }

    pub(super) fn publish(&mut self, job: JobId, to: Option<JobId>, news: &Arc<News>, effects: &mut Effects) {
        let Some(followers) = self.followers.get(&job) else { return };
        for follower in followers.concerned(news, to) {
            self.direct(follower, Directive::News(job, news.clone()), effects);
        }
    }

    pub(super) fn release_held(&mut self, effects: &mut Effects) {
        if self.in_flight > 0 {
            return;
        }
        for held in mem::take(&mut self.held) {
            match held {
                Held::Reply(ticket, answer) => effects.confirm(ticket, answer),
                Held::Forget(ticket, job) | Held::VetForget(ticket, job) => match self.check_forget(job) {
                    Ok(()) => {
                        if matches!(held, Held::Forget(..)) {
                            effects.record(Record::Forget(job));
                        }
                        effects.confirm(ticket, Answer::Done)
                    }
                    Err(failure) => effects.refuse(ticket, failure),
                },
                Held::Shutdown(ticket) => {
                    effects.send(Message::Account(AccountId(0), AccountMessage::Shutdown(ticket)))
                }
            }
        }
    }

    fn check_forget(&self, job: JobId) -> Result<(), Failure> {
        if self.live.contains_key(&job) {
            refuse!("job {job} has not ended; cancel it or wait for it first");
        }
        if let Some(follower) = self.followers.get(&job).and_then(Followers::first) {
            refuse!("unfinished job {follower} refers to job {job}; forget it once that has ended");
        }
        Ok(())
    }
}
