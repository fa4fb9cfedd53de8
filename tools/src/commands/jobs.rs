//! `allot jobs`, `job` and `why`: where jobs stand.

use std::process::ExitCode;

use allot_client::{
    client::{incomplete, pick},
    output::{JsonList, line, note, print, warn},
};
use allot_common::{
    states::Reason,
    text::{excerpt, suggestion},
    view::{ArrangementsView, GroupView, JobView},
    wire::client::{JobFilter, Request, Response},
};
use serde::Serialize;

use super::filters::Filters;
use crate::{
    context::{Context, Exit, JobRef},
    describe::{self, counts, elapsed, local_time},
    table::{Table, facts, table},
};

/// How many jobs a table shows unless told otherwise.
const NEWEST: usize = 50;
const HEADING: [&str; 8] = ["ID", "NAME", "ACCOUNT", "STATE", "PRIORITY", "SUBMITTED", "TIME", "TASKS"];

#[derive(clap::Args)]
pub(crate) struct ListArgs {
    /// At most this many [default: 50 in a table, all in JSON]
    #[arg(long, value_name = "N")]
    limit: Option<u32>,
    /// Every job, in a table too
    #[arg(long, conflicts_with = "limit")]
    all: bool,
    #[command(flatten)]
    filters: Filters,
}

/// What `job --json` prints.
#[derive(Serialize)]
struct Detail {
    #[serde(flatten)]
    job: JobView,
    groups: Vec<GroupView>,
    #[serde(flatten)]
    arrangements: ArrangementsView,
}

pub(crate) async fn list(args: ListArgs, cx: &Context) -> Exit {
    let mut client = cx.connect().await?;
    let filter = JobFilter { limit: args.limit, ..args.filters.into() };
    if let Some(name) = &filter.account {
        let accounts = client.list(&Request::Accounts, pick!(Accounts)).await?;
        let known = || accounts.iter().map(|account| account.name.as_str());
        if !known().any(|known| known == name) {
            warn(&[format!("the config has no account `{}`{}", excerpt(name), suggestion(name, known()))]);
        }
    }
    if cx.json {
        let mut list = JsonList::default();
        client.pages(&Request::Jobs(filter), pick!(Jobs), |page| Ok(list.extend(&page)?)).await?;
        list.close()?;
    } else if args.all || args.limit.is_some() {
        let mut table = Table::new(HEADING);
        client.pages(&Request::Jobs(filter), pick!(Jobs), |page| Ok(print(table.page(page.iter().map(row)))?)).await?;
        print(table.page([]))?;
    } else {
        let one_more = JobFilter { limit: Some(NEWEST as u32 + 1), ..filter };
        let jobs = client.list(&Request::Jobs(one_more), pick!(Jobs)).await?;
        print(table(HEADING, jobs.iter().take(NEWEST).map(row)))?;
        if jobs.len() > NEWEST {
            note(format!("these are the newest {NEWEST}; --limit N or --all shows more"));
        }
    }
    Ok(ExitCode::SUCCESS)
}

fn row(job: &JobView) -> [String; 8] {
    [
        job.id.to_string(),
        job.name.clone(),
        job.account.clone(),
        job.state.to_string(),
        job.priority.to_string(),
        local_time(job.submitted_at),
        elapsed(job.submitted_at, job.finished_at),
        counts(job.tasks),
    ]
}

pub(crate) async fn show(job: JobRef, cx: &Context) -> Exit {
    let (mut client, id) = cx.open(job).await?;
    let (mut job, mut groups, mut arrangements) = (None, Vec::new(), ArrangementsView::default());
    let mut answer = client.send(&Request::Job(id)).await?;
    while let Some(response) = answer.next().await? {
        match response {
            Response::Job(view) => job = Some(view),
            Response::Groups(page) => groups.extend(page),
            Response::Arrangements(view) => arrangements = view,
            _ => {}
        }
    }
    let detail = Detail { job: job.ok_or_else(incomplete)?, groups, arrangements };
    let arranged = describe::arrangements(detail.arrangements.begin_at, &detail.arrangements.notify);
    let arranged = arranged.into_iter().chain([("Open", detail.arrangements.open.then(|| "for more calls".into()))]);
    let notes = detail.arrangements.notes.iter().map(|(name, text)| ("Note", Some(format!("{name}: {text}"))));
    cx.show(&detail, || {
        facts(job_facts(&detail.job).into_iter().chain(arranged).chain(notes))
            + &detail.groups.iter().map(group_text).collect::<String>()
    })
}

fn job_facts(job: &JobView) -> [(&'static str, Option<String>); 8] {
    let took = || elapsed(job.submitted_at, job.finished_at);
    [
        ("Job", Some(job.id.to_string())),
        ("Name", Some(job.name.clone())),
        ("State", Some(job.state.to_string())),
        ("Account", Some(job.account.clone())),
        ("Priority", Some(job.priority.to_string())),
        ("Submitted", Some(format!("{} by {}", local_time(job.submitted_at), job.submitted_by))),
        ("Finished", job.finished_at.map(|at| format!("{}, after {}", local_time(at), took()))),
        ("Tasks", Some(counts(job.tasks))),
    ]
}

fn group_text(group: &GroupView) -> String {
    let command = if group.command.is_empty() { "none: it sleeps".into() } else { shell_words::join(&group.command) };
    let facts = facts([
        ("  Tasks", Some(counts(group.tasks))),
        ("  Command", Some(command)),
        ("  Image", group.image.clone()),
        ("  Needs", Some(describe::needs(&group.needs, group.launch))),
        ("  Files", describe::files(&group.send, &group.fetch, group.take)),
        ("  Used", group.used.as_ref().map(|used| describe::used(used, &group.needs))),
        ("  Advice", group.used.as_ref().and_then(|used| used.advice.clone())),
        ("  Stopping", describe::stopping(group.signal.as_deref(), group.grace_ms)),
        (
            "  After",
            describe::dependencies(
                [&group.after, &group.after_each, &group.after_any, &group.after_failure, &group.after_start],
                group.either,
            ),
        ),
        ("  Skipped", group.skipped_because.clone()),
    ]);
    format!("\n{}{facts}", line(format!("Group {}", group.name)))
}

pub(crate) async fn why(job: JobRef, cx: &Context) -> Exit {
    let (mut client, job) = cx.open(job).await?;
    let reasons = client.list(&Request::Why(job), pick!(Why)).await?;
    let begin_at = match reasons.iter().any(|why| why.reason == Reason::Begin) {
        true => client.ask(&Request::Job(job), pick!(Arrangements)).await?.begin_at,
        false => None,
    };
    cx.show(&reasons, || {
        let rows = reasons.iter().map(|why| {
            let local = begin_at.filter(|_| why.reason == Reason::Begin).map(local_time);
            let detail = local.map_or_else(|| why.detail.clone(), |time| format!("the job begins at {time}"));
            [why.group.clone(), why.tasks.to_string(), why.reason.to_string(), detail]
        });
        match reasons.is_empty() {
            true => format!("no task of job {job} is waiting\n"),
            false => table(["GROUP", "TASKS", "REASON", "DETAIL"], rows),
        }
    })
}
