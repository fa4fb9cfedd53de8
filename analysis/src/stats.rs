//! The figures of each policy, and which jobs and attempts count towards them.

use std::collections::BTreeMap;

use allot_common::{config::PolicyName, states::Outcome};
use serde::Serialize;

use crate::runs::Run;

/// How one policy did, over every source.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct PolicyStats {
    /// The policy.
    pub policy: PolicyName,
    /// Jobs that ended and were not cancelled.
    pub jobs: u64,
    /// Tasks with an attempt that ran to its own end.
    pub tasks: u64,
    /// From start to end, of the attempts that ran to their own end.
    pub task_time: Summary,
    /// From submission to end, of the counted jobs.
    pub job_time: Summary,
    /// From ready to start, of every attempt, less the time that its job was paused.
    pub wait_time: Summary,
}

/// Some durations in seconds. Every figure is `None` if there was nothing to measure.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize)]
pub struct Summary {
    /// The mean.
    pub mean_s: Option<f64>,
    /// The middle one, or the mean of the middle two.
    pub median_s: Option<f64>,
    /// The shortest that at least 99% do not exceed.
    pub p99_s: Option<f64>,
}

impl PolicyStats {
    /// What the report calls each of [`Self::measures`].
    pub(crate) const MEASURES: [&str; 3] = ["Task time", "Job time", "Waiting time"];

    pub(crate) fn measures(&self) -> [Summary; 3] {
        [self.task_time, self.job_time, self.wait_time]
    }

    fn of(policy: PolicyName, runs: &[&Run]) -> Self {
        let job_ms = job_times_ms(runs);
        let (mut tasks, mut task_ms, mut wait_ms) = (0, Vec::new(), Vec::new());
        for run in runs {
            let mut ended = Vec::new();
            for attempt in &run.attempts {
                wait_ms.push(run.wait_ms(attempt));
                if let Some((end_ms, _)) = attempt.end.filter(|(_, outcome)| is_own_end(*outcome)) {
                    task_ms.push(end_ms.saturating_sub(attempt.started_ms));
                    ended.push((attempt.job, attempt.group, attempt.position));
                }
            }
            ended.sort_unstable();
            ended.dedup();
            tasks += ended.len() as u64;
        }
        let jobs = job_ms.len() as u64;
        let [task_time, job_time, wait_time] = [task_ms, job_ms, wait_ms].map(Summary::of);
        Self { policy, jobs, tasks, task_time, job_time, wait_time }
    }
}

impl Summary {
    /// What the report calls each of [`Self::figures`].
    pub(crate) const FIGURES: [&str; 3] = ["mean", "median", "99th percentile"];

    pub(crate) fn figures(self) -> [Option<f64>; 3] {
        [self.mean_s, self.median_s, self.p99_s]
    }

    fn of(mut ms: Vec<u64>) -> Self {
        let count = ms.len();
        if count == 0 {
            return Self::default();
        }
        ms.sort_unstable();
        Self {
            mean_s: Some(ms.iter().map(|ms| *ms as f64).sum::<f64>() / count as f64 / 1000.0),
            median_s: Some((ms[(count - 1) / 2] as f64).midpoint(ms[count / 2] as f64) / 1000.0),
            p99_s: Some(ms[(count * 99).div_ceil(100) - 1] as f64 / 1000.0),
        }
    }
}

/// How long each job that counts took, in the order of submission.
pub(crate) fn job_times_ms(runs: &[&Run]) -> Vec<u64> {
    let jobs = runs.iter().flat_map(|run| &run.jobs).filter(|job| !job.cancelled);
    jobs.filter_map(|job| Some(job.finished_ms?.saturating_sub(job.submitted_ms))).collect()
}

/// Whether the attempt's length was the task's own doing, and not cut short from outside.
fn is_own_end(outcome: Outcome) -> bool {
    matches!(outcome, Outcome::Succeeded | Outcome::Failed | Outcome::TimedOut | Outcome::OutOfMemory)
}

/// Pools the runs of each policy.
pub(crate) fn per_policy(runs: &[Run]) -> Vec<PolicyStats> {
    let mut by_policy = BTreeMap::<_, Vec<_>>::new();
    for run in runs {
        by_policy.entry(run.policy).or_default().push(run);
    }
    by_policy.into_iter().map(|(policy, runs)| PolicyStats::of(policy, &runs)).collect()
}

#[cfg(test)]
mod tests {
    use PolicyName::{Pack, Random};

    use super::*;
    use crate::{Report, scenario::Scenario};

    #[test]
    fn summaries() {
        let cases = [
            (vec![], [None; 3]),
            (vec![1500], [1.5; 3].map(Some)),
            (vec![9000, 1000, 2000], [4.0, 2.0, 9.0].map(Some)),
            ((1..=200).map(|s| s * 1000).collect(), [100.5, 100.5, 198.0].map(Some)),
        ];
        for (ms, expected) in cases {
            assert_eq!(Summary::of(ms).figures(), expected);
        }
    }

    #[test]
    fn work_that_was_cut_short_or_still_runs_does_not_count() {
        let mut past = Scenario::on(["a"]);
        past.job(Random, 0, Some(9000));
        past.attempt(0, 1000..3000).end = Some((3000, Outcome::Failed));
        past.attempt(0, 4000..8000).position = 0;
        for outcome in [Outcome::Cancelled, Outcome::Preempted, Outcome::Lost, Outcome::NotStarted] {
            past.attempt(0, 0..0).end = Some((1, outcome));
        }
        past.job(Random, 0, Some(1)).cancelled = true;
        past.job(Random, 0, None);
        past.attempt(0, 2000..2000).end = None;
        let report = Report::new(&[past.named("x")]);
        let stats = &report.policies()[0];
        assert_eq!((stats.jobs, stats.tasks), (1, 1));
        assert_eq!(stats.measures().map(|summary| summary.mean_s), [3.0, 9.0, 1.0].map(Some));
    }

    #[test]
    fn a_policy_pools_its_jobs_from_every_source() {
        let (mut first, mut second) = (Scenario::on(["a"]), Scenario::on(["a"]));
        first.job(Pack, 0, Some(1000));
        first.attempt(0, 0..1000);
        first.job(Random, 0, None);
        second.job(Pack, 0, Some(3000));
        second.attempt(0, 0..3000);
        let report = Report::new(&[first.named("x"), second.named("y")]);
        let json = serde_json::to_value(report.policies()).unwrap();
        assert_eq!((&json[0]["policy"], json[0]["job_time"]["mean_s"].is_null()), (&"random".into(), true));
        assert_eq!((&json[1]["tasks"], &json[1]["job_time"]["median_s"]), (&2.into(), &2.0.into()));
    }
}
