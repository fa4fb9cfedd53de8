//! The rules on what workers really run at any moment: nothing twice, and within every capacity and cap.

use std::collections::BTreeSet;

use allot_common::{
    config::{Config, Per},
    ids::AttemptId,
    offer::Offer,
    selector::Labels,
    spec::{Cpus, GroupSpec, Needs},
    wire::worker::Assignment,
};

use super::Audit;

pub(super) struct Process {
    node: String,
    assignment: Assignment,
    /// Thousandths of each of its devices.
    gpu_share: u64,
    account: String,
    limits: Vec<String>,
}

pub(super) fn selects(needs: &Needs, name: &str, mut labels: Labels) -> bool {
    labels.insert("node".into(), name.into());
    needs.required.iter().all(|selector| selector.matches(&labels))
}

/// Whether a task could run on a machine that runs nothing else.
pub(crate) fn could_hold(name: &str, offer: &Offer, needs: &Needs) -> bool {
    !matches!(needs.cpus, Cpus::Cores(cores) if cores > offer.cpus)
        && needs.mem <= offer.mem
        && needs.gpus.0 <= 1000 * u64::from(offer.gpus)
        && selects(needs, name, offer.labels.clone())
}

fn allows(cap: Option<u32>, count: usize) -> bool {
    cap.is_none_or(|cap| count <= cap as usize)
}

impl Audit {
    pub(crate) fn runs_nothing(&self) -> bool {
        self.processes.is_empty()
    }

    pub(crate) fn on_exit(&mut self, id: AttemptId) {
        self.processes.remove(&id);
    }

    /// Only a start can break these rules, so they hold after every step if they hold after each start.
    pub(crate) fn on_launch(&mut self, node: &str, offer: &Offer, assignment: &Assignment) {
        let id = assignment.attempt;
        let rival = self.processes.keys().find(|other| AttemptId { number: id.number, ..**other } == id);
        assert!(rival.is_none(), "attempt {id} starts while {rival:?} runs");
        let facts = self.attempt(id);
        assert!(!std::mem::replace(&mut facts.launched, true), "attempt {id} runs twice");
        assert!(facts.outcome.is_none(), "attempt {id} starts after it was written off");
        let (assigned_to, grant) = (facts.attempt.node, facts.attempt.grant.clone());
        assert_eq!(self.nodes[&assigned_to.0].name, node, "attempt {id} runs on another node than was committed");
        let plan = self.jobs[&id.job].plan();
        let process = Process {
            node: node.into(),
            assignment: assignment.clone(),
            gpu_share: grant.gpu_total() / assignment.devices.len().max(1) as u64,
            account: plan.account.clone(),
            limits: plan.groups[id.group as usize].spec.needs.limits.clone(),
        };
        self.count_many("attempts on GPUs", assignment.devices.len().min(1));
        self.count_many("attempts with a licence", process.limits.len().min(1));
        self.count_many("attempts with a provisioned value", assignment.provision.len().min(1));
        self.processes.insert(id, process);
        self.check_node(node, offer, assignment);
        self.check_caps(id);
    }

    fn check_node(&self, node: &str, offer: &Offer, new: &Assignment) {
        let id = new.attempt;
        let here = || self.processes.values().filter(|process| process.node == node);
        let (cpus, mem) = here().fold((0, 0), |sum, it| (sum.0 + it.assignment.cpus.0, sum.1 + it.assignment.mem));
        assert!(cpus <= offer.cpus.0 && mem <= offer.mem, "attempt {id} puts {node} over its capacity");
        for device in &new.devices {
            let used: u64 = here().filter(|it| it.assignment.devices.contains(device)).map(|it| it.gpu_share).sum();
            assert!(*device < offer.gpus && used <= 1000, "attempt {id} overbooks GPU {device} of {node}");
        }
        for (name, value) in &new.provision {
            let agree = here().all(|it| it.assignment.provision.get(name).is_none_or(|other| other == value));
            assert!(agree, "attempt {id} replaces a value of {name} that is in use on {node}");
        }
    }

    fn check_caps(&self, id: AttemptId) {
        let new = &self.processes[&id];
        let ever = |holds: &dyn Fn(&GroupSpec) -> bool| {
            self.versions(id, self.attempts[&id].oldest_plan).any(|group| holds(&group.spec))
        };
        let siblings = || self.processes.iter().filter(|(other, _)| (other.job, other.group) == (id.job, id.group));
        assert!(ever(&|spec| allows(spec.max_parallel, siblings().count())), "attempt {id} exceeds max_parallel");
        let beside = siblings().filter(|(_, process)| process.node == new.node).count();
        assert!(ever(&|spec| allows(spec.max_per_node, beside)), "attempt {id} exceeds max_per_node");

        let running = self.processes.values().filter(|process| process.account == new.account).count();
        let cap = |config: &Config| config.accounts.get(&new.account).and_then(|account| account.max_parallel);
        assert!(self.ever(|config| allows(cap(config), running)), "attempt {id} exceeds its account's max_parallel");
        for name in &new.limits {
            let holders = || self.processes.values().filter(|process| process.limits.contains(name));
            let nodes = holders().map(|process| &process.node).collect::<BTreeSet<_>>().len();
            let taken = |per| if per == Per::Node { nodes } else { holders().count() };
            let within =
                |config: &Config| config.limits.get(name).is_some_and(|it| allows(Some(it.max), taken(it.per)));
            assert!(self.ever(within), "attempt {id} exceeds the limit {name}");
        }
    }
}
