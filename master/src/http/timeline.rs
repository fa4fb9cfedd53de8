//! Sampling the cluster's use and queue, and the route that shows the samples.

use std::{sync::Arc, time::Duration};

use allot_common::{failure::Failure, units::Moment};
use axum::{Extension, Json, response::IntoResponse};
use tokio::time::{MissedTickBehavior, interval};

use super::{caller::Caller, gateway::Gateway};
use crate::{endpoint::timeline::Sample, service::Service};

const PERIOD: Duration = Duration::from_secs(2);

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
    let dated = |sample: &Sample| Sample { at: Moment { ms: clock.date_of(sample.at.ms) }, ..sample.clone() };
    Json(Vec::from_iter(timeline.samples().map(dated))).into_response()
}
