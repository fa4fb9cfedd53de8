//! `sinfo`: partitions and nodes. Nodes that look the same in the chosen columns share a line.

use allot_client::output::print;
use allot_common::{states::NodeState, view::NodeView};

use super::columns::{self, Fields};
use crate::{
    job::{
        placement::{self, WHOLE},
        records,
    },
    program::{self, CLUSTER, Exit},
    syntax::{getopt::Table, hostlist, times::dateline},
};

const OPTIONS: Table = Table {
    honoured: &[
        "all,a clusters=,M dead,d exact,e format=,o Format=,O hide list-reasons,R local long,l noconvert Node,N nodes=,n \
        noheader,h partition=,p responding,r sort=,S states=,t summarize,s",
    ],
    ignored: &["federation"],
    refused: &["iterate=,i json reservation,T yaml"],
};

const FIELDS: Fields = Fields(
    "available/a/AVAIL nodeai/A/NODES(A/I) features_act/b/ACTIVE_FEATURES maxcpuspernode/B/MAX_CPUS_PER_NODE cpus/c/CPUS \
     cpusstate/C/CPUS(A/I/O/T) disk/d/TMP_DISK nodes/D/NODES freemem/e/FREE_MEM reason/E/REASON features/f/AVAIL_FEATURES \
     nodeaiot/F/NODES(A/I/O/T) groups/g/GROUPS gres/G/GRES oversubscribe/h/OVERSUBSCRIBE timestamp/H/TIMESTAMP time/l/TIMELIMIT \
     defaulttime/L/DEFAULTTIME memory/m/MEMORY nodehost/n/HOSTNAMES nodelist/N/NODELIST nodeaddr/o/NODE_ADDR cpusload/O/CPU_LOAD \
     partition/P/PARTITION root/r/ROOT partitionname/R/PARTITION size/s/JOB_SIZE statecompact/t/STATE statelong/T/STATE \
     user/u/USER version/v/VERSION cluster/V/CLUSTER weight/w/WEIGHT sockets/X/SOCKETS cores/Y/CORES threads/Z/THREADS \
     socketcorethread/z/S:C:T allocmem/-/ALLOCMEM gresused/-/GRES_USED",
);
/// The fields that are about all the nodes of a line.
const SUMS: [&str; 5] = ["nodeai", "nodeaiot", "cpusstate", "nodes", "nodelist"];

/// A node's state, in short and in full.
pub(super) fn state(node: &NodeView) -> (&'static str, &'static str) {
    match node.state {
        NodeState::Unreachable | NodeState::Gone => ("down*", "down*"),
        NodeState::Draining if node.running > 0 => ("drng", "draining"),
        NodeState::Draining => ("drain", "drained"),
        NodeState::Up if node.cpus_used >= node.cpus => ("alloc", "allocated"),
        NodeState::Up if node.cpus_used.0 > 0 => ("mix", "mixed"),
        NodeState::Up => ("idle", "idle"),
    }
}

pub(crate) async fn run(words: Vec<String>) -> Exit {
    let (given, _) = OPTIONS.read(words, true, "")?;
    OPTIONS.vet_aloud(&given)?;
    let cluster = records::nodes(&mut program::connect().await?).await?;
    let partitions = placement::partitions(&cluster);
    let p = partitions.keys().map(|name| name.len() + 1).fold(9, usize::max);
    let n = cluster.iter().map(|node| node.name.len()).fold(8, usize::max);
    let usual = match ["list-reasons", "summarize", "Node", "long"].map(|name| given.has(name)) {
        [true, ..] => "%20E %9u %19H %N".into(),
        [_, true, ..] => format!("%{p}P %.5a %.10l %.16F %N"),
        [.., true, true] => format!("%{}N %.5D %.{p}P %.11T %4c %.8z %.6m %.8d %.6w %.8f %20E", n + 2),
        [.., true, false] => format!("%{n}N %.6D %.{p}P %6t"),
        [.., true] => format!("%{p}P %.5a %.10l %.10s %.4r %.8h %.10g %.6D %.11T %N"),
        _ => format!("%{p}P %.5a %.10l %.6D %.6t %N"),
    };
    let columns = FIELDS.chosen(&given, "SINFO_FORMAT", &usual)?;
    let (names, states, chosen) = (placement::listed(&given, "nodes")?, given.list("states"), given.list("partition"));
    let is_wanted = |node: &NodeView| {
        let (is_away, (short, full)) = (matches!(node.state, NodeState::Unreachable | NodeState::Gone), state(node));
        let is_in = |word: &&str| [short, full, "all"].iter().any(|name| name.starts_with(&word.to_lowercase()));
        (names.is_empty() || names.contains(&node.name))
            && (states.is_empty() || states.iter().any(is_in))
            && !given.has(if is_away { "responding" } else { "dead" })
            && (node.state != NodeState::Up || !given.has("list-reasons"))
    };
    let mut lines: Vec<(Vec<String>, &str, Vec<&NodeView>)> = Vec::new();
    for (partition, nodes) in partitions.iter().filter(|(name, _)| chosen.is_empty() || chosen.contains(name)) {
        for node in nodes.iter().copied().filter(|node| is_wanted(node)) {
            let own = columns.iter().filter(|column| !SUMS.contains(&column.field));
            let own = own.map(|column| field(partition, &[node], column.field));
            let key = Vec::from_iter(own.chain(given.has("Node").then(|| format!("{} {partition}", node.name))));
            match lines.iter_mut().filter(|_| !given.has("Node")).find(|(other, ..)| *other == key) {
                Some((.., alike)) if alike.iter().any(|it| it.name == node.name) => {}
                Some((.., alike)) => alike.push(node),
                None => lines.push((key, partition, vec![node])),
            }
        }
        if nodes.is_empty() && !given.has("Node") && !given.has("list-reasons") {
            lines.push((Vec::new(), partition, Vec::new()));
        }
    }
    let order = given.get("sort").unwrap_or(if given.has("Node") { "N" } else { "" });
    FIELDS.sort(&mut lines, order, |(_, partition, nodes), name| field(partition, nodes, name))?;
    let mut text = if given.has("long") { dateline() } else { String::new() } + &columns::heading(&columns);
    text = if given.has("noheader") { String::new() } else { text };
    text.extend(
        lines.iter().map(|(_, partition, nodes)| columns::line(&columns, |it| field(partition, nodes, it.field))),
    );
    print(text)?;
    Ok(0.into())
}

