//! Protocol 1, which workers of release 0.1.0 speak and keep their spool in. These types are frozen, and share
//! nothing with the rest; only the conversions at the end may change.

#![expect(missing_docs, reason = "each is described by its namesake in `worker`")]

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::worker as now;
use crate::{
    ids::{self, JobId},
    offer::{Capabilities, Offer, first_release},
    spec, states,
    units::Milli,
};

/// The number in such a worker's greeting.
pub const VERSION: u32 = 1;

type Labels = BTreeMap<String, String>;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum FromWorker {
    Join(Box<Join>),
    Heartbeat { sent_ms: u64, serial: u32, cpu_permille: u32, mem: u64 },
    Reports(Vec<Report>),
    Leaving,
    Goodbye,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum ToWorker {
    Terms { serial: u32, lease_ms: u64, heartbeat_ms: u64, silence_ms: u64, grace_ms: u64 },
    Refused { reason: String, try_again: bool },
    Beat { sent_ms: u64 },
    Start(Vec<Assignment>),
    Stop(AttemptId, Outcome),
    Ack,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Join {
    name: String,
    identity: u64,
    session: u64,
    cpus: u64,
    mem: u64,
    gpus: u32,
    labels: Labels,
    holding: Vec<AttemptId>,
    provisioned: Labels,
    leaving: bool,
    lifetime_ms: Option<u64>,
}

/// The job, group, position and number.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct AttemptId(u64, u32, u32, u32);

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Assignment {
    attempt: AttemptId,
    group: String,
    index: i64,
    launch: Launch,
    sleep_ms: u64,
    line: Option<String>,
    frames: Vec<i64>,
    cpus: u64,
    mem: u64,
    devices: Vec<u32>,
    time_limit_ms: Option<u64>,
    provision: Labels,
    run_as: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
struct Launch {
    command: Vec<String>,
    sleep_ms: u64,
    cwd: Option<String>,
    env: Labels,
    stdout: Destination,
    stderr: Destination,
    no_expand: bool,
    setup: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
enum Destination {
    Kept,
    Discarded,
    File(String),
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum Report {
    Output {
        attempt: AttemptId,
        is_stderr: bool,
        offset: u64,
        #[serde(with = "serde_bytes")]
        bytes: Vec<u8>,
    },
    Ended {
        attempt: AttemptId,
        outcome: Outcome,
        exit_code: Option<i32>,
        signal: Option<i32>,
        message: Option<String>,
        ran_ms: u64,
        setup_failed: bool,
    },
}

/// Declares the outcomes, and maps each to its namesake and back.
macro_rules! outcomes {
    ($($name:ident),*) => {
        #[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
        pub enum Outcome { $($name),* }

        impl From<Outcome> for states::Outcome {
            fn from(outcome: Outcome) -> Self {
                match outcome { $(Outcome::$name => Self::$name),* }
            }
        }

        impl From<states::Outcome> for Outcome {
            fn from(outcome: states::Outcome) -> Self {
                match outcome {
                    $(states::Outcome::$name => Self::$name,)*
                    states::Outcome::Requeued => Self::Cancelled,
                }
            }
        }
    };
}
outcomes!(Succeeded, Failed, TimedOut, OutOfMemory, NotStarted, Cancelled, Preempted, Lost);

impl From<AttemptId> for ids::AttemptId {
    fn from(AttemptId(job, group, position, number): AttemptId) -> Self {
        Self { job: JobId(job), group, position, number }
    }
}

impl From<ids::AttemptId> for AttemptId {
    fn from(id: ids::AttemptId) -> Self {
        Self(id.job.0, id.group, id.position, id.number)
    }
}

impl From<FromWorker> for now::FromWorker {
    fn from(message: FromWorker) -> Self {
        match message {
            FromWorker::Join(join) => {
                let Join {
                    name,
                    identity,
                    session,
                    cpus,
                    mem,
                    gpus,
                    labels,
                    holding,
                    provisioned,
                    leaving,
                    lifetime_ms,
                } = *join;
                let (version, capabilities) = (first_release(), Capabilities::default());
                let offer = Offer { cpus: Milli(cpus), mem, gpus, labels, version, capabilities, address: None };
                let holding = holding.into_iter().map(Into::into).collect();
                Self::Join(Box::new(now::Join {
                    name,
                    identity,
                    session,
                    offer,
                    holding,
                    provisioned,
                    leaving,
                    lifetime_ms,
                }))
            }
            FromWorker::Heartbeat { sent_ms, serial, cpu_permille, mem } => {
                Self::Heartbeat(now::Heartbeat { sent_ms, serial, load: now::Load { cpu_permille, mem } })
            }
            FromWorker::Reports(reports) => Self::Reports(reports.into_iter().map(Into::into).collect()),
            FromWorker::Leaving => Self::Leaving,
            FromWorker::Goodbye => Self::Goodbye,
        }
    }
}

impl From<Report> for now::Report {
    fn from(report: Report) -> Self {
        match report {
            Report::Output { attempt, is_stderr, offset, bytes } => {
                let stream = if is_stderr { states::Stream::Stderr } else { states::Stream::Stdout };
                Self::Output(now::Output { attempt: attempt.into(), stream, offset, bytes })
            }
            Report::Ended { attempt, outcome, exit_code, signal, message, ran_ms, setup_failed } => {
                let plain = now::Ending::plain(outcome.into(), ran_ms);
                Self::Ended(attempt.into(), now::Ending { exit_code, signal, message, setup_failed, ..plain })
            }
        }
    }
}

/// The frames that carry a message. Each assignment holds its whole launch, and so has a frame to itself.
pub fn frames(message: now::ToWorker) -> impl Iterator<Item = ToWorker> {
    let (mut tasks, mut other) = (Vec::new(), None);
    match message {
        now::ToWorker::Start(assignments) => tasks = assignments,
        now::ToWorker::Terms(now::Terms { serial, lease_ms, heartbeat_ms, silence_ms, grace_ms, .. }) => {
            other = Some(ToWorker::Terms { serial, lease_ms, heartbeat_ms, silence_ms, grace_ms });
        }
        now::ToWorker::Refused { reason, try_again } => other = Some(ToWorker::Refused { reason, try_again }),
        now::ToWorker::Beat { sent_ms } => other = Some(ToWorker::Beat { sent_ms }),
        now::ToWorker::Stop(attempt, outcome) => other = Some(ToWorker::Stop(attempt.into(), outcome.into())),
        now::ToWorker::Ack => other = Some(ToWorker::Ack),
        now::ToWorker::Allow(..)
        | now::ToWorker::Call(_)
        | now::ToWorker::Go(..)
        | now::ToWorker::Queue(_)
        | now::ToWorker::Recall
        | now::ToWorker::Signal(..) => {}
    }
    tasks.into_iter().map(|task| ToWorker::Start(vec![assignment(task)])).chain(other)
}

fn assignment(task: now::Assignment) -> Assignment {
    let destination = |destination| match destination {
        spec::Destination::Kept => Destination::Kept,
        spec::Destination::Discarded => Destination::Discarded,
        spec::Destination::File(path) => Destination::File(path),
    };
    let spec::Launch { command, sleep_ms, cwd, env, stdout, stderr, no_expand, setup, .. } = (*task.launch).clone();
    let (stdout, stderr) = (destination(stdout), destination(stderr));
    Assignment {
        attempt: task.attempt.into(),
        group: task.group,
        index: task.index,
        launch: Launch { command, sleep_ms, cwd, env, stdout, stderr, no_expand, setup },
        sleep_ms: task.sleep_ms,
        line: task.line,
        frames: task.frames,
        cpus: task.cpus.0,
        mem: task.mem,
        devices: task.devices,
        time_limit_ms: task.time_limit_ms,
        provision: task.provision,
        run_as: task.run_as,
    }
}
