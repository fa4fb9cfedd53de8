//! The rules on committed attempts: when one may start, with what, and when it may be said to have ended.

use std::sync::Arc;

use allot_common::{
    ids::{AttemptId, NodeId},
    plan::Group,
    selector::Labels,
    spec::{Cpus, Needs},
    states::Outcome,
    wire::{
        client::Steer,
        worker::{Output, Report},
    },
};
use allot_core::record::{Attempt, Level, NodeRecord};

use super::{Audit, gangs::GangFacts, processes::selects};

pub(super) struct AttemptFacts {
    pub(super) attempt: Attempt,
    /// The oldest version of its job's plan that it may have been booked under.
    pub(super) oldest_plan: usize,
    pub(super) outcome: Option<Outcome>,
    pub(super) printed: bool,
    /// By rank.
    pub(super) launched: Vec<u32>,
    pub(super) gang: GangFacts,
    /// Each level that it came to, and in which era.
    pub(super) levels: Vec<(u64, Level)>,
}

pub(super) fn labels(node: &NodeRecord) -> Labels {
    let mut labels = node.offer.labels.clone();
    labels.retain(|key, _| !node.overrides.contains_key(key));
    labels.extend(node.overrides.iter().filter_map(|(key, value)| Some((key.clone(), value.clone()?))));
    labels
}

/// Whether an attempt got what a task needs, on a node that the task may use.
fn satisfies(attempt: &Attempt, node: &NodeRecord, needs: &Needs) -> bool {
    let (grant, offer) = (&attempt.grant, &node.offer);
    let cpus = match needs.cpus {
        Cpus::Cores(cores) => cores.0,
        Cpus::All => offer.cpus.0,
        Cpus::PerGpu => offer.cpus.0 * needs.gpus.0 / (1000 * u64::from(offer.gpus.max(1))),
    };
    let devices = grant.gpus.iter().filter(|share| **share > 0).count() as u64;
    (grant.cpus, grant.mem, grant.gpu_total(), devices) == (cpus, needs.mem, needs.gpus.0, needs.gpus.0.div_ceil(1000))
        && selects(needs, &node.name, labels(node))
}

impl Audit {
    pub(super) fn attempt(&mut self, id: AttemptId) -> &mut AttemptFacts {
        self.attempts.get_mut(&id).unwrap_or_else(|| panic!("attempt {id} is not committed"))
    }

    pub(crate) fn attempt_count(&self) -> usize {
        self.attempts.len()
    }

    /// An attempt's group, in each version from one on.
    pub(super) fn versions(&self, id: AttemptId, oldest: usize) -> impl Iterator<Item = &Arc<Group>> {
        self.jobs[&id.job].plans[oldest..].iter().filter_map(move |(_, plan)| plan.groups.get(id.group as usize))
    }

    pub(super) fn on_started(&mut self, attempt: &Attempt) {
        let (id, era, job) = (attempt.id, self.era, &self.jobs[&attempt.id.job]);
        let successor = self.successors.remove(&id);
        assert!(successor.as_ref().is_none_or(|it| it.launched && it.node == attempt.node), "successor {id} is taken");
        let launched = Vec::from_iter(successor.is_some().then_some(0));
        // A successor was judged when it was queued: its node and its job may have changed since it started.
        let oldest_plan = successor.map_or_else(|| self.check_may_start(id, attempt.node), |it| it.oldest_plan);
        if launched.is_empty() {
            self.check_room(attempt, oldest_plan);
        }
        assert!(!attempt.borrowed || self.may_borrow(), "attempt {id} borrows a GPU node, which is forbidden");
        let may_be_free = self.configs[0].accounts.get(&job.plan().account).is_none_or(|account| account.free);
        assert!(attempt.level != Level::FREE || may_be_free, "attempt {id} runs for free, which its account may not");

        self.task(id).started = id.number;
        let (attempt, levels) = (attempt.clone(), vec![(era, attempt.level)]);
        self.count_many("attempts that borrow", attempt.borrowed.into());
        self.count_many("successors started", launched.len());
        let facts = AttemptFacts {
            attempt,
            oldest_plan,
            outcome: None,
            printed: false,
            launched,
            gang: GangFacts::default(),
            levels,
        };
        self.attempts.insert(id, facts);
        self.check_victim(id);
    }

