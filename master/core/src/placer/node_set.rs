//! Sets of nodes as bits, so that a filter costs one operation for 64 nodes, and none where no node is left.

use allot_common::ids::NodeId;

fn locate(index: usize) -> (usize, u64) {
    (index / 64, 1 << (index % 64))
}

pub(super) fn ones(mut bits: u64) -> impl Iterator<Item = usize> + Clone {
    std::iter::from_fn(move || {
        let one = (bits != 0).then(|| bits.trailing_zeros() as usize)?;
        bits &= bits - 1;
        Some(one)
    })
}

fn nodes_of((word, bits): (usize, u64)) -> impl Iterator<Item = NodeId> {
    ones(bits).map(move |one| NodeId((word * 64 + one) as u32))
}

fn nodes(words: &[(usize, u64)]) -> impl Iterator<Item = NodeId> {
    words.iter().copied().flat_map(nodes_of)
}

/// A set that is kept up to date, for filters to consult.
#[derive(Debug, Clone, Default)]
pub(super) struct NodeSet {
    words: Vec<u64>,
    /// A bit for each word that is not zero.
    summary: Vec<u64>,
    len: u32,
}

impl NodeSet {
    pub(super) fn set(&mut self, node: NodeId, member: bool) {
        if self.contains(node) == member {
            return;
        }
        let (word, bit) = locate(node.0 as usize);
        let (group, word_bit) = locate(word);
        if self.words.len() <= word {
            self.words.resize(word + 1, 0);
            self.summary.resize(group + 1, 0);
        }
        self.words[word] ^= bit;
        self.summary[group] = self.summary[group] & !word_bit | if self.words[word] == 0 { 0 } else { word_bit };
        self.len = if member { self.len + 1 } else { self.len - 1 };
    }

    pub(super) fn contains(&self, node: NodeId) -> bool {
        let (word, bit) = locate(node.0 as usize);
        self.word(word) & bit != 0
    }

    pub(super) fn is_empty(&self) -> bool {
        self.len == 0
    }

    pub(super) fn first(&self) -> Option<NodeId> {
        self.iter_and(self).next()
    }

    /// The nodes that are in both sets, for a caller that needs only the first few.
    pub(super) fn iter_and(&self, other: &Self) -> impl Iterator<Item = NodeId> {
        self.words_and(other).flat_map(nodes_of)
    }

    fn words_and(&self, other: &Self) -> impl Iterator<Item = (usize, u64)> {
        let groups = self.summary.iter().zip(&other.summary).enumerate();
        let words = groups.flat_map(|(group, (own, other))| ones(own & other).map(move |word| group * 64 + word));
        words.map(|word| (word, self.words[word] & other.words[word])).filter(|(_, bits)| *bits != 0)
    }

    /// The nodes that are in both sets.
    pub(super) fn and(&self, other: &Self) -> Candidates {
        // Every booking comes here, and plain loops take a quarter of the time of collecting `words_and`.
        let shared = || self.summary.iter().zip(&other.summary).map(|(own, other)| own & other);
        let mut words = Vec::with_capacity(shared().map(|bits| bits.count_ones() as usize).sum());
        for (group, bits) in shared().enumerate() {
            for word in ones(bits).map(|word| group * 64 + word) {
                let both = self.words[word] & other.words[word];
                if both != 0 {
                    words.push((word, both));
                }
            }
        }
        Candidates(words)
    }

    /// Whether some node is in this set, in `other`, and in all the `further` ones.
    pub(super) fn meets_all(&self, other: &Self, further: [Option<&Self>; 2]) -> bool {
        let is_shared = |(word, bits)| further.iter().flatten().fold(bits, |bits, set| bits & set.word(word)) != 0_u64;
        self.words_and(other).any(is_shared)
    }

    pub(super) fn add_all(&mut self, other: &Self) {
        for (word, bits) in other.words.iter().enumerate() {
            ones(bits & !self.word(word)).for_each(|one| self.set(NodeId((word * 64 + one) as u32), true));
        }
    }

    /// Whether it holds just these nodes, which come in order.
    pub(super) fn is_exactly(&self, nodes: impl Iterator<Item = NodeId>) -> bool {
        self.iter_and(self).eq(nodes)
    }

    fn word(&self, word: usize) -> u64 {
        self.words.get(word).copied().unwrap_or(0)
    }
}

/// The nodes that are still in the running for one task: the words that are not zero, in order.
#[derive(Debug, Clone, Default)]
pub(super) struct Candidates(Vec<(usize, u64)>);

impl FromIterator<NodeId> for Candidates {
    fn from_iter<I: IntoIterator<Item = NodeId>>(nodes: I) -> Self {
        let mut set = NodeSet::default();
        nodes.into_iter().for_each(|node| set.set(node, true));
        set.and(&set)
    }
}

impl Candidates {
    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(super) fn len(&self) -> usize {
        self.0.iter().map(|(_, bits)| bits.count_ones() as usize).sum()
    }

