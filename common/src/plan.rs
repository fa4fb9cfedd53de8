//! A job specification that has been checked, with its tasks laid out.

use std::{
    collections::{BTreeSet, HashSet},
    sync::Arc,
};

use serde::{Deserialize, Serialize};

use crate::{
    admission::{Tally, check_expanded, check_input},
    advice, calls, demands,
    failure::{Failure, FailureKind},
    ids::JobId,
    layout::{Layout, Positions},
    limits::{MAX_FRAMES, MAX_GPUS, MAX_GROUPS, MAX_HOOKS, MAX_LAUNCH_BYTES, MAX_NAME_BYTES, MAX_TASKS},
    placeholders::Values,
    ranges::Allowance,
    refuse,
    selector::check_label,
    spec::{
        Arrangements, Cpus, DEFAULT_ACCOUNT, Edit, GroupSpec, JobSpec, Launch, Launchers, Needs, TaskSet, Upstream,
    },
    text::suggestion,
    units::{Milli, Span},
};

/// A valid job.
#[derive(Debug, Clone)]
pub struct Plan {
    /// What listings call it.
    pub name: String,
    /// Who pays.
    pub account: String,
    /// The priority that it was submitted with.
    pub priority: i32,
    /// Its groups, in the order given.
    pub groups: Vec<Arc<Group>>,
    /// When it starts, and who hears of its end.
    pub arrangements: Arrangements,
}

/// A valid group.
#[derive(Debug)]
pub struct Group {
    /// What was asked for.
    pub spec: GroupSpec,
    /// How its tasks are numbered.
    pub layout: Arc<Layout>,
}

/// Some of a job's tasks, as `--group` and `--tasks` name them. The default is all of them.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, clap::Args)]
pub struct Selection {
    /// Only this group
    #[arg(long, value_name = "GROUP")]
    pub group: Option<String>,
    /// Only these tasks, such as 7 or 1-10,15
    #[arg(long, value_name = "RANGE", allow_hyphen_values = true)]
    pub tasks: Option<String>,
}

impl Plan {
    /// Checks everything about a new job that can be checked without a cluster.
    pub fn new(spec: JobSpec) -> Result<Self, Failure> {
        check_name("the account's name", spec.account.as_deref().unwrap_or_default())?;
        if spec.arrangements.notify.len() > MAX_HOOKS {
            refuse!("the job is past the limit of {MAX_HOOKS} hooks to notify");
        }
        let notes = spec.arrangements.notes.iter().flat_map(|(name, text)| [name, text]);
        if notes.clone().any(|text| text.contains('\0'))
            || notes.map(String::len).sum::<usize>() > crate::limits::MAX_NOTES_BYTES
        {
            refuse!("the job's notes are past the limit of 256 KiB, or hold a NUL byte");
        }
        if spec.arrangements.begin.is_some_and(|begin| begin.after(0) > 2 * Span::FOREVER.ms) {
            refuse!("begin is more than 100 years away");
        }
        calls::check(&spec.groups, &spec.arrangements)?;
        let (mut tally, mut allowance, mut frames) = (Tally::default(), Allowance::NEW, 0);
        let groups = spec.groups.len();
        Self::laid_out(spec, demands::note, |group| {
            tally.add(group)?;
            group.needs.limits.iter().try_for_each(|name| check_name("a licence's name", name))?;
            let layout = Layout::within(&group.tasks, &mut allowance)?;
            frames += u64::from(layout.frame_count());
            if frames > MAX_FRAMES {
                refuse!("the job is past the limit of 100 million frames; split it into several jobs");
            }
            check_input(group, groups > 1 || layout.count() > 1)?;
            check_expanded(group, &layout).map(|()| layout)
        })
    }

    /// The plan of a job that has been accepted, perhaps under wider limits than today's.
    pub fn stored(spec: JobSpec) -> Result<Self, Failure> {
        Self::laid_out(spec, |_| {}, |group| Layout::within(&group.tasks, &mut { Allowance::UNLIMITED }))
    }

