//! Ready tasks over time: those that waited for a node, apart from those whose job was paused.

use anyhow::Result;

use super::{
    canvas::{AXIS_HEIGHT, AXIS_WIDTH, Axis, Legend, MARGIN, TITLE_HEIGHT, WIDTH, image, largest, line, over_time},
    colors::series,
};
use crate::timeline::{BINS, Timelines};

const LEFT: i32 = MARGIN + AXIS_WIDTH;
const SIZE: (i32, i32) = (WIDTH - LEFT - 3 * MARGIN, 120);
const BAND: i32 = TITLE_HEIGHT + SIZE.1 + AXIS_HEIGHT;

/// Nothing, if no task was held by a pause.
pub(super) fn draw(Timelines { runs, span_s, .. }: &Timelines) -> Result<Option<String>> {
    let most_paused = largest(runs.iter().flat_map(|run| &run.queue.paused).copied());
    if runs.iter().flat_map(|run| &run.queue.paused).all(|tasks| *tasks == 0.0) {
        return Ok(None);
    }
    let most = largest(runs.iter().flat_map(|run| &run.queue.waiting).copied()).max(most_paused);
    let (x, y) = (Axis::time(*span_s, 14), Axis::counting(most * 1.05, 5, "ready tasks"));
    let legend = Legend::new([("waiting for a node".into(), series(0).into()), ("paused".into(), series(1).into())]);
    let (note, height) = ("Only tasks that have since started count.", legend.height() + runs.len() as i32 * BAND);
    let svg = image("Ready tasks over time", note, height + MARGIN, |canvas| {
        legend.draw(canvas)?;
        for (index, run) in (0..).zip(runs) {
            let at = (LEFT, legend.height() + index * BAND + TITLE_HEIGHT);
            canvas.title(&run.title, at)?;
            let mut plot = canvas.plot(at, SIZE, &x, &y)?;
            for (color, tasks) in [&run.queue.waiting, &run.queue.paused].into_iter().enumerate() {
                line(&mut plot, over_time(tasks, x.range.end / BINS as f64), series(color))?;
            }
        }
        Ok(())
    });
    svg.map(Some)
}
