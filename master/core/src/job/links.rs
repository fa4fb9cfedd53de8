//! Which calls take the results of which, and what that means for them.

use std::{collections::BTreeMap, ops::Range};

use allot_common::{calls::CallId, layout::Positions};

use crate::track::Verdict;

#[derive(Default)]
pub(super) struct Links {
    upwards: BTreeMap<CallId, Link>,
    downwards: BTreeMap<CallId, Vec<CallId>>,
}

/// What one call waits for.
pub(super) struct Link {
    pub(super) parents: Vec<CallId>,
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
    pub(super) fn add(&mut self, call: CallId, parents: Vec<CallId>, verdict: impl Fn(CallId) -> Verdict) {
        let mut tally = [0; 3];
        for parent in &parents {
            tally[verdict(*parent) as usize] += 1;
            self.downwards.entry(*parent).or_default().push(call);
        }
        self.upwards.insert(call, Link { parents, tally });
    }

    /// Those of some calls that wait for others.
    pub(super) fn among(&self, group_id: u32, positions: Range<u32>) -> impl Iterator<Item = (u32, &Link)> {
        self.upwards.range(calls(group_id, positions)).map(|(call, link)| (call.1, link))
    }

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
