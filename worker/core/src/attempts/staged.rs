//! The members of gangs that wait for the others, and which of them the master has heard of.

use std::{collections::BTreeMap, mem};

use allot_common::{ids::AttemptId, wire::worker::FromWorker};

/// Each one's port, and whether this connection has heard of it.
#[derive(Default)]
pub(crate) struct Staged(BTreeMap<AttemptId, (u16, bool)>);

impl Staged {
    pub(super) fn add(&mut self, id: AttemptId, port: u16) {
        self.0.insert(id, (port, false));
    }

    pub(super) fn remove(&mut self, id: AttemptId) {
        self.0.remove(&id);
    }

    pub(super) fn tell_again(&mut self) {
        self.0.values_mut().for_each(|(_, told)| *told = false);
    }

    /// What the master has yet to hear.
    pub(crate) fn take_news(&mut self) -> impl Iterator<Item = FromWorker> {
        self.0
            .iter_mut()
            .filter_map(|(id, (port, told))| (!mem::replace(told, true)).then_some(FromWorker::Staged(*id, *port)))
    }
}
