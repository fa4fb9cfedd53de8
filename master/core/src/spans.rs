//! Finding, among many things that each cover a span of frames, the few that some frames concern.

use std::collections::BTreeSet;

/// The least and the greatest frame.
pub(crate) type Span = (i64, i64);

/// Spans are filed by their length's power of two, which bounds how far back one that reaches a frame can start.
#[derive(Debug, Default)]
pub(crate) struct Spans {
    filed: BTreeSet<(u32, Span, u64)>,
    /// A bit for each power that has been used.
    powers: u128,
}

fn power((low, high): Span) -> u32 {
    u64::BITS - high.abs_diff(low).leading_zeros()
}

impl Spans {
    pub(crate) fn insert(&mut self, span: Span, id: u64) {
        self.filed.insert((power(span), span, id));
        self.powers |= 1 << power(span);
    }

    pub(crate) fn remove(&mut self, span: Span, id: u64) {
        self.filed.remove(&(power(span), span, id));
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.filed.is_empty()
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = u64> {
        self.filed.iter().map(|(.., id)| *id)
    }

    /// Those whose span overlaps this one.
    pub(crate) fn meeting(&self, (low, high): Span) -> impl Iterator<Item = u64> {
        let powers = (0..u128::BITS - self.powers.leading_zeros()).filter(|power| self.powers & 1 << power != 0);
        let near = powers.flat_map(move |power| {
            let from = low.saturating_sub_unsigned(((1_u128 << power) - 1) as u64);
            self.filed.range((power, (from, i64::MIN), 0)..=(power, (high, i64::MAX), u64::MAX))
        });
        near.filter(move |(_, (_, end), _)| *end >= low).map(|(.., id)| *id)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_finds_what_a_plain_search_does() {
        let mut rng = fastrand::Rng::with_seed(1);
        let mut span = || {
            let (low, longest) = (rng.i64(-500..500), 1 << rng.u32(..10));
            (low, low + rng.i64(0..longest))
        };
        let (all, mut spans) =
            (Vec::from_iter((0..300).map(|_| span()).chain([(i64::MIN, i64::MAX)])), Spans::default());
        all.iter().zip(0..).for_each(|(span, id)| spans.insert(*span, id));
        for (low, high) in (0..300).map(|_| span()) {
            let plain = all.iter().zip(0..).filter(|(span, _)| span.0 <= high && span.1 >= low).map(|(_, id)| id);
            assert_eq!(spans.meeting((low, high)).collect::<BTreeSet<_>>(), plain.collect());
        }
    }
}
