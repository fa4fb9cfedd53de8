//! Options as `getopt_long` reads them: clusters of letters, and any unambiguous start of a long name.

use allot_client::output::print;
use allot_common::text::excerpt;
use anyhow::Result;

use crate::program::{self, Complaint, VERSION};

/// A command's options, in lists with spaces between them. Each is `name`, then `=` if it takes a value or `?` if it
/// may, then `,x` if it has a letter.
#[derive(Clone, Copy, Default)]
pub(crate) struct Table {
    pub(crate) honoured: &'static [&'static str],
    /// They only tune or inform, and draw a warning.
    pub(crate) ignored: &'static [&'static str],
    pub(crate) refused: &'static [&'static str],
}

const ALWAYS: &str = "help usage version,V verbose,v";

#[derive(Clone, Copy)]
pub(crate) struct Known {
    pub(crate) name: &'static str,
    pub(crate) needs_value: bool,
    takes_value: bool,
    pub(crate) letter: Option<char>,
}

pub(crate) fn entries(lists: &'static [&'static str]) -> impl Iterator<Item = Known> {
    lists.iter().flat_map(|list| list.split_whitespace()).map(|entry| {
        let (long, letter) = entry.split_once(',').unwrap_or((entry, ""));
        let name = long.trim_end_matches(['=', '?']);
        Known { name, needs_value: long.ends_with('='), takes_value: name != long, letter: letter.chars().next() }
    })
}

/// The options that were given, in order. A flag's value is empty.
#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) struct Given(pub(crate) Vec<(&'static str, String)>);

impl Given {
    pub(crate) fn get(&self, name: &str) -> Option<&str> {
        self.last_of(&[name]).map(|(_, value)| value)
    }

    /// The last of some options that exclude each other.
    pub(crate) fn last_of(&self, names: &[&str]) -> Option<(&'static str, &str)> {
        self.0.iter().rfind(|(name, _)| names.contains(name)).map(|(name, value)| (*name, value.as_str()))
    }

    pub(crate) fn has(&self, name: &str) -> bool {
        self.get(name).is_some()
    }

    /// The items, with commas between them, of every use of an option.
    pub(crate) fn list(&self, name: &str) -> Vec<&str> {
        let values = self.0.iter().filter(|(given, _)| *given == name);
        values.flat_map(|(_, value)| value.split(',')).map(str::trim).filter(|item| !item.is_empty()).collect()
    }

    /// An option's value, as `read` understands it.
    pub(crate) fn read<T>(&self, name: &str, read: impl FnOnce(&str) -> Option<T>) -> Result<Option<T>> {
        let invalid = || Complaint::usage(format!("error: Invalid --{name} specification"));
        self.get(name).map(|text| read(text).ok_or_else(invalid)).transpose()
    }

    /// A number from 1 on.
    pub(crate) fn count(&self, name: &str) -> Result<Option<u32>> {
        let read = |text: &str| {
            let count = text.trim().parse().ok().filter(|count| (1..=1_000_000).contains(count));
            let why = || format!("error: Invalid numeric value \"{}\" for --{name}.", excerpt(text));
            count.ok_or_else(|| Complaint::plain(format!("{}: {}", program::name(), why())))
        };
        self.get(name).map(read).transpose()
    }
}

impl Table {
    pub(crate) fn all(self) -> impl Iterator<Item = Known> {
        [self.honoured, self.ignored, self.refused, &[ALWAYS]].into_iter().flat_map(entries)
    }

