//! A runner as its thread sees it: one call after another, for as long as its process lives and it is wanted.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::SeqCst},
        mpsc::Receiver,
    },
    time::Duration,
};

use allot_common::{
    calls::Value,
    states::Outcome,
    wire::worker::{Assignment, Ending},
};
use allot_worker_core::{
    executor::{Conclusion, Progress},
    weight,
};

use super::{command::Setting, handle::Urgency, hatch::Hatch, watch::Watch};

/// How long a runner has to exit by itself, once its input has ended.
const PARTING: Duration = Duration::from_secs(2);

pub(super) struct Shift {
    calls: Receiver<Arc<Assignment>>,
    /// Whether every call so far has been concluded.
    is_free: Arc<AtomicBool>,
    /// The call that has not been.
    current: Option<Arc<Assignment>>,
    /// One that found the process dead, and needs another.
    next: Option<Arc<Assignment>>,
}

impl Shift {
    pub(super) fn new(first: Arc<Assignment>, calls: Receiver<Arc<Assignment>>, is_free: Arc<AtomicBool>) -> Self {
        Self { calls, is_free, current: None, next: Some(first) }
    }

    /// The call for which a process is to be started, if any.
    pub(super) fn begin(&mut self) -> Option<Arc<Assignment>> {
        self.current = self.next.take();
        self.current.clone()
    }

    /// What the end of the process means for the call that it was at, if any.
    pub(super) fn end(&mut self, mut conclusion: Conclusion) -> Option<Progress> {
        let ending = &mut conclusion.ending;
        if let Some(code) = ending.exit_code.filter(|_| ending.message.is_none()) {
            ending.outcome = Outcome::Failed;
            ending.message = Some(format!("its runner exited with code {code}, and gave no answer"));
        }
        self.current.take().map(|task| Progress::Ended(task.attempt, conclusion))
    }

    /// Returns when the process has exited, or is about to.
    pub(super) fn work(&mut self, setting: &Setting, watch: &mut Watch, mut hatch: Hatch) {
        while let Some(task) = self.current.clone() {
            let (ending, value) = match serve(setting, watch, &mut hatch, &task) {
                Ok(Some(served)) => served,
                Ok(None) => return,
                Err(ending) => (ending, None),
            };
            let is_stopped = setting.handle.wanted_stop().is_some();
            let signalled = is_stopped && (value.is_none() || setting.handle.was_signalled());
            let (output, used) = watch.settle_call();
            value.iter().for_each(|value| setting.site.budget.spend(weight(value.inline())));
            let conclusion = Conclusion { output, value, ending: Ending { used: Some(used), ..ending }, signalled };
            self.is_free.store(true, SeqCst);
            (setting.site.tell)(Progress::Ended(task.attempt, conclusion));

            self.current = self.calls.recv().ok();
            if watch.has_exited() {
                self.next = self.current.take();
                return;
            }
            self.current.iter().for_each(|task| watch.turn_to(task.attempt));
        }
        hatch.close();
        watch.await_event(None, PARTING);
        setting.handle.stop(Urgency::Kill);
    }
}

/// Gives nothing if the process exits without an answer.
fn serve(
    setting: &Setting,
    watch: &mut Watch,
    hatch: &mut Hatch,
    task: &Assignment,
) -> Result<Option<(Ending, Option<Value>)>, Ending> {
    let failed = |message| Ending::explained(Outcome::Failed, message);
    hatch.ask(setting, task).map_err(|message| Ending::explained(Outcome::NotStarted, message))?;
    let answer = loop {
        watch.await_event(Some(hatch.bell()), Duration::MAX);
        // Nothing that it says after a malformed answer could be trusted.
        match hatch.listen().inspect_err(|_| setting.handle.stop(Urgency::Kill)).map_err(failed)? {
            Some(answer) => break answer,
            None if watch.has_exited() => return Ok(None),
            None => {}
        }
    };
    watch.note_cpu(answer.cpu_us);
    let value = hatch.value(setting, &answer).map_err(failed)?;
    Ok(Some((answer.error.map_or(Ending::plain(Outcome::Succeeded, 0), failed), Some(value))))
}
