//! The benchmark's result, as JSON and as tables.

use std::collections::BTreeMap;

use allot_client::output::line;
use serde::Serialize;

use super::{
    many_jobs,
    names::name,
    peers::Peer,
    placement::SMALL_NODES,
    sample::{Measured, Metric, Sample},
    sizes::Sizes,
    targets::{Bound, Verdict},
    testbed::Testbed,
    trial::{Contender, Workload},
};
use crate::{
    describe::plural,
    table::{facts, or_dash, table},
};

#[derive(Serialize)]
pub(super) struct Report {
    pub(super) machine: Testbed,
    #[serde(flatten)]
    pub(super) sizes: Sizes,
    pub(super) peers: BTreeMap<Peer, String>,
    pub(super) notes: Vec<String>,
    pub(super) results: Vec<Measured>,
    pub(super) targets: Vec<Verdict>,
}

impl Report {
    pub(super) fn text(&self) -> String {
        let peers: Vec<String> = self.peers.iter().map(|(peer, version)| format!("{} {version}", name(peer))).collect();
        let method = format!("the median of {}, at scale {}", plural(self.sizes.runs, "run"), self.sizes.scale);
        let about = [("Peers", (!peers.is_empty()).then(|| peers.join(", "))), ("Figures", Some(method))];
        let figures =
            ["WORKLOAD", "CONTENDER", "TASKS", "TIME", "SPREAD", "PER TASK", "TASKS/S", "ALLOT IS", "PEAK", ""];
        [
            facts(self.machine.facts().into_iter().chain(about)) + &self.notes.iter().map(line).collect::<String>(),
            table(figures, self.results.iter().map(|result| self.figures(result))),
            table(["WORKLOAD", "TARGET", "MEASURE", "VALUE", "WANTED", "VERDICT"], self.targets.iter().map(verdict)),
        ]
        .join("\n")
    }

    fn figures(&self, result: &Measured) -> [String; 10] {
        let (trial, median) = (result.trial, |metric| result.median.get(&metric).copied());
        let times = || result.runs.iter().map(Sample::seconds);
        let range = times().fold(0.0, f64::max) - times().fold(f64::INFINITY, f64::min);
        let spread = median(Metric::Seconds).filter(|_| result.runs.len() > 1).map(|seconds| range / seconds);
        [
            name(trial.workload),
            name(trial.contender),
            trial.tasks.to_string(),
            or_dash(median(Metric::Seconds).map(time)),
            or_dash(spread.map(|spread| format!("{:.0}%", spread * 100.0))),
            or_dash(median(Metric::SecondsPerTask).map(time)),
            or_dash(median(Metric::TasksPerSecond).map(number)),
            or_dash(self.lead_over(result).map(|lead| format!("{}x", number(lead)))),
            or_dash(median(Metric::PeakBytes).map(|bytes| format!("{} MB", number(bytes / 1e6)))),
            self.remark(result).unwrap_or_default(),
        ]
    }

    /// How many times as fast as a peer or a baseline Allot is.
    fn lead_over(&self, rival: &Measured) -> Option<f64> {
        let is_rival = !name(rival.trial.contender).starts_with("allot");
        let mut same_workload = self.results.iter().filter(|it| is_rival && it.trial.workload == rival.trial.workload);
        let allot = same_workload.find(|it| it.trial.contender == Contender::Allot)?;
        Some(allot.median.get(&Metric::TasksPerSecond)? / rival.median.get(&Metric::TasksPerSecond)?)
    }

    /// The figures that only one workload has.
    fn remark(&self, result: &Measured) -> Option<String> {
        let median = |metric| result.median.get(&metric).copied();
        Some(match result.trial.workload {
            Workload::FullSlots => format!("slots {:.1}% busy", median(Metric::Busy)? * 100.0),
            Workload::Send => format!("again {}", time(median(Metric::AgainSeconds)?)),
            Workload::ManyWorkers => {
                format!("{} of {}", plural(self.sizes.connections, "connection"), plural(self.sizes.slots, "slot"))
            }
            Workload::ManyJobs => format!(
                "{} connections; {:.0} bytes a job; restart {}",
                many_jobs::CONNECTIONS,
                median(Metric::BytesPerJob)?,
                time(median(Metric::RestartSeconds)?)
            ),
            Workload::Dispatch => format!(
                "median of {}: jobs {}, why {}",
                median(Metric::Queries)?,
                time(median(Metric::JobsMedianSeconds)?),
                time(median(Metric::WhyMedianSeconds)?)
            ),
            Workload::Placement if result.trial.contender == Contender::AllotSmall => plural(SMALL_NODES, "node"),
            Workload::Placement => plural(self.sizes.nodes, "node"),
            _ => return None,
        })
    }
}

fn verdict(verdict: &Verdict) -> [String; 6] {
    let wanted = match verdict.bound {
        Bound::AtLeast(least) => format!(">= {least}"),
        Bound::AtMost(most) => format!("<= {most}"),
    };
    let met = verdict.met.map_or("not measured", |met| if met { "met" } else { "MISSED" });
    let value = or_dash(verdict.value.map(number));
    [name(verdict.workload), name(verdict.level), verdict.measure.into(), value, wanted, met.into()]
}

/// With three significant digits, or more if it is large.
fn number(value: f64) -> String {
    let decimals = (2.0 - value.abs().log10().floor()).clamp(0.0, 5.0) as usize;
    format!("{value:.decimals$}")
}

fn time(seconds: f64) -> String {
    match seconds {
        1.0.. => format!("{} s", number(seconds)),
        1e-3.. => format!("{} ms", number(seconds * 1e3)),
        _ => format!("{} µs", number(seconds * 1e6)),
    }
}
