//! What a node knows of the tasks that are queued on it.

use std::sync::Arc;

use allot_common::{
    ids::{AttemptId, JobId},
    layout::Positions,
    plan::Group,
    wire::worker::Reading,
};
use rangemap::RangeMap;
use rustc_hash::FxHashMap;

use crate::record::Prospect;

/// A node's successors, all of one group.
pub(super) struct Succession {
    pub(super) job: JobId,
    pub(super) group_id: u32,
    pub(super) group: Arc<Group>,
    pub(super) tasks: RangeMap<u32, Prospect>,
    /// When to take them back, unless one starts. None once the worker has been told to, or has lost its connection.
    pub(super) recall_ms: Option<u64>,
    /// Those that are cancelled if they turn out to have started.
    pub(super) doomed: Positions,
    /// Readings that have overtaken the news of a start.
    pub(super) early: FxHashMap<AttemptId, Reading>,
}

impl Succession {
    pub(super) fn new(job: JobId, group_id: u32, group: Arc<Group>) -> Self {
        let (tasks, doomed, early) = Default::default();
        Self { job, group_id, group, tasks, recall_ms: None, doomed, early }
    }

    pub(super) fn id(&self, position: u32, prospect: &Prospect) -> AttemptId {
        AttemptId { job: self.job, group: self.group_id, position, number: prospect.number }
    }

    pub(super) fn ids(&self) -> impl Iterator<Item = AttemptId> {
        self.tasks.iter().flat_map(move |(range, prospect)| range.clone().map(move |at| self.id(at, prospect)))
    }

    pub(super) fn find(&self, id: AttemptId) -> Option<Prospect> {
        self.tasks.get(&id.position).copied().filter(|prospect| self.id(id.position, prospect) == id)
    }
}
