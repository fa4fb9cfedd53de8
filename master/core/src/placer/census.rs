//! Counting the nodes by what rules each out for a task, in words.

use std::collections::BTreeMap;

use allot_common::{
    ids::NodeId,
    selector::Labels,
    spec::{Cpus, Needs},
    states::{NodeState, Reason},
    units::{Milli, Size},
};

use super::{
    books::Books,
    host::Host,
    licences::is_per_node,
    node_set::NodeSet,
    quorum::{gang_nodes, quorums},
    shapes::Shape,
};
use crate::{messages::Closure, room::Room};

pub(super) struct Census<'a> {
    pub(super) books: &'a Books,
}

impl Census<'_> {
    /// A node's name, and why it takes no tasks.
    pub(super) fn describe(&self, node: NodeId) -> String {
        let Some(Host { info, .. }) = self.books.fleet.get(node) else {
            return "a node that has been forgotten".into();
        };
        info.closure
            .map_or_else(|| format!("node {}", info.name), |closure| format!("node {} ({})", info.name, word(closure)))
    }

    pub(super) fn present(&self) -> impl Iterator<Item = (NodeId, &Host)> {
        self.books.fleet.iter().filter(|(_, host)| host.info.state != NodeState::Gone)
    }

    pub(super) fn why_never(&self, needs: &Needs) -> (Reason, String) {
        let is_equipped = |host: &Host| {
            needs.capabilities.iter().all(|it| it.software().is_none() || host.info.capabilities.has(*it))
        };
        let matching =
            || self.present().filter(|(_, host)| unmatched(needs, &host.info.labels).is_none() && is_equipped(host));
        let any_match = matching().next().is_some();
        let fitting = matching().filter(|(_, host)| host.info.capacity.fits(needs, &host.info.capacity));
        if !quorums(needs, &self.books.fleet, &fitting.map(|(node, _)| node).collect()).is_empty() {
            return (Reason::NeedsNewerWorker, self.count(needs, None));
        }
        (if any_match { Reason::TooBig } else { Reason::NoNodeMatches }, self.count(needs, None))
    }

    /// Counts the nodes by the first thing that rules each out: ever, or also now for a `waiting` shape.
    pub(super) fn count(&self, needs: &Needs, waiting: Option<&Shape>) -> String {
        let usable = waiting.map(|shape| self.usable(shape, self.books.settings.may_borrow()));
        let (mut counts, mut fitting) = (BTreeMap::<(String, String), u32>::new(), 0);
        for (node, host) in self.present() {
            let (info, forms) =
                (&host.info, |one: &str, many: &str, rest: &str| (format!("{one} {rest}"), format!("{many} {rest}")));
            let obstacle = unmatched(needs, &info.labels).map(|lack| forms("lacks", "lack", &lack));
            let obstacle =
                obstacle.or_else(|| Some(forms("has", "have", &shortage(needs, &info.capacity, &info.capacity)?)));
            let obstacle = obstacle.or_else(|| {
                let lacked = info.capabilities.lacks(&needs.capabilities)?;
                if let Some(software) = lacked.software() {
                    return Some(forms("lacks", "lack", &format!("{software} for --image")));
                }
                let purpose = lacked.purpose();
                Some(forms("needs", "need", &format!("a newer worker than {} for {purpose}", info.version)))
            });
            let obstacle = obstacle.or_else(|| {
                let shape = waiting?;
                let kept = !usable?.contains(node);
                match info.closure {
                    _ if shape.barred.binary_search(&node).is_ok() => {
                        Some(forms("has", "have", "failed to start these"))
                    }
                    _ if kept => Some(forms("is", "are", "kept for GPU work")),
                    closure => Some(forms("is", "are", word(closure?))),
                }
            });
            let obstacle = obstacle.or_else(|| {
                let shortage = waiting.and_then(|_| shortage(needs, &host.free, &info.capacity))?;
                Some(forms("has", "have", &format!("{shortage} free")))
            });
            match obstacle.or_else(|| needs.nodes.is_none().then(|| forms("is", "are", "taken"))) {
                Some(obstacle) => *counts.entry(obstacle).or_default() += 1,
                None => fitting += 1,
            }
        }
        let total = fitting + counts.values().sum::<u32>();
        let mut counts: Vec<_> = counts.into_iter().collect();
        counts.sort_by_key(|(_, count)| std::cmp::Reverse(*count));
        let parts: Vec<String> = counts
            .into_iter()
            .map(|((one, many), count)| format!("{count} {}", if count == 1 { one } else { many }))
            .collect();
        if total == 0 {
            return "no worker is connected; start some with `allot start-workers`".into();
        }
        let alike = needs.same.as_ref().map_or(String::new(), |label| format!(" with the same {label}"));
        let gang =
            needs.nodes.filter(|size| *size > 1).map(|size| format!("each task needs {size} nodes{alike}, and "));
        let (now, colon) = (if waiting.is_some() { " now" } else { "" }, if parts.is_empty() { "" } else { ": " });
        format!("{}{fitting} of {total} nodes fit{now}{colon}{}", gang.unwrap_or_default(), parts.join(", "))
    }

    /// The nodes that a shape's tasks may start on.
    pub(super) fn usable<'s>(&self, shape: &'s Shape, may_borrow: bool) -> &'s NodeSet {
        match shape.needs.nodes {
            Some(_) => gang_nodes(shape, &self.books.fleet),
            None if may_borrow => &shape.could,
            None => shape.own_nodes(),
        }
    }

    /// Why a gang can never have its licences, if it needs more than there are.
    pub(super) fn lack_of_licences(&self, needs: &Needs) -> Option<String> {
        let (config, size) = (&self.books.settings.config, needs.nodes?);
        let mut per_node = needs.limits.iter().filter(|name| is_per_node(config, name));
        let (name, most) = per_node.find_map(|name| Some((name, config.limits[name].max)).filter(|it| it.1 < size))?;
        Some(format!("each task needs a licence of {name} for each of its {size} nodes, and the config has {most}"))
    }
}

/// The first selector, or `same` label, that a node lacks.
fn unmatched(needs: &Needs, labels: &Labels) -> Option<String> {
    let selector = needs.required.iter().find(|selector| !selector.matches(labels));
    selector.map(ToString::to_string).or_else(|| needs.same.clone().filter(|label| !labels.contains_key(label)))
}

fn word(closure: Closure) -> &'static str {
    match closure {
        Closure::Drained => "drained",
        Closure::Leaving => "leaving",
        Closure::Unreachable => "unreachable",
        Closure::BackedOff => "backed off after failing tasks",
        Closure::MasterStopping => "closed while the master stops",
        Closure::Gone => "gone",
    }
}

/// What some room is short of for a task, as in "under 4 cores".
fn shortage(needs: &Needs, room: &Room, capacity: &Room) -> Option<String> {
    let amount =
        |amount: Milli, unit: &str| format!("under {amount} {unit}{}", if amount == Milli::ONE { "" } else { "s" });
    if room.largest_gpu_fit() < needs.gpus.0 {
        Some(amount(needs.gpus, "GPU"))
    } else if room.cpus < capacity.cores_for(needs) {
        Some(if let Cpus::Cores(cores) = needs.cpus { amount(cores, "core") } else { "too few cores".into() })
    } else {
        (room.mem < needs.mem).then(|| format!("under {}", Size { bytes: needs.mem }))
    }
}
