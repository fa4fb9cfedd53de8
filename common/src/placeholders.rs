//! Replacing `{task}` and its like in an argument or a path.

use std::{borrow::Cow, collections::BTreeMap, ops::Range};

use crate::{
    failure::Failure,
    ids::JobId,
    layout::Layout,
    limits::MAX_COLUMN_NAME_BYTES,
    refuse,
    spec::{GroupSpec, Launch, TaskSet},
    text::excerpt,
};

/// The longest text between braces that can be a placeholder.
const LONGEST_NAME: usize = MAX_COLUMN_NAME_BYTES + ":099".len();

/// What the placeholders of one attempt stand for.
#[derive(Debug, Clone, Copy)]
pub struct Values<'a> {
    /// How its group is started, which may turn placeholders off.
    pub launch: &'a Launch,
    /// Its job; none before the job is submitted.
    pub job: Option<JobId>,
    /// Its task's index.
    pub index: i64,
    /// Its number.
    pub attempt: u32,
    /// Its input line.
    pub line: Option<&'a str>,
    /// Its frames, in a `--frames` group.
    pub frames: &'a [i64],
    /// Its row, or its combination.
    pub named: &'a BTreeMap<String, String>,
}

/// What a placeholder stands for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Name<'a> {
    Job,
    Task,
    Attempt,
    Line,
    First,
    Last,
    Frames,
    /// A column or a name in a grid, if the group has it.
    Own(&'a str),
}

/// One placeholder in a text.
pub(crate) struct Placeholder<'a> {
    /// Where it is, braces included.
    pub(crate) at: Range<usize>,
    pub(crate) name: Name<'a>,
    /// Each number is padded with zeros to this width.
    pub(crate) width: usize,
}

/// The placeholders in a text, past a literal folder at its start. Braces after `$` are the shell's.
pub(crate) fn find<'a>(text: &'a str, literal_folder: Option<&str>) -> impl Iterator<Item = Placeholder<'a>> {
    let start = literal_folder.filter(|folder| text.starts_with(folder)).map_or(0, str::len);
    text.match_indices('{').filter(move |(open, _)| *open >= start && !text[..*open].ends_with('$')).filter_map(
        |(open, _)| {
            let rest = &text[open + 1..];
            let inside = &rest[..rest.bytes().take(LONGEST_NAME + 1).position(|byte| byte == b'}')?];
            let (name, width) = match inside.split_once(":0") {
                None => (inside, 0),
                Some((name, width)) if width.len() <= 2 && name != "line" => (name, width.parse().ok()?),
                Some(_) => return None,
            };
            let name = match name {
                "job" => Name::Job,
                "task" => Name::Task,
                "attempt" => Name::Attempt,
                "line" => Name::Line,
                "first" => Name::First,
                "last" => Name::Last,
                "frames" => Name::Frames,
                "" => return None,
                own => Name::Own(own),
            };
            Some(Placeholder { at: open..open + inside.len() + 2, name, width })
        },
    )
}

/// Refuses a name for a column, or in a grid, that would not work as a placeholder.
pub(crate) fn check_own_name(name: &str) -> Result<(), Failure> {
    let is_plain = name.len() <= MAX_COLUMN_NAME_BYTES && !name.contains(['{', '}', '\0']);
    match find(&format!("{{{name}}}"), None).next().filter(|found| is_plain && found.width == 0).map(|found| found.name)
    {
        Some(Name::Own(own)) if own == name => Ok(()),
        Some(Name::Own(_)) | None => refuse!(
            "`{}` cannot name a value: use 1 to {MAX_COLUMN_NAME_BYTES} bytes, without braces or `:0`",
            excerpt(name)
        ),
        Some(_) => {
            refuse!("the name `{name}` clashes with the built-in placeholder {{{name}}}; rename it, as to `my_{name}`")
        }
    }
}

/// The variable that holds a task's value of this name, where `kind` is `VALUE` or `PROVISION`.
pub fn variable_name(kind: &str, name: &str) -> String {
    format!("ALLOT_{kind}_{}", name.to_uppercase().replace(|c: char| !c.is_ascii_alphanumeric(), "_"))
}

/// The placeholders in a text that have a value.
pub(crate) fn applying<'a>(text: &'a str, lengths: &Lengths) -> impl Iterator<Item = Placeholder<'a>> {
    find(text, lengths.literal_folder.as_deref()).filter(|placeholder| lengths.of_value(placeholder).is_some())
}

/// Replaces each placeholder that applies to the task, once. Other braces, and any after `$`, stay.
///
/// The result can be far longer than the text: [`expanded_len`] says how long.
pub fn expand<'a>(text: &'a str, task: Values) -> Cow<'a, str> {
    expand_quoted(text, task, |value| value)
}

