//! `allot nodes` and `allot node`: the machines, and changes to one of them.

use allot_common::{
    failure::Failure,
    refuse,
    selector::{check_label, parse_label},
    units::Size,
    view::NodeView,
    wire::client::{NodeAction, Request},
};
use serde_json::json;

use crate::{
    client::pick,
    context::{Context, Exit},
    output::line,
    table::{or_dash, table},
};

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Give it no new tasks; those that run carry on
    Drain(Name),
    /// Undo a drain or a back-off
    Resume(Name),
    /// Declare the tasks of a disconnected node dead, and take it off the list
    Forget(Name),
    /// Set or remove labels
    Label {
        #[command(flatten)]
        node: Name,
        /// K=V sets a label, and K- removes one
        #[arg(value_name = "LABEL", required = true, value_parser = parse_change)]
        changes: Vec<(String, Option<String>)>,
    },
}

#[derive(clap::Args)]
pub(crate) struct Name {
    /// The node's name
    name: String,
}

fn parse_change(text: &str) -> Result<(String, Option<String>), Failure> {
    match text.strip_suffix('-') {
        _ if text.contains('=') => parse_label(text).map(|(key, value)| (key, Some(value))),
        Some(key) => check_label(key, "").map(|()| (key.into(), None)),
        None => refuse!("write KEY=VALUE to set a label, or KEY- to remove one"),
    }
}

pub(crate) async fn change(command: Command, cx: &Context) -> Exit {
    let (Name { name }, action, result) = match command {
        Command::Drain(node) => (node, NodeAction::Drain, "draining"),
        Command::Resume(node) => (node, NodeAction::Resume, "resumed"),
        Command::Forget(node) => (node, NodeAction::Forget, "forgotten"),
        Command::Label { node, changes } => (node, NodeAction::Label(changes), "labelled"),
    };
    cx.connect().await?.tell(&Request::Node(name.clone(), action)).await?;
    cx.show(&json!({"node": name}), || line(format!("node {name}: {result}")))
}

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

fn row(node: &NodeView) -> [String; 9] {
    let labels = node.labels.iter().filter(|(key, value)| !(*key == "node" && **value == node.name));
    let labels = labels.map(|(key, value)| format!("{key}={value}"));
    let provisioned = node.provisioned.iter().map(|(key, value)| format!("[{key}={value}]"));
    [
        node.name.clone(),
        format!("{}{}", node.state, if node.flagged { ", flagged" } else { "" }),
        node.running.to_string(),
        format!("{}/{}", node.cpus_used, node.cpus),
        format!("{}/{}", Size { bytes: node.mem_used }, Size { bytes: node.mem }),
        or_dash((node.gpus.0 > 0).then(|| format!("{}/{}", node.gpus_used, node.gpus))),
        format!("{:.0}%", node.cpu_usage),
        node.version.clone(),
        labels.chain(provisioned).collect::<Vec<_>>().join(" "),
    ]
}
