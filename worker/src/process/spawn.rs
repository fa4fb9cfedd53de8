//! Creating a process without copying the worker: `clone` with shared memory, then `execve`.
//!
//! That is what `posix_spawn` does. But glibc's maps a stack and makes 128 signal calls for each process, and it
//! can set neither a cgroup nor a user.

#![expect(unsafe_code, reason = "the child runs in the worker's memory until it has called execve")]

use std::{
    ffi::{CStr, CString, c_char},
    fs::{self, File},
    io::{self, Write},
    mem,
    os::{fd::BorrowedFd, unix::process::ExitStatusExt},
    process::ExitStatus,
    ptr,
    sync::atomic::{AtomicI32, Ordering::SeqCst},
};

use allot_common::wire::worker::Consumption;
use nix::{
    libc,
    sched::{CloneFlags, clone},
    sys::{
        resource::{UsageWho, getrusage},
        signal::{SigHandler, SigSet, SigmaskHow, Signal, signal},
    },
};
use rustix::{
    io::{Errno, retry_on_intr},
    process::{
        Pid, Resource, Rlimit, WaitId, WaitIdOptions, chdir, getpid, ioctl_tiocsctty, setrlimit, setsid, waitid,
    },
    stdio::{dup2_stderr, dup2_stdin, dup2_stdout},
};

use super::user::User;

const STACK_BYTES: usize = 16 << 10;
/// The kernel's counts of resident pages are not exact.
const RESIDENT_SLACK_BYTES: u64 = 1 << 20;
/// The signals that the worker and Rust's runtime handle or ignore. A handler must never run in the child.
const TAKEN: [Signal; 6] =
    [Signal::SIGTERM, Signal::SIGINT, Signal::SIGHUP, Signal::SIGPIPE, Signal::SIGSEGV, Signal::SIGBUS];
/// The further signals that a terminal sends. A worker that a shell started in the background ignores some.
const OF_TERMINALS: [Signal; 4] = [Signal::SIGQUIT, Signal::SIGTSTP, Signal::SIGTTIN, Signal::SIGTTOU];

/// All that a new process starts with.
pub(super) struct Process<'a> {
    /// The files to try, in turn.
    pub(super) files: &'a [CString],
    pub(super) arguments: &'a [CString],
    pub(super) environment: Vec<&'a CStr>,
    pub(super) folder: &'a CStr,
    /// Standard input, output and error.
    pub(super) streams: [BorrowedFd<'a>; 3],
    /// Whether those are a terminal, which is to control it.
    pub(super) has_terminal: bool,
    /// The file through which it enters its cgroup.
    pub(super) cgroup: Option<&'a File>,
    pub(super) user: Option<&'a User>,
    pub(super) open_files: Rlimit,
}

/// A new process, which has to be reaped even if it has failed to load its program.
pub(super) struct Spawned {
    pub(super) pid: Pid,
    pub(super) failure: Option<io::Error>,
}

/// How a process ended, and what it and the descendants that it waited for used.
pub(super) struct Exit {
    pub(super) status: ExitStatus,
    /// The memory is that of the largest one, or 0 if that cannot be told from the worker's own.
    pub(super) used: Consumption,
    /// The bytes of the pages that they faulted in, up to that size.
    pub(super) touched: u64,
}

