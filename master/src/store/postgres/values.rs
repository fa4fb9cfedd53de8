//! Parameters and columns in PostgreSQL's terms.

use std::error::Error;

use bytes::BytesMut;
use tokio_postgres::types::{FromSql, IsNull, ToSql, Type, to_sql_checked};

use crate::store::database::Value;

type Conversion<T> = Result<T, Box<dyn Error + Send + Sync>>;

/// A parameter that waits to be sent.
#[derive(Debug)]
pub(super) enum Parameter {
    Null,
    Integer(i64),
    Text(String),
    Bytes(Vec<u8>),
    Array(Vec<Parameter>),
}

impl Parameter {
    /// PostgreSQL's text cannot hold NUL, and a commit that it refused would be retried for ever. JSON is not
    /// affected, since it escapes that byte.
    pub(super) fn new(value: &Value) -> Self {
        match *value {
            Value::Null => Self::Null,
            Value::Integer(value) => Self::Integer(value),
            Value::Text(text) => Self::Text(text.replace('\0', "\u{fffd}")),
            Value::Bytes(bytes) => Self::Bytes(bytes.into()),
        }
    }

    pub(super) fn bytes(&self) -> usize {
        size_of::<Self>()
            + match self {
                Self::Null | Self::Integer(_) => 0,
                Self::Text(text) => text.len(),
                Self::Bytes(bytes) => bytes.len(),
                Self::Array(items) => items.iter().map(Self::bytes).sum(),
            }
    }

    /// An array for each column of some rows.
    pub(super) fn columns(rows: Vec<Vec<Self>>) -> Vec<Self> {
        let width = rows.first().map_or(0, Vec::len);
        let mut rows = Vec::from_iter(rows.into_iter().map(Vec::into_iter));
        (0..width).map(|_| Self::Array(rows.iter_mut().filter_map(Iterator::next).collect())).collect()
    }
}

impl ToSql for Parameter {
    fn to_sql(&self, kind: &Type, out: &mut BytesMut) -> Conversion<IsNull> {
        match self {
            Self::Null => Ok(IsNull::Yes),
            Self::Integer(value) if *kind == Type::INT4 => i32::try_from(*value)?.to_sql(kind, out),
            Self::Integer(value) => value.to_sql_checked(kind, out),
            Self::Text(text) => text.to_sql_checked(kind, out),
            Self::Bytes(bytes) => bytes.to_sql_checked(kind, out),
            Self::Array(items) => items.to_sql_checked(kind, out),
        }
    }

    fn accepts(_: &Type) -> bool {
        true
    }

    to_sql_checked!();
}

impl<'a> FromSql<'a> for Value<'a> {
    fn from_sql(kind: &Type, raw: &'a [u8]) -> Conversion<Self> {
        Ok(match *kind {
            Type::INT4 => i32::from_sql(kind, raw)?.into(),
            Type::INT8 => i64::from_sql(kind, raw)?.into(),
            Type::TEXT => Self::Text(str::from_utf8(raw)?),
            _ => Self::Bytes(raw),
        })
    }

    fn from_sql_null(_: &Type) -> Conversion<Self> {
        Ok(Self::Null)
    }

    fn accepts(kind: &Type) -> bool {
        matches!(*kind, Type::INT4 | Type::INT8 | Type::TEXT | Type::BYTEA)
    }
}