/// The same in a glob, where a value stands only for itself.
pub fn expand_glob<'a>(glob: &'a str, task: Values) -> Cow<'a, str> {
    expand_quoted(glob, task, |value| globset::escape(&value))
}

/// Whether a text may differ from task to task.
pub fn varies(text: &str, launch: &Launch) -> bool {
    !launch.no_expand && find(text, None).next().is_some()
}

fn expand_quoted<'a>(text: &'a str, task: Values, quote: fn(String) -> String) -> Cow<'a, str> {
    if task.launch.no_expand || !text.contains('{') {
        return text.into();
    }
    let (mut expanded, mut copied) = (String::new(), 0);
    for placeholder in find(text, task.launch.literal_folder.as_deref()) {
        if let Some(value) = value_of(&placeholder, task).map(quote) {
            expanded.extend([&text[copied..placeholder.at.start], &value]);
            copied = placeholder.at.end;
        }
    }
    (expanded + &text[copied..]).into()
}

fn value_of(&Placeholder { name, width, .. }: &Placeholder, task: Values) -> Option<String> {
    let padded = |number: &i64| format!("{number:0width$}");
    match name {
        Name::Job => task.job.map(|job| format!("{job:0width$}")),
        Name::Task => Some(padded(&task.index)),
        Name::Attempt => Some(padded(&task.attempt.into())),
        Name::Line => task.line.map(String::from),
        Name::Own(name) => task.named.get(name).map(|value| {
            let is_number = !value.is_empty() && value.bytes().all(|byte| byte.is_ascii_digit());
            format!("{value:0>width$}", width = if is_number { width } else { 0 })
        }),
        Name::First => task.frames.first().map(padded),
        Name::Last => task.frames.last().map(padded),
        Name::Frames => (!task.frames.is_empty()).then(|| task.frames.iter().map(padded).collect::<Vec<_>>().join(",")),
    }
}

/// The length in bytes of what [`expand`] would give, without building it. A padded name counts as a number.
pub fn expanded_len(text: &str, task: Values) -> usize {
    if task.launch.no_expand || !text.contains('{') { text.len() } else { Lengths::from(task).of(text) }
}

/// The most characters that an `i64` takes.
const LONGEST_NUMBER: usize = 20;

/// How long the values of the placeholders are. The default is that none applies.
#[derive(Debug, Default)]
pub(crate) struct Lengths {
    job: Option<usize>,
    task: Option<usize>,
    attempt: Option<usize>,
    line: Option<usize>,
    first: Option<usize>,
    last: Option<usize>,
    /// How many frames there are of each length.
    frames: [usize; LONGEST_NUMBER + 1],
    pub(crate) named: BTreeMap<String, usize>,
    literal_folder: Option<String>,
}

/// How many characters a number takes.
fn written_len(number: i64) -> usize {
    number.unsigned_abs().checked_ilog10().unwrap_or(0) as usize + 1 + usize::from(number < 0)
}

/// How many numbers from `low` to `high` take at most so many characters.
fn numbers_within(length: usize, low: i64, high: i64) -> usize {
    let Some(digits) = (length as u32).checked_sub(1) else { return 0 };
    let (least, greatest) = (1 - 10_i64.pow(digits), 10_i64.pow(digits + 1) - 1);
    (high.min(greatest) - low.max(least) + 1).max(0) as usize
}

impl From<Values<'_>> for Lengths {
    fn from(task: Values) -> Self {
        let mut frames = [0; LONGEST_NUMBER + 1];
        task.frames.iter().for_each(|frame| frames[written_len(*frame)] += 1);
        Self {
            job: task.job.map(|job| written_len(job.0 as i64)),
            task: Some(written_len(task.index)),
            attempt: Some(written_len(task.attempt.into())),
            line: task.line.map(str::len),
            first: task.frames.first().copied().map(written_len),
            last: task.frames.last().copied().map(written_len),
            frames,
            named: task.named.iter().map(|(name, value)| (name.clone(), value.len())).collect(),
            literal_folder: task.launch.literal_folder.clone(),
        }
    }
}

