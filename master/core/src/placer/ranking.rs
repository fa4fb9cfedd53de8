//! The nodes that have room, in the order of the policy's score and then of their names.

use std::collections::BTreeSet;

use allot_common::{ids::NodeId, text::natural_key};

use super::{node_map::NodeMap, node_set::Candidates};

/// Ranks are given out this far apart, so that a new name seldom makes the others change theirs.
const SPACING: u64 = 1 << 36;
/// Names that come in order take ranks this close together, to leave room for the next.
const STEP: u64 = 1 << 18;

/// A score, a rank in the order of names, and whose they are.
type Key = (u64, u64, NodeId);

#[derive(Debug, Clone, Copy)]
struct Entry {
    score: Option<u64>,
    name_rank: u64,
}

impl Entry {
    fn key(self, node: NodeId) -> Option<Key> {
        Some((self.score?, self.name_rank, node))
    }
}

#[derive(Debug, Default)]
pub(super) struct Ranking {
    by_name: BTreeSet<(Vec<u8>, NodeId)>,
    entries: NodeMap<Entry>,
    order: BTreeSet<Key>,
    /// The rank of the name that came last.
    newest_rank: u64,
}

impl Ranking {
    pub(super) fn add(&mut self, node: NodeId, name: &str) {
        let name = (natural_key(name), node);
        let rank_of = |(_, node): &(Vec<u8>, NodeId)| Some(self.entries.get(*node)?.name_rank);
        let before = self.by_name.range(..&name).next_back().and_then(rank_of);
        let name_rank = match (before, self.by_name.range(&name..).next().and_then(rank_of)) {
            (None, None) => Some(1 << 62),
            (Some(before), None) => before.checked_add(SPACING),
            (None, Some(after)) => after.checked_sub(SPACING),
            (Some(before), Some(after)) => (after - before > 1).then(|| {
                let follows_newest = self.newest_rank == before;
                before + if follows_newest { STEP.min((after - before) / 2) } else { (after - before) / 2 }
            }),
        };
        self.by_name.insert(name);
        self.newest_rank = name_rank.unwrap_or(0);
        self.entries.insert(node, Entry { score: None, name_rank: name_rank.unwrap_or(0) });
        if name_rank.is_none() {
            self.spread_ranks();
        }
    }

    fn spread_ranks(&mut self) {
        for ((_, node), number) in self.by_name.iter().zip(0..) {
            self.entries.get_mut(*node).into_iter().for_each(|entry| entry.name_rank = (1 << 62) + number * SPACING);
        }
        self.order = self.entries.iter().filter_map(|(node, entry)| entry.key(node)).collect();
    }

    pub(super) fn remove(&mut self, node: NodeId, name: &str) {
        self.score(node, None);
        self.entries.remove(node);
        self.by_name.remove(&(natural_key(name), node));
    }

    pub(super) fn score(&mut self, node: NodeId, score: Option<u64>) {
        let Some(entry) = self.entries.get_mut(node).filter(|entry| entry.score != score) else { return };
        if let Some(before) = entry.key(node) {
            self.order.remove(&before);
        }
        entry.score = score;
        self.order.extend(entry.key(node));
    }

    /// Checks it against each node's score.
    pub(super) fn check(&self, scores: impl Iterator<Item = (NodeId, Option<u64>)>) {
        assert!(self.entries.iter().map(|(node, entry)| (node, entry.score)).eq(scores), "the nodes' scores");
        assert_eq!(self.order, self.entries.iter().filter_map(|(node, entry)| entry.key(node)).collect());
    }

    /// The candidate with the lowest score; ties go by name.
    pub(super) fn first(&self, candidates: &Candidates) -> Option<NodeId> {
        self.first_from((0, 0, NodeId(0)), candidates)
    }

    /// Under equal scores, the candidate whose name comes next after this node's.
    pub(super) fn first_after(&self, node: NodeId, candidates: &Candidates) -> Option<NodeId> {
        self.first_from((0, self.entries.get(node)?.name_rank.checked_add(1)?, NodeId(0)), candidates)
    }

    /// Walking the order finds one of many candidates quickly, and going through the candidates one of few.
    fn first_from(&self, from: Key, candidates: &Candidates) -> Option<NodeId> {
        let mut walk = self.order.range(from..).map(|(.., node)| *node);
        let mut find_within = |steps| walk.by_ref().take(steps).find(|node| candidates.contains(*node));
        // The first is most often the one, and counting the candidates takes longer than that.
        find_within(1).or_else(|| find_within(candidates.len() / 4)).or_else(|| {
            let keys = candidates.iter().filter_map(|node| self.entries.get(node)?.key(node));
            keys.filter(|key| *key >= from).min().map(|(.., node)| node)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ranks_follow_names_in_whatever_order_those_come() {
        let mut shuffled: Vec<u32> = (0..500).collect();
        fastrand::Rng::with_seed(1).shuffle(&mut shuffled);
        for nodes in [(0..500).collect(), [0].into_iter().chain((1..500).rev()).collect(), shuffled] {
            let mut ranking = Ranking::default();
            for node in nodes {
                ranking.add(NodeId(node), &format!("n{node}"));
                ranking.score(NodeId(node), Some(0));
            }
            assert!(ranking.order.iter().map(|(.., node)| node.0).eq(0..500));
        }
    }
}
