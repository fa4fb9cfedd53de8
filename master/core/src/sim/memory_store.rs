//! A store in memory. It is also the model of what records mean, which the real store is tested against.

use std::{collections::BTreeMap, sync::Arc};

use allot_common::{
    calls::CallId,
    ids::{AttemptId, JobId, NodeId},
    plan::Plan,
    states::{JobState, Outcome},
    units::Milli,
    wire::worker::Ending,
};

use crate::{
    gang::{GangProgress, GangRecord},
    history::{AccountSample, History, PastAttempt, PastJob, PastNode},
    pool_record::PoolRecord,
    record::{
        Attempt, Checkpoint, Eviction, Ledger, NewJob, NodeRecord, Record, Spent, Stored, StoredJob, Successors,
        Summary, Transfer,
    },
    room::Room,
};

struct Job {
    new: NewJob,
    plan: Arc<Plan>,
    checkpoint: Option<(Checkpoint, Summary)>,
    attempts: BTreeMap<AttemptId, (Attempt, Option<(u64, Outcome)>)>,
    spent: Vec<Spent>,
    links: BTreeMap<CallId, Vec<CallId>>,
}

impl Job {
    fn finished_ms(&self) -> Option<u64> {
        self.checkpoint.as_ref()?.0.finished_ms
    }

    fn finished_with_skips(&self) -> bool {
        self.checkpoint.as_ref().is_some_and(|(_, summary)| summary.finished_ms.is_some() && summary.counts.skipped > 0)
    }
}

/// What has been committed. Output is not kept.
#[derive(Default)]
pub struct MemoryStore {
    last_job: u64,
    jobs: BTreeMap<JobId, Job>,
    /// Those that have not ended.
    gangs: BTreeMap<AttemptId, GangProgress>,
    nodes: Vec<NodeRecord>,
    successors: BTreeMap<NodeId, Successors>,
    pools: BTreeMap<String, PoolRecord>,
    ledgers: BTreeMap<String, Ledger>,
    transfers: Vec<Transfer>,
    evictions: BTreeMap<AttemptId, Eviction>,
    samples: Vec<AccountSample>,
}

impl MemoryStore {
    /// Commits one record.
    pub fn apply(&mut self, record: Record) {
        match record {
            Record::Job(new) => {
                self.last_job = new.id.0;
                self.jobs.insert(
                    new.id,
                    Job {
                        plan: new.submission.plan.clone(),
                        new: *new,
                        checkpoint: None,
                        attempts: BTreeMap::new(),
                        spent: Vec::new(),
                        links: BTreeMap::new(),
                    },
                );
            }
            Record::Calls(id, calls) => {
                let job = self.job_mut(id);
                for call in calls {
                    let group = &mut Arc::make_mut(&mut job.plan).groups[call.id.0 as usize];
                    *group = Arc::new(group.with_calls(call.id.1 + 1).expect("calls can be laid out"));
                    job.links.extend(call.parents().next().map(|_| (call.id, call.parents().collect())));
                }
            }
            Record::Replan(id, plan) => self.job_mut(id).plan = plan,
            Record::Checkpoint(id, checkpoint, summary) => self.job_mut(id).checkpoint = Some((*checkpoint, summary)),
            Record::Forget(id) => drop(self.jobs.remove(&id)),
            Record::Started(attempt) => {
                let earlier = self.job_mut(attempt.id.job).attempts.insert(attempt.id, (attempt, None));
                assert!(earlier.is_none(), "an attempt number was given twice: {earlier:?}");
            }
            Record::Ended(id, at_ms, ending) => {
                let (_, end) = self.job_mut(id.job).attempts.get_mut(&id).expect("an attempt starts before it ends");
                assert!(end.replace((at_ms, ending.outcome)).is_none(), "attempt {id} ended twice");
                self.gangs.remove(&id);
            }
            Record::Successors(node, Some(successors)) => drop(self.successors.insert(node, *successors)),
            Record::Successors(node, None) => drop(self.successors.remove(&node)),
            Record::Spent(id, spent) => {
                let all = &mut self.job_mut(id).spent;
                all.push(spent);
                all.sort_by_key(|spent| (spent.group, spent.positions.start, spent.number));
            }
            Record::Gang(id, record) => self.advance(id, *record),
            Record::Notices(..) | Record::Output(..) | Record::Cut(..) | Record::Value(..) => {}
            Record::Node(id, node) if id.0 as usize == self.nodes.len() => self.nodes.push(*node),
            Record::Node(id, node) => self.nodes[id.0 as usize] = *node,
            Record::Ledger(account, mut ledger, _) => {
                if let Some(last) = self.ledgers.get_mut(&*account).filter(|_| ledger.costs_age_ms > 0) {
                    ledger.costs = std::mem::take(&mut last.costs);
                }
                self.transfers.retain(|transfer| transfer.account != account || transfer.id > ledger.last_transfer);
                self.samples.push(AccountSample {
                    account: account.to_string(),
                    at_ms: ledger.at_ms,
                    balance: ledger.balance_seconds(),
                });
                self.ledgers.insert(account.to_string(), *ledger);
            }
            Record::Pool(name, pool) => drop(self.pools.insert(name, *pool)),
            Record::Eviction(eviction) => drop(self.evictions.insert(eviction.attempt, eviction)),
            Record::Settlement(attempt, transfers) => {
                self.evictions.remove(&attempt);
                self.transfers.extend(transfers);
            }
        }
    }

