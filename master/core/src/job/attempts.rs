//! What the start and end of an attempt mean for its task.

use allot_common::{
    ids::{AttemptId, NodeId},
    layout::Positions,
    states::{Outcome, TaskState},
};

use super::JobGroup;
use crate::{
    effects::Effects,
    messages::{Change, Ended, Message, NodeMessage, only},
    record::{Attempt, Spent},
};

/// This many lost attempts fail a task: it may be what brings its workers down.
const MAX_LOSSES: u32 = 5;
/// A checkpoint holds every group, so one is written only when one in this many has been given up. Recovery gives
/// the others up again, from their attempts.
const GROUPS_PER_CHECKPOINT: usize = 16;

impl JobGroup {
    pub(super) fn on_started(&mut self, attempts: Vec<Attempt>) {
        for attempt in &attempts {
            self.mark_running(attempt);
        }
        self.step.started = attempts;
    }

    pub(super) fn mark_running(&mut self, attempt: &Attempt) {
        let AttemptId { group, position, .. } = attempt.id;
        self.shift(group, position..position + 1, self.state(attempt.id), TaskState::Running);
        self.note_own_node(group, position, attempt.node);
        self.calls.iter_mut().for_each(|calls| calls.keep(group, position));
    }

    pub(super) fn on_ended(&mut self, endings: Vec<Ended>, effects: &mut Effects) {
        for ended in &endings {
            let AttemptId { group, position, .. } = ended.attempt;
            let Some(outcome) = ended.outcome else {
                self.on_withdrawn(group, &only(position));
                continue;
            };
            for node in self.account_for(ended.attempt, ended.node, outcome, ended.may_move) {
                effects.send(Message::Node(node, NodeMessage::Blame));
            }
            ended.heir.iter().for_each(|heir| self.mark_running(&heir.attempt));
        }
        self.step.ended = endings;
    }

    pub(super) fn on_returned(&mut self, node: NodeId, group_id: u32, positions: &Positions, spent: &[Spent]) {
        spent.iter().for_each(|spent| self.spend(spent));
        self.step.changes.push(Change::Returned(node, positions.iter().map(|range| range.len() as u32).sum()));
        self.on_withdrawn(group_id, positions);
    }

    /// Has some tasks' next attempts skip a number, unless they are past it.
    pub(super) fn spend(&mut self, Spent { group, positions, number }: &Spent) {
        let heard = &mut self.groups[*group as usize].heard;
        for position in positions.clone() {
            heard.insert(position..position + 1, heard.get(&position).map_or(*number, |last| *last.max(number)));
        }
    }

    pub(super) fn on_withdrawn(&mut self, group_id: u32, positions: &Positions) {
        let mut rest = self.drop_unwanted(group_id, positions);
        let doomed: Vec<_> = rest.intersection(&self.groups[group_id as usize].doomed).collect();
        for range in doomed {
            rest.remove(range.clone());
            self.groups[group_id as usize].doomed.remove(range.clone());
            self.shift(group_id, range, TaskState::Waiting, TaskState::Cancelled);
        }
        for range in rest {
            self.requeue(group_id, range, TaskState::Waiting);
        }
    }

    /// Decides the task's fate. Returns the nodes where it had failed, if it has now succeeded on another.
    pub(super) fn account_for(
        &mut self,
        attempt: AttemptId,
        node: NodeId,
        outcome: Outcome,
        may_move: bool,
    ) -> Vec<NodeId> {
        let (group_id, from, range) = (attempt.group, self.state(attempt), attempt.position..attempt.position + 1);
        let (group, spec) = (&mut self.groups[group_id as usize], &self.plan.groups[group_id as usize].spec);
        group.heard.insert(range.clone(), attempt.number);
        let doomed = group.doomed.contains(&attempt.position);
        if doomed {
            group.doomed.remove(range.clone());
        }
        group.requeuing.remove(range.clone());
        let before = group.setbacks.get(&attempt.position).cloned();
        let mut setbacks = before.inspect(|_| group.setbacks.remove(range.clone())).unwrap_or_default();
        if outcome == Outcome::Succeeded {
            // Which member of a gang fails first says little about whose fault it was.
            let is_blameless = setbacks.nodes.contains(&node) || spec.needs.nodes.is_some();
            self.shift(group_id, range, from, TaskState::Succeeded);
            return if is_blameless { Vec::new() } else { setbacks.nodes };
        }
        setbacks.losses += u32::from(outcome == Outcome::Lost);
        if outcome == Outcome::NotStarted {
            insert_sorted(&mut setbacks.unable, node);
        }
        let can_grow = || spec.needs.mem_after(setbacks.raises + 1) > spec.needs.mem_after(setbacks.raises);
        if outcome == Outcome::OutOfMemory && can_grow() {
            setbacks.raises += 1;
        } else if outcome.is_failure() && !(outcome == Outcome::NotStarted && may_move) {
            setbacks.failures += 1;
            insert_sorted(&mut setbacks.nodes, node);
        }
        if setbacks.failures > spec.retries || setbacks.losses >= MAX_LOSSES {
            let give_up = spec.max_failures.is_some_and(|most| group.track.counts.failed + 1 >= most);
            self.shift(group_id, range, from, TaskState::Failed);
            if give_up {
                self.step.given_up.insert(group_id);
            }
        } else if doomed {
            self.shift(group_id, range, from, TaskState::Cancelled);
        } else {
            group.setbacks.insert(range.clone(), setbacks);
            self.requeue(group_id, range, from);
        }
        Vec::new()
    }

    /// Cancels the unstarted tasks of the groups that have just reached their `max_failures`.
    pub(super) fn give_up(&mut self) {
        while let Some(group_id) = self.step.given_up.pop_first() {
            let cancelled = self.cancel(
                group_id,
                &self.groups[group_id as usize].track.all(),
                &[TaskState::Blocked, TaskState::Waiting],
            );
            self.unsaved_give_ups += u32::from(cancelled > 0);
            self.step.checkpoint |= self.unsaved_give_ups as usize * GROUPS_PER_CHECKPOINT >= self.groups.len();
        }
    }

    fn state(&self, attempt: AttemptId) -> TaskState {
        let states = &self.groups[attempt.group as usize].track.states;
        *states.get(&attempt.position).expect("an attempt belongs to a task of its job")
    }
}

fn insert_sorted(nodes: &mut Vec<NodeId>, node: NodeId) {
    if let Err(at) = nodes.binary_search(&node) {
        nodes.insert(at, node);
    }
}
