//! `allot logs`: what a job's tasks wrote.

use std::process::ExitCode;

use allot_client::client::{Client, pick};
use allot_common::{
    failure::Failure,
    ids::JobId,
    plan::Selection,
    refuse,
    states::Stream,
    wire::client::{LogFilter, Request, TaskFilter},
};

use super::{following::Following, task_output::TaskOutput};
use crate::context::{Context, Exit, JobRef};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// A job's id, or last
    job: JobRef,
    /// One task's index [default: every task, in order]
    #[arg(allow_negative_numbers = true, conflicts_with = "tasks")]
    task: Option<i64>,
    #[command(flatten)]
    selection: Selection,
    /// This attempt, from 1 [default: each task's last]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    attempt: Option<u32>,
    /// Only this member of a gang, from 0 [default: each in turn]
    #[arg(long, value_name = "R")]
    rank: Option<u32>,
    /// What they wrote to standard error, instead of standard output
    #[arg(long)]
    stderr: bool,
    /// Only the last N lines of each task
    #[arg(long, short = 'n', value_name = "N")]
    tail: Option<u32>,
    /// Print output as it arrives, until the tasks have ended
    #[arg(long, short)]
    follow: bool,
    /// Start each line with its group, task and rank
    #[arg(long, conflicts_with = "json")]
    prefix: bool,
}

pub(crate) async fn run(args: Args, cx: &Context) -> Exit {
    let (mut client, job) = cx.open(args.job).await?;
    let mut selection = args.selection;
    if let Some(task) = args.task {
        selection.tasks = Some(task.to_string());
        check_one_task(&mut client, job, &selection, task).await?;
    }
    let streams = vec![if args.stderr { Stream::Stderr } else { Stream::Stdout }];
    let filter = LogFilter {
        selection,
        attempt: args.attempt,
        streams,
        follow_after: None,
        last_lines: args.tail,
        rank: args.rank,
    };
    let output = TaskOutput::new(cx.json, args.prefix);
    if args.follow {
        let two = TaskFilter { selection: filter.selection.clone(), limit: Some(2), ..TaskFilter::default() };
        let tasks = client.list(&Request::Tasks(job, two), pick!(Tasks)).await?;
        let shared = match &tasks[..] {
            [task] if args.rank.is_none() => {
                let groups = client.list(&Request::Job(job), pick!(Groups)).await?;
                groups.iter().any(|group| group.name == task.group && group.needs.node_count() > 1)
            }
            tasks => tasks.len() > 1,
        };
        Following { job, filter, shared, paces: false }.print(&mut client, output).await?;
    } else {
        output.read(&mut client, job, filter).await?;
    }
    Ok(ExitCode::SUCCESS)
}

async fn check_one_task(client: &mut Client, job: JobId, selection: &Selection, task: i64) -> Result<(), Failure> {
    let filter = TaskFilter { selection: selection.clone(), limit: Some(5), ..TaskFilter::default() };
    let matches = client.list(&Request::Tasks(job, filter), pick!(Tasks)).await?;
    if matches.len() > 1 {
        let groups: Vec<&str> = matches.iter().map(|task| task.group.as_str()).collect();
        refuse!("several groups of job {job} have a task {task} ({}); choose one with --group", groups.join(", "));
    }
    Ok(())
}
