//! The three ways to choose columns: `%.8i`, `JobID:.8`, and the accounting commands' `JobID%8`.

use std::cmp::Ordering;

use allot_common::text::{natural_key, printable};
use anyhow::{Result, bail};

use crate::syntax::getopt::Given;

const WIDEST: usize = 10_000;

/// The fields of `squeue` or `sinfo`, with spaces between them. Each is `name/letter/TITLE`; `-` is no letter, and `~`
/// a space.
#[derive(Clone, Copy)]
pub(crate) struct Fields(pub(crate) &'static str);

pub(crate) struct Column {
    /// Empty for text that stands before the first field.
    pub(crate) field: &'static str,
    title: String,
    /// 0 is as wide as the value.
    width: usize,
    is_right: bool,
    suffix: String,
}

/// Takes `.8` and its like from the start of a text.
fn take_size(text: &str) -> (bool, Option<usize>, &str) {
    let (is_right, text) = text.strip_prefix('.').map_or((false, text.trim_start_matches('-')), |rest| (true, rest));
    let (digits, rest) = text.split_at(text.find(|c: char| !c.is_ascii_digit()).unwrap_or(text.len()));
    (is_right, digits.parse().ok().map(|width: usize| width.min(WIDEST)), rest)
}

impl Fields {
    fn all(self) -> impl Iterator<Item = (&'static str, &'static str, &'static str)> {
        self.0.split_whitespace().filter_map(|entry| {
            let (name, rest) = entry.split_once('/')?;
            rest.split_once('/').map(|(letter, title)| (name, letter, title))
        })
    }

    /// Reads a `--format`.
    pub(crate) fn by_letters(self, format: &str) -> Result<Vec<Column>> {
        if format == "%all" {
            let letters = self.all().filter(|(_, letter, _)| *letter != "-").map(|(_, letter, _)| format!("%{letter}"));
            return self.by_letters(&Vec::from_iter(letters).join("|"));
        }
        let mut parts = format.split('%');
        let suffix = parts.next().unwrap_or_default().into();
        let mut columns = vec![Column { field: "", title: String::new(), width: 0, is_right: false, suffix }];
        for part in parts.filter(|part| !part.is_empty()) {
            let (is_right, width, rest) = take_size(part);
            let Some((field, letter, title)) =
                self.all().find(|(_, letter, _)| *letter != "-" && rest.starts_with(letter))
            else {
                bail!("Invalid format specification: %{part}");
            };
            let (title, suffix) = (title.replace('~', " "), rest[letter.len()..].into());
            columns.push(Column { field, title, width: width.unwrap_or(0), is_right, suffix });
        }
        Ok(columns)
    }

    /// Reads a `--Format`.
    pub(crate) fn by_names(self, format: &str) -> Result<Vec<Column>> {
        let column = |part: &str| {
            let (name, size) = part.split_once(':').unwrap_or((part, "20"));
            let (is_right, width, suffix) = take_size(size);
            let Some((field, _, title)) = self.all().find(|(known, ..)| known.eq_ignore_ascii_case(name.trim())) else {
                bail!("Invalid format specification: {name}");
            };
            Ok(Column {
                field,
                title: title.replace('~', " "),
                width: width.unwrap_or(0),
                is_right,
                suffix: suffix.into(),
            })
        };
        format.split(',').filter(|part| !part.is_empty()).map(column).collect()
    }

    /// The columns that the options choose, or else a variable, or else the usual ones.
    pub(crate) fn chosen(self, given: &Given, variable: &str, usual: &str) -> Result<Vec<Column>> {
        let set = |suffix| crate::program::variable(&format!("{variable}{suffix}")).filter(|_| !given.has("long"));
        match (given.last_of(&["format", "Format"]), set(""), set("2")) {
            (Some(("format", format)), ..) => self.by_letters(format),
            (Some((_, format)), ..) => self.by_names(format),
            (None, Some(format), _) => self.by_letters(&format),
            (None, None, Some(format)) => self.by_names(&format),
            (None, None, None) => self.by_letters(usual),
        }
    }

    /// Sorts rows by a `--sort` such as `P,-t`.
    pub(crate) fn sort<T>(self, rows: &mut [T], keys: &str, value: impl Fn(&T, &str) -> String) -> Result<()> {
        let mut fields = Vec::new();
        for key in keys.split(',').filter(|key| !key.is_empty()) {
            let name = key.trim_start_matches(['+', '-', '#']);
            let columns = if name.len() == 1 { self.by_letters(&format!("%{name}")) } else { self.by_names(name) }?;
            fields.extend(columns.last().map(|column| (column.field, key.starts_with('-'))));
        }
        rows.sort_by(|a, b| {
            let compare = |&(field, falls): &(&str, bool)| {
                let order = natural_key(&value(a, field)).cmp(&natural_key(&value(b, field)));
                if falls { order.reverse() } else { order }
            };
            fields.iter().map(compare).find(|order| order.is_ne()).unwrap_or(Ordering::Equal)
        });
        Ok(())
    }
}

fn padded(text: &str, width: usize, is_right: bool) -> String {
    if is_right { format!("{text:>width$}") } else { format!("{text:width$}") }
}

/// One line. A value that is too long is cut.
pub(crate) fn line(columns: &[Column], value: impl Fn(&Column) -> String) -> String {
    let cell = |column @ &Column { field, width, is_right, .. }: &Column| {
        let text = if field.is_empty() { String::new() } else { printable(&value(column)).into() };
        let text = String::from_iter(text.chars().take(if width == 0 { usize::MAX } else { width }));
        padded(&text, width, is_right) + &column.suffix
    };
    columns.iter().map(cell).collect::<String>() + "\n"
}

pub(crate) fn heading(columns: &[Column]) -> String {
    line(columns, |column| column.title.clone())
}

/// A table of `sacct` or `sacctmgr`.
pub(crate) struct Sheet {
    /// Each field's title, and its width, which is negative for text that stands on the left.
    pub(crate) columns: Vec<(&'static str, isize)>,
    /// The delimiter of parsable output, and whether it also ends each line.
    delimiter: Option<(String, bool)>,
    has_heading: bool,
}

impl Sheet {
    /// `known` has `Title:width` for each field. Any start of a title names the first that has it.
    pub(crate) fn new(known: &'static str, names: &[&str], given: &Given) -> Result<Self> {
        let known = Vec::from_iter(known.split_whitespace().map(|entry| {
            let (title, width) = entry.split_once(':').unwrap_or((entry, "10"));
            (title, width.parse().unwrap_or(10))
        }));
        let mut columns = Vec::new();
        for entry in names.iter().flat_map(|names| names.split([',', ' '])).filter(|entry| !entry.is_empty()) {
            let (name, width) = entry.split_once('%').unwrap_or((entry, ""));
            let (name, width) = (name.to_lowercase(), width.parse::<i16>().ok().map(isize::from));
            let exact = known.iter().find(|(title, _)| title.to_lowercase() == name);
            match exact.or_else(|| known.iter().find(|(title, _)| title.to_lowercase().starts_with(&name))) {
                _ if name == "all" => columns.extend(&known),
                Some((title, usual)) => columns.push((*title, width.unwrap_or(*usual))),
                None => bail!("Invalid field requested: \"{entry}\""),
            }
        }
        let parsable = given.last_of(&["parsable", "parsable2"]);
        let delimiter = parsable.map(|(name, _)| (given.get("delimiter").unwrap_or("|").into(), name == "parsable"));
        Ok(Self { columns, delimiter, has_heading: !given.has("noheader") })
    }

    pub(crate) fn heading(&self) -> String {
        let rule = self.columns.iter().map(|(_, width)| "-".repeat(width.unsigned_abs()) + " ");
        let rule = if self.delimiter.is_some() { String::new() } else { String::from_iter(rule) + "\n" };
        let title = |title: &str| {
            let width = self.columns.iter().find(|(own, _)| *own == title).map(|(_, width)| width.unsigned_abs());
            title
                .chars()
                .take(width.filter(|width| *width > 0 && self.delimiter.is_none()).unwrap_or(usize::MAX))
                .collect()
        };
        if self.has_heading { self.line(title) + &rule } else { String::new() }
    }

    /// A value that is too long ends in `+`.
    pub(crate) fn line(&self, value: impl Fn(&str) -> String) -> String {
        let values = self.columns.iter().map(|(title, width)| (printable(&value(title)).into_owned(), *width));
        if let Some((delimiter, ends)) = &self.delimiter {
            return Vec::from_iter(values.map(|(text, _)| text)).join(delimiter)
                + if *ends { delimiter } else { "" }
                + "\n";
        }
        let cell = |(mut text, width): (String, isize)| {
            if width != 0 && text.chars().count() > width.unsigned_abs() {
                text = text.chars().take(width.unsigned_abs() - 1).chain(['+']).collect();
            }
            padded(&text, width.unsigned_abs(), width > 0) + " "
        };
        values.map(cell).collect::<String>() + "\n"
    }
}
