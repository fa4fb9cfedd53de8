//! What a job tells the jobs that follow it.

use std::ops::Range;

use allot_common::{ids::NodeId, states::TaskState};

use crate::track::{Track, Verdict};

/// How closely one job follows another.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Interest {
    /// Only its verdict as a whole.
    Whole,
    /// The state and node of every task.
    Tasks,
}

/// What a job tells those that follow it.
#[derive(Debug)]
pub enum News {
    /// How things stand. The tracks are there for [`Interest::Tasks`].
    Snapshot(Verdict, Vec<Track>),
    /// What has changed since.
    Update { verdict: Verdict, moved: bool, changes: Vec<TrackChange> },
    /// The job is no longer in the store.
    Forgotten,
}

impl News {
    pub(crate) fn unreadable() -> Self {
        Self::Snapshot(Verdict::Broken, Vec::new())
    }

    pub(crate) fn concerns(&self, interest: Interest) -> bool {
        interest == Interest::Tasks || !matches!(self, Self::Update { moved: false, .. })
    }
}

#[derive(Debug)]
pub enum TrackChange {
    /// Tasks of a group came to a state with another verdict.
    State(u32, Range<u32>, TaskState),
    /// A task of a group started on a node.
    Placed(u32, u32, NodeId),
}
