//! The tasks that are queued on a node: sending them, learning which have started, and taking the rest back.
//!
//! A successor is this node's until its worker has said which of the two it is, or until that worker's tasks are
//! surely dead. In the last case it may have started unheard, so its number is spent.

use std::{ops::Range, sync::Arc};

use allot_common::{
    ids::{AttemptId, JobId},
    layout::Positions,
    plan::Group,
    states::Outcome,
    wire::worker::{Ending, Heir, Reading, ToWorker},
};
use rangemap::RangeMap;

use super::{Node, attempts::STARTS_PER_FRAME, succession::Succession};
use crate::{
    effects::Effects,
    messages::{Dispatch, Ended, JobMessage, Message},
    record::{Attempt, Prospect, Record, Spent, Successors},
};

/// Successors of which none has started for this long are behind tasks that turned out long.
const PATIENCE_MS: u64 = 1000;

impl Node {
    /// Takes up successors from before a restart.
    pub(crate) fn restore_successors(
        &mut self,
        Successors { job, group: group_id, tasks }: Successors,
        group: Arc<Group>,
    ) {
        let succession = Succession { tasks: tasks.into_iter().collect(), ..Succession::new(job, group_id, group) };
        self.succession = Some(Box::new(succession));
    }

    pub(super) fn queue(
        &mut self,
        now_ms: u64,
        model: &Dispatch,
        tasks: Vec<(Range<u32>, Prospect)>,
        effects: &mut Effects,
    ) {
        let AttemptId { job, group: group_id, .. } = model.attempt.id;
        if self.succession.as_ref().is_some_and(|it| it.recall_ms.is_none()) || !self.suits(model) {
            let positions = tasks.into_iter().map(|(positions, _)| positions).collect();
            return effects.send(Message::Job(job, JobMessage::Returned(self.id, group_id, positions, Vec::new())));
        }
        let mut succession =
            self.succession.take().unwrap_or_else(|| Box::new(Succession::new(job, group_id, model.group.clone())));
        let ids = tasks.iter().flat_map(|(range, prospect)| range.clone().map(|at| succession.id(at, prospect)));
        let ids = Vec::from_iter(ids);
        succession.tasks.extend(tasks);
        succession.recall_ms.get_or_insert(now_ms + PATIENCE_MS);
        self.succession = Some(succession);
        self.save_successors(effects);
        for batch in ids.chunks(STARTS_PER_FRAME) {
            self.to_worker(ToWorker::Queue(batch.iter().map(|id| self.assignment(model, *id)).collect()), effects);
        }
    }

    /// Stores them as they stand. Starts alone need no such record, since their attempts are stored.
    fn save_successors(&mut self, effects: &mut Effects) {
        self.succession.take_if(|it| it.tasks.is_empty());
        let successors = self.succession.as_ref().map(|it| {
            let tasks = it.tasks.iter().map(|(positions, prospect)| (positions.clone(), *prospect)).collect();
            Box::new(Successors { job: it.job, group: it.group_id, tasks })
        });
        effects.record(Record::Successors(self.id, successors));
    }

    pub(super) fn recall_ms(&self) -> Option<u64> {
        self.succession.as_ref()?.recall_ms
    }

    /// Asks the worker for them, unless that has been done.
    pub(super) fn recall(&mut self, effects: &mut Effects) {
        if self.succession.as_mut().and_then(|it| it.recall_ms.take()).is_some() {
            self.to_worker(ToWorker::Recall, effects);
        }
    }

    /// Cancels some tasks of a group, which the placer took for successors though they may have started.
    pub(super) fn doom(&mut self, job: JobId, group_id: u32, positions: &Positions, effects: &mut Effects) {
        let is_named = |id: &AttemptId| (id.job, id.group) == (job, group_id) && positions.contains(&id.position);
        let mut started = Vec::from_iter(self.attempts.keys().copied().filter(is_named));
        started.sort_unstable();
        started.into_iter().for_each(|attempt| self.stop(attempt, Outcome::Cancelled, effects));
        if let Some(it) = self.succession.as_mut().filter(|it| (it.job, it.group_id) == (job, group_id)) {
            it.doomed.extend(it.tasks.iter().flat_map(|(range, _)| positions.overlapping(range)).cloned());
        }
    }

