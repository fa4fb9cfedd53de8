//! The executor of `--sleep`: tasks that only hold their resources for a while.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use allot_common::{
    ids::AttemptId,
    states::{Outcome, Phase},
    wire::worker::{Assignment, Consumption, Ending, Reading},
};
use rustc_hash::FxHashMap;

use crate::{
    executor::{Conclusion, Control, Executor, Progress, Start},
    time::Uptime,
};

/// The tasks that sleep.
#[derive(Default)]
pub struct Sleeps {
    ends: FxHashMap<AttemptId, Uptime>,
    timers: BTreeSet<(Uptime, AttemptId)>,
    /// Members of gangs that wait for the others.
    staged: BTreeMap<AttemptId, Arc<Assignment>>,
}

fn slept() -> Conclusion {
    Conclusion::of(Ending { exit_code: Some(0), ..Ending::plain(Outcome::Succeeded, 0) })
}

impl Sleeps {
    fn begin(&mut self, now: Uptime, task: &Assignment, progress: &mut Vec<Progress>) {
        let attempt = task.attempt;
        if task.sleep_ms == 0 {
            return progress.push(Progress::Ended(attempt, slept()));
        }
        // One that is longer than its time limit does not succeed, however late the limit is noticed.
        let too_long = task.time_limit_ms.is_some_and(|limit| limit < task.sleep_ms);
        let end = if too_long { Uptime::MAX } else { now + Duration::from_millis(task.sleep_ms) };
        self.ends.insert(attempt, end);
        self.timers.extend((!too_long).then_some((end, attempt)));
        let reading = Reading { attempt, phase: Phase::Running, used: Some(Consumption::default()) };
        progress.push(Progress::Measured(reading, 0));
    }
}

impl Executor for Sleeps {
    fn takes(&self, start: &Start) -> bool {
        start.task.launch.command.is_empty() && !start.setup
    }

    fn start(&mut self, now: Uptime, Start { task, .. }: Start, progress: &mut Vec<Progress>) {
        if task.seat.is_none() {
            return self.begin(now, &task, progress);
        }
        progress.push(Progress::Staged(task.attempt, 0));
        self.staged.insert(task.attempt, task);
    }

    fn steer(&mut self, now: Uptime, attempt: AttemptId, control: Control, progress: &mut Vec<Progress>) {
        if let Control::Go(_) | Control::Terminate | Control::Kill = control
            && let Some(task) = self.staged.remove(&attempt)
        {
            match control {
                Control::Go(_) => self.begin(now, &task, progress),
                _ => progress.push(Progress::Ended(attempt, Conclusion::signalled())),
            }
        } else if matches!(control, Control::Terminate | Control::Kill)
            && let Some(end) = self.ends.remove(&attempt)
        {
            self.timers.remove(&(end, attempt));
            progress.push(Progress::Ended(attempt, if end <= now { slept() } else { Conclusion::signalled() }));
        }
    }

    fn next_due(&self) -> Option<Uptime> {
        self.timers.first().map(|(end, _)| *end)
    }

    fn keep_time(&mut self, now: Uptime, progress: &mut Vec<Progress>) {
        while let Some(&(_, attempt)) = self.timers.first().filter(|(end, _)| *end <= now) {
            self.timers.pop_first();
            self.ends.remove(&attempt);
            progress.push(Progress::Ended(attempt, slept()));
        }
    }
}
