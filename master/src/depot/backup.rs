//! Which chunks belong with a backup of the store.

use std::path::Path;

use allot_common::{files::Hash, ids::JobId};
use anyhow::{Context, Result};

use crate::{
    objects::{digest, shelf},
    store::{fetched, history, place::Place, schema::meta},
};

/// Shows each chunk that a job in a backup file refers to, with its folder among a master's files.
pub fn chunks_of_backup(file: &Path, mut visit: impl FnMut(JobId, &str, Hash) -> Result<()>) -> Result<()> {
    history::read(Place::File(file.into()), |db| {
        // The master that made it may be of an earlier release.
        if !db.tables()?.iter().any(|table| table == "job_chunks") {
            return Ok(());
        }
        let cluster = digest(&meta(db, "certificate")?.context("it has no certificate")?);
        fetched::references(db, |job, account, hash| visit(job, &shelf(&cluster, account), hash))
    })
}
