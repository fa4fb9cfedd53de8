//! What a worker and its node say to each other.
//!
//! The worker opens with `Join`, and sends nothing else until its first `Terms`. Its messages travel as they are, and
//! the master's as [`frames`](super::frames). A new message is appended, and goes only to a peer that is known to
//! understand it. A new field goes in a part that is marked `growing`.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::exec::{Call, Pickup};
use crate::{
    calls::{CallInput, Value},
    codec::growing,
    ids::AttemptId,
    offer::Offer,
    placeholders::Values,
    selector::Labels,
    signals::Signal,
    spec::Launch,
    states::{Outcome, Phase, Stream},
    units::{Milli, Size},
};

/// A worker has at most this many `Reports` frames unacknowledged. The master stops reading one that has
/// twice as many.
pub const REPORT_WINDOW: usize = 8;
/// The largest frame from a worker.
pub const MAX_REPORT_BYTES: usize = 8 << 20;
/// How much of each stream a paced attempt may write before its first `Allow`.
pub const FIRST_ALLOWANCE: u64 = 1 << 20;

/// From the worker.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum FromWorker {
    /// Who it is, and what it holds.
    Join(#[serde(with = "growing")] Box<Join>),
    /// Renews the lease, and reports load.
    Heartbeat(Heartbeat),
    /// Output and results, each attempt's in order. They are sent again until an `Ack` covers them.
    Reports(Vec<Report>),
    /// It is shutting down, and wants no more tasks.
    Leaving,
    /// Every process that it started is dead. The master closes the connection once that is committed.
    Goodbye,
    /// How the attempts stand that have changed. Nothing answers or stores it.
    Readings(#[serde(with = "growing")] Vec<Reading>),
    /// In place of `Join`, on a further connection: the answer to a `Call`.
    Pickup(#[serde(with = "growing")] Box<Pickup>),
    /// This member of a gang waits for its `Go`; rank 0 names a free port. Each connection hears it again.
    Staged(AttemptId, u16),
    /// These successors have not started, and never will. It is not sent again: the next `Join` says as much.
    Returned(Vec<AttemptId>),
    /// In place of `Join`, on a further connection, which then carries only [files](super::files).
    Files,
}

/// To the worker.
#[derive(Debug, Clone, PartialEq)]
pub enum ToWorker {
    /// The join is accepted, or the terms have changed.
    Terms(Terms),
    /// The join is refused, and the connection closes.
    Refused {
        /// Why.
        reason: String,
        /// Whether waiting will help.
        try_again: bool,
    },
    /// A heartbeat arrived: the lease now runs from when it was sent.
    Beat {
        /// That heartbeat's `sent_ms`.
        sent_ms: u64,
    },
    /// Start these. One that the worker already holds is ignored.
    Start(Vec<Assignment>),
    /// Stop this attempt, with SIGTERM and then SIGKILL, and report this outcome. Ignored if it has ended.
    Stop(AttemptId, Outcome),
    /// The oldest unacknowledged `Reports` frame of this connection is committed.
    Ack,
    /// This stream of a paced attempt may run up to this offset.
    Allow(AttemptId, Stream, u64),
    /// A client wants to reach into an attempt.
    Call(Arc<Call>),
    /// Every member of this gang is staged, and rank 0 has this port free. Ignored unless the member waits for it.
    Go(AttemptId, u16),
    /// Keep these successors, and start each when an attempt of its group has succeeded. They go with the connection.
    Queue(Vec<Assignment>),
    /// Give back the successors that have not started.
    Recall,
    /// Send this to an attempt's program. Ignored unless that runs.
    Signal(AttemptId, Signal),
}

/// A worker's first message on each connection.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Join {
    /// The node's name.
    pub name: String,
    /// From the locked identity file. Only this identity may declare the node's attempts dead.
    pub identity: u64,
    /// Different for each process. A new one says that every task of the earlier ones is dead.
    pub session: u64,
    /// What it offers.
    pub offer: Offer,
    /// The attempts that it runs, or whose result is unacknowledged.
    pub holding: Vec<AttemptId>,
    /// The provisioned values that it holds.
    pub provisioned: Labels,
    /// It has come only to deliver reports, and wants no tasks.
    pub leaving: bool,
    /// How long it has left, if it will stop by itself.
    pub lifetime_ms: Option<u64>,
}

/// What a worker must keep to.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Terms {
    /// Heartbeats repeat this, so that the master knows which lease the worker counts with.
    pub serial: u32,
    /// Kill all tasks this long after sending the last `Join` or heartbeat that was answered.
    pub lease_ms: u64,
    /// Send a heartbeat this often.
    pub heartbeat_ms: u64,
    /// Either end gives the connection up after hearing nothing for this long.
    pub silence_ms: u64,
    /// The time between SIGTERM and SIGKILL.
    pub grace_ms: u64,
    /// The bound on a job's own grace.
    #[serde(default)]
    pub max_grace_ms: u64,
}

