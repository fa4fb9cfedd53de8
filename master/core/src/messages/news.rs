//! What a job tells the jobs that follow it.

use std::ops::Range;

use allot_common::{ids::NodeId, states::TaskState};

use crate::{
    spans::Span,
    track::{Overall, Track},
};

/// How closely one job follows another.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Interest {
    /// Only its verdict as a whole.
    Whole,
    /// The state and node of every task.
    Tasks,
}

/// What a job tells those that follow it.
#[derive(Debug)]
pub enum News {
    /// How things stand. The tracks are those of the groups whose frames the follower may care about.
    Snapshot(Overall, Vec<(u32, Track)>),
    /// What has changed since, and the frames that this concerns. If the verdict has moved, it concerns everyone.
    Update { overall: Overall, moved: bool, changes: Vec<TrackChange>, frames: Vec<Span> },
    /// The job is no longer in the store.
    Forgotten,
}

impl News {
    pub(crate) fn unreadable() -> Self {
        Self::Snapshot(Overall::Failed, Vec::new())
    }
}

#[derive(Debug)]
pub enum TrackChange {
    /// Tasks of a group came to a state with another verdict.
    State(u32, Range<u32>, TaskState),
    /// A task of a group started on a node.
    Placed(u32, u32, NodeId),
}
