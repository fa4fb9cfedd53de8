//! Forgetting jobs once they have been finished for longer than the config's `retention`, by the calendar's uptime.

use std::{sync::Arc, time::Duration};

use allot_common::failure::Failure;
use allot_core::root::Command;
use tokio::task::JoinSet;

use crate::{
    service::Service,
    store::{listings, write::Write},
};

/// Usage and the audit record outlive jobs, up to this age.
const ACCOUNTING_MS: u64 = 366 * 86_400_000;

/// Sweeps for as long as it is polled.
pub(crate) async fn enforce(service: &Service) {
    let mut config = service.setup.config.subscribe();
    loop {
        let retention_ms = config.borrow_and_update().retention.ms;
        if let Err(failure) = sweep(service, retention_ms).await {
            tracing::warn!("cannot look for old jobs: {failure}");
        }
        tokio::time::timeout(Duration::from_millis((retention_ms / 4).clamp(250, 600_000)), config.changed())
            .await
            .ok();
    }
}

async fn sweep(service: &Service, retention_ms: u64) -> Result<(), Failure> {
    let ring = &service.ring;
    ring.committed().await?;
    let [horizon_ms, accounting_ms] =
        [retention_ms, retention_ms.max(ACCOUNTING_MS)].map(|age_ms| ring.calendar.lock().horizon(age_ms));
    let eras = ring.calendar.lock().save();
    ring.write(eras);
    ring.write(Write::Prune { samples_ms: horizon_ms, accounting_ms });
    let expired = ring.store.read(move |db| listings::finished_before(db, horizon_ms)).await?;
    for batch in expired.chunks(200) {
        let _forgetting = service.forgetting.write().await;
        let forget = |job| {
            let ring = Arc::clone(ring);
            // One that an unfinished job refers to is refused, and comes up again in a later sweep.
            async move { ring.ask(Command::Forget(job)).await.ok() }
        };
        batch.iter().copied().map(forget).collect::<JoinSet<_>>().join_all().await;
        service.depot.forgotten.notify_one();
    }
    Ok(())
}
