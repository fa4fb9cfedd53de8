//! The narrow trait that all SQL goes through. Statements use `$1` parameters, and only syntax that SQLite
//! and PostgreSQL share.

use allot_common::failure::{Failure, FailureKind};
use anyhow::{Context, Result, bail};
use serde::de::DeserializeOwned;

use super::bulk::Bulk;

/// The statements that take a store to its next schema, in each database's own SQL.
pub(crate) struct Migration {
    pub(super) sqlite: &'static str,
    pub(super) postgres: &'static str,
}

/// A parameter or a column.
#[derive(Debug, Clone, Copy)]
pub(crate) enum Value<'a> {
    Null,
    Integer(i64),
    Text(&'a str),
    Bytes(&'a [u8]),
}

/// One connection.
pub(crate) trait Database: Send {
    /// Runs a statement. In a transaction that may happen later, and its error then comes from a later call.
    fn execute(&mut self, sql: &str, parameters: &[Value]) -> Result<()>;

    /// The same for one row of many. Consecutive calls with one statement must name different rows, since they
    /// may be merged.
    fn execute_in_bulk(&mut self, statement: &Bulk, parameters: &[Value]) -> Result<()> {
        self.execute(&statement.for_one_row, parameters)
    }

    /// Inserts rows whose values follow one another.
    fn insert_rows(&mut self, statement: &Bulk, values: &[Value]) -> Result<()> {
        values.chunks(statement.columns.len()).try_for_each(|row| self.execute_in_bulk(statement, row))
    }

    /// Runs a query, and shows each row to `visit`.
    fn query(&mut self, sql: &str, parameters: &[Value], visit: &mut dyn FnMut(Row) -> Result<()>) -> Result<()>;

    /// Runs the statements of a migration.
    fn migrate(&mut self, migration: &Migration) -> Result<()>;

    /// The names of its tables.
    fn tables(&mut self) -> Result<Vec<String>>;

    /// The names of a table's columns, in their order.
    fn columns(&mut self, table: &str) -> Result<Vec<String>>;

    /// Starts a transaction that sees one state of the store throughout.
    fn begin(&mut self) -> Result<()>;

    /// Commits the transaction, or rolls it back.
    fn end(&mut self, commit: bool) -> Result<()>;
}

impl dyn Database + '_ {
    pub(crate) fn all<T>(
        &mut self,
        sql: &str,
        parameters: &[Value],
        mut read: impl FnMut(Row) -> Result<T>,
    ) -> Result<Vec<T>> {
        let mut rows = Vec::new();
        self.query(sql, parameters, &mut |row| read(row).map(|row| rows.push(row)))?;
        Ok(rows)
    }

    pub(crate) fn first<T>(
        &mut self,
        sql: &str,
        parameters: &[Value],
        read: impl FnMut(Row) -> Result<T>,
    ) -> Result<Option<T>> {
        Ok(self.all(sql, parameters, read)?.into_iter().next())
    }

    pub(crate) fn transaction<T>(&mut self, work: impl FnOnce(&mut dyn Database) -> Result<T>) -> Result<T> {
        let result = self.begin().and_then(|()| work(self)).and_then(|value| self.end(true).map(|()| value));
        if result.is_err() {
            // Some errors have ended the transaction already, and then this fails harmlessly.
            self.end(false).ok();
        }
        result
    }
}

/// Whether an error means that the connection or the lock is gone. A commit may then have happened or not.
pub(crate) fn is_lost(error: &anyhow::Error) -> bool {
    error.downcast_ref::<Failure>().is_some_and(|failure| failure.kind == FailureKind::Unreachable)
}

/// A list of parameters.
macro_rules! params {
    ($($value:expr),* $(,)?) => { &[$($crate::store::database::Value::from($value)),*] };
}
pub(crate) use params;

/// The columns of one row.
#[derive(Clone, Copy)]
pub(crate) struct Row<'a>(pub(crate) &'a [Value<'a>]);

impl<'a> Row<'a> {
    pub(crate) fn integer<T: TryFrom<i64>>(self, column: usize) -> Result<T> {
        match self.0[column] {
            Value::Integer(value) => {
                T::try_from(value).ok().with_context(|| format!("{value} is out of range in column {column}"))
            }
            other => bail!("column {column} holds {other:?}, not an integer"),
        }
    }

    pub(crate) fn text(self, column: usize) -> Result<&'a str> {
        let Value::Text(text) = self.0[column] else { bail!("column {column} holds no text") };
        Ok(text)
    }

    pub(crate) fn string(self, column: usize) -> Result<String> {
        self.text(column).map(String::from)
    }

    pub(crate) fn bytes(self, column: usize) -> Result<&'a [u8]> {
        let Value::Bytes(bytes) = self.0[column] else { bail!("column {column} holds no bytes") };
        Ok(bytes)
    }

    pub(crate) fn json<T: DeserializeOwned>(self, column: usize) -> Result<T> {
        Ok(serde_json::from_str(self.text(column)?)?)
    }

    /// An enum that is stored by its name.
    pub(crate) fn named<T>(self, column: usize, from_name: fn(&str) -> Option<T>) -> Result<T> {
        let name = self.text(column)?;
        from_name(name).with_context(|| format!("`{name}` is unknown in column {column}"))
    }

    pub(crate) fn optional<T>(self, column: usize, read: impl FnOnce(Self, usize) -> Result<T>) -> Result<Option<T>> {
        if matches!(self.0[column], Value::Null) { Ok(None) } else { read(self, column).map(Some) }
    }
}

macro_rules! integer_values {
    ($($type:ty),*) => {$(
        impl From<$type> for Value<'_> {
            fn from(value: $type) -> Self {
                Self::Integer(i64::try_from(value).unwrap_or(i64::MAX))
            }
        }
    )*};
}
integer_values!(bool, u8, i32, u32, i64, u64);

impl<'a> From<&'a str> for Value<'a> {
    fn from(text: &'a str) -> Self {
        Self::Text(text)
    }
}

impl<'a> From<&'a String> for Value<'a> {
    fn from(text: &'a String) -> Self {
        Self::Text(text)
    }
}

impl<'a> From<&'a [u8]> for Value<'a> {
    fn from(bytes: &'a [u8]) -> Self {
        Self::Bytes(bytes)
    }
}

impl<'a, T: Into<Value<'a>>> From<Option<T>> for Value<'a> {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::Null, Into::into)
    }
}
