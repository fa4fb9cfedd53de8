//! `allot cancel`, `retry`, `waive`, `signal`, `requeue`, `pause`, `resume`, `priority` and `forget`.

use std::process::ExitCode;

use allot_client::{client::pick, output::note};
use allot_common::{
    failure::Failure,
    ids::JobId,
    plan::Selection,
    refuse,
    text::excerpt,
    view::SteeredView,
    wire::client::{JobFilter, Request, Response, Steer, SteerMany},
};
use serde_json::json;

use super::filters::Filters;
use crate::{
    context::{Context, Exit, JobRef},
    describe::plural,
    table::{or_dash, table},
};

/// Some or all of a job's tasks.
#[derive(clap::Args)]
pub(crate) struct Tasks {
    /// A job's id, or last
    pub(crate) job: JobRef,
    #[command(flatten)]
    pub(crate) selection: Selection,
}

/// What picks jobs when none is named.
#[derive(clap::Args)]
struct Search {
    /// Show which jobs are meant, and change nothing
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    filters: Filters,
}

/// Some jobs, by id or by filters.
#[derive(clap::Args)]
pub(crate) struct Jobs {
    /// Jobs' ids, or last; without any, the filters pick among the jobs that you may steer
    #[arg(value_name = "JOB")]
    jobs: Vec<JobRef>,
    #[command(flatten)]
    search: Search,
}

#[derive(clap::Args)]
pub(crate) struct CancelArgs {
    #[command(flatten)]
    pub(crate) selection: Selection,
    #[command(flatten)]
    pub(crate) jobs: Jobs,
}

#[derive(clap::Args)]
pub(crate) struct RetryArgs {
    /// Also those that succeeded or were waived
    #[arg(long)]
    succeeded: bool,
    #[command(flatten)]
    chosen: CancelArgs,
}

#[derive(clap::Args)]
#[command(override_usage = "allot priority [OPTIONS] [JOB]... <N>")]
pub(crate) struct PriorityArgs {
    /// Jobs' ids or last, unless filters pick them, and then the new priority
    #[arg(value_name = "JOB... N", required = true, allow_negative_numbers = true)]
    words: Vec<String>,
    #[command(flatten)]
    search: Search,
}

#[derive(clap::Args)]
#[command(override_usage = "allot signal [OPTIONS] [JOB]... <SIGNAL>")]
pub(crate) struct SignalArgs {
    /// Jobs' ids or last, unless filters pick them, and then the signal: USR1 for all of a task's processes, or
    /// main:USR1 for its first
    #[arg(value_name = "JOB... SIGNAL", required = true)]
    words: Vec<String>,
    #[command(flatten)]
    selection: Selection,
    #[command(flatten)]
    search: Search,
}

pub(crate) async fn run(job: JobRef, steer: Steer, cx: &Context) -> Exit {
    let (mut client, job) = cx.open(job).await?;
    let steered = |response| if let Response::Steered { tasks } = response { Some(tasks) } else { None };
    let tasks = client.ask(&Request::Steer(job, steer.clone()), steered).await?;
    cx.show(&json!({"job": job, "tasks": tasks}), || done(job, Some(&steer), tasks))
}

pub(crate) async fn retry(args: RetryArgs, cx: &Context) -> Exit {
    let steer = Steer::Retry { selection: args.chosen.selection, succeeded: args.succeeded };
    several(args.chosen.jobs, Some(steer), cx).await
}

pub(crate) async fn priority(PriorityArgs { mut words, search }: PriorityArgs, cx: &Context) -> Exit {
    let last = words.pop().unwrap_or_default();
    let Ok(priority) = last.parse() else {
        refuse!("`{}` is not a priority; end the command with a whole number", excerpt(&last))
    };
    several(jobs_named(&words, search)?, Some(Steer::Priority(priority)), cx).await
}

