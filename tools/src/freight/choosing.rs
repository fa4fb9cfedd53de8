//! Which files some paths send: all that is named, and what is in named folders unless an ignore file leaves it out.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    fs,
    path::{Path, PathBuf},
};

use allot_common::{
    failure::Failure,
    files::{Entry, Totals},
    net::{
        files::read_text,
        freight::{describe, walk},
    },
    refuse,
};
use ignore::gitignore::{Gitignore, GitignoreBuilder};

/// The later one has the last word.
const IGNORE_FILES: [&str; 2] = [".gitignore", ".allotignore"];

/// The files of one listing, as yet without their content.
#[derive(Default)]
pub(super) struct Choice {
    pub(super) entries: Vec<Entry>,
    pub(super) totals: Totals,
    /// What was left out, without what is in it.
    pub(super) ignored: BTreeSet<PathBuf>,
}

/// The rules of each folder that has been looked at.
#[derive(Default)]
struct Rules(HashMap<PathBuf, Option<Gitignore>>);

impl Rules {
    fn of(folder: &Path) -> Result<Option<Gitignore>, Failure> {
        let mut rules = GitignoreBuilder::new(".");
        for file in IGNORE_FILES.iter().map(|name| folder.join(name)).filter(|file| file.is_file()) {
            for line in read_text(&file)?.lines() {
                // Like git, it passes over a line that is no pattern.
                rules.add_line(None, line).ok();
            }
        }
        Ok(rules.build().ok().filter(|rules| !rules.is_empty()))
    }

    /// The nearest folder with a rule for it decides, up to the current one.
    fn ignore(&mut self, path: &Path, is_folder: bool) -> Result<bool, Failure> {
        if path.ends_with(".git") {
            return Ok(true);
        }
        for folder in path.ancestors().skip(1) {
            if !self.0.contains_key(folder) {
                self.0.insert(folder.into(), Self::of(folder)?);
            }
            let within = path.strip_prefix(folder).unwrap_or(path);
            let verdict = self.0[folder].as_ref().map(|rules| rules.matched(within, is_folder));
            if let Some(verdict) = verdict.filter(|verdict| !verdict.is_none()) {
                return Ok(verdict.is_ignore());
            }
        }
        Ok(false)
    }
}

/// `paths` are plain names. Only one that is named itself is followed if it is a link.
pub(super) fn choose(paths: &BTreeSet<String>) -> Result<Choice, Failure> {
    let (mut choice, mut rules, mut entries) = (Choice::default(), Rules::default(), BTreeMap::new());
    let here = Path::new(".");
    let mut add = |entry: Option<Entry>| {
        let Some(entry) = entry.filter(|entry| !entries.contains_key(&entry.path)) else { return Ok(()) };
        if !entry.folder {
            choice.totals.add(&entry)?;
        }
        entries.insert(entry.path.clone(), entry);
        Ok::<_, Failure>(())
    };
    // The folders that lead to a named path have to be folders in the task's copy too.
    let on_the_way: BTreeSet<_> = paths.iter().flat_map(|path| Path::new(path).ancestors()).collect();
    for name in paths {
        let (path, shown) = (Path::new(name), if name.is_empty() { "." } else { name });
        let found = fs::metadata(here.join(path)).map_err(|error| Failure::bad_input(format!("{shown}: {error}")))?;
        if !found.is_dir() && !found.is_file() {
            refuse!("{shown} is neither a file nor a folder");
        }
        if !name.is_empty() {
            add(describe(here, path, &found)?)?;
        }
        if found.is_dir() {
            walk(here, path, |path, found| {
                if path.to_str().is_some_and(|path| paths.contains(path))
                    || found.is_symlink() && on_the_way.contains(path)
                {
                    return Ok(false);
                }
                if rules.ignore(path, found.is_dir())? {
                    choice.ignored.insert(path.into());
                    return Ok(false);
                }
                let advice = "list it in .allotignore, or name it with a --send of its own";
                let entry = describe(here, path, found).map_err(|failure| match found.is_symlink() {
                    true => Failure::bad_input(format!("{failure}; {advice}")),
                    false => failure,
                });
                add(entry?).map(|()| true)
            })?;
        }
    }
    choice.entries = entries.into_values().collect();
    Ok(choice)
}

/// The links among what a group sends that lead to something which is here, and is not sent.
pub(super) fn stranded<'a>(entries: impl Iterator<Item = &'a Entry> + Clone) -> Vec<String> {
    let links = BTreeMap::from_iter(entries.clone().filter_map(|it| Some((Path::new(&it.path), it.link.as_ref()?))));
    if links.is_empty() {
        return Vec::new();
    }
    let sent = BTreeSet::from_iter(entries.flat_map(|entry| Path::new(&entry.path).ancestors()));
    let is_stranded = |(link, target): &(&&Path, &&String)| {
        let mut end = link.with_file_name("");
        for part in target.split('/').filter(|part| !matches!(*part, "" | ".")) {
            if part == ".." { _ = end.pop() } else { end.push(part) }
        }
        link.exists() && !sent.contains(&*end) && !end.ancestors().any(|on_the_way| links.contains_key(on_the_way))
    };
    links.iter().filter(is_stranded).map(|(link, target)| format!("{} -> {target}", link.display())).collect()
}
