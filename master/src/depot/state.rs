//! What the depot knows, its threads, and taking chunks in.

use std::{
    io,
    sync::{Arc, LazyLock},
};

use allot_common::{
    failure::{Failure, FailureKind},
    files::{CHUNK_BYTES, Hash},
    ids::JobId,
    plan::Plan,
    refuse,
    view::JobView,
};
use allot_core::root::no_such_job;
use bytes::Bytes;
use futures_util::{StreamExt, TryStreamExt, stream};
use parking_lot::Mutex;
use tokio::{
    runtime::{Builder, Runtime},
    sync::{Notify, RwLock},
    task::JoinSet,
};

use super::pins::Pins;
use crate::{
    objects::{digest, shelf},
    ring::Ring,
    setup::Setup,
    store::listings,
};

/// How many chunks are looked for at once.
pub(super) const LOOKUPS: usize = 32;

static THREADS: LazyLock<io::Result<Runtime>> = LazyLock::new(|| {
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    // The allocator keeps a few chunks' worth for each thread that has ever read one.
    Builder::new_multi_thread()
        .worker_threads(cores.min(4))
        .max_blocking_threads(8)
        .thread_name("files")
        .enable_all()
        .build()
});

pub(crate) struct Depot {
    pub(super) setup: Arc<Setup>,
    pub(super) ring: Arc<Ring>,
    pub(super) cluster: String,
    pub(super) pins: Mutex<Pins>,
    /// Written while chunks are deleted, and read from a check that chunks are there until their references are stored.
    pub(super) deleting: Arc<RwLock<()>>,
    /// Hears when a job has been forgotten, or an upload refused.
    pub(crate) forgotten: Notify,
    /// Those that tasks with `--take` have needed last.
    pub(super) plans: Mutex<Vec<(JobId, Arc<Plan>)>>,
}

/// Does some work on the depot's threads. Dropping this ends it.
pub(crate) async fn apart<T: Send + 'static>(
    work: impl Future<Output = Result<T, Failure>> + Send + 'static,
) -> Result<T, Failure> {
    let failed = |cause: String| Failure::new(FailureKind::Unavailable, format!("internal error: {cause}"));
    let mut task = JoinSet::new();
    task.spawn_on(work, THREADS.as_ref().map_err(|error| failed(error.to_string()))?.handle());
    let joined = task.join_next().await.ok_or_else(|| failed("no task".into()))?;
    joined.map_err(|error| failed(error.to_string()))?
}

impl Depot {
    pub(crate) fn new(setup: Arc<Setup>, ring: Arc<Ring>, certificate: &str) -> Arc<Self> {
        let (pins, deleting, forgotten, plans) = Default::default();
        Arc::new(Self { setup, ring, cluster: digest(certificate), pins, deleting, forgotten, plans })
    }

    pub(super) fn shelf(&self, account: &str) -> String {
        shelf(&self.cluster, account)
    }

    pub(super) async fn job(&self, id: JobId) -> Result<JobView, Failure> {
        self.ring.store.read(move |db| listings::job(db, id)).await?.ok_or_else(|| no_such_job(id))
    }

    /// The size of each of some chunks, if it is there.
    pub(super) async fn sizes(&self, shelf: &str, hashes: Vec<Hash>) -> Result<Vec<Option<u64>>, Failure> {
        stream::iter(hashes).map(|hash| self.setup.objects.size(shelf, hash)).buffered(LOOKUPS).try_collect().await
    }

    pub(super) async fn missing(&self, shelf: &str, hashes: Vec<Hash>) -> Result<Vec<Hash>, Failure> {
        self.pins.lock().add(shelf, &hashes);
        let sizes = self.sizes(shelf, hashes.clone()).await?;
        Ok(hashes.into_iter().zip(sizes).filter(|(_, size)| size.is_none()).map(|(hash, _)| hash).collect())
    }

    pub(super) async fn put(&self, shelf: &str, bytes: Bytes) -> Result<(), Failure> {
        if bytes.is_empty() || bytes.len() > CHUNK_BYTES {
            refuse!("a chunk has from 1 byte to 4 MiB");
        }
        let hash = Hash::of(&bytes);
        self.pins.lock().add(shelf, &[hash]);
        self.setup.objects.put(shelf, hash, bytes).await
    }
}
