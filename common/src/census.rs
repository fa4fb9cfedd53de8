//! Counting what a document holds before it is built in memory, where a few bytes of text can take hundreds.

use std::fmt;

use serde::{
    Deserialize, Deserializer,
    de::{DeserializeSeed, Error, MapAccess, SeqAccess, Visitor},
};

use crate::{
    failure::Failure,
    limits::{MAX_GROUPS, MAX_JOB_SELECTOR_BYTES, MAX_TABLES, MAX_TASKS, MAX_VALUES},
};

/// Refuses a document that holds too much. One that is malformed passes, for its reader to say where.
pub(crate) fn check<'de>(document: impl Deserializer<'de>) -> Result<(), Failure> {
    let mut room = Room {
        values: MAX_VALUES,
        tables: MAX_TABLES,
        groups: MAX_GROUPS as u64,
        tasks: MAX_TASKS,
        selector_bytes: MAX_JOB_SELECTOR_BYTES as u64,
        passed: None,
    };
    Counter { room: &mut room, kind: Kind::Other }.deserialize(document).ok();
    room.passed.map_or(Ok(()), |limit| Err(Failure::bad_input(format!("the input is past the limit of {limit}"))))
}

/// What a count is of. A key in the document says which its value's items belong to.
#[derive(Clone, Copy, Deserialize)]
#[serde(field_identifier, rename_all = "snake_case")]
enum Kind {
    Groups,
    #[serde(rename = "lines")]
    Tasks,
    #[serde(rename = "where", alias = "prefer")]
    Selectors,
    #[serde(other)]
    Other,
}

/// How many more of each thing may come.
struct Room {
    values: u64,
    tables: u64,
    groups: u64,
    tasks: u64,
    selector_bytes: u64,
    /// The limit that was passed.
    passed: Option<&'static str>,
}

impl Room {
    fn take<E: Error>(&mut self, left: fn(&mut Self) -> &mut u64, count: usize, limit: &'static str) -> Result<(), E> {
        match left(self).checked_sub(count as u64) {
            Some(rest) => {
                *left(self) = rest;
                Ok(())
            }
            None => Err(E::custom(self.passed.insert(limit))),
        }
    }

    fn take_value<E: Error>(&mut self) -> Result<(), E> {
        self.take(|room| &mut room.values, 1, "3 million values")
    }
}

/// Counts one value, and what is in it.
struct Counter<'a> {
    room: &'a mut Room,
    kind: Kind,
}

impl<'de> DeserializeSeed<'de> for Counter<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, from: D) -> Result<(), D::Error> {
        from.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Counter<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("any value")
    }

    fn visit_unit<E: Error>(self) -> Result<(), E> {
        Ok(())
    }

    fn visit_bool<E: Error>(self, _: bool) -> Result<(), E> {
        Ok(())
    }

    fn visit_i64<E: Error>(self, _: i64) -> Result<(), E> {
        Ok(())
    }

    fn visit_u64<E: Error>(self, _: u64) -> Result<(), E> {
        Ok(())
    }

    fn visit_f64<E: Error>(self, _: f64) -> Result<(), E> {
        Ok(())
    }

    fn visit_str<E: Error>(self, text: &str) -> Result<(), E> {
        let bytes = if let Kind::Selectors = self.kind { text.len() } else { 0 };
        self.room.take(|room| &mut room.selector_bytes, bytes, "8 MiB of selectors")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<(), A::Error> {
        // Only the list itself holds groups or tasks, and not a list within it.
        let kind = if let Kind::Selectors = self.kind { Kind::Selectors } else { Kind::Other };
        while items.next_element_seed(Counter { room: self.room, kind })?.is_some() {
            match self.kind {
                Kind::Groups => self.room.take(|room| &mut room.groups, 1, "100,000 groups"),
                Kind::Tasks => self.room.take(|room| &mut room.tasks, 1, "10 million tasks"),
                Kind::Selectors | Kind::Other => self.room.take_value(),
            }?;
        }
        Ok(())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<(), A::Error> {
        self.room.take(|room| &mut room.tables, 1, "500,000 tables")?;
        while let Some(kind) = entries.next_key()? {
            self.room.take_value()?;
            entries.next_value_seed(Counter { room: self.room, kind })?;
        }
        Ok(())
    }
}
