//! `allot submit`: turns flags or a job file into a job, and sends it.

use std::{
    cell::OnceCell,
    collections::BTreeMap,
    path::{Path, PathBuf},
    time::Duration,
};

use allot_client::{
    client::{Client, block_on, random_key},
    output::{even_if_unread, note, print, print_json, warn},
    surroundings::{current_folder, variables},
};
use allot_common::{
    failure::{Failure, FailureKind},
    ids::JobId,
    job_file::{self, JobOptions},
    limits::MAX_NAME_BYTES,
    net::files::read_text,
    options::{GroupOptions, Submitter},
    plan::Plan,
    refuse,
    spec::{Input, JobSpec, Launchers},
    view::JobView,
    when::When,
};
use serde::Serialize;
use serde_json::json;
use tokio::time::timeout;

use super::{dry_run, hints, wait};
use crate::{
    context::{Context, Exit, JobRef},
    describe,
    freight::sending::Cargo,
    unread_input,
};

/// How long a submit that will not wait for its job tries to learn whether the job was accepted.
const RESEND_LIMIT: Duration = Duration::from_secs(60);

#[derive(clap::Args)]
#[group(id = "submit")]
pub(crate) struct Args {
    /// A job file in JSON or TOML, or - for standard input
    #[arg(long, value_name = "FILE")]
    file: Option<PathBuf>,
    /// What listings call the job [default: the program's name]
    #[arg(long)]
    name: Option<String>,
    /// Who pays [default: the token's own account, else default]
    #[arg(long)]
    account: Option<String>,
    /// Higher goes first within the account [default: 0]
    #[arg(long, value_name = "N", allow_negative_numbers = true)]
    priority: Option<i32>,
    /// Wait until the job has ended, as `run` always does
    #[arg(long)]
    wait: bool,
    /// Show what would run, and submit nothing
    #[arg(long)]
    dry_run: bool,
    /// A second submit with this key gets the first one's job
    #[arg(long)]
    key: Option<String>,
    /// Submit it paused; `allot resume` lets it start
    #[arg(long, help_heading = "Start and end")]
    hold: bool,
    /// Start no task before this: a delay, a date or a time, such as 2h, 18:00 or 2031-05-17T08:00
    #[arg(long, value_name = "WHEN", help_heading = "Start and end")]
    begin: Option<When>,
    /// When it ends, call the webhook or command of this name in the master's config
    #[arg(long, value_name = "NAME", help_heading = "Start and end")]
    notify: Vec<String>,
    /// Keep a text with the job, which `allot job` shows
    #[arg(long, value_name = "NAME=TEXT", value_parser = job_file::note)]
    note: Vec<(String, String)>,
    #[command(flatten)]
    group: GroupOptions,
    /// How `run` passes its input on.
    #[arg(skip)]
    pub(super) input: Option<Input>,
}

/// A job that has passed every check that needs no master.
pub(super) struct Submission {
    spec: JobSpec,
    key: String,
    tasks: u32,
}

/// What `--wait --json` prints.
#[derive(Serialize)]
struct Finished<'a> {
    job: JobId,
    #[serde(flatten)]
    view: &'a JobView,
}

pub(crate) fn run(args: Args, cx: &Context) -> Exit {
    let waits = args.wait;
    args.carry_out(cx, async |mut client, submission| {
        let job = if waits { submission.send(&mut client).await } else { submission.send_in_time(&mut client).await }?;
        // Submits are mostly made in loops, and seldom expected to pass input on.
        if !unread_input::is_inherited_pipe() {
            unread_input::warn();
        }
        if !waits {
            return cx.show(&json!({"job": job}), || format!("{job}\n"));
        }
        if !cx.json {
            even_if_unread(print(format!("{job}\n")))?;
        }
        let ended = wait::until_ended(&mut client, &[job]).await?;
        for view in &ended {
            if cx.json {
                even_if_unread(print_json(&Finished { job, view }))?;
            }
            note(describe::ending(view));
        }
        wait::verdict(&mut client, &ended).await
    })
}

impl Args {
    /// Checks the job, and hands it to `submit` unless this is a dry run.
    pub(super) fn carry_out(self, cx: &Context, submit: impl AsyncFnOnce(Client, Submission) -> Exit) -> Exit {
        let (dry_run, key) = (self.dry_run, self.key.clone().map_or_else(random_key, Ok)?);
        // An empty key is most likely an unset shell variable, and would make every job the first one.
        if key.is_empty() || key.len() > MAX_NAME_BYTES {
            refuse!("--key must have from 1 byte to 1 KiB");
        }
        let mut spec = self.into_spec(&Here { cx, last_job: OnceCell::new() })?;
        let plan = Plan::new(spec.clone())?;
        let (hints, cargo) = (hints::about(&spec), Cargo::of(&plan)?);
        block_on(async {
            if dry_run {
                cargo.announce("it would send");
                dry_run::show(spec, &plan, hints, cx).await
            } else {
                warn(&hints);
                let tasks = plan.groups.iter().map(|group| group.layout.count()).sum();
                let client = cx.connect().await?;
                cargo.upload(&client, &mut spec).await?;
                submit(client, Submission { spec, key, tasks }).await
            }
        })
    }

