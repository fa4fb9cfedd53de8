//! How the event loop reaches an attempt, whatever its thread is doing.

use std::{
    io, mem,
    os::fd::OwnedFd,
    sync::{
        Arc, Mutex, MutexGuard, PoisonError,
        atomic::{AtomicBool, AtomicI32, AtomicU64, Ordering::SeqCst},
    },
};

use allot_common::{signals, states::Stream, wire::worker::FIRST_ALLOWANCE};
use rustix::process::{Pid, Signal, kill_process};

use super::{
    guests::Guests,
    spawn::{self, Exit, Spawned},
};

/// How an attempt is to be stopped.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Urgency {
    /// A program that runs is left alone for now.
    Doom,
    Terminate,
    Kill,
}

impl Urgency {
    pub(super) fn signals(self) -> &'static [Signal] {
        match self {
            // A stopped process would not act on SIGTERM.
            Self::Doom | Self::Terminate => &[Signal::TERM, Signal::CONT],
            Self::Kill => &[Signal::KILL],
        }
    }
}

pub(super) struct Handle {
    /// An eventfd that the thread polls.
    pub(super) bell: Arc<OwnedFd>,
    state: Mutex<State>,
    guests: Mutex<Guests>,
    /// The id of a process that has not loaded its program yet, or 0. The thread is suspended meanwhile.
    newborn: AtomicI32,
    allowed: [AtomicU64; 2],
    done: AtomicBool,
}

#[derive(Default)]
struct State {
    /// The first process. It is reaped only under this lock, so its id, group and session are nobody else's.
    leader: Option<Pid>,
    stop: Option<Urgency>,
    /// Whether a signal came before the first process had ended.
    signalled: bool,
    /// Its gang's port, once every member is staged.
    port: Option<u16>,
    /// Users' signals that the thread has yet to send.
    signals: Vec<signals::Signal>,
}

impl Handle {
    pub(super) fn new(bell: Arc<OwnedFd>, paced: bool) -> Self {
        let allowed = [(); 2].map(|()| AtomicU64::new(if paced { FIRST_ALLOWANCE } else { u64::MAX }));
        Self {
            bell,
            state: Mutex::default(),
            guests: Mutex::default(),
            newborn: AtomicI32::new(0),
            allowed,
            done: AtomicBool::new(false),
        }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn guests(&self) -> MutexGuard<'_, Guests> {
        self.guests.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Wakes the thread.
    pub(super) fn ring(&self) {
        rustix::io::write(&self.bell, &1_u64.to_ne_bytes()).ok();
    }

    /// Has the thread signal the attempt's processes. One that hangs on its way to its program is signalled from here.
    pub(super) fn stop(&self, urgency: Urgency) {
        let mut state = self.state();
        state.stop = state.stop.max(Some(urgency));
        // On a busy machine it may be running its program by now, which a doom leaves alone.
        if let Some(newborn) = Pid::from_raw(self.newborn.load(SeqCst)).filter(|_| urgency > Urgency::Doom) {
            state.signalled |= kill_process(newborn, urgency.signals()[0]).is_ok();
        }
        // A kill counts from when it is wanted, because a sweep may carry it out before the thread does.
        state.signalled |= urgency == Urgency::Kill && state.leader.is_some_and(|pid| !spawn::has_exited(pid));
        self.ring();
    }

    /// Has the thread send a user's signal.
    pub(super) fn signal(&self, signal: signals::Signal) {
        self.state().signals.push(signal);
        self.ring();
    }

    pub(super) fn take_signals(&self) -> Vec<signals::Signal> {
        mem::take(&mut self.state().signals)
    }

    pub(super) fn wanted_stop(&self) -> Option<Urgency> {
        self.state().stop
    }

    pub(super) fn go(&self, port: u16) {
        self.state().port = Some(port);
        self.ring();
    }

    pub(super) fn port(&self) -> Option<u16> {
        self.state().port
    }

    pub(super) fn note_signalled(&self) {
        self.state().signalled = true;
    }

    pub(super) fn was_signalled(&self) -> bool {
        self.state().signalled
    }

    pub(super) fn allow(&self, stream: Stream, up_to: u64) {
        self.allowed[stream as usize].fetch_max(up_to, SeqCst);
        self.ring();
    }

    /// How far the stream with this number may run.
    pub(super) fn allowance(&self, stream: usize) -> u64 {
        self.allowed[stream].load(SeqCst)
    }

    /// Takes charge of the process that `spawn` makes, from the moment that it gives its id.
    pub(super) fn adopt(&self, spawn: impl FnOnce(&AtomicI32) -> io::Result<Spawned>) -> io::Result<Pid> {
        let Spawned { pid, failure } = spawn(&self.newborn)?;
        let mut state = self.state();
        self.newborn.store(0, SeqCst);
        state.leader = Some(pid);
        // A sweep may have killed it already.
        state.signalled |= state.stop == Some(Urgency::Kill);
        drop(state);
        failure.map_or(Ok(pid), |error| self.reap().and(Err(error)))
    }

    /// The same for a guest, which the caller has to reap.
    pub(super) fn adopt_guest(&self, spawn: impl FnOnce(&AtomicI32) -> io::Result<Spawned>) -> io::Result<Pid> {
        let Spawned { pid, failure } = spawn(&self.newborn)?;
        let _state = self.state();
        self.newborn.store(0, SeqCst);
        failure.map_or(Ok(pid), |error| spawn::reap(pid).and(Err(error)))
    }

    /// Reaps the first process, which must have exited.
    pub(super) fn reap(&self) -> io::Result<Exit> {
        let mut state = self.state();
        spawn::reap(state.leader.take().ok_or(io::ErrorKind::NotFound)?)
    }

    /// Acts on the first process and on each guest, none of which is reaped meanwhile.
    pub(super) fn with_leaders(&self, act: impl Fn(Pid)) {
        self.state().leader.into_iter().for_each(&act);
        self.guests().pids().for_each(act);
    }

    /// The thread is free for another attempt.
    pub(super) fn finish(&self) {
        *self.guests() = Guests::closed();
        self.done.store(true, SeqCst);
    }

    pub(super) fn is_done(&self) -> bool {
        self.done.load(SeqCst)
    }
}

#[cfg(test)]
mod tests {
    use std::process::{Command, Stdio};

