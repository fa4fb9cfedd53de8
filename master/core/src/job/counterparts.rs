//! What `after_each` means for each task, given the tasks that share a frame with it.

use std::ops::Range;

use allot_common::{
    layout::{Layout, Positions},
    spec::Upstream,
};
use rangemap::RangeMap;

use super::JobGroup;
use crate::track::Verdict;

/// What is known so far of some tasks of one group.
struct Findings<'a> {
    layout: &'a Layout,
    range: Range<u32>,
    /// The tasks that have each verdict from some upstream.
    found: [Positions; 3],
    /// Those that have a counterpart in the upstream at hand.
    matched: Positions,
}

impl Findings<'_> {
    /// Takes in the counterparts among some tasks. None counts as worse than the `whole` that it is part of.
    fn consult<I>(&mut self, whole: Verdict, theirs: &Layout, verdicts: impl Fn(Range<u32>) -> I)
    where
        I: Iterator<Item = (Range<u32>, Verdict)>,
    {
        let mut counterparts = Positions::new();
        self.layout.project(self.range.clone(), theirs, &mut counterparts);
        for (stretch, verdict) in counterparts.into_iter().flat_map(verdicts) {
            let mut own = Positions::new();
            theirs.project(stretch, self.layout, &mut own);
            self.found[verdict.min(whole) as usize].extend(own.iter().cloned());
            self.matched.extend(own);
        }
    }

    fn is_all(&self, verdict: Verdict) -> bool {
        self.found[verdict as usize].gaps(&self.range).next().is_none()
    }
}

impl JobGroup {
    /// What all their dependencies together mean for each of some tasks.
    pub(super) fn verdicts(&self, group_id: u32, range: Range<u32>) -> RangeMap<u32, Verdict> {
        let group = &self.groups[group_id as usize];
        let gate = group.gate.verdict().max(if self.begins_ms.is_some() { Verdict::Pending } else { Verdict::Passed });
        let (layout, mut verdicts) = (&*group.track.layout, RangeMap::from([(range.clone(), gate)]));
        let mut findings =
            Findings { layout, range: range.clone(), found: Default::default(), matched: Positions::new() };
        for (whole, upstream) in group.gate.unmet_worst_first() {
            if gate >= whole || findings.is_all(whole) || findings.is_all(Verdict::Broken) {
                break;
            }
            match upstream {
                Upstream::Group(group_id) => {
                    let track = &self.groups[group_id as usize].track;
                    let verdicts = |range| track.stretches(range).map(|(stretch, state)| (stretch, Verdict::of(state)));
                    findings.consult(whole, &track.layout, verdicts);
                }
                Upstream::Job(job) => {
                    for layer in
                        layout.span(range.clone()).into_iter().flat_map(|frames| self.mirrors[&job].layers(frames))
                    {
                        findings.consult(whole, &layer.layout, |range| layer.verdicts(range));
                    }
                }
            }
            // A task without a counterpart waits for the whole.
            findings.found[whole as usize].extend(std::mem::take(&mut findings.matched).gaps(&range));
        }
        for verdict in [Verdict::Pending, Verdict::Broken] {
            for found in findings.found[verdict as usize].overlapping(&range) {
                verdicts.insert(found.start.max(range.start)..found.end.min(range.end), verdict.max(gate));
            }
        }
        for (position, link) in self.linked(group_id, range) {
            verdicts.insert(position..position + 1, link.verdict().max(gate));
        }
        verdicts
    }
}
