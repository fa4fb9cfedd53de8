//! Filtering and ranking: from all nodes to the one that gets a task. `why` reads the same refusals.

use allot_common::config::Borrowing;

use super::{
    Placer,
    lane::Lane,
    locality::{is_pinned, prefer_local},
    node_set::{Candidates, NodeSet},
};
use crate::{messages::Wish, settings::AccountId};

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

fn check(candidates: &Candidates, refusal: Refusal) -> Result<(), Refusal> {
    if candidates.is_empty() { Err(refusal) } else { Ok(()) }
}

impl Placer {
    /// The nodes where a lane's next task could start now, reservations aside. `wanted` caches
    /// [`Self::wanted_by_gpu_work`].
    pub(super) fn filter(&self, now_ms: u64, lane: &Lane, wanted: &mut Option<NodeSet>) -> Result<Candidates, Refusal> {
        let shape = &self.shapes[lane.shape];
        let mut candidates = self.fleet.with_room(&shape.needs, &shape.could);
        check(&candidates, Refusal::NoRoom)?;
        self.restrict(now_ms, lane, &mut candidates)?;
        self.provisions.filter(&shape.needs, &mut candidates);
        check(&candidates, Refusal::Provision)?;
        if shape.borrows() && !self.is_tied(lane) && candidates.meets(&self.fleet.with_gpus) {
            candidates.exclude(match self.settings.config.gpu_borrowing {
                Borrowing::Never => &self.fleet.with_gpus,
                _ => wanted.get_or_insert_with(|| self.wanted_by_gpu_work(now_ms)),
            });
        }
        check(&candidates, Refusal::Borrowing)?;
        Ok(candidates)
    }

    /// The nodes where only room, or a provisioned value, is in a lane's way: it may reserve or preempt there.
    pub(super) fn worth_waiting_for(&self, now_ms: u64, lane: &Lane) -> Result<Candidates, Refusal> {
        let shape = &self.shapes[lane.shape];
        let mut candidates = if self.is_tied(lane) { &shape.could } else { shape.own_nodes() }.and(&self.fleet.open);
        check(&candidates, Refusal::NoRoom)?;
        self.restrict(now_ms, lane, &mut candidates)?;
        Ok(candidates)
    }

    /// Whether each of a lane's tasks runs only at its home. None of them then borrows: no other node could run it.
    pub(super) fn is_tied(&self, lane: &Lane) -> bool {
        is_pinned(&self.settings, &lane.group)
            && lane.extras().is_some_and(|extras| extras.homes.total as usize == lane.bins.len())
    }

    /// The filters that no amount of room would change.
    pub(super) fn restrict(&self, now_ms: u64, lane: &Lane, candidates: &mut Candidates) -> Result<(), Refusal> {
        let needs = &lane.group.spec.needs;
        for (index, name) in needs.limits.iter().enumerate() {
            self.licences.filter(&self.settings.config, name, candidates);
            check(candidates, Refusal::Limit(index))?;
        }
        if let Some(extras) = lane.extras() {
            candidates.exclude(&extras.capped);
            check(candidates, Refusal::MaxPerNode)?;
            if self.is_tied(lane) {
                candidates.keep(&extras.homes.nodes);
                check(candidates, Refusal::Pinned)?;
            }
        }
        if let Some(limit_ms) = needs.time_limit_ms.filter(|_| !self.fleet.closing.is_empty()) {
            candidates
                .retain_among(&self.fleet.closing, |node| self.fleet[node].info.closes_ms >= Some(now_ms + limit_ms));
        }
        check(candidates, Refusal::Closing)
    }

    /// The nodes that some GPU task, waiting only for room, could use. CPU work does not borrow those.
    fn wanted_by_gpu_work(&self, now_ms: u64) -> NodeSet {
        let mut wanted = NodeSet::default();
        let accounts =
            (0..self.settings.account_count()).map(AccountId).filter(|account| self.turn(*account).is_some());
        for (key, shape) in accounts.flat_map(|account| &self.queues[account.0 as usize].heads) {
            let (lane, shape) = (&self.lanes[&key.lane], &self.shapes[*shape]);
            if shape.needs.gpus.0 == 0 {
                continue;
            }
            if shape.needs.limits.is_empty() && lane.extras().is_none() {
                wanted.add_all(&shape.could);
            } else if let Ok(nodes) = self.worth_waiting_for(now_ms, lane) {
                nodes.iter().for_each(|node| wanted.set(node, true));
            }
        }
        wanted
    }

    /// Narrows by each preference in turn, skipping one that would leave no node.
    pub(super) fn narrow(&self, lane: &Lane, wish: &Wish, candidates: &mut Candidates) {
        let shape = &self.shapes[lane.shape];
        if shape.borrows() {
            candidates.shun(&self.fleet.with_gpus);
        }
        self.licences.prefer_holders(&self.settings.config, &shape.needs, candidates);
        prefer_local(lane, wish, candidates);
        for preferred in &shape.preferred {
            candidates.prefer(preferred);
        }
        self.provisions.prefer_warm(&shape.needs, candidates);
    }
}
