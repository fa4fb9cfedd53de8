//! The Placement benchmark: a large, contended cluster on simulated time, timed by the wall clock.

use std::{sync::Arc, time::Instant};

use allot_common::{
    config::{AccountConfig, Config},
    failure::Failure,
    offer::Offer,
    plan::Plan,
    refuse,
    spec::{Cpus, GroupSpec, JobSpec, Needs, TaskSet},
    states::Outcome,
    units::{Milli, Span},
};
use allot_core::sim::Cluster;
use fastrand::Rng;
use serde::Serialize;

const TASKS_PER_JOB: u64 = 100;
const TASK_MS: std::ops::Range<u64> = 10_000..110_000;
const MEAN_TASK_MS: u64 = (TASK_MS.start + TASK_MS.end) / 2;
/// Nodes have each of these sizes in turn, and so have shapes.
const NODE_CORES: [u64; 3] = [8, 16, 32];
const TASK_CORES: [u64; 5] = [1, 2, 4, 8, 16];
const ZONES: u32 = 5;
/// Work arrives this many times as fast as the cluster can do it.
const OVERLOAD: u64 = 2;

/// The size of the benchmark.
///
/// Nodes differ in cores, zone and disk. Shapes differ in cores, memory, selector and time limit. Half of the
/// accounts have quota at two levels, for three quarters of the cores in all, and the rest run for free. The
/// first jobs fill the cluster, and the others arrive twice as fast as it can run them.
#[derive(Debug, Clone, Copy, Serialize)]
pub struct Placement {
    /// How many nodes; at least 30, so that every shape has one.
    pub nodes: u32,
    /// How many tasks, in jobs of 100.
    pub tasks: u64,
    /// How many accounts.
    pub accounts: u32,
    /// How many distinct needs, each with a selector.
    pub shapes: u32,
    /// Whether paid work may stop work at worse levels.
    pub preemption: bool,
}

/// What a run of [`Placement`] took, and how contended it was.
#[derive(Debug, Clone, Copy, Serialize)]
pub struct PlacementRun {
    /// Wall time from the first join until the last task has ended.
    pub seconds: f64,
    /// The simulated time that passed.
    pub simulated_s: f64,
    /// Tasks that succeeded, which should be all.
    pub succeeded: u64,
    /// Attempts that could not start at once.
    pub waited: u64,
    /// How many times a pass reserved a node.
    pub reservations: u64,
    /// Attempts that were preempted.
    pub preempted: u64,
}

impl Placement {
    /// Runs the real scheduler over the workload, which is the same each time.
    pub fn run(&self) -> Result<PlacementRun, Failure> {
        if self.nodes < 30 || self.accounts == 0 || self.shapes == 0 {
            refuse!("the placement benchmark needs at least 30 nodes, one account and one shape");
        }
        let (config, jobs) = (self.config(), self.jobs()?);
        let start = Instant::now();
        let mut cluster = Cluster::new(config, 1);
        for node in 0..self.nodes {
            cluster.join(&format!("node-{node}"), offer(node));
        }
        for (at_ms, plan) in jobs {
            cluster.advance_to(at_ms);
            cluster.submit(plan)?;
        }
        cluster.run();
        let (seconds, attempts) = (start.elapsed().as_secs_f64(), cluster.store().history().attempts);
        let ended = |outcome| attempts.iter().filter(|past| past.end.is_some_and(|end| end.1 == outcome)).count();
        Ok(PlacementRun {
            seconds,
            simulated_s: cluster.now_ms() as f64 / 1000.0,
            succeeded: ended(Outcome::Succeeded) as u64,
            waited: attempts.iter().filter(|past| past.started_ms > past.ready_ms).count() as u64,
            reservations: cluster.machines().reservations(),
            preempted: ended(Outcome::Preempted) as u64,
        })
    }

    fn cores(&self) -> u64 {
        (0..self.nodes).map(node_cores).sum()
    }

    fn config(&self) -> Config {
        let share = Milli::whole(self.cores()).0 / u64::from(self.accounts.div_ceil(2));
        let account = |number: u32| {
            let rate = if number.is_multiple_of(2) { vec![Milli(share / 2), Milli(share / 4)] } else { Vec::new() };
            (account_name(number), AccountConfig { rate, burst: Span::seconds(120), ..AccountConfig::default() })
        };
        Config { accounts: (0..self.accounts).map(account).collect(), preemption: self.preemption, ..Config::default() }
    }

    fn jobs(&self) -> Result<Vec<(u64, Arc<Plan>)>, Failure> {
        let shapes: Vec<Needs> = (0..self.shapes).map(needs).collect::<Result<_, _>>()?;
        let (mut rng, cores, mut core_ms) = (Rng::with_seed(1), self.cores(), 0_u64);
        let job = |first: u64| {
            let (shape, count) = (rng.usize(..shapes.len()), TASKS_PER_JOB.min(self.tasks - first));
            let at_ms = (core_ms / cores).saturating_sub(MEAN_TASK_MS) / OVERLOAD;
            core_ms += count * TASK_CORES[shape % TASK_CORES.len()] * MEAN_TASK_MS;
            let tasks = TaskSet::Sleeps { ms: (0..count).map(|_| rng.u64(TASK_MS)).collect() };
            let group = GroupSpec { name: "main".into(), tasks, needs: shapes[shape].clone(), ..GroupSpec::default() };
            let account = Some(account_name(rng.u32(..self.accounts)));
            Ok((at_ms, Arc::new(Plan::new(JobSpec { account, groups: vec![group], ..JobSpec::default() })?)))
        };
        (0..self.tasks).step_by(TASKS_PER_JOB as usize).map(job).collect()
    }
}

fn account_name(number: u32) -> String {
    format!("team-{number}")
}

fn node_cores(node: u32) -> u64 {
    NODE_CORES[node as usize % NODE_CORES.len()]
}

fn offer(node: u32) -> Offer {
    let disk = if node.is_multiple_of(2) { "ssd" } else { "hdd" };
    let labels = [("zone".into(), format!("z{}", node % ZONES)), ("disk".into(), disk.into())].into();
    Offer { cpus: Milli::whole(node_cores(node)), mem: node_cores(node) << 32, labels, ..Offer::default() }
}

fn needs(shape: u32) -> Result<Needs, Failure> {
    let (cores, variant) = (TASK_CORES[shape as usize % TASK_CORES.len()], shape / TASK_CORES.len() as u32);
    let (zone, next) = (variant % ZONES, (variant + 1) % ZONES);
    let selector = match variant / ZONES % 2 {
        0 => format!("zone in (z{zone}, z{next})"),
        _ => format!("zone=z{zone} || disk={}", if variant.is_multiple_of(2) { "ssd" } else { "hdd" }),
    };
    Ok(Needs {
        cpus: Cpus::Cores(Milli::whole(cores)),
        // The last term keeps shapes distinct once the selectors repeat.
        mem: (cores << 31) + u64::from(variant / (2 * ZONES)),
        required: vec![selector.parse()?],
        time_limit_ms: (!shape.is_multiple_of(3)).then_some(TASK_MS.end),
        ..Needs::default()
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_workload_is_contended_and_completes() {
        for preemption in [false, true] {
            let run = Placement { nodes: 60, tasks: 3050, accounts: 6, shapes: 50, preemption }.run().unwrap();
            assert_eq!((run.succeeded, run.preempted > 0), (3050, preemption));
            assert!(run.waited > 1500 && run.reservations > 0, "{run:?}");
        }
    }
}
