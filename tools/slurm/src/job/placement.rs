//! Partitions, features and node lists, as labels and selectors.

use std::collections::{BTreeMap, BTreeSet};

use allot_common::{selector::Selector, view::NodeView};
use anyhow::{Context, Result, anyhow, bail};

use crate::{
    program::warn,
    syntax::{getopt::Given, hostlist},
};

/// The partition of a job that names none. It has every node.
pub(crate) const WHOLE: &str = "all";
const LABEL: &str = "partition";
const MOST_ALTERNATIVES: usize = 100;

/// Each partition's nodes. [`WHOLE`] is among them unless every node is in another.
pub(crate) fn partitions(nodes: &[NodeView]) -> BTreeMap<&str, Vec<&NodeView>> {
    let mut partitions = BTreeMap::<_, Vec<_>>::new();
    for node in nodes {
        node.labels.get(LABEL).into_iter().for_each(|name| partitions.entry(name.as_str()).or_default().push(node));
    }
    if partitions.is_empty() || nodes.iter().any(|node| !node.labels.contains_key(LABEL)) {
        partitions.insert(WHOLE, nodes.iter().collect());
    }
    partitions
}

/// The partitions that a job's selectors name.
pub(crate) fn partition_in(required: &[Selector]) -> Option<String> {
    required.iter().find_map(|selector| {
        let text = selector.to_string().replace(' ', "");
        let names = text.strip_prefix("partitionin(").and_then(|rest| rest.strip_suffix(')'));
        names.or(text.strip_prefix("partition=").filter(|name| !name.contains([',', '&', '|']))).map(Into::into)
    })
}

pub(crate) fn partition(names: &str, nodes: &[NodeView]) -> Result<Option<Selector>> {
    let known = BTreeSet::from_iter(nodes.iter().filter_map(|node| node.labels.get(LABEL)).map(String::as_str));
    match names.split(',').find(|name| !known.contains(name)) {
        None => Ok(Some(format!("{LABEL} in ({names})").parse()?)),
        Some(WHOLE | "") => Ok(None),
        Some(name) if known.is_empty() => {
            warn(format!("no node has a label `{LABEL}`, so the partition `{name}` is all of them"));
            Ok(None)
        }
        Some(name) => bail!("invalid partition specified: {name}\nInvalid partition name specified"),
    }
}

/// A node's features: its labels that only say yes, and the values of the others.
pub(crate) fn features(node: &NodeView) -> Vec<&str> {
    let labels = node.labels.iter().filter(|(key, _)| ![LABEL, "node"].contains(&key.as_str()));
    labels
        .map(|(key, value)| if ["", "true", "yes"].contains(&value.as_str()) { key.as_str() } else { value })
        .collect()
}

/// Alternatives, each of terms that must all hold.
type Choices = Vec<String>;

/// A `--constraint`. `&` and `|` go from left to right.
pub(crate) fn constraint(text: &str, nodes: &[NodeView]) -> Result<Selector> {
    if text.contains(['*', '[']) {
        bail!("Allot does not support counts and brackets in --constraint");
    }
    let mut rest = text;
    let choices = expression(&mut rest, nodes, 0).filter(|_| rest.is_empty());
    choices
        .and_then(|choices| choices.join(" || ").parse().ok())
        .ok_or_else(|| anyhow!("Invalid feature specification"))
}

fn expression(rest: &mut &str, nodes: &[NodeView], depth: u8) -> Option<Choices> {
    let (mut choices, mut either) = (Vec::new(), true);
    loop {
        let next = if let Some(inner) = rest.strip_prefix('(').filter(|_| depth < 8) {
            *rest = inner;
            let choices = expression(rest, nodes, depth + 1)?;
            *rest = rest.strip_prefix(')')?;
            choices
        } else {
            let name;
            (name, *rest) = rest.split_at(rest.find(['&', ',', '|', '(', ')']).unwrap_or(rest.len()));
            feature(Some(name.trim()).filter(|name| !name.is_empty())?, nodes)
        };
        choices = match either {
            true => [choices, next].concat(),
            false => choices.iter().flat_map(|left| next.iter().map(move |right| format!("{left}, {right}"))).collect(),
        };
        either = rest.starts_with('|');
        match rest.strip_prefix(['&', ',', '|']) {
            _ if choices.len() > MOST_ALTERNATIVES => return None,
            Some(after) => *rest = after,
            None => return Some(choices),
        }
    }
}

/// The label of that name, and each label that has it as its value on some node.
fn feature(name: &str, nodes: &[NodeView]) -> Choices {
    let labels = nodes.iter().flat_map(|node| &node.labels).filter(|(_, value)| value.eq_ignore_ascii_case(name));
    let terms = BTreeSet::from_iter(labels.map(|(key, value)| format!("{key}={value}")));
    std::iter::once(name.into()).chain(terms).collect()
}

/// The nodes that `--nodelist`, `--nodefile` or `--exclude` names, each once. A list with a `/` is a file.
pub(crate) fn listed(given: &Given, option: &str) -> Result<Vec<String>> {
    let file = given.get("nodefile").filter(|_| option == "nodelist");
    let text = match file.or(given.get(option).filter(|text| text.contains('/'))) {
        Some(path) => std::fs::read_to_string(path).with_context(|| format!("cannot read {path}"))?,
        None => given.get(option).unwrap_or_default().into(),
    };
    let (mut names, mut seen) =
        (hostlist::expand(&text).ok_or_else(|| anyhow!("Invalid --{option} specification"))?, BTreeSet::new());
    names.retain(|name| seen.insert(name.clone()));
    Ok(names)
}

/// The selectors that a job's options come to.
pub(crate) fn required(given: &Given, gpu_type: Option<&str>, nodes: &[NodeView]) -> Result<Vec<Selector>> {
    let mut required =
        Vec::from_iter(given.get("partition").map(|names| partition(names, nodes)).transpose()?.flatten());
    for text in given.get("constraint").filter(|text| !text.is_empty()).into_iter().chain(gpu_type) {
        required.push(constraint(text, nodes)?);
    }
    for (option, test) in [("nodelist", "in"), ("exclude", "notin")] {
        let names = listed(given, option)?;
        if let Some(name) = names.iter().find(|name| test == "in" && nodes.iter().all(|node| node.name != **name)) {
            bail!("Invalid node name specified: {name}");
        }
        if !names.is_empty() {
            required.push(format!("node {test} ({})", names.join(",")).parse()?);
        }
    }
    Ok(required)
}
