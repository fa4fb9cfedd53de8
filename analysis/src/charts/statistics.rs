//! The statistics as bars: a row of panels for each measure, and in each panel a bar for each policy.

use anyhow::Result;

use super::{
    canvas::{AXIS_HEIGHT, Axis, Canvas, MARGIN, TITLE_HEIGHT, WIDTH, image, largest},
    colors,
};
use crate::{
    stats::{PolicyStats, Summary},
    wording::{TimeUnit, duration},
};

const LEFT: i32 = 104;
const GAP: i32 = 24;
const PANEL_WIDTH: i32 = (WIDTH - MARGIN - LEFT) / 3 - GAP;
const PITCH: i32 = 24;
/// Leaves room for the number beyond the longest bar.
const HEADROOM: f64 = 1.3;

pub(super) fn draw(policies: &[PolicyStats]) -> Result<String> {
    let band = TITLE_HEIGHT + policies.len() as i32 * PITCH + AXIS_HEIGHT;
    let note = "Shorter is better. The three panels in a row share a scale.";
    image("Task, job and waiting time by policy", note, 3 * band + MARGIN, |canvas| {
        (0..3).try_for_each(|measure| draw_measure(canvas, policies, measure, measure as i32 * band + TITLE_HEIGHT))
    })
}

fn draw_measure(canvas: &Canvas, policies: &[PolicyStats], measure: usize, top: i32) -> Result<()> {
    let figures = |stats: &PolicyStats| stats.measures()[measure].figures();
    let longest_s = largest(policies.iter().flat_map(figures).flatten());
    let unit = TimeUnit::suiting(longest_s);
    let axis = Axis::up_to(longest_s * HEADROOM / unit.seconds, 7, unit.name);
    for (column, name) in Summary::FIGURES.into_iter().enumerate() {
        let left = LEFT + column as i32 * (PANEL_WIDTH + GAP);
        canvas.title(&format!("{}, {name}", PolicyStats::MEASURES[measure]), (left, top))?;
        canvas.plot((left, top), (PANEL_WIDTH, policies.len() as i32 * PITCH), &axis, &Axis::blank())?;
        for (row, stats) in (0..).zip(policies) {
            let (middle, figure) = (top + row * PITCH + PITCH / 2, figures(stats)[column]);
            let end = left + axis.pixels(figure.unwrap_or(0.0) / unit.seconds, PANEL_WIDTH);
            canvas.fill([(left, middle - 8), (end, middle + 8)], colors::of_policy(stats.policy))?;
            canvas.text(&figure.map_or("nothing to measure".into(), duration), (end + 5, middle))?;
            if column == 0 {
                canvas.label(stats.policy.name(), (left, middle))?;
            }
        }
    }
    Ok(())
}
