//! `allot run`: submits a job and stands in for it, with its output, its exit code and Ctrl-C.

use std::{future::pending, path::PathBuf, process::ExitCode};

use allot_client::{
    client::{Client, pick},
    output::{is_unprintable, note, print},
};
use allot_common::{
    ids::JobId,
    net::interrupts::Interrupts,
    plan::Selection,
    spec::Input,
    states::{JobState, Outcome, Stream},
    view::JobView,
    wire::client::{LogFilter, Request, Steer, TaskFilter},
};
use anyhow::bail;
use tokio::sync::oneshot;

use super::{
    feeding::Feeder,
    following::Following,
    submit::{self, Submission},
    task_output::TaskOutput,
    wait,
};
use crate::{
    context::{Context, Exit},
    describe,
    freight::fetching::Wishes,
    unread_input,
};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Start each line of output with its group and task
    #[arg(long, conflicts_with = "json")]
    prefix: bool,
    /// Pass standard input on to the job's one task
    #[arg(long)]
    stdin: bool,
    /// Give the job's one task a terminal, as a shell or a full-screen program needs
    #[arg(long, conflicts_with_all = ["json", "prefix"])]
    pty: bool,
    /// Where the files of --fetch go [default: the current folder]
    #[arg(long, value_name = "DIR", help_heading = "Files")]
    out: Option<PathBuf>,
    #[command(flatten)]
    submit: submit::Args,
}

pub(crate) fn run(mut args: Args, cx: &Context) -> Exit {
    let output = TaskOutput::new(cx.json, args.prefix).keeping_streams_apart();
    let input = if args.pty { Some(Input::Terminal) } else { args.stdin.then_some(Input::Pipe) };
    args.submit.input = input;
    args.submit.carry_out(cx, async |client, submission| {
        if args.out.is_some() && !submission.fetches() {
            allot_common::refuse!("--out is for the files of --fetch, and this job has none");
        }
        let (interrupts, canceller) = (Interrupts::catch()?, client.another());
        let ((tell_job, job), (tell_cancelled, cancelled)) = (oneshot::channel(), oneshot::channel());
        let feeder = input.map(|input| Feeder::new(client.another(), input, cancelled)).transpose()?;
        tokio::select! {
            exit = attend(client, submission, tell_job, feeder, output, args.out, cx) => exit,
            exit = cancel_on_interrupt(canceller, interrupts, job, tell_cancelled) => exit,
        }
    })
}

async fn attend(
    mut client: Client,
    mut submission: Submission,
    tell_job: oneshot::Sender<JobId>,
    mut feeder: Option<Feeder>,
    output: TaskOutput,
    out: Option<PathBuf>,
    cx: &Context,
) -> Exit {
    let (shared, fetches) = (submission.has_several_writers(), submission.fetches());
    submission.pace();
    let job = submission.send(&mut client).await?;
    tell_job.send(job).ok();
    let warned = feeder.is_some() || unread_input::warn();
    let filter = LogFilter { streams: Stream::ALL.into(), ..LogFilter::default() };
    let mut is_unfed = false;
    let feed = async {
        let Some(feeder) = &mut feeder else { return Ok(()) };
        feeder.feed(job).await.inspect_err(|_| is_unfed = true)
    };
    let following = Following { job, filter, shared, paces: true };
    let lost = match tokio::try_join!(stream(&mut client, following, output, cx), feed) {
        Ok((lost, ())) => lost,
        Err(error) => {
            // A local program that could not print would end here too.
            if is_unfed || is_unprintable(&error) {
                cancel(&mut client, job).await?;
                if let Some(feeder) = &mut feeder {
                    feeder.hang_up(job).await;
                }
            }
            return Err(error);
        }
    };
    let view = client.wait(job, |_| {}).await?;
    if !warned {
        unread_input::warn();
    }
    if cx.json {
        print(format!(",\"state\":\"{}\"}}\n", view.state))?;
    }
    if fetches && view.tasks.succeeded > 0 && view.state != JobState::Cancelled {
        note(Wishes::to(out).fetch(&client, job).await?.summary());
    }
    if fetches && view.tasks.failed > 0 {
        note(format!("`allot fetch {job} --failed` gets any files of the tasks that failed"));
    }
    let code = exit_code(&mut client, view).await?;
    if lost > 0 {
        bail!("{lost} bytes of output were lost: the master cut them to max_output before this command had read them");
    }
    Ok(code)
}

async fn stream(client: &mut Client, following: Following, output: TaskOutput, cx: &Context) -> anyhow::Result<u64> {
    if cx.json {
        print(format!("{{\"job\":{},\"output\":", following.job))?;
    }
    following.print(client, output).await
}

async fn exit_code(client: &mut Client, view: JobView) -> Exit {
    if view.state == JobState::Succeeded && view.tasks.skipped == 0 {
        return Ok(ExitCode::SUCCESS);
    }
    if view.tasks.total() == 1 {
        let request = Request::Tasks(view.id, TaskFilter::default());
        let tasks = client.patiently(async |client| client.list(&request, pick!(Tasks)).await).await?;
        let last = tasks.first().and_then(|task| task.attempts.last()).filter(|_| view.tasks.failed == 1);
        if let Some(attempt) = last {
            let code = match (attempt.outcome, attempt.exit_code, attempt.signal) {
                // The program has spoken for itself.
                (Some(Outcome::Failed), Some(code @ 1..=255), _) if attempt.message.is_none() => {
                    return Ok(ExitCode::from(code as u8));
                }
                (Some(Outcome::Failed), Some(code @ 1..=255), _) => code as u8,
                (Some(Outcome::Failed), _, Some(signal @ 1..128)) => 128 + signal as u8,
                _ => 1,
            };
            note(format!("job {} failed: {}", view.id, describe::cause(attempt).unwrap_or_default()));
            return Ok(ExitCode::from(code));
        }
    }
    note(describe::ending(&view));
    wait::verdict(client, &[view]).await
}

/// The first interrupt cancels the job, whose last output still arrives. The second leaves at once.
async fn cancel_on_interrupt(
    mut client: Client,
    mut interrupts: Interrupts,
    job: oneshot::Receiver<JobId>,
    tell_cancelled: oneshot::Sender<()>,
) -> Exit {
    interrupts.next().await;
    note("cancelling; press Ctrl-C again to leave without waiting");
    let cancelled = async {
        if let Ok(job) = job.await {
            cancel(&mut client, job).await?;
            tell_cancelled.send(()).ok();
        }
        pending().await
    };
    tokio::select! {
        failed = cancelled => failed,
        () = interrupts.next() => bail!("left before the job had ended; `allot jobs` shows whether it still runs"),
    }
}

async fn cancel(client: &mut Client, job: JobId) -> anyhow::Result<()> {
    let request = Request::Steer(job, Steer::Cancel(Selection::default()));
    Ok(client.patiently(async |client| client.tell(&request).await).await?)
}
