//! The executor of programs. Each attempt has a thread, which starts its process, passes its output on, measures it,
//! signals it and reaps it. The event loop reaches that thread through a `Handle`. The calls of one group share such
//! a thread and its process, which is their runner.

mod access_file;
mod attempt;
mod budget;
mod command;
mod contained;
mod diagnosis;
mod ends;
mod family;
mod freight;
mod gauge;
mod guests;
mod handle;
mod hatch;
mod member;
mod orphans;
mod output;
mod pool;
mod reception;
mod relay;
mod runners;
mod shared_file;
mod shift;
mod site;
mod spawn;
mod task_files;
mod user;
mod watch;
mod workspace;

use std::sync::Arc;

use allot_common::{
    ids::AttemptId,
    states::Outcome,
    units::Milli,
    wire::{exec::ExecId, worker::Ending},
};
use allot_worker_core::{
    executor::{Conclusion, Control, ExecStep, Executor, Progress, Start},
    time::Uptime,
};
use rustc_hash::FxHashMap;

pub(crate) use self::{
    budget::Budget,
    orphans::Orphanage,
    site::{Inheritance, Site},
};
use self::{
    handle::{Handle, Urgency},
    pool::{Pool, Thread},
    relay::Relays,
    runners::Runners,
};

pub(crate) struct Processes {
    pool: Pool,
    running: FxHashMap<AttemptId, (Arc<Handle>, Thread)>,
    relays: Relays,
    runners: Runners,
}

impl Processes {
    pub(crate) fn new(site: Site, cpus: Milli) -> Self {
        task_files::remove_stale(site.identity);
        Self {
            pool: Pool::new(site),
            running: FxHashMap::default(),
            relays: Relays::default(),
            runners: Runners::new(cpus),
        }
    }

    fn handle(&self, attempt: AttemptId) -> Option<&Arc<Handle>> {
        self.running.get(&attempt).map(|(handle, _)| handle).or_else(|| self.runners.handle(attempt))
    }
}

impl Executor for Processes {
    fn takes(&self, start: &Start) -> bool {
        start.setup || !start.task.launch.command.is_empty()
    }

    fn start(&mut self, _: Uptime, start: Start, progress: &mut Vec<Progress>) {
        let attempt = start.task.attempt;
        self.runners.make_way(&start);
        let started = match start.task.launch.runner && !start.setup {
            true => self.runners.run(start.task, || self.pool.lend_site()),
            false => self.pool.run(start).map(|running| drop(self.running.insert(attempt, running))),
        };
        if let Err(error) = started {
            let ending = Ending::explained(Outcome::NotStarted, format!("cannot start a thread: {error}"));
            progress.push(Progress::Ended(attempt, Conclusion::of(ending)));
        }
    }

    fn next_due(&self) -> Option<Uptime> {
        self.runners.next_due()
    }

    fn keep_time(&mut self, now: Uptime, _: &mut Vec<Progress>) {
        self.runners.keep_time(now);
    }

    fn exec(&mut self, exec: ExecId, step: &ExecStep) {
        let handle = self.handle(exec.attempt).cloned();
        self.relays.take(exec, step.clone(), self.pool.lend_site(), handle);
    }

    fn steer(&mut self, now: Uptime, attempt: AttemptId, control: Control, _: &mut Vec<Progress>) {
        let Some(handle) = self.handle(attempt) else { return };
        match control {
            Control::Signal(signal) => handle.signal(signal),
            Control::Doom => handle.stop(Urgency::Doom),
            Control::Terminate => handle.stop(Urgency::Terminate),
            Control::Kill => handle.stop(Urgency::Kill),
            Control::Allow(stream, up_to) => handle.allow(stream, up_to),
            Control::Go(port) => handle.go(port),
            Control::Release => {
                self.runners.release(now, attempt);
                let Some((handle, thread)) = self.running.remove(&attempt) else { return };
                if handle.is_done() {
                    self.pool.take_back(thread);
                } else {
                    handle.with_leaders(family::kill_descendants);
                }
            }
        }
    }
}