impl Process<'_> {
    /// Starts it in a session of its own, apart from the worker's terminal. The calling thread is suspended until the
    /// program has loaded, but the child puts its id in `newborn` at once.
    pub(super) fn spawn(&self, newborn: &AtomicI32) -> io::Result<Spawned> {
        let arguments = pointers(self.arguments.iter().map(CString::as_c_str));
        let environment = pointers(self.environment.iter().copied());
        let mut failure = None;
        let child = Box::new(|| {
            newborn.store(getpid().as_raw_pid(), SeqCst);
            failure = Some(self.enter().err().unwrap_or_else(|| self.execute(&arguments, &environment)));
            127
        });
        let flags = CloneFlags::CLONE_VM | CloneFlags::CLONE_VFORK;
        let mask = SigSet::from_iter(TAKEN).thread_swap_mask(SigmaskHow::SIG_BLOCK)?;
        // SAFETY: the child makes plain system calls on values made before it. It neither allocates, locks nor
        // recurses, and this thread, whose variables it borrows, does not run until it has called execve or exited.
        let cloned = unsafe { clone(child, &mut [0; STACK_BYTES], flags, Some(libc::SIGCHLD)) };
        mask.thread_set_mask().ok();
        let pid = Pid::from_raw(cloned?.as_raw()).ok_or(Errno::SRCH)?;
        Ok(Spawned { pid, failure })
    }

    /// In the child: it enters its cgroup, becomes its user, and only then enters its folder.
    fn enter(&self) -> io::Result<()> {
        setsid()?;
        if self.has_terminal {
            ioctl_tiocsctty(self.streams[0])?;
        }
        dup2_stdin(self.streams[0])?;
        dup2_stdout(self.streams[1])?;
        dup2_stderr(self.streams[2])?;
        self.cgroup.map_or(Ok(()), |mut entrance| entrance.write_all(b"0"))?;
        // A child that hangs further on must not hold the worker's sockets and locks. Before Linux 5.9 it does.
        // SAFETY: the child has a table of descriptors to itself, and uses none of these again.
        unsafe { libc::syscall(libc::SYS_close_range, 3_u32, u32::MAX, 0_u32) };
        setrlimit(Resource::Nofile, self.open_files)?;
        self.user.map_or(Ok(()), User::assume)?;
        for taken in TAKEN.into_iter().chain(OF_TERMINALS.into_iter().filter(|_| self.has_terminal)) {
            // SAFETY: this installs no handler, and the child has a table of handlers to itself.
            unsafe { signal(taken, SigHandler::SigDfl) }?;
        }
        SigSet::empty().thread_set_mask()?;
        Ok(chdir(self.folder)?)
    }

    /// In the child: it returns only if none of the files can be run.
    fn execute(&self, arguments: &[*const c_char], environment: &[*const c_char]) -> io::Error {
        let mut worst = Errno::NOENT;
        for file in self.files {
            // SAFETY: both lists end in a null pointer, and their strings outlive the call.
            unsafe { libc::execve(file.as_ptr(), arguments.as_ptr(), environment.as_ptr()) };
            match Errno::from_raw_os_error(nix::errno::Errno::last_raw()) {
                Errno::NOENT | Errno::NOTDIR => {}
                Errno::ACCESS => worst = Errno::ACCESS,
                // One broken folder on the PATH does not end a search.
                Errno::LOOP | Errno::NAMETOOLONG | Errno::STALE | Errno::NODEV | Errno::TIMEDOUT
                    if self.files.len() > 1 => {}
                other => return other.into(),
            }
        }
        worst.into()
    }
}

/// Keeps from tasks whatever files the worker was started with, beyond the three standard ones.
pub(super) fn withhold_open_files() -> io::Result<()> {
    let numbers = fs::read_dir("/proc/self/fd")?.flatten().filter_map(|entry| entry.file_name().to_str()?.parse().ok());
    for number in numbers.filter(|number| *number > 2) {
        // SAFETY: this only sets a flag, which every file that Rust opens has already.
        unsafe { libc::fcntl(number, libc::F_SETFD, libc::FD_CLOEXEC) };
    }
    Ok(())
}

fn pointers<'a>(strings: impl Iterator<Item = &'a CStr>) -> Vec<*const c_char> {
    strings.map(CStr::as_ptr).chain([ptr::null()]).collect()
}

/// Whether a child has exited. It stays unreaped.
pub(super) fn has_exited(child: Pid) -> bool {
    let options = WaitIdOptions::EXITED | WaitIdOptions::NOWAIT | WaitIdOptions::NOHANG;
    !matches!(waitid(WaitId::Pid(child), options), Ok(None))
}

/// Waits for a child's exit, and frees its id.
pub(super) fn reap(child: Pid) -> io::Result<Exit> {
    // SAFETY: the structure holds only integers.
    let (mut status, mut usage) = (0, unsafe { mem::zeroed::<libc::rusage>() });
    // SAFETY: both pointers are to variables that outlive the call.
    retry_on_intr(|| match unsafe { libc::wait4(child.as_raw_pid(), &mut status, libc::__WALL, &mut usage) } {
        -1 => Err(Errno::from_raw_os_error(nix::errno::Errno::last_raw())),
        _ => Ok(()),
    })?;
    let micros = |time: libc::timeval| time.tv_sec as u64 * 1_000_000 + time.tv_usec as u64;
    // A child that began in the worker's memory counts the worker's size as its own highest.
    let (largest, inherited) =
        (usage.ru_maxrss as u64 * 1024, getrusage(UsageWho::RUSAGE_THREAD)?.max_rss() as u64 * 1024);
    let peak_mem = if largest > inherited + RESIDENT_SLACK_BYTES { largest } else { 0 };
    Ok(Exit {
        status: ExitStatus::from_raw(status),
        used: Consumption { peak_mem, cpu_us: micros(usage.ru_utime) + micros(usage.ru_stime) },
        touched: (usage.ru_minflt as u64 * procfs::page_size()).min(largest),
    })
}
