//! What a job's groups refer to, and what the job keeps of each such thing.

use std::collections::{BTreeMap, BTreeSet};

use allot_common::{
    ids::NodeId,
    spec::{GroupSpec, Upstream},
};

use crate::{
    spans::{Span, Spans},
    track::{Track, Verdict},
};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Relation {
    After,
    AfterEach,
    Near,
    NearEach,
}

pub(super) fn references(spec: &GroupSpec) -> impl Iterator<Item = (Upstream, Relation)> {
    let after = spec.after.iter().map(|upstream| (*upstream, Relation::After));
    let after_each = spec.after_each.iter().map(|upstream| (*upstream, Relation::AfterEach));
    let near = spec.near.map(|upstream| (upstream, Relation::Near));
    after.chain(after_each).chain(near).chain(spec.near_each.map(|upstream| (upstream, Relation::NearEach)))
}

/// The groups of a job that refer to one group or job.
#[derive(Default)]
pub(super) struct Referrers {
    pub(super) after: Vec<u32>,
    /// By their frames, so that a task's news reaches only the groups that it may concern.
    pub(super) after_each: Spans,
    pub(super) near_each: Spans,
    pub(super) near: Option<Near>,
}

/// What the groups that want to be near the same thing share.
#[derive(Default)]
pub(super) struct Near {
    /// How many of its tasks ran on each node.
    pub(super) counts: BTreeMap<NodeId, u32>,
    /// The groups for which the placer has those counts, and must hear of changes.
    pub(super) introduced: BTreeSet<u32>,
}

impl Referrers {
    /// Adds a group that has these frames, if it has any.
    pub(super) fn add(&mut self, group_id: u32, relation: Relation, frames: Option<Span>) {
        match (relation, frames) {
            (Relation::After, _) => self.after.push(group_id),
            (Relation::Near, _) => _ = self.near.get_or_insert_default(),
            (Relation::AfterEach, Some(frames)) => self.after_each.insert(frames, group_id.into()),
            (Relation::NearEach, Some(frames)) => self.near_each.insert(frames, group_id.into()),
            (_, None) => {}
        }
    }

    /// The groups that wait for it, as a whole or task by task.
    pub(super) fn dependents(&self) -> impl Iterator<Item = u32> {
        self.after.iter().copied().chain(self.after_each.iter().map(|group_id| group_id as u32))
    }

    /// Whether any cares where its tasks ran.
    pub(super) fn want_nodes(&self) -> bool {
        self.near.is_some() || !self.near_each.is_empty()
    }
}

/// A tally of a group's `after` dependencies, so that each costs nothing until it changes.
#[derive(Debug, Default)]
pub(super) struct Gate {
    /// How many have each [`Verdict`].
    pub(super) tally: [u32; 3],
    /// A job that it waited for is forgotten, so what was skipped stays skipped.
    pub(super) orphaned: bool,
}

impl Gate {
    pub(super) fn add(&mut self, verdict: Verdict) {
        self.tally[verdict as usize] += 1;
    }

    pub(super) fn verdict(&self) -> Verdict {
        [Verdict::Broken, Verdict::Pending]
            .into_iter()
            .find(|verdict| self.tally[*verdict as usize] > 0)
            .unwrap_or(Verdict::Passed)
    }
}

/// What this job knows of another.
pub(super) struct Mirror {
    pub(super) heard: bool,
    pub(super) verdict: Verdict,
    pub(super) tracks: Vec<Track>,
}
