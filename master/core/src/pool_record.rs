//! What must outlive a restart, of a pool. Its JSON form is part of the store's format.

use serde::{Deserialize, Serialize};

/// A pool, as it is stored.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct PoolRecord {
    /// The highest number that one of its machines has had.
    pub last_number: u32,
    /// Every machine that may exist, by number. Each is stored before its `start` runs.
    pub machines: Vec<(u32, Stage)>,
    /// When something last went wrong, and what.
    pub last_error: Option<(u64, String)>,
}

/// How far a machine of a pool has come.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Stage {
    /// Its `start` may be running.
    Starting,
    /// That has succeeded, and its worker has yet to join.
    Booting,
    /// Its worker has joined.
    Up,
    /// It is being drained and stopped.
    Leaving,
}
