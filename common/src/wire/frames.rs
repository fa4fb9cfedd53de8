//! The master's messages to a worker as they travel. What a group's tasks have in common crosses a connection once.

use std::{
    collections::BTreeMap,
    sync::{Arc, Weak},
};

use serde::{Deserialize, Serialize};

use super::{
    exec::Call,
    worker::{Assignment, Seat, Terms, ToWorker},
};
use crate::{
    calls::{Blob, CallInput, Value},
    codec::growing,
    failure::Failure,
    ids::AttemptId,
    refuse,
    selector::Labels,
    signals::Signal,
    spec::Launch,
    states::{Outcome, Stream},
    units::Milli,
};

/// How many templates a worker keeps for a connection.
const SLOTS: usize = 64;

/// One frame. But for `Template`, `Start`, `Queue`, `Token`, `Seat`, `Input` and `Part`, each is the [`ToWorker`] of its name.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[expect(missing_docs, reason = "`ToWorker` describes them")]
pub enum Frame {
    Terms(#[serde(with = "growing")] Terms),
    Refused {
        reason: String,
        try_again: bool,
    },
    Beat {
        sent_ms: u64,
    },
    /// Puts a template in a slot, in place of what was there.
    Template(u8, #[serde(with = "growing")] Template),
    Start(Vec<Particulars>),
    Stop(AttemptId, Outcome),
    Ack,
    Allow(AttemptId, Stream, u64),
    Call(#[serde(with = "growing")] Arc<Call>),
    /// The token of an attempt that a `Start` is about to bring.
    Token(AttemptId, String),
    /// The seat of an attempt in the next `Start`.
    Seat(AttemptId, #[serde(with = "growing")] Box<Seat>),
    Go(AttemptId, u16),
    Queue(Vec<Particulars>),
    Recall,
    Signal(AttemptId, Signal),
    /// The input of a call that a `Start` or `Queue` is about to bring.
    Input(AttemptId, Blob),
    /// Its next part.
    Part(AttemptId, Option<Value>),
}

/// The part of an [`Assignment`] that is the same for a group's tasks.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Template {
    group: String,
    launch: Arc<Launch>,
    time_limit_ms: Option<u64>,
    provision: Labels,
    run_as: Option<String>,
}

/// The rest of it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Particulars {
    slot: u8,
    attempt: AttemptId,
    index: i64,
    sleep_ms: u64,
    line: Option<String>,
    frames: Vec<i64>,
    cpus: Milli,
    mem: u64,
    devices: Vec<u32>,
    values: Labels,
}

/// What the master remembers of a template that it has sent. It does not keep a finished job's command alive.
struct Sent {
    launch: Weak<Launch>,
    rest: (String, Option<u64>, Labels, Option<String>),
}

impl Sent {
    fn serves(&self, task: &Assignment) -> bool {
        let (group, time_limit_ms, provision, run_as) = &self.rest;
        self.launch.as_ptr() == Arc::as_ptr(&task.launch)
            && (group, time_limit_ms, provision, run_as)
                == (&task.group, &task.time_limit_ms, &task.provision, &task.run_as)
    }
}

/// The master's end of a connection.
#[derive(Default)]
pub struct Packer {
    slots: Vec<Sent>,
    /// The slot that was taken last when all were in use.
    replaced: usize,
}

impl Packer {
    /// Adds the frames that carry a message.
    pub fn pack(&mut self, message: ToWorker, frames: &mut Vec<Frame>) {
        frames.push(match message {
            ToWorker::Start(tasks) => return self.pack_tasks(tasks, Frame::Start, frames),
            ToWorker::Queue(tasks) => return self.pack_tasks(tasks, Frame::Queue, frames),
            ToWorker::Recall => Frame::Recall,
            ToWorker::Terms(terms) => Frame::Terms(terms),
            ToWorker::Refused { reason, try_again } => Frame::Refused { reason, try_again },
            ToWorker::Beat { sent_ms } => Frame::Beat { sent_ms },
            ToWorker::Stop(attempt, outcome) => Frame::Stop(attempt, outcome),
            ToWorker::Ack => Frame::Ack,
            ToWorker::Signal(attempt, signal) => Frame::Signal(attempt, signal),
            ToWorker::Allow(attempt, stream, up_to) => Frame::Allow(attempt, stream, up_to),
            ToWorker::Call(call) => Frame::Call(call),
            ToWorker::Go(attempt, port) => Frame::Go(attempt, port),
        });
    }

    fn pack_tasks(&mut self, tasks: Vec<Assignment>, frame: fn(Vec<Particulars>) -> Frame, frames: &mut Vec<Frame>) {
        let mut batch = Vec::with_capacity(tasks.len());
        for mut task in tasks {
            let slot = self.slots.iter().position(|sent| sent.serves(&task)).unwrap_or_else(|| {
                // The tasks so far may need the template that this one replaces.
                frames.extend((!batch.is_empty()).then(|| frame(std::mem::take(&mut batch))));
                self.send_template(&task, frames)
            });
            frames.extend(task.seat.take().map(|seat| Frame::Seat(task.attempt, seat)));
            if let Some(call) = task.call.take() {
                frames.push(Frame::Input(task.attempt, call.input));
                frames.extend(call.parts.into_iter().map(|part| Frame::Part(task.attempt, part)));
            }
            frames.extend(task.token.map(|token| Frame::Token(task.attempt, token)));
            let Assignment { attempt, index, sleep_ms, line, frames, cpus, mem, devices, values, .. } = task;
            batch.push(Particulars {
                slot: slot as u8,
                attempt,
                index,
                sleep_ms,
                line,
                frames,
                cpus,
                mem,
                devices,
                values,
            });
        }
        frames.push(frame(batch));
    }

    fn send_template(&mut self, task: &Assignment, frames: &mut Vec<Frame>) -> usize {
        let Assignment { group, launch, time_limit_ms, provision, run_as, .. } = task.clone();
        let rest = (group.clone(), time_limit_ms, provision.clone(), run_as.clone());
        let sent = Sent { launch: Arc::downgrade(&launch), rest };
        let slot = match self.slots.iter().position(|sent| sent.launch.strong_count() == 0) {
            Some(unused) => unused,
            None if self.slots.len() < SLOTS => self.slots.len(),
            None => {
                self.replaced = (self.replaced + 1) % SLOTS;
                self.replaced
            }
        };
        put(&mut self.slots, slot, sent);
        frames.push(Frame::Template(slot as u8, Template { group, launch, time_limit_ms, provision, run_as }));
        slot
    }
}

/// The worker's end of a connection.
#[derive(Default)]
pub struct Unpacker {
    templates: Vec<Template>,
    tokens: BTreeMap<AttemptId, String>,
    seats: BTreeMap<AttemptId, Box<Seat>>,
    inputs: BTreeMap<AttemptId, Box<CallInput>>,
}

impl Unpacker {
    /// The message that a frame completes, if any.
    pub fn unpack(&mut self, frame: Frame) -> Result<Option<ToWorker>, Failure> {
        Ok(Some(match frame {
            Frame::Template(slot, template) => {
                put(&mut self.templates, slot.into(), template);
                return Ok(None);
            }
            Frame::Seat(attempt, seat) => {
                self.seats.insert(attempt, seat);
                return Ok(None);
            }
            Frame::Input(attempt, input) => {
                self.inputs.entry(attempt).or_default().input = input;
                return Ok(None);
            }
            Frame::Part(attempt, part) => {
                self.inputs.entry(attempt).or_default().parts.push(part);
                return Ok(None);
            }
            Frame::Start(tasks) => {
                ToWorker::Start(tasks.into_iter().map(|task| self.fill(task)).collect::<Result<_, _>>()?)
            }
            Frame::Queue(tasks) => {
                ToWorker::Queue(tasks.into_iter().map(|task| self.fill(task)).collect::<Result<_, _>>()?)
            }
            Frame::Recall => ToWorker::Recall,
            Frame::Terms(terms) => ToWorker::Terms(terms),
            Frame::Refused { reason, try_again } => ToWorker::Refused { reason, try_again },
            Frame::Beat { sent_ms } => ToWorker::Beat { sent_ms },
            Frame::Stop(attempt, outcome) => ToWorker::Stop(attempt, outcome),
            Frame::Ack => ToWorker::Ack,
            Frame::Signal(attempt, signal) => ToWorker::Signal(attempt, signal),
            Frame::Allow(attempt, stream, up_to) => ToWorker::Allow(attempt, stream, up_to),
            Frame::Call(call) => ToWorker::Call(call),
            Frame::Token(attempt, token) => {
                self.tokens.insert(attempt, token);
                return Ok(None);
            }
            Frame::Go(attempt, port) => ToWorker::Go(attempt, port),
        }))
    }

    fn fill(&mut self, task: Particulars) -> Result<Assignment, Failure> {
        let Particulars { slot, attempt, index, sleep_ms, line, frames, cpus, mem, devices, values } = task;
        let Some(Template { group, launch, time_limit_ms, provision, run_as }) =
            self.templates.get(usize::from(slot)).cloned()
        else {
            refuse!("malformed message: attempt {attempt} has no template")
        };
        Ok(Assignment {
            attempt,
            group,
            index,
            launch,
            sleep_ms,
            line,
            frames,
            values,
            cpus,
            mem,
            devices,
            time_limit_ms,
            provision,
            run_as,
            token: self.tokens.remove(&attempt),
            seat: self.seats.remove(&attempt),
            call: self.inputs.remove(&attempt),
        })
    }
}

/// Replaces a slot's content, or adds the next slot.
fn put<T>(slots: &mut Vec<T>, slot: usize, content: T) {
    match slots.get_mut(slot) {
        Some(old) => *old = content,
        None => slots.push(content),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ids::JobId;

    fn task(launch: &Arc<Launch>, position: u32) -> Assignment {
        Assignment::of(AttemptId { job: JobId(1), group: 0, position, number: 1 }, launch.clone())
    }

    /// Says how many templates it took to carry each message's tasks across unchanged.
    fn templates(messages: impl IntoIterator<Item = Vec<Assignment>>) -> usize {
        let (mut packer, mut unpacker, mut count) = (Packer::default(), Unpacker::default(), 0);
        for tasks in messages {
            let (mut frames, mut arrived) = (Vec::new(), Vec::new());
            packer.pack(ToWorker::Start(tasks.clone()), &mut frames);
            for frame in frames {
                match unpacker.unpack(frame).unwrap() {
                    Some(ToWorker::Start(tasks)) => arrived.extend(tasks),
                    _ => count += 1,
                }
            }
            assert_eq!(arrived, tasks);
        }
        count
    }

    #[test]
    fn a_group_crosses_once_and_again_when_it_is_edited() {
        let launch = Arc::default();
        let edited = Assignment { time_limit_ms: Some(5), ..task(&launch, 3) };
        assert_eq!(templates([vec![task(&launch, 0), task(&launch, 1)], vec![task(&launch, 2), edited]]), 2);
    }

    #[test]
    fn more_groups_than_slots_keep_their_own_commands() {
        let launches = Vec::from_iter((0..200).map(|sleep_ms| Arc::new(Launch { sleep_ms, ..Launch::default() })));
        let tasks = Vec::from_iter((0..1000).map(|n| task(&launches[n * n % 199], n as u32)));
        assert!(templates(tasks.chunks(150).map(Vec::from)) > SLOTS);
    }
}
