//! How a group's tasks are numbered: positions inside Allot, indices and frames for people.

use std::ops::Range;

use rangemap::RangeSet;

use crate::{
    failure::Failure,
    limits::{MAX_CHUNK, MAX_SELECTION_BYTES},
    ranges::{Allowance, parse_array, parse_frames},
    refuse,
    sequence::{Sequence, common_divisor},
    spec::TaskSet,
};

/// A set of task positions within one group.
pub type Positions = RangeSet<u32>;

/// An outline of some frames: all lie within a span, at multiples of a step from its start.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Reach {
    /// The least and the greatest frame.
    pub span: (i64, i64),
    /// 0 for a single frame.
    pub step: u64,
}

impl Reach {
    /// Every frame.
    pub const ALL: Self = Self { span: (i64::MIN, i64::MAX), step: 1 };

    /// An outline of both.
    pub fn join(self, other: Self) -> Self {
        let step = [other.step, self.span.0.abs_diff(other.span.0)].into_iter().fold(self.step, common_divisor);
        Self { span: (self.span.0.min(other.span.0), self.span.1.max(other.span.1)), step }
    }
}

/// Maps between a task's position (0, 1, 2... in running order) and the frames that it covers.
/// A task's index is its first frame; without chunks, that is its only one.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Layout {
    frames: Sequence,
    chunk: u32,
}

impl Layout {
    /// The layout of a task set, or what is wrong with its range.
    pub fn new(tasks: &TaskSet) -> Result<Self, Failure> {
        Self::within(tasks, &mut { Allowance::NEW })
    }

    pub(crate) fn within(tasks: &TaskSet, allowance: &mut Allowance) -> Result<Self, Failure> {
        let (frames, chunk) = match tasks {
            TaskSet::Single => (Sequence::counted(0, 1), 1),
            TaskSet::Array(range) => (parse_array(range, allowance)?, 1),
            TaskSet::Frames { range, chunk } => (parse_frames(range, allowance)?, *chunk),
            TaskSet::Lines(lines) => (Sequence::counted(1, lines.count() as u32), 1),
            TaskSet::Rows(rows) => (Sequence::counted(1, rows.count()), 1),
            TaskSet::Grid(grid) => (Sequence::counted(1, grid.count()?), 1),
            TaskSet::Calls(count) => (Sequence::counted(0, *count), 1),
            TaskSet::Sleeps { ms } => (Sequence::counted(0, ms.len() as u32), 1),
        };
        if !(1..=MAX_CHUNK).contains(&chunk) {
            refuse!("chunk must be from 1 to {MAX_CHUNK}");
        }
        Ok(Self { frames, chunk })
    }

    /// How many tasks there are.
    pub fn count(&self) -> u32 {
        self.frames.len().div_ceil(self.chunk)
    }

    /// How many frames all the tasks cover.
    pub(crate) fn frame_count(&self) -> u32 {
        self.frames.len()
    }

    /// The least and the greatest frame.
    pub(crate) fn extremes(&self) -> Option<(i64, i64)> {
        self.frames.extremes()
    }

    /// An outline of all the frames, if there are any.
    pub fn reach(&self) -> Option<Reach> {
        Some(Reach { span: self.extremes()?, step: self.frames.stride() })
    }

    /// Two frames between which lie all those of some tasks: the least and the greatest, unless finding those would
    /// take long.
    pub fn span(&self, positions: Range<u32>) -> Option<(i64, i64)> {
        let frames = positions.start * self.chunk..(positions.end * self.chunk).min(self.frames.len());
        let mut values = frames.clone().filter_map(|at| self.frames.value(at));
        let first = values.next()?;
        match self.frames.as_interval() {
            Some(_) => Some((first, first + frames.len() as i64 - 1)),
            None if frames.len() > 1000 => self.extremes(),
            None => Some(values.fold((first, first), |(low, high), value| (low.min(value), high.max(value)))),
        }
    }

    /// The index that people know the task by. A call that came after this layout is known by its position.
    pub fn index(&self, position: u32) -> i64 {
        self.frames(position).next().unwrap_or(position.into())
    }

    /// The frames that a task covers, in order.
    pub fn frames(&self, position: u32) -> impl Iterator<Item = i64> {
        (position * self.chunk..(position + 1) * self.chunk).map_while(|at| self.frames.value(at))
    }

    /// The same in words: `7`, `1-10`, `1-9x2` or `1,5-7`.
    pub fn frames_text(&self, position: u32) -> String {
        let (frames, mut parts, mut at) = (Vec::from_iter(self.frames(position)), Vec::new(), 0);
        while let Some(first) = frames.get(at) {
            let step = frames.get(at + 1).map_or(0, |second| second - first);
            let steps = frames[at..].windows(2).take_while(|pair| pair[1] - pair[0] == step).count();
            let steps = if step == 1 || (step > 1 && steps > 1) { steps } else { 0 };
            parts.push(match (frames[at + steps], steps, step) {
                (_, 0, _) => first.to_string(),
                (last, _, 1) => format!("{first}-{last}"),
                (last, ..) => format!("{first}-{last}x{step}"),
            });
            at += steps + 1;
        }
        parts.join(",")
    }

    /// The position of the task that covers a frame.
    pub fn covering(&self, frame: i64) -> Option<u32> {
        self.frames.position(frame).map(|at| at / self.chunk)
    }