pub(crate) async fn signal(SignalArgs { mut words, selection, search }: SignalArgs, cx: &Context) -> Exit {
    let last = words.pop().unwrap_or_default();
    // With filters, a lone number could be a job as well as a signal.
    if words.is_empty() && last.parse::<JobRef>().is_ok() {
        refuse!("give the jobs and then the signal, as in `allot signal {last} USR1`; with filters, give its name");
    }
    several(jobs_named(&words, search)?, Some(Steer::Signal(selection, last.parse()?)), cx).await
}

fn jobs_named(words: &[String], search: Search) -> Result<Jobs, Failure> {
    let jobs = words.iter().map(|word| word.parse().map_err(|failure: Failure| failure.at(excerpt(word))));
    Ok(Jobs { jobs: jobs.collect::<Result<_, _>>()?, search })
}

/// Makes a change to some jobs, or without one forgets them.
pub(crate) async fn several(Jobs { jobs, search }: Jobs, steer: Option<Steer>, cx: &Context) -> Exit {
    let (filter, dry_run) = (JobFilter::from(search.filters), search.dry_run);
    match (&jobs[..], filter == JobFilter::default(), &steer) {
        ([], true, _) => refuse!("name some jobs, or give a filter such as --mine, --name or --state"),
        ([job], true, Some(steer)) if !dry_run => return run(*job, steer.clone(), cx).await,
        ([job], true, None) if !dry_run => return forget(*job, cx).await,
        _ => {}
    }
    let (mut client, mut ids) = (cx.connect().await?, Vec::new());
    for job in jobs {
        ids.push(job.resolve(&mut client).await?);
    }
    let request = Request::SteerMany(SteerMany { jobs: ids, filter, steer: steer.clone(), dry_run });
    let (views, kinds): (Vec<_>, Vec<_>) = client.list(&request, pick!(SteeredMany)).await?.into_iter().unzip();
    let sound = || views.iter().filter(|view| view.error.is_none());
    cx.show(&views, || match dry_run {
        true => table(["ID", "NAME", "STATE"], sound().map(row)),
        false => sound().map(|view| done(view.job, steer.as_ref(), view.tasks.unwrap_or(0))).collect(),
    })?;
    for view in &views {
        view.error.iter().for_each(|error| note(format!("error: job {}: {error}", view.job)));
    }
    if views.is_empty() {
        note("no job matches, of those that this command could change");
    } else if dry_run {
        note(format!("this would concern {}; nothing was changed", plural(sound().count() as u64, "job")));
    }
    let codes = kinds.into_iter().flatten().map(|kind| Failure::new(kind, "").exit_code());
    Ok(ExitCode::from(codes.max().unwrap_or(0)))
}

fn row(view: &SteeredView) -> [String; 3] {
    [view.job.to_string(), or_dash(view.name.as_ref()), or_dash(view.state)]
}

async fn forget(job: JobRef, cx: &Context) -> Exit {
    let (mut client, job) = cx.open(job).await?;
    client.tell(&Request::Forget(job)).await?;
    cx.show(&json!({"job": job}), || done(job, None, 0))
}

fn done(job: JobId, steer: Option<&Steer>, tasks: u32) -> String {
    let count = plural(tasks, "task");
    match steer {
        Some(Steer::Cancel(_) | Steer::Withdraw(_)) => format!("job {job}: cancelled {count}\n"),
        Some(Steer::Retry { .. }) => format!("job {job}: retrying {count}\n"),
        Some(Steer::Waive(_)) => format!("job {job}: waived {count}\n"),
        Some(Steer::Signal(_, signal)) => format!("job {job}: sent {signal} to {}\n", plural(tasks, "running task")),
        Some(Steer::Requeue(_)) => format!("job {job}: requeued {}\n", plural(tasks, "running task")),
        Some(Steer::Close) => format!("job {job}: closed\n"),
        Some(Steer::Pause) => format!("job {job}: paused {count} that had not started\n"),
        Some(Steer::Resume) => format!("job {job}: resumed {count}\n"),
        Some(Steer::Priority(priority)) => format!("job {job}: priority {priority}\n"),
        Some(Steer::Edit(..)) => format!("job {job}: changed for attempts not yet started\n"),
        None => format!("job {job}: forgotten\n"),
    }
}
