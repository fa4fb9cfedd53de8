//! Reaching into a running attempt: the client's request, the master's call to the worker, and what then passes
//! between the client and the process.
//!
//! The worker answers a [`Call`] on a further connection, which the master splices to the client's. From then on both
//! carry only [`Packet`]s. All of it travels as [`Growing`](crate::codec::Growing).

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::{
    failure::Failure,
    ids::AttemptId,
    plan::{Selection, check_launch},
    refuse,
    spec::Launch,
};

/// The most bytes of a stream in one item.
pub const PIECE_BYTES: usize = 64 << 10;
/// The largest frame on a spliced connection.
pub const MAX_PACKET_BYTES: usize = 2 * PIECE_BYTES;
/// Each end has at most this many items that the other has not taken.
pub const WINDOW: u64 = 32;

/// What a client asks for. A repeat, as after a restart of the master, reaches the same process.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Exec {
    /// A random number that tells it from the attempt's other execs.
    pub key: u64,
    /// The task. If that is several, only one of them may be running.
    pub selection: Selection,
    /// Which of the attempt's members.
    pub rank: u32,
    /// The attempt that an earlier try was connected to. Nothing is started then.
    pub resumes: Option<AttemptId>,
    /// What to start. Without it, the client is connected to the task's own program, which waits for that.
    pub program: Option<Program>,
    /// The terminal that the process gets in place of pipes.
    pub terminal: Option<Terminal>,
}

/// A further process of an attempt.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Program {
    /// The program and its arguments, in which no placeholder is replaced.
    pub command: Vec<String>,
    /// Added to the attempt's variables.
    pub env: BTreeMap<String, String>,
    /// Its folder, as seen from the attempt's.
    pub cwd: Option<String>,
}

impl Program {
    /// Refuses what no process could be started with.
    pub fn check(&self) -> Result<(), Failure> {
        let Self { command, env, cwd } = self.clone();
        if command.is_empty() {
            refuse!("there is nothing to run: give a program");
        }
        check_launch(&Launch { command, env, cwd, ..Launch::default() })
    }
}

/// A pseudo-terminal.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Terminal {
    /// The value of `TERM`.
    pub kind: Option<String>,
    /// Its size at first.
    pub size: TerminalSize,
}

/// The size of a terminal, in characters.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct TerminalSize {
    /// Its height.
    pub rows: u16,
    /// Its width.
    pub columns: u16,
}

/// Names an exec on its worker.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ExecId {
    /// The attempt.
    pub attempt: AttemptId,
    /// The client's [`Exec::key`].
    pub key: u64,
}

/// The master asks a worker to dial it for a client.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Call {
    /// What the worker is to answer with, so that the master knows the client.
    pub secret: String,
    /// The attempt that the request has led to.
    pub attempt: AttemptId,
    /// The request.
    pub exec: Exec,
}

impl Call {
    /// The exec that it is about.
    pub fn id(&self) -> ExecId {
        ExecId { attempt: self.attempt, key: self.exec.key }
    }
}

/// The first message on the connection that a worker dials for a call.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Pickup {
    /// The call's.
    pub secret: String,
    /// Why the client cannot have what it asks for.
    pub refusal: Option<Failure>,
}

/// One frame on a spliced connection.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum Packet<T> {
    /// The item with this number, from 0. Those that were not taken come again on the next connection.
    Item(u64, T),
    /// This many items have been taken. It is repeated as a sign of life.
    Taken(u64),
    /// An item that overtakes the others, and comes at most once.
    Urgent(T),
    /// From the master to the worker: the client has gone.
    Left,
}

/// From the client.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum ToProcess {
    /// The first item. The process starts on it, so none starts that the client does not know of.
    Begin,
    /// Some input.
    Input(#[serde(with = "serde_bytes")] Vec<u8>),
    /// The input is complete.
    InputEnd,
    /// Urgent: the signal of this number, for the process and its group.
    Signal(i32),
    /// Urgent: the terminal's new size.
    Resize(TerminalSize),
}

/// To the client.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum FromProcess {
    /// The program runs, and input may follow.
    Started,
    /// Some standard output, or what the terminal shows.
    Stdout(#[serde(with = "serde_bytes")] Vec<u8>),
    /// Some standard error.
    Stderr(#[serde(with = "serde_bytes")] Vec<u8>),
    /// The last item.
    Ended(ExecEnding),
}

/// How the process ended.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct ExecEnding {
    /// Its exit code, which is 127 if it could not be started.
    pub exit_code: Option<i32>,
    /// The signal that killed it.
    pub signal: Option<i32>,
    /// What went wrong, where those do not say it all.
    pub message: Option<String>,
}

impl ExecEnding {
    /// That of a process that could not be started.
    pub fn unstarted(why: impl Into<String>) -> Self {
        Self { exit_code: Some(127), signal: None, message: Some(why.into()) }
    }

    /// The exit code that a shell would give.
    pub fn code(&self) -> u8 {
        self.exit_code.or(self.signal.map(|signal| 128 + signal)).and_then(|code| code.try_into().ok()).unwrap_or(1)
    }
}
