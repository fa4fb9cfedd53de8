//! `--send`: finding a job's files, saying what they are, and uploading them.

use std::{
    collections::{BTreeSet, HashMap},
    path::Path,
    sync::Arc,
};

use allot_client::{client::Client, output::note};
use allot_common::{
    failure::Failure,
    files::{Content, Entry, Sent, plain_name},
    net::freight::Upload,
    placeholders::{expand, varies},
    plan::{Group, Plan},
    refuse,
    spec::JobSpec,
    units::Size,
    wire::files::Owner,
};

use super::{
    choosing::{Choice, choose, stranded},
    line::{amount, progress_bar, with_courier},
};

/// How many names a note gives.
const NAMED: usize = 5;

/// What a job sends. Groups that send the same paths share a listing.
#[derive(Default)]
pub(crate) struct Cargo {
    choices: Vec<Choice>,
    /// For each group that sends any: its place, and those of its shared and its own listing.
    groups: Vec<(usize, [Option<usize>; 2])>,
}

/// The paths that all tasks of a group get, and those that some do.
fn paths(group: &Group, send: &[String]) -> Result<[BTreeSet<String>; 2], Failure> {
    let (launch, [mut shared, mut own]) = (&group.spec.launch, [BTreeSet::new(), BTreeSet::new()]);
    for path in send {
        if !varies(path, launch) {
            shared.insert(plain_name(path)?);
            continue;
        }
        if ["{job}", "{job:0", "{attempt}", "{attempt:0"].iter().any(|unknown| path.contains(unknown)) {
            refuse!("{path}: the job's id and the attempt are not known when files are sent");
        }
        for position in 0..group.layout.count() {
            let name = plain_name(&group.with_values(position, |values| expand(path, values)))?;
            // So that a mistake in a large array shows at once.
            if !own.contains(&name) && !Path::new(".").join(&name).exists() {
                refuse!("there is no {name}, which task {} needs", group.layout.index(position));
            }
            own.insert(name);
        }
    }
    Ok([shared, own])
}

fn some_of(names: impl ExactSizeIterator<Item = String>) -> String {
    let more = names.len().saturating_sub(NAMED);
    Vec::from_iter(names.take(NAMED)).join(", ") + &if more > 0 { format!(" and {more} more") } else { String::new() }
}

impl Cargo {
    pub(crate) fn of(plan: &Plan) -> Result<Self, Failure> {
        let (mut cargo, mut known) = (Self::default(), HashMap::new());
        for (place, group) in plan.groups.iter().enumerate() {
            let Some(files) = group.spec.launch.files.as_ref().filter(|files| files.sent == Sent::default()) else {
                continue;
            };
            let mut listings = [None; 2];
            let paths = paths(group, &files.send).map_err(|failure| failure.at("--send"))?;
            for (listing, paths) in listings.iter_mut().zip(paths).filter(|(_, paths)| !paths.is_empty()) {
                if !known.contains_key(&paths) {
                    cargo.choices.push(choose(&paths).map_err(|failure| failure.at("--send"))?);
                }
                *listing = Some(*known.entry(paths).or_insert(cargo.choices.len() - 1));
            }
            cargo.groups.extend(Some((place, listings)).filter(|_| listings != [None; 2]));
        }
        Ok(cargo)
    }

    fn files(&self) -> impl Iterator<Item = &Entry> {
        self.choices.iter().flat_map(|choice| &choice.entries).filter(|entry| !entry.folder)
    }

    /// Says what it is, with the largest parts first, and what is left out.
    pub(crate) fn announce(&self, verb: &str) {
        let mut parts = HashMap::<&str, u64>::new();
        for entry in self.files() {
            *parts.entry(entry.path.split_inclusive('/').next().unwrap_or_default()).or_default() += entry.size;
        }
        let mut parts = Vec::from_iter(parts);
        parts.sort_by_key(|(name, bytes)| (u64::MAX - bytes, *name));
        let all = amount(self.files().count() as u64, parts.iter().map(|(_, bytes)| bytes).sum());
        if !self.groups.is_empty() {
            let parts = some_of(parts.iter().map(|(name, _)| name.to_string()));
            note(format!("{verb} {all}: {parts}").trim_end_matches([':', ' ']));
        }
        let ignored = BTreeSet::from_iter(self.choices.iter().flat_map(|choice| &choice.ignored));
        if !ignored.is_empty() {
            note(format!("ignoring {}", some_of(ignored.iter().map(|path| path.display().to_string()))));
        }
        let mut links = BTreeSet::new();
        for listings in BTreeSet::from_iter(self.groups.iter().map(|(_, listings)| listings)) {
            links.extend(stranded(listings.iter().flatten().flat_map(|at| &self.choices[*at].entries)));
        }
        if !links.is_empty() {
            note(format!("warning: these links lead to what is not sent: {}", some_of(links.into_iter())));
        }
    }

    /// Uploads what the master lacks, and names it in the job.
    pub(crate) async fn upload(self, client: &Client, spec: &mut JobSpec) -> anyhow::Result<()> {
        if self.groups.is_empty() {
            return Ok(());
        }
        self.announce("sending");
        let bar = progress_bar(self.files().map(|entry| entry.size).sum())?;
        let (owner, choices) = (Owner::Account(spec.account.clone()), self.choices);
        let (listings, bytes) = with_courier(client, move |courier| {
            let advance = |_, chunk: &[u8]| bar.inc(chunk.len() as u64);
            let mut upload = Upload::new(courier, owner, &advance);
            let listings = choices.into_iter().map(|choice| upload.add_files(Path::new("."), choice.entries));
            Ok((listings.collect::<Result<Vec<Content>, _>>()?, upload.finish()?))
        })
        .await?;
        note(if bytes == 0 { "the master had all of it".into() } else { format!("uploaded {}", Size { bytes }) });
        for (place, chosen) in self.groups {
            let [shared, own] = chosen.map(|at| at.map(|at| listings[at].clone()));
            if let Some(files) = &mut Arc::make_mut(&mut spec.groups[place].launch).files {
                files.sent = Sent { shared, own };
            }
        }
        Ok(())
    }
}
