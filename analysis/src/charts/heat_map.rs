//! Running tasks per worker over time, as colour: a row for each worker and a panel for each run.

use anyhow::Result;
use plotters::style::RGBColor;

use super::{
    canvas::{AXIS_HEIGHT, Axis, Canvas, Legend, MARGIN, Point, TITLE_HEIGHT, WIDTH, image, largest},
    colors::HEAT,
    rows::{Rows, mean_running},
};
use crate::{
    timeline::{BINS, Timelines},
    wording::{duration, number},
};

pub(super) fn draw(timelines: &Timelines) -> Result<String> {
    let (rows, runs) = (Rows::new(&timelines.workers), &timelines.runs);
    let panels: Vec<Vec<_>> = runs
        .iter()
        .map(|run| rows.of(run).map(|(offset, loads)| (offset, mean_running(&loads, run.bins))).collect())
        .collect();
    let scale = Scale::up_to(largest(panels.iter().flatten().flat_map(|(_, bins)| bins).copied()));
    let legend = Legend::new((1..=scale.classes).map(|class| (scale.name(class), scale.color(class).into())));
    let mut note =
        format!("Colour is the mean number of running tasks over {}; blank is none.", duration(timelines.bin_s()));
    if rows.workers_each > 1 {
        note += &format!(" A row is the mean of up to {} workers, neighbours by name.", rows.workers_each);
    }
    let (width, band) = (WIDTH - rows.left() - 3 * MARGIN, TITLE_HEIGHT + rows.height() + AXIS_HEIGHT);
    let time = Axis::time(timelines.span_s, 14);
    image(
        "Heat map of running tasks per worker",
        &note,
        legend.height() + runs.len() as i32 * band + MARGIN,
        |canvas| {
            legend.draw(canvas)?;
            for ((index, run), panel) in (0..).zip(runs).zip(&panels) {
                let at = (rows.left(), legend.height() + index * band + TITLE_HEIGHT);
                canvas.title(&run.title, at)?;
                rows.draw_labels(canvas, at)?;
                canvas.plot(at, (width, rows.height()), &time, &Axis::blank())?;
                for (offset, bins) in panel {
                    draw_row(canvas, (at.0, at.1 + offset), (width, rows.pitch - 1), bins, &scale)?;
                }
            }
            Ok(())
        },
    )
}

/// Neighbours of one colour become one rectangle, which keeps the file small.
fn draw_row(canvas: &Canvas, (left, top): Point, (width, height): Point, bins: &[f64], scale: &Scale) -> Result<()> {
    let x = |bin: usize| left + bin as i32 * width / BINS as i32;
    let mut first = 0;
    for alike in bins.chunk_by(|a, b| scale.class(*a) == scale.class(*b)) {
        if let class @ 1.. = scale.class(alike[0]) {
            canvas.fill([(x(first), top), (x(first + alike.len()), top + height)], scale.color(class))?;
        }
        first += alike.len();
    }
    Ok(())
}

/// Classes of a round width, numbered from 1. Class 0 is an idle worker.
struct Scale {
    step: f64,
    classes: usize,
}

impl Scale {
    fn up_to(most: f64) -> Self {
        let least = if most > 0.0 { most / HEAT.len() as f64 } else { 1.0 };
        let power = 10_f64.powf(least.log10().floor());
        let step = [1.0, 2.0, 5.0].map(|step| step * power).into_iter().find(|step| steps(least, *step) <= 1);
        let step = step.unwrap_or(10.0 * power);
        Self { step, classes: steps(most, step).clamp(1, HEAT.len()) }
    }

    fn class(&self, value: f64) -> usize {
        if value > 0.0 { steps(value, self.step).clamp(1, self.classes) } else { 0 }
    }

    fn color(&self, class: usize) -> RGBColor {
        HEAT[(class - 1) * (HEAT.len() - 1) / (self.classes - 1).max(1)]
    }

    fn name(&self, class: usize) -> String {
        format!("≤ {}", number(class as f64 * self.step))
    }
}

/// How many steps reach a value. Rounding in the bins' sums must not lift a steady load into the next class.
fn steps(value: f64, step: f64) -> usize {
    (value / step - 1e-6).ceil() as usize
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn classes_are_round_and_reach_the_busiest() {
        for (most, classes, last) in [(0.0, 1, "≤ 1"), (0.03, 6, "≤ 0.03"), (5.000_000_001, 10, "≤ 5"), (7.0, 7, "≤ 7")]
        {
            let scale = Scale::up_to(most);
            assert_eq!((scale.classes, &*scale.name(scale.classes)), (classes, last));
        }
        assert_eq!([0.0, 1e-9, 2.000_000_001, 2.1].map(|value| Scale::up_to(7.0).class(value)), [0, 1, 2, 3]);
    }
}
