//! Gangs: attempts that take room on several nodes at once, and what is stored of them.

use std::sync::Arc;

use allot_common::{ids::NodeId, wire::worker::Ending};

use crate::room::Room;

/// One node's part of a gang.
#[derive(Debug, Clone, PartialEq)]
pub struct Member {
    /// The node.
    pub node: NodeId,
    /// Where the others reach it.
    pub address: String,
    /// What it holds there.
    pub grant: Room,
}

/// Which member of which gang. Jobs, accounts and the store know an attempt by its rank 0.
#[derive(Debug, Clone, PartialEq)]
pub struct Membership {
    /// From 0.
    pub rank: u32,
    /// All of them, by rank.
    pub members: Arc<[Member]>,
}

/// What happens to a gang between its attempt's start and end.
#[derive(Debug, Clone)]
pub enum GangRecord {
    /// It has these members. This is committed with the start.
    Formed(Arc<[Member]>),
    /// The node of this rank has taken its part on.
    Enlisted(u32),
    /// Every member is staged and may run, with this port.
    Cleared(u16),
    /// This rank is dead.
    Ended(u32, Ending),
}

/// How far a gang has come, by its records.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct GangProgress {
    /// The ranks that their nodes hold.
    pub enlisted: Vec<u32>,
    /// Its port, once it may run.
    pub port: Option<u16>,
    /// The ranks that are dead.
    pub endings: Vec<(u32, Ending)>,
}
