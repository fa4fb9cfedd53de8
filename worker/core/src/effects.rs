//! What a session hears from its driver, and what it asks of it.

use std::sync::Arc;

use allot_common::{
    failure::Failure,
    wire::{
        exec::ExecId,
        worker::{FromWorker, ToWorker},
    },
};

use crate::{
    executor::{ExecNews, Instruction, Progress},
    time::Uptime,
};

/// Something that has happened.
#[derive(Debug)]
pub enum Event {
    /// The answer to [`Effect::Dial`]: the certificate of the master that has greeted the worker, or why none has.
    Dialled(Result<String, Failure>),
    /// The next message on the connection, or how that was lost.
    Heard(Result<ToWorker, Failure>),
    /// From an executor.
    Progress(Progress),
    /// From an executor, about an exec.
    Exec(ExecId, ExecNews),
    /// The worker is to stop.
    Stop(StopCause),
    /// The answer to [`Effect::Sweep`].
    Swept,
}

/// Why a worker is to stop.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum StopCause {
    /// A first signal: give the tasks their grace period.
    Signal,
    /// A further signal: do not.
    SecondSignal,
    /// Nothing would kill the tasks if this process hung.
    GuardianDied,
}

/// One thing to do.
#[derive(Debug)]
pub enum Effect {
    /// Try once to reach a master.
    Dial,
    /// Send this on the connection.
    Send(Arc<FromWorker>),
    /// Close the connection.
    HangUp,
    /// For the executors.
    Execute(Instruction),
    /// Kill every process that any task has started, and wait for that.
    Sweep,
    /// When the tasks must be dead even if this process hangs.
    Deadline(Option<Uptime>),
    /// Output of this much [`weight`](crate::weight) has left the memory.
    Released(usize),
    /// A master has accepted the worker.
    Joined,
    /// A line for the log.
    Notice(String),
    /// A line for the log, about something that is wrong.
    Warning(String),
    /// The session is over.
    Exit(Result<(), Fatal>),
}

/// Why a session has ended badly.
#[derive(Debug)]
pub enum Fatal {
    /// The master will not have this worker.
    Refused(Failure),
    /// Something on this machine has failed.
    Broken(String),
}