    use rustix::{
        event::{EventfdFlags, eventfd},
        process::{WaitId, WaitIdOptions, waitid},
    };

    use super::*;

    #[test]
    fn a_doom_spares_a_program_that_its_thread_has_not_seen_start() {
        let handle = Handle::new(Arc::new(eventfd(0, EventfdFlags::CLOEXEC).unwrap()), false);
        let mut child = Command::new("cat").stdin(Stdio::piped()).spawn().unwrap();
        handle.newborn.store(child.id() as i32, SeqCst);
        handle.stop(Urgency::Doom);
        assert!(child.wait().unwrap().success());
    }

    #[test]
    fn a_kill_counts_even_if_the_process_is_dead_before_its_thread_has_seen_it_start() {
        let handle = Handle::new(Arc::new(eventfd(0, EventfdFlags::CLOEXEC).unwrap()), false);
        handle.stop(Urgency::Kill);
        let mut child = Command::new("cat").stdin(Stdio::piped()).spawn().unwrap();
        child.kill().unwrap();
        let pid = Pid::from_child(&child);
        waitid(WaitId::Pid(pid), WaitIdOptions::EXITED | WaitIdOptions::NOWAIT).unwrap();
        handle.adopt(|_| Ok(Spawned { pid, failure: None })).unwrap();
        child.wait().unwrap();
        assert!(handle.was_signalled());
    }

    #[test]
    fn a_wanted_kill_counts_whoever_carries_it_out() {
        for comes_first in [false, true] {
            let handle = Handle::new(Arc::new(eventfd(0, EventfdFlags::CLOEXEC).unwrap()), false);
            let mut child = Command::new("cat").stdin(Stdio::piped()).spawn().unwrap();
            if comes_first {
                handle.stop(Urgency::Kill);
            }
            handle.adopt(|_| Ok(Spawned { pid: Pid::from_child(&child), failure: None })).unwrap();
            if !comes_first {
                handle.stop(Urgency::Kill);
            }
            child.kill().unwrap();
            child.wait().unwrap();
            assert!(handle.was_signalled());
        }
    }
}
