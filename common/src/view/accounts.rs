//! Accounts, and what they have used.

use serde::{Deserialize, Serialize};

use crate::{ids::JobId, units::Milli};

/// One account.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct AccountView {
    /// Its name.
    pub name: String,
    /// Cores per level.
    pub rate: Vec<Milli>,
    /// Core-seconds per level.
    pub balance: Vec<f64>,
    /// What each level's bucket holds when full, in core-seconds.
    pub cap: Vec<f64>,
    /// The level that its next task would run at; none for the free level.
    pub level: Option<u8>,
    /// Whether it may run at the free level.
    pub free: bool,
    /// Its running tasks.
    pub running: u32,
    /// The cores that they hold.
    pub cpus_used: Milli,
    /// Its cap on running tasks.
    pub max_parallel: Option<u32>,
}

/// What an account used at one level.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct UsageView {
    /// The account's name.
    pub account: String,
    /// The level; none for the free level.
    pub level: Option<u8>,
    /// Cores times seconds.
    pub core_seconds: f64,
    /// GPUs times seconds.
    pub gpu_seconds: f64,
}

/// What a user's jobs in one account used, or what one job did.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct SpendingView {
    /// The job, if this is about one.
    pub job: Option<JobId>,
    /// Its name.
    pub name: Option<String>,
    /// The name of the token that submitted.
    pub user: String,
    /// Who paid.
    pub account: String,
    /// Cores times seconds.
    pub core_seconds: f64,
    /// GPUs times seconds.
    pub gpu_seconds: f64,
}
