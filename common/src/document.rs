//! Reading JSON and TOML that people wrote, with errors that name the key at fault.

use std::{collections::BTreeMap, fmt, str::FromStr};

use serde::{
    Deserialize, Deserializer,
    de::{DeserializeOwned, Error as _},
};
use serde_json::Value;

use crate::{
    census,
    failure::Failure,
    limits::MAX_TOML_BYTES,
    refuse,
    text::{excerpt, suggestion, without_bom},
};

/// Reads JSON.
pub fn from_json(text: &str) -> Result<Value, Failure> {
    census::check(&mut serde_json::Deserializer::from_str(without_bom(text)))?;
    serde_json::from_str(without_bom(text)).map_err(|error| Failure::bad_input(format!("not valid JSON: {error}")))
}

pub(crate) fn from_toml(text: &str) -> Result<Value, Failure> {
    if text.len() > MAX_TOML_BYTES {
        refuse!("the job file is past the limit of 16 MiB for TOML; write it in JSON, or move lines to each_line");
    }
    // A script of several lines would otherwise keep the line ends that its file was saved with.
    let text = without_bom(text).replace("\r\n", "\n");
    let table = toml::from_str(&text).map_err(|error| {
        let before = error.span().and_then(|span| text.get(..span.start)).unwrap_or("");
        let line = before.matches('\n').count() + 1;
        Failure::bad_input(format!("not valid TOML: {} at line {line}", error.message()))
    })?;
    let document = as_json(toml::Value::Table(table));
    census::check(&document).map(|()| document)
}

/// A date or a time, such as `01:30:00` without quotes, becomes its text.
fn as_json(value: toml::Value) -> Value {
    match value {
        toml::Value::String(text) => text.into(),
        toml::Value::Integer(number) => number.into(),
        toml::Value::Float(number) => number.into(),
        toml::Value::Boolean(truth) => truth.into(),
        toml::Value::Datetime(time) => time.to_string().into(),
        toml::Value::Array(items) => items.into_iter().map(as_json).collect(),
        toml::Value::Table(entries) => entries.into_iter().map(|(key, value)| (key, as_json(value))).collect(),
    }
}

/// Gives a document its type.
pub fn interpret<T: DeserializeOwned>(document: Value) -> Result<T, Failure> {
    if !document.is_object() {
        return Err(Failure::bad_input("expected an object with keys, such as {\"key\": \"value\"}"));
    }
    serde_path_to_error::deserialize(document).map_err(|error| {
        let message = error.inner().to_string();
        // serde quotes the unknown key and then every known one.
        let mut quoted = message.split('`').skip(1).step_by(2);
        let failure = match quoted.next().filter(|_| message.starts_with("unknown field")) {
            Some(key) => Failure::bad_input(format!("unknown key `{key}`{}", suggestion(key, quoted))),
            None => Failure::bad_input(&message),
        };
        if error.path().iter().count() == 0 { failure } else { failure.at(error.path()) }
    })
}

fn parse_scalar<T: FromStr<Err: fmt::Display>, E: serde::de::Error>(value: Value) -> Result<T, E> {
    match value {
        Value::String(text) => text.parse().map_err(E::custom),
        Value::Number(_) | Value::Bool(_) => value.to_string().parse().map_err(E::custom),
        _ => Err(E::custom("expected a string or a number")),
    }
}

/// Reads a string or a number the way the command line would.
pub fn scalar<'de, D: Deserializer<'de>, T: FromStr<Err: fmt::Display>>(from: D) -> Result<T, D::Error> {
    parse_scalar(Value::deserialize(from)?)
}

/// Reads a string, a number or null.
pub fn optional_scalar<'de, D: Deserializer<'de>, T: FromStr<Err: fmt::Display>>(
    from: D,
) -> Result<Option<T>, D::Error> {
    Option::deserialize(from)?.map(parse_scalar).transpose()
}

fn parse_whole<T: FromStr, E: serde::de::Error>(value: Value) -> Result<T, E> {
    let text: String = parse_scalar(value)?;
    let number = text.trim().strip_suffix(".0").unwrap_or(text.trim()).parse();
    number.map_err(|_| E::custom(format!("`{}` is not a whole number, or is out of range", excerpt(&text))))
}

/// Reads a whole number, which a template may have written as `"2"`, or a program as `2.0`.
pub(crate) fn whole<'de, D: Deserializer<'de>, T: FromStr>(from: D) -> Result<T, D::Error> {
    parse_whole(Value::deserialize(from)?)
}

/// The same, or null.
pub(crate) fn optional_whole<'de, D: Deserializer<'de>, T: FromStr>(from: D) -> Result<Option<T>, D::Error> {
    Option::deserialize(from)?.map(parse_whole).transpose()
}

/// Reads a list of scalars, or a lone one.
pub fn scalars<'de, D: Deserializer<'de>, T: FromStr<Err: fmt::Display>>(from: D) -> Result<Vec<T>, D::Error> {
    match Value::deserialize(from)? {
        Value::Array(values) => values.into_iter().map(parse_scalar).collect(),
        value => Ok(vec![parse_scalar(value)?]),
    }
}

pub(crate) fn scalar_map<'de, D: Deserializer<'de>>(from: D) -> Result<BTreeMap<String, String>, D::Error> {
    let map = BTreeMap::<String, Value>::deserialize(from)?;
    map.into_iter().map(|(key, value)| Ok((key, parse_scalar(value)?))).collect()
}

/// Reads a list of tables of scalars, or null.
pub(crate) fn tables<'de, D: Deserializer<'de>>(from: D) -> Result<Option<Vec<BTreeMap<String, String>>>, D::Error> {
    let read =
        |tables: Vec<Value>| tables.into_iter().map(|table| scalar_map(table).map_err(D::Error::custom)).collect();
    Option::deserialize(from)?.map(read).transpose()
}

/// Reads `K=V` texts, written either as a list or as a table.
pub(crate) fn pairs<'de, D: Deserializer<'de>>(from: D) -> Result<Vec<String>, D::Error> {
    match Value::deserialize(from)? {
        table @ Value::Object(_) => scalar_map(table).and_then(|map| match map.keys().find(|key| key.contains('=')) {
            Some(key) => Err(serde_json::Error::custom(format!("the name `{key}` holds a `=`"))),
            None => Ok(map.iter().map(|(key, value)| format!("{key}={value}")).collect()),
        }),
        list => scalars(list),
    }
    .map_err(D::Error::custom)
}

/// Reads a program and its arguments. One string would need a shell to split it, so it is refused.
pub(crate) fn command<'de, D: Deserializer<'de>>(from: D) -> Result<Vec<String>, D::Error> {
    match Value::deserialize(from)? {
        list @ Value::Array(_) => scalars(list).map_err(D::Error::custom),
        _ => Err(D::Error::custom(r#"expected a list, such as ["echo", "hi"] or ["sh", "-c", "echo hi"]"#)),
    }
}
