//! What only a job of calls keeps.

use std::collections::BTreeMap;

use allot_common::layout::Positions;

use super::links::Links;
use crate::effects::Alarm;

#[derive(Default)]
pub(super) struct Calls {
    pub(super) is_closed: bool,
    pub(super) links: Links,
    /// By group, the waiting calls that are cancelled if they come back unstarted. After a crash the client asks again.
    pub(super) unwanted: BTreeMap<u32, Positions>,
    /// When the client was last heard. None means just now, so that it has its full time after a restart.
    pub(super) heard_ms: Option<u64>,
    pub(super) is_abandoned: bool,
    pub(super) alarm: Alarm,
}

impl Calls {
    /// A call has started, and so is past taking back.
    pub(super) fn keep(&mut self, group_id: u32, position: u32) {
        self.unwanted.entry(group_id).and_modify(|unwanted| unwanted.remove(position..position + 1));
    }
}
