//! The limits on a new job's size, as it is after expansion. A job that is stored is not held to them.

use std::collections::HashSet;

use crate::{
    failure::Failure,
    layout::Layout,
    limits::{
        MAX_ARGUMENT_BYTES, MAX_COLUMNS, MAX_JOB_BYTES, MAX_JOB_SELECTOR_BYTES, MAX_LAUNCH_BYTES, MAX_LINE_BYTES,
        MAX_NEEDS, MAX_NODES, MAX_PATH_BYTES, MAX_REFERENCES,
    },
    placeholders::{Lengths, check_own_name},
    refuse,
    selector::Selector,
    spec::{Destination, GroupSpec, Input, TaskSet},
    text::excerpt,
};

/// Linux counts a pointer and a NUL with each argument and variable.
const EXEC_OVERHEAD: usize = 9;
/// Roughly what a text takes in memory beside its bytes.
const TEXT_OVERHEAD: usize = 32;

/// The sizes of a job's groups so far. Each group may repeat a line list or an environment that was given once.
#[derive(Default)]
pub(crate) struct Tally {
    bytes: usize,
    selector_bytes: usize,
    references: usize,
}

impl Tally {
    /// Counts a group in, unless that takes the job past a limit.
    pub(crate) fn add(&mut self, group: &GroupSpec) -> Result<(), Failure> {
        let GroupSpec { launch, needs, .. } = group;
        if needs.limits.len().max(needs.provision.len()) > MAX_NEEDS {
            refuse!("a group is past the limit of {MAX_NEEDS} licences, or of as many provisioned values");
        }
        if needs.nodes > Some(MAX_NODES) {
            refuse!("nodes is past the limit of {MAX_NODES}");
        }
        self.add_selectors(&needs.required, &needs.preferred)?;
        self.references += group.awaited().count();
        if self.references > MAX_REFERENCES {
            refuse!("the job is past the limit of 1 million dependencies; let a group that sleeps for 0s gather some");
        }
        let pairs = launch.env.iter().chain(&needs.provision).flat_map(|(name, value)| [name, value]);
        let texts = pairs
            .chain(&launch.command)
            .chain(&launch.setup)
            .chain(&launch.literal_folder)
            .chain(launch.files.iter().flat_map(|files| files.send.iter().chain(&files.fetch)))
            .chain(&needs.limits)
            .chain([&group.name]);
        let texts = texts.map(String::as_str).chain(launch.paths().map(|(_, path)| path));
        self.bytes += texts.map(|text| text.len() + TEXT_OVERHEAD).sum::<usize>();
        let size = |text: &String| text.len() + TEXT_OVERHEAD;
        self.bytes += match &group.tasks {
            TaskSet::Single | TaskSet::Calls(_) => 0,
            TaskSet::Array(range) | TaskSet::Frames { range, .. } => range.len(),
            TaskSet::Lines(lines) => lines.bytes(),
            TaskSet::Rows(rows) => rows.cells.bytes() + rows.names.iter().map(size).sum::<usize>(),
            TaskSet::Grid(grid) => {
                grid.0.iter().flat_map(|axis| axis.values.iter().chain([&axis.name])).map(size).sum()
            }
            TaskSet::Sleeps { ms } => size_of_val(&ms[..]),
        };
        if self.bytes > MAX_JOB_BYTES {
            refuse!(
                "the lines, commands and environments of the job's groups are past the limit of 160 MiB together; \
                 split it into several jobs"
            );
        }
        Ok(())
    }

    /// Counts in the selectors of one group.
    pub(crate) fn add_selectors(&mut self, required: &[Selector], preferred: &[Selector]) -> Result<(), Failure> {
        if required.len().max(preferred.len()) > MAX_NEEDS {
            refuse!("a group is past the limit of {MAX_NEEDS} selectors; join some with `,`");
        }
        self.selector_bytes += required.iter().chain(preferred).map(Selector::bytes).sum::<usize>();
        if self.selector_bytes > MAX_JOB_SELECTOR_BYTES {
            refuse!("the selectors of the job's groups are past the limit of 8 MiB together");
        }
        Ok(())
    }
}

