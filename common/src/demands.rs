//! What a new job demands of its workers: which output files are shared, and which capabilities that takes.

use std::{
    collections::{HashMap, HashSet},
    hash::{BuildHasher, BuildHasherDefault, DefaultHasher},
    path::{Component, Path, PathBuf},
    sync::Arc,
};

use crate::{
    layout::Layout,
    offer::Capability,
    placeholders::{Lengths, Name, applying},
    spec::{Destination, GroupSpec, Launchers, TaskSet},
};

/// Where an output path of a group leads, in one spelling. Links are not followed, and a device is no file.
pub(crate) fn target(group: &GroupSpec, path: &str) -> Option<String> {
    let mut plain = PathBuf::new();
    for part in Path::new(group.launch.cwd.as_deref().unwrap_or_default()).join(path).components() {
        match part {
            Component::CurDir => {}
            Component::ParentDir if plain.file_name().is_some() => _ = plain.pop(),
            _ => plain.push(part),
        }
    }
    (!plain.starts_with("/dev") || plain.starts_with("/dev/shm")).then(|| plain.display().to_string())
}

/// Whether a target is another file for each task.
pub(crate) fn differs_by_task(group: &GroupSpec, target: &str, lengths: &Lengths) -> bool {
    let names = Vec::from_iter(applying(target, lengths).map(|found| found.name));
    let is_used = |name: &str| names.contains(&Name::Own(name));
    names.iter().any(|name| !matches!(name, Name::Job | Name::Attempt | Name::Line | Name::Own(_)))
        || match &group.tasks {
            TaskSet::Lines(lines) => names.contains(&Name::Line) && lines.are_distinct(),
            TaskSet::Grid(grid) => grid.0.iter().all(|axis| axis.values.len() == 1 || is_used(&axis.name)),
            TaskSet::Rows(rows) => {
                let (mut seen, hasher) = (HashSet::new(), BuildHasherDefault::<DefaultHasher>::default());
                let used = |at| Vec::from_iter(rows.get(at).filter(|(name, _)| is_used(name)));
                (0..rows.count()).all(|at| seen.insert(hasher.hash_one(used(at))))
            }
            _ => false,
        }
}

fn targets(group: &GroupSpec) -> [Option<String>; 2] {
    [&group.launch.stdout, &group.launch.stderr].map(|destination| match destination {
        Destination::File(path) => target(group, path),
        Destination::Kept | Destination::Discarded => None,
    })
}

/// Writes the demands into the groups, so that they are stored with them and no later release judges them anew.
pub(crate) fn note(groups: &mut [(GroupSpec, Layout)]) {
    // The first group that writes to each target, and whether another does.
    let mut writers = HashMap::new();
    for (id, (group, _)) in groups.iter().enumerate() {
        for target in targets(group).into_iter().flatten() {
            let (first, others) = writers.entry(target).or_insert((id, false));
            *others |= *first != id;
        }
    }
    let demands =
        Vec::from_iter(groups.iter().map(|(group, layout)| of_group(group, layout, |target| writers[target].1)));
    for ((group, _), (shared, capabilities)) in groups.iter_mut().zip(demands) {
        if group.launch.shared != shared {
            Arc::make_mut(&mut group.launch).shared = shared;
        }
        group.needs.capabilities = capabilities;
        group.needs.capabilities.extend(group.needs.nodes.map(|_| Capability::Gangs));
        group.needs.capabilities.extend(group.launch.image.as_deref().map(crate::image::capability));
    }
}

