//! Warnings about a job that is valid, but will do something that its submitter is unlikely to mean.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use crate::{
    demands::{differs_by_task, target},
    layout::Layout,
    placeholders::{Lengths, Name, applying, find, variable_name},
    spec::GroupSpec,
    text::{excerpt, suggestion},
};

const MAX_WARNINGS: usize = 10;

/// The group that first writes to each path.
type Writers<'a> = HashMap<String, &'a str>;

pub(crate) fn warnings<'a>(groups: impl ExactSizeIterator<Item = (&'a GroupSpec, &'a Layout)>) -> Vec<String> {
    let (several, mut writers) = (groups.len() > 1, Writers::new());
    let found = groups.filter(|(group, _)| !group.launch.command.is_empty()).flat_map(|(group, layout)| {
        let lengths = Lengths::longest(group, layout);
        let mut found = shared_files(group, layout.count(), &lengths, &mut writers);
        found.extend(literal_placeholders(group, &lengths).take(MAX_WARNINGS));
        found.extend(unknown_names(group, &lengths).take(MAX_WARNINGS));
        found.extend(shared_variables("VALUE", group.tasks.columns().into_iter().map(|(name, _)| name)));
        found.extend(shared_variables("PROVISION", group.needs.provision.keys().map(String::as_str)));
        found.into_iter().map(move |text| if several { format!("group `{}`: {text}", group.name) } else { text })
    });
    found.take(MAX_WARNINGS).collect()
}

fn shared_files<'a>(group: &'a GroupSpec, tasks: u32, lengths: &Lengths, writers: &mut Writers<'a>) -> Vec<String> {
    let mut files: Vec<_> =
        group.launch.output_files().filter_map(|(option, path)| Some((option, path, target(group, path)?))).collect();
    files.dedup_by(|one, other| one.2 == other.2);
    let warning = |(option, path, target): (&str, &str, String)| {
        let (first, shown) = (*writers.entry(target.clone()).or_insert(&group.name), excerpt(path));
        if tasks > 1 && !differs_by_task(group, &target, lengths) {
            let also = if group.launch.no_expand { ", and drop --no-expand," } else { "" };
            Some(format!(
                "all {tasks} tasks append to {option} `{shown}`; put {{task}} in the path{also} to give each its own file"
            ))
        } else {
            (first != group.name)
                .then(|| format!("group `{first}` writes to {option} `{shown}` too; give each group its own path"))
        }
    };
    files.into_iter().filter_map(warning).collect()
}

fn literal_placeholders(group: &GroupSpec, lengths: &Lengths) -> impl Iterator<Item = String> {
    let variables = group.launch.env.iter().filter_map(|(name, value)| {
        let found = &value[applying(value, lengths).next()?.at];
        let name = excerpt(name);
        Some(format!(
            "--env {name} keeps {found} as it is written; to have it replaced, start the command with `env {name}=...`"
        ))
    });
    let setup = group.launch.setup.iter().filter_map(|setup| {
        let found = &setup[applying(setup, lengths).next()?.at];
        Some(format!("--setup keeps {found} as it is written, because it runs for a node and not for each task"))
    });
    variables.chain(setup)
}

/// Names that differ only in what the name of a variable cannot hold. The last in order gets the variable.
fn shared_variables<'a>(kind: &str, names: impl Iterator<Item = &'a str>) -> impl Iterator<Item = String> {
    let mut sharers = BTreeMap::<String, BTreeSet<&str>>::new();
    names.for_each(|name| _ = sharers.entry(variable_name(kind, name)).or_default().insert(name));
    sharers.into_iter().filter_map(|(variable, mut names)| {
        let (last, first) = (excerpt(names.pop_last()?), excerpt(names.first()?));
        Some(format!(
            "`{first}` and `{last}` share the variable {variable}, which holds only `{last}`; rename one if the \
             program reads it"
        ))
    })
}

