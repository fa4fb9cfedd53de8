//! Which of a lane's tasks can take the room that there is, given where each wants, or fears, to run.

use std::{cmp::Reverse, collections::BTreeSet};

use allot_common::{config::Borrowing, ids::NodeId, plan::Group, units::Span};
use rustc_hash::FxHashMap;

use super::{
    Placer,
    lane::Lane,
    node_set::{Candidates, NodeSet},
};
use crate::{messages::Wish, settings::Settings};

/// How long a retry holds out for a node where it has not failed, after the last one got such a node. Without
/// this, a node that fails everything is always the one with room, and uses up every retry.
const RETRY_PATIENCE_MS: u64 = 30_000;

/// Where a group's `near` ran, and where the group itself has.
#[derive(Default)]
pub(super) struct Nearness {
    counts: FxHashMap<NodeId, u32>,
    most_first: BTreeSet<(Reverse<u32>, NodeId)>,
    pub(super) own: NodeSet,
}

impl Nearness {
    pub(super) fn set(&mut self, node: NodeId, count: u32) {
        if let Some(before) = self.counts.insert(node, count) {
            self.most_first.remove(&(Reverse(before), node));
        }
        self.most_first.extend((count > 0).then_some((Reverse(count), node)));
    }

    fn narrow(&self, candidates: &mut Candidates) {
        let walked =
            self.most_first.iter().take(candidates.len()).find(|(_, node)| candidates.contains(*node)).copied();
        let best = walked
            .or_else(|| candidates.iter().filter_map(|node| Some((Reverse(*self.counts.get(&node)?), node))).min());
        let Some((count, first)) = best.filter(|(count, _)| count.0 > 0) else {
            candidates.prefer(&self.own);
            return;
        };
        let mut tied = NodeSet::default();
        self.most_first
            .range((count, first)..)
            .take_while(|(other, _)| *other == count)
            .take(64)
            .for_each(|(_, node)| tied.set(*node, true));
        candidates.keep(&tied);
    }
}

/// Why no task of a lane takes the room that there is.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Holdout {
    pub(super) until_ms: u64,
    /// The node that a task waits for; none if a retry waits for any other node.
    pub(super) home: Option<NodeId>,
}

/// Whether a group's tasks run only at their home.
pub(super) fn is_pinned(settings: &Settings, group: &Group) -> bool {
    group.spec.near_each.is_some() && wait_ms(settings, group) >= Span::FOREVER.ms
}

fn wait_ms(settings: &Settings, group: &Group) -> u64 {
    group.spec.locality_wait_ms.unwrap_or(settings.config.locality_wait.ms)
}

impl Placer {
    /// Picks the bin to take a task from, and narrows the candidates to those that it accepts. Retries go
    /// first, then a task whose home has room.
    pub(super) fn choose_bin(&self, now_ms: u64, lane: &Lane, candidates: &mut Candidates) -> Result<Wish, Holdout> {
        let at_home = lane.extras().filter(|extras| candidates.meets(&extras.homes.nodes)).and_then(|extras| {
            let mut homes = candidates.clone();
            homes.keep(&extras.homes.nodes);
            homes.iter().find_map(|home| lane.bins.get_key_value(&Wish { home: Some(home), ..Wish::default() }))
        });
        let retries = lane.bins.iter().rev().take_while(|(wish, _)| wish.is_retry());
        let fresh = lane.bins.iter().take_while(|(wish, _)| !wish.is_retry());
        let mut soonest = Holdout { until_ms: u64::MAX, home: None };
        for (wish, bin) in retries.chain(at_home).chain(fresh) {
            let ready_ms = bin.first_range_value().map_or(0, |(_, (_, ready_ms))| *ready_ms);
            match self.accept(now_ms, lane, wish, ready_ms, candidates) {
                Ok(()) => return Ok(wish.clone()),
                Err(holdout) => soonest = soonest.min(holdout),
            }
        }
        Err(soonest)
    }

    /// Narrows the candidates for one task, or leaves them alone and says why it waits.
    fn accept(
        &self,
        now_ms: u64,
        lane: &Lane,
        wish: &Wish,
        ready_ms: u64,
        candidates: &mut Candidates,
    ) -> Result<(), Holdout> {
        let shape = &self.shapes[lane.shape];
        let is_new = |node| !wish.avoid.contains(&node) && !wish.unable.contains(&node);
        if let Some(home) = wish.home.filter(|home| is_new(*home) || is_pinned(&self.settings, &lane.group)) {
            let until_ms = ready_ms + wait_ms(&self.settings, &lane.group);
            if is_pinned(&self.settings, &lane.group) {
                return if candidates.prefer_node(home) { Ok(()) } else { Err(Holdout { until_ms, home: Some(home) }) };
            }
            if now_ms < until_ms
                && !candidates.contains(home)
                && shape.could.contains(home)
                && self.fleet.open.contains(home)
            {
                return Err(Holdout { until_ms, home: Some(home) });
            }
        }
        if !wish.is_retry() {
            return Ok(());
        }
        if candidates.iter().any(is_new) {
            wish.avoid.iter().chain(&wish.unable).for_each(|node| candidates.remove(*node));
            return Ok(());
        }
        let must_move = self.has_chance(lane, wish, None);
        if must_move && candidates.iter().all(|node| wish.unable.contains(&node)) {
            return Err(Holdout { until_ms: u64::MAX, home: None });
        }
        let until_ms = ready_ms.max(lane.extras().map_or(0, |extras| extras.retried_ms)) + RETRY_PATIENCE_MS;
        let may_hold_out = !wish.avoid.is_empty() && now_ms < until_ms;
        if may_hold_out && shape.own_nodes().iter_and(&self.fleet.open).any(is_new) {
            return Err(Holdout { until_ms, home: None });
        }
        wish.unable.iter().filter(|_| must_move).for_each(|node| candidates.remove(*node));
        Ok(())
    }

    /// Whether a task gets to try another node for free, should this one fail to start it.
    pub(super) fn may_move(&self, lane: &Lane, wish: &Wish, node: NodeId) -> bool {
        self.has_chance(lane, wish, Some(node))
            && !lane.false_starts.as_ref().is_some_and(|it| it.has_tried_enough(wish))
    }

    /// Whether some node, other than this one, may yet start a task.
    fn has_chance(&self, lane: &Lane, wish: &Wish, except: Option<NodeId>) -> bool {
        let nodes = self.shapes[lane.shape].unbarred(self.settings.config.gpu_borrowing != Borrowing::Never);
        let mut others = nodes.iter_and(&self.fleet.expected).filter(|node| Some(*node) != except);
        match &lane.false_starts {
            _ if wish.home.is_some() && is_pinned(&self.settings, &lane.group) => false,
            Some(false_starts) => false_starts.has_chance(wish, others),
            None => others.next().is_some(),
        }
    }
}

/// Narrows to a task's home, or else to where its group's `near` ran.
pub(super) fn prefer_local(lane: &Lane, wish: &Wish, candidates: &mut Candidates) {
    if wish.home.is_some_and(|home| candidates.prefer_node(home)) {
        return;
    }
    if let Some(extras) = lane.extras().filter(|_| lane.group.spec.near.is_some()) {
        extras.nearness.narrow(candidates);
    }
}