    /// Adds to `found` the tasks of `other` that share a frame with the tasks `positions` of this layout.
    pub fn project(&self, positions: Range<u32>, other: &Self, found: &mut Positions) {
        let frames = positions.start * self.chunk..(positions.end * self.chunk).min(self.frames.len());
        let mut add = |first: u32, last: u32| found.insert(first / other.chunk..last / other.chunk + 1);
        if frames.is_empty() {
            return;
        }
        if let (Some((base, _)), Some((low, high))) = (self.frames.as_interval(), other.frames.as_interval()) {
            let (first, last) =
                ((base + i64::from(frames.start)).max(low), (base + i64::from(frames.end) - 1).min(high));
            if first <= last {
                add((first - low) as u32, (last - low) as u32);
            }
        } else if frames.len() > 1000 && self.frames == other.frames {
            add(frames.start, frames.end - 1);
        } else if frames.len() > other.frames.len() as usize {
            // Walking the shorter side keeps a long selection cheap for each of many small groups.
            let own = |at: &u32| self.frames.position(other.frames.value(*at)?);
            (0..other.frames.len())
                .filter(|at| own(at).is_some_and(|own| frames.contains(&own)))
                .for_each(|at| add(at, at));
        } else {
            frames.filter_map(|at| other.frames.position(self.frames.value(at)?)).for_each(|at| add(at, at));
        }
    }

    /// Some tasks as `--tasks` ranges that are short enough to be taken, each with its number of tasks.
    pub fn ranges(&self, positions: impl Iterator<Item = u32>) -> Vec<(String, u32)> {
        let mut indices: Vec<i64> = positions.map(|position| self.index(position)).collect();
        indices.sort_unstable();
        let runs: Vec<&[i64]> = indices.chunk_by(|a, b| a + 1 == *b).collect();
        let write = |run: &&[i64]| match run {
            [first, .., last] => format!("{first}-{last}"),
            _ => run[0].to_string(),
        };
        let range = |runs: &[&[i64]]| {
            (Vec::from_iter(runs.iter().map(write)).join(","), runs.iter().map(|run| run.len() as u32).sum())
        };
        runs.chunks(10_000).map(range).collect()
    }

    /// The layout of a `--tasks` range, to [`project`](Self::project) onto groups. `:` is a step, as in `--array`.
    pub fn of_selection(range: &str) -> Result<Self, Failure> {
        if range.len() > MAX_SELECTION_BYTES {
            refuse!("the range of tasks is past the limit of 1 MiB");
        }
        let frames =
            parse_array(range, &mut { Allowance::NEW }).or_else(|_| parse_frames(range, &mut { Allowance::NEW }))?;
        Ok(Self { frames, chunk: 1 })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn frames(range: &str, chunk: u32) -> Layout {
        Layout::new(&TaskSet::Frames { range: range.into(), chunk }).unwrap()
    }

    #[test]
    fn chunks_are_named_by_their_first_frame() {
        let layout = frames("1-10", 4);
        let tasks: Vec<(i64, Vec<i64>)> =
            (0..layout.count()).map(|at| (layout.index(at), layout.frames(at).collect())).collect();
        assert_eq!(tasks, [(1, vec![1, 2, 3, 4]), (5, vec![5, 6, 7, 8]), (9, vec![9, 10])]);
    }

    #[test]
    fn ranges_select_exactly_the_tasks_that_they_name() {
        for layout in [frames("1-10", 4), frames("12-1", 2), frames("-5-5", 1), frames("1-90000x3", 1)] {
            let wanted = || (0..layout.count()).filter(|position| position % 7 != 1);
            let (ranges, mut found) = (layout.ranges(wanted()), Positions::new());
            for (range, count) in ranges {
                let selection = Layout::of_selection(&range).unwrap();
                assert_eq!(selection.count(), count);
                selection.project(0..count, &layout, &mut found);
            }
            assert!(found.into_iter().flatten().eq(wanted()));
        }
    }

    #[test]
    fn a_reach_has_the_longest_step_that_misses_no_frame() {
        let reach = |range| frames(range, 2).reach().unwrap();
        for (range, step) in
            [("7", 0), ("1-9", 1), ("20-2x-6", 6), ("1-9x4,13,15", 2), ("1-9y3", 1), ("1-40x8,5-40x8", 4)]
        {
            assert_eq!(reach(range).step, step, "{range}");
        }
        assert_eq!(reach("9-21x6").join(reach("0")), Reach { span: (0, 21), step: 3 });
    }

    #[test]
    fn frames_are_told_as_ranges() {
        for range in ["7", "1-10", "1-9x2", "1,5-7", "3,2,1"] {
            assert_eq!(frames(range, 10).frames_text(0), range);
        }
    }

    #[test]
    fn projection_finds_every_task_that_shares_a_frame() {
        let layouts = [
            frames("1-10", 4),
            frames("3-20", 3),
            frames("12-1", 2),
            frames("1-10:5", 1),
            frames("40-50", 1),
            frames("9,2", 1),
        ];
        for (from, to) in layouts.iter().flat_map(|from| layouts.iter().map(move |to| (from, to))) {
            for position in 0..from.count() {
                let mut found = Positions::new();
                from.project(position..position + 1, to, &mut found);
                let shares = |other: &u32| to.frames(*other).any(|frame| from.frames(position).any(|own| own == frame));
                assert!(found.into_iter().flatten().eq((0..to.count()).filter(shares)));
            }
        }
    }
}
