//! Seeing a process out: passing its output on, measuring and signalling it, until nothing of it is left.

use std::{
    io,
    os::fd::{AsFd, BorrowedFd, OwnedFd},
    time::Duration,
};

use allot_common::{
    ids::AttemptId,
    states::Phase,
    wire::worker::{Consumption, Output, Reading},
};
use allot_worker_core::executor::Progress;
use rustix::process::{Pid, PidfdFlags, pidfd_open};

use super::{
    command::Setting,
    family::Family,
    gauge::Gauge,
    handle::Urgency,
    orphans::RunId,
    output::Pump,
    spawn::{Exit, has_exited},
};
use crate::clock;

/// The pauses between looks at processes whose end no file descriptor announces.
const FIRST_PAUSE: Duration = Duration::from_micros(250);
const LONGEST_PAUSE: Duration = Duration::from_millis(50);
/// How long killed processes are waited for. Any that are stuck in the kernel run no more code of their own.
const PATIENCE: Duration = Duration::from_secs(4);

pub(super) struct Watch<'a, 'p> {
    setting: &'a Setting<'a>,
    phase: Phase,
    leader: Pid,
    /// Readable once that has exited, on kernels that have such a thing.
    exit: Option<OwnedFd>,
    family: Family<'a>,
    pump: &'a mut Pump<'p>,
    gauge: &'a mut Gauge,
    sent: Option<Urgency>,
}

impl<'a, 'p> Watch<'a, 'p> {
    pub(super) fn new(
        setting: &'a Setting,
        run: RunId,
        leader: Pid,
        phase: Phase,
        pump: &'a mut Pump<'p>,
        gauge: &'a mut Gauge,
    ) -> Self {
        gauge.begin_run();
        let exit = pidfd_open(leader, PidfdFlags::empty()).ok();
        Self { setting, phase, leader, exit, family: Family::new(setting, run, leader), pump, gauge, sent: None }
    }

    pub(super) fn see_out(mut self) -> io::Result<Exit> {
        self.await_event(None, Duration::MAX);
        if self.phase == Phase::Running {
            self.setting.handle.guests().close();
        }
        self.await_the_rest();
        self.family.see_guests_off();
        self.pump.drain();
        let exit = self.setting.handle.reap()?;
        self.gauge.end_run(self.setting, &exit, self.family.reaped);
        Ok(exit)
    }

    /// Waits until the process has exited, `other` is readable, or patience runs out.
    pub(super) fn await_event(&mut self, other: Option<BorrowedFd>, patience: Duration) {
        let until = clock::now().saturating_add(patience);
        while let Some(left) = until.checked_sub(clock::now()) {
            let wait = self.do_what_is_due().min(left);
            let has_come = match &self.exit {
                Some(exit) => self.pump.turn(&[Some(exit.as_fd()), other], wait),
                None => self.pump.turn(&[other], wait.min(LONGEST_PAUSE)) || self.has_exited(),
            };
            if has_come {
                return;
            }
        }
    }

    pub(super) fn has_exited(&self) -> bool {
        has_exited(self.leader)
    }

    /// Takes in what a runner says that it has used.
    pub(super) fn note_cpu(&mut self, cpu_us: u64) {
        if self.gauge.used.peak_mem == 0 {
            self.gauge.look(self.setting, &mut self.family);
        }
        self.gauge.used.cpu_us = self.gauge.used.cpu_us.max(cpu_us);
    }

    /// The last of a call's output, and what it has used.
    pub(super) fn settle_call(&mut self) -> (Vec<Output>, Consumption) {
        self.pump.catch_up();
        let used = self.gauge.share();
        self.gauge.settled_us += used.cpu_us;
        (self.pump.take_rest(), used)
    }

    /// Goes on with a runner's next call.
    pub(super) fn turn_to(&mut self, attempt: AttemptId) {
        self.pump.turn_to(attempt);
        // These were for the last one.
        self.setting.handle.take_signals();
    }

    /// What the first process leaves behind is killed, unless it is in its grace period: the session ends that.
    fn await_the_rest(&mut self) {
        let (mut pause, mut give_up) = (FIRST_PAUSE, None);
        loop {
            let in_grace = self.sent.is_some_and(|sent| sent < Urgency::Kill) && self.setting.handle.was_signalled();
            if !self.family.clear_away(in_grace) {
                return;
            }
            if !in_grace && clock::now() >= *give_up.get_or_insert_with(|| clock::now() + PATIENCE) {
                return tracing::warn!("killed processes of attempt {} have not exited", self.setting.task.attempt);
            }
            let until = clock::now() + pause;
            while let Some(left) = until.checked_sub(clock::now()) {
                let wait = self.do_what_is_due();
                self.pump.turn(&[], left.min(wait));
            }
            pause = (pause * 2).min(LONGEST_PAUSE);
        }
    }

    /// Sends the signals that are wanted, and measures if it is time. Gives how long it is until the next look.
    fn do_what_is_due(&mut self) -> Duration {
        let Setting { handle, site, .. } = self.setting;
        // Taken first, so that a doom that was decided before them is noted before they are sent.
        let signals = handle.take_signals();
        if let Some(urgency) = handle.wanted_stop().filter(|wanted| Some(*wanted) > self.sent) {
            if !has_exited(self.leader) {
                handle.note_signalled();
            }
            if urgency > Urgency::Doom {
                self.family.signal(urgency);
            }
            self.sent = Some(urgency);
        }
        signals.into_iter().filter(|_| self.phase == Phase::Running).for_each(|signal| self.family.pass_on(signal));
        if self.phase == Phase::Running && self.sent.is_none() {
            self.family.admit_guests();
        }
        self.family.see_guests_off();
        if clock::now() >= self.gauge.next_look {
            let held = self.gauge.look(self.setting, &mut self.family);
            let reading = Reading { attempt: self.pump.attempt, phase: self.phase, used: Some(self.gauge.share()) };
            (site.tell)(Progress::Measured(reading, held));
        }
        self.gauge.next_look.saturating_sub(clock::now())
    }
}
