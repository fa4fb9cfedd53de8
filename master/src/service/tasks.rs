//! Listing a job's tasks: their states from the job or its checkpoint, and their attempts from the store.

use std::{collections::HashMap, ops::Range, sync::Arc};

use allot_common::{
    failure::Failure,
    ids::{AttemptId, JobId},
    layout::Positions,
    plan::Plan,
    spec::TaskSet,
    states::{Outcome, Phase, TaskState},
    view::{AttemptView, TaskView, cpu_seconds},
    wire::client::{Response, TaskFilter},
};
use allot_core::{
    effects::Answer,
    root::{Command, no_such_job},
};
use rangemap::RangeMap;

use super::{Service, Sink, destinations::with_files};
use crate::{
    board::Board,
    store::{calls, database::Database, listings, load},
};

const PAGE: u32 = 1000;

/// The state of each task, by group.
pub(super) type States = Vec<RangeMap<u32, TaskState>>;

/// Tasks of one group, by its id, that are in the same state.
pub(super) type StateRun = (u32, Range<u32>, TaskState);

impl Service {
    /// A job's plan and task states. The store has caught up with those by the time this returns.
    pub(super) async fn states(&self, id: JobId) -> Result<(Arc<Plan>, States), Failure> {
        self.states_by(id, Command::Inspect(id)).await
    }

    pub(super) async fn states_by(&self, id: JobId, command: Command) -> Result<(Arc<Plan>, States), Failure> {
        let answer = self.ring.ask(command).await?;
        self.ring.caught_up().await;
        if let Answer::States(plan, states) = answer {
            return Ok((plan, states));
        }
        let read = move |db: &mut dyn Database| Ok(load::plan(db, id)?.zip(load::checkpoint(db, id)?));
        let (plan, (_, checkpoint)) =
            self.ring.store.read(move |db| db.transaction(read)).await?.ok_or_else(|| no_such_job(id))?;
        let mut saved = checkpoint.into_iter().flat_map(|checkpoint| checkpoint.groups);
        let states = plan.groups.iter().map(|group| {
            // Tasks that have not ended were retried a moment ago.
            let all = Some((0..group.layout.count(), TaskState::Waiting)).filter(|(all, _)| !all.is_empty());
            let ended = saved.next().into_iter().flat_map(|saved| saved.ended);
            all.into_iter().chain(ended.map(|(start, end, state)| (start..end, state))).collect()
        });
        let states = states.collect();
        Ok((plan, states))
    }

    pub(super) async fn list_tasks(&self, id: JobId, filter: TaskFilter, sink: &mut impl Sink) -> Result<(), Failure> {
        let (plan, states) = self.states(id).await?;
        let selected = plan.select(&filter.selection)?;
        let (mut skip, mut left) = (filter.offset, filter.limit.unwrap_or(u32::MAX));
        let (mut page, mut room) = (Vec::new(), PAGE);
        let wanted: Vec<StateRun> = stretches(&selected, &states)
            .filter(|(_, _, state)| filter.states.is_empty() || filter.states.contains(state))
            .collect();
        for (group_id, mut range, state) in wanted {
            let skipped = skip.min(range.len() as u32);
            (range.start, skip) = (range.start + skipped, skip - skipped);
            while !range.is_empty() && left > 0 {
                let taken = (range.len() as u32).min(left).min(room);
                page.push((group_id, range.start..range.start + taken, state));
                (range.start, left, room) = (range.start + taken, left - taken, room - taken);
                if room == 0 {
                    sink.push(self.page(id, &plan, std::mem::take(&mut page), &filter).await?).await?;
                    room = PAGE;
                }
            }
        }
        sink.push(self.page(id, &plan, page, &filter).await?).await
    }

    async fn page(
        &self,
        id: JobId,
        plan: &Arc<Plan>,
        stretches: Vec<StateRun>,
        filter: &TaskFilter,
    ) -> Result<Response, Failure> {
        let (plan, ring) = (plan.clone(), self.ring.clone());
        let unknown = filter.predates_requeues.then_some(Outcome::Requeued);
        let read = move |db: &mut dyn Database| {
            let (mut tasks, mut names) = (Vec::new(), HashMap::new());
            for (group_id, range, state) in stretches {
                let group = &plan.groups[group_id as usize];
                let mut attempts =
                    listings::attempts(db, id, group_id, range.clone(), group.spec.needs.nodes.is_some(), &mut names)?
                        .into_iter()
                        .peekable();
                let functions =
                    if plan.takes_calls() { calls::names(db, id, group_id, range.clone())? } else { Vec::new() };
                let mut functions = functions.into_iter().map(|name| [("function".into(), name)].into());
                tasks.extend(range.map(|position| {
                    TaskView {
                        group: group.spec.name.clone(),
                        index: group.layout.index(position),
                        state,
                        line: if let TaskSet::Lines(lines) = &group.spec.tasks {
                            lines.get(position).map(String::from)
                        } else {
                            None
                        },
                        values: functions
                            .next()
                            .or_else(|| Some(group.spec.tasks.values(position)).filter(|values| !values.is_empty())),
                        frames: matches!(group.spec.tasks, TaskSet::Frames { .. })
                            .then(|| group.layout.frames_text(position)),
                        attempts: std::iter::from_fn(|| attempts.next_if(|(task, _)| *task == position))
                            .map(|(_, mut view)| {
                                view.outcome =
                                    view.outcome.map(|it| if Some(it) == unknown { Outcome::Preempted } else { it });
                                let attempt = AttemptId { job: id, group: group_id, position, number: view.number };
                                with_files(group, attempt, as_it_stands(&ring.board, attempt, view))
                            })
                            .collect(),
                    }
                }));
            }
            Ok(Response::Tasks(tasks))
        };
        self.ring.store.read(|db| db.transaction(read)).await
    }
}

/// Adds what its worker last said of an attempt that has not ended.
fn as_it_stands(board: &Board, id: AttemptId, view: AttemptView) -> AttemptView {
    if view.outcome.is_some() {
        return view;
    }
    let (phase, used) = board.readings.lock().get(&id).map_or((Phase::Queued, None), |it| (it.phase, it.used));
    let (peak_mem, cpu_seconds) = used.map(|used| (used.peak_mem, cpu_seconds(used.cpu_us))).unzip();
    AttemptView { phase: Some(phase), peak_mem, cpu_seconds, ..view }
}

/// The selected tasks, in running order.
pub(super) fn stretches<'a>(
    selected: &'a [(u32, Positions)],
    states: &'a States,
) -> impl Iterator<Item = StateRun> + 'a {
    let ranges = selected.iter().flat_map(|(group_id, positions)| positions.iter().map(|range| (*group_id, range)));
    ranges.flat_map(|(group_id, range)| {
        let found = states[group_id as usize].overlapping(range);
        found.map(move |(found, state)| (group_id, found.start.max(range.start)..found.end.min(range.end), *state))
    })
}
