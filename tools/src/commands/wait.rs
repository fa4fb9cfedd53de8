//! `allot wait`: progress until jobs have ended, and a short account of what failed.

use std::{process::ExitCode, time::Duration};

use allot_client::{
    client::{Client, pick},
    output::{even_if_unread, line, note, print, print_json},
};
use allot_common::{
    ids::JobId,
    states::{JobState, Outcome, Reason, TaskState},
    view::{JobView, TaskView},
    wire::client::{Request, TaskFilter},
};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use crate::{
    context::{Context, Exit, JobRef},
    describe,
};

/// How many failed jobs are explained, how many causes for each, and how many tasks are named for a cause.
const BRIEF: usize = 5;
/// How many of a job's failed tasks are searched for causes.
const SAMPLE: u32 = 500;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Jobs' ids, or last
    #[arg(value_name = "JOB", required = true)]
    jobs: Vec<JobRef>,
}

pub(crate) async fn run(args: Args, cx: &Context) -> Exit {
    let (mut client, mut jobs) = (cx.connect().await?, Vec::new());
    for job in args.jobs {
        jobs.push(job.resolve(&mut client).await?);
    }
    let ended = until_ended(&mut client, &jobs).await?;
    let text = || ended.iter().map(describe::ending).map(line).collect::<String>();
    even_if_unread(if cx.json { print_json(&ended) } else { print(text()) })?;
    verdict(&mut client, &ended).await
}

/// Waits for each job in turn, under one progress bar.
pub(super) async fn until_ended(client: &mut Client, jobs: &[JobId]) -> anyhow::Result<Vec<JobView>> {
    let mut progress = Progress::new()?;
    let mut views: Vec<Option<JobView>> = vec![None; jobs.len()];
    // A first look at all of them gives the bar its length, and finds a wrong id before any waiting.
    if jobs.len() > 1 {
        for (job, view) in jobs.iter().zip(&mut views) {
            let first = client.patiently(async |client| client.ask(&Request::Job(*job), pick!(Job)).await).await?;
            progress.update(view, &first);
        }
    }
    let mut ended = Vec::new();
    for (job, mut known) in jobs.iter().zip(views) {
        ended.push(match known {
            Some(view) if view.state.is_finished() => view,
            _ => client.wait(*job, |view| progress.update(&mut known, view)).await?,
        });
    }
    Ok(ended)
}

/// Ended tasks out of all tasks. indicatif draws it only when standard error is a terminal.
struct Progress {
    bar: ProgressBar,
    /// It starts to tick with the first job, since a bar of no length is drawn full.
    ticking: bool,
}

impl Progress {
    fn new() -> anyhow::Result<Self> {
        let bar = ProgressBar::new(0).with_finish(ProgressFinish::AndClear);
        let style = ProgressStyle::with_template("{bar:24} {human_pos}/{human_len}{left}  {wide_msg}")?;
        bar.set_style(style.with_key("left", |state: &indicatif::ProgressState, text: &mut dyn std::fmt::Write| {
            if !state.eta().is_zero() {
                write!(text, ", about {:#} left", indicatif::HumanDuration(state.eta())).ok();
            }
        }));
        Ok(Self { bar, ticking: false })
    }

    /// Replaces what was known of one job.
    fn update(&mut self, known: &mut Option<JobView>, view: &JobView) {
        if self.bar.is_hidden() {
            return;
        }
        let done = |view: &JobView| u64::from(view.tasks.total() - view.tasks.unfinished());
        let before = known.replace(view.clone());
        if before.is_none() {
            self.bar.inc_length(view.tasks.total().into());
        }
        self.bar.set_position(self.bar.position() + done(view) - before.as_ref().map_or(0, done));
        self.bar.set_message(format!("job {} {}: {}", view.id, view.state, describe::counts(view.tasks)));
        if before.is_none() {
            // What had ended before the first look says nothing about speed.
            self.bar.reset_eta();
        }
        if !std::mem::replace(&mut self.ticking, true) {
            self.bar.enable_steady_tick(Duration::from_millis(250));
        }
    }
}

/// Explains failures and skips, and gives the exit code for jobs that have ended.
pub(super) async fn verdict(client: &mut Client, ended: &[JobView]) -> Exit {
    for job in ended.iter().filter(|job| job.tasks.failed > 0).take(BRIEF) {
        let filter = TaskFilter { states: vec![TaskState::Failed], limit: Some(SAMPLE), ..TaskFilter::default() };
        let request = Request::Tasks(job.id, filter);
        let failed = client.patiently(async |client| client.list(&request, pick!(Tasks)).await).await?;
        if ended.len() > 1 {
            note(format!("in job {}:", job.id));
        }
        explain(job, &failed).into_iter().for_each(note);
    }
    for job in ended.iter().filter(|job| job.tasks.skipped > 0).take(BRIEF) {
        let request = Request::Why(job.id);
        let reasons = client.patiently(async |client| client.list(&request, pick!(Why)).await).await?;
        for why in reasons.iter().filter(|why| why.reason == Reason::Skipped).take(BRIEF) {
            let tasks = describe::plural(why.tasks, "task");
            note(format!("  skipped {tasks} of group {} in job {}: {}", why.group, job.id, why.detail));
        }
    }
    let all_succeeded = ended.iter().all(|job| job.state == JobState::Succeeded);
    Ok(if all_succeeded { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

/// One line for each cause, however many tasks share it, and then where to look next.
fn explain(job: &JobView, failed: &[TaskView]) -> Vec<String> {
    let mut causes: Vec<(&str, String, Vec<String>)> = Vec::new();
    for task in failed {
        let cause = task.attempts.last().and_then(describe::cause).unwrap_or_else(|| "failed".into());
        match causes.iter_mut().find(|(group, known, _)| *group == task.group && *known == cause) {
            Some((.., indices)) => indices.push(task.index.to_string()),
            None => causes.push((&task.group, cause, vec![task.index.to_string()])),
        }
    }
    let (mut lines, mut named) = (Vec::new(), 0);
    for (group, cause, indices) in causes.iter().take(BRIEF) {
        let (shown, more) = if indices.len() > BRIEF { (&indices[..BRIEF], ", ...") } else { (&indices[..], "") };
        lines.push(format!("  {group}[{}{more}]: {cause}", shown.join(", ")));
        named += shown.len();
    }
    if named < job.tasks.failed as usize {
        lines.push(format!("  list them all with: allot tasks {} --state failed", job.id));
    }
    let ran = |task: &&TaskView| task.attempts.last().is_some_and(|last| last.outcome != Some(Outcome::NotStarted));
    if let Some(task) = failed.iter().find(ran) {
        let group = shell_words::quote(&task.group);
        lines.push(format!("  see the output with: allot logs {} {} --group {group} --stderr", job.id, task.index));
    }
    lines
}
