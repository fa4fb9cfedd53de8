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

/// When a process ends that waits for something.
const NEVER: u64 = u64::MAX;

struct Process {
    /// When its setup succeeds, if that is still to come.
    set_up_ms: Option<u64>,
    ends_ms: u64,
    outcome: Outcome,
    signalled: bool,
    /// If it is a member of a gang.
    member: Option<Member>,
}

struct Member {
    rank: u32,
    /// When it is staged, if that is still to come.
    staged_ms: Option<u64>,
    /// How long its own work takes.
    takes_ms: u64,
}

impl Process {
    fn rank(&self) -> u32 {
        self.member.as_ref().map_or(0, |member| member.rank)
    }
}

#[derive(Default)]
pub(super) struct Processes {
    running: BTreeMap<AttemptId, Process>,
    progress: Vec<Progress>,
}

impl Processes {
    /// The command's one word is the chance of failure, in percent.
    pub(super) fn start(&mut self, Start { task, setup, .. }: &Start, fails: bool, around: &mut Surroundings) {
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
        let member = task.seat.as_ref().filter(|_| outcome != Outcome::NotStarted).map(|seat| Member {
            rank: seat.rank,
            staged_ms: Some(set_up_ms.unwrap_or(now_ms) + dice.lag(1000)),
            takes_ms: if seat.held { NEVER } else { takes_ms },
        });
        let (ends_ms, phase) =
            if member.is_some() { (NEVER, Phase::Staging) } else { (now_ms + takes_ms, Phase::Running) };
        let member = member.or(task.seat.as_ref().map(|seat| Member { rank: seat.rank, staged_ms: None, takes_ms }));
        self.running.insert(attempt, Process { set_up_ms, ends_ms, outcome, signalled: false, member });
        let reading = Reading { attempt, phase, used: Some(Consumption::default()) };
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
            Control::Doom | Control::Terminate => around.dice.lag(TERMINATE_MS),
            Control::Kill => around.dice.roll(0..=KILL_MS),
            Control::Allow(..) | Control::Signal(_) => return,
            Control::Go(_) => {
                around.audit.on_go(attempt, process.rank());
                let reading = Reading { attempt, phase: Phase::Running, used: Some(Consumption::default()) };
                process.ends_ms =
                    around.agenda.now_ms.saturating_add(process.member.as_ref().map_or(0, |it| it.takes_ms));
                return self.progress.push(Progress::Measured(reading, 0));
            }
            Control::Release => panic!("attempt {attempt} is given up while it runs"),
        };
        (process.ends_ms, process.signalled) = (process.ends_ms.min(around.agenda.now_ms + within_ms), true);
    }

    pub(super) fn next_end_ms(&self) -> Option<u64> {
        let dues = |it: &Process| [it.set_up_ms, it.member.as_ref().and_then(|it| it.staged_ms), Some(it.ends_ms)];
        self.running.values().flat_map(dues).flatten().min().filter(|due_ms| *due_ms < NEVER)
    }

    /// What has happened by now.
    pub(super) fn take_progress(&mut self, around: &mut Surroundings) -> impl Iterator<Item = Progress> + use<> {
        let now_ms = around.agenda.now_ms;
        for (attempt, process) in &mut self.running {
            self.progress
                .extend(process.set_up_ms.take_if(|at_ms| *at_ms <= now_ms).map(|_| Progress::SetUp(*attempt)));
            let Some(member) = &mut process.member else { continue };
            if member.staged_ms.take_if(|at_ms| *at_ms <= now_ms).is_some() {
                around.audit.on_staged(*attempt, member.rank);
                self.progress.push(Progress::Staged(*attempt, 1));
            }
            // Like a real collective, it waits for a member that is late, and hangs if one has died.
            if process.ends_ms <= now_ms && process.outcome == Outcome::Succeeded && !process.signalled {
                process.ends_ms =
                    around.audit.may_finish(*attempt).map_or(now_ms + 500, |may| if may { now_ms } else { NEVER });
            }
        }
        for (attempt, process) in self.running.extract_if(.., |_, it| it.ends_ms <= now_ms) {
            let Process { outcome, signalled, .. } = process;
            around.audit.on_exit(attempt, process.rank(), outcome == Outcome::Succeeded && !signalled);
            self.progress
                .push(Progress::Ended(attempt, Conclusion { signalled, ..Conclusion::of(Ending::plain(outcome, 0)) }));
        }
        mem::take(&mut self.progress).into_iter()
    }

    pub(super) fn die(&mut self, around: &mut Surroundings) {
        mem::take(&mut self.running)
            .into_iter()
            .for_each(|(attempt, it)| around.audit.on_exit(attempt, it.rank(), false));
    }
}
