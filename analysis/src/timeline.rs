//! Reduces runs to a fixed number of time bins, so that a chart's size does not grow with the history's.

use std::{
    collections::{BTreeMap, HashMap},
    ops::Range,
};

use allot_common::config::PolicyName;
use allot_core::history::PastAttempt;

use crate::{runs::Run, wording::label_among, workers::Workers};

/// Bins on the time axis that all runs share.
pub(crate) const BINS: usize = 160;

/// What the charts draw.
pub(crate) struct Timelines {
    /// The length of the longest run.
    pub(crate) span_s: f64,
    pub(crate) workers: Workers,
    pub(crate) runs: Vec<Timeline>,
}

/// One run, with time counted from its first submission.
pub(crate) struct Timeline {
    pub(crate) title: String,
    pub(crate) policy: PolicyName,
    /// How many bins it lasted. Each of its series has this length.
    pub(crate) bins: usize,
    /// By index in [`Timelines::workers`]; only those of its own source.
    pub(crate) workers: BTreeMap<usize, WorkerLoad>,
    pub(crate) accounts: BTreeMap<String, AccountUse>,
    pub(crate) queue: Queue,
}

/// The mean number of ready tasks in each bin, of those that have since started.
pub(crate) struct Queue {
    pub(crate) waiting: Vec<f64>,
    pub(crate) paused: Vec<f64>,
}

pub(crate) struct WorkerLoad {
    /// Attempts started on it.
    pub(crate) started: u64,
    /// The mean number of running attempts in each bin.
    pub(crate) running: Vec<f64>,
}

#[derive(Default)]
pub(crate) struct AccountUse {
    /// The mean cores held in each bin; empty if it ran nothing.
    pub(crate) cores: Vec<f64>,
    /// Seconds into the run, and core-seconds over all levels: the first sample, then the last of each bin.
    pub(crate) balance: Vec<(f64, f64)>,
}

impl Timelines {
    pub(crate) fn new(runs: &[Run]) -> Self {
        let span_ms = runs.iter().map(|run| run.end_ms - run.start_ms).fold(1, u64::max);
        let workers = Workers::of(runs);
        let indexes = workers.names.iter().map(String::as_str).zip(0..).collect();
        let timeline = |run: &Run| {
            let binner = Binner { run, span_ms };
            let repeated = runs.iter().filter(|other| other.policy == run.policy).count() > 1;
            Timeline {
                title: if repeated {
                    format!(
                        "{} ({})",
                        run.policy,
                        label_among(run.source, &Vec::from_iter(runs.iter().map(|run| run.source)))
                    )
                } else {
                    run.policy.to_string()
                },
                policy: run.policy,
                bins: binner.bins(),
                workers: binner.workers(&indexes),
                accounts: binner.accounts(),
                queue: binner.queue(),
            }
        };
        let runs = runs.iter().map(timeline).collect();
        Self { span_s: span_ms as f64 / 1000.0, workers, runs }
    }

    pub(crate) fn bin_s(&self) -> f64 {
        self.span_s / BINS as f64
    }
}

struct Binner<'a> {
    run: &'a Run<'a>,
    span_ms: u64,
}