    fn laid_out(
        spec: JobSpec,
        complete: fn(&mut [(GroupSpec, Layout)]),
        mut lay_out: impl FnMut(&GroupSpec) -> Result<Layout, Failure>,
    ) -> Result<Self, Failure> {
        if spec.groups.is_empty() || spec.groups.len() > MAX_GROUPS {
            refuse!("a job has from 1 to 100,000 groups, and this one has {}", spec.groups.len());
        }
        check_name("the job's name", &spec.name)?;
        let (mut names, mut total) = (HashSet::new(), 0);
        let mut groups = Vec::with_capacity(spec.groups.len());
        let several = spec.groups.len() > 1;
        for group in spec.groups {
            check_name("a group's name", &group.name)?;
            if !names.insert(group.name.clone()) {
                refuse!("two groups are named `{}`; give each its own name", group.name);
            }
            let locate =
                |failure: Failure| if several { failure.at(format!("group `{}`", group.name)) } else { failure };
            let layout = check_group(&group).and_then(|()| lay_out(&group)).map_err(locate)?;
            total += u64::from(layout.count());
            if total > MAX_TASKS {
                refuse!("the job is past the limit of 10 million tasks; split it into several jobs");
            }
            groups.push((group, layout));
        }
        complete(&mut groups);
        let mut groups =
            Vec::from_iter(groups.into_iter().map(|(spec, layout)| Arc::new(Group { spec, layout: Arc::new(layout) })));
        // The list has taken over the room of the whole groups.
        groups.shrink_to_fit();
        check_references(&groups)?;
        let account = spec.account.unwrap_or_else(|| DEFAULT_ACCOUNT.into());
        Ok(Self { name: spec.name, account, priority: spec.priority, groups, arrangements: spec.arrangements })
    }

    /// The specification that gives this plan.
    pub fn to_spec(&self) -> JobSpec {
        let groups = self.groups.iter().map(|group| group.spec.clone()).collect();
        JobSpec {
            name: self.name.clone(),
            account: Some(self.account.clone()),
            priority: self.priority,
            groups,
            arrangements: self.arrangements.clone(),
        }
    }

    /// What the job will do that its submitter is unlikely to mean.
    pub fn warnings(&self) -> Vec<String> {
        advice::warnings(self.groups.iter().map(|group| (&group.spec, &*group.layout)))
    }

    /// Refuses an edit of one group, or of all, whose selectors would take the job past a limit.
    pub fn check_edit(&self, group: Option<&str>, edit: &Edit) -> Result<(), Failure> {
        if edit.required.iter().chain(&edit.preferred).all(Vec::is_empty) {
            return Ok(());
        }
        let mut tally = Tally::default();
        self.groups.iter().try_for_each(|other| {
            let (needs, edit) = (&other.spec.needs, group.is_none_or(|name| name == other.spec.name).then_some(edit));
            tally.add_selectors(
                edit.and_then(|edit| edit.required.as_ref()).unwrap_or(&needs.required),
                edit.and_then(|edit| edit.preferred.as_ref()).unwrap_or(&needs.preferred),
            )
        })
    }

    /// This job with an edit made to one group or to all, and the ids of those.
    pub fn edited(&self, group: Option<String>, edit: &Edit) -> Result<(Self, Vec<u32>), Failure> {
        let ids = Vec::from_iter(self.select(&Selection { group, tasks: None })?.into_iter().map(|(id, _)| id));
        let mut plan = self.clone();
        for id in ids.iter().map(|id| *id as usize) {
            plan.groups[id] = Arc::new(self.groups[id].edited(edit)?);
        }
        Ok((plan, ids))
    }

    /// Whether its tasks are calls, which it is given after its submit.
    pub fn takes_calls(&self) -> bool {
        self.groups[0].spec.launch.runner
    }

    /// What people call some of its groups, or other jobs.
    pub fn names(&self, upstreams: &[Upstream]) -> Vec<String> {
        let name = |upstream: &Upstream| match upstream {
            Upstream::Group(group_id) => self.groups[*group_id as usize].spec.name.clone(),
            Upstream::Job(job) => job.to_string(),
        };
        upstreams.iter().map(name).collect()
    }

    /// The other jobs that this one refers to.
    pub fn upstream_jobs(&self) -> BTreeSet<JobId> {
        let references = self.groups.iter().flat_map(|group| group.references());
        references.filter_map(|upstream| if let Upstream::Job(job) = upstream { Some(job) } else { None }).collect()
    }

    /// The selected tasks of each group that has any. A named group or range that matches nothing is an error.
    pub fn select(&self, selection: &Selection) -> Result<Vec<(u32, Positions)>, Failure> {
        let wanted = selection.tasks.as_deref().map(Layout::of_selection).transpose()?;
        let names = self.groups.iter().map(|group| group.spec.name.as_str());
        if let Some(name) = selection.group.as_deref().filter(|name| !names.clone().any(|known| known == *name)) {
            return Err(Failure::new(
                FailureKind::NotFound,
                format!("the job has no group `{name}`{}", suggestion(name, names)),
            ));
        }
        let mut selected = Vec::new();
        for (group, group_id) in self.groups.iter().zip(0..) {
            if selection.group.as_ref().is_some_and(|name| *name != group.spec.name) {
                continue;
            }
            let mut positions = Positions::new();
            match &wanted {
                Some(wanted) => wanted.project(0..wanted.count(), &group.layout, &mut positions),
                None if group.layout.count() > 0 => positions.insert(0..group.layout.count()),
                None => {}
            }
            if !positions.is_empty() {
                selected.push((group_id, positions));
            }
        }
        match &selection.tasks {
            Some(range) if selected.is_empty() => Err(Failure::new(
                FailureKind::NotFound,
                format!("the job has no task {range}; `allot tasks` lists them"),
            )),
            _ => Ok(selected),
        }
    }
}

