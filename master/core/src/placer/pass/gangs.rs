//! Choosing the members of a gang among the nodes that have room.

use super::Pass;
use crate::placer::{
    books::Part,
    filter::Filter,
    ids::LaneId,
    node_set::Candidates,
    quorum::{keep_quorate, quorums},
    shares::Turn,
};

impl Pass<'_> {
    /// Books a lane's next gang. Each member is ranked as a task alone would be, and rank 0 decides the `same` value.
    pub(super) fn place_gang(&mut self, turn: Turn, id: LaneId, candidates: Candidates) -> Option<()> {
        let (now_ms, lane) = (self.now_ms, self.books.backlog.lane(id));
        let (wish, group) = (lane.next_wish()?, lane.group.clone());
        let needs = &group.spec.needs;
        let mut untried = candidates.clone();
        wish.avoid.iter().chain(&wish.unable).for_each(|node| untried.remove(*node));
        keep_quorate(needs, &self.books.fleet, &mut untried);
        let mut left = if untried.is_empty() { candidates } else { untried };
        let mut parts = Vec::new();
        for rank in 0..needs.node_count() {
            let mut best = left.clone();
            Filter { now_ms, books: self.books }.narrow(self.books.backlog.lane(id), &wish, &mut best);
            // What may run on reserved nodes does, and leaves the others to what may not.
            best.prefer(self.reservations.nodes());
            let node = self.books.fleet.pick(needs, &best)?;
            if rank == 0 {
                left = quorums(needs, &self.books.fleet, &left).into_iter().find(|quorum| quorum.contains(node))?;
            }
            left.remove(node);
            let grant = self.reservations.grant(now_ms, needs, node, &self.books.fleet[node])?;
            parts.push(Part { node, grant, awaits: Vec::new() });
        }
        let nodes = parts.iter().map(|part| part.node).collect();
        self.books.licences.suffice(&self.books.settings.config, needs, &nodes).then(|| {
            parts.iter().for_each(|part| self.reservations.take(now_ms, needs, part.node, &part.grant));
            self.books.book_gang(now_ms, turn, id, &wish, parts);
        })
    }
}
