//! Users' commands: cancel, retry, waive, signal, requeue, pause, priority and edit.

use std::sync::Arc;

use allot_common::{
    failure::Failure,
    layout::Positions,
    plan::Selection,
    refuse,
    spec::Edit,
    states::TaskState::{self, Blocked, Cancelled, Failed, Running, Skipped, Succeeded, Waiting, Waived},
    wire::client::Steer,
};

use super::{GroupState, JobGroup, sweeper::Sweeper};
use crate::{
    effects::Effects,
    messages::{Change, Interruption, Ticket},
    record::{Record, Setbacks, Sweep},
};

/// A task that is retried by hand avoids the node where it failed. Past this many, only stretches of tasks that all
/// failed on one node do, so that arrays stay ranges.
const MOST_AVOIDING_SINGLY: u32 = 4096;

impl JobGroup {
    /// Begins a command. It counts as handled when its echo returns, or when it is refused.
    pub(super) fn steer(&mut self, ticket: Ticket, steer: Steer, effects: &mut Effects) -> Result<(), Failure> {
        let (finished, unstarted) = (self.finished_ms.is_some(), self.counts.blocked + self.counts.waiting);
        let interruption = match steer {
            Steer::Signal(_, signal) => Some(Interruption::Signal(signal)),
            Steer::Requeue(_) => Some(Interruption::Requeue),
            _ => None,
        };
        if steer == Steer::Cancel(Selection::default()) {
            self.close();
        }
        let (selection, from, to) = match steer {
            Steer::Cancel(selection) if finished => (selection, Vec::new(), Cancelled),
            // Skipped tasks of an unfinished job are cancelled too, so that a retry upstream cannot start them.
            Steer::Cancel(selection) => (selection, vec![Blocked, Waiting, Running, Skipped], Cancelled),
            Steer::Retry { selection, succeeded: false } => (selection, vec![Failed, Cancelled], Blocked),
            Steer::Retry { selection, .. } => (selection, vec![Failed, Cancelled, Succeeded, Waived], Blocked),
            Steer::Waive(selection) => (selection, vec![Failed], Waived),
            Steer::Signal(selection, _) | Steer::Requeue(selection) => (selection, vec![Running], Running),
            Steer::Edit(group, edit) => {
                self.step.echo = Some((ticket, self.edit(group, &edit, effects)?));
                return Ok(());
            }
            Steer::Withdraw(_) | Steer::Close if self.calls.is_none() => refuse!("job {} has no calls", self.header.id),
            Steer::Withdraw(selection) => {
                self.step.echo = Some((ticket, self.withdraw(&selection)?));
                return Ok(());
            }
            Steer::Close => {
                self.close();
                self.step.echo = Some((ticket, self.counts.unfinished()));
                return Ok(());
            }
            Steer::Pause | Steer::Resume | Steer::Priority(_) => {
                match steer {
                    Steer::Priority(priority) => self.header.priority = priority,
                    _ => self.header.paused = steer == Steer::Pause && !finished,
                }
                (self.step.checkpoint, self.step.echo) = (true, Some((ticket, unstarted)));
                return Ok(());
            }
        };
        let mut sweeper = Sweeper::new(&self.plan, Sweep { selection, from, to }, Some(ticket))?;
        sweeper.interruption = interruption;
        self.sweeper = Some(Box::new(sweeper));
        self.sweep(effects);
        Ok(())
    }

    /// Carries out the next slice of the command that is under way. The rest follows once that has been round the ring.
    pub(super) fn sweep(&mut self, effects: &mut Effects) {
        let Some(mut sweeper) = self.sweeper.take() else { return };
        for (group_id, positions) in sweeper.slice(|group_id| &self.groups[group_id as usize].track) {
            let from = &sweeper.sweep.from;
            sweeper.changed += match (sweeper.interruption, sweeper.sweep.to) {
                (Some(how), _) => self.interrupt(group_id, &positions, how),
                (_, Cancelled) => self.cancel(group_id, &positions, from),
                (_, Waived) => self.waive(group_id, &positions),
                _ => self.retry(group_id, &positions, from, sweeper.changed),
            };
        }
        if !sweeper.is_done() {
            self.step.checkpoint |= !std::mem::replace(&mut sweeper.saved, true);
            self.sweeper = Some(sweeper);
            return;
        }
        self.step.checkpoint |= sweeper.saved || sweeper.changed > 0;
        let Some(ticket) = sweeper.ticket else { return };
        match (!sweeper.matched).then(|| self.plan.select(&sweeper.sweep.selection)) {
            Some(Err(failure)) => self.refuse(ticket, failure, effects),
            _ => self.step.echo = Some((ticket, sweeper.changed)),
        }
    }

    pub(super) fn refuse(&mut self, ticket: Ticket, failure: Failure, effects: &mut Effects) {
        effects.refuse(ticket, failure);
        self.step.handled += 1;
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
        tasks
    }

    /// Runs tasks again, of a command that has already done so for some `earlier` ones.
    fn retry(&mut self, group_id: u32, positions: &Positions, states: &[TaskState], earlier: u32) -> u32 {
        let mut tasks = 0;
        for (range, state) in self.groups[group_id as usize].track.find(positions, states) {
            tasks += range.len() as u32;
            let GroupState { track, setbacks, .. } = &mut self.groups[group_id as usize];
            let avoiding =
                |position| Setbacks { nodes: track.ran_on(position).into_iter().collect(), ..Setbacks::default() };
            setbacks.remove(range.clone());
            if state == Failed && range.clone().all(|position| track.ran_on(position) == track.ran_on(range.start)) {
                setbacks.insert(range.clone(), avoiding(range.start));
            } else if state == Failed && earlier + tasks <= MOST_AVOIDING_SINGLY {
                setbacks.extend(range.clone().map(|position| (position..position + 1, avoiding(position))));
            }
            self.requeue(group_id, range, state);
        }
        tasks
    }

    fn waive(&mut self, group_id: u32, positions: &Positions) -> u32 {
        let failed = self.groups[group_id as usize].track.find(positions, &[Failed]);
        failed.iter().for_each(|(range, _)| self.shift(group_id, range.clone(), Failed, Waived));
        failed.iter().map(|(range, _)| range.len() as u32).sum()
    }

    fn edit(&mut self, group: Option<String>, edit: &Edit, effects: &mut Effects) -> Result<u32, Failure> {
        let (plan, selected) = self.plan.edited(group, edit)?;
        self.plan = Arc::new(plan);
        effects.record(Record::Replan(self.header.id, self.plan.clone()));
        let replan = |group_id: &u32| {
            self.step
                .changes
                .push(Change::Replan { group_id: *group_id, group: self.plan.groups[*group_id as usize].clone() });
            let counts = self.groups[*group_id as usize].track.counts;
            counts.blocked + counts.waiting
        };
        Ok(selected.iter().map(replan).sum())
    }
}
