//! Keeping the store's index of old jobs up to date, away from the ring.

use std::time::Duration;

use allot_common::failure::Failure;

use crate::{
    ring::Ring,
    store::{shelves, write::Write},
};

const PAUSE: Duration = Duration::from_secs(30);

/// Sums shelves up for as long as it is polled.
pub(crate) async fn keep_up(ring: &Ring) {
    loop {
        if let Err(failure) = shelve(ring).await {
            tracing::warn!("cannot index old jobs: {failure}");
        }
        tokio::time::sleep(PAUSE).await;
    }
}

async fn shelve(ring: &Ring) -> Result<(), Failure> {
    let due = ring.store.read(shelves::due).await?;
    if due.is_empty() || ring.health.borrow().cause().is_some() {
        return Ok(());
    }
    ring.write(Write::Shelving(due.clone()));
    ring.committed().await?;
    for shelf in due {
        if let Some(summary) = ring.store.read(move |db| db.transaction(|db| shelves::summary(db, shelf))).await? {
            ring.write(Write::Shelved(Box::new(summary)));
        }
    }
    ring.committed().await
}
