//! Records for tests, one by one and as a seeded stream that a ring could have written.

use std::{collections::BTreeMap, sync::Arc};

use allot_common::{
    config::PolicyName,
    ids::{AttemptId, JobId, NodeId},
    plan::Plan,
    spec::{GroupSpec, JobSpec, TaskSet, Upstream},
    states::{Counts, JobState, Outcome, Stream, TaskState},
    wire::worker::{Ending, Output},
};
use allot_core::{
    pool_record::{PoolRecord, Stage},
    record::{
        Attempt, Checkpoint, Eviction, GroupCheckpoint, Ledger, Level, NewJob, NodeRecord, Prospect, Record, Spent,
        Submission, Successors, Summary, Transfer,
    },
    room::Room,
};
use fastrand::Rng;

const ACCOUNTS: [&str; 3] = ["Zed", "ann's", "émile"];

pub(super) fn plan(name: &str, after: &[JobId]) -> Arc<Plan> {
    let group = GroupSpec {
        name: "main".into(),
        tasks: TaskSet::Array("1-100000".into()),
        after: after.iter().copied().map(Upstream::Job).collect(),
        ..GroupSpec::default()
    };
    Arc::new(
        Plan::new(JobSpec {
            name: name.into(),
            account: None,
            priority: -3,
            groups: vec![group],
            ..JobSpec::default()
        })
        .unwrap(),
    )
}

pub(super) fn job(id: u64, after: &[JobId]) -> Record {
    let submission = Submission {
        plan: plan("it's $1", after),
        key: Some(format!("key {id}")),
        by: "admin".into(),
        chunks: Vec::new(),
    };
    Record::Job(Box::new(NewJob { id: JobId(id), submission, submitted_ms: 1 << 41, policy: PolicyName::Pack }))
}

pub(super) fn node(id: u32, name: &str) -> Record {
    Record::Node(NodeId(id), Box::new(NodeRecord { name: name.into(), identity: u64::MAX, ..NodeRecord::default() }))
}

pub(super) fn id(job: u64, position: u32) -> AttemptId {
    AttemptId { job: JobId(job), group: 0, position, number: 1 }
}

pub(super) fn attempt(id: AttemptId) -> Attempt {
    let grant = Room { cpus: 1500, mem: 1 << 40, gpus: vec![0, 250] };
    Attempt {
        id,
        node: NodeId(0),
        grant,
        level: Level(2),
        paid: -7,
        borrowed: true,
        may_move: id.position % 2 == 1,
        ready_ms: 5,
        started_ms: 1 << 41,
        gang: None,
    }
}

pub(super) fn output(attempt: AttemptId, offset: u64, bytes: &[u8]) -> Record {
    Record::Output(0, Output { attempt, stream: Stream::Stdout, offset, bytes: bytes.into() })
}

pub(super) fn checkpoint(job: JobId, state: JobState, skipped: u32, revived: bool) -> Record {
    let finished_ms = state.is_finished().then_some(1 << 42);
    let groups = vec![GroupCheckpoint { ended: vec![(0, skipped, TaskState::Skipped)], ..GroupCheckpoint::default() }];
    let summary = Summary { state, priority: 9, finished_ms, counts: Counts { skipped, ..Counts::default() } };
    Record::Checkpoint(
        job,
        Box::new(Checkpoint { priority: 9, revived, finished_ms, groups, ..Checkpoint::default() }),
        summary,
    )
}

/// Makes every kind of record.
pub(super) struct Seeded {
    rng: Rng,
    /// It numbers tasks and transfers, and spaces ledgers so that each has a sample of its own.
    step: u32,
    pub(super) last_job: u64,
    jobs: Vec<JobId>,
    nodes: u32,
    open: Vec<AttemptId>,
    evicted: Vec<AttemptId>,
    last_transfer: BTreeMap<&'static str, u64>,
}

impl Seeded {
    pub(super) fn new(seed: u64) -> Self {
        let (rng, last_transfer) = (Rng::with_seed(seed), BTreeMap::new());
        Self { rng, step: 0, last_job: 0, jobs: vec![], nodes: 0, open: vec![], evicted: vec![], last_transfer }
    }

    pub(super) fn take(&mut self, count: usize) -> Vec<Record> {
        std::iter::repeat_with(|| self.try_one()).flatten().take(count).collect()
    }

