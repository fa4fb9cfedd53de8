//! The files that tasks have left, and the names that they get side by side in one folder.

use std::collections::{BTreeSet, HashSet};

use serde::{Deserialize, Serialize};

use super::{content::Content, listing::Entry};
use crate::ids::JobId;

/// What `--fetch` kept of one attempt, or of one member of a gang.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct TaskFiles {
    /// Its job.
    pub job: JobId,
    /// Its group's name.
    pub group: String,
    /// Its task's index.
    pub index: i64,
    /// Its number.
    pub attempt: u32,
    /// Which member, if it is a gang.
    pub rank: Option<u32>,
    /// The listing of the files.
    pub listing: Content,
}

impl TaskFiles {
    /// A folder that no other task of its job has.
    fn folder(&self) -> String {
        let rank = self.rank.map(|rank| format!(".rank{rank}")).unwrap_or_default();
        format!("{}.{}{rank}", self.group.replace('%', "%25").replace('/', "%2F"), self.index)
    }
}

/// Appends those of a job's tasks that a selection lacks. A name clashes even if only one of its writers is selected.
pub fn add_rivals(selected: &mut Vec<TaskFiles>, mut all: Vec<TaskFiles>) {
    let known: HashSet<_> = selected.iter().map(TaskFiles::folder).collect();
    all.retain(|task| !known.contains(&task.folder()));
    selected.extend(all);
}

/// Moves each file whose name several tasks used into a folder of its task's, or with `all` every file. Gives those
/// names. `entries` has a list for each of `tasks`.
pub fn keep_apart(tasks: &[TaskFiles], entries: &mut [Vec<Entry>], all: bool) -> BTreeSet<String> {
    let has_several_jobs = tasks.iter().any(|task| task.job != tasks[0].job);
    let folder = |task: &TaskFiles| {
        if has_several_jobs { format!("job-{}/{}/", task.job, task.folder()) } else { task.folder() + "/" }
    };
    let (clashing, folders) = (clashes(entries), Vec::from_iter(tasks.iter().map(folder)));
    // Otherwise a file that is moved could land on one that stays.
    let tops: HashSet<_> = folders.iter().filter_map(|folder| folder.split('/').next()).collect();
    let is_in_the_way = |entry: &Entry| entry.path.split('/').next().is_some_and(|top| tops.contains(top));
    let all = all || (!clashing.is_empty() && entries.iter().flatten().any(is_in_the_way));
    for (folder, entries) in folders.iter().zip(entries) {
        let moved = entries.iter_mut().filter(|entry| all || clashing.contains(&entry.path));
        moved.for_each(|entry| entry.path.insert_str(0, folder));
    }
    clashing
}

/// The names that are there twice, or that are also those of folders.
fn clashes(entries: &[Vec<Entry>]) -> BTreeSet<String> {
    let paths = || entries.iter().flatten().map(|entry| entry.path.as_str());
    let mut taken: HashSet<_> = paths().flat_map(|path| path.match_indices('/').map(|(end, _)| &path[..end])).collect();
    paths().filter(|path| !taken.insert(path)).map(String::from).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[track_caller]
    fn check(written: &[&str], expected: &str) {
        let task = |index| TaskFiles {
            job: JobId(1),
            group: "a/b".into(),
            index,
            attempt: 1,
            rank: None,
            listing: Content::default(),
        };
        let entry = |path: &str| Entry { path: path.into(), ..Entry::default() };
        let mut entries = Vec::from_iter(written.iter().map(|paths| paths.split(' ').map(entry).collect()));
        keep_apart(&Vec::from_iter((1..=written.len() as i64).map(task)), &mut entries, false);
        assert_eq!(Vec::from_iter(entries.concat().into_iter().map(|entry| entry.path)).join(" "), expected);
    }

    #[test]
    fn only_names_that_clash_are_moved() {
        check(&["o/1", "o/2"], "o/1 o/2");
        check(&["o/1 log", "o/2 log"], "o/1 a%2Fb.1/log o/2 a%2Fb.2/log");
        check(&["o", "o/2"], "a%2Fb.1/o o/2");
        check(&["x a%2Fb.2/x", "x"], "a%2Fb.1/x a%2Fb.1/a%2Fb.2/x a%2Fb.2/x");
    }
}
