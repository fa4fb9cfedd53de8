//! Many jobs: the master's memory for each queued job, and how long it takes to restart with them all.

use std::{sync::Arc, time::Instant};

use allot_client::client::{Client, pick, random_key};
use allot_common::{
    spec::{GroupSpec, JobSpec, Launch},
    states::JobState,
    view::JobView,
    wire::client::{JobFilter, Request},
};
use anyhow::ensure;
use futures_util::future::try_join_all;

use super::{
    allot::start_cluster,
    process::Memory,
    sample::{Metric, Sample},
    trial::Trial,
};

/// Each waits for the commit of one submit before it sends the next.
pub(super) const CONNECTIONS: u32 = 16;

pub(super) async fn run(trial: Trial) -> anyhow::Result<Sample> {
    let mut cluster = start_cluster(trial.workload, &[]).await?;
    let client = cluster.client().await?;
    let idle = Memory::of(cluster.master_pid())?;

    let start = Instant::now();
    cluster.supervise(try_join_all((0..CONNECTIONS).map(|first| submit(client.another(), trial, first)))).await?;
    let (took, loaded) = (start.elapsed(), Memory::of(cluster.master_pid())?);

    let start = Instant::now();
    let mut client = cluster.restart_master().await?;
    let status = client.ask(&Request::Status, pick!(Status)).await?;
    let (restart, restarted) = (start.elapsed(), Memory::of(cluster.master_pid())?);
    ensure!(status.jobs == trial.tasks, "the restarted master holds {} of {} jobs", status.jobs, trial.tasks);

    let mut waiting = 0;
    let count = |jobs: Vec<JobView>| {
        waiting += jobs.iter().filter(|job| job.state == JobState::Waiting && job.tasks.waiting == 1).count() as u64;
        Ok(())
    };
    client.pages(&Request::Jobs(JobFilter::default()), pick!(Jobs), count).await?;
    Ok(Sample::new(trial, took, waiting)?.with([
        (Metric::PeakBytes, loaded.peak.max(restarted.peak)),
        (Metric::BytesPerJob, (loaded.now.max(restarted.now) - idle.now) / f64::from(trial.tasks)),
        (Metric::RestartSeconds, restart.as_secs_f64()),
    ]))
}

/// One connection's share of the jobs, each as `allot submit` would send it.
async fn submit(mut client: Client, trial: Trial, first: u32) -> anyhow::Result<()> {
    let launch = Launch { command: vec![trial.workload.command()], cwd: Some("/tmp".into()), ..Launch::default() };
    let group = GroupSpec { name: "main".into(), launch: Arc::new(launch), ..GroupSpec::default() };
    let spec = JobSpec { name: "true".into(), groups: vec![group], ..JobSpec::default() };
    for _ in (first..trial.tasks).step_by(CONNECTIONS as usize) {
        client.submit(spec.clone(), random_key()?).await?;
    }
    Ok(())
}
