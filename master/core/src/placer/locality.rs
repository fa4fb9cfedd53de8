//! Which of a lane's tasks can take the room that there is, given where each wants, or fears, to run.

use allot_common::ids::NodeId;

use super::{
    fleet::Kinds,
    lane::{Lane, is_pinned, wait_ms},
    nearness::Nearness,
    node_set::Candidates,
    shapes::Shape,
};
use crate::{messages::Wish, settings::Settings};

/// How long a retry holds out for a node where it has not failed, after the last one got such a node. Without
/// this, a node that fails everything is always the one with room, and uses up every retry.
const RETRY_PATIENCE_MS: u64 = 30_000;

/// Why no task of a lane takes the room that there is.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Holdout {
    pub(super) until_ms: u64,
    /// The node that a task waits for; none if a retry waits for any other node.
    pub(super) home: Option<NodeId>,
}

/// One lane's wishes, at one moment.
pub(super) struct Locality<'a> {
    pub(super) now_ms: u64,
    pub(super) settings: &'a Settings,
    pub(super) nodes: &'a Kinds,
    pub(super) lane: &'a Lane,
    pub(super) shape: &'a Shape,
    pub(super) near: Option<&'a Nearness>,
}

impl Locality<'_> {
    /// Narrows to a task's home, or else to where its group's `near` ran, or else to where the group has.
    pub(super) fn prefer_local(&self, wish: &Wish, candidates: &mut Candidates) {
        if wish.home.is_some_and(|home| candidates.prefer_node(home)) {
            return;
        }
        if !self.near.is_some_and(|near| near.narrow(candidates))
            && let Some(extras) = self.lane.extras()
        {
            candidates.prefer(&extras.visited);
        }
    }

    /// Picks the bin to take a task from, and narrows the candidates to those that it accepts. Retries go
    /// first, then a task whose home has room.
    pub(super) fn choose_bin(&self, candidates: &mut Candidates) -> Result<Wish, Holdout> {
        let lane = self.lane;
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
            match self.accept(wish, ready_ms, candidates) {
                Ok(()) => return Ok(wish.clone()),
                Err(holdout) => soonest = soonest.min(holdout),
            }
        }
        Err(soonest)
    }

    /// Narrows the candidates for one task, or leaves them alone and says why it waits.
    fn accept(&self, wish: &Wish, ready_ms: u64, candidates: &mut Candidates) -> Result<(), Holdout> {
        let Self { now_ms, lane, shape, .. } = *self;
        let is_new = |node| !wish.avoid.contains(&node) && !wish.unable.contains(&node);
        if let Some(home) = wish.home.filter(|home| is_new(*home) || is_pinned(self.settings, &lane.group)) {
            let until_ms = ready_ms + wait_ms(self.settings, &lane.group);
            if is_pinned(self.settings, &lane.group) {
                return if candidates.prefer_node(home) { Ok(()) } else { Err(Holdout { until_ms, home: Some(home) }) };
            }
            if now_ms < until_ms
                && !candidates.contains(home)
                && shape.could.contains(home)
                && self.nodes.open.contains(home)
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
        let must_move = self.has_chance(wish, None);
        if must_move && candidates.iter().all(|node| wish.unable.contains(&node)) {
            return Err(Holdout { until_ms: u64::MAX, home: None });
        }
        let until_ms = ready_ms.max(lane.extras().map_or(0, |extras| extras.retried_ms)) + RETRY_PATIENCE_MS;
        let may_hold_out = !wish.avoid.is_empty() && now_ms < until_ms;
        if may_hold_out && shape.own_nodes().iter_and(&self.nodes.open).any(is_new) {
            return Err(Holdout { until_ms, home: None });
        }
        wish.unable.iter().filter(|_| must_move).for_each(|node| candidates.remove(*node));
        Ok(())
    }

    /// Whether a task gets to try another node for free, should this one fail to start it.
    pub(super) fn may_move(&self, wish: &Wish, node: NodeId) -> bool {
        self.has_chance(wish, Some(node))
            && !self.lane.false_starts.as_ref().is_some_and(|it| it.has_tried_enough(wish))
    }

    /// Whether some node, other than this one, may yet start a task.
    fn has_chance(&self, wish: &Wish, except: Option<NodeId>) -> bool {
        let nodes = self.shape.unbarred(self.settings.may_borrow());
        let mut others = nodes.iter_and(&self.nodes.expected).filter(|node| Some(*node) != except);
        match &self.lane.false_starts {
            _ if wish.home.is_some() && is_pinned(self.settings, &self.lane.group) => false,
            Some(false_starts) => false_starts.has_chance(wish, others),
            None => others.next().is_some(),
        }
    }
}