    pub(super) fn contains(&self, node: NodeId) -> bool {
        let (word, bit) = locate(node.0 as usize);
        self.0.binary_search_by_key(&word, |(word, _)| *word).is_ok_and(|at| self.0[at].1 & bit != 0)
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = NodeId> {
        nodes(&self.0)
    }

    /// Every node, from one that lies this far along them, in 2³²nds, round to the start.
    pub(super) fn iter_from(&self, fraction: u32) -> impl Iterator<Item = NodeId> {
        let first = self.nth(((self.len() as u64 * u64::from(fraction)) >> 32) as usize).map_or(0, |node| node.0);
        let later = &self.0[self.0.partition_point(|(word, _)| *word < first as usize / 64)..];
        nodes(later).skip_while(move |node| node.0 < first).chain(self.iter().take_while(move |node| node.0 < first))
    }

    pub(super) fn nth(&self, mut n: usize) -> Option<NodeId> {
        for (word, bits) in &self.0 {
            match n.checked_sub(bits.count_ones() as usize) {
                Some(rest) => n = rest,
                None => return ones(*bits).nth(n).map(|one| NodeId((word * 64 + one) as u32)),
            }
        }
        None
    }

    pub(super) fn meets(&self, set: &NodeSet) -> bool {
        self.0.iter().any(|(word, bits)| bits & set.word(*word) != 0)
    }

    pub(super) fn keep(&mut self, set: &NodeSet) {
        self.mask(|word| set.word(word));
    }

    /// Keeps the nodes that are among some others too.
    pub(super) fn intersect(&mut self, other: &Self) {
        let mut words = other.0.iter().peekable();
        self.mask(|wanted| {
            while words.next_if(|(word, _)| *word < wanted).is_some() {}
            words.next_if(|(word, _)| *word == wanted).map_or(0, |(_, bits)| *bits)
        });
    }

    pub(super) fn exclude(&mut self, set: &NodeSet) {
        if !set.is_empty() {
            self.mask(|word| !set.word(word));
        }
    }

    /// Drops the nodes that are in `set` but not in `unless`.
    pub(super) fn exclude_unless(&mut self, set: &NodeSet, unless: &NodeSet) {
        self.mask(|word| !set.word(word) | unless.word(word));
    }

    /// Tests the nodes that are in `set` one by one, and keeps the others.
    pub(super) fn retain_among(&mut self, set: &NodeSet, mut keep: impl FnMut(NodeId) -> bool) {
        self.0.retain_mut(|(word, bits)| {
            for one in ones(*bits & set.word(*word)) {
                *bits ^= u64::from(!keep(NodeId((*word * 64 + one) as u32))) << one;
            }
            *bits != 0
        });
    }

    pub(super) fn remove(&mut self, node: NodeId) {
        let (at, bit) = locate(node.0 as usize);
        self.mask(|word| if word == at { !bit } else { !0 });
    }

    /// Keeps only the nodes in `set`, unless that would leave none. Says whether it did.
    pub(super) fn prefer(&mut self, set: &NodeSet) -> bool {
        self.meets(set).then(|| self.keep(set)).is_some()
    }

    /// Drops the nodes in `set`, unless that would leave none.
    pub(super) fn shun(&mut self, set: &NodeSet) {
        if self.0.iter().any(|(word, bits)| bits & !set.word(*word) != 0) {
            self.exclude(set);
        }
    }

    /// Keeps only this node, if it is a candidate. Says whether it is.
    pub(super) fn prefer_node(&mut self, node: NodeId) -> bool {
        self.contains(node).then(|| self.0 = vec![locate(node.0 as usize)]).is_some()
    }

    fn mask(&mut self, mut mask: impl FnMut(usize) -> u64) {
        self.0.retain_mut(|(word, bits)| {
            *bits &= mask(*word);
            *bits != 0
        });
    }
}

/// How many of something each node holds, with the set of those that hold any.
#[derive(Debug, Clone, Default)]
pub(super) struct Tally {
    counts: rustc_hash::FxHashMap<NodeId, u32>,
    pub(super) nodes: NodeSet,
    pub(super) total: u32,
}

impl Tally {
    /// Counts one more, or one fewer. Returns the node's new count.
    pub(super) fn count(&mut self, node: NodeId, more: bool) -> u32 {
        let step = |count: u32| if more { count + 1 } else { count - 1 };
        let count = step(self.on(node));
        if count == 0 {
            self.counts.remove(&node);
        } else {
            self.counts.insert(node, count);
        }
        self.nodes.set(node, count > 0);
        self.total = step(self.total);
        count
    }

    pub(super) fn on(&self, node: NodeId) -> u32 {
        self.counts.get(&node).copied().unwrap_or(0)
    }

    pub(super) fn node_count(&self) -> u32 {
        self.nodes.len
    }

    /// Whether counting these nodes afresh gives the same.
    pub(super) fn agrees_with(&self, nodes: impl Iterator<Item = NodeId>) -> bool {
        let mut fresh = Self::default();
        nodes.for_each(|node| _ = fresh.count(node, true));
        (fresh.total, &fresh.counts) == (self.total, &self.counts)
            && self.nodes.is_exactly(fresh.nodes.iter_and(&fresh.nodes))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bits_agree_with_plain_sets() {
        let mut rng = fastrand::Rng::with_seed(1);
        let (mut sets, mut plain) = ([NodeSet::default(), NodeSet::default()], [[false; 9000]; 2]);
        for _ in 0..3000 {
            let (which, node, member) = (rng.usize(..2), rng.u32(..300) * 30, rng.bool());
            sets[which].set(NodeId(node), member);
            plain[which][node as usize] = member;
        }
        let both: Vec<NodeId> =
            (0..9000).filter(|node| plain[0][*node] && plain[1][*node]).map(|node| NodeId(node as u32)).collect();
        let candidates = sets[0].and(&sets[1]);
        assert_eq!(candidates.iter().collect::<Vec<_>>(), both);
        assert_eq!(
            (candidates.len(), candidates.nth(7), candidates.iter_from(1 << 31).count()),
            (both.len(), Some(both[7]), both.len())
        );
    }
}
