//! Whom to kill, and when. Strikes follow the tasks' progress, not the clock, so a slow machine gets as many.

use std::{collections::BTreeSet, time::Duration};

use allot_client::output::note;
use anyhow::ensure;
use nix::{
    sys::signal::{Signal, kill},
    unistd::Pid,
};
use tokio::time::{Instant, sleep};

use super::ledger::{Life, Progress};
use crate::local_cluster::LocalCluster;

const POLL: Duration = Duration::from_millis(2);
/// No recovery waits for a lease, so a cluster that starts nothing for this long is stuck.
const LONGEST_STALL: Duration = Duration::from_secs(120);
const LONGEST_OUTAGE_MS: u64 = 200;

pub(super) struct Kills {
    random: fastrand::Rng,
    progress: Progress,
    tasks: u32,
    pub(super) killed_workers: BTreeSet<Life>,
}

impl Kills {
    pub(super) fn new(seed: u32, progress: Progress, tasks: u32) -> Self {
        Self { random: fastrand::Rng::with_seed(seed.into()), progress, tasks, killed_workers: BTreeSet::new() }
    }

    /// Strikes `count` times at random points of the job, and leaves every process running.
    pub(super) async fn strike(&mut self, cluster: &mut LocalCluster, count: u32) -> anyhow::Result<()> {
        let mut points: Vec<u32> = (0..count).map(|_| self.random.u32(1..=self.tasks)).collect();
        points.sort_unstable();
        for (point, done) in points.into_iter().zip(1..) {
            self.wait_for_starts(cluster, point).await?;
            self.strike_once(cluster).await?;
            if done % 20 == 0 {
                note(format!("{done} of {count} strikes, {point} of {} tasks", self.tasks));
            }
        }
        Ok(())
    }

    async fn wait_for_starts(&mut self, cluster: &mut LocalCluster, wanted: u32) -> anyhow::Result<()> {
        let (mut seen, mut since) = (0, Instant::now());
        loop {
            cluster.check()?;
            match self.progress.starts()? {
                starts if starts >= wanted => return Ok(()),
                starts if starts > seen => (seen, since) = (starts, Instant::now()),
                _ => ensure!(since.elapsed() < LONGEST_STALL, "the cluster is stuck after {seen} starts"),
            }
            sleep(POLL).await;
        }
    }

    async fn strike_once(&mut self, cluster: &mut LocalCluster) -> anyhow::Result<()> {
        let (hits_master, hits_worker) = [(true, false), (false, true), (true, true)][self.random.usize(..3)];
        let number = self.random.usize(..cluster.workers().len());
        if hits_master {
            sigkill(cluster.master().pid());
        }
        if hits_worker {
            let worker = &cluster.workers()[number];
            self.killed_workers.insert(Life { worker: number, restarts: worker.restarts() });
            self.processes_to_kill(worker.pid()).into_iter().for_each(sigkill);
        }
        sleep(Duration::from_millis(self.random.u64(..LONGEST_OUTAGE_MS))).await;
        if hits_master {
            cluster.master().restart().await?;
        }
        if hits_worker {
            cluster.workers()[number].restart().await?;
        }
        Ok(())
    }

    /// A worker's guardian, the worker proper, or both.
    fn processes_to_kill(&mut self, guardian: u32) -> Vec<u32> {
        let thread = procfs::process::Process::new(guardian as i32).and_then(|process| process.task_main_thread());
        let proper = thread.and_then(|thread| thread.children()).ok().and_then(|children| children.first().copied());
        match (self.random.u8(..3), proper) {
            (0, Some(proper)) => vec![proper],
            (1, Some(proper)) => vec![guardian, proper],
            _ => vec![guardian],
        }
    }
}

fn sigkill(pid: u32) {
    // It fails only if the process has ended already.
    kill(Pid::from_raw(pid as i32), Signal::SIGKILL).ok();
}
