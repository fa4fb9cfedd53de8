//! The table of an `--each-row` group, read from CSV or TSV as people and spreadsheets save it.

use std::{borrow::Cow, collections::BTreeMap, sync::Arc};

use csv::{ReaderBuilder, StringRecord, Trim};
use serde::{Deserialize, Serialize};

use crate::{
    failure::Failure,
    limits::{MAX_CELLS, MAX_COLUMNS},
    lines::Lines,
    refuse,
    text::{excerpt, without_bom},
};

/// Put after a file's text. If it is not a record of its own, a quote is still open.
const END: &str = "\0";

/// Named columns of values.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Rows {
    pub(crate) names: Arc<[String]>,
    /// Row by row.
    pub(crate) cells: Lines,
}

/// Drops the spaces between a delimiter and an opening quote, which would otherwise be part of the value.
fn tightened(text: &str, delimiter: u8) -> Cow<'_, str> {
    let is_space = |byte: u8| byte != delimiter && matches!(byte, b' ' | b'\t');
    if !text.contains(" \"") && (delimiter == b'\t' || !text.contains("\t\"")) {
        return text.into();
    }
    let (mut tight, mut copied) = (String::with_capacity(text.len()), 0);
    // Where the value began, as long as it has only spaces; and where a quote last closed.
    let (mut start, mut is_quoted, mut closed) = (Some(0), false, None);
    for (at, byte) in text.bytes().enumerate() {
        match (byte, start) {
            (b'"', _) if is_quoted => (is_quoted, closed) = (false, Some(at + 1)),
            _ if is_quoted => {}
            (b'"', Some(spaces)) => {
                tight += &text[copied..spaces];
                (copied, start, is_quoted) = (at, None, true);
            }
            (b'"', None) => is_quoted = closed == Some(at),
            _ if byte == delimiter || byte == b'\n' => start = Some(at + 1),
            _ => start = start.filter(|_| is_space(byte)),
        }
    }
    (tight + &text[copied..]).into()
}

/// The records that are not blank, each with the number of its first line.
fn records(text: &str, delimiter: u8) -> impl Iterator<Item = (u64, StringRecord)> {
    let mut reader = ReaderBuilder::new();
    let reader =
        reader.delimiter(delimiter).has_headers(false).flexible(true).trim(Trim::All).from_reader(text.as_bytes());
    // Text in memory, with any number of fields, cannot fail to be read.
    reader.into_records().flatten().filter(|record| record.iter().any(|cell| !cell.is_empty())).map(|record| {
        let (byte, line) = record.position().map_or((0, 1), |position| (position.byte() as usize, position.line()));
        (line + text.as_bytes()[byte..].iter().take_while(|byte| **byte == b'\n').count() as u64, record)
    })
}

/// The one that cuts the header and the first row alike, and into the most columns.
fn delimiter(text: &str) -> u8 {
    let score = |delimiter: &u8| {
        let text = tightened(text, *delimiter);
        let mut widths = records(&text, *delimiter).map(|(_, record)| record.len());
        let header = widths.next().unwrap_or(0);
        let next = Vec::from_iter(widths.take(20));
        // Below a title, tabs must not pass for part of a lone column.
        (
            header > 1 && next.first() == Some(&header),
            header,
            *delimiter == b'\t' && next.iter().any(|width| *width > 1),
        )
    };
    [b'|', b';', b'\t', b','].into_iter().max_by_key(score).unwrap_or(b',')
}

impl Rows {
    /// Reads a file whose first row names the columns. Blank rows and columns, and spaces around values, are dropped.
    pub fn parse(input: &str) -> Result<Self, Failure> {
        if input.contains(END) {
            refuse!("it holds a NUL byte, which no program can take; save it as CSV in UTF-8");
        }
        let mut text = without_bom(input).replace("\r\n", "\n").replace('\r', "\n") + "\n" + END;
        let delimiter = match *text.as_bytes() {
            // Excel's way of naming it.
            [b's', b'e', b'p', b'=', delimiter, b'\n', ..] => {
                text.drain(..5);
                delimiter
            }
            _ => delimiter(&text),
        };
        let text = tightened(&text, delimiter);
        let mut records = records(&text, delimiter).filter(|(_, record)| !record.iter().eq([END]));
        let Some((header_line, header)) = records.next() else { refuse!("it is empty, so there is nothing to run") };
        if header.len() > MAX_COLUMNS {
            refuse!("it is past the limit of {MAX_COLUMNS} columns");
        }
        let needed = header.len() - header.iter().rev().take_while(|name| name.is_empty()).count();
        let (mut cells, mut count) = (String::new(), 0);
        for (line, record) in records {
            if record.as_slice().contains(END) {
                refuse!("a quote in the row on line {line} is never closed; a quote within a value is written twice");
            }
            let mut filled = record.iter().enumerate().filter(|(_, cell)| !cell.is_empty()).map(|(at, _)| at);
            let unnamed = filled.find(|at| header.get(*at).is_none_or(str::is_empty));
            if record.len() < needed || unnamed >= Some(header.len()) {
                refuse!(
                    "line {line} has {} values, but line {header_line} names {needed} columns; the first row must name \
                     the columns, and a value with `{}` in it needs quotes",
                    record.len(),
                    char::from(delimiter).escape_default()
                );
            }
            if let Some(at) = unnamed {
                refuse!(
                    "column {} has no name on line {header_line}, but holds `{}` on line {line}; the first row must \
                     name the columns",
                    at + 1,
                    excerpt(&record[at])
                );
            }
            for (_, cell) in header.iter().zip(&record).filter(|(name, _)| !name.is_empty()) {
                cells.extend([cell, END]);
                count += 1;
            }
            if count > MAX_CELLS {
                refuse!("it is past the limit of 20 million values; split it into several jobs");
            }
        }
        Self::new(header.iter().filter(|name| !name.is_empty()).map(String::from).collect(), cells)
    }

