//! Measuring an attempt: by looking at its processes now and then, and by what the kernel says when they end.

use std::{sync::Mutex, time::Duration};

use allot_common::wire::worker::Consumption;
use allot_worker_core::time::Uptime;
use procfs::process::Stat;
use rustc_hash::FxHashSet;
use rustix::time::{ClockId, clock_gettime};

use super::{command::Setting, family::Family, spawn::Exit};
use crate::{
    clock,
    container::is_inside,
    host::{cgroup::Cgroup, processes},
};

/// The pauses between looks double from the first to the longest.
const FIRST_PAUSE: Duration = Duration::from_millis(10);
const LONGEST_PAUSE: Duration = Duration::from_millis(250);
/// A pause is also at least this many times as long as the last look took.
const PAUSE_PER_COST: u32 = 20;

/// What an attempt has used, from its setup on.
#[derive(Default)]
pub(super) struct Gauge {
    pub(super) used: Consumption,
    /// How much of that time went to a runner's earlier calls.
    pub(super) settled_us: u64,
    /// The processor time of the runs before this one.
    earlier_us: u64,
    /// The most page cache that one process had mapped. The kernel's peak for a process includes that.
    most_cached: u64,
    pause: Duration,
    pub(super) next_look: Uptime,
    /// How many processes the kernel had killed for want of memory, at the first look.
    oom_kills: Option<i64>,
}

impl Gauge {
    pub(super) fn begin_run(&mut self) {
        (self.earlier_us, self.pause, self.next_look) = (self.used.cpu_us, FIRST_PAUSE, clock::now() + FIRST_PAUSE);
    }

    /// What the attempt at hand has used. A call's memory is that of its runner.
    pub(super) fn share(&self) -> Consumption {
        Consumption { cpu_us: self.used.cpu_us - self.settled_us, ..self.used }
    }

    /// Measures, and gives the bytes that count against a limit which no cgroup enforces.
    pub(super) fn look(&mut self, setting: &Setting, family: &mut Family) -> u64 {
        self.oom_kills = self.oom_kills.or_else(recent_oom_kills);
        // Looks cost a short task more than its start does, and only a limit needs them so soon.
        if setting.task.mem == 0 && self.pause == FIRST_PAUSE {
            (self.pause, self.next_look) = (LONGEST_PAUSE, clock::now() + LONGEST_PAUSE - FIRST_PAUSE);
            return 0;
        }
        let began = thread_time();
        let members = family.members();
        let ticks: u64 = members.iter().map(|it| it.utime + it.stime + (it.cutime + it.cstime).max(0) as u64).sum();
        let cpu_us = self.earlier_us + family.reaped.cpu_us + ticks * 1_000_000 / procfs::ticks_per_second();

        let enforced = setting.cgroup.and(setting.site.cgroup.as_ref()).is_some_and(|subtree| subtree.limits_memory);
        let limit = Some(setting.task.mem).filter(|mem| *mem > 0 && !enforced);
        let mut holders = holders(&members);
        holders.retain(|holder| setting.containers.is_none() || is_inside(holder.pid));
        let (mut sum, mut largest) = (0, 0);
        for (holder, cached) in holders.iter().filter_map(|it| Some((it, processes::cached_bytes(it.pid)?))) {
            let resident = (holder.rss * procfs::page_size()).saturating_sub(cached);
            (sum, largest, self.most_cached) = (sum + resident, largest.max(resident), self.most_cached.max(cached));
        }
        // Resident sizes count a shared page once for each process, so their sum is only an upper bound.
        let matters = limit.is_some_and(|limit| sum > limit) || (sum > largest && sum > self.used.peak_mem);
        let held =
            if matters { holders.iter().filter_map(|it| processes::proportional_bytes(it.pid)).sum() } else { 0 };
        self.record(setting, Consumption { peak_mem: held.max(largest), cpu_us });

        self.pause = (self.pause * 2).min(LONGEST_PAUSE);
        self.next_look = clock::now() + self.pause.max(thread_time().saturating_sub(began) * PAUSE_PER_COST);
        limit.map_or(0, |_| held)
    }

    pub(super) fn end_run(&mut self, setting: &Setting, exit: &Exit, orphans: Consumption) {
        let cpu_us = self.earlier_us + exit.used.cpu_us + orphans.cpu_us;
        // Of a process that was over before the first look, only the pages that it touched are known.
        let least = if self.used.peak_mem == 0 { exit.touched } else { 0 };
        let highest = exit.used.peak_mem.max(orphans.peak_mem).saturating_sub(self.most_cached);
        // The largest process may be a container runtime's.
        let peak_mem = if setting.containers.is_some() { 0 } else { highest.max(least) };
        self.record(setting, Consumption { cpu_us, peak_mem });
    }

    /// Whether the kernel has killed any process on the machine for want of memory while the attempt ran.
    pub(super) fn saw_oom_kill(&self) -> bool {
        self.oom_kills.is_some() && oom_kills() > self.oom_kills
    }

    fn record(&mut self, setting: &Setting, measured: Consumption) {
        let cpu_us = setting.cgroup.and_then(Cgroup::cpu_us).unwrap_or(measured.cpu_us);
        self.used = self.used.at_least(Consumption { cpu_us, ..measured });
    }
}

/// Leaves out a child that runs in its parent's memory, as one does between `vfork` and `execve`.
fn holders(members: &[Stat]) -> Vec<&Stat> {
    let spaces = FxHashSet::from_iter(members.iter().map(|it| (it.pid, it.startstack, it.vsize, it.rss)));
    members.iter().filter(|it| it.rss > 0 && !spaces.contains(&(it.ppid, it.startstack, it.vsize, it.rss))).collect()
}

fn oom_kills() -> Option<i64> {
    procfs::vmstat().ok()?.remove("oom_kill")
}

/// The same as of the last second, for all attempts: the kernel writes out every counter that it has.
fn recent_oom_kills() -> Option<i64> {
    static LAST: Mutex<(Uptime, Option<i64>)> = Mutex::new((Uptime::ZERO, None));
    let mut last = LAST.lock().ok()?;
    if clock::now() >= last.0 + Duration::from_secs(1) {
        *last = (clock::now(), oom_kills());
    }
    last.1
}

fn thread_time() -> Duration {
    clock_gettime(ClockId::ThreadCPUTime).try_into().unwrap_or_default()
}
