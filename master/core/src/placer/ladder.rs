//! Tasks of one group that need different amounts of memory, because some have run out and been given more.
//!
//! A lane has one shape, so it offers only the tasks on its lowest rung. The others wait here.

use std::{collections::BTreeMap, sync::Arc};

use allot_common::{layout::Positions, plan::Group, spec::Needs};
use rangemap::RangeMap;

use crate::messages::{Piece, Wish};

pub(super) struct Ladder {
    /// The group as its job has it.
    pub(super) group: Arc<Group>,
    /// How often the memory of the lane's own tasks has been raised.
    pub(super) rung: u8,
    /// The other ready tasks, by rung, with their attempt numbers and ready times.
    aside: BTreeMap<u8, RangeMap<u32, (Wish, u32, u64)>>,
}

impl Ladder {
    pub(super) fn new(group: Arc<Group>) -> Self {
        Self { group, rung: 0, aside: BTreeMap::new() }
    }

    /// The group with the memory of the present rung.
    pub(super) fn raised(&self) -> Arc<Group> {
        let mut spec = self.group.spec.clone();
        spec.needs = Needs { mem: spec.needs.mem_after(self.rung), ..spec.needs };
        Arc::new(Group { spec, layout: self.group.layout.clone() })
    }

    pub(super) fn set_aside(&mut self, wish: Wish, piece: Piece) {
        self.aside.entry(wish.raises).or_default().insert(piece.positions, (wish, piece.number, piece.ready_ms));
    }

    pub(super) fn lowest_aside(&self) -> Option<u8> {
        self.aside.keys().next().copied()
    }

    pub(super) fn count(&self) -> u32 {
        self.aside.values().flat_map(RangeMap::iter).map(|(range, _)| range.len() as u32).sum()
    }

    /// Moves to a rung, and gives its tasks.
    pub(super) fn step_to(&mut self, rung: u8) -> impl Iterator<Item = (Wish, Piece)> + use<> {
        self.rung = rung;
        let tasks = self.aside.remove(&rung).into_iter().flatten();
        tasks.map(|(positions, (wish, number, ready_ms))| (wish, Piece { positions, number, ready_ms }))
    }

    /// Takes out those of some tasks that are here, and adds them to `found`.
    pub(super) fn withdraw(&mut self, positions: &Positions, found: &mut Positions) {
        self.aside.retain(|_, tasks| {
            let here = Positions::from_iter(tasks.iter().map(|(range, _)| range.clone()));
            for range in here.intersection(positions) {
                tasks.remove(range.clone());
                found.insert(range);
            }
            !tasks.is_empty()
        });
    }
}
