//! Running tasks per worker over time: a line for each worker, or for many their mean and their spread.

use anyhow::Result;
use plotters::prelude::{Color, Polygon};

use super::{
    canvas::{
        AXIS_HEIGHT, AXIS_WIDTH, Axis, Legend, MARGIN, Plot, TITLE_HEIGHT, WIDTH, image, largest, line, over_time,
    },
    colors::{SERIES, series},
    rows::mean_running,
};
use crate::{
    timeline::{BINS, Timeline, Timelines},
    wording::duration,
};

const LEFT: i32 = MARGIN + AXIS_WIDTH;
const SIZE: (i32, i32) = (WIDTH - LEFT - 3 * MARGIN, 150);
const BAND: i32 = TITLE_HEIGHT + SIZE.1 + AXIS_HEIGHT;
/// The bands around the mean: each one's name, and the fraction of workers that it leaves out at either end.
const SPREADS: [(&str, f64); 2] = [("idlest to busiest", 0.0), ("middle half", 0.25)];
const SPREAD_OPACITY: f64 = 0.2;
/// Full workers run equally many tasks, so their lines are set apart by this fraction of the plot's height.
const NUDGE: f64 = 2.5 / SIZE.1 as f64;

pub(super) fn draw(timelines: &Timelines) -> Result<String> {
    let Timelines { workers, runs, span_s } = timelines;
    let few = workers.len() <= SERIES.len();
    let legend = if few {
        Legend::new((0..workers.len()).zip(SERIES).map(|(at, color)| (workers.label(at..at + 1), color.into())))
    } else {
        let spreads = (1..).zip(SPREADS);
        let spreads =
            spreads.map(|(layers, (name, _))| (name.into(), series(0).mix(SPREAD_OPACITY * f64::from(layers))));
        Legend::new([("mean of the workers".into(), series(0).into())].into_iter().chain(spreads))
    };
    let most = largest(runs.iter().flat_map(|run| run.workers.values()).flat_map(|load| &load.running).copied());
    let (x, mut y) = (Axis::time(*span_s, 14), Axis::counting(most * 1.05, 7, "running tasks"));
    if few {
        let room = y.range.end * NUDGE * workers.len() as f64 / 2.0;
        y.range = -room..y.range.end + room;
    }
    let mut note = format!("Each point is the mean over {}.", duration(timelines.bin_s()));
    if !few {
        note += &format!(" The {} workers are too many for a line each.", workers.len());
    } else if workers.len() > 1 {
        note += " Equal lines are drawn side by side, so that none hides another.";
    }
    image("Running tasks per worker over time", &note, legend.height() + runs.len() as i32 * BAND + MARGIN, |canvas| {
        legend.draw(canvas)?;
        for (index, run) in (0..).zip(runs) {
            let at = (LEFT, legend.height() + index * BAND + TITLE_HEIGHT);
            canvas.title(&run.title, at)?;
            let draw_run = if few { draw_each } else { draw_spread };
            draw_run(&mut canvas.plot(at, SIZE, &x, &y)?, run, x.range.end / BINS as f64)?;
        }
        Ok(())
    })
}

fn draw_each(plot: &mut Plot, run: &Timeline, bin_width: f64) -> Result<()> {
    let middle = (run.workers.len() as f64 - 1.0) / 2.0;
    run.workers.iter().enumerate().try_for_each(|(rank, (index, load))| {
        let nudge = (middle - rank as f64) * NUDGE * plot.y_range().end;
        line(plot, over_time(&load.running, bin_width).map(|(x, y)| (x, y + nudge)), series(*index))
    })
}

fn draw_spread(plot: &mut Plot, run: &Timeline, bin_width: f64) -> Result<()> {
    let loads: Vec<_> = run.workers.values().collect();
    let Some(last) = loads.len().checked_sub(1) else { return Ok(()) };
    for (_, left_out) in SPREADS {
        let skipped = (last as f64 * left_out).round() as usize;
        let ranked = |rank: usize| -> Vec<f64> {
            let at = |bin: usize| loads.iter().map(|load| load.running[bin]).collect::<Vec<_>>();
            (0..run.bins).map(|bin| *at(bin).select_nth_unstable_by(rank, f64::total_cmp).1).collect()
        };
        let (low, high) = (ranked(skipped), ranked(last - skipped));
        let outline: Vec<_> = over_time(&low, bin_width).chain(over_time(&high, bin_width).rev()).collect();
        plot.draw_series([Polygon::new(outline, series(0).mix(SPREAD_OPACITY))])?;
    }
    line(plot, over_time(&mean_running(&loads, run.bins), bin_width), series(0))
}