    /// Splits words into options and the rest. Unless they may be `mixed`, options end at the first other word.
    pub(crate) fn split(self, words: Vec<String>, mixed: bool) -> Result<(Given, Vec<String>)> {
        let (mut words, mut given, mut rest) = (words.into_iter(), Vec::new(), Vec::new());
        let complain =
            |text: String| Complaint::usage(format!("{text}\nTry \"{} --help\" for more information", program::name()));
        while let Some(word) = words.next() {
            if word == "--" {
                break;
            } else if let Some(long) = word.strip_prefix("--") {
                let (start, value) = long.split_once('=').map_or((long, None), |(start, value)| (start, Some(value)));
                let Known { name, needs_value, takes_value, .. } = self.find(start, &word).map_err(complain)?;
                let value = match value {
                    Some(_) if !takes_value => Err(format!("option '--{name}' doesn't allow an argument")),
                    None if needs_value => words.next().ok_or(format!("option '--{name}' requires an argument")),
                    value => Ok(value.unwrap_or_default().into()),
                };
                given.push((name, value.map_err(complain)?));
            } else if let Some(letters) = word.strip_prefix('-').filter(|letters| !letters.is_empty()) {
                let mut letters = letters.chars();
                while let Some(letter) = letters.next() {
                    let known = self.all().find(|known| known.letter == Some(letter));
                    let known = known.ok_or_else(|| complain(format!("invalid option -- '{letter}'")))?;
                    let mut value: String = if known.takes_value { letters.by_ref().collect() } else { String::new() };
                    if known.needs_value && value.is_empty() {
                        let missing = || complain(format!("option requires an argument -- '{letter}'"));
                        value = words.next().ok_or_else(missing)?;
                    }
                    given.push((known.name, value));
                }
            } else {
                rest.push(word);
                if !mixed {
                    break;
                }
            }
        }
        rest.extend(words);
        Ok((Given(given), rest))
    }

    fn find(self, start: &str, word: &str) -> Result<Known, String> {
        let mut found = Vec::from_iter(self.all().filter(|known| known.name.starts_with(start)));
        found.sort_by_key(|known| known.name);
        match found[..] {
            [] => Err(format!("unrecognized option '{}'", excerpt(word))),
            [first, ..] if first.name == start || found.len() == 1 => Ok(first),
            _ => {
                let names = String::from_iter(found.iter().map(|known| format!(" '--{}'", known.name)));
                Err(format!("option '{}' is ambiguous; possibilities:{names}", excerpt(word)))
            }
        }
    }

    /// Refuses what cannot be honoured, and gives the names of what is ignored.
    pub(crate) fn vet(self, given: &Given) -> Result<Vec<&'static str>> {
        let among = |lists| entries(lists).map(|known| known.name).filter(|name| given.has(name));
        match among(self.refused).next() {
            Some(name) => anyhow::bail!("Allot does not support --{name}"),
            None => Ok(among(self.ignored).collect()),
        }
    }

    /// Warns of ignored options, unless the command is to be quiet.
    pub(crate) fn vet_aloud(self, given: &Given) -> Result<()> {
        let ignored = self.vet(given)?;
        if !ignored.is_empty() && !given.has("quiet") {
            program::warn(format!("Allot ignores --{}", ignored.join(", --")));
        }
        Ok(())
    }

    /// Reads a command line. `--help` and `--version` end the command here.
    pub(crate) fn read(self, words: Vec<String>, mixed: bool, operands: &str) -> Result<(Given, Vec<String>)> {
        let (given, rest) = self.split(words, mixed)?;
        if given.has("version") {
            print(format!("slurm {VERSION}\n"))?;
        } else if given.has("help") || given.has("usage") {
            print(self.help(operands))?;
        } else {
            self.vet(&given)?;
            return Ok((given, rest));
        }
        Err(Complaint(String::new(), 0).into())
    }

    fn help(self, operands: &str) -> String {
        let section = |(title, lists)| {
            let lines = String::from_iter(entries(lists).map(|Known { name, needs_value, takes_value, letter }| {
                let value = if needs_value {
                    "=VALUE"
                } else if takes_value {
                    "[=VALUE]"
                } else {
                    ""
                };
                format!("  {:4}--{name}{value}\n", letter.map(|letter| format!("-{letter},")).unwrap_or_default())
            }));
            if lines.is_empty() { lines } else { format!("\n{title}:\n{lines}") }
        };
        let sections = [("Options", self.honoured), ("Ignored", self.ignored), ("Refused", self.refused)];
        let head = format!("Usage: {} [OPTIONS...] {operands}\nThis is Slurm's command, on Allot.\n", program::name());
        head + &sections.map(section).concat()
    }
}