    fn try_one(&mut self) -> Option<Record> {
        self.step += 1;
        let (some_job, account) = (self.rng.choice(&self.jobs).copied(), self.rng.choice(ACCOUNTS)?);
        Some(match self.rng.u8(..26) {
            0..3 => {
                self.last_job += 1;
                self.jobs.push(JobId(self.last_job));
                job(self.last_job, some_job.as_slice())
            }
            3..6 => {
                let states = [JobState::Running, JobState::Paused, JobState::Failed, JobState::Cancelled];
                checkpoint(some_job?, self.rng.choice(states)?, self.rng.u32(..2), self.rng.bool())
            }
            6 => {
                let job = some_job?;
                self.jobs.retain(|other| *other != job);
                self.open.retain(|attempt| attempt.job != job);
                (!self.evicted.iter().any(|attempt| attempt.job == job)).then_some(Record::Forget(job))?
            }
            7 => {
                let id = self.rng.u32(..=self.nodes);
                self.nodes = self.nodes.max(id + 1);
                node(id, &format!("node {}", self.step))
            }
            8..14 => self.start(some_job?)?,
            14..18 => {
                let ending = Ending::plain(self.rng.choice([Outcome::Succeeded, Outcome::Lost])?, 0);
                Record::Ended(take_one(&mut self.rng, &mut self.open)?, self.step.into(), ending)
            }
            18 if self.rng.bool() => {
                let machines = vec![(1, Stage::Leaving), (self.step, Stage::Starting)];
                let pool =
                    PoolRecord { last_number: self.step, machines, last_error: Some((1 << 41, account.to_string())) };
                Record::Pool(format!("p{}", self.step % 2), Box::new(pool))
            }
            18 => output(*self.rng.choice(&self.open)?, self.step.into(), &[0, 255, b'\n']),
            19 | 20 => self.evict(account)?,
            21 => self.settle(account)?,
            22 => {
                let prospect = Prospect { number: 2, level: Level(1), may_move: true, ready_ms: 0, queued_ms: 0 };
                let successors = Successors { job: some_job?, group: 0, tasks: vec![(3..self.step + 4, prospect)] };
                Record::Successors(NodeId(self.rng.choice(0..self.nodes)?), self.rng.bool().then(|| successors.into()))
            }
            23 => Record::Spent(some_job?, Spent { group: 0, positions: self.step..self.step + 9, number: 3 }),
            _ => self.ledger(account),
        })
    }

    fn start(&mut self, job: JobId) -> Option<Record> {
        let mut attempt = attempt(id(job.0, self.step));
        attempt.node = NodeId(self.rng.choice(0..self.nodes)?);
        if self.rng.bool() {
            (attempt.level, attempt.borrowed, attempt.grant.gpus) = (Level::FREE, false, Vec::new());
        }
        self.open.push(attempt.id);
        Some(Record::Started(attempt))
    }

    fn evict(&mut self, account: &str) -> Option<Record> {
        let running = *self.rng.choice(&self.open)?;
        let attempt = if self.rng.u8(..4) == 0 { AttemptId { number: 2, ..running } } else { running };
        (!self.evicted.contains(&attempt)).then(|| {
            self.evicted.push(attempt);
            let payer = self.rng.bool().then(|| (ACCOUNTS[0].into(), Level(1)));
            Record::Eviction(Eviction { attempt, account: account.into(), payer, cost: Some([1, 2, 3, 4, 5]) })
        })
    }

    fn settle(&mut self, account: &'static str) -> Option<Record> {
        let (attempt, id) = (take_one(&mut self.rng, &mut self.evicted)?, self.step.into());
        self.last_transfer.insert(account, id);
        let transfer = |account: &str| Transfer { id, account: account.into(), amounts: [i64::MIN, 0, 1, 2, 3] };
        Some(Record::Settlement(attempt, ACCOUNTS.map(transfer).into()))
    }

    fn ledger(&mut self, account: &str) -> Record {
        let costs_age_ms = self.rng.u64(..2);
        let open = self.open.iter().filter(|_| costs_age_ms == 0);
        let ledger = Ledger {
            at_ms: u64::from(self.step) * 2000,
            balances: [self.rng.i64(..1000).max(-9) * 500_000, 0, 0, 0, 0],
            caps: [1 << 50, 0, 0, 0, 0],
            last_transfer: self.last_transfer.get(account).copied().unwrap_or(0),
            costs_age_ms,
            costs: open.map(|attempt| (*attempt, Level(0), [1; 5])).collect(),
        };
        Record::Ledger(account.into(), ledger.into(), Box::new([(1_000_000, 500_000); 6]))
    }
}

fn take_one<T>(rng: &mut Rng, items: &mut Vec<T>) -> Option<T> {
    rng.choice(0..items.len()).map(|place| items.swap_remove(place))
}
