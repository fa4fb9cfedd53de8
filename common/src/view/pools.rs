//! Pools, and their machines.

use serde::{Deserialize, Serialize};

use crate::{
    selector::Labels,
    states::named,
    units::{Milli, Moment},
};

named! {
    /// Where one machine of a pool stands.
    PoolWorkerState {
        /// Its worker has not joined yet
        Starting = "starting",
        /// Its worker has joined
        Up = "up",
        /// It takes no more tasks, and is stopped once it has none
        Draining = "draining",
        /// It is being stopped
        Stopping = "stopping",
    }
}

/// A pool.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct PoolView {
    /// Its name.
    pub name: String,
    /// The cores of each worker.
    pub cpus: Milli,
    /// The bytes of memory of each, or 0 if the config does not say.
    pub mem: u64,
    /// The GPUs of each.
    pub gpus: u32,
    /// The labels of each.
    pub labels: Labels,
    /// How many are kept even without work.
    pub min: u32,
    /// How many may exist at once.
    pub max: u32,
    /// How it is doing, in words.
    pub status: String,
    /// Every machine that may exist, oldest first.
    pub workers: Vec<PoolWorker>,
    /// What last went wrong.
    pub last_error: Option<String>,
    /// When.
    pub last_error_at: Option<Moment>,
    /// It starts no worker before this, because a start has failed.
    pub retry_at: Option<Moment>,
}

/// One machine of a pool.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct PoolWorker {
    /// Its node's name.
    pub name: String,
    /// Where it stands.
    pub state: PoolWorkerState,
}
