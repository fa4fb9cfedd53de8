//! What one run measures, and the medians over the runs.

use std::{collections::BTreeMap, time::Duration};

use serde::{Deserialize, Serialize};

use super::trial::{SLEEP_SECONDS, Trial, Workload};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Metric {
    Seconds,
    SecondsPerTask,
    TasksPerSecond,
    /// The most memory that the master, or a peer's server, had resident.
    PeakBytes,
    /// The part of the slots' time that tasks spent in their sleep.
    Busy,
    BytesPerJob,
    RestartSeconds,
    /// The time of a second send, and the bytes that the master read and wrote for it over those of the file.
    AgainSeconds,
    AgainShare,
    /// How many times each of `allot jobs` and `allot why` was timed.
    Queries,
    JobsMedianSeconds,
    JobsWorstSeconds,
    WhyMedianSeconds,
    WhyWorstSeconds,
}

/// The figures of one run whose tasks have been checked.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct Sample {
    /// How many tasks were found as they should be.
    verified: u64,
    #[serde(flatten)]
    figures: BTreeMap<Metric, f64>,
}

impl Sample {
    /// Fails unless every task of the trial was found as it should be.
    pub(super) fn new(trial: Trial, took: Duration, verified: u64) -> anyhow::Result<Self> {
        anyhow::ensure!(
            verified == u64::from(trial.tasks),
            "{verified} of {} tasks are as they should be",
            trial.tasks
        );
        let (seconds, tasks) = (took.as_secs_f64(), f64::from(trial.tasks));
        let mut figures = BTreeMap::from([
            (Metric::Seconds, seconds),
            (Metric::SecondsPerTask, seconds / tasks),
            (Metric::TasksPerSecond, tasks / seconds),
        ]);
        if trial.workload == Workload::FullSlots {
            figures.insert(Metric::Busy, tasks * SLEEP_SECONDS / (f64::from(trial.workload.slots()) * seconds));
        }
        Ok(Self { verified, figures })
    }

    pub(super) fn with(mut self, figures: impl IntoIterator<Item = (Metric, f64)>) -> Self {
        self.figures.extend(figures);
        self
    }

    pub(super) fn seconds(&self) -> f64 {
        self.figures[&Metric::Seconds]
    }
}

/// All runs of one trial.
#[derive(Serialize)]
pub(super) struct Measured {
    #[serde(flatten)]
    pub(super) trial: Trial,
    pub(super) median: BTreeMap<Metric, f64>,
    pub(super) runs: Vec<Sample>,
}

impl Measured {
    pub(super) fn new(trial: Trial, runs: Vec<Sample>) -> Self {
        let mut values = BTreeMap::<Metric, Vec<f64>>::new();
        for (metric, value) in runs.iter().flat_map(|run| &run.figures) {
            values.entry(*metric).or_default().push(*value);
        }
        Self { trial, median: values.into_iter().map(|(metric, values)| (metric, median(values))).collect(), runs }
    }
}

/// Of at least one value.
pub(super) fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[(values.len() - 1) / 2].midpoint(values[values.len() / 2])
}
