//! Filtering and ranking: from all nodes to the one that gets a task. `why` reads the same refusals.

use super::{
    books::Books,
    lane::Lane,
    node_set::{Candidates, NodeSet},
    quorum::{gang_nodes, keep_quorate},
};
use crate::messages::Wish;

/// The filter that left no node.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Refusal {
    NoRoom,
    /// The licence at this index in the task's list.
    Limit(usize),
    MaxPerNode,
    /// The tasks run only at their homes.
    Pinned,
    /// Workers would stop before the task's time limit.
    Closing,
    Provision,
    /// The room is on GPU nodes that it may not borrow.
    Borrowing,
}

/// The filters, over the books as they stand at one moment.
pub(super) struct Filter<'a> {
    pub(super) now_ms: u64,
    pub(super) books: &'a Books,
}

impl Filter<'_> {
    /// The nodes where a lane's next task could start now, reservations aside. `wanted` caches
    /// [`Self::wanted_by_gpu_work`].
    pub(super) fn candidates(&self, lane: &Lane, wanted: &mut Option<NodeSet>) -> Result<Candidates, Refusal> {
        let shape = &self.books.backlog.shapes()[lane.shape];
        let is_gang = shape.needs.nodes.is_some();
        let nodes = if is_gang { gang_nodes(shape, &self.books.fleet) } else { &shape.could };
        let mut candidates = self.books.fleet.with_room(&shape.needs, nodes);
        self.check(lane, &mut candidates, Refusal::NoRoom)?;
        self.restrict(lane, &mut candidates)?;
        self.books.provisions.filter(&shape.needs, &mut candidates);
        self.check(lane, &mut candidates, Refusal::Provision)?;
        if shape.borrows()
            && !is_gang
            && !lane.is_tied(&self.books.settings)
            && candidates.meets(&self.books.fleet.kinds().with_gpus)
        {
            candidates.exclude(match self.books.settings.may_borrow() {
                false => &self.books.fleet.kinds().with_gpus,
                true => wanted.get_or_insert_with(|| self.wanted_by_gpu_work()),
            });
        }
        self.check(lane, &mut candidates, Refusal::Borrowing)?;
        Ok(candidates)
    }

    /// The nodes where only room, or a provisioned value, is in a lane's way: it may reserve or preempt there.
    pub(super) fn worth_waiting_for(&self, lane: &Lane) -> Result<Candidates, Refusal> {
        let shape = &self.books.backlog.shapes()[lane.shape];
        let nodes = match shape.needs.nodes {
            Some(_) => gang_nodes(shape, &self.books.fleet),
            None if lane.is_tied(&self.books.settings) => &shape.could,
            None => shape.own_nodes(),
        };
        let mut candidates = nodes.and(&self.books.fleet.kinds().open);
        self.check(lane, &mut candidates, Refusal::NoRoom)?;
        self.restrict(lane, &mut candidates)?;
        Ok(candidates)
    }

    /// The filters that no amount of room would change.
    pub(super) fn restrict(&self, lane: &Lane, candidates: &mut Candidates) -> Result<(), Refusal> {
        let needs = &lane.group.spec.needs;
        for (index, name) in needs.limits.iter().enumerate() {
            self.books.licences.filter(&self.books.settings.config, name, needs.node_count(), candidates);
            self.check(lane, candidates, Refusal::Limit(index))?;
        }
        if let Some(extras) = lane.extras() {
            candidates.exclude(&extras.capped);
            self.check(lane, candidates, Refusal::MaxPerNode)?;
            if lane.is_tied(&self.books.settings) {
                candidates.keep(&extras.homes.nodes);
                self.check(lane, candidates, Refusal::Pinned)?;
            }
        }
        if let Some(limit_ms) = needs.time_limit_ms.filter(|_| !self.books.fleet.kinds().closing.is_empty()) {
            candidates.retain_among(&self.books.fleet.kinds().closing, |node| {
                self.books.fleet[node].info.closes_ms >= Some(self.now_ms + limit_ms)
            });
        }
        self.check(lane, candidates, Refusal::Closing)
    }

    /// Whether enough nodes are left for one task.
    fn check(&self, lane: &Lane, candidates: &mut Candidates, refusal: Refusal) -> Result<(), Refusal> {
        keep_quorate(&lane.group.spec.needs, &self.books.fleet, candidates);
        if candidates.is_empty() { Err(refusal) } else { Ok(()) }
    }

    /// The nodes that some GPU task, waiting only for room, could use. CPU work does not borrow those.
    fn wanted_by_gpu_work(&self) -> NodeSet {
        let mut wanted = NodeSet::default();
        let backlog = &self.books.backlog;
        let any = backlog.shapes().any_queued_with_gpus();
        let turns = self.books.shares.turns_after(None).take_while(|_| any);
        for (key, shape) in turns.flat_map(|turn| backlog.queue(turn.account).heads_after(None)) {
            let (lane, shape) = (backlog.lane(key.lane), &backlog.shapes()[shape]);
            if shape.needs.gpus.0 == 0 {
                continue;
            }
            if shape.needs.limits.is_empty() && shape.needs.nodes.is_none() && lane.extras().is_none() {
                wanted.add_all(&shape.could);
            } else if let Ok(nodes) = self.worth_waiting_for(lane) {
                nodes.iter().for_each(|node| wanted.set(node, true));
            }
        }
        wanted
    }

    /// Narrows by each preference in turn, skipping one that would leave no node.
    pub(super) fn narrow(&self, lane: &Lane, wish: &Wish, candidates: &mut Candidates) {
        let shape = &self.books.backlog.shapes()[lane.shape];
        if shape.borrows() {
            candidates.shun(&self.books.fleet.kinds().with_gpus);
        }
        self.books.licences.prefer_holders(&self.books.settings.config, &shape.needs, candidates);
        self.books.locality(self.now_ms, lane).prefer_local(wish, candidates);
        for preferred in &shape.preferred {
            candidates.prefer(preferred);
        }
        self.books.provisions.prefer_warm(&shape.needs, candidates);
        if let Some(holders) = self.books.backlog.stocks().holders(&lane.group.spec) {
            candidates.prefer(holders);
        }
    }
}
