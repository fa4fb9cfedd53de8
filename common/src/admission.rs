//! The limits on a new job's size, as it is after expansion. A job that is stored is not held to them.

use crate::{
    failure::Failure,
    layout::Layout,
    limits::{
        MAX_ARGUMENT_BYTES, MAX_JOB_BYTES, MAX_JOB_SELECTOR_BYTES, MAX_LAUNCH_BYTES, MAX_NEEDS, MAX_PATH_BYTES,
        MAX_REFERENCES,
    },
    placeholders::Lengths,
    refuse,
    selector::Selector,
    spec::{GroupSpec, TaskSet},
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
        self.add_selectors(&needs.required, &needs.preferred)?;
        self.references += group.after.len() + group.after_each.len();
        if self.references > MAX_REFERENCES {
            refuse!("the job is past the limit of 1 million dependencies; let a group that sleeps for 0s gather some");
        }
        let pairs = launch.env.iter().chain(&needs.provision).flat_map(|(name, value)| [name, value]);
        let texts = pairs
            .chain(&launch.command)
            .chain(&launch.setup)
            .chain(&launch.literal_folder)
            .chain(&needs.limits)
            .chain([&group.name]);
        let texts = texts.map(String::as_str).chain(launch.paths().map(|(_, path)| path));
        self.bytes += texts.map(|text| text.len() + TEXT_OVERHEAD).sum::<usize>();
        self.bytes += match &group.tasks {
            TaskSet::Single => 0,
            TaskSet::Array(range) | TaskSet::Frames { range, .. } => range.len(),
            TaskSet::Lines(lines) => lines.bytes(),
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

/// Refuses a group whose longest task Linux could not start.
pub(crate) fn check_expanded(group: &GroupSpec, layout: &Layout) -> Result<(), Failure> {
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
    let mut total = if let TaskSet::Lines(lines) = &group.tasks { lines.longest() } else { 0 };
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
