//! `allot analyze`: statistics per policy, and the report, from stores.

use std::path::{Path, PathBuf};

use allot_analysis::{PolicyStats, Report, Summary};
use allot_client::output::{line, note};
use allot_common::failure::Failure;

use super::store::StoreFlag;
use crate::{
    context::{Context, Exit},
    table::{or_dash, table},
};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// State folders, with or without a running master [default: the one of --dir]
    #[arg(value_name = "DIR")]
    folders: Vec<PathBuf>,
    #[command(flatten)]
    store: StoreFlag,
    /// Write an HTML report and its charts into this folder
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
}

pub(crate) fn run(args: Args, cx: &Context) -> Exit {
    let read = |(name, place)| Ok((name, allot_master::read_history(place)?));
    let places = args.store.places(&args.folders, cx)?;
    let report = Report::new(&places.into_iter().map(read).collect::<anyhow::Result<Vec<_>>>()?);
    if let Some(out) = &args.out {
        note(format!("wrote {}", write_report(&report, out)?.display()));
    }
    cx.show(&report.policies(), || comparison(&report))
}

/// Writes the report, and gives the path of its page.
pub(super) fn write_report(report: &Report, out: &Path) -> Result<PathBuf, Failure> {
    report.write(out).map_err(|error| Failure::bad_input(format!("{error:#}; choose another --out")))
}

/// The policies side by side, and which did best.
pub(super) fn comparison(report: &Report) -> String {
    let policies = report.policies();
    if policies.is_empty() {
        return line("there are no jobs to analyze yet; `allot generate 20 --wait` makes some");
    }
    let figures = |summary: Summary| {
        let all = [summary.mean_s, summary.median_s, summary.p99_s];
        all.map(|seconds| or_dash(seconds.map(|seconds| format!("{seconds:.3}")))).join(" / ")
    };
    let row = |stats: &PolicyStats| {
        let [task, job, wait] = [stats.task_time, stats.job_time, stats.wait_time].map(figures);
        [stats.policy.to_string(), stats.jobs.to_string(), stats.tasks.to_string(), task, job, wait]
    };
    table(["POLICY", "JOBS", "TASKS", "TASK TIME", "JOB TIME", "WAITING TIME"], policies.iter().map(row))
        + "Times are in seconds: mean / median / 99th percentile.\n"
        + &report.conclusion().map(line).unwrap_or_default()
}
