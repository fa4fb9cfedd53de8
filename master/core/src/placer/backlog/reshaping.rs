//! Moving a lane to another shape: after an edit, after false starts, or for tasks that need more memory.

use std::sync::Arc;

use allot_common::{ids::NodeId, plan::Group};

use super::Backlog;
use crate::placer::{
    fleet::Fleet,
    ids::{LaneId, ShapeId},
    lane::is_pinned,
};

impl Backlog {
    /// Adopts an edit.
    pub(in crate::placer) fn replan(&mut self, now_ms: u64, id: LaneId, group: Arc<Group>, fleet: &mut Fleet) {
        self.reshape(now_ms, id, group, &[], fleet);
        self.reviews.hasten(id);
    }

    /// Does what has come due before a pass: moves up the lanes whose patience has run out, and lets those that
    /// have had false starts, or have tasks of several sizes, choose anew which nodes they want.
    pub(in crate::placer) fn refresh(&mut self, now_ms: u64, fleet: &mut Fleet) {
        self.age(now_ms, fleet);
        for id in self.reviews.due(now_ms) {
            self.reviews.schedule(id, None);
            self.change_rung(now_ms, id, fleet);
            let Some(lane) = self.lanes.get_mut(&id).filter(|lane| lane.waiting > 0) else { continue };
            let Some(false_starts) = lane.false_starts.as_mut().filter(|_| !is_pinned(&self.settings, &lane.group))
            else {
                continue;
            };
            let shape = &self.shapes[lane.shape];
            let starts = lane.has_run || lane.booked.values().any(|(node, _)| !false_starts.is_suspect(*node));
            let nodes = || shape.unbarred(self.settings.may_borrow()).iter_and(&fleet.kinds().expected);
            let barred = false_starts.review(now_ms, nodes, lane.bins.keys(), starts);
            self.reviews.schedule(id, false_starts.next_review_ms(now_ms));
            if barred != shape.barred {
                let group = lane.planned().clone();
                self.reshape(now_ms, id, group, &barred, fleet);
            }
        }
    }

    fn change_rung(&mut self, now_ms: u64, id: LaneId, fleet: &mut Fleet) {
        let Some((rung, group)) =
            self.lanes.get(&id).and_then(|lane| Some((lane.next_rung()?, lane.planned().clone())))
        else {
            return;
        };
        self.dequeue(id);
        self.lanes.entry(id).and_modify(|lane| lane.step_to(rung));
        self.reshape(now_ms, id, group, &[], fleet);
    }

    /// When a lane must next choose the nodes that it keeps off.
    pub(in crate::placer) fn next_review_ms(&self) -> Option<u64> {
        self.reviews.next_ms()
    }

    pub(super) fn shape_for(&mut self, id: LaneId, group: &Group, barred: &[NodeId], fleet: &mut Fleet) -> ShapeId {
        let alone = group.spec.max_per_node.is_some() || is_pinned(&self.settings, group);
        self.shapes.acquire(&group.spec.needs, alone.then_some(id), barred, fleet)
    }

    fn reshape(&mut self, now_ms: u64, id: LaneId, group: Arc<Group>, barred: &[NodeId], fleet: &mut Fleet) {
        let Some((before, group)) = self.lanes.get_mut(&id).map(|lane| (lane.shape, lane.raise(group))) else { return };
        self.dequeue(id);
        let shape = self.shape_for(id, &group, barred, fleet);
        self.lanes.entry(id).and_modify(|lane| lane.replan(group, shape));
        self.shapes.release(before, fleet);
        self.requeue(now_ms, id, fleet);
    }
}
