//! Made-up processes, in place of the executors: how long each takes, and how it ends.

use std::{collections::BTreeMap, mem};

use allot_common::{
    ids::AttemptId,
    states::{Outcome, Phase, Stream},
    wire::worker::{Consumption, Ending, Output, Reading},
};
use allot_worker_core::executor::{Conclusion, Control, Progress, Start};

use crate::world::Surroundings;

/// How long SIGKILL may take. The master's margin on a lease has to cover it.
const KILL_MS: u64 = 1500;
/// Longer than any grace period, so that some tasks have to be killed.
const TERMINATE_MS: u64 = 4000;

struct Process {
    /// When its setup succeeds, if that is still to come.
    set_up_ms: Option<u64>,
    ends_ms: u64,
    outcome: Outcome,
    signalled: bool,
}

#[derive(Default)]
pub(super) struct Processes {
    running: BTreeMap<AttemptId, Process>,
    progress: Vec<Progress>,
}

impl Processes {
    /// The command's one word is the chance of failure, in percent.
    pub(super) fn start(&mut self, Start { task, setup }: &Start, fails: bool, around: &mut Surroundings) {
        let (now_ms, dice, attempt) = (around.agenda.now_ms, &mut around.dice, task.attempt);
        let failure_chance = task.launch.command[0].parse().expect("the workload writes a number");
        let takes_ms = dice.roll(task.sleep_ms / 2..=task.sleep_ms);
        let (takes_ms, outcome) = match () {
            () if *setup && dice.percent(10) => (0, Outcome::NotStarted),
            () if fails => (0, Outcome::Failed),
            () if dice.percent(failure_chance) => (takes_ms, dice.pick(&[Outcome::Failed, Outcome::OutOfMemory])),
            () => (takes_ms, Outcome::Succeeded),
        };
        let set_up_ms = (*setup && outcome != Outcome::NotStarted).then(|| now_ms + dice.roll(0..=takes_ms));
        self.running.insert(attempt, Process { set_up_ms, ends_ms: now_ms + takes_ms, outcome, signalled: false });
        let reading = Reading { attempt, phase: Phase::Running, used: Some(Consumption::default()) };
        self.progress.push(Progress::Measured(reading, 0));
        if dice.percent(20) {
            self.progress.push(Progress::Output(Output {
                attempt,
                stream: Stream::Stdout,
                offset: 0,
                bytes: vec![b'.'],
            }));
        }
    }

    pub(super) fn steer(&mut self, attempt: AttemptId, control: Control, around: &mut Surroundings) {
        let Some(process) = self.running.get_mut(&attempt) else { return };
        let within_ms = match control {
            Control::Terminate => around.dice.lag(TERMINATE_MS),
            Control::Kill => around.dice.roll(0..=KILL_MS),
            Control::Allow(..) => return,
            Control::Release => panic!("attempt {attempt} is given up while it runs"),
        };
        (process.ends_ms, process.signalled) = (process.ends_ms.min(around.agenda.now_ms + within_ms), true);
    }

    pub(super) fn next_end_ms(&self) -> Option<u64> {
        self.running.values().flat_map(|process| process.set_up_ms.into_iter().chain([process.ends_ms])).min()
    }

    /// What has happened by now.
    pub(super) fn take_progress(&mut self, around: &mut Surroundings) -> impl Iterator<Item = Progress> + use<> {
        let now_ms = around.agenda.now_ms;
        for (attempt, process) in &mut self.running {
            self.progress
                .extend(process.set_up_ms.take_if(|at_ms| *at_ms <= now_ms).map(|_| Progress::SetUp(*attempt)));
        }
        for (attempt, Process { outcome, signalled, .. }) in self.running.extract_if(.., |_, it| it.ends_ms <= now_ms) {
            around.audit.on_exit(attempt);
            self.progress
                .push(Progress::Ended(attempt, Conclusion { signalled, ..Conclusion::of(Ending::plain(outcome, 0)) }));
        }
        mem::take(&mut self.progress).into_iter()
    }

    pub(super) fn die(&mut self, around: &mut Surroundings) {
        mem::take(&mut self.running).into_keys().for_each(|attempt| around.audit.on_exit(attempt));
    }
}
