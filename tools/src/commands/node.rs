//! `allot node`: changes to nodes, and the way to looking at one.

use std::time::Duration;

use allot_client::{
    client::{Client, pick},
    output::{line, note},
};
use allot_common::{
    failure::{Failure, FailureKind},
    refuse,
    selector::{Selector, check_label, parse_label},
    states::NodeState,
    text::suggestion,
    wire::client::{NodeAction, Request},
};
use serde_json::{Value, json};

use super::nodes;
use crate::{
    context::{Context, Exit},
    describe::plural,
};

/// How often `drain --wait` looks.
const POLL: Duration = Duration::from_millis(250);

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Show what runs on it, whose that is, and when a drain would end
    Show(Name),
    /// Give them no new tasks; those that run carry on
    Drain {
        #[command(flatten)]
        nodes: Nodes,
        /// Why; shown with the node until it is resumed
        #[arg(long, value_name = "TEXT")]
        reason: Option<String>,
        /// Wait until their tasks have ended
        #[arg(long)]
        wait: bool,
    },
    /// Undo a drain or a back-off
    Resume(Nodes),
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

#[derive(clap::Args)]
#[group(required = true, multiple = false)]
pub(crate) struct Nodes {
    /// The nodes' names
    #[arg(value_name = "NAME")]
    names: Vec<String>,
    /// Instead, the nodes with these labels
    #[arg(long = "where", value_name = "SELECTOR")]
    selector: Option<Selector>,
}

impl From<Name> for Nodes {
    fn from(Name { name }: Name) -> Self {
        Self { names: vec![name], selector: None }
    }
}

impl Nodes {
    /// Their names. If one of several is unknown, none is changed.
    async fn find(self, client: &mut Client) -> Result<Vec<String>, Failure> {
        if self.names.len() == 1 {
            return Ok(self.names);
        }
        let mut nodes = client.list(&Request::Nodes, pick!(Nodes)).await?;
        let known = || nodes.iter().map(|node| node.name.as_str());
        if let Some(name) = self.names.iter().find(|name| !known().any(|known| known == *name)) {
            return Err(Failure::new(
                FailureKind::NotFound,
                format!("there is no node `{name}`{}", suggestion(name, known())),
            ));
        }
        match self.selector {
            Some(selector) if selector.to_string().trim().is_empty() => {
                refuse!("--where is empty, and would match every node")
            }
            Some(selector) => nodes.retain(|node| selector.matches(&node.labels)),
            None => nodes.retain(|node| self.names.contains(&node.name)),
        }
        if nodes.is_empty() {
            refuse!("no node matches --where; `allot nodes` shows their labels");
        }
        Ok(nodes.into_iter().map(|node| node.name).collect())
    }
}

fn parse_change(text: &str) -> Result<(String, Option<String>), Failure> {
    match text.strip_suffix('-') {
        _ if text.contains('=') => parse_label(text).map(|(key, value)| (key, Some(value))),
        Some(key) => check_label(key, "").map(|()| (key.into(), None)),
        None => refuse!("write KEY=VALUE to set a label, or KEY- to remove one"),
    }
}

pub(crate) async fn run(command: Command, cx: &Context) -> Exit {
    let waits = matches!(command, Command::Drain { wait: true, .. });
    let (nodes, action, result) = match command {
        Command::Show(node) => return nodes::show(node.name, cx).await,
        Command::Drain { nodes, reason, wait } => {
            (nodes, NodeAction::drain(reason), if wait { "drained" } else { "draining" })
        }
        Command::Resume(nodes) => (nodes, NodeAction::Resume, "resumed"),
        Command::Forget(node) => (node.into(), NodeAction::Forget, "forgotten"),
        Command::Label { node, changes } => (node.into(), NodeAction::Label(changes), "labelled"),
    };
    let (mut client, is_lone) = (cx.connect().await?, nodes.names.len() == 1);
    let names = nodes.find(&mut client).await?;
    for name in &names {
        client.tell(&Request::Node(name.clone(), action.clone())).await?;
    }
    if waits {
        until_idle(&mut client, &names).await?;
    }
    let mut changed: Value = names.iter().map(|name| json!({"node": name})).collect();
    let changed = if is_lone { changed[0].take() } else { changed };
    cx.show(&changed, || names.iter().map(|name| line(format!("node {name}: {result}"))).collect())
}

async fn until_idle(client: &mut Client, names: &[String]) -> Result<(), Failure> {
    let mut has_told = false;
    loop {
        let mut nodes = client.patiently(async |client| client.list(&Request::Nodes, pick!(Nodes)).await).await?;
        nodes.retain(|node| names.contains(&node.name));
        if let Some(node) = nodes.iter().find(|node| node.state == NodeState::Up) {
            refuse!("node {} has been resumed, and takes tasks again", node.name);
        }
        match nodes.iter().map(|node| node.running).sum::<u32>() {
            0 => return Ok(()),
            running if !std::mem::replace(&mut has_told, true) => {
                note(format!("waiting for {}", plural(running, "task")))
            }
            _ => tokio::time::sleep(POLL).await,
        }
    }
}
