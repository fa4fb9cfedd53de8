//! A group's task states in a bounded number of cells, however many tasks it has.

use std::collections::BTreeSet;

use allot_common::{
    failure::Failure,
    ids::JobId,
    plan::Selection,
    refuse,
    states::{Counts, Phase},
    view::{CellView, GridView},
    wire::client::{GridFilter, Response},
};

use super::Service;

const MAX_CELLS: u32 = 10_000;

impl Service {
    pub(super) async fn grid(&self, id: JobId, filter: GridFilter) -> Result<Response, Failure> {
        if !(1..=MAX_CELLS).contains(&filter.cells) {
            refuse!("cells must be from 1 to {MAX_CELLS}");
        }
        let (plan, states) = self.states(id).await?;
        let named = |name: &String| plan.groups.iter().position(|group| group.spec.name == *name);
        let group_id = filter.group.as_ref().and_then(named);
        if group_id.is_none() && filter.group.is_some() {
            // This fails, and suggests the nearest name.
            plan.select(&Selection { group: filter.group, tasks: None })?;
        }
        let (group, states) = (&plan.groups[group_id.unwrap_or(0)], &states[group_id.unwrap_or(0)]);
        let total = group.layout.count();
        let to = filter.to.map_or(total, |to| to.min(total));
        let from = filter.from.min(to);
        let size = (to - from).div_ceil(filter.cells).max(1);
        let stopping = self.stopping(id, group_id.unwrap_or(0) as u32);
        let cell = |position: u32| {
            let (end, mut tasks) = ((position + size).min(to), Counts::default());
            for (stretch, state) in states.overlapping(position..end) {
                *tasks.of_mut(*state) += stretch.end.min(end) - stretch.start.max(position);
            }
            let (first_index, last_index) = (group.layout.index(position), group.layout.index(end - 1));
            let stopping = tasks.running.min(stopping.range(position..end).count() as u32);
            CellView { position, count: end - position, first_index, last_index, tasks, stopping }
        };
        let cells = (from..to).step_by(size as usize).map(cell).collect();
        Ok(Response::Grid(GridView { group: group.spec.name.clone(), total, from, to, cells }))
    }

    /// The positions of a group's tasks whose workers are stopping them.
    fn stopping(&self, job: JobId, group_id: u32) -> BTreeSet<u32> {
        let readings = self.ring.board.readings.lock();
        let found = readings.iter().filter(|(id, it)| (id.job, id.group, it.phase) == (job, group_id, Phase::Stopping));
        found.map(|(id, _)| id.position).collect()
    }
}