/// Words in braces that look like a column or a name in the grid, and are none.
fn unknown_names(group: &GroupSpec, lengths: &Lengths) -> impl Iterator<Item = String> {
    let launch = &group.launch;
    let texts = launch.command.iter().map(String::as_str).chain(launch.paths().map(|(_, path)| path));
    let found =
        texts.filter(|_| !lengths.named.is_empty()).flat_map(|text| find(text, launch.literal_folder.as_deref()));
    found.filter_map(|found| {
        let Name::Own(name) = found.name else { return None };
        let is_word =
            name.starts_with(char::is_alphabetic) && name.chars().all(|c| c.is_alphanumeric() || "_- ".contains(c));
        (is_word && !lengths.named.contains_key(name)).then(|| {
            let nearest = suggestion(name, lengths.named.keys().map(String::as_str));
            format!("{{{name}}} stays as it is written, because the tasks have no value of that name{nearest}")
        })
    })
}

#[cfg(test)]
mod tests {
    use crate::{job_file, options::Remote, plan::Plan};

    fn warnings(keys: &str) -> Vec<String> {
        let text = keys.replace("; ", "\n").replace("RUN", "command = ['x']");
        job_file::parse(&text, &Remote).and_then(Plan::new).unwrap().warnings()
    }

    #[test]
    fn likely_mistakes_draw_one_warning_each() {
        for (keys, expected) in [
            ("RUN; array = '1-3'; stdout = '/o'; stderr = '/o'", "all 3 tasks append to --stdout `/o`; put {task} in"),
            ("RUN; array = '1-3'; stderr = '/{job}.{attempt}.{line}'", "append to --stderr"),
            ("RUN; array = '1-3'; cwd = '/{task}'; stdout = '/o'", "append to --stdout"),
            ("RUN; array = '1-3'; stdout = '/{task}'; no_expand = true", "drop --no-expand"),
            (
                "[[groups]]; RUN; stdout = '/o'; [[groups]]; RUN; stderr = '/o'",
                "group `group-2`: group `group-1` writes",
            ),
            ("RUN; env = { SEED = 'x{task:04}' }", "--env SEED keeps {task:04} as it is written"),
            ("command = ['x', '{sede}']; grid = 'seed=1,2'", "nearest known one is `seed`"),
            ("RUN; rows = [{ a = 1, b = 1 }, { a = 1, b = 2 }]; stdout = '/{a}'", "all 2 tasks append"),
            ("RUN; rows = [{ 'a b' = 1, a_b = 2 }]", "`a b` and `a_b` share the variable ALLOT_VALUE_A_B"),
            ("RUN; grid = ['lr=1', 'LR=2']", "ALLOT_VALUE_LR, which holds only `lr`"),
            ("RUN; provision = ['v-x=1', 'v.x=2']", "share the variable ALLOT_PROVISION_V_X"),
            ("RUN; provision = 'v=1'; setup = 'get {job}'", "--setup keeps {job}"),
        ] {
            let found = warnings(keys);
            assert!(found.len() == 1 && found[0].contains(expected), "{keys}: {found:?}");
        }
    }

    #[test]
    fn what_is_plainly_meant_draws_none() {
        for keys in [
            "RUN; stdout = '/o'; stderr = '/o'",
            "RUN; array = '1-3'; stdout = '/dev/null'",
            "RUN; array = '1-3'; cwd = '/run-{task}'; stdout = 'o'",
            "RUN; frames = '1-9'; chunk = 3; stdout = '/{first:04}'",
            "RUN; rows = [{ a = 1, b = 1 }, { a = 1, b = 2 }]; stdout = '/{b}'",
            "RUN; lines = ['a', 'b']; stdout = '/{line}.log'",
            "RUN; env = { A = '${task}', B = '{line}', C = '{print $1}' }",
            "RUN; env = { A = '{task}' }; no_expand = true",
        ] {
            assert_eq!(warnings(keys), [""; 0], "{keys}");
        }
    }
}