    pub(super) fn check_room(&self, attempt: &Attempt, oldest_plan: usize) {
        let (id, node) = (attempt.id, &self.nodes[&attempt.node.0]);
        assert!(!node.drained && node.lease_ms.is_some(), "attempt {id} went to a closed node: {node:?}");
        assert!(
            self.versions(id, oldest_plan).any(|group| satisfies(attempt, node, &group.spec.needs)),
            "attempt {id} did not get what it needs: {attempt:?} on {node:?}"
        );
    }

    /// Gives the oldest version of the plan that may have allowed it.
    pub(super) fn check_may_start(&self, id: AttemptId, node: NodeId) -> usize {
        let (job, node) = (&self.jobs[&id.job], &self.nodes[&node.0]);
        assert!(!node.drained && node.lease_ms.is_some(), "attempt {id} went to a closed node: {node:?}");
        let task = &job.tasks[id.group as usize][id.position as usize];
        assert_eq!(id.number, task.started + 1, "attempt {id} is out of order");
        assert_eq!(task.outcomes.len(), task.started as usize, "attempt {id} starts before the last one has ended");
        let is_news = |era: Option<u64>| era.is_none_or(|era| era == self.era);
        assert!(is_news(job.paused_era), "attempt {id} starts in a paused job");
        assert!(is_news(task.halted_era), "attempt {id} starts after its task was cancelled or had ended");
        assert!(task.passed_until != Some(u64::MAX), "attempt {id} repeats a task that has succeeded");
        let retries = job.plan().groups[id.group as usize].spec.retries;
        assert!(!task.is_spent(task.written_off, retries), "attempt {id} is one more than its retries allow");
        assert!(
            self.dependencies(id).all(|dependency| dependency.passed_until >= Some(self.era)),
            "attempt {id} starts before its dependencies have passed"
        );
        job.plans.iter().rposition(|it| it.0 < self.era).unwrap_or(0)
    }

    pub(super) fn on_ended(&mut self, id: AttemptId, at_ms: u64, outcome: Outcome) {
        assert!(
            self.processes.keys().all(|(other, _)| *other != id),
            "attempt {id} was written off as {outcome} while it runs"
        );
        let facts = self.attempt(id);
        assert!(at_ms >= facts.attempt.started_ms, "attempt {id} ended before it started");
        assert!(facts.outcome.replace(outcome).is_none(), "attempt {id} ended twice");
        let size = facts.attempt.members().len();
        let has_run = !facts.launched.is_empty() && facts.gang.ran.len() == size;
        assert!(has_run || outcome != Outcome::Succeeded, "attempt {id} succeeded without running");
        let Attempt { node, may_move, .. } = facts.attempt;
        let was_asked = self.jobs[&id.job].was_asked(|steer| matches!(steer, Steer::Requeue(_)));
        assert!(outcome != Outcome::Requeued || was_asked, "attempt {id} was requeued, which nobody asked for");
        let (moves, task) = (outcome == Outcome::NotStarted && may_move, self.task(id));
        if moves {
            let repeated = task.moves.iter().any(|(at, earlier)| *at >= task.written_off && *earlier == node);
            assert!(!repeated, "attempt {id} is the second that node {node:?} fails to start for free");
            task.moves.push((task.outcomes.len(), node));
        }
        task.outcomes.push(outcome);
        if outcome == Outcome::Succeeded {
            task.passed_until = Some(u64::MAX);
        }
        self.count(&format!("attempts {outcome}"));
        self.count_many(&format!("gangs {outcome}"), (size > 1).into());
        self.count_many("false starts that used up no retry", moves.into());
    }

    /// A worker is told that it may forget a report.
    pub(crate) fn on_acknowledged(&mut self, node: &str, report: &Report) {
        let (Report::Output(Output { attempt: id, .. })
        | Report::Value(id, _)
        | Report::Ended(id, _)
        | Report::Relieved(id, ..)) = *report;
        // The heir of an attempt that was written off is stopped, and then spent.
        if self.spent.contains(&id) || matches!(report, Report::Output(_)) && self.successors.contains_key(&id) {
            return;
        }
        let (rank, facts) = (self.rank_on(node, id), self.attempt(id));
        let outcome = facts.gang.endings.get(&rank).copied().or(facts.outcome);
        let stored = report.result().map_or(facts.printed, |(_, ending)| outcome == Some(ending.outcome));
        let written_off = matches!(outcome, Some(Outcome::Lost | Outcome::Requeued));
        assert!(stored || written_off, "{report:?} was acknowledged, and is not committed");
    }
}
