//! What a job's steps hold, so that those that run side by side take different cores and GPUs. Each has a file in a
//! folder where the job's script runs, and keeps it locked for as long as it lives.

use std::{
    fs::{self, File},
    io::{self, Write},
    path::Path,
};

use anyhow::Result;
use serde::{Deserialize, Serialize};

/// Names the folder.
pub(super) const VARIABLE: &str = "ALLOT_SLURM_STEPS";

/// What a step holds on one of the job's nodes.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Share {
    pub(super) rank: usize,
    pub(super) tasks: u32,
    pub(super) cpus: u32,
    /// Places among the job's GPUs there.
    pub(super) gpus: Vec<u32>,
}

pub(super) struct Entry {
    pub(super) number: u32,
    pub(super) shares: Vec<Share>,
    _lock: Option<File>,
}

impl Entry {
    /// That of a step that was started where the folder is not.
    pub(super) fn alone(shares: Vec<Share>) -> Self {
        Self { number: 0, shares, _lock: None }
    }

    /// Enters the step that `choose` finds room for beside what the others hold. One that `overlaps` holds nothing.
    pub(super) fn take(
        folder: &Path,
        overlaps: bool,
        choose: impl Fn(&[Share]) -> Option<Vec<Share>>,
    ) -> Result<Option<Self>> {
        // It has a byte for each step so far.
        let mut counter = File::options().create(true).append(true).open(folder.join("steps"))?;
        counter.lock()?;
        let mut held = Vec::new();
        for entry in fs::read_dir(folder)? {
            let path = entry?.path();
            if path.extension().is_some_and(|it| it == "step") {
                let file = File::open(&path)?;
                match file.try_lock() {
                    Ok(()) => fs::remove_file(path)?,
                    Err(_) => held.extend(serde_json::from_str::<Vec<Share>>(&io::read_to_string(file)?)?),
                }
            }
        }
        let Some(shares) = choose(if overlaps { &[] } else { &held }) else { return Ok(None) };
        let number = counter.metadata()?.len() as u32;
        counter.write_all(b".")?;
        let mut file = File::create(folder.join(format!("{number}.step")))?;
        file.lock()?;
        file.write_all(&serde_json::to_vec(if overlaps { &shares[..0] } else { &shares[..] })?)?;
        Ok(Some(Self { number, shares, _lock: Some(file) }))
    }
}
