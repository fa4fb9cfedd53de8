//! False starts: what a group has learnt from attempts that never started, such as which nodes lack its program.
//!
//! A task moves on, for free, until no node is left to try. What its siblings found out spares it the way through
//! every node, so a mistake in the command costs about one attempt for each task and a few for each node.

use std::collections::{BTreeMap, BTreeSet};

use allot_common::ids::NodeId;

use super::node_set::NodeSet;
use crate::messages::Wish;

/// A node that has run none of a group's tasks is written off once it has failed to start this many. Fewer may be
/// the tasks' own fault.
const STRIKES: u32 = 3;
/// It is then tried again after a rest that doubles, in case it has been mended.
const FIRST_REST_MS: u64 = 5000;
const LONGEST_REST_MS: u64 = 600_000;
/// A group that has started nowhere stops waiting for busy nodes after this long, once most nodes, or this many,
/// have failed to start it.
const PATIENCE_MS: u64 = 30_000;
const CONVINCING_NODES: usize = 16;
/// One task tries this many nodes at most, and fewer of those that do run its siblings.
const MOST_NODES: usize = 100;
const MOST_PROVEN_NODES: usize = 8;

#[derive(Default)]
struct Suspect {
    strikes: u32,
    rest_ms: u64,
    resting_until_ms: u64,
}

/// One lane's false starts.
pub(super) struct FalseStarts {
    first_ms: u64,
    /// The nodes that have failed to start a task and run none.
    suspects: BTreeMap<NodeId, Suspect>,
    /// The nodes that have run a task since the first false start.
    proven: NodeSet,
    /// Whether no node is worth waiting for, as of the last review.
    hopeless: bool,
}

impl FalseStarts {
    pub(super) fn new(now_ms: u64) -> Self {
        Self { first_ms: now_ms, suspects: BTreeMap::new(), proven: NodeSet::default(), hopeless: false }
    }

    /// Notes that a node could not start a task.
    pub(super) fn strike(&mut self, now_ms: u64, node: NodeId) {
        let Some(suspect) = self.suspect(node) else { return };
        suspect.strikes += 1;
        if suspect.strikes >= STRIKES && now_ms >= suspect.resting_until_ms {
            suspect.rest_ms = (suspect.rest_ms * 2).clamp(FIRST_REST_MS, LONGEST_REST_MS);
            suspect.resting_until_ms = now_ms + suspect.rest_ms;
        }
    }

    /// Notes what a task remembers, which may be from before a restart.
    pub(super) fn recall(&mut self, wish: &Wish) {
        wish.unable.iter().for_each(|node| _ = self.suspect(*node));
    }

    /// Notes that a node ran a task.
    pub(super) fn acquit(&mut self, node: NodeId) {
        self.suspects.remove(&node);
        self.proven.set(node, true);
    }

    pub(super) fn is_suspect(&self, node: NodeId) -> bool {
        self.suspects.contains_key(&node)
    }

    fn suspect(&mut self, node: NodeId) -> Option<&mut Suspect> {
        (!self.proven.contains(node)).then(|| self.suspects.entry(node).or_default())
    }

    fn is_written_off(&self, node: NodeId) -> bool {
        self.suspects.get(&node).is_some_and(|suspect| suspect.strikes >= STRIKES)
    }

    /// Whether any of some nodes may yet start a task.
    pub(super) fn has_chance(&self, wish: &Wish, mut nodes: impl Iterator<Item = NodeId>) -> bool {
        !self.hopeless && nodes.any(|node| !self.is_written_off(node) && wish.unable.binary_search(&node).is_err())
    }

    /// Whether a task's next attempt is on the last node that it gets to try.
    pub(super) fn has_tried_enough(&self, wish: &Wish) -> bool {
        let proven = wish.unable.iter().filter(|node| self.proven.contains(**node));
        wish.unable.len() + 1 >= MOST_NODES || proven.count() + 1 >= MOST_PROVEN_NODES
    }

    /// The nodes that the lane is to keep off for now, sorted. `nodes` are those that could take its tasks, `wishes`
    /// those of the tasks that wait, and `starts` says whether any task is known to start.
    pub(super) fn review<'a, I: Iterator<Item = NodeId>>(
        &mut self,
        now_ms: u64,
        nodes: impl Fn() -> I,
        mut wishes: impl Iterator<Item = &'a Wish>,
        starts: bool,
    ) -> Vec<NodeId> {
        let suspects = self.suspects.len();
        let is_outvoted = || nodes().filter(|node| !self.is_suspect(*node)).take(suspects).count() < suspects;
        self.hopeless = nodes().all(|node| self.is_written_off(node))
            || !starts && now_ms >= self.first_ms + PATIENCE_MS && (suspects >= CONVINCING_NODES || is_outvoted());
        let mut of_all =
            Wish { unable: wishes.next().map(|wish| wish.unable.clone()).unwrap_or_default(), ..Wish::default() };
        while let Some(wish) = wishes.next().filter(|_| !of_all.unable.is_empty()) {
            of_all.unable.retain(|node| wish.unable.binary_search(node).is_ok());
        }
        if !self.has_chance(&of_all, nodes()) {
            return Vec::new();
        }
        let resting = self.suspects.iter().filter(|(_, suspect)| now_ms < suspect.resting_until_ms);
        resting.map(|(node, _)| *node).chain(of_all.unable).collect::<BTreeSet<_>>().into_iter().collect()
    }

    /// When time alone may next change a review.
    pub(super) fn next_review_ms(&self, now_ms: u64) -> Option<u64> {
        let rests = self.suspects.values().map(|suspect| suspect.resting_until_ms);
        rests.chain([self.first_ms + PATIENCE_MS]).filter(|at_ms| *at_ms > now_ms).min()
    }
}