impl Group {
    /// This group with an edit made, if the result is valid.
    pub fn edited(&self, edit: &Edit) -> Result<Self, Failure> {
        let spec = edit.applied_to(&self.spec);
        check_group(&spec)?;
        Ok(Self { spec, layout: self.layout.clone() })
    }

    /// Shows what the placeholders of a task stand for before its job is submitted.
    pub fn with_values<T>(&self, position: u32, look: impl FnOnce(Values) -> T) -> T {
        let (launch, tasks, index) = (&self.spec.launch, &self.spec.tasks, self.layout.index(position));
        let line = if let TaskSet::Lines(lines) = tasks { lines.get(position) } else { None };
        let frames =
            if let TaskSet::Frames { .. } = tasks { self.layout.frames(position).collect() } else { Vec::new() };
        look(Values { launch, job: None, index, attempt: 1, line, frames: &frames, named: &tasks.values(position) })
    }

    /// This group of calls, once it has so many.
    pub fn with_calls(&self, count: u32) -> Result<Self, Failure> {
        let spec = GroupSpec { tasks: TaskSet::Calls(count), ..self.spec.clone() };
        Ok(Self { layout: Arc::new(Layout::new(&spec.tasks)?), spec })
    }

    fn references(&self) -> impl Iterator<Item = Upstream> {
        let spec = &self.spec;
        spec.awaited().chain(&spec.near).chain(&spec.near_each).copied()
    }
}

fn check_name(what: &str, name: &str) -> Result<(), Failure> {
    if name.len() > MAX_NAME_BYTES || name.contains('\0') {
        refuse!("{what} is past the limit of 1 KiB, or holds a NUL byte");
    }
    Ok(())
}

fn check_group(group: &GroupSpec) -> Result<(), Failure> {
    let caps = [
        ("max_failures", group.max_failures),
        ("max_parallel", group.max_parallel),
        ("max_per_node", group.max_per_node),
        ("nodes", group.needs.nodes),
    ];
    if let Some((name, _)) = caps.iter().find(|(_, cap)| *cap == Some(0)) {
        refuse!("{name} must be 1 or more");
    }
    let sleeps = if let TaskSet::Sleeps { ms } = &group.tasks { &ms[..] } else { &[] };
    let mut durations =
        sleeps.iter().chain([&group.launch.sleep_ms]).chain(&group.locality_wait_ms).chain(&group.needs.time_limit_ms);
    if durations.any(|ms| *ms > Span::FOREVER.ms) {
        refuse!("a duration is past the limit of 100 years");
    }
    if group.launch.setup.is_some() && group.needs.provision.is_empty() {
        refuse!("setup runs to install a provisioned value, so it needs --provision NAME=VALUE");
    }
    check_files(group)?;
    if group.after_start.iter().any(|upstream| matches!(upstream, Upstream::Group(_))) {
        refuse!("after_start takes a job, not a group");
    }
    if group.either && (group.awaited().next().is_none() || !group.after_each.is_empty()) {
        refuse!("--either chooses among --after, --after-any, --after-failure and --after-start, without --after-each");
    }
    check_gang(group)?;
    check_stopping(group)?;
    check_needs(&group.needs)?;
    check_launch(&group.launch)
}

fn check_files(group: &GroupSpec) -> Result<(), Failure> {
    let Some(files) = &group.launch.files else { return Ok(()) };
    if group.launch.cwd.is_some() {
        refuse!("files need a scratch folder");
    }
    if files.take && group.after.is_empty() && group.after_each.is_empty() {
        refuse!("--take needs --after or --after-each, to say whose files");
    }
    files.check()
}

fn check_gang(group: &GroupSpec) -> Result<(), Failure> {
    let (is_gang, first_only) = (group.needs.nodes.is_some(), group.launchers == Launchers::First);
    if !is_gang && (first_only || group.needs.same.is_some()) {
        refuse!("--same and --launch first are about the members of a gang, so they need --nodes");
    }
    if first_only && group.launch.command.is_empty() {
        refuse!("--launch first needs a program, and --sleep runs none");
    }
    if is_gang && group.locality_wait_ms.is_some() {
        refuse!("a gang prefers the node of --near-each, but waits for none; leave out --locality-wait");
    }
    group.needs.same.iter().try_for_each(|label| check_label(label, "").map_err(|failure| failure.at("--same")))
}