fn of_group(
    group: &GroupSpec,
    layout: &Layout,
    has_other_groups: impl Fn(&str) -> bool,
) -> ([bool; 2], Vec<Capability>) {
    let launch = &group.launch;
    if launch.command.is_empty() {
        return Default::default();
    }
    let (lengths, targets) = (Lengths::longest(group, layout), targets(group));
    let has_other_ranks = group.needs.node_count() > 1 && (group.launchers == Launchers::All || launch.setup.is_some());
    let is_shared = |target: &str| {
        has_other_ranks || has_other_groups(target) || (layout.count() > 1 && !differs_by_task(group, target, &lengths))
    };
    let shared = targets.each_ref().map(|target| target.as_deref().is_some_and(is_shared));
    let is_retried =
        |target: &String| group.retries > 0 && applying(target, &lengths).all(|it| it.name != Name::Attempt);
    let appends = shared.contains(&true) || targets.iter().flatten().any(is_retried);

    let texts = launch.command.iter().map(String::as_str).chain(launch.output_files().map(|(_, path)| path));
    let pads = texts.flat_map(|text| applying(text, &lengths)).any(|found| found.width > 0 && found.name != Name::Task);
    let moves = launch.cwd.as_deref().is_some_and(|cwd| applying(cwd, &lengths).next().is_some());
    let has_values = matches!(group.tasks, TaskSet::Rows(_) | TaskSet::Grid(_));
    let signals = launch.forewarning.is_some() || launch.grace_ms.is_some();
    let launches =
        launch.command[0] == crate::spec::OWN_PROGRAM || launch.forewarning.is_some_and(|it| it.signal.execs_only);
    let wanted = [
        (Capability::Placeholders, pads || moves),
        (Capability::Append, appends),
        (Capability::Calls, launch.runner),
        (Capability::Values, has_values),
        (Capability::Files, launch.files.is_some()),
        (Capability::Exec, launch.with_access || launch.input.is_some()),
        (Capability::Signals, signals),
        (Capability::Launching, launches),
    ];
    (shared, wanted.into_iter().filter(|(_, wanted)| *wanted).map(|(capability, _)| capability).collect())
}

#[cfg(test)]
mod tests {
    use super::Capability::{Append, Exec, Files, Gangs, Placeholders, Signals, Values};
    use crate::{job_file, options::Remote, plan::Plan};

    #[test]
    fn only_what_the_first_release_did_otherwise_needs_a_newer_worker() {
        for (keys, shared, capabilities) in [
            ("array = '1-3'; stdout = '/o{task:02}'", [false, false], &[][..]),
            ("grid = 'a=1,2'; stdout = '/o{a}'", [false, false], &[Values]),
            ("grid = ['a=1,2', 'b=1,2']; stdout = '/o{a}'", [true, false], &[Append, Values]),
            ("stdout = '/o'", [false, false], &[]),
            ("signal = 'USR1'", [false, false], &[Signals]),
            ("fetch = 'o'", [false, false], &[Files]),
            ("grace = 0", [false, false], &[Signals]),
            ("array = '1-3'; stdout = '/dev/null'", [false, false], &[]),
            ("nodes = 2; stdout = '/o'", [true, false], &[Append, Exec, Gangs]),
            ("nodes = 2; launch = 'first'; stdout = '/o'", [false, false], &[Exec, Gangs]),
            ("retries = 1; stdout = '/o{attempt}'", [false, false], &[]),
            ("retries = 1; stdout = '/o'", [false, false], &[Append]),
            ("array = '1-3'; stderr = '/o{job}'", [false, true], &[Append]),
            ("array = '1-3'; stdout = '/o{line}'", [true, false], &[Append]),
            ("lines = ['x', 'y']; stdout = '/o{line}'", [false, false], &[]),
            ("lines = ['x', 'y', 'x']; stdout = '/o{line}'", [true, false], &[Append]),
            ("array = '1-3'; stdout = '/d{task}/../o'", [true, false], &[Append]),
            ("cwd = '/d'; stdout = './o'; [[groups]]; command = ['y']; stdout = '/d//o'", [true, false], &[Append]),
            ("array = '1-3'; cwd = '/r{task}'; stdout = 'o'", [false, false], &[Placeholders]),
            ("frames = '1-3'; stdout = '/o{first:04}'", [false, false], &[Placeholders]),
            ("stdout = '/o{task}'; [[groups]]; command = ['y']; stderr = '/o{task}'", [true, false], &[Append]),
        ] {
            let text = format!("[[groups]]\ncommand = ['x']\n{}", keys.replace("; ", "\n"));
            let plan = job_file::parse(&text, &Remote).and_then(Plan::new).unwrap();
            let spec = &plan.groups[0].spec;
            assert_eq!((spec.launch.shared, &spec.needs.capabilities[..]), (shared, capabilities), "{keys}");
        }
    }
}
