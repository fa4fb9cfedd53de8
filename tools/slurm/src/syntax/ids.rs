//! Naming jobs and array elements: `7`, `7_3`, `7_[1-3]`, and an element's own number.

use allot_common::{ids::JobId, layout::Layout, plan::Selection};
use anyhow::{Result, anyhow};

use super::hostlist::items;

/// An element's own number is its job's times this, plus its index.
const ELEMENTS: u64 = 1_000_000_000;
/// Indices are below this.
pub(crate) const MAX_ARRAY_SIZE: i64 = 4_000_001;

/// The value of `SLURM_JOB_ID`.
pub(crate) fn number(job: JobId, index: Option<i64>) -> u64 {
    index.map_or(job.0, |index| job.0.wrapping_mul(ELEMENTS).wrapping_add_signed(index))
}

/// A job, or some of its elements.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Target {
    pub(crate) job: JobId,
    /// Their indices, as a range.
    pub(crate) elements: Option<String>,
    /// What follows a dot.
    pub(crate) step: Option<String>,
}

impl Target {
    pub(crate) fn read(text: &str) -> Option<Self> {
        let (text, step) = text.split_once('.').map_or((text, None), |(text, step)| (text, Some(step.into())));
        let (job, elements) = text.split_once('_').map_or((text, None), |(job, elements)| (job, Some(elements)));
        let (job, elements) = match (job.parse::<i64>().ok().filter(|job| *job > 0)? as u64, elements) {
            (own @ ELEMENTS.., None) => (own / ELEMENTS, Some((own % ELEMENTS).to_string())),
            (job, None | Some("*")) => (job, None),
            (job, Some(range)) => {
                let range = range.trim_matches(['[', ']']).split('%').next()?;
                (job, Layout::of_selection(range).ok().map(|_| Some(range.into()))?)
            }
        };
        Some(Self { job: JobId(job), elements, step })
    }

    /// Those in some words, which may have commas between them.
    pub(crate) fn list<'a>(words: impl IntoIterator<Item = &'a str>) -> Result<Vec<Self>> {
        let read = |text| Self::read(text).ok_or_else(|| anyhow!("Invalid job id {text}"));
        words.into_iter().flat_map(items).map(read).collect()
    }

    pub(crate) fn selection(&self) -> Selection {
        Selection { group: None, tasks: self.elements.clone() }
    }
}
