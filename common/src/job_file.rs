//! Job files in JSON or TOML, and how they become a specification.

use std::collections::HashMap;

use serde::Deserialize;
use serde_json::Value;

use crate::{
    admission::Tally,
    document::{from_json, from_toml, interpret, optional_scalar, pairs, scalars, whole},
    failure::Failure,
    ids::JobId,
    limits::{MAX_FILE_BYTES, MAX_GROUPS},
    options::{GroupOptions, Submitter},
    refuse,
    spec::{Arrangements, JobSpec, Upstream},
    text::{excerpt, suggestion, without_bom},
    units::Span,
    when::When,
    yacs,
};

/// The keys that belong to the job, when its one group's keys stand beside them.
pub(crate) const JOB_KEYS: [&str; 9] =
    ["name", "account", "priority", "hold", "begin", "notify", "detach", "abandon_after", "notes"];

/// A job as people write it, in a file or with flags.
#[derive(Debug, Clone, Default, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(deny_unknown_fields)]
pub struct JobOptions {
    /// What listings call it; the first program's name by default.
    #[serde(default, deserialize_with = "optional_scalar")]
    #[cfg_attr(feature = "openapi", schema(value_type = Option<crate::openapi::Scalar>))]
    pub name: Option<String>,
    /// Who pays.
    pub account: Option<String>,
    /// Higher goes first.
    #[serde(default, deserialize_with = "whole")]
    pub priority: i32,
    /// Submit it paused.
    #[serde(default)]
    pub hold: bool,
    /// Start no task before this: a delay, a date or a time.
    #[serde(default, deserialize_with = "optional_scalar")]
    #[cfg_attr(feature = "openapi", schema(value_type = Option<crate::openapi::Scalar>))]
    pub begin: Option<When>,
    /// The hooks in the master's config to notify when it ends.
    #[serde(default, deserialize_with = "scalars")]
    #[cfg_attr(feature = "openapi", schema(value_type = crate::openapi::Scalars))]
    pub notify: Vec<String>,
    /// Let a job of calls carry on when its client has gone, which otherwise cancels it.
    #[serde(default)]
    pub detach: bool,
    /// How long that client may be silent before it counts as gone; a minute by default.
    pub abandon_after: Option<Span>,
    /// Texts to keep with it, by name.
    #[serde(default, deserialize_with = "pairs")]
    #[cfg_attr(feature = "openapi", schema(value_type = crate::openapi::Pairs))]
    pub notes: Vec<String>,
    /// Its groups.
    #[serde(default)]
    pub groups: Vec<GroupOptions>,
}

/// Splits a note into its name and its text.
pub fn note(entry: &str) -> Result<(String, String), Failure> {
    match entry.split_once('=') {
        Some((name, text)) if !name.is_empty() => Ok((name.into(), text.into())),
        _ => refuse!("the note `{}` is not NAME=TEXT", excerpt(entry)),
    }
}

/// Reads a job file or a YACS request. Text that opens with `{` is JSON, and anything else TOML.
pub fn parse(text: &str, submitter: &dyn Submitter) -> Result<JobSpec, Failure> {
    if text.len() > MAX_FILE_BYTES {
        refuse!("the job file is past the limit of 128 MiB");
    }
    // JSON has no comments, but a file that opens with one is still not TOML.
    let mut lines = without_bom(text).lines().map(str::trim_start);
    let first = lines.find(|line| !line.is_empty() && !line.starts_with(['#', '/', '`']));
    let document = if first.is_some_and(|line| line.starts_with('{')) { from_json(text)? } else { from_toml(text)? };
    from_document(document, submitter)
}

/// The same, for a document that has been read.
pub fn from_document(mut document: Value, submitter: &dyn Submitter) -> Result<JobSpec, Failure> {
    if yacs::is_request(&document) {
        return yacs::from_document(document);
    }
    // A job of one group may give that group's keys at the top.
    let mut lone = None;
    if let Some(keys) = document
        .as_object_mut()
        .filter(|keys| !keys.contains_key("groups") && (keys.contains_key("command") || keys.contains_key("sleep")))
    {
        let job = JOB_KEYS.iter().filter_map(|key| keys.remove_entry(*key)).collect();
        lone = Some(interpret(std::mem::replace(&mut document, Value::Object(job)))?);
    }
    let mut options: JobOptions = interpret(document)?;
    options.groups.extend(lone);
    options.resolve(submitter)
}

