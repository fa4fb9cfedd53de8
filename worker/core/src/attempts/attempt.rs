//! One attempt on the worker: its phase, why it is being stopped, and what is due for it next.

use std::{sync::Arc, time::Duration};

use allot_common::{
    signals::Signal,
    states::{Outcome, Phase},
    units::Span,
    wire::worker::{Assignment, Consumption, Ending, Reading},
};

use crate::time::{Uptime, earliest};

/// An attempt whose program has not loaded after this long is given up, so that another node can try.
const START_PATIENCE: Span = Span::seconds(300);
/// An attempt that has not ended this long after it was killed is stuck in the kernel, where it runs no more code of
/// its own. It is reported as over.
const KILL_PATIENCE: Duration = Duration::from_secs(5);

/// Why the worker stops an attempt.
#[derive(Debug, Clone)]
pub(crate) struct StopReason {
    pub(crate) outcome: Outcome,
    pub(crate) message: Option<String>,
}

impl StopReason {
    pub(crate) fn new(outcome: Outcome, message: impl Into<String>) -> Self {
        Self { outcome, message: Some(message.into()) }
    }

    /// Replaces an ending's own outcome.
    pub(crate) fn passed_on(self, ending: Ending) -> Ending {
        Ending { outcome: self.outcome, message: self.message, ..ending }
    }
}

/// How far a stop has come.
pub(super) struct Stopping {
    /// The first one stands.
    pub(super) reason: StopReason,
    pub(super) killed: bool,
    /// When it was asked to end, or killed.
    pub(super) since: Uptime,
    /// How long it has from then.
    pub(super) grace: Duration,
    /// When it is asked to end, while it has only been warned.
    pub(super) terminate_at: Option<Uptime>,
}

pub(super) struct Attempt {
    pub(super) task: Arc<Assignment>,
    pub(super) received: Uptime,
    /// `Queued` until an executor has it. A stop does not change it.
    phase: Phase,
    phase_began: Uptime,
    pub(super) used: Consumption,
    /// Its setup has begun, and has not succeeded yet.
    pub(super) installing: bool,
    /// It has no command of its own, so what runs now is its setup alone. Its own executor comes after.
    pub(super) set_up_apart: bool,
    /// It is a member of a gang, and waits for the others for as long as they take.
    pub(super) is_staged: bool,
    /// When it got its `--signal`, which comes only once.
    warned: Option<Uptime>,
    pub(super) stopping: Option<Stopping>,
    /// Whether the master has yet to hear how it stands.
    pub(super) untold: bool,
    /// Its entry among the timers.
    pub(super) due: Option<Uptime>,
}

impl Attempt {
    pub(super) fn new(task: Assignment, now: Uptime) -> Self {
        Self {
            task: Arc::new(task),
            received: now,
            phase: Phase::Queued,
            phase_began: now,
            used: Consumption::default(),
            installing: false,
            set_up_apart: false,
            is_staged: false,
            warned: None,
            stopping: None,
            untold: false,
            due: None,
        }
    }

    pub(super) fn has_begun(&self) -> bool {
        self.phase != Phase::Queued
    }

    /// Says whether that is a change.
    pub(super) fn enter(&mut self, phase: Phase, now: Uptime) -> bool {
        let changes = self.phase != phase;
        if changes {
            (self.phase, self.phase_began) = (phase, now);
        }
        changes
    }

    /// Its wait for the other members is over, and its program has yet to load.
    pub(super) fn go(&mut self, now: Uptime) {
        (self.is_staged, self.phase_began) = (false, now);
    }

    pub(super) fn reading(&self) -> Reading {
        let phase = if self.stopping.is_some() { Phase::Stopping } else { self.phase };
        Reading { attempt: self.task.attempt, phase, used: Some(self.used) }
    }

    /// The limit is on the program, however long it takes to tidy up after it.
    pub(super) fn limit_ends(&self) -> Option<Uptime> {
        self.task
            .time_limit_ms
            .filter(|_| self.phase != Phase::Fetching)
            .map(|limit| self.received + Duration::from_millis(limit))
    }

    /// When its `--signal` is due for its time limit. A program that starts after that time gets it then.
    pub(super) fn warning_due(&self) -> Option<Uptime> {
        let warning = self.task.launch.forewarning?;
        let is_awaited = self.warned.is_none() && self.stopping.is_none() && self.phase == Phase::Running;
        Some(self.limit_ends()?.saturating_sub(warning.ahead.duration())).filter(|_| is_awaited)
    }

    /// Its `--signal`, unless it has had that.
    pub(super) fn warn(&mut self, now: Uptime) -> Option<Signal> {
        let warning = self.task.launch.forewarning.filter(|_| self.warned.is_none())?;
        self.warned = Some(now);
        Some(warning.signal)
    }

    /// How long a preemption that begins now can put SIGTERM off, for a program that wants a warning. The last tenth
    /// of the grace is kept for SIGTERM.
    pub(super) fn respite_ends(&self, now: Uptime, grace: Duration) -> Option<Uptime> {
        let warning = self.task.launch.forewarning.filter(|_| !self.installing && !self.is_staged)?;
        let wanted = self.warned.unwrap_or(now) + warning.ahead.duration();
        earliest([Some(wanted), Some(now + grace - grace / 10), self.limit_ends()])
    }

    pub(super) fn next_due(&self) -> Option<Uptime> {
        match &self.stopping {
            Some(Stopping { terminate_at: Some(due), .. }) => Some(*due),
            Some(stopping) => Some(stopping.since + if stopping.killed { KILL_PATIENCE } else { stopping.grace }),
            None => {
                // Files take as long as they take, and wait for a master that is away.
                let awaits_files = self.task.launch.files.as_ref().is_some_and(|files| files.brings_any());
                let start_ends = (self.phase == Phase::Staging && !self.is_staged && !awaits_files)
                    .then(|| self.phase_began + START_PATIENCE.duration());
                earliest([self.warning_due(), self.limit_ends(), start_ends])
            }
        }
    }

    /// Why an attempt that nobody is stopping has come due.
    pub(super) fn overdue(&self, now: Uptime) -> StopReason {
        match self.task.time_limit_ms.filter(|_| self.limit_ends().is_some_and(|end| end <= now)) {
            Some(ms) => StopReason::new(Outcome::TimedOut, format!("it ran past its time limit of {}", Span { ms })),
            None => StopReason::new(Outcome::NotStarted, format!("it had not started after {START_PATIENCE}; {HANGS}")),
        }
    }

    /// The ending of an attempt that a kill did not end.
    pub(super) fn stuck(&self) -> Option<Ending> {
        let StopReason { outcome, message } = &self.stopping.as_ref().filter(|stopping| stopping.killed)?.reason;
        let stuck = format!("it was killed, but is stuck in the kernel; {HANGS}");
        Some(Ending::explained(*outcome, message.as_ref().map_or(stuck.clone(), |why| format!("{why}. Then {stuck}"))))
    }
}

const HANGS: &str = "a file system that holds its folder, program or output may be hanging on this node";
