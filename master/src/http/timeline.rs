//! The last day's use and queue, sampled in memory and thinned with age.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use allot_common::{
    failure::Failure,
    units::{Milli, Moment},
};
use axum::{Extension, Json, response::IntoResponse};
use serde::Serialize;
use tokio::time::{MissedTickBehavior, interval};
use utoipa::ToSchema;

use super::{Gateway, caller::Caller};
use crate::service::Service;

const PERIOD: Duration = Duration::from_secs(2);
/// Up to each age in seconds, one sample in so many is kept. Each stride divides the next.
const STRIDES: [(u64, u64); 3] = [(600, 1), (7200, 15), (86_400, 150)];

/// The cluster at one moment.
#[derive(Clone, Serialize, ToSchema)]
struct Sample {
    at: Moment,
    /// The cores of connected nodes.
    cpus: Milli,
    /// Cores booked on them.
    cpus_used: Milli,
    /// Tasks that run.
    running: u64,
    /// Tasks that wait for a node.
    waiting: u64,
    /// Tasks that would, if their job were not paused.
    paused: u64,
    /// Tasks that wait for a dependency.
    blocked: u64,
    /// The cores of each account that holds any.
    accounts: BTreeMap<String, Milli>,
}

#[derive(Default)]
pub(super) struct Timeline {
    /// Each with its number, oldest first. They are in steady time.
    samples: Vec<(u64, Sample)>,
}

impl Timeline {
    fn add(&mut self, sample: Sample) {
        let (now_ms, number) = (sample.at.ms, self.samples.last().map_or(0, |(last, _)| last + 1));
        self.samples.push((number, sample));
        self.samples.retain(|(number, sample)| {
            let tier = STRIDES.iter().find(|(age, _)| now_ms.saturating_sub(sample.at.ms) <= age * 1000);
            tier.is_some_and(|(_, stride)| number.is_multiple_of(*stride))
        });
    }
}

/// Samples for as long as it is polled.
pub(super) async fn sample(gateway: &Gateway) {
    let mut ticks = interval(PERIOD);
    ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    loop {
        ticks.tick().await;
        if let Ok(Ok(sample)) = gateway.ring.spawn(measure(gateway.service.clone())).await {
            gateway.endpoint.timeline.lock().add(sample);
        }
    }
}

async fn measure(service: Arc<Service>) -> Result<Sample, Failure> {
    let (status, accounts) = (service.status().await?, service.accounts().await?);
    let busy = accounts.into_iter().filter(|account| account.cpus_used.0 > 0);
    Ok(Sample {
        at: Moment { ms: service.setup.clock.now_ms() },
        cpus: status.cpus,
        cpus_used: status.cpus_used,
        running: status.running,
        waiting: status.waiting,
        paused: status.paused,
        blocked: status.blocked,
        accounts: busy.map(|account| (account.name, account.cpus_used)).collect(),
    })
}

/// Show use and queue over time, since the master started and for a day at most
#[utoipa::path(get, path = "/api/v1/timeline", responses((status = OK, description = "Oldest first", body = [Sample])))]
pub(super) async fn show_timeline(Extension(caller): Extension<Caller>) -> impl IntoResponse {
    let timeline = caller.gateway.endpoint.timeline.lock();
    let clock = caller.gateway.service.setup.clock;
    let dated =
        |(_, sample): &(u64, Sample)| Sample { at: Moment { ms: clock.date_of(sample.at.ms) }, ..sample.clone() };
    Json(Vec::from_iter(timeline.samples.iter().map(dated))).into_response()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_day_is_covered_by_few_samples_and_the_last_minutes_by_all() {
        let (mut timeline, end) = (Timeline::default(), 90_000);
        for second in (0..=end).step_by(2) {
            let (at, none) = (Moment { ms: second * 1000 }, Milli(0));
            let accounts = BTreeMap::new();
            timeline.add(Sample {
                at,
                cpus: none,
                cpus_used: none,
                running: 0,
                waiting: 0,
                paused: 0,
                blocked: 0,
                accounts,
            });
        }
        let ages: Vec<u64> = timeline.samples.iter().map(|(_, sample)| end - sample.at.ms / 1000).collect();
        assert!(ages.len() < 800 && (86_100..=86_400).contains(&ages[0]), "{ages:?}");
        assert!(ages.windows(2).all(|pair| pair[0] - pair[1] <= if pair[0] <= 600 { 2 } else { 300 }), "{ages:?}");
    }
}
