//! A client's connection for files, on a thread of its own, and its progress bar.

use std::{cell::Cell, io::Cursor, time::Duration};

use allot_client::{client::Client, output::note};
use allot_common::{
    failure::{Failure, FailureKind},
    files::Hash,
    ids::JobId,
    net::freight::{Courier, Source, Trouble},
    units::Size,
};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use tokio::{runtime::Handle, task::spawn_blocking};

use crate::describe::plural;

/// How long the master may be away.
const PATIENCE: Duration = Duration::from_secs(600);

/// Does blocking work with a courier to a client's master.
pub(super) async fn with_courier<T: Send + 'static>(
    client: &Client,
    work: impl FnOnce(&mut Courier) -> anyhow::Result<T> + Send + 'static,
) -> anyhow::Result<T> {
    let (client, runtime) = (client.another(), Handle::current());
    spawn_blocking(move || {
        let (access, has_said) = (|| Ok(client.latest_access()), Cell::new(false));
        let persists = |trouble: Trouble| {
            let Some((failure, waited)) = trouble else { return true };
            let waits = failure.kind == FailureKind::Unreachable && waited < PATIENCE;
            if waits && !has_said.replace(true) {
                note(format!("waiting for the master to come back ({failure})"));
            }
            waits
        };
        work(&mut Courier { runtime: &runtime, access: &access, is_worker: false, persists: &persists, idle: None })
    })
    .await?
}

/// A bar that shows only on a terminal, and is gone once it is dropped.
pub(super) fn progress_bar(bytes: u64) -> anyhow::Result<ProgressBar> {
    let style = ProgressStyle::with_template("{bar:24} {binary_bytes}/{binary_total_bytes}  {binary_bytes_per_sec}")?;
    Ok(ProgressBar::new(bytes).with_style(style).with_finish(ProgressFinish::AndClear))
}

/// Such as `3 files (1.2 MiB)`.
pub(super) fn amount(files: u64, bytes: u64) -> String {
    format!("{} ({})", plural(files, "file"), Size { bytes })
}

/// A job's chunks, straight from the master.
pub(super) struct Download<'a, 'b> {
    pub(super) courier: &'a mut Courier<'b>,
    pub(super) job: JobId,
    pub(super) bar: ProgressBar,
}

impl Source for Download<'_, '_> {
    type Chunk = Cursor<Vec<u8>>;

    fn open(&mut self, hashes: &[Hash]) -> Result<Vec<Self::Chunk>, Failure> {
        let mut chunks = Vec::new();
        self.courier.get(self.job, hashes, |_, bytes| {
            self.bar.inc(bytes.len() as u64);
            chunks.push(Cursor::new(bytes.to_vec()));
            Ok(())
        })?;
        Ok(chunks)
    }
}
