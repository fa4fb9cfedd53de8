//! Output and results on their way to the master. They wait in memory while it is connected, and in the spool
//! while it is not; whatever is in the spool is older than whatever is in memory.

use std::{io, mem, sync::Arc};

use allot_common::{
    ids::AttemptId,
    wire::worker::{FromWorker, Report},
};
use rustc_hash::FxHashSet;

use crate::{
    effects::Effect,
    outbox::{Origin, Outbox, output_weight},
    spool::Spool,
};

/// The spool stops growing here, and tasks that print then wait.
const MAX_SPOOL_BYTES: u64 = 1 << 30;

pub(crate) struct Reports<S> {
    outbox: Outbox,
    pub(crate) spool: S,
    /// Offsets in the spool: of the first unacknowledged batch, and the first unsent one.
    acknowledged: u64,
    sent: u64,
    spool_failing: bool,
}

impl<S: Spool> Reports<S> {
    /// Takes over what an earlier process left in the spool.
    pub(crate) fn open(spool: S) -> io::Result<Self> {
        let (mut outbox, mut at) = (Outbox::default(), 0);
        while at < spool.end() {
            let (batch, end) = spool.read(at)?;
            batch.iter().for_each(|report| outbox.note_result(report));
            at = end;
        }
        Ok(Self { outbox, spool, acknowledged: 0, sent: 0, spool_failing: false })
    }

    pub(crate) fn push(&mut self, report: Report) {
        self.outbox.push(report);
    }

    /// The attempts whose result is unacknowledged.
    pub(crate) fn results(&self) -> &FxHashSet<AttemptId> {
        self.outbox.results()
    }

    /// Whether the master has acknowledged everything.
    pub(crate) fn is_empty(&self) -> bool {
        self.outbox.is_empty() && self.spool.end() == 0
    }

    /// Drops everything, since job ids mean nothing to another master.
    pub(crate) fn start_over(&mut self, master: String, effects: &mut Vec<Effect>) {
        if !self.is_empty() {
            let count = self.results().len();
            effects
                .push(Effect::Warning(format!("this is a new master; dropping {count} results meant for the old one")));
        }
        while let Some(batch) = self.outbox.take_batch() {
            release(output_weight(&batch), effects);
        }
        self.outbox = Outbox::default();
        self.clear_spool(master);
    }

    /// The next frame to send, if there is one and the window has room.
    pub(crate) fn next_frame(&mut self) -> io::Result<Option<Arc<FromWorker>>> {
        if !self.outbox.has_room() {
            return Ok(None);
        }
        if self.sent == self.spool.end() {
            return Ok(self.outbox.take_batch().map(|batch| self.outbox.send(batch, Origin::Memory)));
        }
        let (batch, end) = self.spool.read(self.sent)?;
        self.sent = end;
        Ok(Some(self.outbox.send(batch, Origin::Spool { end })))
    }

    pub(crate) fn acknowledge(&mut self, effects: &mut Vec<Effect>) {
        match self.outbox.acknowledge() {
            Some((Origin::Memory, weight)) => release(weight, effects),
            Some((Origin::Spool { end }, _)) if end == self.spool.end() => self.clear_spool(self.spool.master().into()),
            Some((Origin::Spool { end }, _)) => self.acknowledged = end,
            None => {}
        }
    }

    /// The connection is gone: what it carried without acknowledgement is to be sent again.
    pub(crate) fn rewind(&mut self) {
        self.outbox.rewind();
        self.sent = self.acknowledged;
    }

    /// Moves what is in memory to the spool, as far as that has room. Only for use between connections.
    pub(crate) fn spill(&mut self, effects: &mut Vec<Effect>) {
        self.spill_up_to(MAX_SPOOL_BYTES, effects);
    }

    /// Saves everything for a later process.
    pub(crate) fn close(&mut self, effects: &mut Vec<Effect>) {
        self.rewind();
        self.spill_up_to(u64::MAX, effects);
        if !self.results().is_empty() {
            effects.push(Effect::Notice(format!("{} results wait for this worker's next start", self.results().len())));
        }
    }

    fn spill_up_to(&mut self, spool_bytes: u64, effects: &mut Vec<Effect>) {
        while self.spool.end() < spool_bytes
            && let Some(batch) = self.outbox.take_batch()
        {
            if let Err(error) = self.spool.append(&batch) {
                if !mem::replace(&mut self.spool_failing, true) {
                    effects
                        .push(Effect::Warning(format!("cannot write to the spool: {error}; reports stay in memory")));
                }
                return self.outbox.put_back(batch);
            }
            self.spool_failing = false;
            release(output_weight(&batch), effects);
        }
    }

    fn clear_spool(&mut self, master: String) {
        self.spool.clear(master);
        (self.acknowledged, self.sent) = (0, 0);
    }
}

fn release(weight: usize, effects: &mut Vec<Effect>) {
    effects.extend((weight > 0).then_some(Effect::Released(weight)));
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{outbox::tests::ended, spool::MemorySpool};

    fn send_all(reports: &mut Reports<MemorySpool>) -> Vec<FromWorker> {
        std::iter::from_fn(|| reports.next_frame().unwrap()).map(Arc::unwrap_or_clone).collect()
    }

    fn frame(position: u32) -> FromWorker {
        FromWorker::Reports(vec![ended(position)])
    }

    #[test]
    fn order_holds_across_lost_connections() {
        let (mut reports, effects) = (Reports::open(MemorySpool::default()).unwrap(), &mut Vec::new());
        reports.push(ended(0));
        assert_eq!(send_all(&mut reports), [frame(0)]);
        reports.rewind();
        reports.spill(effects);
        reports.push(ended(1));
        reports.spill(effects);
        reports.push(ended(2));
        assert_eq!(send_all(&mut reports), [frame(0), frame(1), frame(2)]);
        reports.acknowledge(effects);
        reports.rewind();
        reports.spill(effects);
        assert_eq!(send_all(&mut reports), [frame(1), frame(2)]);
        reports.acknowledge(effects);
        reports.acknowledge(effects);
        assert!(reports.is_empty() && reports.results().is_empty());
    }

    #[test]
    fn a_later_process_delivers_what_was_saved_unless_the_master_is_another() {
        let (mut reports, effects) = (Reports::open(MemorySpool::default()).unwrap(), &mut Vec::new());
        reports.push(ended(0));
        reports.close(effects);

        let mut reports = Reports::open(reports.spool).unwrap();
        assert_eq!(reports.results().len(), 1);
        assert_eq!(send_all(&mut reports), [frame(0)]);
        reports.rewind();
        reports.start_over("second".into(), effects);
        assert!(reports.is_empty() && reports.results().is_empty());
    }
}
