//! A load on which placement matters: tasks of one core, and between them tasks that need a whole worker.

use std::ops::RangeInclusive;

use allot_common::{
    spec::{Cpus, GroupSpec, JobSpec, Needs, TaskSet},
    units::Milli,
};
use fastrand::Rng;

const MOST_JOBS: u64 = 54;
/// A small cluster gets fewer jobs, so that it takes no longer.
const JOBS_PER_CORE: u64 = 6;
const GAP_MS: RangeInclusive<u64> = 80..=110;
const NARROW_MS: RangeInclusive<u64> = 200..=260;
const WIDE_MS: RangeInclusive<u64> = 15..=30;
const MOST_NARROW_TASKS: u64 = 100;

/// Sleeping jobs for workers of so many whole cores, each with its milliseconds from the start. Every third job has
/// several tasks of one core. The others have one short task, as wide as the largest worker.
pub fn jobs(workers: &[u64], seed: u64) -> Vec<(u64, JobSpec)> {
    let (cores, largest) = (workers.iter().sum::<u64>(), workers.iter().copied().fold(1, u64::max));
    // Two narrow jobs fit on the other workers, so a slow machine, on which they overlap, has the same winner.
    let narrow = (cores.saturating_sub(largest) / 2).clamp(1, MOST_NARROW_TASKS);
    let (mut rng, mut next_ms) = (Rng::with_seed(seed), 0);
    let job = |number: u64| {
        let (kind, cores, count, duration) = match number % 3 {
            1 => ("narrow", 1, narrow, NARROW_MS),
            _ => ("wide", largest, 1, WIDE_MS),
        };
        let tasks = TaskSet::Sleeps { ms: (0..count).map(|_| rng.u64(duration.clone())).collect() };
        let needs = Needs { cpus: Cpus::Cores(Milli::whole(cores)), ..Needs::default() };
        let groups = vec![GroupSpec { name: kind.into(), tasks, needs, ..GroupSpec::default() }];
        let at_ms = next_ms;
        next_ms += rng.u64(GAP_MS);
        (at_ms, JobSpec { name: format!("{kind}-{number}"), groups, ..JobSpec::default() })
    };
    (1..=MOST_JOBS.min(JOBS_PER_CORE * cores)).map(job).collect()
}

#[cfg(test)]
mod tests {
    use allot_common::config::{
        Config,
        PolicyName::{LeastLoaded, Pack, Random, RoundRobin},
    };
    use serde_json::json;

    use super::*;
    use crate::{Report, simulation::Workload};

    fn conclusion(workers: &[u64], seed: u64) -> String {
        let listed = Vec::from_iter(workers.iter().map(|slots| json!({"slots": slots})));
        let config = Config::parse(&json!({"workers": listed}).to_string()).unwrap();
        let workload = Workload::from_jobs(jobs(workers, seed)).unwrap();
        let run = |policy| (String::new(), workload.simulate(&config, policy, seed).unwrap().history);
        Report::new(&[Random, RoundRobin, LeastLoaded, Pack].map(run)).conclusion().unwrap().into()
    }

    #[test]
    fn packing_wins_whatever_the_seed() {
        for seed in 0..10 {
            let text = conclusion(&[5, 7, 3], seed);
            assert!(text.starts_with("pack did best") && text.contains("tasks of 7 cores waited"), "{seed}: {text}");
        }
    }

    #[test]
    fn on_one_worker_there_is_nothing_to_win() {
        assert!(conclusion(&[8], 1).contains("within the noise"));
    }
}
