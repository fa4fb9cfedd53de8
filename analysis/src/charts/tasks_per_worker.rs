//! How many tasks each worker was given: a panel of bars for each run.

use anyhow::Result;

use super::{
    canvas::{AXIS_HEIGHT, Axis, Canvas, MARGIN, Point, TITLE_HEIGHT, WIDTH, image, largest, text_width},
    colors,
    rows::Rows,
};
use crate::{
    timeline::{Timeline, Timelines, WorkerLoad},
    wording::number,
};

const GAP: i32 = 24;
const NARROWEST_PANEL: i32 = 220;
/// Leaves room for the number beyond the longest bar.
const HEADROOM: f64 = 1.3;

pub(super) fn draw(timelines: &Timelines) -> Result<String> {
    let (rows, runs) = (Rows::new(&timelines.workers), &timelines.runs);
    let room = WIDTH - MARGIN - rows.left();
    let narrowest = runs.iter().map(|run| text_width(&run.title) + GAP).fold(NARROWEST_PANEL, i32::max);
    let across = (room / (narrowest + GAP)).clamp(1, runs.len() as i32);
    let (width, band) = (room / across - GAP, TITLE_HEIGHT + rows.height() + AXIS_HEIGHT);
    let most = largest(runs.iter().flat_map(|run| run.workers.values()).map(|load| load.started as f64));
    let axis = Axis::counting(most * HEADROOM, (width / 45).min(11) as usize, "tasks per worker");
    let mut note = "Attempts started on each worker, however they ended.".to_string();
    if rows.workers_each > 1 {
        note += &format!(" A bar is the mean of up to {} workers, neighbours by name;", rows.workers_each);
        note += " its line spans their fewest to their most.";
    }
    let bands = runs.len().div_ceil(across as usize) as i32;
    image("Tasks per worker", &note, bands * band + MARGIN, |canvas| {
        for (index, run) in (0..).zip(runs) {
            let at = (rows.left() + index % across * (width + GAP), index / across * band + TITLE_HEIGHT);
            if index % across == 0 {
                rows.draw_labels(canvas, at)?;
            }
            draw_run(canvas, at, width, &axis, &rows, run)?;
        }
        Ok(())
    })
}

fn draw_run(canvas: &Canvas, at: Point, width: i32, axis: &Axis, rows: &Rows, run: &Timeline) -> Result<()> {
    canvas.title(&run.title, at)?;
    canvas.plot(at, (width, rows.height()), axis, &Axis::blank())?;
    for (offset, loads) in rows.of(run) {
        let (middle, tasks) = (at.1 + offset + rows.pitch / 2, mean_started(&loads));
        let (end, half) = (at.0 + axis.pixels(tasks, width), rows.pitch / 3);
        canvas.fill([(at.0, middle - half), (end, middle + half)], colors::of_policy(run.policy))?;
        let ends = || loads.iter().map(|load| at.0 + axis.pixels(load.started as f64, width));
        let (fewest, most) = (ends().fold(end, i32::min), ends().fold(end, i32::max));
        let mut caption = number(tasks);
        if fewest < most {
            caption.insert_str(0, "mean ");
            canvas.fill([(fewest, middle - 1), (most, middle + 1)], colors::INK)?;
        }
        canvas.text(&caption, (most + 5, middle))?;
    }
    Ok(())
}

fn mean_started(loads: &[&WorkerLoad]) -> f64 {
    loads.iter().map(|load| load.started).sum::<u64>() as f64 / loads.len() as f64
}
