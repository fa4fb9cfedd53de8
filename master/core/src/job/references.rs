//! What a job's groups refer to, and what the job keeps of each such thing.

use std::collections::{BTreeMap, BTreeSet};

use allot_common::{
    ids::NodeId,
    layout::Reach,
    spec::{GroupSpec, Upstream},
};

use crate::{
    spans::Spans,
    track::{Overall, Verdict},
};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Relation {
    After,
    AfterEach,
    AfterAny,
    AfterFailure,
    AfterStart,
    Near,
    NearEach,
}

impl Relation {
    /// What the state of a whole upstream means for a group that refers to it in this way.
    pub(super) fn verdict(self, upstream: Overall) -> Verdict {
        match (self, upstream) {
            (Self::Near | Self::NearEach, _) | (_, Overall::Forgotten) => Verdict::Passed,
            (Self::AfterStart, Overall::Started) => Verdict::Passed,
            (_, Overall::Open | Overall::Started)
            | (Self::AfterAny | Self::AfterFailure | Self::AfterStart, Overall::Failing) => Verdict::Pending,
            (Self::After | Self::AfterEach, Overall::Failing | Overall::Failed) => Verdict::Broken,
            _ if self.spares(upstream) => Verdict::Broken,
            (_, Overall::Succeeded | Overall::Failed | Overall::Unneeded) => Verdict::Passed,
        }
    }

    /// Whether that state means that the group is not needed.
    pub(super) fn spares(self, upstream: Overall) -> bool {
        matches!(
            (self, upstream),
            (Self::AfterFailure, Overall::Succeeded)
                | (Self::After | Self::AfterEach | Self::AfterFailure, Overall::Unneeded)
        )
    }

    /// Whether it counts in the group's [`Gate`].
    pub(super) fn is_gated(self) -> bool {
        matches!(self, Self::After | Self::AfterAny | Self::AfterFailure | Self::AfterStart)
    }
}

pub(super) fn references(spec: &GroupSpec) -> impl Iterator<Item = (Upstream, Relation)> {
    let after = spec.after.iter().map(|upstream| (*upstream, Relation::After));
    let after_each = spec.after_each.iter().map(|upstream| (*upstream, Relation::AfterEach));
    let near = spec.near.map(|upstream| (upstream, Relation::Near));
    let any = spec.after_any.iter().map(|upstream| (*upstream, Relation::AfterAny));
    let failure = spec.after_failure.iter().map(|upstream| (*upstream, Relation::AfterFailure));
    after
        .chain(after_each)
        .chain(any)
        .chain(failure)
        .chain(spec.after_start.iter().map(|upstream| (*upstream, Relation::AfterStart)))
        .chain(near)
        .chain(spec.near_each.map(|upstream| (upstream, Relation::NearEach)))
}

/// The groups of a job that refer to one group or job.
#[derive(Default)]
pub(super) struct Referrers {
    /// Those that wait for it as a whole.
    pub(super) after: Vec<(u32, Relation)>,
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
    /// Whether the placer has those counts, and must hear of changes.
    pub(super) introduced: bool,
}

impl Referrers {
    /// Adds a group that has these frames, if it has any.
    pub(super) fn add(&mut self, group_id: u32, relation: Relation, frames: Option<Reach>) {
        match (relation, frames) {
            (Relation::After | Relation::AfterAny | Relation::AfterFailure | Relation::AfterStart, _) => {
                self.after.push((group_id, relation))
            }
            (Relation::Near, _) => _ = self.near.get_or_insert_default(),
            (Relation::AfterEach, Some(frames)) => self.after_each.insert(frames, group_id.into()),
            (Relation::NearEach, Some(frames)) => self.near_each.insert(frames, group_id.into()),
            (_, None) => {}
        }
    }

    /// The groups that wait for it, as a whole or task by task.
    pub(super) fn dependents(&self) -> impl Iterator<Item = u32> {
        self.after.iter().map(|(group_id, _)| *group_id).chain(self.after_each.iter().map(|group_id| group_id as u32))
    }

    /// Whether any cares where its tasks ran.
    pub(super) fn want_nodes(&self) -> bool {
        self.near.is_some() || !self.near_each.is_empty()
    }
}

/// A tally of a group's dependencies on whole groups and jobs, so that each costs nothing until it changes.
#[derive(Debug, Default)]
pub(super) struct Gate {
    /// How many have each [`Verdict`].
    tally: [u32; 3],
    /// How many say that the group is not needed.
    sparing: u32,
    /// One that has passed is enough.
    pub(super) either: bool,
    /// A job that it waited for is forgotten, so what was skipped stays skipped.
    pub(super) orphaned: bool,
    /// What it follows task by task, and has not passed as a whole; and whether that spares it.
    unmet: BTreeSet<(Verdict, bool, Upstream)>,
}

impl Gate {
    pub(super) fn add(&mut self, relation: Relation, upstream: Overall) {
        self.tally[relation.verdict(upstream) as usize] += 1;
        self.sparing += u32::from(relation.spares(upstream));
    }

    /// Notes that an upstream has moved, and says whether that matters to the group.
    pub(super) fn shift(&mut self, relation: Relation, before: Overall, after: Overall) -> bool {
        let was = (self.verdict(), self.spares());
        self.tally[relation.verdict(before) as usize] -= 1;
        self.sparing -= u32::from(relation.spares(before));
        self.add(relation, after);
        was != (self.verdict(), self.spares())
    }

    pub(super) fn spares(&self) -> bool {
        if self.either {
            return self.sparing > 0 && self.sparing == self.tally.iter().sum::<u32>();
        }
        self.sparing > 0 || self.unmet.last().is_some_and(|(_, spares, _)| *spares)
    }

    pub(super) fn verdict(&self) -> Verdict {
        let best =
            [Verdict::Passed, Verdict::Pending].into_iter().find(|it| self.either && self.tally[*it as usize] > 0);
        best.unwrap_or(Verdict::worst(self.tally))
    }

    /// Notes how one of its `after_each` stands as a whole.
    pub(super) fn follow(&mut self, upstream: Upstream, before: Overall, after: Overall) {
        let entry = |overall| (Relation::AfterEach.verdict(overall), Relation::AfterEach.spares(overall), upstream);
        let [before, after] = [before, after].map(entry);
        self.unmet.remove(&before);
        self.unmet.extend((after.0 != Verdict::Passed).then_some(after));
    }

    pub(super) fn unmet_worst_first(&self) -> impl Iterator<Item = (Verdict, Upstream)> {
        self.unmet.iter().rev().map(|(verdict, _, upstream)| (*verdict, *upstream))
    }
}
