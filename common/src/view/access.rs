//! Tokens, and the record of what was done with them.

use serde::{Deserialize, Serialize};

use crate::{ids::JobId, units::Moment};

/// What a token may do.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    /// Anything.
    Admin,
    /// Only be a worker.
    Worker,
    /// Submit to this account, and steer and read its jobs.
    Account(String),
}

/// One token. The secret itself is not kept.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct TokenView {
    /// What it is revoked by, and what records call its holder.
    pub name: String,
    /// `admin`, `worker` or `account`.
    pub role: String,
    /// The account of an account token.
    pub account: Option<String>,
    /// When it was made.
    pub created_at: Moment,
}

/// One entry in the record of who did what.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct AuditView {
    /// When.
    pub at: Moment,
    /// The token's name.
    pub by: String,
    /// The job that it concerned.
    pub job: Option<JobId>,
    /// What was done.
    pub action: String,
}
