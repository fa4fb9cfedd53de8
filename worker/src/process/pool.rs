//! The threads that attempts run on. The one that was freed last is used first.

use std::{
    io,
    os::fd::OwnedFd,
    panic::{AssertUnwindSafe, catch_unwind},
    sync::{Arc, mpsc},
    thread,
};

use allot_common::{states::Outcome, wire::worker::Ending};
use allot_worker_core::executor::{Conclusion, Progress, Start};
use rustix::{
    event::{EventfdFlags, eventfd},
    process::{Resource, Rlimit, getrlimit, setrlimit},
};

use super::{attempt::Attempt, family::kill_descendants, handle::Handle, site::Site};

pub(super) const STACK_BYTES: usize = 256 << 10;
const MAX_IDLE: usize = 256;
/// More than one attempt ever has open.
const FILES_PER_THREAD: u64 = 16;

/// A thread, which ends when this is dropped.
pub(super) struct Thread {
    work: mpsc::Sender<(Start, Arc<Handle>)>,
    bell: Arc<OwnedFd>,
}

pub(super) struct Pool {
    site: Arc<Site>,
    idle: Vec<Thread>,
}

impl Pool {
    pub(super) fn new(site: Site) -> Self {
        Self { site: Arc::new(site), idle: Vec::new() }
    }

    /// Gives an attempt to a thread, which ends it with [`Progress::Ended`].
    pub(super) fn run(&mut self, start: Start) -> io::Result<(Arc<Handle>, Thread)> {
        let thread = self.idle.pop().map_or_else(|| self.grow(), Ok)?;
        let handle = Arc::new(Handle::new(thread.bell.clone(), start.task.launch.paced));
        thread.work.send((start, handle.clone())).map_err(|_| io::Error::other("the thread has ended"))?;
        Ok((handle, thread))
    }

    pub(super) fn take_back(&mut self, thread: Thread) {
        if self.idle.len() < MAX_IDLE {
            self.idle.push(thread);
        }
    }

    /// The site, for one more thread or exec, with room for the files that this will open.
    pub(super) fn lend_site(&self) -> Arc<Site> {
        allow_files((Arc::strong_count(&self.site) as u64 + 8) * FILES_PER_THREAD);
        self.site.clone()
    }

    fn grow(&mut self) -> io::Result<Thread> {
        let site = self.lend_site();
        let bell = new_bell()?;
        let (work, attempts) = mpsc::channel::<(Start, Arc<Handle>)>();
        thread::Builder::new().name("task".into()).stack_size(STACK_BYTES).spawn(move || {
            for (start, handle) in attempts {
                let conclusion = catch_unwind(AssertUnwindSafe(|| Attempt::run(&site, &start, &handle, None)));
                let conclusion = conclusion.unwrap_or_else(|_| panicked(&handle));
                handle.finish();
                (site.tell)(Progress::Ended(start.task.attempt, conclusion));
            }
        })?;
        Ok(Thread { work, bell })
    }
}

pub(super) fn new_bell() -> io::Result<Arc<OwnedFd>> {
    Ok(Arc::new(eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK)?))
}

/// Ends an attempt whose thread has panicked.
pub(super) fn panicked(handle: &Handle) -> Conclusion {
    handle.with_leaders(kill_descendants);
    Conclusion::of(Ending::explained(Outcome::Failed, "the worker's thread for this task panicked"))
}

/// Raises the worker's own limit on open files when that is in the way.
fn allow_files(needed: u64) {
    let Rlimit { current, maximum } = getrlimit(Resource::Nofile);
    if current.is_some_and(|current| current < needed) {
        let current = Some((needed * 2).min(maximum.unwrap_or(u64::MAX)));
        setrlimit(Resource::Nofile, Rlimit { current, maximum }).ok();
    }
}
