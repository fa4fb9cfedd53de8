//! Tokens in the store. Only their hashes are kept.

use allot_common::view::Role;
use anyhow::Result;

use super::database::{Database, params};

#[derive(Debug, Clone)]
pub(crate) struct StoredToken {
    pub(crate) name: String,
    pub(crate) hash: String,
    pub(crate) role: Role,
    pub(crate) created_ms: u64,
}

pub(crate) fn insert(db: &mut dyn Database, token: &StoredToken) -> Result<()> {
    let role = serde_json::to_string(&token.role)?;
    db.execute("INSERT INTO tokens VALUES ($1, $2, $3, $4)", params![&token.name, &token.hash, &role, token.created_ms])
}

pub(crate) fn all(db: &mut dyn Database) -> Result<Vec<StoredToken>> {
    db.all("SELECT name, hash, role, created_at FROM tokens", &[], |row| {
        Ok(StoredToken { name: row.string(0)?, hash: row.string(1)?, role: row.json(2)?, created_ms: row.integer(3)? })
    })
}
