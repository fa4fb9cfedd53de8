//! Many workers: this process runs a worker's session for each, with a TLS connection and no processes.

use allot_common::{
    net::access::{Access, WORKER_ACCESS},
    offer::Offer,
    refuse,
    units::Milli,
};
use anyhow::{Context as _, bail};
use futures_util::{StreamExt, TryStreamExt, stream};
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use tokio::{sync::oneshot, task::JoinSet};

use super::{
    allot::{User, start_cluster},
    sample::Sample,
    trial::Trial,
};

/// Few enough that the master's queue of connections to accept does not overflow.
const JOINS_AT_ONCE: usize = 16;
/// Open files that either process needs besides the connections.
const SPARE_FILES: u64 = 100;

pub(super) async fn run(trial: Trial, connections: u32, slots: u32) -> anyhow::Result<Sample> {
    let mut cluster = start_cluster(trial.workload, &[]).await?;
    let access = Access::read(&cluster.state_dir().join(WORKER_ACCESS))?;
    let mut user = User::of(&cluster).await?;
    let work = async {
        let mut workers = JoinSet::new();
        let joins = stream::iter(0..connections).map(|number| start(&mut workers, &access, number, slots));
        joins.buffer_unordered(JOINS_AT_ONCE).try_collect::<()>().await.context("a worker was refused")?;
        tokio::select! {
            sample = user.measure(trial) => sample,
            Some(ended) = workers.join_next() => bail!("a worker has stopped: {:?}", ended?),
        }
    };
    cluster.supervise(work).await
}

/// Raises the limit on open files to what these connections need.
pub(super) fn allow(connections: u32) -> anyhow::Result<()> {
    let (needed, (soft, hard)) = (u64::from(connections) + SPARE_FILES, getrlimit(Resource::RLIMIT_NOFILE)?);
    if needed > hard {
        refuse!("--connections: {connections} need {needed} open files, but the limit is {hard}; raise `ulimit -Hn`");
    }
    Ok(setrlimit(Resource::RLIMIT_NOFILE, soft.max(needed), hard)?)
}

/// Starts a worker, and gives the wait for its joining.
fn start(workers: &mut JoinSet<anyhow::Result<()>>, access: &Access, number: u32, slots: u32) -> oneshot::Receiver<()> {
    let offer = Offer { cpus: Milli::whole(slots.into()), mem: 1 << 30, ..Offer::default() };
    let (tell, joined) = oneshot::channel();
    workers.spawn(allot_worker::sleeper(access.clone(), format!("worker-{number}"), offer, tell));
    joined
}
