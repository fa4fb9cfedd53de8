//! Batch scripts, and the `#SBATCH` lines at their top.

use anyhow::{Result, bail};

use super::{getopt::Given, options::SBATCH};
use crate::program::Complaint;

/// A script as it is to run. Slurm refuses what Windows editors add, and this takes it away.
pub(crate) fn cleaned(script: &[u8]) -> Result<Vec<u8>> {
    let script = script.strip_prefix("\u{feff}".as_bytes()).unwrap_or(script);
    if script.trim_ascii().is_empty() {
        bail!("Batch script is empty!");
    }
    if !script.starts_with(b"#!") {
        bail!(
            "This does not look like a batch script.  The first\n\
             line must start with #! followed by the path to an interpreter.\nFor instance: #!/bin/sh"
        );
    }
    if script.contains(&0) {
        bail!("the batch script holds a NUL byte");
    }
    let lines = script.split_inclusive(|byte| *byte == b'\n');
    let is_dos = lines.clone().next().is_some_and(|first| first.ends_with(b"\r\n"));
    let parts = lines.flat_map(|line| match line.strip_suffix(b"\r\n").filter(|_| is_dos) {
        Some(text) => [text, b"\n"],
        None => [line, b""],
    });
    Ok(parts.flatten().copied().collect())
}

/// The options in the comments before a script's first command.
pub(crate) fn read(script: &str) -> Result<Given> {
    let is_comment = |line: &&str| line.trim_start().chars().next().is_none_or(|first| first == '#');
    let mut words = Vec::new();
    for (line, number) in script.lines().take_while(is_comment).zip(1..) {
        if let Some(rest) = line.strip_prefix("#SBATCH") {
            words.extend(split(rest).ok_or_else(|| anyhow::anyhow!("line {number}: Unmatched quote in [{rest}]"))?);
        }
    }
    let (given, stray) = SBATCH.split(words, false)?;
    match stray.first().map(String::as_str) {
        Some("hetjob" | "packjob") => bail!("Allot does not support heterogeneous jobs"),
        Some(word) => Err(Complaint::usage(format!("error: Invalid directive found in batch script: {word}"))),
        None => Ok(given),
    }
}

/// The words of one line, unless a quote stays open. Outside quotes `#` starts a comment, even within a word.
pub(crate) fn split(line: &str) -> Option<Vec<String>> {
    let (mut words, mut word, mut quote, mut letters) = (Vec::new(), None::<String>, None, line.chars().peekable());
    while let Some(letter) = letters.next() {
        match (letter, quote) {
            ('\\', _) => {
                word.get_or_insert_default().extend(letters.next_if(|it| quote.is_some() || !it.is_whitespace()))
            }
            ('"' | '\'', None) => (quote, _) = (Some(letter), word.get_or_insert_default()),
            _ if Some(letter) == quote => quote = None,
            ('#', None) => break,
            (_, None) if letter.is_whitespace() => words.extend(word.take()),
            _ => word.get_or_insert_default().push(letter),
        }
    }
    words.extend(word);
    quote.is_none().then_some(words)
}
