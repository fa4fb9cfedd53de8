//! An ordered list of distinct integers, kept as arithmetic runs so that its length costs nothing.

use std::ops::Range;

use rangemap::RangeSet;

/// `count` values from `first`, `step` apart, with one step left out after each `stretch` of them.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Run {
    pub(crate) first: i64,
    pub(crate) step: i64,
    pub(crate) count: u32,
    pub(crate) stretch: u32,
}

impl Run {
    /// A run that leaves nothing out.
    pub(crate) fn unbroken(first: i64, step: i64, count: u32) -> Self {
        Self { first, step, count, stretch: u32::MAX }
    }

    fn nth(self, n: u32) -> i64 {
        self.first + self.step * i64::from(n + n / self.stretch)
    }

    /// Which of its values this is, for one within its [`span`](Self::span).
    fn place_of(self, value: i64) -> Option<u32> {
        let (steps, period) = ((value - self.first) / self.step, i64::from(self.stretch) + 1);
        let n = (steps - steps / period) as u32;
        (self.nth(n) == value).then_some(n)
    }

    /// From its least value to past its greatest.
    fn span(self) -> Range<i64> {
        let last = self.nth(self.count - 1);
        self.first.min(last)..self.first.max(last) + 1
    }

    fn is_consecutive(self) -> bool {
        self.span().end - self.span().start == i64::from(self.count)
    }
}

/// Cuts out of runs of consecutive values what earlier ones hold, at a cost that ignores their lengths.
fn without_repeats(runs: &[Run]) -> Vec<Run> {
    let (mut seen, mut kept) = (RangeSet::new(), Vec::new());
    for run in runs {
        let (span, step) = (run.span(), run.step.signum());
        let start = kept.len();
        kept.extend(seen.gaps(&span).map(|gap| {
            let first = if step > 0 { gap.start } else { gap.end - 1 };
            Run::unbroken(first, step, (gap.end - gap.start) as u32)
        }));
        if step < 0 {
            kept[start..].reverse();
        }
        seen.insert(span);
    }
    kept
}

/// The greatest one.
pub(crate) fn common_divisor(a: u64, b: u64) -> u64 {
    if b == 0 { a } else { common_divisor(b, a % b) }
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) struct Sequence {
    pieces: Pieces,
    /// The places of the pieces, in the order of their values.
    ascending: Vec<u32>,
    len: u32,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
enum Pieces {
    /// Runs whose spans do not overlap, each with the position of its first value.
    Runs(Vec<(u32, Run)>),
    Values(Vec<i64>),
}

impl Sequence {
    /// The values of `runs` in order, at a cost that ignores their lengths. A value that comes again is dropped.
    /// Runs that have gaps and overlap can only be [`listed`](Self::listed).
    pub(crate) fn compact(runs: &[Run]) -> Option<Self> {
        let sequence = Self::of_runs(runs);
        let spans = sequence.ascending.iter().map(|at| sequence.piece(*at).1.span());
        if spans.is_sorted_by(|lower, upper| lower.end <= upper.start) {
            return Some(sequence);
        }
        runs.iter().all(|run| run.is_consecutive()).then(|| Self::of_runs(&without_repeats(runs)))
    }

    /// `len` consecutive values.
    pub(crate) fn counted(first: i64, len: u32) -> Self {
        Self::of_runs((len > 0).then(|| Run::unbroken(first, 1, len)).as_slice())
    }

    fn of_runs(runs: &[Run]) -> Self {
        let (mut placed, mut len) = (Vec::with_capacity(runs.len()), 0);
        for run in runs {
            placed.push((len, *run));
            len += run.count;
        }
        let mut ascending = Vec::from_iter(0..runs.len() as u32);
        ascending.sort_by_key(|at| runs[*at as usize].span().start);
        Self { pieces: Pieces::Runs(placed), ascending, len }
    }

    /// The values of any runs, in order and once, at a cost for each value.
    pub(crate) fn listed(runs: &[Run]) -> Self {
        let mut pairs: Vec<(i64, u32)> =
            runs.iter().flat_map(|run| (0..run.count).map(|n| run.nth(n))).zip(0..).collect();
        pairs.sort();
        pairs.dedup_by_key(|pair| pair.0);
        pairs.sort_by_key(|pair| pair.1);
        let values: Vec<i64> = pairs.iter().map(|pair| pair.0).collect();
        let mut ascending = Vec::from_iter(0..values.len() as u32);
        ascending.sort_by_key(|at| values[*at as usize]);
        Self { len: values.len() as u32, pieces: Pieces::Values(values), ascending }
    }

    /// A piece as a run, with the position of its first value.
    fn piece(&self, at: u32) -> (u32, Run) {
        match &self.pieces {
            Pieces::Runs(runs) => runs[at as usize],
            Pieces::Values(values) => (at, Run::unbroken(values[at as usize], 1, 1)),
        }
    }

    pub(crate) fn len(&self) -> u32 {
        self.len
    }

    pub(crate) fn value(&self, position: u32) -> Option<i64> {
        match &self.pieces {
            Pieces::Values(values) => values.get(position as usize).copied(),
            Pieces::Runs(runs) => {
                let (start, run) = runs[..runs.partition_point(|(start, _)| *start <= position)].last()?;
                (position < self.len).then(|| run.nth(position - start))
            }
        }
    }

    pub(crate) fn position(&self, value: i64) -> Option<u32> {
        let below = self.ascending.partition_point(|at| self.piece(*at).1.span().end <= value);
        let (start, run) = self.piece(*self.ascending.get(below)?);
        run.span().contains(&value).then(|| Some(start + run.place_of(value)?))?
    }

    /// The least and the greatest value.
    pub(crate) fn extremes(&self) -> Option<(i64, i64)> {
        let span = |at: &u32| self.piece(*at).1.span();
        Some((span(self.ascending.first()?).start, span(self.ascending.last()?).end - 1))
    }

    /// A number that divides the distance between any two values. It is 0 if there are no two.
    pub(crate) fn stride(&self) -> u64 {
        let (runs, first) = ((0..self.ascending.len() as u32).map(|at| self.piece(at).1), self.value(0).unwrap_or(0));
        let distances = runs.flat_map(|run| [run.first - first, if run.count > 1 { run.step } else { 0 }]);
        distances.map(i64::unsigned_abs).fold(0, common_divisor)
    }

    /// The first and last value, if the values are one run that ascends without gaps.
    pub(crate) fn as_interval(&self) -> Option<(i64, i64)> {
        let [only] = self.ascending[..] else { return None };
        let (_, run) = self.piece(only);
        (run.step == 1 && run.is_consecutive()).then(|| (run.first, run.nth(run.count - 1)))
    }
}
