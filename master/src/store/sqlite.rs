//! The SQLite store: one file in the state folder, in WAL mode, with every commit synced.

use std::{fs::File, os::unix::fs::FileExt, path::Path};

use anyhow::{Context, Result, bail, ensure};
use rusqlite::{
    CachedStatement, Connection, ErrorCode, OpenFlags, ToSql,
    config::DbConfig,
    params_from_iter,
    types::{Assign, ValueRef},
};

use super::{
    bulk::Bulk,
    database::{Database, Migration, Row, Value, params},
    files::{beside, open_private, warn_if_remote},
    mark::{Loss, Watermark},
    schema,
};

/// One statement inserts this many rows. It keeps its place in the table from each to the next.
const ROWS_AT_ONCE: usize = 32;

pub(super) struct Sqlite(Connection);

impl Sqlite {
    /// Opens the store for its one writer, making it if there is none. One that is damaged, too new or short of
    /// its mark is left as it is.
    pub(super) fn open_for_writing(path: &Path) -> Result<Self> {
        let (mark, is_backup) = (Watermark::beside(path)?, is_backup(path)?);
        // SQLite would delete the log of a file that is gone.
        if path.metadata().map_or(0, |file| file.len()) == 0 {
            mark.check(Watermark::default())?;
        }
        let (mut store, version) = Self::open_sound(path)?;
        match mark.check(Watermark::of(&mut store)?) {
            Err(loss) if is_backup => {
                tracing::warn!("the store is a backup, without the last {} jobs; their ids stay used", loss.jobs);
                mark.impose(&mut store)?;
            }
            checked => checked?,
        }
        warn_if_remote(path);
        store.upgrade(version).map(|()| store)
    }

    /// Brings the store up to its mark, and says what it lacked.
    pub(super) fn accept_loss(path: &Path) -> Result<Option<Loss>> {
        let (mark, (mut store, version)) = (Watermark::beside(path)?, Self::open_sound(path)?);
        let Err(loss) = mark.check(Watermark::of(&mut store)?) else { return Ok(None) };
        if version == 0 {
            store.upgrade(version)?;
        }
        mark.impose(&mut store).map(|()| Some(loss))
    }

    /// Opens a store that is neither damaged nor too new, without a change to it, and gives its schema's version.
    fn open_sound(path: &Path) -> Result<(Self, usize)> {
        // It holds the master's key. SQLite gives its other files the same mode.
        open_private(path)?;
        let mut store = Self::open(path, OpenFlags::SQLITE_OPEN_READ_WRITE)?;
        store.0.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true)?;
        let verdict: String = store.0.query_row("PRAGMA quick_check(1)", [], |row| row.get(0)).or_else(|error| {
            let is_damage =
                matches!(error.sqlite_error_code(), Some(ErrorCode::NotADatabase | ErrorCode::DatabaseCorrupt));
            if is_damage { Ok(error.to_string()) } else { Err(error) }
        })?;
        ensure!(verdict == "ok", "it is damaged ({})", verdict.replace('\n', " "));
        let tables: i64 = store.0.query_row("SELECT count(*) FROM sqlite_schema", [], |row| row.get(0))?;
        let version = if tables == 0 { 0 } else { schema::version(&mut store)? };
        Ok((store, version))
    }

    fn upgrade(&mut self, version: usize) -> Result<()> {
        self.0.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, false)?;
        if version == 0 {
            self.0.execute_batch("PRAGMA auto_vacuum = INCREMENTAL")?;
        }
        self.0.execute_batch(
            "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA journal_size_limit = 33554432",
        )?;
        schema::upgrade(self, version)
    }

    /// Opens a store that is to be read whole, and so must not be short of its mark.
    pub(super) fn open_for_copying(path: &Path) -> Result<Self> {
        let (mark, is_backup) = (Watermark::beside(path)?, is_backup(path)?);
        let mut store = Self::open_for_reading(path)?;
        if !is_backup {
            mark.check(Watermark::of(&mut store)?)?;
        }
        Ok(store)
    }

    pub(super) fn open_for_reading(path: &Path) -> Result<Self> {
        let mut store = Self::open(path, OpenFlags::SQLITE_OPEN_READ_ONLY)?;
        schema::version(&mut store)?;
        Ok(store)
    }

    /// Opens an empty file that a copy is to fill. The copy is thrown away if that fails, so it needs no journal.
    pub(super) fn open_for_filling(path: &Path) -> Result<Self> {
        let store = Self::open(path, OpenFlags::SQLITE_OPEN_READ_WRITE)?;
        store.0.execute_batch("PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF")?;
        Ok(store)
    }

    /// To SQLite `$2` is a name, whose place is that of its first use.
    fn bound(&self, sql: &str, parameters: &[Value]) -> Result<CachedStatement<'_>> {
        let mut statement = self.0.prepare_cached(sql)?;
        for at in 1..=statement.parameter_count() {
            let number = statement.parameter_name(at).and_then(|name| name.strip_prefix('$')?.parse::<usize>().ok());
            let value = number.and_then(|number| parameters.get(number.checked_sub(1)?));
            statement.raw_bind_parameter(at, value.with_context(|| format!("`{sql}` must take $1, $2 and so on"))?)?;
        }
        Ok(statement)
    }

    fn open(path: &Path, flags: OpenFlags) -> Result<Self> {
        let connection = Connection::open_with_flags(path, flags | OpenFlags::SQLITE_OPEN_NO_MUTEX)?;
        connection.set_prepared_statement_cache_capacity(64);
        // Otherwise a statement whose plan depends on a bound value is compiled again on every run.
        connection.set_db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_QPSG, true)?;
        Ok(Self(connection))
    }
}

