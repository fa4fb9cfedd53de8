//! An ordered list of distinct integers, kept as arithmetic runs so that its length costs nothing.

use rangemap::RangeSet;

/// `count` values from `first`, `step` apart.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Run {
    pub(crate) first: i64,
    pub(crate) step: i64,
    pub(crate) count: u32,
}

impl Run {
    fn last(self) -> i64 {
        self.first + self.step * i64::from(self.count - 1)
    }

    pub(crate) fn values(self) -> impl Iterator<Item = i64> {
        (0..i64::from(self.count)).map(move |n| self.first + self.step * n)
    }
}

/// Cuts out of runs of consecutive values what earlier ones hold, at a cost that ignores their lengths.
fn without_repeats(runs: &[Run]) -> Vec<Run> {
    let (mut seen, mut kept) = (RangeSet::new(), Vec::new());
    for run in runs {
        let (span, step) = (run.first.min(run.last())..run.first.max(run.last()) + 1, run.step.signum());
        let start = kept.len();
        kept.extend(seen.gaps(&span).map(|gap| {
            let first = if step > 0 { gap.start } else { gap.end - 1 };
            Run { first, step, count: (gap.end - gap.start) as u32 }
        }));
        if step < 0 {
            kept[start..].reverse();
        }
        seen.insert(span);
    }
    kept
}

/// A run of keys, and the run of values that they map to.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
struct Stretch {
    keys: Run,
    first: i64,
    step: i64,
}

/// A map between integers, as stretches whose keys ascend and do not overlap.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
struct Table(Vec<Stretch>);

impl Table {
    /// Adds a key that is greater than all before it.
    fn push(&mut self, key: i64, value: i64) {
        if let Some(last) = self.0.last_mut() {
            if last.keys.count == 1 {
                (last.keys.step, last.step) = (key - last.keys.first, value - last.first);
            }
            if key == last.keys.last() + last.keys.step && value == last.first + last.step * i64::from(last.keys.count)
            {
                last.keys.count += 1;
                return;
            }
        }
        self.0.push(Stretch { keys: Run { first: key, step: 1, count: 1 }, first: value, step: 1 });
    }

    fn get(&self, key: i64) -> Option<i64> {
        let after = self.0.partition_point(|stretch| stretch.keys.first <= key);
        let stretch = self.0[..after].last().filter(|stretch| key <= stretch.keys.last())?;
        let offset = key - stretch.keys.first;
        (offset % stretch.keys.step == 0).then(|| stretch.first + offset / stretch.keys.step * stretch.step)
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Sequence {
    values: Table,
    positions: Table,
    len: u32,
}

impl Sequence {
    /// The values of `runs` in order, at a cost that ignores their lengths. A value that comes again is dropped.
    /// Runs that have steps and overlap can only be [`listed`](Self::listed).
    pub(crate) fn compact(runs: &[Run]) -> Option<Self> {
        let (mut values, mut positions, mut len) = (Table::default(), Table::default(), 0);
        for run in runs.iter().filter(|run| run.count > 0) {
            let (start, count) = (i64::from(len), run.count);
            values.0.push(Stretch { keys: Run { first: start, step: 1, count }, first: run.first, step: run.step });
            let keys = Run { first: run.first.min(run.last()), step: run.step.abs(), count };
            let first = if run.step > 0 { start } else { start + i64::from(count) - 1 };
            positions.0.push(Stretch { keys, first, step: run.step.signum() });
            len += count;
        }
        positions.0.sort_by_key(|stretch| stretch.keys.first);
        if positions.0.windows(2).all(|pair| pair[0].keys.last() < pair[1].keys.first) {
            return Some(Self { values, positions, len });
        }
        if runs.iter().all(|run| run.count == 1 || run.step.abs() == 1) {
            return Self::compact(&without_repeats(runs));
        }
        None
    }

    /// `len` consecutive values.
    pub(crate) fn counted(first: i64, len: u32) -> Self {
        let table = |from, to| {
            let stretch = Stretch { keys: Run { first: from, step: 1, count: len }, first: to, step: 1 };
            Table((len > 0).then_some(stretch).into_iter().collect())
        };
        Self { values: table(0, first), positions: table(first, 0), len }
    }

    /// The values of any runs, in order and once, at a cost for each value.
    pub(crate) fn listed(runs: &[Run]) -> Self {
        let mut pairs: Vec<(i64, u32)> = runs.iter().flat_map(|run| run.values()).zip(0..).collect();
        pairs.sort();
        pairs.dedup_by_key(|pair| pair.0);
        pairs.sort_by_key(|pair| pair.1);
        let (mut values, mut positions) = (Table::default(), Table::default());
        for (pair, position) in pairs.iter_mut().zip(0..) {
            pair.1 = position;
            values.push(position.into(), pair.0);
        }
        pairs.sort();
        for (value, position) in &pairs {
            positions.push(*value, (*position).into());
        }
        Self { values, positions, len: pairs.len() as u32 }
    }

    pub(crate) fn len(&self) -> u32 {
        self.len
    }

    pub(crate) fn value(&self, position: u32) -> Option<i64> {
        self.values.get(position.into())
    }

    pub(crate) fn position(&self, value: i64) -> Option<u32> {
        self.positions.get(value).map(|position| position as u32)
    }

    /// The least and the greatest value.
    pub(crate) fn extremes(&self) -> Option<(i64, i64)> {
        Some((self.positions.0.first()?.keys.first, self.positions.0.last()?.keys.last()))
    }

    /// The first and last value, if the values are consecutive and ascend.
    pub(crate) fn as_interval(&self) -> Option<(i64, i64)> {
        match self.values.0[..] {
            [only] if only.step == 1 => Some((only.first, only.first + i64::from(self.len) - 1)),
            _ => None,
        }
    }
}
