//! The reports in memory: those that wait, and the window of frames that are sent but unacknowledged.

use std::{collections::VecDeque, sync::Arc};

use allot_common::{
    ids::AttemptId,
    wire::worker::{FromWorker, REPORT_WINDOW, Report},
};
use rustc_hash::FxHashSet;

/// A batch ends with the report that takes it past this.
const BATCH_BYTES: usize = 512 << 10;

/// Where a sent frame is kept, should it have to be sent again.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Origin {
    Memory,
    Spool { end: u64 },
}

#[derive(Debug, Default)]
pub(crate) struct Outbox {
    waiting: VecDeque<Report>,
    sent: VecDeque<(Arc<FromWorker>, Origin)>,
    results: FxHashSet<AttemptId>,
}

/// What a piece of output counts for in the worker's memory, its bookkeeping included.
pub fn weight(bytes: &[u8]) -> usize {
    bytes.len() + 128
}

/// What the output and values among these reports count for.
pub(crate) fn output_weight(reports: &[Report]) -> usize {
    reports.iter().filter_map(Report::bytes).map(weight).sum()
}

impl Outbox {
    pub(crate) fn push(&mut self, report: Report) {
        self.note_result(&report);
        self.waiting.push_back(report);
    }

    /// Counts a result as unacknowledged, wherever it is kept.
    pub(crate) fn note_result(&mut self, report: &Report) {
        self.results.extend(report.result().map(|(attempt, _)| attempt));
    }

    pub(crate) fn results(&self) -> &FxHashSet<AttemptId> {
        &self.results
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.waiting.is_empty() && self.sent.is_empty()
    }

    pub(crate) fn has_room(&self) -> bool {
        self.sent.len() < REPORT_WINDOW
    }

    /// Takes a frame's worth of the oldest waiting reports.
    pub(crate) fn take_batch(&mut self) -> Option<Vec<Report>> {
        let mut bytes = 0;
        let fitting = self.waiting.iter().take_while(|report| {
            let fits = bytes < BATCH_BYTES;
            bytes += weight(
                report.bytes().or_else(|| Some(report.result()?.1.message.as_ref()?.as_bytes())).unwrap_or_default(),
            );
            fits
        });
        let count = fitting.count();
        (count > 0).then(|| self.waiting.drain(..count).collect())
    }

    pub(crate) fn put_back(&mut self, batch: Vec<Report>) {
        batch.into_iter().rev().for_each(|report| self.waiting.push_front(report));
    }

    /// Enters a batch in the window, and gives its frame.
    pub(crate) fn send(&mut self, batch: Vec<Report>, origin: Origin) -> Arc<FromWorker> {
        let frame = Arc::new(FromWorker::Reports(batch));
        self.sent.push_back((frame.clone(), origin));
        frame
    }

    /// Forgets the oldest sent frame. Gives its origin and the weight of its output.
    pub(crate) fn acknowledge(&mut self) -> Option<(Origin, usize)> {
        let (frame, origin) = self.sent.pop_front()?;
        let FromWorker::Reports(batch) = &*frame else { return None };
        for (attempt, _) in batch.iter().filter_map(Report::result) {
            self.results.remove(&attempt);
        }
        Some((origin, output_weight(batch)))
    }

    /// Empties the window. What the spool does not have waits again, ahead of the rest.
    pub(crate) fn rewind(&mut self) {
        while let Some((frame, origin)) = self.sent.pop_back() {
            if let (Origin::Memory, FromWorker::Reports(batch)) = (origin, Arc::unwrap_or_clone(frame)) {
                self.put_back(batch);
            }
        }
    }
}

#[cfg(test)]
pub(crate) mod tests {
    use allot_common::{
        codec::encode,
        ids::JobId,
        states::{Outcome, Stream},
        wire::worker::{Ending, MAX_REPORT_BYTES, Output},
    };

    use super::*;

    fn attempt(position: u32) -> AttemptId {
        AttemptId { job: JobId(1), group: 0, position, number: 1 }
    }

    pub(crate) fn ended(position: u32) -> Report {
        Report::Ended(attempt(position), Ending::plain(Outcome::Succeeded, 0))
    }

    #[test]
    fn a_result_is_held_until_its_frame_is_acknowledged() {
        let mut outbox = Outbox::default();
        for position in 0..REPORT_WINDOW as u32 {
            assert!(outbox.has_room());
            outbox.push(ended(position));
            let batch = outbox.take_batch().unwrap();
            outbox.send(batch, Origin::Memory);
        }
        assert!(!outbox.has_room());
        assert_eq!(outbox.acknowledge(), Some((Origin::Memory, 0)));
        assert!(outbox.has_room());
        assert!(!outbox.results().contains(&attempt(0)) && outbox.results().contains(&attempt(1)));

        outbox.push(ended(REPORT_WINDOW as u32));
        outbox.rewind();
        assert_eq!(outbox.take_batch().unwrap(), (1..=REPORT_WINDOW as u32).map(ended).collect::<Vec<_>>());
    }

    #[test]
    fn frames_stay_well_under_the_limit() {
        let mut outbox = Outbox::default();
        let output = Output { attempt: attempt(0), stream: Stream::Stdout, offset: 0, bytes: vec![0; 64 << 10] };
        (0..200).for_each(|_| outbox.push(Report::Output(output.clone())));
        let batches: Vec<_> = std::iter::from_fn(|| outbox.take_batch()).collect();
        assert!(batches.iter().all(|batch| encode(batch).unwrap().len() < MAX_REPORT_BYTES / 8));
        assert_eq!(batches.iter().map(Vec::len).sum::<usize>(), 200);
    }
}
