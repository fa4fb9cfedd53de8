//! The runners that a worker keeps warm: which gets a call, and when an idle one goes.

use std::{
    collections::VecDeque,
    io,
    panic::{AssertUnwindSafe, catch_unwind},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::SeqCst},
        mpsc,
    },
    thread::{self, JoinHandle},
    time::Duration,
};

use allot_common::{ids::AttemptId, units::Milli, wire::worker::Assignment};
use allot_worker_core::{executor::Start, time::Uptime};
use rustc_hash::FxHashMap;

use super::{
    attempt::Attempt,
    family::kill_descendants,
    handle::Handle,
    pool::{STACK_BYTES, new_bell, panicked},
    shift::Shift,
    site::Site,
};

/// An idle runner holds no booking, so it stays no longer than this.
const MAX_IDLE: Duration = Duration::from_secs(30);

/// A thread and its process, which end when this is dropped.
struct Runner {
    /// The call that it was started for.
    first: Arc<Assignment>,
    calls: mpsc::Sender<Arc<Assignment>>,
    handle: Arc<Handle>,
    is_free: Arc<AtomicBool>,
    thread: JoinHandle<()>,
}

pub(super) struct Runners {
    /// The cores that the worker offers. Idle runners are kept for no more than these.
    cpus: Milli,
    busy: FxHashMap<AttemptId, Runner>,
    /// With the time at which each goes, in that order.
    idle: VecDeque<(Uptime, Runner)>,
}

impl Runner {
    fn start(site: Arc<Site>, first: Arc<Assignment>) -> io::Result<Self> {
        let (handle, is_free) = (Arc::new(Handle::new(new_bell()?, false)), Arc::<AtomicBool>::default());
        let (calls, inbox) = mpsc::channel();
        let (mut shift, own) = (Shift::new(first.clone(), inbox, is_free.clone()), handle.clone());
        let thread = thread::Builder::new().name("runner".into()).stack_size(STACK_BYTES).spawn(move || {
            while let Some(task) = shift.begin() {
                let start = Start { task, setup: false, deadline: None };
                let conclusion = catch_unwind(AssertUnwindSafe(|| Attempt::run(&site, &start, &own, Some(&mut shift))));
                if let Some(ended) = shift.end(conclusion.unwrap_or_else(|_| panicked(&own))) {
                    own.finish();
                    (site.tell)(ended);
                }
            }
        })?;
        Ok(Self { first, calls, handle, is_free, thread })
    }

    /// Whether its process has the surroundings that a call would get.
    fn suits(&self, task: &Assignment) -> bool {
        let own = &self.first;
        (own.attempt.job, own.attempt.group, own.cpus, own.mem, &own.devices, &own.run_as)
            == (task.attempt.job, task.attempt.group, task.cpus, task.mem, &task.devices, &task.run_as)
    }
}

impl Runners {
    pub(super) fn new(cpus: Milli) -> Self {
        Self { cpus, busy: FxHashMap::default(), idle: VecDeque::new() }
    }

    /// Gives a call to the runner that was freed last and suits it, or to a new one.
    pub(super) fn run(&mut self, task: Arc<Assignment>, site: impl FnOnce() -> Arc<Site>) -> io::Result<()> {
        let warm = self.idle.iter().rposition(|(_, runner)| runner.suits(&task)).and_then(|at| self.idle.remove(at));
        let warm = warm.map(|(_, runner)| runner).filter(|runner| {
            runner.is_free.store(false, SeqCst);
            runner.calls.send(task.clone()).is_ok()
        });
        let attempt = task.attempt;
        self.busy.insert(attempt, warm.map_or_else(|| Runner::start(site(), task), Ok)?);
        Ok(())
    }

    /// Sends away the idle ones that may hold what a task has booked: memory on its GPUs, or values that it replaces.
    pub(super) fn make_way(&mut self, start: &Start) {
        let is_in_the_way = |runner: &Runner| match start.setup {
            true => runner.first.provision.keys().any(|name| start.task.provision.contains_key(name)),
            false => {
                !runner.suits(&start.task) && runner.first.devices.iter().any(|it| start.task.devices.contains(it))
            }
        };
        self.idle.retain(|(_, runner)| !is_in_the_way(runner));
    }

    pub(super) fn handle(&self, attempt: AttemptId) -> Option<&Arc<Handle>> {
        self.busy.get(&attempt).map(|runner| &runner.handle)
    }

    pub(super) fn release(&mut self, now: Uptime, attempt: AttemptId) {
        let Some(runner) = self.busy.remove(&attempt).filter(|runner| !runner.handle.is_done()) else { return };
        if !runner.is_free.load(SeqCst) {
            return runner.handle.with_leaders(kill_descendants);
        }
        self.idle.extend(runner.handle.wanted_stop().is_none().then_some((now + MAX_IDLE, runner)));
        while self.idle.iter().map(|(_, runner)| runner.first.cpus.0).sum::<u64>() > self.cpus.0 {
            self.idle.pop_front();
        }
    }

    pub(super) fn next_due(&self) -> Option<Uptime> {
        self.idle.front().map(|(due, _)| *due)
    }

    pub(super) fn keep_time(&mut self, now: Uptime) {
        while self.idle.pop_front_if(|(due, _)| *due <= now).is_some() {}
    }
}

impl Drop for Runners {
    /// Lets the idle ones remove their folders before the worker exits.
    fn drop(&mut self) {
        let threads = Vec::from_iter(self.idle.drain(..).map(|(_, runner)| runner.thread));
        threads.into_iter().for_each(|thread| _ = thread.join());
    }
}
