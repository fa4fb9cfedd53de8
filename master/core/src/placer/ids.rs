//! The placer's names for lanes and shapes.

use allot_common::ids::{AttemptId, JobId};

/// A job, and a group's id in it.
pub(super) type LaneId = (JobId, u32);

pub(super) fn lane_of(attempt: AttemptId) -> LaneId {
    (attempt.job, attempt.group)
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct ShapeId(pub(super) u32);
