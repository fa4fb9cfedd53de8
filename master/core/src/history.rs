//! What happened on a cluster, as analysis reads it from a store or gathers it from a simulation.

use std::ops::Range;

use allot_common::{config::PolicyName, ids::JobId, states::Outcome, units::Milli};

/// Every job that is still known. Times are milliseconds on the master's clock.
#[derive(Debug, Clone, Default)]
pub struct History {
    /// The nodes, indexed by [`PastAttempt::node`].
    pub nodes: Vec<PastNode>,
    /// The jobs, in id order.
    pub jobs: Vec<PastJob>,
    /// Their attempts.
    pub attempts: Vec<PastAttempt>,
    /// For those that are gangs, the same again for each member after rank 0, with its own node and cores.
    pub members: Vec<PastAttempt>,
    /// When jobs were paused, up to their resume, in time order for each job.
    pub pauses: Vec<(JobId, Range<u64>)>,
    /// How accounts fared, in time order.
    pub samples: Vec<AccountSample>,
}

/// A node, as it was last seen.
#[derive(Debug, Clone)]
pub struct PastNode {
    /// Its name.
    pub name: String,
    /// Its cores.
    pub cpus: Milli,
}

/// A job.
#[derive(Debug, Clone)]
pub struct PastJob {
    /// Its id.
    pub id: JobId,
    /// Who paid.
    pub account: String,
    /// The master's policy when it was submitted.
    pub policy: PolicyName,
    /// When it was accepted.
    pub submitted_ms: u64,
    /// When it ended, if it has.
    pub finished_ms: Option<u64>,
    /// Whether it ended in the state `cancelled`, so that its length says nothing about the scheduler.
    pub cancelled: bool,
}

/// An attempt.
#[derive(Debug, Clone)]
pub struct PastAttempt {
    /// Its job.
    pub job: JobId,
    /// Its group's id in the job.
    pub group: u32,
    /// Its task's position in the group.
    pub position: u32,
    /// Where it ran.
    pub node: u32,
    /// The cores that it held.
    pub cpus: Milli,
    /// When its task became ready.
    pub ready_ms: u64,
    /// When it was assigned.
    pub started_ms: u64,
    /// When and how it ended, if it has.
    pub end: Option<(u64, Outcome)>,
}

/// An account's balances at one moment.
#[derive(Debug, Clone)]
pub struct AccountSample {
    /// The account's name.
    pub account: String,
    /// When.
    pub at_ms: u64,
    /// Core-seconds at each of its levels; empty without quota.
    pub balance: Vec<f64>,
}
