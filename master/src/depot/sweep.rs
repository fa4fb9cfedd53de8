//! Deleting the chunks that no job refers to.

use std::{pin::pin, sync::Arc, time::Instant};

use allot_common::{failure::Failure, files::Hash, text::printable};
use futures_util::StreamExt;
use tokio::{
    task::spawn_blocking,
    time::{sleep, timeout},
};

use super::{
    pins::PATIENCE,
    state::{Depot, apart},
};
use crate::store::{database::Database, fetched};

const BATCH: usize = 200;
/// A sweep looks at every chunk, so it is followed by a rest of this many times its length.
const REST: u32 = 10;

impl Depot {
    /// Sweeps when a job has been forgotten or an upload given up, for as long as it is polled.
    pub(crate) async fn keep_tidy(self: &Arc<Self>) {
        // An earlier master may have left some.
        let mut is_due = true;
        loop {
            is_due |= timeout(PATIENCE, self.forgotten.notified()).await.is_ok();
            is_due |= self.pins.lock().expire(Instant::now());
            if is_due {
                let began = Instant::now();
                let swept = apart(self.clone().sweep()).await;
                is_due = swept.inspect_err(|failure| tracing::warn!("{}", printable(&failure.message))).is_err();
                sleep(began.elapsed() * REST).await;
            }
        }
    }

    async fn sweep(self: Arc<Self>) -> Result<(), Failure> {
        let depot = self.clone();
        spawn_blocking(move || depot.setup.objects.remove_unfinished(&depot.cluster, PATIENCE)).await.ok();
        let mut batches = pin!(self.setup.objects.list(&self.cluster).chunks(BATCH));
        while let Some(batch) = batches.next().await {
            let suspects = self.unneeded(batch.into_iter().collect::<Result<_, _>>()?).await?;
            if !suspects.is_empty() {
                let _deleting = self.deleting.write().await;
                // A claim whose asker hung up may have left references on their way.
                self.ring.committed().await?;
                let unneeded = self.unneeded(suspects).await?;
                self.ring.store.assured().await;
                self.setup.objects.delete(&unneeded).await?;
            }
        }
        Ok(())
    }

    async fn unneeded(self: &Arc<Self>, chunks: Vec<(String, Hash)>) -> Result<Vec<(String, Hash)>, Failure> {
        let depot = self.clone();
        let read = move |db: &mut dyn Database| {
            let mut unneeded = Vec::new();
            for (shelf, hash) in chunks {
                let is_pinned = depot.pins.lock().holds(&shelf, hash);
                if !is_pinned && fetched::keepers(db, hash)?.iter().all(|account| depot.shelf(account) != shelf) {
                    unneeded.push((shelf, hash));
                }
            }
            Ok(unneeded)
        };
        self.ring.store.read(read).await
    }
}
