//! The executor of programs. Each attempt has a thread, which starts its process, passes its output on, measures it,
//! signals it and reaps it. The event loop reaches that thread through a `Handle`.

mod attempt;
mod budget;
mod command;
mod diagnosis;
mod family;
mod gauge;
mod handle;
mod orphans;
mod output;
mod pool;
mod shared_file;
mod site;
mod spawn;
mod user;
mod watch;
mod workspace;

use std::sync::Arc;

use allot_common::{ids::AttemptId, states::Outcome, wire::worker::Ending};
use allot_worker_core::{
    executor::{Conclusion, Control, Executor, Progress, Start},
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
};

pub(crate) struct Processes {
    pool: Pool,
    running: FxHashMap<AttemptId, (Arc<Handle>, Thread)>,
}

impl Processes {
    pub(crate) fn new(site: Site) -> Self {
        Self { pool: Pool::new(site), running: FxHashMap::default() }
    }
}

impl Executor for Processes {
    fn takes(&self, start: &Start) -> bool {
        start.setup || !start.task.launch.command.is_empty()
    }

    fn start(&mut self, _: Uptime, start: Start, progress: &mut Vec<Progress>) {
        let attempt = start.task.attempt;
        match self.pool.run(start) {
            Ok(running) => drop(self.running.insert(attempt, running)),
            Err(error) => {
                let ending = Ending::explained(Outcome::NotStarted, format!("cannot start a thread: {error}"));
                progress.push(Progress::Ended(attempt, Conclusion::of(ending)));
            }
        }
    }

    fn steer(&mut self, _: Uptime, attempt: AttemptId, control: Control, _: &mut Vec<Progress>) {
        let Some((handle, _)) = self.running.get(&attempt) else { return };
        match control {
            Control::Terminate => handle.stop(Urgency::Terminate),
            Control::Kill => handle.stop(Urgency::Kill),
            Control::Allow(stream, up_to) => handle.allow(stream, up_to),
            Control::Release => {
                let Some((handle, thread)) = self.running.remove(&attempt) else { return };
                if handle.is_done() {
                    self.pool.take_back(thread);
                } else {
                    handle.with_leader(family::kill_descendants);
                }
            }
        }
    }
}