/// The value of a field, by its name in `--Format`, for some nodes that are alike.
pub(super) fn field(partition: &str, nodes: &[&NodeView], name: &str) -> String {
    // What is allocated, idle and neither, and in all.
    let tally = |amounts: fn(&NodeView) -> (u64, u64)| {
        let (mut used, mut idle, mut other) = (0, 0, 0);
        for node in nodes {
            let (taken, all) = amounts(node);
            used += taken;
            *if node.state == NodeState::Up { &mut idle } else { &mut other } += all.saturating_sub(taken);
        }
        [used, idle, other, used + idle + other].map(|count| count.to_string())
    };
    let gpus = |milli: u64| format!("gpu:{}", milli.div_ceil(1000));
    match (name, nodes.first()) {
        ("available", _) => "up".into(),
        ("cluster", _) => CLUSTER.into(),
        ("cpusstate", _) => tally(|node| (node.cpus_used.0.div_ceil(1000), node.cpus.0.div_ceil(1000))).join("/"),
        ("disk", _) => "0".into(),
        ("groups", _) => "all".into(),
        ("maxcpuspernode", _) => "UNLIMITED".into(),
        ("nodeai", _) => tally(|node| ((node.running > 0).into(), 1))[..2].join("/"),
        ("nodeaiot", _) => tally(|node| ((node.running > 0).into(), 1)).join("/"),
        ("nodelist", _) => hostlist::compress(nodes.iter().map(|node| &node.name)),
        ("nodes", _) => nodes.len().to_string(),
        ("oversubscribe", _) => "NO".into(),
        ("partition", _) if partition == WHOLE => format!("{partition}*"),
        ("partition" | "partitionname", _) => partition.into(),
        ("root", _) => "no".into(),
        ("size", _) => "1-infinite".into(),
        ("time", _) => "infinite".into(),
        ("timestamp" | "user", _) => "Unknown".into(),
        ("cores" | "threads" | "weight", _) => "1".into(),
        ("allocmem", Some(node)) => (node.mem_used >> 20).to_string(),
        ("cpus" | "sockets", Some(node)) => (node.cpus.0 / 1000).to_string(),
        ("cpusload", Some(node)) => format!("{:.2}", node.cpu_usage / 100.0 * node.cpus.as_f64()),
        ("features" | "features_act", Some(node)) if !placement::features(node).is_empty() => {
            placement::features(node).join(",")
        }
        ("freemem", Some(node)) => (node.mem.saturating_sub(node.mem_usage) >> 20).to_string(),
        ("gres", Some(node)) if node.gpus.0 > 0 => gpus(node.gpus.0),
        ("gresused", Some(node)) if node.gpus.0 > 0 => gpus(node.gpus_used.0),
        ("features" | "features_act" | "gres" | "gresused", _) => "(null)".into(),
        ("memory", Some(node)) => (node.mem >> 20).to_string(),
        ("nodeaddr", Some(node)) => node.address.clone().unwrap_or(node.name.clone()),
        ("nodehost", Some(node)) => node.name.clone(),
        ("reason", Some(node)) if state(node).0 == "down*" && node.drain_reason.is_none() => "Not responding".into(),
        ("reason", Some(node)) => node.drain_reason.clone().unwrap_or("none".into()),
        ("socketcorethread", Some(node)) => format!("{}:1:1", node.cpus.0 / 1000),
        ("statecompact", Some(node)) => state(node).0.into(),
        ("statelong", Some(node)) => state(node).1.into(),
        ("version", Some(node)) => node.version.clone(),
        _ => "n/a".into(),
    }
}
