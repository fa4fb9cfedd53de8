//! The input lines of an `--each-line` group, kept in one allocation.

use std::sync::Arc;

use serde::{Deserialize, Serialize, Serializer};

use crate::{
    failure::Failure,
    limits::{MAX_CELLS, MAX_FILE_BYTES, MAX_LINE_BYTES, MAX_TASKS},
    refuse,
    text::without_bom,
};

/// Lines of text, none of them blank; or any texts, if NUL bytes end them.
#[derive(Debug, Clone, PartialEq, Eq, Deserialize)]
#[serde(try_from = "String")]
pub struct Lines {
    /// Every line, each followed by a newline, or each by a NUL byte.
    text: Arc<str>,
    /// Where each line starts, and then where the text ends.
    starts: Arc<[u32]>,
}

impl Lines {
    /// Splits a file's text. A carriage return ends a line too. Blank lines and a byte-order mark are dropped.
    pub fn parse(input: &str) -> Result<Self, Failure> {
        if input.len() > MAX_FILE_BYTES + 1 {
            refuse!("the line list is past the limit of 128 MiB");
        }
        let (mut text, mut starts) = (String::with_capacity(input.len() + 1), vec![0]);
        let numbered = without_bom(input).lines().flat_map(|line| line.split('\r')).zip(1..);
        for (line, number) in numbered.filter(|(line, _)| !line.trim().is_empty()) {
            if line.contains('\0') {
                refuse!(
                    "line {number} holds a NUL byte, which no program can take; add -0 if NUL bytes end the items, as \
                     from find -print0, or else save the list as UTF-8"
                );
            }
            if line.len() > MAX_LINE_BYTES {
                refuse!("line {number} is past the limit of 127 KiB");
            }
            if starts.len() as u64 > MAX_TASKS {
                refuse!("the line list is past the limit of 10 million tasks; split it into several jobs");
            }
            text.push_str(line);
            text.push('\n');
            starts.push(text.len() as u32);
        }
        Ok(Self { text: text.into(), starts: starts.into() })
    }

    /// Splits at NUL bytes, as `find -print0` writes them. Empty items are dropped, and the others kept as they are.
    pub(crate) fn parse_items(input: &str) -> Result<Self, Failure> {
        let items = Self::terminated(
            input.split('\0').filter(|item| !item.is_empty()).flat_map(|item| [item, "\0"]).collect(),
        )?;
        if items.longest() > MAX_LINE_BYTES {
            refuse!("an item is past the limit of 127 KiB; with -0, a NUL byte must end each");
        }
        Ok(items)
    }

    /// Takes texts that are each followed by a NUL byte.
    pub(crate) fn terminated(text: String) -> Result<Self, Failure> {
        let starts = Vec::from_iter(
            [0].into_iter().chain(text.match_indices('\0').map(|(at, _)| at as u32 + 1)).take(MAX_CELLS + 2),
        );
        if text.len() > MAX_FILE_BYTES + 1 || starts.len() > MAX_CELLS + 1 {
            refuse!("the list is past the limit of 128 MiB, or of 20 million values");
        }
        Ok(Self { text: text.into(), starts: starts.into() })
    }

    /// How many lines there are.
    pub fn count(&self) -> usize {
        self.starts.len() - 1
    }

    /// The bytes in all lines, with their ends.
    pub(crate) fn bytes(&self) -> usize {
        self.text.len()
    }

    /// The bytes in the longest line.
    pub(crate) fn longest(&self) -> usize {
        self.starts.windows(2).map(|bounds| (bounds[1] - bounds[0] - 1) as usize).max().unwrap_or(0)
    }

    pub(crate) fn are_distinct(&self) -> bool {
        let mut positions = Vec::from_iter(0..self.count() as u32);
        positions.sort_unstable_by_key(|position| self.get(*position));
        positions.windows(2).all(|pair| self.get(pair[0]) != self.get(pair[1]))
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = &str> {
        (0..).map_while(|position| self.get(position))
    }

    /// The line at a position, from 0.
    pub fn get(&self, position: u32) -> Option<&str> {
        let bounds = self.starts.get(position as usize..position as usize + 2)?;
        Some(&self.text[bounds[0] as usize..bounds[1] as usize - 1])
    }
}

impl TryFrom<String> for Lines {
    type Error = Failure;

    fn try_from(text: String) -> Result<Self, Failure> {
        if text.ends_with('\0') { Self::terminated(text) } else { Self::parse(&text) }
    }
}

impl Serialize for Lines {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&self.text)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_list_saved_on_windows_equals_the_clean_one() {
        let lines = Lines::parse("\u{feff}é a\r\n\r\n  \r\n b \r\n").unwrap();
        assert_eq!(lines, Lines::parse("é a\n b ").unwrap());
        assert_eq!(lines, Lines::parse("é a\r b \r").unwrap());
        assert_eq!([lines.get(0), lines.get(1), lines.get(2)], [Some("é a"), Some(" b "), None]);
    }
}