impl JobOptions {
    /// Fills in defaults, reads line lists and resolves references.
    pub fn resolve(self, submitter: &dyn Submitter) -> Result<JobSpec, Failure> {
        let Some(first) = self.groups.first() else {
            refuse!("the job has no groups; add one under `groups`, with a `command`")
        };
        if self.groups.len() > MAX_GROUPS {
            refuse!("the job is past the limit of 100,000 groups");
        }
        let program = first.command.first().and_then(|program| program.rsplit('/').next());
        let name = self.name.unwrap_or_else(|| excerpt(program.unwrap_or("sleep")).into());
        let several = self.groups.len() > 1;
        let unnamed = |number| if several { format!("group-{number}") } else { "main".into() };
        let names: Vec<String> = self
            .groups
            .iter()
            .zip(1..)
            .map(|(group, number)| group.name.clone().unwrap_or_else(|| unnamed(number)))
            .collect();
        let ids: HashMap<&str, u32> = names.iter().map(String::as_str).zip(0..).collect();
        let find = |reference: &str| match (ids.get(reference), reference.parse()) {
            (Some(id), _) => Ok(Upstream::Group(*id)),
            (None, Ok(id)) => Ok(Upstream::Job(JobId(id))),
            _ if reference == "last" => submitter.last_job().map(Upstream::Job),
            _ if several => {
                refuse!("there is no group `{reference}`{}", suggestion(reference, names.iter().map(String::as_str)))
            }
            _ => refuse!("`{reference}` is not a job: give its id, or `last`"),
        };
        let mut tally = Tally::default();
        let groups = self.groups.into_iter().zip(&names).map(|(group, name)| {
            let locate = |failure: Failure| if several { failure.at(format!("group `{name}`")) } else { failure };
            let group = group.resolve(name.clone(), submitter, &find).map_err(locate)?;
            tally.add(&group).map(|()| group).map_err(locate)
        });
        let notes = self.notes.iter().map(|entry| note(entry)).collect::<Result<_, _>>()?;
        let arrangements = Arrangements {
            hold: self.hold,
            begin: self.begin,
            notify: self.notify,
            detach: self.detach,
            abandon_ms: self.abandon_after.map(|span| span.ms),
            notes,
        };
        Ok(JobSpec {
            name,
            arrangements,
            account: self.account,
            priority: self.priority,
            groups: groups.collect::<Result<_, _>>()?,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{options::Remote, plan::Plan};

    const TOML: &str = "name = 'plan-é'\n[[groups]]\nname = 'a'\ncommand = ['x', 1]\nframes = '1-9'\ncpus = 0.5\nenv = { K = 'v' }\n\n[[groups]]\nname = 'b'\nsleep = 2\nafter = ['a', 7]\n";

    fn error(text: &str) -> String {
        parse(text, &Remote).and_then(Plan::new).unwrap_err().message
    }

    #[test]
    fn toml_json_and_a_file_saved_on_windows_agree() {
        let json = r#"{"name": "plan-é", "groups": [
            {"name": "a", "command": ["x", "1"], "frames": "1-9", "cpus": "0.5", "env": ["K=v"]},
            {"name": "b", "sleep": "2s", "after": ["a", "7"]}]}"#;
        let spec = parse(TOML, &Remote).unwrap();
        assert_eq!(spec.groups[1].after, [Upstream::Group(0), Upstream::Job(JobId(7))]);
        for text in [json, TOML] {
            assert_eq!(parse(&format!("\u{feff}\r\n{}", text.replace('\n', "\r\n")), &Remote).unwrap(), spec);
        }
    }

    #[test]
    fn a_script_and_numbers_survive_windows_and_templates() {
        let clean = "command = ['sh', '-c', '''\na\nb\n''']\nsetup = \"c\\r\\n\"\npriority = 2\nretries = 2\n";
        let spec = parse(clean, &Remote).unwrap();
        assert_eq!(spec.groups[0].launch.setup.as_deref(), Some("c\r\n"));
        for saved in [clean.replace('\n', "\r\n"), clean.replace('2', "'2'"), clean.replace('2', "2.0")] {
            assert_eq!(parse(&saved, &Remote).unwrap(), spec, "{saved}");
        }
        assert!(error("// a comment\n{}").starts_with("not valid JSON"));
    }

    #[test]
    fn one_group_needs_no_list() {
        let spec = parse("name = 'n'\ncommand = ['x']\narray = '1-9%2'", &Remote).unwrap();
        assert_eq!((spec.name.as_str(), spec.groups[0].max_parallel), ("n", Some(2)));
    }

    #[test]
    fn times_and_dates_in_toml_need_no_quotes() {
        let spec = parse("name = 2031-05-17\nsleep = 1\ntime_limit = 01:30:00", &Remote).unwrap();
        assert_eq!((spec.name.as_str(), spec.groups[0].needs.time_limit_ms), ("2031-05-17", Some(5_400_000)));
        assert!(error("sleep = 1\ntime_limit = 01:30").contains("ambiguous"));
    }

    #[test]
    fn mistakes_are_named() {
        assert_eq!(
            error(&TOML.replace("cpus", "cpsu")),
            "groups[0].cpsu: unknown key `cpsu`; the nearest known one is `cpus`"
        );
        assert!(error(&TOML.replace("['a', 7]", "'aa'")).contains("no group `aa`"));
        assert!(error(&TOML.replace("cpus = 0.5", "after = 'b'")).contains("cycle: a -> b -> a"));
        assert!(error(&TOML.replace("name = 'b'", "name = 'a'")).contains("two groups"));
        assert!(error(&TOML.replace("1-9", "1-9x0")).starts_with("group `a`: bad range"));
        assert!(error("sleep = 1\nmem = 4000").contains("give a unit"));
        assert!(error("sleep = 1\nstdout = 'o.txt'").contains("deleted with the scratch folder"));
        assert!(error("sleep = 1\nenv = { 'A=B' = 'c' }").contains("holds a `=`"));
        assert!(error("command = 'echo hi'").contains("expected a list"));
        assert!(error("\n\nname = ").contains("line 3"));
    }
}
