//! Keeping attempts' output within `max_output`: a stream keeps half of that from its start and half from its end.
//!
//! A paced attempt's output is cut only behind its reader, and its worker holds it back to stay near that reader.

use std::collections::BTreeSet;

use allot_common::{
    ids::{AttemptId, JobId},
    states::Stream,
    wire::worker::{FIRST_ALLOWANCE, Output, ToWorker},
};

use super::{Node, pace::Pace};
use crate::{
    effects::{Effects, Outgoing},
    record::Record,
};

/// How far a stream may run ahead of its reader.
const LEAD_BYTES: u64 = 16 << 20;
/// What is kept for a reader beyond `max_output`, from a worker that cannot hold output back.
const MAX_BACKLOG_BYTES: u64 = 1 << 30;
/// How long a reader has to turn up, after an attempt's start or the master's.
const READER_PATIENCE_MS: u64 = 10_000;

impl Node {
    pub(super) fn pace(&mut self, now_ms: u64) -> Box<Pace> {
        let expected_ms = now_ms + READER_PATIENCE_MS;
        self.reader_check_ms.get_or_insert(expected_ms);
        Box::new(Pace { allowed: [FIRST_ALLOWANCE; 2], backlog: 0, expected_ms })
    }

    /// Output of an attempt that was written off is dropped.
    pub(super) fn keep(&mut self, mut output: Output, effects: &mut Effects) {
        let (attempt, stream, most) = (output.attempt, output.stream, self.settings.config.max_output.bytes);
        let Some(held) = self.attempts.get_mut(&attempt) else { return };
        let rank = held.dispatch.attempt.rank();
        let (head, end) = (most / 2, output.offset.saturating_add(output.bytes.len() as u64));
        let mut awaits_reader = false;
        if let Some(pace) = held.pace.as_mut().filter(|pace| pace.is_read()) {
            pace.backlog += output.bytes.len() as u64;
            awaits_reader = pace.backlog <= most + MAX_BACKLOG_BYTES && self.unread != Some(attempt.job);
            if !awaits_reader {
                self.let_run(attempt, effects);
            }
        }
        // A cut takes whole pieces, or the front of one, so no piece may straddle its start.
        if output.offset < head && head < end {
            let rest = Output {
                attempt,
                stream,
                offset: head,
                bytes: output.bytes.split_off((head - output.offset) as usize),
            };
            effects.record(Record::Output(rank, std::mem::replace(&mut output, rest)));
        }
        effects.record(Record::Output(rank, output));
        if !awaits_reader {
            self.cut(attempt, rank, stream, end, effects);
        }
    }

    /// Cuts a stream as if it ended here. Its last piece always stays, since readers' cursors and repeats go by that.
    fn cut(&self, attempt: AttemptId, rank: u32, stream: Stream, end: u64, effects: &mut Effects) {
        let most = self.settings.config.max_output.bytes;
        let (head, tail) = (most / 2, most.div_ceil(2).max(1));
        if end > head + tail {
            effects.record(Record::Cut(attempt, rank, stream, head, end - tail));
        }
    }

    pub(super) fn on_read(&mut self, attempt: AttemptId, rank: u32, stream: Stream, up_to: u64, effects: &mut Effects) {
        self.unread.take_if(|job| *job == attempt.job);
        self.cut(attempt, rank, stream, up_to, effects);
        let Some(pace) = self.attempts.get_mut(&attempt).and_then(|held| held.pace.as_mut()) else { return };
        let allowed = pace.allowed[stream as usize].max(up_to + LEAD_BYTES);
        (pace.allowed[stream as usize], pace.backlog) = (allowed, 0);
        self.to_worker(ToWorker::Allow(attempt, stream, allowed), effects);
    }

    pub(super) fn on_unread(&mut self, job: JobId, effects: &mut Effects) {
        self.unread = Some(job);
        let attempts = Vec::from_iter(self.attempts.keys().copied().filter(|attempt| attempt.job == job));
        attempts.into_iter().for_each(|attempt| self.let_run(attempt, effects));
    }

    fn let_run(&mut self, attempt: AttemptId, effects: &mut Effects) {
        let Some(pace) = self.attempts.get_mut(&attempt).and_then(|held| held.pace.as_mut()) else { return };
        pace.allowed = [u64::MAX; 2];
        Stream::ALL.iter().for_each(|stream| self.to_worker(ToWorker::Allow(attempt, *stream, u64::MAX), effects));
    }

    /// The last connection may have lost some.
    pub(super) fn repeat_allowances(&self, effects: &mut Effects) {
        for (attempt, pace) in self.attempts.iter().filter_map(|(id, held)| Some((*id, held.pace.as_ref()?))) {
            for (stream, allowed) in Stream::ALL.iter().zip(pace.allowed) {
                self.to_worker(ToWorker::Allow(attempt, *stream, allowed), effects);
            }
        }
    }

    /// No task may wait for a reader that has gone.
    pub(super) fn check_readers(&mut self, now_ms: u64, effects: &mut Effects) {
        if self.reader_check_ms.take_if(|at_ms| *at_ms <= now_ms).is_none() {
            return;
        }
        let paced = self.attempts.iter().filter_map(|(id, held)| Some((id.job, held.pace.as_ref()?)));
        let mut jobs = BTreeSet::new();
        for (job, pace) in paced.filter(|(_, pace)| pace.is_read()) {
            self.reader_check_ms = Some(now_ms + READER_PATIENCE_MS / 2);
            jobs.extend((pace.expected_ms <= now_ms).then_some(job));
        }
        jobs.into_iter().for_each(|job| effects.now(Outgoing::FindReader(job, self.id)));
    }
}
