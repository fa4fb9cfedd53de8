//! Finding, among many things that each reach some frames, the few that a span of frames concerns.

use std::collections::BTreeSet;

use allot_common::layout::Reach;

/// The least and the greatest frame.
pub(crate) type Span = (i64, i64);

/// Every search looks into every class, so past this many, a thing with a new step is filed as if it had none.
const MOST_CLASSES: usize = 32;
/// A search for more remainders than this reads the whole class.
const MOST_REMAINDERS: u64 = 64;

/// A step, and the power of two of a span's length. That bounds how far back one that reaches a frame can start.
type Class = (u64, u32);

/// A class, the remainder of the frames by its step, the span, and the thing.
type Entry = (Class, u64, Span, u64);

#[derive(Debug, Default)]
pub(crate) struct Spans {
    filed: BTreeSet<Entry>,
    /// All that have been used.
    classes: Vec<Class>,
}

fn remainder(frame: i64, step: u64) -> u64 {
    frame.rem_euclid(step as i64) as u64
}

/// Where a thing may be filed: by its step, or without.
fn entries(Reach { span, step }: Reach, id: u64) -> [Entry; 2] {
    let power = u64::BITS - span.1.abs_diff(span.0).leading_zeros();
    [step.max(1), 1].map(|step| ((step, power), remainder(span.0, step), span, id))
}

impl Spans {
    pub(crate) fn insert(&mut self, reach: Reach, id: u64) {
        let [exact, rough] = entries(reach, id);
        let entry = if self.classes.len() < MOST_CLASSES || self.classes.contains(&exact.0) { exact } else { rough };
        if !self.classes.contains(&entry.0) {
            self.classes.push(entry.0);
        }
        self.filed.insert(entry);
    }

    pub(crate) fn remove(&mut self, reach: Reach, id: u64) {
        entries(reach, id).iter().for_each(|entry| _ = self.filed.remove(entry));
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.filed.is_empty()
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = u64> {
        self.filed.iter().map(|(.., id)| *id)
    }

    /// All that have a frame in this span, and perhaps others whose own span overlaps it.
    pub(crate) fn meeting(&self, (low, high): Span) -> impl Iterator<Item = u64> {
        let shelves = self.classes.iter().flat_map(move |&class @ (step, power)| {
            let from = low.saturating_sub_unsigned(((1_u128 << power) - 1) as u64);
            let count = high.abs_diff(low).saturating_add(1).min(step);
            let each = (0..count)
                .take_while(move |_| count <= MOST_REMAINDERS)
                .map(move |at| [remainder(low + at as i64, step); 2]);
            let all = (count > MOST_REMAINDERS).then_some([0, step]);
            each.chain(all).map(move |[first, last]| {
                (class, first, (from, i64::MIN), 0)..=(class, last, (high, i64::MAX), u64::MAX)
            })
        });
        let near = shelves.flat_map(|shelf| self.filed.range(shelf));
        near.filter(move |(.., span, _)| span.0 <= high && span.1 >= low).map(|(.., id)| *id)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_finds_what_a_plain_search_does() {
        let mut rng = fastrand::Rng::with_seed(1);
        let mut reach = || {
            let (low, step, most) = (rng.i64(-500..500), [1, 1, 2, 3, 7, 10, 99][rng.usize(..7)], 1 << rng.u32(..8));
            Reach { span: (low, low + step * rng.i64(0..most)), step: step as u64 }
        };
        let (all, mut spans) = (Vec::from_iter((0..300).map(|_| reach())), Spans::default());
        all.iter().chain([&Reach::ALL]).zip(0..).for_each(|(reach, id)| spans.insert(*reach, id));
        for (low, high) in (0..300).map(|_| reach().span) {
            let found = BTreeSet::from_iter(spans.meeting((low, high)));
            assert!(found.contains(&300));
            for (Reach { span, step }, id) in all.iter().zip(0..) {
                let has_frame = (span.0..=span.1).step_by(*step as usize).any(|frame| (low..=high).contains(&frame));
                assert!(if found.contains(&id) { span.0 <= high && span.1 >= low } else { !has_frame });
            }
        }
        all.iter().zip(0..).for_each(|(reach, id)| spans.remove(*reach, id));
        assert!(spans.iter().eq([300]));
    }

    #[test]
    fn a_frame_concerns_one_of_many_that_interleave() {
        let mut spans = Spans::default();
        (0..100).for_each(|at| spans.insert(Reach { span: (at, at + 900), step: 100 }, at as u64));
        assert!(spans.meeting((542, 542)).eq([42]));
    }
}
