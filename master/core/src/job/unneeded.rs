//! Groups that are skipped because all went well. They count against nothing.

use std::collections::{BTreeMap, BTreeSet};

use allot_common::{plan::Plan, spec::Upstream, states::Counts};

use super::JobGroup;
use crate::track::Overall;

impl JobGroup {
    /// Decides whether a group is needed, by how what it waits for stands now.
    pub(super) fn review_need(&mut self, group_id: u32) {
        let (gate, was_spared) = (&self.groups[group_id as usize].gate, self.unneeded.contains(&group_id));
        let is_spared = gate.spares() || gate.orphaned && was_spared;
        if is_spared == was_spared {
            return;
        }
        let (before, excused) = (self.overall_of_group(group_id), self.excused_in(group_id));
        _ = if is_spared { self.unneeded.insert(group_id) } else { self.unneeded.remove(&group_id) };
        self.excused = self.excused - excused + self.excused_in(group_id);
        self.overall_moved(Upstream::Group(group_id), before, self.overall_of_group(group_id));
        // Tasks that stay skipped now mean something else, to the jobs that have ended because of them too.
        self.step.revived |= self.groups[group_id as usize].track.counts.skipped > 0;
    }

    pub(super) fn overall_of_group(&self, group_id: u32) -> Overall {
        let counts = self.groups[group_id as usize].track.counts;
        if counts.skipped == 0 || !self.unneeded.contains(&group_id) {
            return Overall::of(counts);
        }
        match Overall::of(Counts { skipped: 0, ..counts }) {
            Overall::Succeeded => Overall::Unneeded,
            other => other,
        }
    }

    /// The skipped tasks of a group that do not count against the job.
    pub(super) fn excused_in(&self, group_id: u32) -> u32 {
        if self.unneeded.contains(&group_id) { self.groups[group_id as usize].track.counts.skipped } else { 0 }
    }

    /// The skipped tasks that count against the job.
    pub(super) fn missed(&self) -> u32 {
        self.counts.skipped - self.excused
    }

    pub(super) fn overall(&self) -> Overall {
        match Overall::of(Counts { skipped: self.missed(), ..self.counts }) {
            Overall::Open if self.counts.blocked + self.counts.waiting == 0 && !self.is_open() => Overall::Started,
            Overall::Succeeded if self.is_open() => Overall::Open,
            Overall::Failed if self.is_open() => Overall::Failing,
            Overall::Succeeded if self.counts.are_all_skipped() => Overall::Unneeded,
            other => other,
        }
    }
}

/// The groups that run only if another of their job fails, with all that need their success. They stand in for the
/// unneeded ones where a checkpoint does not name those.
pub(super) fn contingent_groups(plan: &Plan) -> BTreeSet<u32> {
    let groups = || plan.groups.iter().map(|group| &group.spec).zip(0..);
    let is_own = |upstream: &Upstream| matches!(upstream, Upstream::Group(_));
    let mut open = Vec::from_iter(groups().filter(|(spec, _)| spec.after_failure.iter().any(is_own)).map(|(_, id)| id));
    let (mut found, mut dependents) = (BTreeSet::new(), BTreeMap::<u32, Vec<u32>>::new());
    for (spec, group_id) in groups().take_while(|_| !open.is_empty()) {
        for upstream in spec.after.iter().chain(&spec.after_each) {
            if let Upstream::Group(parent) = upstream {
                dependents.entry(*parent).or_default().push(group_id);
            }
        }
    }
    while let Some(group_id) = open.pop() {
        found.insert(group_id);
        open.extend(dependents.remove(&group_id).unwrap_or_default());
    }
    found
}
