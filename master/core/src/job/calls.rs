//! An open job: taking more groups and calls, taking back those that have not started, and noticing that its client
//! has gone.

use std::{cmp::Reverse, collections::BTreeMap, ops::Range, sync::Arc};

use allot_common::{
    calls::{ABANDON_AFTER, CallId},
    failure::Failure,
    ids::NodeId,
    layout::Positions,
    limits::{MAX_CALL_GROUPS, MAX_TASKS},
    plan::{Plan, Selection},
    refuse,
    states::TaskState::{Blocked, Cancelled, Running, Skipped, Waiting},
    units::Span,
};

use super::{GroupState, JobGroup, links::Link};
use crate::{
    effects::{Effects, Outgoing},
    messages::{Answer, Change, Extension, Message, RootMessage, Ticket},
    record::Record,
    track::Verdict,
};

impl JobGroup {
    /// Has a call wait for some that the job has.
    pub(super) fn link(&mut self, call: CallId, parents: Vec<CallId>) {
        let Some(calls) = self.calls.as_mut().filter(|_| !parents.is_empty()) else { return };
        let state = |parent: CallId| self.groups[parent.0 as usize].track.states.get(&parent.1);
        calls.links.add(call, parents, |parent| Verdict::of(*state(parent).expect("a parent comes first")));
    }

    /// Those of some tasks that are calls which wait for others.
    pub(super) fn linked(&self, group_id: u32, positions: Range<u32>) -> impl Iterator<Item = (u32, &Link)> {
        self.calls.as_ref().map(|calls| calls.links.among(group_id, positions)).into_iter().flatten()
    }

    /// The node that has made the most of the results that a call takes.
    pub(super) fn home_of_call(&self, group_id: u32, position: u32) -> Option<NodeId> {
        let (_, link) = self.linked(group_id, position..position + 1).next()?;
        let mut counts = BTreeMap::<NodeId, u32>::new();
        for node in link.parents.iter().filter_map(|parent| self.groups[parent.0 as usize].track.ran_on(parent.1)) {
            *counts.entry(node).or_default() += 1;
        }
        counts.into_iter().min_by_key(|(_, count)| Reverse(*count)).map(|(node, _)| node)
    }

    pub(super) fn is_open(&self) -> bool {
        self.calls.as_ref().is_some_and(|calls| !calls.is_closed)
    }

    pub(super) fn close(&mut self) {
        self.step.checkpoint |= self.is_open();
        self.calls.iter_mut().for_each(|calls| calls.is_closed = true);
    }

    pub(super) fn hear_client(&mut self) {
        self.calls.iter_mut().for_each(|calls| calls.heard_ms = None);
    }

    /// Takes all of it or none.
    pub(super) fn extend(
        &mut self,
        ticket: Ticket,
        extension: Extension,
        effects: &mut Effects,
    ) -> Result<(), Failure> {
        let (id, Extension { groups, calls }) = (self.header.id, extension);
        if !self.is_open() {
            refuse!("job {id} takes no more calls: it is not open, or was closed or cancelled");
        }
        self.hear_client();
        let mut plan = Plan::clone(&self.plan);
        let added = groups.iter().flat_map(|added| &added.groups);
        plan.groups
            .extend(added.filter(|new| self.plan.groups.iter().all(|old| old.spec.name != new.spec.name)).cloned());
        if plan.groups.len() > MAX_CALL_GROUPS {
            refuse!("job {id} is past the limit of 1,000 groups of calls");
        }
        let mut counts = Vec::from_iter(plan.groups.iter().map(|group| group.layout.count()));
        let mut new = Vec::with_capacity(calls.len());
        for call in calls {
            let exists =
                |CallId(group_id, index): CallId| counts.get(group_id as usize).is_some_and(|count| index < *count);
            let CallId(group_id, index) = call.id;
            if exists(call.id) {
                continue;
            }
            if counts.get(group_id as usize) != Some(&index) || !call.parents().all(exists) {
                refuse!("call {index} of group {group_id} is not the next one, or takes the result of no earlier call");
            }
            counts[group_id as usize] += 1;
            new.push(call);
        }
        if u64::from(self.counts.total()) + new.len() as u64 > MAX_TASKS {
            refuse!("job {id} is past the limit of 10 million calls; split them into several jobs");
        }
        for (group, count) in plan.groups.iter_mut().zip(counts).filter(|(group, count)| group.layout.count() < *count)
        {
            *group = Arc::new(group.with_calls(count)?);
        }

        if plan.groups.len() > self.groups.len() {
            effects.record(Record::Replan(id, Arc::new(plan.clone())));
        }
        for (group, group_id) in plan.groups.iter().zip(0..) {
            if self.groups.len() == group_id as usize {
                self.groups.push(GroupState::new(&group.with_calls(0)?));
            }
            let track = &mut self.groups[group_id as usize].track;
            if track.layout.count() < group.layout.count() {
                let grown = track.grow(group.layout.clone());
                self.counts.blocked += grown.len() as u32;
                self.step.dirty.entry(group_id).or_default().insert(grown);
            }
        }
        self.plan = Arc::new(plan);
        new.iter().for_each(|call| self.link(call.id, call.parents().collect()));
        effects.record(Record::Calls(id, new));
        effects.confirm(ticket, Answer::Done);
        Ok(())
    }

