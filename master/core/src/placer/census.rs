//! Counting the nodes by what rules each out for a task, in words.

use std::collections::BTreeMap;

use allot_common::{
    ids::NodeId,
    spec::{Cpus, Needs},
    states::{NodeState, Reason},
    units::{Milli, Size},
};

use super::{books::Books, host::Host, shapes::Shape};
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
        let any_match =
            self.present().any(|(_, host)| needs.required.iter().all(|selector| selector.matches(&host.info.labels)));
        let fits = |(_, host): (_, &Host)| {
            let info = &host.info;
            info.capacity.fits(needs, &info.capacity) && needs.required.iter().all(|it| it.matches(&info.labels))
        };
        if self.present().any(fits) {
            return (Reason::NeedsNewerWorker, self.count(needs, None));
        }
        (if any_match { Reason::TooBig } else { Reason::NoNodeMatches }, self.count(needs, None))
    }

    /// Counts the nodes by the first thing that rules each out: ever, or also now for a `waiting` shape.
    pub(super) fn count(&self, needs: &Needs, waiting: Option<&Shape>) -> String {
        let may_borrow = self.books.settings.may_borrow();
        let mut counts = BTreeMap::<(String, String), u32>::new();
        for (node, host) in self.present() {
            let (info, forms) =
                (&host.info, |one: &str, many: &str, rest: &str| (format!("{one} {rest}"), format!("{many} {rest}")));
            let unmatched = needs.required.iter().find(|selector| !selector.matches(&info.labels));
            let obstacle = unmatched.map(|selector| forms("lacks", "lack", &selector.to_string()));
            let obstacle =
                obstacle.or_else(|| Some(forms("has", "have", &shortage(needs, &info.capacity, &info.capacity)?)));
            let obstacle = obstacle.or_else(|| {
                let purpose = info.capabilities.lacks(&needs.capabilities)?.purpose();
                Some(forms("needs", "need", &format!("a newer worker than {} for {purpose}", info.version)))
            });
            let obstacle = obstacle.or_else(|| {
                let shape = waiting?;
                let kept = !may_borrow && !shape.own_nodes().contains(node);
                match info.closure {
                    _ if shape.barred.binary_search(&node).is_ok() => {
                        Some(forms("has", "have", "failed to start these"))
                    }
                    _ if kept => Some(forms("is", "are", "kept for GPU work")),
                    closure => Some(forms("is", "are", word(closure?))),
                }
            });
            let obstacle = obstacle.or_else(|| {
                Some(forms("has", "have", &format!("{} free", shortage(needs, &host.free, &info.capacity)?)))
            });
            *counts.entry(obstacle.unwrap_or_else(|| forms("is", "are", "taken"))).or_default() += 1;
        }
        let total: u32 = counts.values().sum();
        let mut counts: Vec<_> = counts.into_iter().collect();
        counts.sort_by_key(|(_, count)| std::cmp::Reverse(*count));
        let parts: Vec<String> = counts
            .into_iter()
            .map(|((one, many), count)| format!("{count} {}", if count == 1 { one } else { many }))
            .collect();
        match total {
            0 => "no worker is connected; start some with `allot start-workers`".into(),
            _ => format!("0 of {total} nodes fit{}: {}", if waiting.is_some() { " now" } else { "" }, parts.join(", ")),
        }
    }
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
