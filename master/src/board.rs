//! What changes too often to be written to the store: the committed standing of unfinished jobs, how their attempts
//! stand, and who reads their output.

use allot_common::{
    ids::{AttemptId, JobId},
    wire::worker::Reading,
};
use allot_core::record::Summary;
use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use tokio::sync::{Notify, watch};
use tokio_util::sync::CancellationToken;

#[derive(Default)]
pub(crate) struct Board {
    summaries: Mutex<FxHashMap<JobId, Summary>>,
    watched: Mutex<FxHashMap<JobId, watch::Sender<Option<Summary>>>>,
    pub(crate) readings: Mutex<FxHashMap<AttemptId, Reading>>,
    /// Woken when a job's end has been committed.
    pub(crate) endings: Notify,
    /// How many readers each paced job has.
    readers: Mutex<FxHashMap<JobId, usize>>,
    /// For each attempt whose token has been shown: cancelled once its end is committed.
    pub(crate) lifelines: Mutex<FxHashMap<AttemptId, CancellationToken>>,
}

/// While it lives, a paced job's tasks wait for their reader.
pub(crate) struct Attendance<'a> {
    job: JobId,
    board: &'a Board,
}

/// Hears of a job's progress and output. The value is none until the job next changes.
pub(crate) struct Watcher<'a> {
    pub(crate) changes: watch::Receiver<Option<Summary>>,
    job: JobId,
    board: &'a Board,
}

impl Board {
    pub(crate) fn post(&self, job: JobId, summary: Summary) {
        if summary.state.is_finished() {
            self.summaries.lock().remove(&job);
            self.endings.notify_one();
        } else {
            self.summaries.lock().insert(job, summary);
        }
        if let Some(watchers) = self.watched.lock().get(&job) {
            watchers.send_replace(Some(summary));
        }
    }

    /// Wakes a job's watchers, because it has new output.
    pub(crate) fn touch(&self, job: JobId) {
        if let Some(watchers) = self.watched.lock().get(&job) {
            watchers.send_modify(|_| {});
        }
    }

    /// Closes the connections of these attempts' tokens.
    pub(crate) fn cut_lifelines(&self, attempts: &[AttemptId]) {
        let mut lifelines = self.lifelines.lock();
        attempts.iter().filter_map(|attempt| lifelines.remove(attempt)).for_each(|lifeline| lifeline.cancel());
    }

    pub(crate) fn summary(&self, job: JobId) -> Option<Summary> {
        self.summaries.lock().get(&job).copied()
    }

    pub(crate) fn for_each(&self, visit: impl FnMut(&Summary)) {
        self.summaries.lock().values().for_each(visit);
    }

    pub(crate) fn attend(&self, job: JobId) -> Attendance<'_> {
        *self.readers.lock().entry(job).or_default() += 1;
        Attendance { job, board: self }
    }

    pub(crate) fn has_reader(&self, job: JobId) -> bool {
        self.readers.lock().contains_key(&job)
    }

    pub(crate) fn watch(&self, job: JobId) -> Watcher<'_> {
        let changes = self.watched.lock().entry(job).or_insert_with(|| watch::Sender::new(None)).subscribe();
        Watcher { changes, job, board: self }
    }
}

impl Drop for Watcher<'_> {
    fn drop(&mut self) {
        let mut watched = self.board.watched.lock();
        if watched.get(&self.job).is_some_and(|watchers| watchers.receiver_count() == 1) {
            watched.remove(&self.job);
        }
    }
}

impl Drop for Attendance<'_> {
    fn drop(&mut self) {
        let mut readers = self.board.readers.lock();
        let others = readers.remove(&self.job).unwrap_or(1) - 1;
        readers.extend((others > 0).then_some((self.job, others)));
    }
}