    /// Asks for those of some calls back that have not started, and says how many those may be.
    pub(super) fn withdraw(&mut self, selection: &Selection) -> Result<u32, Failure> {
        let mut tasks = 0;
        for (group_id, positions) in self.plan.select(selection)? {
            let cancelled = self.cancel(group_id, &positions, &[Blocked]);
            let waiting = self.groups[group_id as usize].track.find(&positions, &[Waiting]);
            let positions = Positions::from_iter(waiting.into_iter().map(|(range, _)| range));
            tasks += cancelled + positions.iter().map(|range| range.len() as u32).sum::<u32>();
            self.step.checkpoint |= cancelled > 0;
            if let Some(calls) = self.calls.as_mut().filter(|_| !positions.is_empty()) {
                calls.unwanted.entry(group_id).or_default().extend(positions.iter().cloned());
                self.step.changes.push(Change::Withdraw { group_id, positions, stop: false });
            }
        }
        Ok(tasks)
    }

    /// Cancels the unwanted ones among some tasks that have come back unstarted, and gives the others.
    pub(super) fn drop_unwanted(&mut self, group_id: u32, positions: &Positions) -> Positions {
        let mut rest = positions.clone();
        let Some(unwanted) = self.calls.as_mut().and_then(|calls| calls.unwanted.get_mut(&group_id)) else {
            return rest;
        };
        let dropped = Vec::from_iter(positions.intersection(unwanted));
        dropped.iter().for_each(|range| unwanted.remove(range.clone()));
        for range in dropped {
            rest.remove(range.clone());
            self.groups[group_id as usize].doomed.remove(range.clone());
            self.shift(group_id, range, Waiting, Cancelled);
            self.step.checkpoint = true;
        }
        rest
    }

    /// Closes the job once its client has been silent for too long, and cancels it unless that has detached.
    pub(super) fn await_client(&mut self, now_ms: u64, effects: &mut Effects) {
        let (id, arrangements) = (self.header.id, &self.plan.arrangements);
        let Some(calls) = self.calls.as_mut().filter(|calls| self.begun && !calls.is_abandoned) else { return };
        // Whoever retries a closed job is not its client.
        if calls.is_closed && (arrangements.detach || self.revived || self.step.revived || self.finished_ms.is_some()) {
            return;
        }
        let patience = arrangements.abandon_ms.map_or(ABANDON_AFTER, |ms| Span { ms });
        let due_ms = *calls.heard_ms.get_or_insert(now_ms) + patience.ms;
        calls.alarm.rang(now_ms);
        if now_ms < due_ms {
            return calls.alarm.set(due_ms, Message::Root(RootMessage::Due(id)), effects);
        }
        (calls.is_abandoned, calls.is_closed, self.step.checkpoint) = (true, true, true);
        let (groups, fate) = if arrangements.detach { (0, "closed") } else { (self.groups.len(), "cancelled") };
        effects.now(Outgoing::Notice(format!("job {id} is {fate}: its client has been silent for {patience}")));
        for group_id in 0..groups {
            self.cancel(group_id as u32, &self.groups[group_id].track.all(), &[Blocked, Waiting, Running, Skipped]);
        }
    }
}
