//! Running a workload through the real scheduler, on simulated time and on the nodes that a config lists.

mod costs;
mod figures;
mod placement;
mod replay;
mod swf;
#[cfg(test)]
mod tests;

use std::{collections::HashMap, env::consts, sync::Arc};

use allot_common::{
    config::{Config, PolicyName, WorkerConfig},
    failure::Failure,
    ids::JobId,
    offer::Offer,
    plan::{Plan, Selection},
    refuse,
    selector::Labels,
    spec::JobSpec,
    units::Span,
    wire::client::Steer,
};
use allot_core::{
    history::History,
    root::Command,
    sim::{Cluster, Fate},
};

pub use self::{
    costs::PoolCost,
    figures::Figures,
    placement::{Placement, PlacementRun},
};

/// The most tasks that are generated: a simulation keeps every job and attempt in memory.
pub const MAX_GENERATED_TASKS: u64 = 10_000_000;
/// What a worker without `mem` has: as much as a task may ask for.
const UNLIMITED_MEM: u64 = 1 << 56;
const MAX_WARNINGS: usize = 5;

/// Milliseconds, by group and position.
type Durations = HashMap<(u32, u32), u64>;

/// Jobs, and when each is submitted.
#[derive(Default)]
pub struct Workload {
    jobs: Vec<Arrival>,
    /// By the ids that the jobs will get. Other tasks take as long as they sleep.
    durations: Arc<HashMap<JobId, Durations>>,
    left_out: u64,
    /// How long the workers of pools take to join.
    pub boot_ms: u64,
}

struct Arrival {
    at_ms: u64,
    plan: Arc<Plan>,
    /// Tasks that are cancelled before they can start.
    cancelled: Vec<Selection>,
}

/// What came of a workload under one policy.
pub struct Simulation {
    /// The figures.
    pub figures: Figures,
    /// All that happened, for a [`Report`](crate::Report).
    pub history: History,
    /// The first few distinct warnings about work that no node could run.
    pub warnings: Vec<String>,
}

impl Workload {
    /// These jobs, in this order, each with its milliseconds from the start.
    pub fn from_jobs(jobs: impl IntoIterator<Item = (u64, JobSpec)>) -> Result<Self, Failure> {
        let mut workload = Self::default();
        jobs.into_iter().try_for_each(|(at_ms, spec)| workload.add(at_ms, spec))?;
        Ok(workload)
    }

    /// How many rows or jobs of its source it does not have.
    pub fn left_out(&self) -> u64 {
        self.left_out
    }

    /// Runs until nothing more can happen. The seed is that of the random policy.
    pub fn simulate(&self, config: &Config, policy: PolicyName, seed: u64) -> Result<Simulation, Failure> {
        let mut cluster = self.cluster(config, policy, seed)?;
        let mut warnings = Vec::new();
        for job in &self.jobs {
            cluster.advance_to(job.at_ms);
            let locate = |failure: Failure| failure.at(format!("job `{}`", job.plan.name));
            let (id, found) = cluster.submit(job.plan.clone()).map_err(locate)?;
            for selection in &job.cancelled {
                cluster.ask(Command::Steer(id, Box::new(Steer::Cancel(selection.clone())))).map_err(locate)?;
            }
            for warning in found {
                if warnings.len() < MAX_WARNINGS && !warnings.contains(&warning) {
                    warnings.push(warning);
                }
            }
        }
        cluster.run();
        // Idle workers are paid for until they are stopped. Those that stay count only until the work has ended.
        let (end_ms, idle_ms) =
            (cluster.now_ms(), config.pools.values().map(|pool| pool.idle.ms).filter(|ms| *ms < Span::FOREVER.ms));
        idle_ms.max().into_iter().for_each(|idle_ms| cluster.advance_to(end_ms + idle_ms + 2000));
        let (history, rentals) = (cluster.store().history(), Vec::from_iter(cluster.rentals()));
        let figures = Figures::of(policy, &history, &rentals, costs::of_pools(config, &rentals, end_ms));
        Ok(Simulation { figures, history, warnings })
    }

    fn add(&mut self, at_ms: u64, spec: JobSpec) -> Result<(), Failure> {
        self.jobs.push(Arrival { at_ms, plan: Arc::new(Plan::stored(spec)?), cancelled: Vec::new() });
        Ok(())
    }

    fn cluster(&self, config: &Config, policy: PolicyName, seed: u64) -> Result<Cluster, Failure> {
        if config.workers.is_empty() && config.pools.is_empty() {
            refuse!("there are no nodes to simulate; list some under `workers`, as `allot init` does");
        }
        if let Some((name, _)) = config.pools.iter().find(|(_, pool)| pool.join_timeout.ms <= self.boot_ms + 1000) {
            refuse!("pools.{name}: no worker would join within its join_timeout; raise that, or lower --boot");
        }
        let mut cluster = Cluster::new(Config { policy, ..config.clone() }, seed);
        cluster.set_boot_ms(self.boot_ms);
        for (index, worker) in config.workers.iter().enumerate() {
            cluster.join(&worker.worker_id, offer(worker).map_err(|failure| failure.at(format!("workers[{index}]")))?);
        }
        let durations = self.durations.clone();
        cluster.script(move |_, task| {
            let id = task.attempt;
            let measured = durations.get(&id.job).and_then(|tasks| tasks.get(&(id.group, id.position)));
            // What was measured includes the time that it took to stop a task at its limit.
            let within_limit = measured.map(|ms| task.time_limit_ms.unwrap_or(*ms).min(*ms));
            Fate::success(within_limit.unwrap_or(task.sleep_ms))
        });
        Ok(cluster)
    }
}

fn offer(worker: &WorkerConfig) -> Result<Offer, Failure> {
    let Some(cpus) = worker.slots else { refuse!("a simulated worker cannot detect its cores; give it `slots`") };
    if cpus.as_f64() > 1e6 {
        refuse!("slots is past the limit of 1000000");
    }
    let hostname = worker.host.as_ref().unwrap_or(&worker.worker_id).as_str();
    let built_in = [("hostname", hostname), ("os", consts::OS), ("arch", consts::ARCH)];
    let mut labels: Labels = built_in.map(|(key, value)| (key.into(), value.into())).into();
    labels.extend(worker.labels.clone());
    let mem = worker.mem.map_or(UNLIMITED_MEM, |size| size.bytes.min(UNLIMITED_MEM));
    Ok(Offer { cpus, mem, gpus: worker.gpus.unwrap_or(0), labels, ..Offer::default() })
}
