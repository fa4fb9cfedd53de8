//! An attempt's guests: the processes that clients have started in it, and the clients that wait for theirs.

use std::{
    os::{fd::OwnedFd, unix::process::ExitStatusExt},
    process::ExitStatus,
    sync::Arc,
};

use allot_common::wire::{
    exec::{Call, ExecEnding},
    worker::Consumption,
};
use rustix::process::{Pid, PidfdFlags, pidfd_open};
use tokio::sync::oneshot;

use super::{ends::Three, spawn};
use crate::container::Detached;

/// A client that waits for its process.
pub(super) struct Arrival {
    pub(super) call: Arc<Call>,
    pub(super) answer: oneshot::Sender<Result<Connected, String>>,
}

/// What a client is given of its process.
pub(super) struct Connected {
    pub(super) ends: Three,
    /// Readable once it has exited.
    pub(super) pidfd: Option<OwnedFd>,
    pub(super) ending: oneshot::Receiver<ExecEnding>,
}

impl Arrival {
    /// Gives the client this process, and the caller the way to tell of its end.
    pub(super) fn connect(self, process: Pid, ends: Three) -> oneshot::Sender<ExecEnding> {
        let (tell, ending) = oneshot::channel();
        self.answer.send(Ok(Connected { ends, pidfd: pidfd_open(process, PidfdFlags::empty()).ok(), ending })).ok();
        tell
    }
}

pub(super) fn ending_of(status: ExitStatus) -> ExecEnding {
    ExecEnding { exit_code: status.code(), signal: status.signal(), message: None }
}

struct Guest {
    key: u64,
    pid: Pid,
    container: Option<Detached>,
    tell: oneshot::Sender<ExecEnding>,
}

impl Guest {
    /// The process that its signals are meant for: the first in its container, or else itself.
    fn program(&self) -> Pid {
        self.container.as_ref().and_then(Detached::program).unwrap_or(self.pid)
    }
}

/// It is behind a lock, under which alone guests are reaped: so their ids and groups are nobody else's.
#[derive(Default)]
pub(super) struct Guests {
    waiting: Vec<Arrival>,
    running: Vec<Guest>,
    /// The attempt's program has ended, and no guest starts any more.
    closed: bool,
}

impl Guests {
    pub(super) fn closed() -> Self {
        Self { closed: true, ..Self::default() }
    }

    pub(super) fn arrive(&mut self, arrival: Arrival) {
        self.waiting.extend((!self.closed).then_some(arrival));
    }

    pub(super) fn close(&mut self) {
        (self.closed, self.waiting) = (true, Vec::new());
    }

    /// The next client that waits for the task's `own` program, or else for one of its own.
    pub(super) fn next_arrival(&mut self, own: bool) -> Option<Arrival> {
        self.waiting.retain(|arrival| !arrival.answer.is_closed());
        let at = self.waiting.iter().position(|arrival| arrival.call.exec.program.is_none() == own)?;
        Some(self.waiting.remove(at))
    }

    pub(super) fn add(&mut self, arrival: Arrival, pid: Pid, container: Option<Detached>, ends: Three) {
        self.running.push(Guest { key: arrival.call.exec.key, pid, container, tell: arrival.connect(pid, ends) });
    }

    pub(super) fn pids(&self) -> impl Iterator<Item = Pid> {
        self.running.iter().map(|guest| guest.pid)
    }

    pub(super) fn programs(&self) -> impl Iterator<Item = Pid> {
        self.running.iter().map(Guest::program)
    }

    pub(super) fn program(&self, key: u64) -> Option<Pid> {
        self.find(key).map(Guest::program)
    }

    /// Whether a guest's container has no program yet, or none any more.
    pub(super) fn lacks_program(&self, key: u64) -> bool {
        self.find(key).and_then(|guest| guest.container.as_ref()).is_some_and(|it| it.program().is_none())
    }

    fn find(&self, key: u64) -> Option<&Guest> {
        self.running.iter().find(|guest| guest.key == key)
    }

    /// Reaps a guest that has exited, tells its client, and gives what it used.
    pub(super) fn see_off(&mut self, pid: Pid, attempt_ends: bool) -> Option<Consumption> {
        let guest = self.running.extract_if(.., |guest| guest.pid == pid).next()?;
        let exit = spawn::reap(pid).ok()?;
        let message = exit.status.signal().filter(|_| attempt_ends).map(|_| "it ended with its attempt".into());
        guest.tell.send(ExecEnding { message, ..ending_of(exit.status) }).ok();
        Some(exit.used)
    }
}
