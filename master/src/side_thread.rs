//! A thread for connections whose TLS would hold the ring up. It starts when it is first needed.

use std::{future::Future, io, sync::OnceLock};

use tokio::{
    runtime::{Builder, Runtime},
    task::JoinSet,
};

pub(crate) struct SideThread {
    name: &'static str,
    runtime: OnceLock<io::Result<Runtime>>,
}

/// A side thread that runs.
pub(crate) struct Started<'a>(&'a Runtime);

impl SideThread {
    pub(crate) const fn named(name: &'static str) -> Self {
        Self { name, runtime: OnceLock::new() }
    }

    pub(crate) fn start(&self) -> Result<Started<'_>, &io::Error> {
        let build = || Builder::new_multi_thread().worker_threads(1).thread_name(self.name).enable_time().build();
        self.runtime.get_or_init(build).as_ref().map(Started)
    }
}

impl Started<'_> {
    /// Runs `work` there, for as long as this future is kept. It gives nothing if that panics.
    pub(crate) async fn run<T: Send + 'static>(&self, work: impl Future<Output = T> + Send + 'static) -> Option<T> {
        let mut task = JoinSet::new();
        task.spawn_on(work, self.0.handle());
        task.join_next().await?.ok()
    }
}