    fn advance(&mut self, id: AttemptId, record: GangRecord) {
        let gang = self.gangs.entry(id).or_default();
        match record {
            GangRecord::Formed(_) => {}
            GangRecord::Enlisted(rank) => gang.enlisted.insert(gang.enlisted.partition_point(|it| *it < rank), rank),
            GangRecord::Cleared(port) => gang.port = Some(port),
            GangRecord::Ended(rank, ending) => {
                gang.enlisted.retain(|other| *other != rank);
                let at = gang.endings.partition_point(|(other, _)| *other < rank);
                gang.endings.insert(at, (rank, Ending { setup_failed: false, ..ending }));
            }
        }
    }

    fn job_mut(&mut self, id: JobId) -> &mut Job {
        self.jobs.get_mut(&id).expect("a job is stored before anything about it")
    }

    /// Answers [`Outgoing::Fetch`](crate::effects::Outgoing::Fetch).
    pub fn job(&self, id: JobId) -> Option<StoredJob> {
        let job = self.jobs.get(&id)?;
        Some(StoredJob {
            id,
            plan: job.plan.clone(),
            submitted_ms: job.new.submitted_ms,
            checkpoint: job.checkpoint.as_ref().map(|(checkpoint, _)| checkpoint.clone()),
            ended: job
                .attempts
                .values()
                .filter_map(|(attempt, end)| Some((attempt.id, attempt.node, end.as_ref()?.1, attempt.may_move)))
                .collect(),
            open: job.attempts.values().filter(|(_, end)| end.is_none()).map(|(attempt, _)| attempt.clone()).collect(),
            successors: Vec::new(),
            links: job.links.clone().into_iter().collect(),
            spent: Vec::new(),
        })
    }

    /// Answers [`Outgoing::FindSkipped`](crate::effects::Outgoing::FindSkipped).
    pub fn skipped_after(&self, upstream: JobId) -> Vec<JobId> {
        self.skipped_where(|job| job == upstream)
    }

    fn skipped_where(&self, upstream: impl Fn(JobId) -> bool) -> Vec<JobId> {
        let skipped = self.jobs.iter().filter(|(_, job)| job.finished_with_skips());
        skipped.filter(|(_, job)| job.plan.upstream_jobs().into_iter().any(&upstream)).map(|(id, _)| *id).collect()
    }

    /// What a master would start from.
    pub fn stored(&self) -> Stored {
        let unsettled = |job: &Job| {
            job.checkpoint.as_ref().is_none_or(|(checkpoint, _)| checkpoint.revived || checkpoint.finished_ms.is_none())
        };
        // An eviction can be committed without the start of its victim, which then never happened.
        let outcome = |id: &AttemptId| match self.jobs.get(&id.job).and_then(|job| job.attempts.get(id)) {
            Some((_, end)) => end.map(|(_, outcome)| outcome),
            None => Some(Outcome::Lost),
        };
        Stored {
            last_job: self.last_job,
            jobs: self
                .jobs
                .iter()
                .filter(|(_, job)| job.finished_ms().is_none())
                .filter_map(|(id, job)| {
                    let own = self.successors.iter().filter(|(_, it)| it.job == *id);
                    let successors = own.map(|(node, it)| (*node, it.clone())).collect();
                    Some(StoredJob { successors, spent: job.spent.clone(), ..self.job(*id)? })
                })
                .collect(),
            gangs: self.gangs.clone(),
            recheck: self.skipped_where(|upstream| self.jobs.get(&upstream).is_some_and(unsettled)),
            nodes: self.nodes.clone(),
            pools: self.pools.clone(),
            ledgers: self.ledgers.clone(),
            transfers: self.transfers.clone(),
            evictions: self.evictions.iter().map(|(id, eviction)| (eviction.clone(), outcome(id))).collect(),
        }
    }

    /// Everything that has happened, for analysis, but for pauses: the real store has those in its audit record.
    pub fn history(&self) -> History {
        let jobs = self.jobs.iter().map(|(id, job)| PastJob {
            id: *id,
            account: job.plan.account.clone(),
            policy: job.new.policy,
            submitted_ms: job.new.submitted_ms,
            finished_ms: job.finished_ms(),
            cancelled: job.checkpoint.as_ref().is_some_and(|(_, summary)| summary.state == JobState::Cancelled),
        });
        let attempts = || self.jobs.values().flat_map(|job| job.attempts.values());
        let past = |(attempt, end): &(Attempt, _), (node, grant): (NodeId, &Room)| PastAttempt {
            job: attempt.id.job,
            group: attempt.id.group,
            position: attempt.id.position,
            node: node.0,
            cpus: Milli(grant.cpus),
            ready_ms: attempt.ready_ms,
            started_ms: attempt.started_ms,
            end: *end,
        };
        History {
            nodes: self.nodes.iter().map(|node| PastNode { name: node.name.clone(), cpus: node.offer.cpus }).collect(),
            jobs: jobs.collect(),
            attempts: attempts().map(|it| past(it, (it.0.node, &it.0.grant))).collect(),
            members: attempts()
                .filter(|it| it.0.gang.is_some())
                .flat_map(|it| it.0.parts().skip(1).map(move |part| past(it, part)))
                .collect(),
            pauses: Vec::new(),
            samples: self.samples.clone(),
        }
    }
}
