//! What the pools of a simulation would cost.

use allot_common::config::Config;
use allot_core::sim::Rental;
use serde::Serialize;

/// One pool's machines. Each counts from its `start` to its `stop`, or to the end of the run.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct PoolCost {
    /// Its name.
    pub pool: String,
    /// How many it started.
    pub starts: u64,
    /// The most that it had at once.
    pub peak: u64,
    /// Their time, summed.
    pub worker_hours: f64,
}

pub(super) fn of_pools(config: &Config, rentals: &[&Rental], end_ms: u64) -> Vec<PoolCost> {
    let cost = |pool: &String| {
        let own = rentals.iter().filter(|rental| rental.pool == *pool);
        let spans = Vec::from_iter(own.map(|it| (it.started_ms, it.stopped_ms.unwrap_or(end_ms.max(it.started_ms)))));
        let mut steps = Vec::from_iter(spans.iter().flat_map(|(start_ms, end_ms)| [(start_ms, 1), (end_ms, -1)]));
        steps.sort_unstable();
        let (_, peak) = steps.iter().fold((0_i64, 0), |(now, peak), (_, step)| (now + step, peak.max(now + step)));
        let total_ms: u64 = spans.iter().map(|(start_ms, end_ms)| end_ms - start_ms).sum();
        PoolCost {
            pool: pool.clone(),
            starts: spans.len() as u64,
            peak: peak as u64,
            worker_hours: total_ms as f64 / 3.6e6,
        }
    };
    config.pools.keys().map(cost).collect()
}
