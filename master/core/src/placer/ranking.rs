//! The nodes that have room, in the order of the policy's score and then of their names.

use std::collections::BTreeSet;

use allot_common::{ids::NodeId, text::natural_key};

use super::node_set::Candidates;

/// A score, and a rank in the order of names.
type Key = (u64, u32);

#[derive(Debug, Default)]
pub(super) struct Ranking {
    names: Vec<Vec<u8>>,
    scores: Vec<Option<u64>>,
    /// Each node's rank in the order of names, and the reverse. They are worked out when next needed.
    name_ranks: Vec<u32>,
    by_name: Vec<NodeId>,
    order: BTreeSet<Key>,
    stale: bool,
}

impl Ranking {
    pub(super) fn name(&mut self, node: NodeId, name: &str) {
        let (index, key) = (node.0 as usize, natural_key(name));
        if self.names.len() <= index {
            self.names.resize(index + 1, Vec::new());
            self.scores.resize(index + 1, None);
        }
        self.stale |= self.names[index] != key;
        self.names[index] = key;
    }

    pub(super) fn score(&mut self, node: NodeId, score: Option<u64>) {
        let before = std::mem::replace(&mut self.scores[node.0 as usize], score);
        if before != score && !self.stale {
            let name_rank = self.name_ranks[node.0 as usize];
            if let Some(before) = before {
                self.order.remove(&(before, name_rank));
            }
            self.order.extend(score.map(|score| (score, name_rank)));
        }
    }

    pub(super) fn refresh(&mut self) {
        if !std::mem::take(&mut self.stale) {
            return;
        }
        self.by_name.extend((self.by_name.len() as u32..self.names.len() as u32).map(NodeId));
        self.by_name.sort_by_key(|node| &self.names[node.0 as usize]);
        self.name_ranks.resize(self.names.len(), 0);
        self.by_name.iter().zip(0..).for_each(|(node, name_rank)| self.name_ranks[node.0 as usize] = name_rank);
        self.order = self
            .scores
            .iter()
            .zip(&self.name_ranks)
            .filter_map(|(score, name_rank)| Some(((*score)?, *name_rank)))
            .collect();
    }

    /// The candidate with the lowest score; ties go by name.
    pub(super) fn first(&self, candidates: &Candidates) -> Option<NodeId> {
        self.first_from((0, 0), candidates)
    }

    /// Under equal scores, the candidate whose name comes next after this node's.
    pub(super) fn first_after(&self, node: NodeId, candidates: &Candidates) -> Option<NodeId> {
        self.first_from((0, self.name_ranks[node.0 as usize] + 1), candidates)
    }

    /// Walking the order finds one of many candidates quickly, and going through the candidates one of few.
    fn first_from(&self, from: Key, candidates: &Candidates) -> Option<NodeId> {
        let mut walk =
            self.order.range(from..).take(candidates.len() / 4).map(|(_, name_rank)| self.by_name[*name_rank as usize]);
        walk.find(|node| candidates.contains(*node)).or_else(|| {
            let keys = candidates
                .iter()
                .filter_map(|node| Some((self.scores[node.0 as usize]?, self.name_ranks[node.0 as usize])));
            keys.filter(|key| *key >= from).min().map(|(_, name_rank)| self.by_name[name_rank as usize])
        })
    }
}
