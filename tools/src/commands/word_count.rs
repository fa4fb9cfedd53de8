//! The demo's real job: a map/reduce word count, checked against a count made here.

use std::{collections::BTreeMap, fs, path::Path};

use allot_client::client::{Client, pick, random_key};
use allot_common::{
    job_file,
    options::Remote,
    spec::JobSpec,
    states::{JobState, Stream},
    wire::client::{LogFilter, Request},
};
use anyhow::{Context as _, ensure};
use serde::Serialize;
use serde_json::json;
use tempfile::TempDir;

use super::wait;

const FILES: u32 = 12;
const LINES_PER_FILE: usize = 500;
const WORDS_PER_LINE: usize = 10;
const VOCABULARY: [&str; 10] = ["task", "node", "job", "worker", "core", "group", "attempt", "lease", "label", "quota"];
const MAP: &str = "tr -s ' ' '\\n' < text-{task} | sort | uniq -c > counts-{task}";
const REDUCE: &str = "awk '{ total[$2] += $1 } END { for (word in total) print word, total[word] }' counts-*";

type Counts = BTreeMap<String, u64>;

/// A word count that came out right.
#[derive(Serialize)]
pub(super) struct WordCount {
    pub(super) files: u32,
    pub(super) words: u64,
    pub(super) counts: Counts,
}

pub(super) async fn run(client: &mut Client) -> anyhow::Result<WordCount> {
    let folder = TempDir::with_prefix("allot-words-")?;
    let expected = write_texts(folder.path())?;
    let job = client.submit(spec(folder.path())?, random_key()?).await?.job;
    let ended = client.wait(job, |_| {}).await?;
    wait::verdict(client, std::slice::from_ref(&ended)).await?;
    ensure!(ended.state == JobState::Succeeded, "the word count {}; it needs sh, tr, sort, uniq and awk", ended.state);

    // Only the reduce task prints.
    let filter = LogFilter { streams: vec![Stream::Stdout], ..LogFilter::default() };
    let chunks = client.list(&Request::Logs(job, filter), pick!(Output)).await?;
    let output = String::from_utf8(chunks.into_iter().flat_map(|chunk| chunk.bytes).collect())?;
    let entry = |line: &str| line.split_once(' ').and_then(|(word, count)| Some((word.into(), count.parse().ok()?)));
    let counts: Counts = output.lines().map(entry).collect::<Option<_>>().context("the word count is unreadable")?;
    ensure!(counts == expected, "the cluster counted {counts:?}, but the files hold {expected:?}");
    Ok(WordCount { files: FILES, words: counts.values().sum(), counts })
}

fn write_texts(folder: &Path) -> std::io::Result<Counts> {
    let (mut random, mut counts) = (fastrand::Rng::with_seed(1), Counts::new());
    for file in 1..=FILES {
        let mut text = String::new();
        for place in 1..=LINES_PER_FILE * WORDS_PER_LINE {
            // The lesser of two draws makes early words the common ones.
            let word = VOCABULARY[random.usize(..VOCABULARY.len()).min(random.usize(..VOCABULARY.len()))];
            *counts.entry(word.into()).or_default() += 1;
            text.extend([word, if place.is_multiple_of(WORDS_PER_LINE) { "\n" } else { " " }]);
        }
        fs::write(folder.join(format!("text-{file}")), text)?;
    }
    Ok(counts)
}

fn spec(folder: &Path) -> anyhow::Result<JobSpec> {
    let cwd = folder.to_str().context("the temporary folder's path is not UTF-8")?;
    let file = json!({"name": "word-count", "groups": [
        {"name": "map", "array": format!("1-{FILES}"), "cwd": cwd, "command": ["sh", "-c", MAP]},
        {"name": "reduce", "after": "map", "cwd": cwd, "command": ["sh", "-c", REDUCE]},
    ]});
    Ok(job_file::parse(&file.to_string(), &Remote)?)
}