impl Lengths {
    /// Lengths that no task of a group exceeds.
    pub(crate) fn longest(group: &GroupSpec, layout: &Layout) -> Self {
        if group.launch.no_expand {
            return Self::default();
        }
        let (low, high) = layout.extremes().unwrap_or_default();
        let (index, count) = (Some(written_len(low).max(written_len(high))), Some(written_len(u32::MAX.into())));
        let literal_folder = group.launch.literal_folder.clone();
        let mut lengths = Self { job: count, task: index, attempt: count, literal_folder, ..Self::default() };
        let columns = group.tasks.columns().into_iter();
        lengths.named = columns.map(|(name, values)| (name.into(), values.map(str::len).max().unwrap_or(0))).collect();
        match &group.tasks {
            TaskSet::Lines(lines) => lengths.line = Some(lines.longest()),
            TaskSet::Frames { chunk, .. } => {
                (lengths.first, lengths.last) = (index, index);
                // A chunk's frames differ, so at worst they are the longest numbers between the extremes.
                let mut left = layout.frame_count().min(*chunk) as usize;
                for length in (1..=index.unwrap_or(0)).rev() {
                    lengths.frames[length] =
                        left.min(numbers_within(length, low, high) - numbers_within(length - 1, low, high));
                    left -= lengths.frames[length];
                }
            }
            _ => {}
        }
        lengths
    }

    /// The length of a text once its placeholders are replaced.
    pub(crate) fn of(&self, text: &str) -> usize {
        find(text, self.literal_folder.as_deref()).fold(text.len(), |length, placeholder| {
            self.of_value(&placeholder).map_or(length, |value| length - placeholder.at.len() + value)
        })
    }

    /// The length of a placeholder's value, if it applies.
    pub(crate) fn of_value(&self, &Placeholder { name, width, .. }: &Placeholder) -> Option<usize> {
        let length = match name {
            Name::Job => self.job,
            Name::Task => self.task,
            Name::Attempt => self.attempt,
            Name::Line => self.line,
            Name::Own(name) => self.named.get(name).copied(),
            Name::First => self.first,
            Name::Last => self.last,
            Name::Frames => {
                let with_commas = self.frames.iter().enumerate().map(|(length, count)| (length.max(width) + 1) * count);
                with_commas.sum::<usize>().checked_sub(1)
            }
        };
        length.map(|length| length.max(width))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    static NONE: BTreeMap<String, String> = BTreeMap::new();

    fn seventh(launch: &Launch) -> Values<'_> {
        Values { launch, job: Some(JobId(1)), index: 7, attempt: 1, line: None, frames: &[], named: &NONE }
    }

    #[track_caller]
    fn check(text: &str, task: Values, expanded: &str) {
        assert_eq!((&*expand(text, task), expanded_len(text, task)), (expanded, expanded.len()));
    }

    #[test]
    fn placeholders_are_replaced_once() {
        let launch = Launch::default();
        let task = Values { line: Some("{task} é"), frames: &[7, 8, 9], ..seventh(&launch) };
        for (text, expanded) in [
            ("{job}-{task}-{attempt}", "1-7-1"),
            ("f{task:04}.exr", "f0007.exr"),
            ("{first}..{last} {frames}", "7..9 7,8,9"),
            ("é{line}", "é{task} é"),
            ("${task} {{task}} {print $1} {} {task", "${task} {7} {print $1} {} {task"),
            ("{task:4} {task:0} {task:0999999} {line:04}", "{task:4} {task:0} {task:0999999} {line:04}"),
        ] {
            check(text, task, expanded);
        }
    }

    #[test]
    fn every_number_pads() {
        let launch = Launch::default();
        let task = Values { frames: &[-3, 0, 12345], ..seventh(&launch) };
        check("{job:03} {task:02} {attempt:010}", task, "001 07 0000000001");
        check("{first:04} {last:04} {frames:03}", task, "-003 12345 -03,000,12345");
    }

    #[test]
    fn named_values_are_replaced_once_and_whole_numbers_pad() {
        let (launch, named) =
            (Launch::default(), [("seed", "7"), ("my file", "{seed}")].map(|(k, v)| (k.into(), v.into())).into());
        check(
            "{seed:03} {my file} ${seed} {other}",
            Values { named: &named, ..seventh(&launch) },
            "007 {seed} ${seed} {other}",
        );
    }

    #[test]
    fn what_does_not_apply_is_left_alone() {
        let mut launch = Launch::default();
        check("{line}{first}{last:04}{frames}", seventh(&launch), "{line}{first}{last:04}{frames}");
        launch.no_expand = true;
        check("{task}", seventh(&launch), "{task}");
    }

    #[test]
    fn a_length_of_gigabytes_is_told_without_building_the_text() {
        let (launch, frames) = (Launch::default(), vec![123_456; 100_000]);
        let task = Values { frames: &frames, ..seventh(&launch) };
        assert_eq!(expanded_len(&"{frames}".repeat(16_000), task), 16_000 * 699_999);
    }
}
