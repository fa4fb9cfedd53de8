//! Builds histories for tests.

use std::ops::Range;

use allot_common::{config::PolicyName, ids::JobId, spec::DEFAULT_ACCOUNT, states::Outcome, units::Milli};
use allot_core::history::{AccountSample, History, PastAttempt, PastJob, PastNode};

pub(crate) struct Scenario(History);

impl Scenario {
    pub(crate) fn on(nodes: impl IntoIterator<Item = impl Into<String>>) -> Self {
        let nodes = nodes.into_iter().map(|name| PastNode { name: name.into(), cpus: Milli::whole(4) }).collect();
        Self(History { nodes, ..History::default() })
    }

    pub(crate) fn job(&mut self, policy: PolicyName, submitted_ms: u64, finished_ms: Option<u64>) -> &mut PastJob {
        let (id, account) = (JobId(self.0.jobs.len() as u64 + 1), DEFAULT_ACCOUNT.into());
        self.0.jobs.push(PastJob { id, account, policy, submitted_ms, finished_ms, cancelled: false });
        self.0.jobs.last_mut().unwrap()
    }

    /// A successful attempt of a new task of the latest job, ready since that was submitted.
    pub(crate) fn attempt(&mut self, node: u32, ms: Range<u64>) -> &mut PastAttempt {
        let job = self.0.jobs.last().unwrap();
        self.0.attempts.push(PastAttempt {
            job: job.id,
            group: 0,
            position: self.0.attempts.len() as u32,
            node,
            cpus: Milli::ONE,
            ready_ms: job.submitted_ms,
            started_ms: ms.start,
            end: Some((ms.end, Outcome::Succeeded)),
        });
        self.0.attempts.last_mut().unwrap()
    }

    /// Pauses the latest job for a time.
    pub(crate) fn pause(&mut self, ms: Range<u64>) {
        self.0.pauses.push((self.0.jobs.last().unwrap().id, ms));
    }

    pub(crate) fn sample(&mut self, account: &str, at_ms: u64, balance: Vec<f64>) {
        self.0.samples.push(AccountSample { account: account.into(), at_ms, balance });
    }

    pub(crate) fn named(self, source: &str) -> (String, History) {
        (source.into(), self.0)
    }
}
