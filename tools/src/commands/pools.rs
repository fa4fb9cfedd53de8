//! `allot pools`: the workers that are started on demand.

use allot_client::{client::pick, output::line};
use allot_common::{
    units::Size,
    view::{PoolView, PoolWorkerState},
    wire::client::Request,
};

use crate::{
    context::{Context, Exit},
    describe::local_time,
    table::table,
};

pub(crate) async fn list(cx: &Context) -> Exit {
    let pools = cx.connect().await?.list(&Request::Pools, pick!(Pools)).await?;
    let header = ["POOL", "CPUS", "MEM", "GPUS", "MIN", "MAX", "STARTING", "UP", "DRAINING", "STOPPING"];
    cx.show(&pools, || match pools.is_empty() {
        true => line("the master's config has no `pools`"),
        false => table(header, pools.iter().map(row)) + "\n" + &String::from_iter(pools.iter().map(standing)),
    })
}

fn row(pool: &PoolView) -> [String; 10] {
    let count = |state| pool.workers.iter().filter(|worker| worker.state == state).count().to_string();
    [
        pool.name.clone(),
        pool.cpus.to_string(),
        if pool.mem == 0 { "-".into() } else { Size { bytes: pool.mem }.to_string() },
        pool.gpus.to_string(),
        pool.min.to_string(),
        pool.max.to_string(),
        count(PoolWorkerState::Starting),
        count(PoolWorkerState::Up),
        count(PoolWorkerState::Draining),
        count(PoolWorkerState::Stopping),
    ]
}

fn standing(pool: &PoolView) -> String {
    let error = pool.last_error.as_ref().zip(pool.last_error_at).filter(|(error, _)| !pool.status.contains(*error));
    let error = error.map(|(error, at)| line(format!("  last error, at {}: {error}", local_time(at))));
    let retry = pool.retry_at.map(|at| line(format!("  next start from {}", local_time(at))));
    line(format!("{} {}", pool.name, pool.status)) + &error.unwrap_or_default() + &retry.unwrap_or_default()
}
