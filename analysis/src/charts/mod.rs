//! The report's charts, one to a file.

mod accounts;
mod canvas;
mod colors;
mod heat_map;
mod queue;
mod rows;
mod running;
mod statistics;
mod tasks_per_worker;

use anyhow::Result;

use crate::{stats::PolicyStats, timeline::Timelines};

/// An SVG image that carries its own title, notes and legend.
pub(crate) struct Chart {
    pub(crate) file: &'static str,
    pub(crate) svg: String,
}

/// Every chart that has something to show.
pub(crate) fn draw(policies: &[PolicyStats], timelines: &Timelines) -> Result<Vec<Chart>> {
    if timelines.runs.iter().flat_map(|run| run.workers.values()).all(|load| load.started == 0) {
        return Ok(Vec::new());
    }
    let mut charts = vec![
        Chart { file: "statistics.svg", svg: statistics::draw(policies)? },
        Chart { file: "tasks-per-worker.svg", svg: tasks_per_worker::draw(timelines)? },
        Chart { file: "running-tasks.svg", svg: running::draw(timelines)? },
        Chart { file: "heat-map.svg", svg: heat_map::draw(timelines)? },
    ];
    charts.extend(queue::draw(timelines)?.map(|svg| Chart { file: "queue.svg", svg }));
    charts.extend(accounts::draw(timelines)?.map(|svg| Chart { file: "accounts.svg", svg }));
    Ok(charts)
}
