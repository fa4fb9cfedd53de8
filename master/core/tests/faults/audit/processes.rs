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

/// A gang is one task.
fn tasks<'a>(processes: impl Iterator<Item = &'a Process>) -> usize {
    processes.map(|process| process.assignment.attempt).collect::<BTreeSet<_>>().len()
}

impl Audit {
    pub(crate) fn runs_nothing(&self) -> bool {
        self.processes.is_empty()
    }

    pub(crate) fn on_exit(&mut self, id: AttemptId, rank: u32, has_succeeded: bool) {
        self.processes.remove(&(id, rank));
        self.attempts.entry(id).and_modify(|facts| facts.gang.is_broken |= !has_succeeded);
    }

    /// Only a start can break these rules, so they hold after every step if they hold after each start.
    pub(crate) fn on_launch(&mut self, node: &str, offer: &Offer, assignment: &Assignment) {
        let (id, rank) = (assignment.attempt, self.rank_on(node, assignment.attempt));
        assert_eq!(rank, assignment.seat.as_ref().map_or(0, |seat| seat.rank), "the rank of attempt {id} on {node}");
        let rival =
            self.processes.keys().find(|(other, _)| *other != id && AttemptId { number: id.number, ..*other } == id);
        assert!(rival.is_none(), "attempt {id} starts while {rival:?} runs");
        let (gpus, oldest_plan) = if let Some(it) = self.successors.get_mut(&id) {
            assert!(!std::mem::replace(&mut it.launched, true), "successor {id} runs twice");
            assert_eq!(self.nodes[&it.node.0].name, node, "successor {id} runs on another node than was committed");
            let oldest_plan = it.oldest_plan;
            (self.versions(id, oldest_plan).map(|group| group.spec.needs.gpus.0).min().unwrap_or(0), oldest_plan)
        } else {
            let facts = self.attempt(id);
            assert!(!facts.launched.contains(&rank), "attempt {id} runs twice");
            facts.launched.push(rank);
            let is_written_off = facts.outcome.is_some() || facts.gang.endings.contains_key(&rank);
            assert!(!is_written_off, "attempt {id} starts after it was written off");
            assert_eq!(
                facts.gang.enlisted.contains(&rank),
                facts.attempt.gang.is_some(),
                "rank {rank} of attempt {id}"
            );
            let grant = facts.attempt.members().get(rank as usize).map_or(&facts.attempt.grant, |it| &it.grant);
            (grant.gpu_total(), facts.oldest_plan)
        };
        let plan = self.jobs[&id.job].plan();
        let process = Process {
            node: node.into(),
            assignment: assignment.clone(),
            gpu_share: gpus / assignment.devices.len().max(1) as u64,
            account: plan.account.clone(),
            limits: plan.groups[id.group as usize].spec.needs.limits.clone(),
        };
        self.count_many("attempts on GPUs", assignment.devices.len().min(1));
        self.count_many("attempts with a licence", process.limits.len().min(1));
        self.count_many("attempts with a provisioned value", assignment.provision.len().min(1));
        self.processes.insert((id, rank), process);
        self.check_node(node, offer, assignment);
        self.check_caps(id, rank, oldest_plan);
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

    fn check_caps(&self, id: AttemptId, rank: u32, oldest_plan: usize) {
        let new = &self.processes[&(id, rank)];
        let ever = |holds: &dyn Fn(&GroupSpec) -> bool| self.versions(id, oldest_plan).any(|group| holds(&group.spec));
        let siblings = || {
            self.processes
                .iter()
                .filter(|((other, _), _)| (other.job, other.group) == (id.job, id.group))
                .map(|(_, it)| it)
        };
        assert!(ever(&|spec| allows(spec.max_parallel, tasks(siblings()))), "attempt {id} exceeds max_parallel");
        let beside = siblings().filter(|process| process.node == new.node).count();
        assert!(ever(&|spec| allows(spec.max_per_node, beside)), "attempt {id} exceeds max_per_node");

        let running = tasks(self.processes.values().filter(|process| process.account == new.account));
        let cap = |config: &Config| config.accounts.get(&new.account).and_then(|account| account.max_parallel);
        assert!(self.ever(|config| allows(cap(config), running)), "attempt {id} exceeds its account's max_parallel");
        for name in &new.limits {
            let holders = || self.processes.values().filter(|process| process.limits.contains(name));
            let nodes = holders().map(|process| &process.node).collect::<BTreeSet<_>>().len();
            let taken = |per| if per == Per::Node { nodes } else { tasks(holders()) };
            let within =
                |config: &Config| config.limits.get(name).is_some_and(|it| allows(Some(it.max), taken(it.per)));
            assert!(self.ever(within), "attempt {id} exceeds the limit {name}");
        }
    }
}
