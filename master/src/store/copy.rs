//! Copying a whole store: from SQLite to PostgreSQL, and from either to a backup file.

use std::{collections::BTreeMap, path::Path};

use allot_common::refuse;
use anyhow::{Context, Result, ensure};

use super::{
    Store,
    bulk::Bulk,
    database::{Database, params},
    files::{STORE_FILE, lock},
    place::Place,
    postgres::{Postgres, lock::Candidate, url::Server},
    schema::{self, FOR_STANDBYS},
    sqlite::Sqlite,
};

/// Copies a state folder's store, or a backup file, into a database that holds no store. It copies all or
/// nothing, and leaves the source as it is. Gives the number of rows in each table.
pub fn copy_store(source: &Path, target: &Server) -> Result<BTreeMap<String, u64>> {
    let file = &if source.is_file() { source.into() } else { source.join(STORE_FILE) };
    if !file.exists() {
        refuse!("{} holds no store; name a state folder or a backup file", source.display());
    }
    let dir = file.ends_with(STORE_FILE).then(|| file.with_file_name("."));
    let _lock = dir.map(|dir| lock(&dir, "stop it before its store is copied")).transpose()?;
    let from = Place::File(file.clone());
    let mut reader = Sqlite::open_for_copying(file).map_err(|error| from.unusable(&error))?;

    let to = Place::Server(target.clone());
    let locked = Candidate::connect(target).and_then(Candidate::try_lock).map_err(|error| to.unusable(&error))?;
    let Ok((server, tenure)) = locked else { refuse!("a master is using {to}; copy into an empty database") };
    let _held = Store::new(to.clone(), Some(tenure.clone()));
    let mut writer = Postgres::open_for_writing(&server, &tenure).map_err(|error| to.unusable(&error))?;
    if schema::exists(&mut writer)? {
        refuse!("{to} holds a store already; copy into an empty database");
    }
    let copied = (&mut writer as &mut dyn Database).transaction(|writer| {
        let tables = reader.tables()?;
        let counts = (&mut reader as &mut dyn Database).transaction(|reader| copy(reader, writer, Some(tables)))?;
        Postgres::resume_numbering(writer).map(|()| counts)
    });
    copied.with_context(|| format!("cannot copy {from} to {to}"))
}

impl Place {
    /// Writes a consistent copy of the store to an empty file, as a SQLite store.
    pub(crate) fn back_up(&self, db: &mut dyn Database, file: &Path) -> Result<()> {
        if let Self::File(_) = self {
            let file = file.to_str().context("the state folder's path is not UTF-8")?;
            return db.execute("VACUUM INTO $1", params![file]);
        }
        let backup: &mut dyn Database = &mut Sqlite::open_for_filling(file)?;
        backup.transaction(|backup| db.transaction(|db| copy(db, backup, None)).map(drop))
    }
}

/// Makes the tables and fills them. They are listed by the SQLite side, since others may share a PostgreSQL
/// schema: `tables` is none if that is the target.
fn copy(from: &mut dyn Database, to: &mut dyn Database, tables: Option<Vec<String>>) -> Result<BTreeMap<String, u64>> {
    schema::create(to, schema::version(from)?)?;
    let tables = tables.map_or_else(|| to.tables(), Ok)?;
    tables.into_iter().map(|table| copy_table(from, to, &table).map(|rows| (table, rows))).collect()
}

fn copy_table(from: &mut dyn Database, to: &mut dyn Database, table: &str) -> Result<u64> {
    ensure!(table.bytes().all(|byte| byte.is_ascii_lowercase() || byte == b'_'), "`{table}` is not Allot's table");
    let filter = if table == "meta" { format!("WHERE name <> '{FOR_STANDBYS}'") } else { String::new() };
    let columns = to.columns(table)?;
    let (insert, select) =
        (Bulk::insert(table, &columns), format!("SELECT {} FROM {table} {filter}", columns.join(", ")));
    from.query(&select, &[], &mut |row| to.execute_in_bulk(&insert, row.0))?;
    let count =
        |db: &mut dyn Database| db.first(&format!("SELECT count(*) FROM {table} {filter}"), &[], |row| row.integer(0));
    let (expected, found) = (count(from)?.unwrap_or(0), count(to)?.unwrap_or(0));
    ensure!(expected == found, "table {table} has {expected} rows, but {found} arrived");
    Ok(found)
}
