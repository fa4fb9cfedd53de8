//! Placement: the scheduler on simulated time, in a process of its own so that its memory can be measured.

use std::{
    env,
    process::{self, ExitCode},
    time::Duration,
};

use allot_analysis::simulation::Placement;
use allot_client::output::print_json;
use tokio::process::Command;

use super::{
    process::{Memory, timed},
    sample::{Metric, Sample},
    trial::Trial,
};
use crate::context::Exit;

/// The cluster that the larger one is compared with.
pub(super) const SMALL_NODES: u32 = 1000;

pub(super) async fn run(trial: Trial, nodes: u32) -> anyhow::Result<Sample> {
    let size = format!("--simulate={nodes},{}", trial.tasks);
    let (_, printed) = timed(Command::new(env::current_exe()?).args(["benchmark", &size])).await?;
    let (seconds, succeeded, peak) = serde_json::from_str(&printed)?;
    Ok(Sample::new(trial, Duration::try_from_secs_f64(seconds)?, succeeded)?.with([(Metric::PeakBytes, peak)]))
}

/// What that process does.
pub(super) fn simulate(nodes: u32, tasks: u32) -> Exit {
    let run = Placement { nodes, tasks: tasks.into(), accounts: 100, shapes: 50, preemption: true }.run()?;
    print_json(&(run.seconds, run.succeeded, Memory::of(process::id())?.peak))?;
    Ok(ExitCode::SUCCESS)
}