    fn into_spec(self, here: &Here) -> Result<JobSpec, Failure> {
        let lists = [self.group.each_line.as_deref(), self.group.each_row.as_deref()];
        if self.input.is_some() && (lists.contains(&Some("-")) || self.file.as_deref() == Some(Path::new("-"))) {
            refuse!("standard input cannot both describe the job and be passed on to its task");
        }
        let mut spec = match &self.file {
            None => JobOptions { groups: vec![self.group], ..JobOptions::default() }.resolve(here)?,
            Some(_) if self.group != GroupOptions::default() => refuse!(
                "with --file, the program and its options belong in the file; only --name, --account, --priority, --hold, --begin, --notify and --note apply to it"
            ),
            Some(path) => job_file::parse(&read_text(path)?, here).map_err(|failure| match path.to_str() {
                Some("-") => failure.at("standard input"),
                _ => failure.at(path.display()),
            })?,
        };
        for group in spec.groups.iter_mut().filter(|_| self.input.is_some()) {
            std::sync::Arc::make_mut(&mut group.launch).input = self.input;
        }
        spec.name = self.name.unwrap_or(spec.name);
        spec.account = self.account.or(spec.account);
        spec.priority = self.priority.unwrap_or(spec.priority);
        spec.arrangements.hold |= self.hold;
        spec.arrangements.begin = self.begin.or(spec.arrangements.begin);
        spec.arrangements.notify.extend(self.notify);
        spec.arrangements.notes.extend(self.note);
        Ok(spec)
    }
}

impl Submission {
    /// Whether more than one task, or member of a gang, runs a program.
    pub(super) fn has_several_writers(&self) -> bool {
        let mut groups = self.spec.groups.iter();
        self.tasks > 1 || groups.any(|group| group.needs.node_count() > 1 && group.launchers == Launchers::All)
    }

    /// Whether it keeps any files.
    pub(super) fn fetches(&self) -> bool {
        self.spec.groups.iter().flat_map(|group| &group.launch.files).any(|files| !files.fetch.is_empty())
    }

    /// Makes its tasks wait for whoever reads their output.
    pub(super) fn pace(&mut self) {
        self.spec.groups.iter_mut().for_each(|group| std::sync::Arc::make_mut(&mut group.launch).paced = true);
    }

    /// Sends the job, however long the master is away.
    pub(super) async fn send(self, client: &mut Client) -> Result<JobId, Failure> {
        let submitted = client.submit(self.spec, self.key).await?;
        warn(&submitted.warnings);
        Ok(submitted.job)
    }

    async fn send_in_time(self, client: &mut Client) -> Result<JobId, Failure> {
        let message = format!(
            "the master has not answered for a minute, and may have accepted the job; \
             repeat the command with --key {} and it cannot be submitted twice",
            self.key
        );
        timeout(RESEND_LIMIT, self.send(client)).await.map_err(|_| Failure::new(FailureKind::Unreachable, message))?
    }
}

/// This process's folder, environment and files.
struct Here<'a> {
    cx: &'a Context,
    /// Asked once, so that `last` means one job throughout a submission.
    last_job: OnceCell<Result<JobId, Failure>>,
}

impl Submitter for Here<'_> {
    fn cwd(&self) -> Result<Option<String>, Failure> {
        match current_folder().map(|folder| folder.into_os_string().into_string()) {
            Ok(Ok(folder)) => Ok(Some(folder)),
            Ok(Err(_)) => refuse!("the current folder's path is not UTF-8; give an absolute --cwd, or --scratch"),
            Err(error) => refuse!("cannot tell the current folder: {error}; give an absolute --cwd, or --scratch"),
        }
    }

    fn environment(&self) -> Result<BTreeMap<String, String>, Failure> {
        Ok(variables())
    }

    fn read(&self, path: &str) -> Result<String, Failure> {
        read_text(Path::new(path))
    }

    fn last_job(&self) -> Result<JobId, Failure> {
        let ask = || {
            let asked = block_on(async { Ok(self.cx.open(JobRef::Last).await?.1) });
            asked.map_err(|error| error.downcast().unwrap_or_else(|other| Failure::bad_input(other.to_string())))
        };
        self.last_job.get_or_init(ask).clone()
    }
}
