//! What gathers for the next commit.

use allot_core::effects::Outgoing;
use parking_lot::Mutex;
use tokio::sync::{Notify, oneshot};

use crate::store::write::Write;

#[derive(Default)]
pub(super) struct Batch {
    pub(super) writes: Vec<Write>,
    pub(super) outgoing: Vec<Outgoing>,
    pub(super) barriers: Vec<oneshot::Sender<()>>,
    /// The committer ends after this batch.
    pub(super) last: bool,
}

#[derive(Default)]
pub(super) struct CommitQueue {
    pub(super) batch: Mutex<Batch>,
    pub(super) gathered: Notify,
}