/// A sign of life.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Heartbeat {
    /// The worker's own clock, which the master only echoes.
    pub sent_ms: u64,
    /// The [`Terms::serial`] in force.
    pub serial: u32,
    /// Measured load.
    pub load: Load,
}

/// A machine's measured load.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct Load {
    /// CPU use, in thousandths of the whole machine.
    pub cpu_permille: u32,
    /// Bytes of memory in use.
    pub mem: u64,
}

/// One attempt to start.
#[derive(Debug, Clone, PartialEq)]
pub struct Assignment {
    /// Which attempt.
    pub attempt: AttemptId,
    /// Its group's name.
    pub group: String,
    /// Its task's index.
    pub index: i64,
    /// What to run.
    pub launch: Arc<Launch>,
    /// If there is no command, how long this task sleeps.
    pub sleep_ms: u64,
    /// Its input line.
    pub line: Option<String>,
    /// Its frames, in a `--frames` group.
    pub frames: Vec<i64>,
    /// Its row or its combination, by name.
    pub values: Labels,
    /// The cores booked.
    pub cpus: Milli,
    /// The bytes of memory to enforce, or 0.
    pub mem: u64,
    /// Its GPUs, as places in the list of those that the worker offers.
    pub devices: Vec<u32>,
    /// How long it may run.
    pub time_limit_ms: Option<u64>,
    /// The values that must be installed first.
    pub provision: Labels,
    /// The user to run it as, under a root worker.
    pub run_as: Option<String>,
    /// The token that acts for its account, with `--with-access`. Its node writes it, and the connection signs it.
    pub token: Option<String>,
    /// Its place in its gang, if it is a member of one.
    pub seat: Option<Box<Seat>>,
    /// What its runner is given, if it is a call. The connection reads that from the store.
    pub call: Option<Box<CallInput>>,
}

/// A member's place in its gang.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Seat {
    /// From 0.
    pub rank: u32,
    /// It runs no command, and only holds its room for rank 0.
    pub held: bool,
    /// Every member, by rank.
    pub peers: Vec<Peer>,
}

/// A member of a gang, as they all know it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Peer {
    /// Where it is reached.
    pub address: String,
    /// Its cores.
    pub cpus: Milli,
}

impl<'a> From<&'a Assignment> for Values<'a> {
    fn from(task: &'a Assignment) -> Self {
        let Assignment { attempt, index, launch, line, frames, values: named, .. } = task;
        Self {
            launch,
            job: Some(attempt.job),
            index: *index,
            attempt: attempt.number,
            line: line.as_deref(),
            frames,
            named,
        }
    }
}

impl Assignment {
    /// An attempt that takes one core, and nothing else.
    pub fn of(attempt: AttemptId, launch: Arc<Launch>) -> Self {
        Self {
            attempt,
            group: String::new(),
            index: attempt.position.into(),
            sleep_ms: launch.sleep_ms,
            launch,
            line: None,
            frames: Vec::new(),
            values: Labels::new(),
            cpus: Milli::ONE,
            mem: 0,
            devices: Vec::new(),
            time_limit_ms: None,
            provision: Labels::new(),
            run_as: None,
            token: None,
            seat: None,
            call: None,
        }
    }

