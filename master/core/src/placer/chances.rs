//! Whether the rest of a pass could book anything, so that it ends without going through all waiting work.

use super::{
    Placer,
    order::Turn,
    shapes::{Shape, ShapeId, Shapes},
};
use crate::record::Level;

/// Which ways of placing a task are still open to some waiting shape.
#[derive(Clone, Copy)]
pub(super) struct Chances {
    pub(super) room: bool,
    pub(super) victims: bool,
}

/// Within a pass room only shrinks and levels only worsen, so a shape that has no chance need not be looked at
/// again. One witness of each kind is enough.
#[derive(Default)]
pub(super) struct Witnesses {
    room: ShapeId,
    victims: ShapeId,
    /// The count of placements, and the level, for which they were last found.
    found_at: Option<(u64, Level)>,
}

impl Placer {
    /// What is open to this turn and those after it.
    pub(super) fn chances(&mut self, witnesses: &mut Witnesses, turn: Turn) -> Chances {
        let (pass, moment) = (self.passes, (self.placements, turn.level));
        let fresh = witnesses.found_at.replace(moment) == Some(moment);
        let room = self.fleet.has_room()
            && advance(&self.shapes, &mut witnesses.room, |shape, known| {
                shape.blocked_in != pass
                    && (known && fresh || !self.fleet.with_room(&shape.needs, &shape.could).is_empty())
            });
        let first = witnesses.victims;
        let victims = self.could_evict_at(turn.level)
            && advance(&self.shapes, &mut witnesses.victims, |shape, known| {
                shape.no_victims_in != pass && (known && fresh || self.has_victims(shape, turn.level))
            });
        self.shapes.between_mut(first, witnesses.victims).for_each(|shape| shape.no_victims_in = pass);
        Chances { room, victims }
    }
}

/// Moves a witness on to the first waiting shape that has a chance. The test is told if it sees the old witness.
fn advance(shapes: &Shapes, witness: &mut ShapeId, has_chance: impl Fn(&Shape, bool) -> bool) -> bool {
    let found = shapes.iter_from(*witness).find(|(id, shape)| shape.queued > 0 && has_chance(shape, id == witness));
    *witness = found.map_or(shapes.end(), |(id, _)| id);
    found.is_some()
}
