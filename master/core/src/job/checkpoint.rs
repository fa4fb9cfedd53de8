//! Writing a job's state down, and building it again from that and its attempts.

use std::ops::Range;

use allot_common::{layout::Positions, states::TaskState};

use super::{JobGroup, Step, sweeper::Sweeper, unneeded::contingent_groups};
use crate::{
    record::{Checkpoint, GroupCheckpoint, Prospect, StoredJob, Successors},
    settings::AccountId,
    track::Verdict,
};

impl JobGroup {
    pub(super) fn checkpoint(&self) -> Checkpoint {
        let groups = self.groups.iter().map(|group| {
            let ended = group.track.states.iter().filter(|(_, state)| Verdict::of(**state) != Verdict::Pending);
            let set_back = |singly| group.setbacks.iter().filter(move |(range, _)| (range.len() == 1) == singly);
            GroupCheckpoint {
                ended: ended.map(|(range, state)| (range.start, range.end, *state)).collect(),
                heard: group.heard.iter().map(|(range, number)| (range.start, range.end, *number)).collect(),
                doomed: group.doomed.iter().map(|range| (range.start, range.end)).collect(),
                requeuing: group.requeuing.iter().map(|range| (range.start, range.end)).collect(),
                setbacks: set_back(true).map(|(range, setbacks)| (range.start, setbacks.clone())).collect(),
                setback_ranges: set_back(false).map(|(range, it)| (range.start, range.end, it.clone())).collect(),
            }
        });
        let (header, revived, finished_ms) = (self.header, self.revived, self.finished_ms);
        let sweep = self
            .sweeper
            .as_ref()
            .filter(|sweeper| sweeper.interruption.is_none())
            .map(|sweeper| Box::new(sweeper.sweep.clone()));
        Checkpoint {
            priority: header.priority,
            paused: header.paused,
            revived,
            finished_ms,
            groups: groups.collect(),
            sweep,
            unneeded: Some(self.unneeded.clone()),
            closed: self.calls.is_some() && !self.is_open(),
        }
    }

    /// The job as it stood. Tasks that have not ended and are on no node are blocked until it begins. The stored
    /// successors lose those that have started.
    pub(crate) fn restore(stored: &mut StoredJob, account: AccountId) -> Self {
        let mut job = Self::new(stored.id, account, stored.plan.clone(), stored.submitted_ms);
        std::mem::take(&mut stored.links).into_iter().for_each(|(call, parents)| job.link(call, parents));
        if let Some(checkpoint) = &stored.checkpoint {
            job.adopt(checkpoint);
        }
        for (attempt, node, outcome, may_move) in &stored.ended {
            let group = &mut job.groups[attempt.group as usize];
            group.track.note_node(attempt.position, *node);
            if group.heard.get(&attempt.position).is_none_or(|heard| *heard < attempt.number) {
                job.account_for(*attempt, *node, *outcome, *may_move);
            }
        }
        for attempt in &stored.open {
            job.mark_running(attempt);
        }
        stored.spent.iter().for_each(|spent| job.spend(spent));
        for (_, Successors { group, tasks, .. }) in &mut stored.successors {
            *tasks = tasks
                .iter()
                .flat_map(|(positions, prospect)| {
                    let prospect = Prospect { ready_ms: stored.submitted_ms, ..*prospect };
                    job.await_successors(*group, positions.clone(), prospect.number).map(move |range| (range, prospect))
                })
                .collect();
        }
        job.step = Step { given_up: job.step.given_up, ..Step::default() };
        // Cancels that were under way are made again: the placer knows nothing of them.
        for group_id in 0..job.groups.len() as u32 {
            let doomed = std::mem::take(&mut job.groups[group_id as usize].doomed);
            job.step.checkpoint |=
                job.cancel(group_id, &doomed, &[TaskState::Blocked, TaskState::Waiting, TaskState::Running]) > 0;
        }
        job.published = job.overall();
        job
    }

    /// Has those of some successors wait that have had no attempt of this number, and gives them.
    fn await_successors(
        &mut self,
        group_id: u32,
        positions: Range<u32>,
        number: u32,
    ) -> impl Iterator<Item = Range<u32>> + use<> {
        let group = &self.groups[group_id as usize];
        let is_unstarted = |position: &u32| {
            group.track.states.get(position) == Some(&TaskState::Blocked)
                && group.heard.get(position).is_none_or(|heard| *heard < number)
        };
        let unstarted: Positions = positions.filter(is_unstarted).map(|position| position..position + 1).collect();
        unstarted.iter().for_each(|range| self.shift(group_id, range.clone(), TaskState::Blocked, TaskState::Waiting));
        unstarted.into_iter()
    }

    fn adopt(&mut self, checkpoint: &Checkpoint) {
        (self.header.priority, self.header.paused) = (checkpoint.priority, checkpoint.paused);
        (self.revived, self.finished_ms) = (checkpoint.revived, checkpoint.finished_ms);
        self.calls.iter_mut().for_each(|calls| calls.is_closed = checkpoint.closed);
        self.unneeded = checkpoint.unneeded.clone().unwrap_or_else(|| contingent_groups(&self.plan));
        let sweep = checkpoint.sweep.as_deref().filter(|_| checkpoint.finished_ms.is_none());
        self.sweeper = sweep.and_then(|sweep| Sweeper::new(&self.plan, sweep.clone(), None).ok()).map(Box::new);
        for (saved, group_id) in checkpoint.groups.iter().zip(0..) {
            for (start, end, state) in &saved.ended {
                self.shift(group_id, *start..*end, TaskState::Blocked, *state);
            }
            let group = &mut self.groups[group_id as usize];
            group.heard = saved.heard.iter().map(|(start, end, number)| (*start..*end, *number)).collect();
            group.doomed = saved.doomed.iter().map(|(start, end)| *start..*end).collect();
            group.requeuing = saved.requeuing.iter().map(|(start, end)| *start..*end).collect();
            let singly = saved.setbacks.iter().map(|(position, setbacks)| (*position..position + 1, setbacks.clone()));
            let ranges = saved.setback_ranges.iter().map(|(start, end, setbacks)| (*start..*end, setbacks.clone()));
            group.setbacks = singly.chain(ranges).collect();
        }
    }
}