/// Refuses names that could not be placeholders, and values that could not be variables. Gives the most bytes that
/// those of one task take.
fn check_values(tasks: &TaskSet) -> Result<usize, Failure> {
    let (columns, mut names, mut bytes) = (tasks.columns(), HashSet::new(), 0);
    if columns.len() > MAX_COLUMNS {
        refuse!("a group is past the limit of {MAX_COLUMNS} columns, or names in a grid");
    }
    for (name, values) in columns {
        check_own_name(name)?;
        if !names.insert(name) {
            refuse!("the name `{name}` is there twice; give each column, or each --grid, its own");
        }
        let (longest, has_nul) =
            values.fold((0, false), |(most, nul), value| (value.len().max(most), nul || value.contains('\0')));
        if has_nul {
            refuse!("a value of `{name}` holds a NUL byte, which no program can take");
        }
        bytes += name.len() + longest + TEXT_OVERHEAD;
    }
    if bytes > MAX_LINE_BYTES {
        refuse!("the longest values of all columns together are past the limit of 127 KiB for a task");
    }
    Ok(bytes)
}

/// Refuses input that would be needed more than once, as by the `several` tasks of a job: nothing keeps it.
pub(crate) fn check_input(group: &GroupSpec, several: bool) -> Result<(), Failure> {
    let GroupSpec { launch, needs, retries, .. } = group;
    let Some(input) = launch.input else { return Ok(()) };
    let flag = if input == Input::Pipe { "--stdin" } else { "--pty" };
    if several || launch.command.is_empty() {
        refuse!("{flag} needs a job of one task that runs a program; let several tasks read a file instead");
    }
    if *retries > 0 || needs.max_mem.is_some() {
        refuse!("{flag} cannot give its input a second time, so it does not go with --retries or --max-mem");
    }
    if input == Input::Terminal && [&launch.stdout, &launch.stderr] != [&Destination::Kept; 2] {
        refuse!("--pty shows all output on the terminal, so it does not go with --stdout or --stderr");
    }
    Ok(())
}

/// Refuses a group whose longest task Linux could not start.
pub(crate) fn check_expanded(group: &GroupSpec, layout: &Layout) -> Result<(), Failure> {
    let value_bytes = check_values(&group.tasks)?;
    let (launch, lengths) = (&group.launch, Lengths::longest(group, layout));
    for (option, path) in launch.paths() {
        if path.contains('\0') {
            refuse!("{option} holds a NUL byte, which no path can");
        }
        let bytes = lengths.of(path);
        if bytes > MAX_PATH_BYTES {
            refuse!("{option} `{}` comes to {bytes} bytes, past the limit of 4 KiB for a path", excerpt(path));
        }
    }
    let arguments = launch.command.iter().map(|word| ("the argument", word, lengths.of(word)));
    let variables = launch.env.iter().map(|(name, value)| ("the variable", name, name.len() + 1 + value.len()));
    let setup = launch.setup.iter().map(|setup| ("--setup", setup, setup.len()));
    let mut total = if let TaskSet::Lines(lines) = &group.tasks { lines.longest() } else { value_bytes };
    for (what, text, bytes) in arguments.chain(variables).chain(setup) {
        if bytes > MAX_ARGUMENT_BYTES {
            refuse!(
                "{what} `{}` comes to {bytes} bytes, past the limit of 128 KiB that Linux passes on",
                excerpt(text)
            );
        }
        total += bytes + EXEC_OVERHEAD;
    }
    if total > MAX_LAUNCH_BYTES {
        refuse!("a task's command and environment come to {total} bytes, past the limit of 2 MiB");
    }
    Ok(())
}
