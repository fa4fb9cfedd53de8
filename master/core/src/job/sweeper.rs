//! Going through the tasks that a command selects, a slice at a time, so that no command holds the ring for long.

use std::{collections::VecDeque, ops::Range};

use allot_common::{
    failure::Failure,
    layout::{Layout, Positions},
    plan::{Plan, Selection},
};

use crate::{
    messages::{Interruption, Ticket},
    record::Sweep,
    track::Track,
};

/// About how many ranges of tasks one slice takes, and how many a group counts as.
const SLICE: usize = 4096;
const GROUP_COST: usize = 4;

pub(super) struct Sweeper {
    pub(super) sweep: Sweep,
    /// What it does in place of changing states. Recovery must not do that again.
    pub(super) interruption: Option<Interruption>,
    /// Nobody waits for a sweep from before a restart.
    pub(super) ticket: Option<Ticket>,
    /// Whether any task was selected so far, and how many were changed.
    pub(super) matched: bool,
    pub(super) changed: u32,
    /// Whether a checkpoint says that it is under way.
    pub(super) saved: bool,
    wanted: Option<Layout>,
    /// What is left of each group.
    left: VecDeque<(u32, Range<u32>)>,
}

impl Sweeper {
    pub(super) fn new(plan: &Plan, sweep: Sweep, ticket: Option<Ticket>) -> Result<Self, Failure> {
        let wanted = sweep.selection.tasks.as_deref().map(Layout::of_selection).transpose()?;
        let groups = plan.select(&Selection { group: sweep.selection.group.clone(), tasks: None })?.into_iter();
        let left = groups.flat_map(|(group_id, all)| all.into_iter().map(move |all| (group_id, all))).collect();
        Ok(Self {
            sweep,
            interruption: None,
            ticket,
            matched: false,
            changed: 0,
            saved: ticket.is_none(),
            wanted,
            left,
        })
    }

    pub(super) fn is_done(&self) -> bool {
        self.left.is_empty()
    }

    /// The next of the selected tasks, by group.
    pub(super) fn slice<'a>(&mut self, track_of: impl Fn(u32) -> &'a Track) -> Vec<(u32, Positions)> {
        let (mut slice, mut room) = (Vec::new(), SLICE);
        while let Some((group_id, Range { start, end })) = self.left.pop_front_if(|_| room > 0) {
            let (track, wanted_count) = (track_of(group_id), self.wanted.as_ref().map_or(0, Layout::count) as usize);
            let most = if wanted_count > SLICE { end.min(start + 2 * room as u32) } else { end };
            let (stretches, stop) = (1..)
                .zip(track.stretches(start..most).take(room))
                .last()
                .map_or((0, most), |(count, (last, _))| (count, last.end));
            if stop < end {
                self.left.push_front((group_id, stop..end));
            }
            let mut positions = Positions::new();
            match &self.wanted {
                Some(wanted) => {
                    let mut named = Positions::new();
                    track.layout.project(start..stop, wanted, &mut named);
                    named.into_iter().for_each(|named| wanted.project(named, &track.layout, &mut positions));
                }
                None => positions.insert(start..stop),
            }
            let looked_up = wanted_count.min((stop - start) as usize);
            room = room.saturating_sub(GROUP_COST + stretches + looked_up / 2);
            self.matched |= !positions.is_empty();
            slice.push((group_id, positions));
        }
        slice
    }
}
