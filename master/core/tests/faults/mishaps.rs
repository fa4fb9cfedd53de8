//! The faults: crashes, stops, broken connections, partitions, a stalled disk and namesakes.

use allot_common::{
    ids::{JobId, NodeId},
    wire::client::NodeAction,
};
use allot_core::{effects::LinkId, root::Command};

use crate::{agenda::Event, cluster, worker::Worker, workload, world::World};

/// What a master that stops cleanly extends every lease to.
const SHUTDOWN_LEASE_MS: u64 = 3_600_000;

impl World {
    pub(crate) fn cause_mishap(&mut self) {
        self.around.agenda.after(self.around.dice.roll(0..=2 * self.mishap_gap_ms), Event::Mishap);
        let slot = self.around.dice.index(self.workers.len());
        self.strike(slot);
    }

    pub(crate) fn race(&mut self, slot: usize, job: JobId) {
        let command = match self.around.dice.roll(0..=5) {
            0..=1 => Command::Steer(job, Box::new(workload::steer(&mut self.around.dice))),
            2 => Command::Node(self.workers[slot].name.clone(), NodeAction::Drain),
            _ => return self.strike(slot),
        };
        self.ask(command);
    }

    fn strike(&mut self, slot: usize) {
        let (now_ms, lease_ms, dice) = (self.around.agenda.now_ms, self.config.lease.ms, &mut self.around.dice);
        let span_ms = if dice.percent(70) { dice.roll(0..=lease_ms / 3) } else { dice.roll(0..=2 * lease_ms) };
        match dice.roll(0..=19) {
            0..=1 => self.crash_master(span_ms),
            2 => self.ask(Command::Shutdown),
            3..=5 => {
                let links = self.around.open_links();
                self.around.dice.maybe(100, &links).into_iter().for_each(|link| self.around.sever(link));
            }
            6..=7 => self.cut_off(slot, span_ms),
            8..=10 => self.cut_off(slot, span_ms + lease_ms + 2000),
            11 => self.master.iter_mut().for_each(|master| master.stalled_until_ms = now_ms + span_ms),
            12..=14 => {
                self.workers[slot].crash(dice.percent(40), &mut self.around);
                self.around.agenda.after(self.around.dice.pick(&[0, span_ms, span_ms]), Event::StartWorker(slot));
                self.maybe_forget_node(slot);
            }
            15 => {
                self.workers[slot].stop(&mut self.around);
                self.around.agenda.after(span_ms + 3000, Event::StartWorker(slot));
            }
            16 if !self.around.cloud.owns(slot) => {
                let (name, new_slot) = (self.workers[slot].name.clone(), self.workers.len());
                self.workers.push(Worker::new(new_slot, name, cluster::offer(dice), dice));
                self.start_worker(new_slot);
            }
            _ => (0..self.fleet.len()).for_each(|slot| self.start_worker(slot)),
        }
    }

    /// Crashes at random times mostly find the ring at rest. These find it at work, above all on an eviction.
    pub(crate) fn maybe_crash_midway(&mut self) {
        let odds = if self.around.audit.is_evicting() { self.mishap_gap_ms / 8 } else { self.mishap_gap_ms / 2 };
        if !self.healing && self.around.dice.roll(0..=odds) == 0 {
            let away_ms = self.around.dice.lag(5000);
            self.crash_master(away_ms);
        }
    }

    /// Its machine may have changed while it was down.
    pub(crate) fn start_worker(&mut self, slot: usize) {
        let (worker, dice) = (&mut self.workers[slot], &mut self.around.dice);
        if worker.is_running() || self.around.cloud.has_removed(slot) || self.users.is_forgetting(&worker.name) {
            return;
        }
        if self.around.agenda.now_ms > 1000 && dice.percent(25) {
            let pool = worker.offer.labels.remove_entry("pool");
            worker.offer = cluster::offer(dice);
            worker.offer.labels.extend(pool);
        }
        worker.start(dice.maybe(10, &[5000, 15_000]), &mut self.around);
    }

    /// The master has answered a `Shutdown`.
    pub(crate) fn stop_master(&mut self, connected: &[(LinkId, NodeId)]) {
        self.master.iter_mut().for_each(|master| master.flush(&mut self.around));
        let nodes = self.around.store.stored().nodes;
        for (_, node) in connected.iter().filter(|(link, _)| self.around.link(*link).open_at_master) {
            let lease_ms = nodes[node.0 as usize].lease_ms;
            assert!(lease_ms >= Some(SHUTDOWN_LEASE_MS), "a clean stop left {node:?} with a lease of {lease_ms:?}");
        }
        self.around.audit.count("clean master stops");
        let away_ms = if self.healing { 0 } else { self.around.dice.roll(0..=self.config.lease.ms * 3 / 2) };
        self.end_master(away_ms);
    }

    fn crash_master(&mut self, away_ms: u64) {
        self.around.audit.count_many("master crashes", self.master.iter().count());
        self.take_replies();
        self.end_master(away_ms);
    }

    fn cut_off(&mut self, slot: usize, span_ms: u64) {
        self.around.trace(format_args!("worker {slot} is cut off for {span_ms} ms"));
        self.workers[slot].cut_off_until_ms = self.around.agenda.now_ms + span_ms;
    }

    /// An admin says that a node's tasks are dead only when that is true.
    fn maybe_forget_node(&mut self, slot: usize) {
        let name = self.workers[slot].name.clone();
        let dead = self.workers.iter().all(|worker| worker.name != name || !worker.is_running());
        if dead && self.around.dice.percent(40) {
            self.ask(Command::Node(name, NodeAction::Forget));
        }
    }
}