impl Binner<'_> {
    /// Where a moment falls, in bins from the run's start.
    fn in_bins(&self, at_ms: u64) -> f64 {
        let Run { start_ms, end_ms, .. } = *self.run;
        (at_ms.clamp(start_ms, end_ms) - start_ms) as f64 * BINS as f64 / self.span_ms as f64
    }

    fn bins(&self) -> usize {
        (self.in_bins(self.run.end_ms).ceil() as usize).clamp(1, BINS)
    }

    fn extent(&self, attempt: &PastAttempt) -> Range<f64> {
        self.in_bins(attempt.started_ms)..self.in_bins(attempt.end.map_or(u64::MAX, |(end_ms, _)| end_ms))
    }

    fn workers(&self, indexes: &HashMap<&str, usize>) -> BTreeMap<usize, WorkerLoad> {
        let nodes = &self.run.history.nodes;
        let mut loads: Vec<_> =
            nodes.iter().map(|_| WorkerLoad { started: 0, running: vec![0.0; self.bins()] }).collect();
        for attempt in self.run.bookings() {
            if let Some(load) = loads.get_mut(attempt.node as usize) {
                load.started += 1;
                spread(&mut load.running, self.extent(attempt), 1.0);
            }
        }
        nodes.iter().map(|node| indexes[&*node.name]).zip(loads).collect()
    }

    fn queue(&self) -> Queue {
        let mut queue = Queue { waiting: vec![0.0; self.bins()], paused: vec![0.0; self.bins()] };
        for attempt in &self.run.attempts {
            let mut from_ms = attempt.ready_ms;
            for pause in self.run.paused(attempt) {
                spread(&mut queue.waiting, self.in_bins(from_ms)..self.in_bins(pause.start), 1.0);
                spread(&mut queue.paused, self.in_bins(pause.start)..self.in_bins(pause.end), 1.0);
                from_ms = pause.end;
            }
            spread(&mut queue.waiting, self.in_bins(from_ms)..self.in_bins(attempt.started_ms), 1.0);
        }
        queue
    }

    fn accounts(&self) -> BTreeMap<String, AccountUse> {
        let run = self.run;
        let payers: HashMap<_, _> = run.jobs.iter().map(|job| (job.id, &*job.account)).collect();
        let mut accounts = HashMap::<&str, AccountUse>::new();
        for attempt in run.bookings() {
            let cores = &mut accounts.entry(payers[&attempt.job]).or_default().cores;
            cores.resize(self.bins(), 0.0);
            spread(cores, self.extent(attempt), attempt.cpus.as_f64());
        }
        let bin = |at_s: f64| (at_s * 1000.0 * BINS as f64 / self.span_ms as f64).ceil() as usize;
        for sample in run.history.samples.iter().filter(|sample| !sample.balance.is_empty()) {
            if sample.at_ms > run.end_ms {
                break;
            }
            let balance = &mut accounts.entry(&sample.account).or_default().balance;
            let at_s = sample.at_ms.saturating_sub(run.start_ms) as f64 / 1000.0;
            balance.pop_if(|(last_s, _)| bin(*last_s) == bin(at_s));
            balance.push((at_s, sample.balance.iter().sum()));
        }
        accounts.into_iter().map(|(name, used)| (name.into(), used)).collect()
    }
}

/// Adds `weight` to each bin, in proportion to how much of the bin the extent covers.
fn spread(bins: &mut [f64], extent: Range<f64>, weight: f64) {
    for (bin, sum) in bins.iter_mut().enumerate().take(extent.end.ceil() as usize).skip(extent.start as usize) {
        *sum += weight * (extent.end.min(bin as f64 + 1.0) - extent.start.max(bin as f64)).max(0.0);
    }
}

#[cfg(test)]
mod tests {
    use PolicyName::{Pack, Random};

    use super::*;
    use crate::{runs, scenario::Scenario};

    fn timelines(past: Scenario) -> Timelines {
        Timelines::new(&runs::split(&[past.named("x")]))
    }

    #[test]
    fn a_bin_holds_the_mean_over_its_time() {
        let mut bins = [0.0; 4];
        for extent in [0.5..2.25, 3.25..3.5, 1.0..1.0, 0.75..0.25] {
            spread(&mut bins, extent, 2.0);
        }
        assert_eq!(bins, [1.0, 2.0, 0.5, 0.5]);
    }

    #[test]
    fn runs_start_at_zero_and_share_the_longest_ones_bins() {
        let mut past = Scenario::on(["n10", "n2"]);
        past.job(Random, 1000, Some(17_000));
        past.attempt(0, 1000..17_000);
        past.job(Pack, 50_000, Some(50_250));
        past.attempt(1, 50_100..50_250);
        let timelines = timelines(past);
        assert_eq!(timelines.workers.names, ["n2", "n10"]);
        assert_eq!(timelines.runs[0].workers[&1].running, [1.0; BINS]);
        assert_eq!(timelines.runs[1].workers[&0].running, [0.0, 1.0, 0.5]);
    }

    #[test]
    fn an_attempt_that_still_runs_lasts_to_the_last_known_moment() {
        let mut past = Scenario::on(["a"]);
        past.job(Random, 0, None);
        past.attempt(0, 0..0).end = None;
        past.job(Random, 1600, None);
        assert_eq!(timelines(past).runs[0].workers[&0].running, [1.0; BINS]);
    }

    #[test]
    fn balances_are_summed_over_levels_and_thinned() {
        let mut past = Scenario::on(["a"]);
        past.job(Random, 1000, Some(17_000));
        past.attempt(0, 1000..17_000);
        for at_ms in 0..20_000 {
            past.sample("default", at_ms, vec![at_ms as f64, 1.0]);
        }
        let balance = &timelines(past).runs[0].accounts["default"].balance;
        assert_eq!((balance.len(), balance[0], balance[BINS]), (BINS + 1, (0.0, 1001.0), (16.0, 17_001.0)));
    }
}
