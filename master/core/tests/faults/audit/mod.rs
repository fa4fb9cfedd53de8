//! The rules, judged from outside the machines: by what is committed, acknowledged and really run.
//!
//! News takes time to go round the ring, so a booking may ignore a change that was made just before it. An
//! *era* ends whenever the ring is at rest, and no booking may ignore a change from an earlier era.

mod attempts;
mod gangs;
mod jobs;
mod processes;
mod quota;
mod successors;
mod tasks;

use std::collections::{BTreeMap, BTreeSet};

use allot_common::{
    config::{Borrowing, Config},
    ids::{AttemptId, JobId},
};
use allot_core::{
    effects::LinkId,
    pool_record::Stage,
    record::{NodeRecord, Record, Stored},
};

use self::{
    attempts::{AttemptFacts, labels},
    jobs::JobFacts,
    processes::Process,
    quota::Books,
    successors::Successor,
};
pub(crate) use self::{jobs::Mark, processes::could_hold};
use crate::Tally;

#[derive(Default)]
pub(crate) struct Audit {
    pub(crate) tally: Tally,
    era: u64,
    /// Every config that any master was given. What one of them allows may still be running.
    configs: Vec<Config>,
    jobs: BTreeMap<JobId, JobFacts>,
    attempts: BTreeMap<AttemptId, AttemptFacts>,
    successors: BTreeMap<AttemptId, Successor>,
    /// Those that were written off with their workers.
    spent: BTreeSet<AttemptId>,
    nodes: BTreeMap<u32, NodeRecord>,
    /// Each label that a node has had.
    labels_ever: BTreeSet<(u32, String, String)>,
    /// What the workers run now, with its rank.
    processes: BTreeMap<(AttemptId, u32), Process>,
    books: Books,
}

impl Audit {
    pub(crate) fn new(config: &Config) -> Self {
        Self { configs: vec![config.clone()], ..Self::default() }
    }

    pub(crate) fn allow(&mut self, config: &Config) {
        self.configs.push(config.clone());
    }

    pub(crate) fn count(&mut self, what: &str) {
        self.count_many(what, 1);
    }

    pub(crate) fn count_many(&mut self, what: &str, times: usize) {
        if times > 0 {
            *self.tally.entry(what.into()).or_default() += times as u64;
        }
    }

    pub(crate) fn on_calm(&mut self, is_open: impl Fn(LinkId) -> bool) {
        self.check_standing(is_open);
        self.era += 1;
    }

    /// A master starts, at this time on its own clock.
    pub(crate) fn on_restart(&mut self, now_ms: u64, stored: &Stored) {
        self.era += 1;
        self.books.restarted(now_ms);
        self.count_many("transfers pending at a restart", stored.transfers.len());
        let machines = stored.pools.values().flat_map(|pool| &pool.machines);
        self.count_many(
            "starts under way at a restart",
            machines.filter(|(_, stage)| *stage == Stage::Starting).count(),
        );
        self.count_many("gangs open at a restart", stored.gangs.len());
        self.count_many("evictions pending at a restart", stored.evictions.len());
    }

    pub(crate) fn on_commit(&mut self, record: &Record) {
        match record {
            Record::Job(new) => self.on_job(new),
            Record::Replan(job, plan) => self.on_replan(*job, plan),
            Record::Calls(job, calls) => self.on_calls(*job, calls),
            Record::Value(..) => panic!("no task has a value"),
            Record::Checkpoint(job, checkpoint, summary) => self.on_checkpoint(*job, checkpoint, summary),
            Record::Notices(job, _) => assert!(!self.unfinished_jobs().contains(job), "job {job} has not ended"),
            Record::Forget(job) => self.on_forget(*job),
            Record::Started(attempt) => self.on_started(attempt),
            Record::Ended(attempt, at_ms, ending) => self.on_ended(*attempt, *at_ms, ending.outcome),
            Record::Successors(node, successors) => self.on_successors(*node, successors.as_deref()),
            Record::Spent(job, spent) => self.on_spent(*job, spent),
            Record::Gang(attempt, record) => self.on_gang(*attempt, record),
            Record::Output(_, output) => self.attempt(output.attempt).printed = true,
            Record::Cut(..) => panic!("no task prints enough to be cut"),
            Record::Node(node, record) => {
                self.labels_ever.extend(labels(record).into_iter().map(|(key, value)| (node.0, key, value)));
                self.nodes.insert(node.0, NodeRecord::clone(record));
            }
            Record::Ledger(account, ledger, usage) => self.on_ledger(account, ledger, usage),
            Record::Pool(..) => {}
            Record::Eviction(eviction) => self.on_eviction(eviction),
            Record::Settlement(attempt, transfers) => self.on_settlement(*attempt, transfers),
        }
    }

    fn ever(&self, setting: impl Fn(&Config) -> bool) -> bool {
        self.configs.iter().any(setting)
    }

    fn may_borrow(&self) -> bool {
        self.ever(|config| config.gpu_borrowing != Borrowing::Never)
    }
}