    /// Takes rows that name their own values, which must be the same in each.
    pub(crate) fn of_tables(rows: &[BTreeMap<String, String>]) -> Result<Self, Failure> {
        let Some(first) = rows.first() else { refuse!("`rows` is empty, so there is nothing to run") };
        if let Some(at) = rows.iter().position(|row| !row.keys().eq(first.keys())) {
            refuse!("rows[{at}] has other names than rows[0]; give every row the same ones");
        }
        let cells = rows.iter().flat_map(BTreeMap::values);
        if cells.clone().any(|cell| cell.contains(END)) {
            refuse!("a value in `rows` holds a NUL byte, which no program can take");
        }
        Self::new(first.keys().cloned().collect(), cells.flat_map(|cell| [cell, END]).collect())
    }

    fn new(names: Arc<[String]>, cells: String) -> Result<Self, Failure> {
        if cells.is_empty() {
            refuse!("there are no values below the columns' names, so there is nothing to run");
        }
        Ok(Self { names, cells: Lines::terminated(cells)? })
    }

    pub(crate) fn count(&self) -> u32 {
        self.cells.count().checked_div(self.names.len()).unwrap_or(0) as u32
    }

    /// The names and values in a row, from 0.
    pub(crate) fn get(&self, position: u32) -> impl Iterator<Item = (&str, &str)> {
        let cells = (position * self.names.len() as u32..).map_while(|at| self.cells.get(at));
        self.names.iter().map(String::as_str).zip(cells)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_table_is_the_same_however_it_was_saved() {
        let clean = Rows::parse("id,note é\n007,\"a, \"\"b\"\"\nc\"\n2,\n").unwrap();
        assert_eq!(Vec::from_iter(clean.get(0)), [("id", "007"), ("note é", "a, \"b\"\nc")]);
        assert_eq!((clean.count(), Vec::from_iter(clean.get(1))), (2, vec![("id", "2"), ("note é", "")]));
        for saved in [
            "\u{feff}id,note é\r\n007,\"a, \"\"b\"\"\r\nc\"\r\n2,",
            "id;note é\r007;\"a, \"\"b\"\"\rc\"\r2;\r",
            "sep=;\nid;note é\n007;\"a, \"\"b\"\"\nc\"\n2;\n",
            "\n\"id\"\t note é \n007\t\"a, \"\"b\"\"\nc\"\n\n 2\t\n",
            "id, \"note é\"\n \"007\",\t \"a, \"\"b\"\"\nc\" \n2, \"\"\n",
            ",,,\n,id,note é,\n,007,\"a, \"\"b\"\"\nc\",\n,,,\n,2,,\n",
        ] {
            assert_eq!(Rows::parse(saved).unwrap(), clean, "{saved:?}");
        }
    }

    #[test]
    fn mistakes_are_named_with_their_line() {
        for (text, error) in [
            ("a,b\n1,2\n\n3\n", "line 4 has 1 values, but line 1 names 2"),
            ("a,b\n1,2,3\n", "line 2 has 3 values"),
            ("Title\na\tb\n1\t2\n", "the first row must name the columns"),
            ("a,,c\n1,2,3\n", "column 2 has no name"),
            ("a,b\n1,\"2\n3,4\n", "line 2 is never closed"),
            ("a,b\n", "no values"),
            ("\n", "empty"),
        ] {
            assert!(Rows::parse(text).unwrap_err().message.contains(error), "{text:?}: {:?}", Rows::parse(text));
        }
    }
}
