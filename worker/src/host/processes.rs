//! Finding processes in `/proc`, and signalling exactly the one that was found.

use std::{ffi::OsStr, path::Path, sync::LazyLock};

use procfs::process::{Process, Stat};
use rustix::{
    io::Errno,
    process::{Pid, PidfdFlags, Signal, pidfd_open, pidfd_send_signal},
};

/// A process id and its start time, which tells it from a later process with that id.
pub(crate) type Birth = (i32, u64);

/// Linux can be built without the files that list a thread's children.
static LISTS_CHILDREN: LazyLock<bool> = LazyLock::new(|| Path::new("/proc/thread-self/children").exists());

pub(crate) fn birth(process: &Stat) -> Birth {
    (process.pid, process.starttime)
}

pub(crate) fn find(pid: i32) -> Option<Stat> {
    Process::new(pid).and_then(|process| process.stat()).ok()
}

/// A first thread that exits before the others reads as a zombie too.
pub(crate) fn has_exited(process: &Stat) -> bool {
    matches!(process.state, 'Z' | 'X') && process.num_threads <= 1
}

/// Every process, zombies included.
pub(crate) fn all() -> impl Iterator<Item = Stat> {
    procfs::process::all_processes().into_iter().flatten().filter_map(|process| process.ok()?.stat().ok())
}

pub(crate) fn children(parent: i32) -> Vec<Stat> {
    let is_child = |process: &Stat| process.ppid == parent;
    if !*LISTS_CHILDREN {
        return all().filter(is_child).collect();
    }
    let threads = Process::new(parent).and_then(|process| process.tasks()).into_iter().flatten().flatten();
    let listed = threads.flat_map(|thread| thread.children().unwrap_or_default());
    listed.filter_map(|pid| find(pid as i32)).filter(is_child).collect()
}

/// Whether a process was started with all these variables. None if that cannot be told, as while it loads a program.
pub(crate) fn carries(pid: i32, variables: &[(&str, String)]) -> Option<bool> {
    let found = Process::new(pid).and_then(|process| process.environ()).ok().filter(|found| !found.is_empty())?;
    Some(variables.iter().all(|(name, value)| found.get(OsStr::new(name)).is_some_and(|found| found == &**value)))
}

/// Its resident bytes that are the page cache of files which it has mapped.
pub(crate) fn cached_bytes(pid: i32) -> Option<u64> {
    Some(Process::new(pid).and_then(|process| process.status()).ok()?.rssfile? * 1024)
}

/// Its memory without that cache, and with shared pages divided among those that share them. This is slow to read.
pub(crate) fn proportional_bytes(pid: i32) -> Option<u64> {
    let rollup = Process::new(pid).and_then(|process| process.smaps_rollup()).ok()?;
    let sizes = &rollup.memory_map_rollup.iter().next()?.extension.map;
    Some(sizes.get("Pss")?.saturating_sub(*sizes.get("Pss_File").unwrap_or(&0)))
}

/// Signals a process, unless its id has passed to another.
pub(crate) fn signal(process: &Stat, signals: &[Signal]) -> Result<(), Errno> {
    let handle = pidfd_open(Pid::from_raw(process.pid).ok_or(Errno::SRCH)?, PidfdFlags::empty())?;
    find(process.pid).filter(|found| birth(found) == birth(process)).ok_or(Errno::SRCH)?;
    signals.iter().try_for_each(|signal| pidfd_send_signal(&handle, *signal))
}
