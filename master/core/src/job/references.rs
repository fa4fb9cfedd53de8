//! What a job's groups refer to, and what the job keeps of each such thing.

use allot_common::spec::{GroupSpec, Upstream};

use crate::track::{Track, Verdict};

/// A group of this job that refers to something.
#[derive(Debug, Clone, Copy)]
pub(super) struct Referrer {
    pub(super) group_id: u32,
    pub(super) relation: Relation,
}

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
    pub(super) referrers: Vec<Referrer>,
}
