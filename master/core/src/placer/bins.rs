//! A lane's ready tasks, by wish.

use std::{collections::BTreeMap, ops::Range};

use rangemap::RangeMap;

use crate::messages::{Piece, Wish};

/// The attempt number and the ready time of each of some tasks.
pub(super) type Bin = RangeMap<u32, (u32, u64)>;

static NO_WISH: Wish = Wish { avoid: Vec::new(), unable: Vec::new(), home: None, raises: 0 };

/// A map that shows no empty bin. Most lanes have only tasks without a wish, and are spared the memory of a tree.
#[derive(Default)]
pub(super) struct Bins {
    plain: Bin,
    others: BTreeMap<Wish, Bin>,
}

impl Bins {
    fn plain(&self) -> Option<(&Wish, &Bin)> {
        (!self.plain.is_empty()).then_some((&NO_WISH, &self.plain))
    }

    /// In the order of the wishes.
    pub(super) fn iter(&self) -> impl DoubleEndedIterator<Item = (&Wish, &Bin)> + Clone {
        self.plain().into_iter().chain(&self.others)
    }

    pub(super) fn keys(&self) -> impl DoubleEndedIterator<Item = &Wish> + Clone {
        self.iter().map(|(wish, _)| wish)
    }

    pub(super) fn len(&self) -> usize {
        usize::from(!self.plain.is_empty()) + self.others.len()
    }

    pub(super) fn get_key_value(&self, wish: &Wish) -> Option<(&Wish, &Bin)> {
        if *wish == NO_WISH { self.plain() } else { self.others.get_key_value(wish) }
    }

    pub(super) fn get(&self, wish: &Wish) -> Option<&Bin> {
        self.get_key_value(wish).map(|(_, bin)| bin)
    }

    pub(super) fn contains_key(&self, wish: &Wish) -> bool {
        self.get(wish).is_some()
    }

    pub(super) fn insert(&mut self, wish: Wish, piece: Piece) {
        let bin = if wish == NO_WISH { &mut self.plain } else { self.others.entry(wish).or_default() };
        bin.insert(piece.positions, (piece.number, piece.ready_ms));
    }

    /// Takes tasks out of a bin. Says whether that has emptied one that has a wish.
    pub(super) fn remove(&mut self, wish: &Wish, range: Range<u32>) -> bool {
        let Some(bin) = (if *wish == NO_WISH { Some(&mut self.plain) } else { self.others.get_mut(wish) }) else {
            return false;
        };
        bin.remove(range);
        bin.is_empty() && self.others.remove(wish).is_some()
    }
}
