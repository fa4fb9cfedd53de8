//! What starts, signals and measures attempts. Each kind of task has an executor of its own.
//!
//! An executor decides nothing: time limits, grace periods, memory limits and outcomes of stops are the session's.

use std::sync::Arc;

use allot_common::{
    calls::Value,
    failure::Failure,
    ids::AttemptId,
    signals::Signal,
    states::{Outcome, Stream},
    wire::{
        exec::{Call, ExecId},
        worker::{Assignment, Ending, Output, Reading},
    },
};

use crate::time::{Uptime, earliest};

/// What the session wants done about an attempt.
#[derive(Debug)]
pub enum Instruction {
    /// Begin it.
    Start(Start),
    /// Steer one that has begun.
    Steer(AttemptId, Control),
    /// Do something about a client that reaches into one.
    Exec(ExecId, ExecStep),
}

/// What can be done about an exec.
#[derive(Debug, Clone, PartialEq)]
pub enum ExecStep {
    /// Answer the call, and give the client its process.
    Open(Arc<Call>),
    /// Answer the call with this secret, and carry on there.
    Reconnect(String),
    /// Answer the call with this secret, only to say no.
    Refuse(String, Failure),
    /// Ask the process and its descendants to end.
    HangUp,
    /// End them.
    Kill,
    /// Forget the client. A process that runs on is never shown an end of input that the client did not send.
    Close,
}

/// What an executor tells the session about an exec.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum ExecNews {
    /// A call has been answered.
    Connected,
    /// That connection is lost.
    Disconnected,
    /// The master says that the client has gone.
    Left,
    /// The process has ended, or it is the task's own and has had all its input.
    Settled,
}

/// An attempt to begin.
#[derive(Debug, Clone)]
pub struct Start {
    /// What to run.
    pub task: Arc<Assignment>,
    /// Whether its `--setup` runs first.
    pub setup: bool,
    /// When its time limit ends.
    pub deadline: Option<Uptime>,
}

/// What can be done to an attempt that has begun.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Control {
    /// Send this to its program, if that runs.
    Signal(Signal),
    /// It is about to be asked to end. If it ends from now on, that counts as the work of a signal.
    Doom,
    /// Ask all of it to end.
    Terminate,
    /// End all of it.
    Kill,
    /// Let this stream of a paced attempt run up to this offset.
    Allow(Stream, u64),
    /// Let a member of a gang run, with this port.
    Go(u16),
    /// Forget it. If it has not ended it is stuck, and must never run again.
    Release,
}

/// What an executor tells the session.
#[derive(Debug)]
pub enum Progress {
    /// Some output.
    Output(Output),
    /// The attempt's `--setup` has succeeded.
    SetUp(AttemptId),
    /// It is a member of a gang, and only waits for [`Control::Go`]. Rank 0 names a port that is free.
    Staged(AttemptId, u16),
    /// How it stands, and how many bytes of memory count against its limit.
    Measured(Reading, u64),
    /// Nothing of it is left.
    Ended(AttemptId, Conclusion),
}

/// How an attempt ended, as its executor saw it.
#[derive(Debug)]
pub struct Conclusion {
    /// The last of its output.
    pub output: Vec<Output>,
    /// What it returned or raised, if it is a call.
    pub value: Option<Value>,
    /// Its own result. The session fills in the duration.
    pub ending: Ending,
    /// Whether a signal reached it before it had ended by itself. Then the outcome is the session's to give.
    pub signalled: bool,
}

impl Conclusion {
    /// An attempt that ended by itself.
    pub fn of(ending: Ending) -> Self {
        Self { output: Vec::new(), value: None, ending, signalled: false }
    }

    /// One that a signal ended, with no process status.
    pub fn signalled() -> Self {
        Self { signalled: true, ..Self::of(Ending::plain(Outcome::Failed, 0)) }
    }
}

/// Runs one kind of task. What is known at once goes in `progress`, and the rest reaches the driver later.
pub trait Executor: Send {
    /// Whether this is its kind of task.
    fn takes(&self, start: &Start) -> bool;

    /// Begins an attempt, which it ends with one [`Progress::Ended`].
    fn start(&mut self, now: Uptime, start: Start, progress: &mut Vec<Progress>);

    /// Steers an attempt, if it has that one.
    fn steer(&mut self, now: Uptime, attempt: AttemptId, control: Control, progress: &mut Vec<Progress>);

    /// Takes a step of an exec, if its attempts have processes.
    fn exec(&mut self, _exec: ExecId, _step: &ExecStep) {}

    /// When it next wants [`Self::keep_time`].
    fn next_due(&self) -> Option<Uptime> {
        None
    }

    /// Acts on its timers.
    fn keep_time(&mut self, _now: Uptime, _progress: &mut Vec<Progress>) {}
}

/// A worker's executors. The first that takes an attempt runs it.
pub struct Executors(pub Vec<Box<dyn Executor>>);

impl Executors {
    /// Carries out an instruction.
    pub fn obey(&mut self, now: Uptime, instruction: Instruction, progress: &mut Vec<Progress>) {
        match instruction {
            Instruction::Start(start) => match self.0.iter_mut().find(|executor| executor.takes(&start)) {
                Some(executor) => executor.start(now, start, progress),
                None => {
                    let ending = Ending::explained(Outcome::NotStarted, "this worker cannot run that kind of task");
                    progress.push(Progress::Ended(start.task.attempt, Conclusion::of(ending)));
                }
            },
            Instruction::Steer(attempt, control) => {
                self.0.iter_mut().for_each(|executor| executor.steer(now, attempt, control, progress));
            }
            Instruction::Exec(exec, step) => self.0.iter_mut().for_each(|executor| executor.exec(exec, &step)),
        }
    }

    /// When one of them next wants [`Self::keep_time`].
    pub fn next_due(&self) -> Option<Uptime> {
        earliest(self.0.iter().map(|executor| executor.next_due()))
    }

    /// Acts on their timers.
    pub fn keep_time(&mut self, now: Uptime, progress: &mut Vec<Progress>) {
        self.0.iter_mut().for_each(|executor| executor.keep_time(now, progress));
    }
}
