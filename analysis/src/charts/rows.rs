//! The rows of a chart of workers: one each, or neighbours by name together if there are too many.

use std::ops::Range;

use anyhow::Result;

use super::canvas::{AXIS_WIDTH, Canvas, MARGIN, Point, text_width};
use crate::{
    timeline::{Timeline, WorkerLoad},
    workers::Workers,
};

const MOST_SINGLE_ROWS: usize = 64;
const MOST_SHARED_ROWS: usize = 40;

pub(super) struct Rows {
    rows: Vec<(String, Range<usize>)>,
    /// How many workers share a row.
    pub(super) workers_each: usize,
    /// Pixels for one row.
    pub(super) pitch: i32,
}

impl Rows {
    pub(super) fn new(workers: &Workers) -> Self {
        let workers_each = if workers.len() <= MOST_SINGLE_ROWS { 1 } else { workers.len().div_ceil(MOST_SHARED_ROWS) };
        let shared =
            (0..workers.len()).step_by(workers_each).map(|first| first..workers.len().min(first + workers_each));
        let rows: Vec<_> = shared.map(|indexes| (workers.label(indexes.clone()), indexes)).collect();
        Self { pitch: if rows.len() <= 12 { 26 } else { 15 }, rows, workers_each }
    }

    /// Where plots begin, to the right of the labels.
    pub(super) fn left(&self) -> i32 {
        self.rows.iter().map(|(name, _)| MARGIN + 8 + text_width(name)).fold(AXIS_WIDTH, i32::max)
    }

    pub(super) fn height(&self) -> i32 {
        self.rows.len() as i32 * self.pitch
    }

    pub(super) fn draw_labels(&self, canvas: &Canvas, (x, y): Point) -> Result<()> {
        (0..)
            .zip(&self.rows)
            .try_for_each(|(row, (name, _))| canvas.label(name, (x, y + row * self.pitch + self.pitch / 2)))
    }

    /// The rows in which a run has workers: each row's pixels from the top, and those workers.
    pub(super) fn of<'a>(&self, run: &'a Timeline) -> impl Iterator<Item = (i32, Vec<&'a WorkerLoad>)> {
        let loads =
            self.rows.iter().map(|(_, indexes)| run.workers.range(indexes.clone()).map(|(_, load)| load).collect());
        (0..).map(|row| row * self.pitch).zip(loads).filter(|(_, loads): &(_, Vec<_>)| !loads.is_empty())
    }
}

/// The mean over some workers of their running tasks in each bin.
pub(super) fn mean_running(loads: &[&WorkerLoad], bins: usize) -> Vec<f64> {
    (0..bins).map(|bin| loads.iter().map(|load| load.running[bin]).sum::<f64>() / loads.len().max(1) as f64).collect()
}
