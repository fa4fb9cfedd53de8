//! The names of output files, such as `slurm-%A_%a.out`, and opening them.

use std::{
    fs::{self, File},
    path::Path,
};

use allot_common::ids::JobId;
use anyhow::{Context, Result};

use super::ids::number;

/// What `%a` is in a job that is no array.
const NO_INDEX: i64 = 4_294_967_294;

/// What the letters stand for.
#[derive(Clone, Copy)]
pub(crate) struct Subject<'a> {
    pub(crate) job: JobId,
    pub(crate) index: Option<i64>,
    pub(crate) name: &'a str,
    pub(crate) user: &'a str,
    pub(crate) node: &'a str,
    /// The step's number, the node's place in it, and the task's rank. The batch script has none.
    pub(crate) step: Option<[u32; 3]>,
}

impl Subject<'_> {
    pub(crate) fn fill(&self, pattern: &str) -> String {
        if pattern.contains('\\') {
            return pattern.replace('\\', "");
        }
        let (mut filled, mut rest, own) = (String::new(), pattern, number(self.job, self.index));
        let [step, node, rank] = self.step.unwrap_or_default();
        while let Some((before, after)) = rest.split_once('%') {
            let (digits, mut letters) =
                (after.len() - after.trim_start_matches(|c: char| c.is_ascii_digit()).len(), after.chars());
            let width = after[..digits].parse().unwrap_or(0_usize).min(10);
            let value = match letters.nth(digits) {
                Some('%') => "%".into(),
                Some('A') => format!("{:0width$}", self.job.0),
                Some('a') => format!("{:0width$}", self.index.unwrap_or(NO_INDEX)),
                Some('J') if self.step.is_some() => format!("{own:0width$}.{step}"),
                Some('j' | 'J') => format!("{own:0width$}"),
                Some('s') if self.step.is_some() => format!("{step:0width$}"),
                Some('s') => "batch".into(),
                Some('n') => format!("{node:0width$}"),
                Some('t') => format!("{rank:0width$}"),
                Some('N') => self.node.into(),
                Some('u') => self.user.into(),
                Some('x') => self.name.into(),
                _ => format!("%{}", &after[..after.len() - letters.as_str().len()]),
            };
            filled.extend([before, &value]);
            rest = letters.as_str();
        }
        filled + rest
    }
}

/// Opens a file that other tasks may write to as well, and makes its folder.
pub(crate) fn create(path: &Path, keeps: bool) -> Result<File> {
    let open = || {
        path.parent().map(fs::create_dir_all).transpose()?;
        let file = File::options().create(true).append(true).open(path)?;
        if !keeps && file.metadata()?.is_file() {
            file.set_len(0)?;
        }
        std::io::Result::Ok(file)
    };
    open().with_context(|| format!("Could not open {}", path.display()))
}
