//! `allot nodes` and `allot node show`: the machines, and what runs on one of them.

use allot_client::{client::pick, output::line};
use allot_common::{
    units::Size,
    view::{NodeDetail, NodeView, RunningView},
    wire::client::Request,
};

use crate::{
    context::{Context, Exit},
    describe::{elapsed, local_time},
    table::{facts, or_dash, table},
};

pub(crate) async fn list(cx: &Context) -> Exit {
    let nodes = cx.connect().await?.list(&Request::Nodes, pick!(Nodes)).await?;
    cx.show(&nodes, || match nodes.is_empty() {
        true => line("no worker has joined; start one with `allot worker` or `allot start-workers`"),
        false => table(
            ["NAME", "STATE", "TASKS", "CORES", "MEMORY", "GPUS", "LOAD", "VERSION", "LABELS"],
            nodes.iter().map(row),
        ),
    })
}

pub(super) async fn show(name: String, cx: &Context) -> Exit {
    let detail = cx.connect().await?.ask(&Request::ShowNode(name), pick!(Node)).await?;
    let NodeDetail { node, attempts, drained_by } = &*detail;
    let drain = match drained_by {
        _ if attempts.is_empty() => "would end at once: nothing runs here".into(),
        Some(moment) => format!("would end by {}", local_time(*moment)),
        None => "has no known end: a task here has no time limit".into(),
    };
    let names = ["Node", "State", "Tasks", "Cores", "Memory", "GPUs", "Load", "Version", "Labels", "A drain"];
    let mut values = row(node).to_vec();
    values[1] = state(node, |reason| reason.into());
    let heading = ["JOB", "NAME", "ACCOUNT", "USER", "TASK", "CORES", "MEMORY", "GPUS", "TIME", "ENDS BY"];
    cx.show(&detail, || {
        let tasks = (!attempts.is_empty()).then(|| format!("\n{}", table(heading, attempts.iter().map(attempt_row))));
        let known = names.into_iter().zip(values.into_iter().chain([drain]).map(Some));
        facts(known.chain([("Address", node.address.clone())])) + &tasks.unwrap_or_default()
    })
}

fn attempt_row(attempt: &RunningView) -> [String; 10] {
    let rank = attempt.rank.map(|rank| format!(" rank {rank}")).unwrap_or_default();
    [
        attempt.job.to_string(),
        attempt.name.clone(),
        attempt.account.clone(),
        attempt.submitted_by.clone(),
        or_dash(attempt.group.as_ref().zip(attempt.index).map(|(group, index)| format!("{group}[{index}]{rank}"))),
        attempt.cpus.to_string(),
        or_dash((attempt.mem > 0).then_some(Size { bytes: attempt.mem })),
        or_dash((attempt.gpus.0 > 0).then_some(attempt.gpus)),
        elapsed(attempt.started_at, None),
        or_dash(attempt.ends_by.map(local_time)),
    ]
}

fn state(node: &NodeView, shorten: fn(&str) -> std::borrow::Cow<str>) -> String {
    let reason = node.drain_reason.as_ref().map(|reason| format!(" ({})", shorten(reason))).unwrap_or_default();
    format!("{}{}{reason}", node.state, if node.flagged { ", flagged" } else { "" })
}

fn row(node: &NodeView) -> [String; 9] {
    let labels = node.labels.iter().filter(|(key, value)| !(*key == "node" && **value == node.name));
    let labels = labels.map(|(key, value)| format!("{key}={value}"));
    let provisioned = node.provisioned.iter().map(|(key, value)| format!("[{key}={value}]"));
    [
        node.name.clone(),
        state(node, allot_common::text::excerpt),
        node.running.to_string(),
        format!("{}/{}", node.cpus_used, node.cpus),
        format!("{}/{}", Size { bytes: node.mem_used }, Size { bytes: node.mem }),
        or_dash((node.gpus.0 > 0).then(|| format!("{}/{}", node.gpus_used, node.gpus))),
        format!("{:.0}%", node.cpu_usage),
        node.version.clone(),
        labels.chain(provisioned).collect::<Vec<_>>().join(" "),
    ]
}
