//! Open jobs: adding calls, giving them to workers, and telling their client of those that have ended.

use std::{collections::VecDeque, ops::Range, time::Duration};

use allot_common::{
    calls::{EndedCall, NewCall, Results},
    failure::Failure,
    ids::JobId,
    layout::Positions,
    refuse,
    spec::{GroupSpec, JobSpec},
    states::TaskState,
    wire::{
        client::Response,
        worker::{Assignment, ToWorker},
    },
};
use allot_core::{
    record::Summary,
    root::{Command, Extension},
};
use tokio::time::{Instant, timeout_at};

use super::{Service, Sink, tasks::StateRun};
use crate::store::{calls, database::Database, load};

/// A page of results ends with the slice that takes it past either of these.
const PAGE_CALLS: usize = 4096;
const PAGE_BYTES: usize = 4 << 20;
const SLICE: u32 = 256;
/// A longer wait would hide for too long that the client has gone.
const MAX_WAIT_MS: u64 = 10_000;

impl Service {
    /// Returns once they are committed, with the warnings about the groups.
    pub(super) async fn add_calls(
        &self,
        id: JobId,
        groups: Vec<GroupSpec>,
        calls: Vec<NewCall>,
    ) -> Result<Vec<String>, Failure> {
        self.check_writable()?;
        calls.iter().try_for_each(NewCall::check)?;
        let (mut extension, mut warnings) = (Extension { groups: None, calls }, Vec::new());
        if !groups.is_empty() {
            let spec = JobSpec { account: Some(self.job(id).await?.account), groups, ..JobSpec::default() };
            let (spec, claim) = self.depot.admit(spec).await?;
            let plan;
            (plan, warnings) = self.vetted(spec).await?;
            if !plan.takes_calls() {
                refuse!("only groups of calls can be added to a job");
            }
            if let Some(claim) = claim {
                claim.commit(id, None).await?;
            }
            extension.groups = Some(plan);
        }
        self.ring.ask(Command::Extend(id, Box::new(extension))).await.map(|_| warnings)
    }

    pub(super) async fn is_closed(&self, id: JobId) -> Result<bool, Failure> {
        let saved = self.ring.store.read(move |db| load::checkpoint(db, id)).await?;
        Ok(saved.and_then(|(_, checkpoint)| checkpoint).is_some_and(|checkpoint| checkpoint.closed))
    }

    /// Reads the input and parts of the calls that some messages assign.
    pub(crate) async fn fill_calls(&self, mut messages: Vec<ToWorker>) -> Result<Vec<ToWorker>, Failure> {
        if calls_in(&mut messages).is_empty() {
            return Ok(messages);
        }
        self.ring.store.read(move |db| calls::fill(db, &mut calls_in(&mut messages)).map(|()| messages)).await
    }

    /// Sends pages as calls end, until the time is up. The client says what it has, so nothing is kept for it, and it
    /// can carry on with any master.
    pub(super) async fn results(
        &self,
        id: JobId,
        known: Vec<Vec<Range<u32>>>,
        wait_ms: u64,
        sink: &mut impl Sink,
    ) -> Result<(), Failure> {
        let known = known.into_iter().map(|ranges| ranges.into_iter().filter(|range| !range.is_empty()).collect());
        let mut known: Vec<Positions> = known.collect();
        let deadline = Instant::now() + Duration::from_millis(wait_ms.min(MAX_WAIT_MS));
        let (mut watcher, mut attend) = (self.ring.board.watch(id), Some(Command::Attend(id)));
        loop {
            // Looked at first: the states are then those of the end, if the job has ended.
            let has_ended = self.ring.board.summary(id).is_none() && self.job(id).await?.state.is_finished();
            let (plan, states) = self.states_by(id, attend.take().unwrap_or(Command::Inspect(id))).await?;
            if !plan.takes_calls() {
                refuse!("job {id} has no calls");
            }
            known.resize(states.len(), Positions::new());
            let (mut ended, mut news) = (0, VecDeque::new());
            for ((states, known), group_id) in states.iter().zip(&mut known).zip(0..) {
                for (range, state) in states.iter().filter(|(_, state)| is_final(**state)) {
                    ended += range.len() as u32;
                    news.extend(known.gaps(range).map(|tasks| (group_id, tasks, *state)));
                    known.insert(range.clone());
                }
            }
            while !news.is_empty() {
                let calls;
                (calls, news) = self.ring.store.read(move |db| Ok((page(db, id, &mut news)?, news))).await?;
                sink.push(Response::Results(Results { calls, complete: false })).await?;
            }
            sink.flush().await?;
            let has_moved = |summary: &Option<Summary>| {
                summary.is_some_and(|it| it.state.is_finished() || it.counts.total() - it.counts.unfinished() > ended)
            };
            let is_over = has_ended || Instant::now() >= deadline;
            if is_over || timeout_at(deadline, watcher.changes.wait_for(has_moved)).await.is_err() {
                return sink.push(Response::Results(Results { calls: Vec::new(), complete: has_ended })).await;
            }
        }
    }
}

fn is_final(state: TaskState) -> bool {
    !matches!(state, TaskState::Blocked | TaskState::Waiting | TaskState::Running)
}

/// Takes a page's worth from the front of some calls that have ended.
fn page(db: &mut dyn Database, id: JobId, news: &mut VecDeque<StateRun>) -> anyhow::Result<Vec<EndedCall>> {
    let (mut page, mut bytes) = (Vec::new(), 0);
    while let Some((group_id, tasks, state)) = news.pop_front_if(|_| page.len() < PAGE_CALLS && bytes < PAGE_BYTES) {
        let end = tasks.end.min(tasks.start + SLICE);
        if end < tasks.end {
            news.push_front((group_id, end..tasks.end, state));
        }
        let slice = calls::ended(db, id, group_id, tasks.start..end, state)?;
        bytes += slice.iter().flat_map(|call| &call.value).map(|value| value.inline().len()).sum::<usize>();
        page.extend(slice);
    }
    Ok(page)
}

fn calls_in(messages: &mut [ToWorker]) -> Vec<&mut Assignment> {
    let tasks = messages.iter_mut().flat_map(|message| match message {
        ToWorker::Start(tasks) | ToWorker::Queue(tasks) => &mut tasks[..],
        _ => &mut [],
    });
    tasks.filter(|task| task.launch.runner).collect()
}
