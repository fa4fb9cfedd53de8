//! The schema's version, and the migrations that lead to it.

use anyhow::{Context, Result, ensure};

use super::database::{Database, Migration, params};

/// Each takes a store from the version before it to its own. A released one never changes.
const MIGRATIONS: &[Migration] = &[
    Migration { sqlite: include_str!("migrations/1.sql"), postgres: include_str!("migrations/1.postgres.sql") },
    Migration { sqlite: include_str!("migrations/2.sql"), postgres: include_str!("migrations/2.postgres.sql") },
    Migration { sqlite: include_str!("migrations/3.sql"), postgres: include_str!("migrations/3.postgres.sql") },
    Migration { sqlite: include_str!("migrations/4.sql"), postgres: include_str!("migrations/4.postgres.sql") },
];

/// The row of `meta` that a leader leaves for its standbys. It holds tokens, so it stays out of backups.
pub(crate) const FOR_STANDBYS: &str = "for_standbys";

pub(crate) fn meta(db: &mut dyn Database, name: &str) -> Result<Option<String>> {
    db.first("SELECT value FROM meta WHERE name = $1", params![name], |row| row.string(0))
}

pub(crate) fn set_meta(db: &mut dyn Database, name: &str, value: &str) -> Result<()> {
    let sql = "INSERT INTO meta VALUES ($1, $2) ON CONFLICT (name) DO UPDATE SET value = excluded.value";
    db.execute(sql, params![name, value])
}

/// Whether a store was ever made here. Other tables may share its PostgreSQL schema.
pub(crate) fn exists(db: &mut dyn Database) -> Result<bool> {
    Ok(db.tables()?.iter().any(|table| table == "meta"))
}

/// The version of a store that is not empty, if this release can open it.
pub(crate) fn version(db: &mut dyn Database) -> Result<usize> {
    let version = meta(db, "schema").context("it is damaged, or is not an Allot store")?;
    let version: usize = version.and_then(|version| version.parse().ok()).context("it has no schema version")?;
    let known = MIGRATIONS.len();
    ensure!(version <= known, "it comes from a newer release (schema {version}; this release knows up to {known})");
    Ok(version)
}

/// Makes the empty tables of a version.
pub(super) fn create(db: &mut dyn Database, version: usize) -> Result<()> {
    MIGRATIONS[..version].iter().try_for_each(|migration| db.migrate(migration))
}

/// Runs the migrations after `version`, all or none.
pub(super) fn upgrade(db: &mut dyn Database, version: usize) -> Result<()> {
    if version == MIGRATIONS.len() {
        return Ok(());
    }
    db.transaction(|db| {
        MIGRATIONS[version..].iter().try_for_each(|migration| db.migrate(migration))?;
        set_meta(db, "schema", &MIGRATIONS.len().to_string())
    })
}
