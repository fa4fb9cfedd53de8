//! The states of one group's tasks, and where each ran. A job keeps one for each of its groups, and copies of
//! those of the jobs that it follows task by task.

use std::{ops::Range, sync::Arc};

use allot_common::{
    ids::NodeId,
    layout::{Layout, Positions},
    states::{Counts, TaskState},
};
use rangemap::RangeMap;

/// What a dependency means for the tasks that wait for it. The worst of several decides.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Verdict {
    Passed,
    Pending,
    Broken,
}

impl Verdict {
    pub(crate) fn of(state: TaskState) -> Self {
        match state {
            TaskState::Succeeded | TaskState::Waived => Self::Passed,
            TaskState::Blocked | TaskState::Waiting | TaskState::Running => Self::Pending,
            TaskState::Failed | TaskState::Cancelled | TaskState::Skipped => Self::Broken,
        }
    }

    /// The worst that occurs, given how often each does.
    pub(crate) fn worst(tally: [u32; 3]) -> Self {
        [Self::Broken, Self::Pending].into_iter().find(|verdict| tally[*verdict as usize] > 0).unwrap_or(Self::Passed)
    }
}

/// How all the tasks of a group or a job stand together.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Overall {
    Open,
    /// It is a job that is open, and none of whose tasks is still to start.
    Started,
    /// Some are broken, and others have not ended.
    Failing,
    Succeeded,
    Failed,
    /// It was skipped, because the failure that it was to follow did not come.
    Unneeded,
    /// It is no longer in the store, and holds nothing back.
    Forgotten,
}

impl Overall {
    pub(crate) fn of(counts: Counts) -> Self {
        match (counts.failed + counts.cancelled + counts.skipped > 0, counts.unfinished() > 0) {
            (false, true) => Self::Open,
            (true, true) => Self::Failing,
            (false, false) => Self::Succeeded,
            (true, false) => Self::Failed,
        }
    }
}

#[derive(Debug, Clone)]
pub struct Track {
    pub(crate) layout: Arc<Layout>,
    pub(crate) states: RangeMap<u32, TaskState>,
    pub(crate) counts: Counts,
    /// Each task's last node plus one, or zero. It reaches only as far as tasks have run.
    ran_on: Vec<u32>,
}

impl Track {
    pub(crate) fn new(layout: Arc<Layout>) -> Self {
        let count = layout.count();
        let states = (count > 0).then_some((0..count, TaskState::Blocked)).into_iter().collect();
        Self { layout, states, counts: Counts { blocked: count, ..Counts::default() }, ran_on: Vec::new() }
    }

    /// Takes on a longer layout, and gives the tasks that are new. They are blocked.
    pub(crate) fn grow(&mut self, layout: Arc<Layout>) -> Range<u32> {
        let new = self.layout.count()..layout.count();
        self.states.insert(new.clone(), TaskState::Blocked);
        self.counts.blocked += new.len() as u32;
        self.layout = layout;
        new
    }

    pub(crate) fn all(&self) -> Positions {
        Some(0..self.layout.count()).filter(|range| !range.is_empty()).into_iter().collect()
    }

    /// The states of some tasks, in stretches.
    pub(crate) fn stretches(&self, range: Range<u32>) -> impl Iterator<Item = (Range<u32>, TaskState)> {
        let (start, end) = (range.start, range.end);
        let clip =
            move |(found, state): (&Range<u32>, &TaskState)| (found.start.max(start)..found.end.min(end), *state);
        self.states.overlapping(range).map(clip)
    }

    /// Those of some tasks that are in one of some states.
    pub(crate) fn find(&self, positions: &Positions, states: &[TaskState]) -> Vec<(Range<u32>, TaskState)> {
        positions
            .iter()
            .flat_map(|range| self.stretches(range.clone()))
            .filter(|(_, state)| states.contains(state))
            .collect()
    }

    /// Moves tasks that are all in the state `from`.
    pub(crate) fn shift(&mut self, range: Range<u32>, from: TaskState, to: TaskState) {
        shift_counts(&mut self.counts, &range, from, to);
        self.states.insert(range, to);
    }

    pub(crate) fn ran_on(&self, position: u32) -> Option<NodeId> {
        self.ran_on.get(position as usize)?.checked_sub(1).map(NodeId)
    }

    /// The tasks that have run, and where.
    pub(crate) fn placed(&self) -> impl Iterator<Item = (u32, NodeId)> {
        (0..).zip(&self.ran_on).filter_map(|(position, node)| Some((position, NodeId(node.checked_sub(1)?))))
    }

    pub(crate) fn without_nodes(&self) -> Self {
        Self { layout: self.layout.clone(), states: self.states.clone(), counts: self.counts, ran_on: Vec::new() }
    }

    /// Notes where a task runs, and returns where it ran before.
    pub(crate) fn note_node(&mut self, position: u32, node: NodeId) -> Option<NodeId> {
        let before = self.ran_on(position);
        if self.ran_on.len() <= position as usize {
            self.ran_on.resize(position as usize + 1, 0);
        }
        self.ran_on[position as usize] = node.0 + 1;
        before
    }
}

pub(crate) fn shift_counts(counts: &mut Counts, range: &Range<u32>, from: TaskState, to: TaskState) {
    *counts.of_mut(from) -= range.len() as u32;
    *counts.of_mut(to) += range.len() as u32;
}
