//! The figures by which simulations are compared.

use allot_common::{config::PolicyName, states::Outcome};
use allot_core::{
    history::{History, PastAttempt},
    sim::Rental,
};
use serde::Serialize;

use super::costs::PoolCost;

/// Slowdown counts a shorter run as this long, so that the shortest tasks do not decide the mean.
const SLOWDOWN_BOUND_MS: u64 = 10_000;

/// How one policy did. A figure is zero if nothing ran.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Figures {
    /// The policy.
    pub policy: PolicyName,
    /// Jobs that ended.
    pub jobs: u64,
    /// Jobs that did not, because no node could run some of their tasks.
    pub unfinished_jobs: u64,
    /// From ready to start, over every attempt.
    pub mean_wait_s: f64,
    /// The longest such wait.
    pub max_wait_s: f64,
    /// max(1, (wait + run) / max(run, 10 s)), over the attempts that were not preempted.
    pub mean_bounded_slowdown: f64,
    /// The share of the cores that was booked during the makespan, from 0 to 1.
    pub utilization: f64,
    /// From the first submission until the last attempt ended.
    pub makespan_s: f64,
    /// What each pool would cost.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub pools: Vec<PoolCost>,
}

impl Figures {
    pub(super) fn of(policy: PolicyName, history: &History, rentals: &[&Rental], pools: Vec<PoolCost>) -> Self {
        let wait_ms = |past: &PastAttempt| past.started_ms - past.ready_ms;
        let run_ms = |past: &PastAttempt| past.end.map_or(0, |(end_ms, _)| end_ms - past.started_ms);
        let slowdown =
            |past| ((wait_ms(past) + run_ms(past)) as f64 / run_ms(past).max(SLOWDOWN_BOUND_MS) as f64).max(1.0);
        let attempts = || history.attempts.iter();
        let completed = attempts().filter(|past| {
            past.end.is_some_and(|(_, outcome)| !matches!(outcome, Outcome::Preempted | Outcome::Requeued))
        });
        let first_ms = history.jobs.first().map_or(0, |job| job.submitted_ms);
        let makespan_ms = attempts().map(|past| past.started_ms + run_ms(past) - first_ms).max().unwrap_or(0) as f64;
        // A pool's worker offers its cores only while it is there.
        let within =
            |ms: Option<u64>| ms.map_or(makespan_ms, |ms| (ms.saturating_sub(first_ms) as f64).min(makespan_ms));
        let absence =
            |it: &&Rental| (makespan_ms - within(it.stopped_ms) + within(it.joined_ms)) * it.offer.cpus.as_f64();
        let absent: f64 = rentals.iter().filter(|rental| rental.joined_ms.is_some()).map(absence).sum();
        let offered = makespan_ms * history.nodes.iter().map(|node| node.cpus.as_f64()).sum::<f64>() - absent;
        let booked: f64 = attempts().chain(&history.members).map(|past| run_ms(past) as f64 * past.cpus.as_f64()).sum();
        let jobs = history.jobs.iter().filter(|job| job.finished_ms.is_some()).count();
        Self {
            policy,
            jobs: jobs as u64,
            unfinished_jobs: (history.jobs.len() - jobs) as u64,
            mean_wait_s: mean(attempts().map(|past| wait_ms(past) as f64 / 1000.0)),
            max_wait_s: attempts().map(wait_ms).max().unwrap_or(0) as f64 / 1000.0,
            mean_bounded_slowdown: mean(completed.map(slowdown)),
            utilization: if offered > 0.0 { booked / offered } else { 0.0 },
            makespan_s: makespan_ms / 1000.0,
            pools,
        }
    }
}

fn mean(values: impl Iterator<Item = f64>) -> f64 {
    let (sum, count) = values.fold((0.0, 0.0), |(sum, count), value| (sum + value, count + 1.0));
    sum / f64::max(count, 1.0)
}
