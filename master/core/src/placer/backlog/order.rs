//! Where each lane stands in its account's queue, under the configured order.

use std::cmp::Reverse;

use allot_common::{config::Order, ids::JobId, spec::Cpus, units::Milli};

use super::{Backlog, JobEntry, may_start};
use crate::placer::{fleet::Fleet, ids::LaneId, lane::Lane, queue::Key};

/// Under `shortest`, work that has waited this long goes first.
const PATIENCE_MS: u64 = 24 * 3_600_000;

/// Under `fair`, a job with more lanes than this is wide.
const NARROW_LANES: usize = 8;

impl Backlog {
    /// Makes a job wide, or narrow, if the order and the number of its lanes call for that.
    pub(super) fn classify(&mut self, now_ms: u64, id: JobId, fleet: &Fleet) {
        let job = &self.jobs[&id];
        let is_wide = self.settings.config.order == Order::Fair && job.group_ids.len() > NARROW_LANES;
        if is_wide != job.is_wide {
            job.group_ids.clone().into_iter().for_each(|group_id| self.dequeue((id, group_id)));
            self.jobs.entry(id).and_modify(|job| job.is_wide = is_wide);
            self.requeue_job(now_ms, id, fleet);
        }
    }

    /// Puts a lane where it now belongs in its account's queue, or takes it out.
    pub(in crate::placer) fn requeue(&mut self, now_ms: u64, id: LaneId, fleet: &Fleet) {
        let (Some(lane), Some(job)) = (self.lanes.get(&id), self.jobs.get(&id.0)) else { return };
        let key = may_start(job, lane).then(|| match job.is_wide {
            true => Key::within_job(id),
            false => {
                Key { priority: Reverse(job.header.priority), rank: self.rank(now_ms, job, lane, fleet), lane: id }
            }
        });
        if key.is_some() && lane.queued.is_none() && self.settings.config.order == Order::Shortest {
            self.ageing.insert((lane.since_ms + PATIENCE_MS, id));
        }
        self.set_key(id, key);
    }

    pub(super) fn requeue_job(&mut self, now_ms: u64, job: JobId, fleet: &Fleet) {
        for group_id in self.jobs.get(&job).map(|job| job.group_ids.clone()).unwrap_or_default() {
            self.requeue(now_ms, (job, group_id), fleet);
        }
    }

    /// Takes a lane out of the queue until it is next requeued.
    pub(in crate::placer) fn dequeue(&mut self, id: LaneId) {
        self.set_key(id, None);
    }

    fn set_key(&mut self, id: LaneId, key: Option<Key>) {
        let Some(lane) = self.lanes.get_mut(&id).filter(|lane| lane.queued != key) else { return };
        let (wide, account) = (self.jobs[&id.0].wide_key(), self.jobs[&id.0].header.account);
        let queue = &mut self.queues[account.0 as usize];
        let was_empty = queue.is_empty();
        if key.is_some() != lane.queued.is_some() {
            self.shapes.count_queued(lane.shape, key.is_some());
        }
        if let Some(before) = std::mem::replace(&mut lane.queued, key) {
            queue.change(wide, lane.shape, before, false);
        }
        match key {
            Some(key) => queue.change(wide, lane.shape, key, true),
            None => drop(self.ageing.remove(&(lane.since_ms + PATIENCE_MS, id))),
        }
        self.flipped.extend((queue.is_empty() != was_empty).then_some(account));
    }

    fn rank(&self, now_ms: u64, job: &JobEntry, lane: &Lane, fleet: &Fleet) -> u64 {
        let needs = &lane.group.spec.needs;
        match self.settings.config.order {
            Order::Fifo => 0,
            Order::Fair => job.cpus,
            Order::Shortest if now_ms >= lane.since_ms + PATIENCE_MS => lane.since_ms,
            Order::Shortest => {
                // Where the cores depend on the node, any node that could run it gives an estimate.
                let on_some_node =
                    || Some(fleet[self.shapes[lane.shape].could.first()?].info.capacity.cores_for(needs));
                let cores =
                    if let Cpus::Cores(cores) = needs.cpus { cores.0 } else { on_some_node().unwrap_or(Milli::ONE.0) };
                let cores = cores.saturating_mul(needs.node_count().into());
                needs.time_limit_ms.map_or(u64::MAX, |limit_ms| cores.saturating_mul(limit_ms).saturating_add(1 << 62))
            }
        }
    }

    /// Moves up the lanes whose patience has run out.
    pub(super) fn age(&mut self, now_ms: u64, fleet: &Fleet) {
        while let Some((_, lane)) = self.ageing.first().copied().filter(|(at_ms, _)| *at_ms <= now_ms) {
            self.ageing.pop_first();
            self.requeue(now_ms, lane, fleet);
        }
    }
}
