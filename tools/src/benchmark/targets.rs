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
        Spawn => vec![(Must, "rate / the bare loop's", against(PosixSpawn, TasksPerSecond), AtLeast(0.85))],
        Output => vec![(Must, "rate / hq's", hq, AtLeast(1.8))],
        Chain => vec![
            (Must, "time / the shell loop's", against(Shell, Seconds), AtMost(2.4)),
            (Aim, "time / the shell loop's", against(Shell, Seconds), AtMost(2.0)),
        ],
        RoundTrip => vec![(Must, "rate / hq's", hq, AtLeast(8.0))],
        FullSlots => vec![(Must, "busy share", own(Busy), AtLeast(0.98))],
        Workload::Send => vec![
            (Must, "time / that of cp and sync", against(Cp, Seconds), AtMost(3.0)),
            // What is left is the job's own records.
            (Must, "bytes moved again / the file's", own(AgainShare), AtMost(0.001)),
        ],
        Queue => vec![
            (Must, "time / hq's", against(Hq, Seconds), AtMost(0.1)),
            (Must, "peak memory / hq's", against(Hq, PeakBytes), AtMost(0.1)),
            // Independence of the length, with room for the noise in a few milliseconds.
            (Aim, "time / the short array's", against(AllotShort, Seconds), AtMost(1.5)),
            (Aim, "peak memory / the short array's", against(AllotShort, PeakBytes), AtMost(1.1)),
        ],
        Dispatch => vec![
            (Must, "rate / xargs' spawn rate", rate_against(Spawn, Xargs), AtLeast(100.0)),
            (Must, "slowest `allot jobs`, ms", query_ms(JobsWorstSeconds), AtMost(200.0)),
            (Must, "slowest `allot why`, ms", query_ms(WhyWorstSeconds), AtMost(200.0)),
        ],
        Calls => vec![(Must, "rate / Ray's", against(Ray, TasksPerSecond), AtLeast(10.0))],
        OneCall => vec![(Must, "time / Ray's", against(Ray, SecondsPerTask), AtMost(1.0))],
        ManyWorkers => {
            let if_many = |value: Option<f64>| value.filter(|_| sizes.connections >= 1000);
            let least_rate = if sizes.slots == 1 { 0.3 } else { 0.5 };
            let most_megabytes = if sizes.connections >= 10_000 { 400.0 } else { 300.0 };
            vec![
                (Must, "rate / dispatch's", if_many(rate_against(Dispatch, Allot)), AtLeast(least_rate)),
                (Must, "peak memory, MB", if_many(over(own(PeakBytes), Some(1e6))), AtMost(most_megabytes)),
            ]
        }
        Sbatch => Vec::new(),
        ManyJobs => vec![
            (Must, "KB a job", over(own(BytesPerJob), Some(1e3)), AtMost(4.0)),
            (Must, "restart time / submit time", over(own(RestartSeconds), own(Seconds)), AtMost(1.0)),
        ],
        Placement => {
            let growth = |least| against(AllotSmall, Seconds).filter(|_| sizes.nodes >= least);
            vec![
                (Must, "time / that on 1,000 nodes", growth(10_000), AtMost(2.0)),
                (Must, "time a task / that at --scale 1", against(AllotShort, SecondsPerTask), AtMost(1.5)),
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
    fn medians_are_judged_once_the_baseline_has_run() {
        let sizes = Sizes { runs: 3, scale: 1.0, connections: 1000, slots: 256, nodes: 10_000 };
        let check = |results: &[Measured], expected: [(Option<f64>, Option<bool>); 2]| {
            let verdicts = judge(&[Workload::Chain], results, sizes);
            assert_eq!(verdicts.iter().map(|it| (it.value, it.met)).collect::<Vec<_>>(), expected);
        };
        let mut results = vec![chain(Contender::Allot, &[500, 3, 44])];
        check(&results, [(None, None); 2]);
        results.push(chain(Contender::Shell, &[20]));
        check(&results, [(Some(2.2), Some(true)), (Some(2.2), Some(false))]);
    }
}
