//! Making room for a task that fits nowhere: searching for victims, stopping them, and booking their room.

use super::{
    books::{Books, Choice, Part},
    filter::Filter,
    gang_victims::find_for_gang,
    ids::LaneId,
    shares::Turn,
    victims::{Clearance, Grounds, Victims},
};
use crate::{effects::Effects, messages::Wish};

#[derive(Default)]
pub(super) struct Preemptor {
    /// How many searches there have been.
    searches: u32,
}

/// Why no room was made.
pub(super) enum Setback {
    /// Nothing could be stopped for this shape, at this level or a worse one.
    NoVictims,
    /// A search has failed, and is worth making again at this time.
    Until(u64),
}

impl Preemptor {
    /// Books a lane's next task in room that victims will leave.
    pub(super) fn make_room(
        &mut self,
        now_ms: u64,
        books: &mut Books,
        turn: Turn,
        lane: LaneId,
        effects: &mut Effects,
    ) -> Result<(), Setback> {
        let shape = books.backlog.lane(lane).shape;
        let again_ms = |books: &Books| books.backlog.queue(turn.account).no_victims_until_ms(shape);
        if now_ms >= again_ms(books) {
            let victims = Victims { now_ms, books, turn };
            if !victims.may_exist_for(&books.backlog.shapes()[shape]) {
                return Err(Setback::NoVictims);
            }
            self.searches = self.searches.wrapping_add(1);
            let found = match books.backlog.lane(lane).group.spec.needs.nodes {
                Some(_) => self.make_room_for_gang(now_ms, books, turn, lane, effects),
                None => self.search(&victims, lane).map(|(wish, clearance)| {
                    let Part { node, grant, awaits } = clear(now_ms, books, turn, clearance, effects);
                    books.book(now_ms, turn, Choice { lane, wish, node, grant, awaits });
                }),
            };
            books.backlog.note_search(now_ms, turn.account, shape, found.is_some());
            if found.is_some() {
                return Ok(());
            }
        }
        Err(Setback::Until(again_ms(books)))
    }

    fn make_room_for_gang(
        &self,
        now_ms: u64,
        books: &mut Books,
        turn: Turn,
        id: LaneId,
        effects: &mut Effects,
    ) -> Option<()> {
        let lane = books.backlog.lane(id);
        let (wish, needs) = (lane.next_wish()?, &lane.group.spec.needs);
        let (free, clearances) = find_for_gang(&Victims { now_ms, books, turn }, lane, self.searches)?;
        let part = |node| {
            let host = &books.fleet[node];
            Some(Part { node, grant: host.free.grant(needs, &host.info.capacity)?, awaits: Vec::new() })
        };
        let mut parts = free.into_iter().map(part).collect::<Option<Vec<_>>>()?;
        parts.extend(clearances.into_iter().map(|clearance| clear(now_ms, books, turn, clearance, effects)));
        books.book_gang(now_ms, turn, id, &wish, parts);
        Some(())
    }

    /// Chooses a task and a way to make room for it, at its home if there is one.
    fn search(&self, victims: &Victims, lane: LaneId) -> Option<(Wish, Clearance)> {
        let Victims { now_ms, books, .. } = *victims;
        let locality = books.locality(now_ms, books.backlog.lane(lane));
        let mut nodes = Filter { now_ms, books }.worth_waiting_for(locality.lane).ok()?;
        books.provisions.filter(&locality.shape.needs, &mut nodes);
        let wish = locality.choose_bin(&mut nodes).ok()?;
        let (mut at_home, find) = (nodes.clone(), |among: &_| victims.find(locality.shape, among, self.searches));
        let at_home = wish.home.filter(|home| at_home.prefer_node(*home)).and_then(|_| find(&at_home));
        Some((wish, at_home.or_else(|| find(&nodes))?))
    }
}

/// Stops the victims that are not being stopped already, and says what is awaited of each.
fn clear(now_ms: u64, books: &mut Books, turn: Turn, clearance: Clearance, effects: &mut Effects) -> Part {
    let Clearance { node, grounds, grant, victims, .. } = clearance;
    let (mut unmet, mut awaits) = (grant.clone(), Vec::new());
    for (attempt, room, price) in victims {
        if let Some(price) = price.filter(|_| books.evictions.leftover(attempt, node).is_none()) {
            let payer = (grounds == Grounds::Preempted).then_some((turn.account, turn.level, price));
            books.evict(now_ms, node, attempt, payer, effects);
        }
        let pledge = unmet.overlap(&room);
        unmet.subtract(&pledge);
        awaits.push((attempt, pledge));
    }
    Part { node, grant, awaits }
}
