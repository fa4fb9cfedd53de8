//! Users' commands: cancel, retry, waive, pause, priority and edit.

use std::sync::Arc;

use allot_common::{
    failure::Failure,
    layout::Positions,
    plan::{Plan, Selection},
    spec::Edit,
    states::TaskState::{self, Blocked, Cancelled, Failed, Running, Skipped, Succeeded, Waiting, Waived},
    wire::client::Steer,
};

use super::JobGroup;
use crate::{
    effects::Effects,
    messages::Change,
    record::{Record, Setbacks},
};

impl JobGroup {
    /// Carries out a command, and returns how many tasks it concerned.
    pub(super) fn steer(&mut self, steer: Steer, effects: &mut Effects) -> Result<u32, Failure> {
        let finished = self.finished_ms.is_some();
        match steer {
            // Skipped tasks of an unfinished job are cancelled too, so that a retry upstream cannot start them.
            Steer::Cancel(selection) => self.each(&selection, |job, group_id, positions| {
                job.cancel(group_id, positions, if finished { &[] } else { &[Blocked, Waiting, Running, Skipped] })
            }),
            Steer::Retry { selection, succeeded } => self.each(&selection, |job, group_id, positions| {
                job.retry(
                    group_id,
                    positions,
                    if succeeded { &[Failed, Cancelled, Succeeded, Waived] } else { &[Failed, Cancelled] },
                )
            }),
            Steer::Waive(selection) => self.each(&selection, Self::waive),
            Steer::Edit(group, edit) => self.edit(group, &edit, effects),
            Steer::Pause | Steer::Resume => {
                self.header.paused = steer == Steer::Pause && !finished;
                self.step.checkpoint = true;
                Ok(self.counts.blocked + self.counts.waiting)
            }
            Steer::Priority(priority) => {
                self.header.priority = priority;
                self.step.checkpoint = true;
                Ok(self.counts.blocked + self.counts.waiting)
            }
        }
    }

    fn each(&mut self, selection: &Selection, act: impl Fn(&mut Self, u32, &Positions) -> u32) -> Result<u32, Failure> {
        Ok(self.plan.select(selection)?.iter().map(|(group_id, positions)| act(self, *group_id, positions)).sum())
    }

    /// Cancels those of some tasks that are in one of some states.
    pub(super) fn cancel(&mut self, group_id: u32, positions: &Positions, states: &[TaskState]) -> u32 {
        let (mut out_in_the_ring, mut tasks) = (Positions::new(), 0);
        for (range, state) in self.groups[group_id as usize].track.find(positions, states) {
            tasks += range.len() as u32;
            if matches!(state, Waiting | Running) {
                self.groups[group_id as usize].doomed.insert(range.clone());
                out_in_the_ring.insert(range);
            } else {
                self.shift(group_id, range, state, Cancelled);
            }
        }
        if !out_in_the_ring.is_empty() {
            self.step.changes.push(Change::Withdraw { group_id, positions: out_in_the_ring, stop: true });
        }
        self.step.checkpoint |= tasks > 0;
        tasks
    }

    fn retry(&mut self, group_id: u32, positions: &Positions, states: &[TaskState]) -> u32 {
        let mut tasks = 0;
        for (range, state) in self.groups[group_id as usize].track.find(positions, states) {
            tasks += range.len() as u32;
            let group = &mut self.groups[group_id as usize];
            group.setbacks.extract_if(range.clone(), |_, _| true).for_each(drop);
            for position in range.clone().take_while(|_| state == Failed) {
                let nodes = group.track.ran_on(position).into_iter().collect();
                group.setbacks.insert(position, Setbacks { nodes, ..Setbacks::default() });
            }
            self.requeue(group_id, range, state);
        }
        self.step.checkpoint |= tasks > 0;
        tasks
    }

    fn waive(&mut self, group_id: u32, positions: &Positions) -> u32 {
        let failed = self.groups[group_id as usize].track.find(positions, &[Failed]);
        failed.iter().for_each(|(range, _)| self.shift(group_id, range.clone(), Failed, Waived));
        failed.iter().map(|(range, _)| range.len() as u32).sum()
    }

    fn edit(&mut self, group: Option<String>, edit: &Edit, effects: &mut Effects) -> Result<u32, Failure> {
        let mut plan = Plan::clone(&self.plan);
        let selected = plan.select(&Selection { group, tasks: None })?;
        for (group_id, _) in &selected {
            plan.groups[*group_id as usize] = Arc::new(plan.groups[*group_id as usize].edited(edit)?);
        }
        self.plan = Arc::new(plan);
        effects.record(Record::Replan(self.header.id, self.plan.clone()));
        let replan = |(group_id, _): &(u32, Positions)| {
            self.step
                .changes
                .push(Change::Replan { group_id: *group_id, group: self.plan.groups[*group_id as usize].clone() });
            let counts = self.groups[*group_id as usize].track.counts;
            counts.blocked + counts.waiting
        };
        Ok(selected.iter().map(replan).sum())
    }
}