    /// Whether its program waits for a client's input. In a gang, only that of rank 0 does.
    pub fn takes_input(&self) -> bool {
        self.launch.input.is_some() && self.seat.as_ref().is_none_or(|seat| seat.rank == 0)
    }

    /// Whether it is a member of a gang that only holds its room for rank 0.
    pub fn is_held(&self) -> bool {
        self.seat.as_ref().is_some_and(|seat| seat.held)
    }
}

/// Something that an attempt produced.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum Report {
    /// Some output.
    Output(Output),
    /// Its end, after all of its output.
    Ended(AttemptId, Ending),
    /// The same, and the successor that has taken its booking.
    Relieved(AttemptId, Ending, Heir),
    /// What a call has returned or raised, ahead of its end.
    Value(AttemptId, Value),
}

impl Report {
    /// The bytes that the attempt gave, if this carries any.
    pub fn bytes(&self) -> Option<&[u8]> {
        match self {
            Self::Output(output) => Some(&output.bytes),
            Self::Value(_, value) => Some(value.inline()),
            Self::Ended(..) | Self::Relieved(..) => None,
        }
    }

    /// The attempt and its end, if this is one.
    pub fn result(&self) -> Option<(AttemptId, &Ending)> {
        match self {
            Self::Output(_) | Self::Value(..) => None,
            Self::Ended(attempt, ending) | Self::Relieved(attempt, ending, _) => Some((*attempt, ending)),
        }
    }
}

/// A successor that has started.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Heir {
    /// Which one.
    pub attempt: AttemptId,
    /// How long after its predecessor. Rounding does not add up over many heirs, as it would with `ran_ms`.
    pub after_ms: u64,
}

/// A piece of one stream.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Output {
    /// Whose.
    pub attempt: AttemptId,
    /// Which stream.
    pub stream: Stream,
    /// How many bytes of the stream came before. It makes a repeat harmless.
    pub offset: u64,
    /// The output.
    #[serde(with = "serde_bytes")]
    pub bytes: Vec<u8>,
}

/// How an attempt ended.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Ending {
    /// The verdict.
    pub outcome: Outcome,
    /// The first process's exit code.
    pub exit_code: Option<i32>,
    /// The signal that killed it.
    pub signal: Option<i32>,
    /// What went wrong, in words, where an exit code does not say it all.
    pub message: Option<String>,
    /// The time from receiving the assignment to the end, rounded down.
    pub ran_ms: u64,
    /// `--setup` failed or was stopped, so the node holds no value for the attempt's provisioned names.
    pub setup_failed: bool,
    /// What it used, if that was measured.
    pub used: Option<Consumption>,
}

impl Ending {
    /// An ending with no process status.
    pub fn plain(outcome: Outcome, ran_ms: u64) -> Self {
        Self { outcome, exit_code: None, signal: None, message: None, ran_ms, setup_failed: false, used: None }
    }

    /// The same, with its cause in words.
    pub fn explained(outcome: Outcome, message: impl Into<String>) -> Self {
        Self { message: Some(message.into()), ..Self::plain(outcome, 0) }
    }

    /// The ending of an attempt that passed its own limit of this many bytes.
    pub fn out_of_memory(bytes: u64) -> Self {
        Self::explained(
            Outcome::OutOfMemory,
            format!("it used more than its {} of memory; raise --mem", Size { bytes }),
        )
    }
}

/// What an attempt has used, over all its processes.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Consumption {
    /// The most bytes of memory at any one time.
    pub peak_mem: u64,
    /// Microseconds of processor time.
    pub cpu_us: u64,
}

impl Consumption {
    /// The better of two measurements, either of which may have missed something.
    pub fn at_least(self, other: Self) -> Self {
        Self { peak_mem: self.peak_mem.max(other.peak_mem), cpu_us: self.cpu_us.max(other.cpu_us) }
    }
}

/// How an attempt stands that has not ended.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Reading {
    /// Which attempt.
    pub attempt: AttemptId,
    /// How far it has come.
    pub phase: Phase,
    /// What it has used so far, if that is measured.
    pub used: Option<Consumption>,
}
