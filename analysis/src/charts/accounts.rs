//! Each account's share of the cores in use, and its balance, over time: a row for each account.

use std::collections::BTreeMap;

use allot_common::text::natural_key;
use anyhow::Result;

use super::{
    canvas::{
        AXIS_HEIGHT, AXIS_WIDTH, Axis, Canvas, Legend, MARGIN, TITLE_HEIGHT, WIDTH, image, largest, line, over_time,
    },
    colors::of_run,
};
use crate::{
    timeline::{AccountUse, BINS, Timeline, Timelines},
    wording::{TimeUnit, duration, label_among},
};

const MOST_ACCOUNTS: usize = 24;
const PLOT_HEIGHT: i32 = 96;
const BAND: i32 = TITLE_HEIGHT + PLOT_HEIGHT + 16;

/// Draws nothing for a lone account without quota.
pub(super) fn draw(timelines: &Timelines) -> Result<Option<String>> {
    let runs = &timelines.runs;
    let quota = runs.iter().flat_map(|run| run.accounts.values()).any(|used| !used.balance.is_empty());
    let mut names = busiest_first(runs);
    if names.len() < 2 && !quota {
        return Ok(None);
    }
    let mut note = format!(
        "Each row has its own scale. Shares are means over {}; gaps are idle time.",
        duration(timelines.bin_s())
    );
    if quota {
        note += " Balances sum all levels.";
    }
    if names.len() > MOST_ACCOUNTS {
        note += &format!(" Only the busiest {MOST_ACCOUNTS} of {} accounts are shown.", names.len());
        names.truncate(MOST_ACCOUNTS);
    }
    names.sort_by_cached_key(|name| natural_key(name));
    let legend =
        Legend::new(runs.iter().enumerate().map(|(index, run)| (run.title.clone(), of_run(runs, index).into())));
    let totals: Vec<_> = runs.iter().map(cores_in_use).collect();
    let title = if quota { "Share and balance of each account" } else { "Share of each account" };
    let height = legend.height() + names.len() as i32 * BAND + AXIS_HEIGHT;
    let svg = image(title, &note, height, |canvas| {
        legend.draw(canvas)?;
        for (index, name) in names.iter().enumerate() {
            let mut time = Axis::time(timelines.span_s, 9);
            if index + 1 < names.len() {
                time.title.clear();
            }
            let top = legend.height() + index as i32 * BAND + TITLE_HEIGHT;
            let width = WIDTH / if quota { 2 } else { 1 } - AXIS_WIDTH - 4 * MARGIN;
            let row = Row { canvas, timelines, name, label: label_among(name, &names), time, top, width };
            row.draw_share(&totals)?;
            if quota {
                row.draw_balance()?;
            }
        }
        Ok(())
    });
    svg.map(Some)
}

fn busiest_first(runs: &[Timeline]) -> Vec<&str> {
    let mut cores = BTreeMap::<&str, f64>::new();
    for (name, used) in runs.iter().flat_map(|run| &run.accounts) {
        *cores.entry(name).or_default() += used.cores.iter().sum::<f64>();
    }
    let mut names: Vec<_> = cores.keys().copied().collect();
    names.sort_by(|a, b| cores[b].total_cmp(&cores[a]));
    names
}

fn cores_in_use(run: &Timeline) -> Vec<f64> {
    (0..run.bins).map(|bin| run.accounts.values().filter_map(|used| used.cores.get(bin)).sum()).collect()
}

/// Percent of the cores in use in each bin; NaN where none were.
fn shares(used: &AccountUse, totals: &[f64]) -> Vec<f64> {
    totals.iter().enumerate().map(|(bin, total)| 100.0 * used.cores.get(bin).unwrap_or(&0.0) / total).collect()
}

struct Row<'a, 'b> {
    canvas: &'a Canvas<'b>,
    timelines: &'a Timelines,
    name: &'a str,
    label: String,
    time: Axis,
    top: i32,
    width: i32,
}

impl Row<'_, '_> {
    /// The account's part in each run that knows it, with the run's index.
    fn uses(&self) -> impl Iterator<Item = (usize, &AccountUse)> {
        self.timelines.runs.iter().enumerate().filter_map(|(index, run)| Some((index, run.accounts.get(self.name)?)))
    }

    fn draw_share(&self, totals: &[Vec<f64>]) -> Result<()> {
        let at = (MARGIN + AXIS_WIDTH, self.top);
        self.canvas.title(&format!("{}: share of the cores in use", self.label), at)?;
        let shares: Vec<_> = self.uses().map(|(index, used)| (index, shares(used, &totals[index]))).collect();
        let most = largest(shares.iter().flat_map(|(_, shares)| shares).copied());
        let percent =
            Axis::up_to([10.0, 20.0, 40.0].into_iter().find(|top| most <= *top).unwrap_or(100.0), 3, "percent");
        let mut plot = self.canvas.plot(at, (self.width, PLOT_HEIGHT), &self.time, &percent)?;
        for (index, shares) in shares {
            let points: Vec<_> = over_time(&shares, self.time.range.end / BINS as f64).collect();
            for stretch in points.split(|(_, share)| share.is_nan()).filter(|stretch| !stretch.is_empty()) {
                line(&mut plot, stretch.iter().copied(), of_run(&self.timelines.runs, index))?;
            }
        }
        Ok(())
    }

    fn draw_balance(&self) -> Result<()> {
        let at = (WIDTH / 2 + MARGIN + AXIS_WIDTH, self.top);
        let balances = || self.uses().flat_map(|(_, used)| &used.balance).map(|(_, core_s)| *core_s);
        if balances().next().is_none() {
            return self.canvas.title(&format!("{}: no balance recorded", self.label), at);
        }
        self.canvas.title(&format!("{}: balance", self.label), at)?;
        let (debt, most) = (largest(balances().map(|core_s| -core_s)), largest(balances()).max(1.0));
        let (unit, time_unit) = (TimeUnit::suiting(most.max(debt)), TimeUnit::suiting(self.timelines.span_s));
        let range = -debt / unit.seconds..most * 1.05 / unit.seconds;
        let axis = Axis { range, ticks: 5, title: format!("core-{}", unit.name) };
        let mut plot = self.canvas.plot(at, (self.width, PLOT_HEIGHT), &self.time, &axis)?;
        self.uses().try_for_each(|(index, used)| {
            let points = used.balance.iter().map(|(at_s, core_s)| (at_s / time_unit.seconds, core_s / unit.seconds));
            line(&mut plot, points, of_run(&self.timelines.runs, index))
        })
    }
}

#[cfg(test)]
mod tests {
    use allot_common::{config::PolicyName::Pack, units::Milli};

    use super::*;
    use crate::{runs, scenario::Scenario};

    #[test]
    fn a_share_weighs_cores_and_is_undefined_on_an_idle_cluster() {
        let mut past = Scenario::on(["n"]);
        past.job(Pack, 0, None).account = "big".into();
        past.attempt(0, 0..10).cpus = Milli::whole(3);
        past.job(Pack, 0, None);
        past.attempt(0, 0..10);
        past.attempt(0, 20..1600);
        let run = &Timelines::new(&runs::split(&[past.named("x")])).runs[0];
        let shares = shares(&run.accounts["big"], &cores_in_use(run));
        assert_eq!((shares[0], shares[1].is_nan(), shares[2]), (75.0, true, 0.0));
    }
}
