//! `allot fetch`: downloading what a job's tasks have left.

use std::{fs, path::PathBuf};

use allot_client::{
    client::{Client, pick},
    output::{line, note},
};
use allot_common::{
    failure::FailureKind,
    files::{Entry, TaskFiles, add_rivals, keep_apart},
    ids::JobId,
    net::freight::{read_listings, unpack},
    plan::Selection,
    refuse,
    units::Size,
    wire::{
        client::Request,
        files::{FileRequest, ResultFilter},
    },
};
use indicatif::ProgressBar;
use serde::Serialize;

use super::line::{Download, amount, progress_bar, with_courier};
use crate::{
    context::{Context, Exit, JobRef},
    describe::plural,
    new_file::cannot_write,
    table::table,
};

#[derive(clap::Args)]
#[group(id = "fetching")]
pub(crate) struct Args {
    /// A job's id, or last
    job: JobRef,
    #[command(flatten)]
    wishes: Wishes,
}

#[derive(Default, clap::Args)]
pub(crate) struct Wishes {
    /// The folder to put them in [default: the current one]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    #[command(flatten)]
    selection: Selection,
    /// Give every task a folder of its own, and not only for names that clash
    #[arg(long)]
    by_task: bool,
    /// Also what failed tasks have left
    #[arg(long)]
    failed: bool,
    /// Only list the files
    #[arg(long, conflicts_with = "out")]
    list: bool,
}

/// The files of each task, under the names that they get.
pub(crate) struct Fetched {
    tasks: Vec<TaskFiles>,
    entries: Vec<Vec<Entry>>,
    folder: PathBuf,
    replaced: u64,
}

#[derive(Serialize)]
struct FileView<'a> {
    path: &'a str,
    size: u64,
    group: &'a str,
    index: i64,
    attempt: u32,
    rank: Option<u32>,
}

pub(crate) async fn run(Args { job, wishes }: Args, cx: &Context) -> Exit {
    let ((mut client, job), lists) = (cx.open(job).await?, wishes.list);
    let view = client.ask(&Request::Job(job), pick!(Job)).await?;
    let groups = client.list(&Request::Job(job), pick!(Groups)).await?;
    if !groups.is_empty() && groups.iter().all(|group| group.fetch.is_empty()) {
        refuse!("job {job} keeps no files: it was submitted without --fetch");
    }
    if !view.state.is_finished() {
        note(format!("warning: job {job} has not ended, so more may come; `allot wait {job}` waits for it"));
    } else if view.tasks.failed > 0 && !wishes.failed {
        note(format!("warning: {} failed; --failed gets what they left too", plural(view.tasks.failed, "task")));
    }
    let fetched = wishes.fetch(&client, job).await?;
    let files = Vec::from_iter(fetched.files());
    cx.show(&files, || match lists {
        true => table(
            ["GROUP", "TASK", "SIZE", "PATH"],
            files
                .iter()
                .map(|it| [it.group.into(), it.index.to_string(), Size { bytes: it.size }.to_string(), it.path.into()]),
        ),
        false => line(fetched.summary()),
    })
}

impl Wishes {
    /// All of it, into this folder.
    pub(crate) fn to(out: Option<PathBuf>) -> Self {
        Self { out, ..Self::default() }
    }

    pub(crate) async fn fetch(self, client: &Client, job: JobId) -> anyhow::Result<Fetched> {
        with_courier(client, move |courier| {
            let whole = ResultFilter { failed: self.failed, ..ResultFilter::default() };
            let filter = ResultFilter { selection: self.selection, ..whole.clone() };
            let mut tasks = courier.results(FileRequest::Results(job, filter.clone()))?;
            let (selected, mut by_task) = (tasks.len(), self.by_task);
            if filter != whole && !by_task {
                match courier.results(FileRequest::Results(job, whole)) {
                    Ok(all) => add_rivals(&mut tasks, all),
                    // They are too many to compare.
                    Err(failure) if failure.kind == FailureKind::BadInput => by_task = true,
                    Err(failure) => return Err(failure.into()),
                }
            }
            let mut download = Download { courier, job, bar: ProgressBar::hidden() };
            let mut entries = read_listings(&mut download, &Vec::from_iter(tasks.iter().map(|task| &task.listing)))?;
            let clashing = keep_apart(&tasks, &mut entries, by_task);
            tasks.truncate(selected);
            entries.truncate(selected);
            if let Some(name) = clashing.first().filter(|_| !by_task) {
                let others = (clashing.len() > 1).then(|| format!(" and {} more", clashing.len() - 1));
                let others = others.unwrap_or_default();
                note(format!("several tasks wrote {name}{others}, so each one's copy goes in a folder GROUP.TASK"));
            }
            let (folder, mut replaced) = (self.out.unwrap_or_else(|| ".".into()), 0);
            if !self.list {
                download.bar = progress_bar(entries.iter().flatten().map(|entry| entry.size).sum())?;
                fs::create_dir_all(&folder).map_err(|error| cannot_write(&folder, &error))?;
                replaced = unpack(&mut download, entries.iter().flatten().collect(), &folder)?;
            }
            Ok(Fetched { tasks, entries, folder, replaced })
        })
        .await
    }
}

impl Fetched {
    fn files(&self) -> impl Iterator<Item = FileView<'_>> {
        self.tasks.iter().zip(&self.entries).flat_map(|(TaskFiles { group, index, attempt, rank, .. }, entries)| {
            let (index, attempt, rank) = (*index, *attempt, *rank);
            entries.iter().map(move |entry| FileView {
                path: &entry.path,
                size: entry.size,
                group,
                index,
                attempt,
                rank,
            })
        })
    }

    pub(crate) fn summary(&self) -> String {
        let all = amount(self.files().count() as u64, self.files().map(|file| file.size).sum());
        let mut text = format!("fetched {all} into {}", self.folder.display());
        if self.replaced > 0 {
            text += &format!(", replacing {}", plural(self.replaced, "file"));
        }
        match self.entries.iter().filter(|entries| entries.is_empty()).count() as u64 {
            0 => text,
            idle => format!("{text}; {} wrote nothing that --fetch matches", plural(idle, "task")),
        }
    }
}