    pub(super) fn successors(&self) -> impl Iterator<Item = AttemptId> {
        self.succession.iter().flat_map(|it| it.ids())
    }

    pub(super) fn doomed_successors(&self) -> impl Iterator<Item = AttemptId> {
        self.succession.iter().flat_map(|it| it.ids().filter(|id| it.doomed.contains(&id.position)))
    }

    pub(super) fn is_successor(&self, id: AttemptId) -> bool {
        self.succession.as_ref().is_some_and(|it| it.find(id).is_some())
    }

    /// Keeps a reading if it is a successor's.
    pub(super) fn keep_early(&mut self, reading: Reading) {
        if let Some(it) = self.succession.as_mut().filter(|it| it.find(reading.attempt).is_some()) {
            it.early.insert(reading.attempt, reading);
        }
    }

    /// Gives those of these that are successors back to their job.
    pub(super) fn give_back(&mut self, ids: Vec<AttemptId>, may_have_started: bool, effects: &mut Effects) {
        let Some(it) = &mut self.succession else { return };
        let ids = ids.into_iter().filter(|id| it.find(*id).is_some());
        let numbers: RangeMap<u32, u32> = ids.map(|id| (id.position..id.position + 1, id.number)).collect();
        if numbers.is_empty() {
            return;
        }
        let (job, group, positions) =
            (it.job, it.group_id, Positions::from_iter(numbers.iter().map(|(range, _)| range.clone())));
        positions.iter().for_each(|range| it.tasks.remove(range.clone()));
        let spent = numbers.into_iter().filter(|_| may_have_started);
        let spent = Vec::from_iter(spent.map(|(positions, number)| Spent { group, positions, number }));
        spent.iter().for_each(|spent| effects.record(Record::Spent(job, spent.clone())));
        self.save_successors(effects);
        effects.send(Message::Job(job, JobMessage::Returned(self.id, group, positions, spent)));
    }

    /// Ends an attempt, and hands its booking to its heir.
    pub(super) fn relieve(
        &mut self,
        now_ms: u64,
        attempt: AttemptId,
        ending: Ending,
        heir: Heir,
        effects: &mut Effects,
    ) -> Option<Ended> {
        let prospect = self.succession.as_ref().and_then(|it| it.find(heir.attempt));
        let Some(before) = self.attempts.get(&attempt).map(|held| held.dispatch.clone()) else {
            // Its predecessor was written off, so it has no booking. It is given back once it has ended.
            prospect.inspect(|_| self.to_worker(ToWorker::Stop(heir.attempt, Outcome::Lost), effects));
            return None;
        };
        let ended = self.end(now_ms, attempt, ending, effects)?;
        let (Some(it), Some(Prospect { level, may_move, ready_ms, queued_ms, .. })) = (&mut self.succession, prospect)
        else {
            return Some(ended);
        };
        let (id, began_ms) = (heir.attempt, before.attempt.started_ms);
        let started_ms = began_ms.saturating_add(heir.after_ms).min(now_ms).max(began_ms + ended.ran_ms).max(queued_ms);
        let attempt = Attempt { id, level, paid: 0, may_move, ready_ms, started_ms, ..before.attempt.clone() };
        effects.record(Record::Started(attempt.clone()));
        let dispatch = Arc::new(Dispatch { attempt, group: it.group.clone(), account: before.account });
        it.tasks.remove(id.position..id.position + 1);
        it.recall_ms = it.recall_ms.and(Some(now_ms + PATIENCE_MS));
        let (is_doomed, reading, was_last) =
            (it.doomed.contains(&id.position), it.early.remove(&id), it.tasks.is_empty());
        self.hold(now_ms, dispatch.clone());
        if was_last {
            self.save_successors(effects);
        }
        if is_doomed {
            self.stop(id, Outcome::Cancelled, effects);
        }
        reading.into_iter().for_each(|reading| self.post(vec![reading], effects));
        Some(Ended { heir: Some(dispatch), ..ended })
    }
}
