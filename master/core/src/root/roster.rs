//! Which node has which name, and which of them have a machine.

use std::{
    collections::BTreeMap,
    hash::{DefaultHasher, Hash, Hasher},
};

use allot_common::ids::NodeId;
use rustc_hash::FxHashMap;

use crate::messages::Ticket;

#[derive(Default)]
pub(super) struct Roster {
    /// The nodes that have a machine.
    present: BTreeMap<String, NodeId>,
    /// The last thing that each was sent, if that was an admin's request: its name and the ticket.
    last_asked: FxHashMap<NodeId, (String, Ticket)>,
    /// The others, by a hash of the name. One that comes back is again the node where its tasks ran.
    forgotten: BTreeMap<u64, NodeId>,
    count: u32,
}

/// How a worker's name was found.
#[derive(PartialEq, Eq)]
pub(super) enum Found {
    Present,
    Forgotten,
    New,
}

fn fingerprint(name: &str) -> u64 {
    let mut hasher = DefaultHasher::new();
    name.hash(&mut hasher);
    hasher.finish()
}

impl Roster {
    /// Adds the next node of the store.
    pub(super) fn restore(&mut self, name: &str, present: bool) -> NodeId {
        let id = NodeId(self.count);
        self.count += 1;
        if present {
            self.present.insert(name.into(), id);
        } else {
            self.forgotten.insert(fingerprint(name), id);
        }
        id
    }

    /// The node that a worker of this name joins. It is present from now on.
    pub(super) fn join(&mut self, name: &str) -> (NodeId, Found) {
        if let Some(id) = self.present.get(name) {
            self.last_asked.remove(id);
            return (*id, Found::Present);
        }
        let Some(id) = self.forgotten.remove(&fingerprint(name)) else { return (self.restore(name, true), Found::New) };
        self.present.insert(name.into(), id);
        (id, Found::Forgotten)
    }

    /// The node that an admin's request goes to.
    pub(super) fn ask(&mut self, name: &str, ticket: Ticket) -> Option<NodeId> {
        let id = *self.present.get(name)?;
        self.last_asked.insert(id, (name.into(), ticket));
        Some(id)
    }

    /// Drops a node that this request forgot, unless it has been sent anything since. Says whether it did.
    pub(super) fn forget(&mut self, id: NodeId, ticket: Ticket) -> bool {
        let is_last = self.last_asked.get(&id).is_some_and(|(_, last)| *last == ticket);
        let Some((name, _)) = is_last.then(|| self.last_asked.remove(&id)).flatten() else { return false };
        self.present.remove(&name);
        self.forgotten.insert(fingerprint(&name), id);
        true
    }

    /// Keeps every present node, because each is being sent something that it must answer.
    pub(super) fn keep_all(&mut self) {
        self.last_asked.clear();
    }

    pub(super) fn is_forgotten(&self, name: &str) -> bool {
        self.forgotten.contains_key(&fingerprint(name))
    }

    pub(super) fn present(&self) -> impl ExactSizeIterator<Item = (&str, NodeId)> + Clone {
        self.present.iter().map(|(name, id)| (name.as_str(), *id))
    }
}