/// Whether a file is a backup that no master has run on. Only those are not in WAL mode, which the header tells.
fn is_backup(path: &Path) -> Result<bool> {
    let mut versions = [0; 2];
    let is_backup =
        File::open(path).and_then(|file| file.read_exact_at(&mut versions, 18)).is_ok() && versions == [1, 1];
    let log = beside(path, "-wal");
    // SQLite would play it on top.
    let has_log = log.metadata().is_ok_and(|log| log.len() > 0);
    ensure!(!(is_backup && has_log), "it is a backup, but {} is the log of another store; delete that", log.display());
    Ok(is_backup)
}

impl Database for Sqlite {
    fn execute(&mut self, sql: &str, parameters: &[Value]) -> Result<()> {
        self.bound(sql, parameters)?.raw_execute()?;
        Ok(())
    }

    fn execute_in_bulk(&mut self, statement: &Bulk, parameters: &[Value]) -> Result<()> {
        self.0.prepare_cached(&statement.numbered)?.execute(params_from_iter(parameters))?;
        Ok(())
    }

    fn insert_rows(&mut self, statement: &Bulk, values: &[Value]) -> Result<()> {
        let Bulk { table, columns, .. } = statement;
        let batches = values.chunks_exact(columns.len() * ROWS_AT_ONCE);
        let rest = batches.remainder();
        if batches.len() > 0 {
            let rows = vec![format!("({})", vec!["?"; columns.len()].join(",")); ROWS_AT_ONCE].join(",");
            // `OR FAIL` spares the statement a journal of its own. An error ends the transaction anyway.
            let sql = format!("INSERT OR FAIL INTO {table} ({}) VALUES {rows}", columns.join(", "));
            let mut many = self.0.prepare_cached(&sql)?;
            for batch in batches {
                many.execute(params_from_iter(batch))?;
            }
        }
        rest.chunks(columns.len()).try_for_each(|row| self.execute_in_bulk(statement, row))
    }

    fn query(&mut self, sql: &str, parameters: &[Value], visit: &mut dyn FnMut(Row) -> Result<()>) -> Result<()> {
        let mut statement = self.bound(sql, parameters)?;
        let columns = statement.column_count();
        let mut rows = statement.raw_query();
        while let Some(row) = rows.next()? {
            let values = (0..columns).map(|column| match row.get_ref(column)? {
                ValueRef::Null => Ok(Value::Null),
                ValueRef::Integer(value) => Ok(Value::Integer(value)),
                ValueRef::Text(text) => Ok(Value::Text(str::from_utf8(text)?)),
                ValueRef::Blob(bytes) => Ok(Value::Bytes(bytes)),
                ValueRef::Real(value) => bail!("column {column} holds the fraction {value}"),
            });
            visit(Row(&values.collect::<Result<Vec<_>>>()?))?;
        }
        Ok(())
    }

    fn migrate(&mut self, migration: &Migration) -> Result<()> {
        Ok(self.0.execute_batch(migration.sqlite)?)
    }

    fn tables(&mut self) -> Result<Vec<String>> {
        let sql = "SELECT name FROM sqlite_schema WHERE type = 'table' AND name NOT LIKE 'sqlite%'";
        (self as &mut dyn Database).all(sql, &[], |row| row.string(0))
    }

    fn columns(&mut self, table: &str) -> Result<Vec<String>> {
        let sql = "SELECT name FROM pragma_table_info($1) ORDER BY cid";
        (self as &mut dyn Database).all(sql, params![table], |row| row.string(0))
    }

    fn begin(&mut self) -> Result<()> {
        self.execute("BEGIN", &[])
    }

    fn end(&mut self, commit: bool) -> Result<()> {
        self.execute(if commit { "COMMIT" } else { "ROLLBACK" }, &[])
    }
}

impl ToSql for Value<'_> {
    fn to_sql(&self, parameter: Assign) -> rusqlite::Result<()> {
        match *self {
            Self::Null => parameter.assign_null(),
            Self::Integer(value) => parameter.assign_int(value),
            Self::Text(text) => parameter.assign_transient_text(text),
            Self::Bytes(bytes) => parameter.assign_transient_blob(bytes),
        }
    }
}
