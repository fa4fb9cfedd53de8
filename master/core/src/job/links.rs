//! Which calls take the results of which, and what that means for them.

use std::{cmp::Reverse, collections::BTreeMap, ops::Range};

use allot_common::{calls::CallId, ids::NodeId, layout::Positions};

use super::JobGroup;
use crate::track::Verdict;

#[derive(Default)]
pub(super) struct Links {
    upwards: BTreeMap<CallId, Link>,
    downwards: BTreeMap<CallId, Vec<CallId>>,
}

/// What one call waits for.
pub(super) struct Link {
    parents: Vec<CallId>,
    /// How many of them have each verdict.
    tally: [u32; 3],
}

impl Link {
    pub(super) fn verdict(&self) -> Verdict {
        Verdict::worst(self.tally)
    }
}

fn calls(group_id: u32, positions: Range<u32>) -> Range<CallId> {
    CallId(group_id, positions.start)..CallId(group_id, positions.end)
}

impl Links {
    /// Notes that the verdict of some calls has changed, and marks those whose own then does.
    pub(super) fn moved(
        &mut self,
        group_id: u32,
        positions: Range<u32>,
        from: Verdict,
        to: Verdict,
        dirty: &mut BTreeMap<u32, Positions>,
    ) {
        for child in self.downwards.range(calls(group_id, positions)).flat_map(|(_, children)| children) {
            let link = self.upwards.get_mut(child).expect("a link is entered both ways");
            let before = link.verdict();
            link.tally[from as usize] -= 1;
            link.tally[to as usize] += 1;
            if link.verdict() != before {
                dirty.entry(child.0).or_default().insert(child.1..child.1 + 1);
            }
        }
    }
}

impl JobGroup {
    /// Has a call wait for some that the job has.
    pub(super) fn link(&mut self, call: CallId, parents: Vec<CallId>) {
        let Some(calls) = self.calls.as_mut().filter(|_| !parents.is_empty()) else { return };
        let mut tally = [0; 3];
        for parent in &parents {
            let state = self.groups[parent.0 as usize].track.states.get(&parent.1).expect("a parent comes first");
            tally[Verdict::of(*state) as usize] += 1;
            calls.links.downwards.entry(*parent).or_default().push(call);
        }
        calls.links.upwards.insert(call, Link { parents, tally });
    }

    /// Those of some tasks that are calls which wait for others.
    pub(super) fn linked(&self, group_id: u32, positions: Range<u32>) -> impl Iterator<Item = (u32, &Link)> {
        let found = self.calls.as_ref().map(|it| it.links.upwards.range(calls(group_id, positions)));
        found.into_iter().flatten().map(|(call, link)| (call.1, link))
    }

    /// The node that has made the most of the results that a call takes.
    pub(super) fn home_of_call(&self, group_id: u32, position: u32) -> Option<NodeId> {
        let (_, link) = self.linked(group_id, position..position + 1).next()?;
        let mut counts = BTreeMap::<NodeId, u32>::new();
        for node in link.parents.iter().filter_map(|parent| self.groups[parent.0 as usize].track.ran_on(parent.1)) {
            *counts.entry(node).or_default() += 1;
        }
        counts.into_iter().min_by_key(|(_, count)| Reverse(*count)).map(|(node, _)| node)
    }
}
