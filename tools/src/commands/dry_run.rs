//! `--dry-run`: what a submission would run.

use std::collections::BTreeMap;

use allot_client::{
    client::pick,
    output::{line, note, warn},
};
use allot_common::{
    failure::{Failure, FailureKind},
    placeholders::{Values, expand},
    plan::{Group, Plan},
    spec::{Arrangements, Destination, JobSpec, Launchers, Needs, TaskSet},
    units::{Moment, Span},
    wire::client::Request,
};
use serde::Serialize;
use serde_json::json;

use crate::{
    context::{Context, Exit},
    describe::{self, now_ms, plural},
    table::facts,
};

/// How many of each group's tasks are shown.
const SHOWN: u32 = 5;

#[derive(Serialize)]
struct GroupPreview<'a> {
    name: &'a str,
    tasks: u32,
    needs: &'a Needs,
    launch: Launchers,
    signal: Option<String>,
    grace_ms: Option<u64>,
    cwd: Option<&'a str>,
    image: Option<&'a str>,
    send: Vec<String>,
    fetch: Vec<String>,
    take: bool,
    after: Vec<String>,
    after_each: Vec<String>,
    after_any: Vec<String>,
    after_failure: Vec<String>,
    after_start: Vec<String>,
    either: bool,
    first_tasks: Vec<TaskPreview>,
}

#[derive(Serialize)]
struct TaskPreview {
    index: i64,
    values: Option<BTreeMap<String, String>>,
    command: Vec<String>,
    /// In seconds, for a task without a command.
    sleep: Option<f64>,
    cwd: Option<String>,
    /// The files that output goes to, if any.
    stdout: Option<String>,
    stderr: Option<String>,
}

pub(super) async fn show(spec: JobSpec, plan: &Plan, hints: Vec<String>, cx: &Context) -> Exit {
    let account = spec.account.clone();
    let warnings = [hints, vet(spec, plan, cx).await?].concat();
    warn(&warnings);
    let groups: Vec<GroupPreview> = plan.groups.iter().map(|group| preview(group, plan)).collect();
    let tasks: u32 = groups.iter().map(|group| group.tasks).sum();
    let Arrangements { hold, begin, notify, notes, .. } = &plan.arrangements;
    let begin_at = begin.map(|begin| Moment { ms: begin.after(now_ms()) });
    let value = json!({
        "hold": hold, "begin_at": begin_at, "notify": notify, "notes": notes,
        "name": plan.name, "account": account, "priority": plan.priority,
        "tasks": tasks, "groups": groups, "warnings": warnings,
    });
    cx.show(&value, || {
        let size = format!("{} in {}", plural(tasks, "task"), plural(groups.len() as u64, "group"));
        line(format!("Job {} would have {size}. Nothing was submitted.", plan.name))
            + &facts(
                describe::arrangements(begin_at, notify)
                    .into_iter()
                    .chain([("Held", hold.then(|| "until it is resumed".into()))]),
            )
            + &groups.iter().map(group_text).collect::<String>()
    })
}

/// The master's warnings, or without a master those that need none.
async fn vet(spec: JobSpec, plan: &Plan, cx: &Context) -> Result<Vec<String>, Failure> {
    match cx.connect().await {
        Ok(mut client) => client.list(&Request::Vet(spec), pick!(Warnings)).await,
        Err(failure) if failure.kind == FailureKind::Unreachable => {
            note("no master answers, so accounts, licences, other jobs and nodes are not checked");
            Ok(plan.warnings().into_iter().chain(plan.arrangements.warning(now_ms())).collect())
        }
        Err(failure) => Err(failure),
    }
}

fn preview<'a>(group: &'a Group, plan: &Plan) -> GroupPreview<'a> {
    let files = group.spec.launch.files.clone().unwrap_or_default();
    GroupPreview {
        name: &group.spec.name,
        tasks: group.layout.count(),
        needs: &group.spec.needs,
        launch: group.spec.launchers,
        signal: group.spec.launch.forewarning.map(String::from),
        grace_ms: group.spec.launch.grace_ms,
        cwd: group.spec.launch.cwd.as_deref(),
        image: group.spec.launch.image.as_deref(),
        send: files.send,
        fetch: files.fetch,
        take: files.take,
        after: plan.names(&group.spec.after),
        after_each: plan.names(&group.spec.after_each),
        after_any: plan.names(&group.spec.after_any),
        after_failure: plan.names(&group.spec.after_failure),
        after_start: plan.names(&group.spec.after_start),
        either: group.spec.either,
        first_tasks: (0..group.layout.count().min(SHOWN))
            .map(|position| group.with_values(position, |values| task(group, position, values)))
            .collect(),
    }
}

fn task(group: &Group, position: u32, values: Values) -> TaskPreview {
    let (launch, tasks, index) = (&group.spec.launch, &group.spec.tasks, group.layout.index(position));
    let sleep_ms = if let TaskSet::Sleeps { ms } = tasks { ms[position as usize] } else { launch.sleep_ms };
    let named = values.named;
    let file =
        |to: &Destination| if let Destination::File(path) = to { Some(expand(path, values).into()) } else { None };
    TaskPreview {
        index,
        values: Some(named.clone()).filter(|named| !named.is_empty()),
        cwd: launch.cwd.as_ref().map(|cwd| expand(cwd, values).into()),
        stdout: file(&launch.stdout),
        stderr: file(&launch.stderr),
        command: launch.command.iter().map(|word| expand(word, values).into()).collect(),
        sleep: launch.command.is_empty().then(|| sleep_ms as f64 / 1000.0),
    }
}

fn group_text(group: &GroupPreview) -> String {
    let mut text = format!("\n{}", line(format!("Group {}: {}", group.name, plural(group.tasks, "task"))));
    text += &facts([
        ("  Needs", Some(describe::needs(group.needs, group.launch))),
        ("  Folder", Some(group.cwd.unwrap_or("a fresh one for each task").into())),
        ("  Image", group.image.map(Into::into)),
        ("  Files", describe::files(&group.send, &group.fetch, group.take)),
        ("  Stopping", describe::stopping(group.signal.as_deref(), group.grace_ms)),
        (
            "  After",
            describe::dependencies(
                [&group.after, &group.after_each, &group.after_any, &group.after_failure, &group.after_start],
                group.either,
            ),
        ),
    ]);
    for task in &group.first_tasks {
        let sleep =
            task.sleep.map(|seconds| format!("(sleeps for {})", Span { ms: (seconds * 1000.0).round() as u64 }));
        let mut shown = sleep.unwrap_or_else(|| shell_words::join(&task.command));
        let own_folder = task.cwd.as_ref().filter(|cwd| Some(cwd.as_str()) != group.cwd);
        for (mark, path) in [(">", task.stdout.as_ref()), ("2>", task.stderr.as_ref()), ("# in", own_folder)] {
            shown.extend(path.map(|path| format!(" {mark} {}", shell_words::quote(path))));
        }
        text += &line(format!("  [{}] {shown}", task.index));
    }
    if group.tasks > SHOWN {
        text += &format!("  and {} more\n", group.tasks - SHOWN);
    }
    text
}
