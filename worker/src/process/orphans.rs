//! Processes whose parent has exited. The worker is a subreaper, so they become children of its first thread, while
//! each attempt's first process is a child of another thread. Whose an orphan is, the kernel does not say.

use std::{
    fs::File,
    io::{self, Read, Seek},
    sync::{Mutex, MutexGuard, PoisonError},
    thread::sleep,
    time::Duration,
};

use allot_common::wire::worker::Consumption;
use procfs::process::Stat;
use rustc_hash::FxHashMap;
use rustix::process::{Pid, Signal, getpid, set_child_subreaper};

use super::spawn;
use crate::{
    clock,
    host::processes::{self, has_exited},
};

/// Names one run of a program, from before its process exists until all of it is gone.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct RunId(u64);

pub(crate) struct Orphanage(Mutex<Register>);

#[derive(Default)]
struct Register {
    /// The first thread's children, on kernels that list them.
    listing: Option<File>,
    serial: u64,
    /// The clock tick at which each run began, and its first process once it has one.
    runs: FxHashMap<RunId, (u64, Option<i32>)>,
    /// The tick at which a run last ended.
    last_end: u64,
    /// The orphans that a run has recognised.
    claims: FxHashMap<i32, RunId>,
    /// The guests of each run, which lead sessions as its first process does.
    guests: FxHashMap<i32, RunId>,
    /// The runs that are starting a guest, and since which tick.
    expecting: FxHashMap<RunId, u64>,
}

/// The time as processes' start times count it.
fn tick() -> u64 {
    (clock::now().as_nanos() * u128::from(procfs::ticks_per_second()) / 1_000_000_000) as u64
}

/// Through `take`, which spares the calls that ask for a size that such a file does not have.
fn read_again(mut file: &File) -> io::Result<String> {
    file.rewind()?;
    io::read_to_string(file.take(u64::MAX))
}

impl Register {
    /// Only holders of the lock reap, so the list cannot lose an entry while it is read.
    fn list(&mut self) -> Vec<i32> {
        if let Some(Ok(text)) = self.listing.as_ref().map(read_again) {
            return text.split_whitespace().filter_map(|pid| pid.parse().ok()).collect();
        }
        // A run that has not named its first process yet may be any child that leads a new session.
        let leads = |child: &Stat| {
            let may_be =
                |(began, first): &(u64, Option<i32>)| first.map_or(child.starttime >= *began, |pid| pid == child.pid);
            let may_be_guest = self.expecting.values().any(|since| child.starttime >= *since);
            self.runs.values().any(may_be) || may_be_guest || self.guests.contains_key(&child.pid)
        };
        processes::children(getpid().as_raw_pid()).iter().filter(|child| !leads(child)).map(|child| child.pid).collect()
    }

    fn reap(&mut self, orphan: &Stat) -> Option<Consumption> {
        // Another thread may have reaped it since it was found.
        processes::find(orphan.pid).filter(|found| found.starttime == orphan.starttime)?;
        self.claims.remove(&orphan.pid);
        spawn::reap(Pid::from_raw(orphan.pid)?).ok().map(|exit| exit.used)
    }
}

impl Orphanage {
    pub(crate) fn open() -> io::Result<Self> {
        set_child_subreaper(Some(getpid()))?;
        let listing = File::open(format!("/proc/self/task/{}/children", getpid().as_raw_pid())).ok();
        Ok(Self(Mutex::new(Register { listing, ..Register::default() })))
    }

    fn register(&self) -> MutexGuard<'_, Register> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn begin(&self) -> RunId {
        let mut register = self.register();
        register.serial += 1;
        let run = RunId(register.serial);
        register.runs.insert(run, (tick(), None));
        run
    }

    pub(super) fn name_leader(&self, run: RunId, leader: Pid) {
        self.register().runs.entry(run).and_modify(|(_, first)| *first = Some(leader.as_raw_pid()));
    }

    /// Has a run `start` a guest, which is never taken for an orphan.
    pub(super) fn start_guest(&self, run: RunId, start: impl FnOnce() -> io::Result<Pid>) -> io::Result<Pid> {
        self.register().expecting.insert(run, tick());
        let guest = start();
        let mut register = self.register();
        register.expecting.remove(&run);
        guest.inspect(|guest| _ = register.guests.insert(guest.as_raw_pid(), run))
    }

    /// A guest has been reaped.
    pub(super) fn forget_guest(&self, guest: Pid) {
        self.register().guests.remove(&guest.as_raw_pid());
    }

    pub(super) fn list(&self) -> Vec<i32> {
        self.register().list()
    }

    /// The run that an orphan surely belongs to: it has claimed it, has its session, or alone can have started it.
    pub(super) fn owner(&self, orphan: &Stat) -> Option<RunId> {
        let register = self.register();
        let by_session = || register.runs.iter().find(|(_, (_, first))| *first == Some(orphan.session));
        let by_age = || {
            let mut older = register.runs.iter().filter(|(_, (began, _))| *began <= orphan.starttime);
            older.next().filter(|_| older.next().is_none() && register.last_end < orphan.starttime)
        };
        let known = register.claims.get(&orphan.pid).or_else(|| register.guests.get(&orphan.session));
        known.or_else(|| Some(by_session().or_else(by_age)?.0)).copied()
    }

    pub(super) fn claim(&self, orphan: &Stat, run: RunId) {
        self.register().claims.insert(orphan.pid, run);
    }

    /// Frees the id of an orphan that has exited, and gives what it used.
    pub(super) fn reap(&self, orphan: &Stat) -> Option<Consumption> {
        self.register().reap(orphan)
    }

    /// Ends a run, and kills the orphans that no remaining run is old enough to have started.
    pub(super) fn end(&self, run: RunId) {
        let mut register = self.register();
        register.runs.remove(&run);
        register.claims.retain(|_, owner| *owner != run);
        register.guests.retain(|_, owner| *owner != run);
        register.last_end = tick();
        // Each round brings the children of those that it killed.
        for _ in 0..100 {
            let oldest = register.runs.values().map(|(began, _)| *began).min().unwrap_or(u64::MAX);
            let strays = register.list().into_iter().filter_map(processes::find).filter(|it| it.starttime < oldest);
            let mut left = false;
            for stray in strays {
                left |= if has_exited(&stray) {
                    register.reap(&stray).is_some()
                } else {
                    processes::signal(&stray, &[Signal::KILL]).is_ok()
                };
            }
            if !left {
                return;
            }
            drop(register);
            sleep(Duration::from_millis(1));
            register = self.register();
        }
    }
}
