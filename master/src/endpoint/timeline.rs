//! The last day's use and queue, kept in memory and thinned with age.

use std::collections::BTreeMap;

use allot_common::units::{Milli, Moment};
use serde::Serialize;
use utoipa::ToSchema;

/// Up to each age in seconds, one sample in so many is kept. Each stride divides the next.
const STRIDES: [(u64, u64); 3] = [(600, 1), (7200, 15), (86_400, 150)];

/// The cluster at one moment.
#[derive(Clone, Serialize, ToSchema)]
pub(crate) struct Sample {
    pub(crate) at: Moment,
    /// The cores of connected nodes.
    pub(crate) cpus: Milli,
    /// Cores booked on them.
    pub(crate) cpus_used: Milli,
    /// Tasks that run.
    pub(crate) running: u64,
    /// Tasks that wait for a node.
    pub(crate) waiting: u64,
    /// Tasks that would, if their job were not paused.
    pub(crate) paused: u64,
    /// Tasks that wait for a dependency.
    pub(crate) blocked: u64,
    /// The cores of each account that holds any.
    pub(crate) accounts: BTreeMap<String, Milli>,
}

#[derive(Default)]
pub(crate) struct UseHistory {
    /// Each with its number, oldest first. They are in steady time.
    samples: Vec<(u64, Sample)>,
}

impl UseHistory {
    /// Oldest first.
    pub(crate) fn samples(&self) -> impl Iterator<Item = &Sample> {
        self.samples.iter().map(|(_, sample)| sample)
    }

    pub(crate) fn add(&mut self, sample: Sample) {
        let (now_ms, number) = (sample.at.ms, self.samples.last().map_or(0, |(last, _)| last + 1));
        self.samples.push((number, sample));
        self.samples.retain(|(number, sample)| {
            let tier = STRIDES.iter().find(|(age, _)| now_ms.saturating_sub(sample.at.ms) <= age * 1000);
            tier.is_some_and(|(_, stride)| number.is_multiple_of(*stride))
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_day_is_covered_by_few_samples_and_the_last_minutes_by_all() {
        let (mut timeline, end) = (UseHistory::default(), 90_000);
        for second in (0..=end).step_by(2) {
            let (at, none) = (Moment { ms: second * 1000 }, Milli(0));
            let accounts = BTreeMap::new();
            timeline.add(Sample {
                at,
                cpus: none,
                cpus_used: none,
                running: 0,
                waiting: 0,
                paused: 0,
                blocked: 0,
                accounts,
            });
        }
        let ages: Vec<u64> = timeline.samples.iter().map(|(_, sample)| end - sample.at.ms / 1000).collect();
        assert!(ages.len() < 800 && (86_100..=86_400).contains(&ages[0]), "{ages:?}");
        assert!(ages.windows(2).all(|pair| pair[0] - pair[1] <= if pair[0] <= 600 { 2 } else { 300 }), "{ages:?}");
    }
}
