//! Whether the rest of a pass could book anything, so that it ends without going through all waiting work.

use super::{
    ids::ShapeId,
    shapes::{Shape, Shapes},
    victims::Victims,
};
use crate::record::Level;

/// Within a pass room only shrinks and levels only worsen, so a shape that has no chance need not be looked at
/// again, and one witness of each kind of chance is enough.
#[derive(Default)]
pub(super) struct Chances {
    pass: u64,
    /// For each shape, the last pass that found no room for it, and the last that found nothing to stop for it.
    lost: Vec<(u64, u64)>,
    /// The first waiting shape that has room, and the first that may have victims.
    witnesses: (ShapeId, ShapeId),
    /// The count of bookings, and the level, for which those were last found.
    found_at: Option<(u32, Level)>,
    /// Whether there were any.
    room: bool,
    victims: bool,
}

impl Chances {
    pub(super) fn begin_pass(&mut self, shapes: &Shapes) {
        self.lost.resize(shapes.end().0 as usize, (0, 0));
        (self.pass, self.witnesses, self.found_at) = (self.pass + 1, Default::default(), None);
    }

    /// Finds what is open to this turn and those after it, once the pass has booked so many. Says whether anything is.
    pub(super) fn update(&mut self, victims: &Victims, booked: u32) -> bool {
        let (fleet, shapes, moment) =
            (&victims.books.fleet, victims.books.backlog.shapes(), (booked, victims.turn.level));
        let fresh = self.found_at.replace(moment) == Some(moment);
        self.room = fleet.has_room()
            && advance(shapes, &mut self.witnesses.0, |id, shape, known| {
                self.lost[id.0 as usize].0 != self.pass
                    && (known && fresh || fleet.has_room_for(&shape.needs, &shape.could))
            });
        self.victims = victims.may_exist()
            && advance(shapes, &mut self.witnesses.1, |id, shape, known| {
                self.lost[id.0 as usize].1 != self.pass && (known && fresh || victims.may_exist_for(shape))
            });
        self.room || self.victims
    }

    pub(super) fn any_room(&self) -> bool {
        self.room
    }

    pub(super) fn is_blocked(&self, shape: ShapeId) -> bool {
        self.lost[shape.0 as usize].0 == self.pass
    }

    pub(super) fn may_evict(&self, shape: ShapeId) -> bool {
        self.victims && shape >= self.witnesses.1 && self.lost[shape.0 as usize].1 != self.pass
    }

    pub(super) fn note_no_room(&mut self, shape: ShapeId) {
        self.lost[shape.0 as usize].0 = self.pass;
    }

    pub(super) fn note_no_victims(&mut self, shape: ShapeId) {
        self.lost[shape.0 as usize].1 = self.pass;
    }
}

/// Moves a witness on to the first waiting shape that has a chance. The test is told if it sees the old witness.
fn advance(shapes: &Shapes, witness: &mut ShapeId, has_chance: impl Fn(ShapeId, &Shape, bool) -> bool) -> bool {
    let found = shapes.queued_from(*witness).find(|(id, shape)| has_chance(*id, shape, id == witness));
    *witness = found.map_or(shapes.end(), |(id, _)| id);
    found.is_some()
}
