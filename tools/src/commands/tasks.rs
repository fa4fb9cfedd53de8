//! `allot tasks`: a job's tasks, printed a page at a time.

use std::process::ExitCode;

use allot_client::{
    client::pick,
    output::{JsonList, print},
};
use allot_common::{
    plan::Selection,
    states::{Phase, TaskState},
    text::excerpt,
    units::Size,
    view::TaskView,
    wire::client::{Request, TaskFilter},
};

use crate::{
    context::{Context, Exit, JobRef},
    describe::{cause, elapsed, local_time, nodes},
    table::{Table, or_dash},
};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// A job's id, or last
    job: JobRef,
    #[command(flatten)]
    selection: Selection,
    /// Only tasks in these states
    #[arg(long, value_delimiter = ',')]
    state: Vec<TaskState>,
    /// At most this many
    #[arg(long, value_name = "N")]
    limit: Option<u32>,
}

pub(crate) async fn run(args: Args, cx: &Context) -> Exit {
    let (mut client, job) = cx.open(args.job).await?;
    let filter =
        TaskFilter { selection: args.selection, states: args.state, limit: args.limit, ..TaskFilter::default() };
    let request = Request::Tasks(job, filter);
    if cx.json {
        let mut list = JsonList::default();
        client.pages(&request, pick!(Tasks), |page| Ok(list.extend(&page)?)).await?;
        list.close()?;
    } else {
        let mut table =
            Table::new(["GROUP", "TASK", "STATE", "ATTEMPTS", "NODE", "STARTED", "TIME", "MEMORY", "DETAIL"]);
        client.pages(&request, pick!(Tasks), |page| Ok(print(table.page(page.into_iter().map(row)))?)).await?;
        print(table.page([]))?;
    }
    Ok(ExitCode::SUCCESS)
}

/// A task and its last attempt.
fn row(task: TaskView) -> [String; 9] {
    let last = task.attempts.last();
    let phase =
        last.and_then(|attempt| attempt.phase).filter(|phase| *phase != Phase::Running).map(|phase| phase.to_string());
    let values = task.values.map(|values| {
        Vec::from_iter(values.iter().map(|(name, value)| format!("{name}={}", excerpt(value)))).join(" ")
    });
    let frames = task
        .frames
        .filter(|frames| *frames != task.index.to_string())
        .map(|frames| format!("frames {}", excerpt(&frames)));
    let detail: Vec<String> =
        task.line.into_iter().chain(values).chain(frames).chain(phase).chain(last.and_then(cause)).collect();
    [
        task.group,
        task.index.to_string(),
        task.state.to_string(),
        task.attempts.len().to_string(),
        or_dash(last.map(nodes)),
        or_dash(last.map(|attempt| local_time(attempt.started_at))),
        or_dash(last.map(|attempt| elapsed(attempt.started_at, attempt.ended_at))),
        or_dash(last.and_then(|attempt| attempt.peak_mem).map(|bytes| Size { bytes })),
        detail.join(": "),
    ]
}
