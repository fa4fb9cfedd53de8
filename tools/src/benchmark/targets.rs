//! What each workload must reach and aims for, and whether the medians do.

use serde::Serialize;

use super::{
    sample::{Measured, Metric},
    sizes::Sizes,
    trial::{Contender, Workload},
};

#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Level {
    Must,
    Aim,
}

#[derive(Debug, Clone, Copy, Serialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Bound {
    AtLeast(f64),
    AtMost(f64),
}

/// One target. Its value and verdict are absent if a contender that it needs did not run.
#[derive(Debug, Serialize)]
pub(super) struct Verdict {
    pub(super) workload: Workload,
    pub(super) level: Level,
    pub(super) measure: &'static str,
    #[serde(flatten)]
    pub(super) bound: Bound,
    pub(super) value: Option<f64>,
    pub(super) met: Option<bool>,
}

type Target = (Level, &'static str, Option<f64>, Bound);

pub(super) fn judge(chosen: &[Workload], results: &[Measured], sizes: Sizes) -> Vec<Verdict> {
    let workloads = <Workload as clap::ValueEnum>::value_variants().iter().filter(|known| chosen.contains(known));
    let verdicts = workloads.flat_map(|&workload| {
        targets(workload, results, sizes).into_iter().map(move |(level, measure, value, bound)| {
            let met = value.map(|value| match bound {
                Bound::AtLeast(least) => value >= least,
                Bound::AtMost(most) => value <= most,
            });
            Verdict { workload, level, measure, bound, value, met }
        })
    });
    verdicts.collect()
}

fn over(numerator: Option<f64>, denominator: Option<f64>) -> Option<f64> {
    Some(numerator? / denominator?)
}

fn targets(workload: Workload, results: &[Measured], sizes: Sizes) -> Vec<Target> {
    use {Bound::*, Contender::*, Level::*, Metric::*, Workload::*};
    let median = |workload, contender, metric| {
        let found = results.iter().find(|it| (it.trial.workload, it.trial.contender) == (workload, contender));
        found?.median.get(&metric).copied()
    };
    let own = |metric| median(workload, Allot, metric);
    let against = |contender, metric| over(own(metric), median(workload, contender, metric));
    let rate_against = |workload, contender| over(own(TasksPerSecond), median(workload, contender, TasksPerSecond));
    let query_ms = |metric| over(median(workload, AllotQueried, metric), Some(1e-3));
    let hq = against(Hq, TasksPerSecond);
    match workload {
        Spawn => vec![
            match hq {
                Some(_) => (Must, "rate / hq's", hq, AtLeast(1.35)),
                None => (Must, "rate / xargs'", against(Xargs, TasksPerSecond), AtLeast(1.15)),
            },
            (Aim, "rate / the bare loop's", against(PosixSpawn, TasksPerSecond), AtLeast(0.9)),
        ],
        Output => vec![
            (Must, "rate / hq's", hq, AtLeast(1.3)),
            (Aim, "rate / spawn's", rate_against(Spawn, Allot), AtLeast(0.95)),
        ],
        Chain => vec![
            match hq {
                Some(_) => (Must, "rate / hq's", hq, AtLeast(10.0)),
                None => (Must, "time / the shell loop's", against(Shell, Seconds), AtMost(5.0)),
            },
            (Aim, "time / the shell loop's", against(Shell, Seconds), AtMost(2.0)),
        ],
        RoundTrip => vec![(Must, "rate / hq's", hq, AtLeast(4.0)), (Aim, "rate / hq's", hq, AtLeast(10.0))],
        FullSlots => vec![
            (Must, "busy share / hq's", against(Hq, Busy), AtLeast(1.0)),
            (Aim, "busy share", own(Busy), AtLeast(0.98)),
        ],
        Queue => vec![
            (Must, "time / hq's", against(Hq, Seconds), AtMost(0.1)),
            (Must, "peak memory / hq's", against(Hq, PeakBytes), AtMost(0.1)),
            // Independence of the length, with room for the noise in a few milliseconds.
            (Aim, "time / the short array's", against(AllotShort, Seconds), AtMost(1.5)),
            (Aim, "peak memory / the short array's", against(AllotShort, PeakBytes), AtMost(1.1)),
        ],
        Dispatch => vec![
            (Must, "rate / xargs' spawn rate", rate_against(Spawn, Xargs), AtLeast(40.0)),
            (Must, "slowest `allot jobs`, ms", query_ms(JobsWorstSeconds), AtMost(200.0)),
            (Must, "slowest `allot why`, ms", query_ms(WhyWorstSeconds), AtMost(200.0)),
            (Aim, "rate / xargs' spawn rate", rate_against(Spawn, Xargs), AtLeast(150.0)),
        ],
        ManyWorkers => {
            let rate = |least| rate_against(Dispatch, Allot).filter(|_| sizes.connections >= least);
            let megabytes = over(own(PeakBytes), Some(1e6)).filter(|_| sizes.connections >= 1000);
            vec![
                (Must, "rate / dispatch's", rate(1000), AtLeast(0.5)),
                (Must, "peak memory, MB", megabytes, AtMost(300.0)),
                (Aim, "rate / dispatch's, --connections 10000", rate(10_000), AtLeast(0.5)),
            ]
        }
        ManyJobs => vec![
            (Must, "KB a job", over(own(BytesPerJob), Some(1e3)), AtMost(12.0)),
            (Must, "restart time / submit time", over(own(RestartSeconds), own(Seconds)), AtMost(1.0)),
            (Aim, "KB a job", over(own(BytesPerJob), Some(1e3)), AtMost(8.0)),
        ],
        Placement => {
            let growth = |least| against(AllotSmall, Seconds).filter(|_| sizes.nodes >= least);
            vec![
                (Must, "time / that on 1,000 nodes", growth(10_000), AtMost(2.0)),
                (Aim, "time / that on 1,000 nodes, --nodes 100000", growth(100_000), AtMost(2.0)),
            ]
        }
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;
    use crate::benchmark::{sample::Sample, trial::Trial};

    fn chain(contender: Contender, seconds: &[u64]) -> Measured {
        let trial = Trial { workload: Workload::Chain, contender, tasks: 200 };
        Measured::new(
            trial,
            seconds.iter().map(|s| Sample::new(trial, Duration::from_secs(*s), 200).unwrap()).collect(),
        )
    }

    #[test]
    fn medians_are_judged_against_hq_if_it_ran_and_else_against_the_baseline() {
        let sizes = Sizes { runs: 3, scale: 1.0, connections: 1000, slots: 256, nodes: 10_000 };
        let check = |results: &[Measured], expected: [(Option<f64>, Option<bool>); 2]| {
            let verdicts = judge(&[Workload::Chain], results, sizes);
            assert_eq!(verdicts.iter().map(|it| (it.value, it.met)).collect::<Vec<_>>(), expected);
        };
        let mut results = vec![chain(Contender::Allot, &[50, 3, 4])];
        check(&results, [(None, None); 2]);
        results.push(chain(Contender::Shell, &[1]));
        check(&results, [(Some(4.0), Some(true)), (Some(4.0), Some(false))]);
        results.push(chain(Contender::Hq, &[32]));
        check(&results, [(Some(8.0), Some(false)), (Some(4.0), Some(false))]);
    }
}