fn check_stopping(GroupSpec { launch, needs, .. }: &GroupSpec) -> Result<(), Failure> {
    if launch.command.is_empty() && (launch.forewarning.is_some() || launch.grace_ms.is_some()) {
        refuse!("--signal and --grace are for a program, and a task that sleeps has none");
    }
    match launch.forewarning.zip(needs.time_limit_ms) {
        Some((warning, ms)) if warning.ahead.ms >= ms => refuse!(
            "--signal {warning} would come before the program starts, with a time limit of {}; give it less, as in {}@{}",
            Span { ms },
            warning.signal,
            Span { ms: ms / 10 }
        ),
        _ => Ok(()),
    }
}

fn check_needs(needs: &Needs) -> Result<(), Failure> {
    match needs.cpus {
        Cpus::Cores(cores) if cores.0 == 0 || cores > Milli::whole(1_000_000) => {
            refuse!("cpus must be from 0.001 to 1000000")
        }
        Cpus::PerGpu if needs.gpus.0 == 0 => refuse!("--cpus per-gpu needs --gpus"),
        _ => {}
    }
    if needs.gpus > Milli::whole(MAX_GPUS.into()) || (needs.gpus > Milli::ONE && !needs.gpus.0.is_multiple_of(1000)) {
        refuse!("gpus must be a whole number up to {MAX_GPUS}, or a fraction below 1");
    }
    if needs.mem > 1 << 56 {
        refuse!("mem is past the limit of 64 PiB");
    }
    if needs.max_mem.is_some_and(|most| needs.mem == 0 || most < needs.mem) {
        refuse!("--max-mem bounds how far --mem is raised, so it needs a --mem that is no larger");
    }
    if needs.time_limit_ms == Some(0) {
        refuse!("time_limit must be more than 0; leave it out for no limit");
    }
    if !needs.limits.is_sorted_by(|a, b| a < b) {
        refuse!("limits must be sorted and distinct");
    }
    needs.provision.iter().try_for_each(|(name, value)| check_label(name, value))
}

pub(crate) fn check_launch(launch: &Launch) -> Result<(), Failure> {
    let texts = || {
        launch
            .command
            .iter()
            .chain(launch.env.iter().flat_map(|(key, value)| [key, value]))
            .chain(&launch.cwd)
            .chain(&launch.setup)
    };
    if texts().map(String::len).sum::<usize>() > MAX_LAUNCH_BYTES {
        refuse!("the command and environment are past the limit of 2 MiB");
    }
    if texts().any(|text| text.contains('\0')) {
        refuse!("the command or environment holds a NUL byte, which no program can take");
    }
    launch.image.as_deref().map_or(Ok(()), crate::image::check)?;
    if launch.command.first().is_some_and(String::is_empty) {
        refuse!("the program's name is empty");
    }
    if let Some(key) = launch.env.keys().find(|key| key.is_empty() || key.contains('=')) {
        refuse!("`{key}` cannot be the name of an environment variable");
    }
    Ok(())
}

/// Refuses references to groups that do not exist, and dependency cycles.
fn check_references(groups: &[Arc<Group>]) -> Result<(), Failure> {
    let local =
        |upstream: &Upstream| if let Upstream::Group(group_id) = upstream { Some(*group_id as usize) } else { None };
    if groups
        .iter()
        .flat_map(|group| group.references())
        .filter_map(|upstream| local(&upstream))
        .any(|group_id| group_id >= groups.len())
    {
        refuse!("a group refers to a group that the job does not have");
    }
    let parents = |group_id: usize| groups[group_id].spec.awaited().filter_map(local);
    let (mut done, mut on_path) = (vec![false; groups.len()], vec![false; groups.len()]);
    for start in 0..groups.len() {
        let mut path = vec![(start, parents(start))];
        while let Some((group_id, rest)) = path.last_mut() {
            on_path[*group_id] = true;
            match rest.find(|parent| !done[*parent]) {
                Some(parent) if on_path[parent] => {
                    let cycle = path
                        .iter()
                        .map(|step| step.0)
                        .skip_while(|group_id| *group_id != parent)
                        .take(20)
                        .chain([parent]);
                    let names: Vec<&str> = cycle.map(|group_id| groups[group_id].spec.name.as_str()).collect();
                    refuse!(
                        "the groups wait for each other in a cycle: {}; remove one of these dependencies",
                        names.join(" -> ")
                    );
                }
                Some(parent) => path.push((parent, parents(parent))),
                None => {
                    (done[*group_id], on_path[*group_id]) = (true, false);
                    path.pop();
                }
            }
        }
    }
    Ok(())
}
