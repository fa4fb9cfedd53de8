//! The rules on successors: each is fit to start when it is queued, is taken back when that ends, and is given to
//! nobody else while it may have started.

use allot_common::{
    ids::{AttemptId, JobId, NodeId},
    states::Outcome,
    wire::worker::ToWorker,
};
use allot_core::{
    effects::LinkId,
    record::{Spent, Successors},
};

use super::Audit;

pub(super) struct Successor {
    pub(super) node: NodeId,
    pub(super) oldest_plan: usize,
    pub(super) launched: bool,
    /// The connection on which it was sent, and not recalled.
    standing: Option<LinkId>,
}

impl Audit {
    pub(crate) fn is_successor(&self, id: AttemptId) -> bool {
        self.successors.contains_key(&id)
    }

    pub(super) fn on_successors(&mut self, node: NodeId, successors: Option<&Successors>) {
        let listed = Vec::from_iter(successors.into_iter().flat_map(|&Successors { job, group, ref tasks }| {
            tasks.iter().flat_map(move |(positions, prospect)| {
                positions.clone().map(move |position| AttemptId { job, group, position, number: prospect.number })
            })
        }));
        let back = Vec::from_iter(self.successors.extract_if(.., |id, it| it.node == node && !listed.contains(id)));
        for (id, successor) in back {
            assert!(!successor.launched, "successor {id} has started, and is taken for one that has not");
            self.count("successors taken back");
        }
        for id in listed {
            if let Some(successor) = self.successors.get(&id) {
                assert_eq!(successor.node, node, "successor {id} is on two nodes");
                continue;
            }
            let oldest_plan = self.check_may_start(id, node);
            self.successors.insert(id, Successor { node, oldest_plan, launched: false, standing: None });
        }
    }

    pub(super) fn on_spent(&mut self, job: JobId, spent: &Spent) {
        for position in spent.positions.clone() {
            let id = AttemptId { job, group: spent.group, position, number: spent.number };
            let successor = self.successors.remove(&id).unwrap_or_else(|| panic!("{id} is spent, and no successor"));
            assert!(!self.processes.contains_key(&(id, 0)), "successor {id} was written off while it runs");
            self.count_many("successors that started unheard", successor.launched.into());
            // Like a preemption, it takes a number and counts against nothing.
            let task = self.task(id);
            task.started = id.number;
            task.outcomes.push(Outcome::Preempted);
            self.spent.insert(id);
        }
    }

    /// The master sends something to a worker.
    pub(crate) fn on_sent(&mut self, link: LinkId, message: &ToWorker) {
        match message {
            ToWorker::Queue(tasks) => tasks.iter().map(|task| task.attempt).for_each(|id| {
                // One commit may both queue it and find it lost.
                self.successors.get_mut(&id).into_iter().for_each(|it| it.standing = Some(link));
            }),
            ToWorker::Recall => {
                self.successors.values_mut().for_each(|it| _ = it.standing.take_if(|own| *own == link));
            }
            _ => {}
        }
    }

    /// A worker is told to give its successors back.
    pub(crate) fn on_recall(&mut self, node: &str) {
        let is_racing = |it: &Successor| it.launched && self.nodes[&it.node.0].name == node;
        self.count_many("recalls that crossed a start", self.successors.values().any(is_racing).into());
    }

    /// The ring is at rest.
    pub(super) fn check_standing(&self, is_open: impl Fn(LinkId) -> bool) {
        for (id, successor) in self.successors.iter().filter(|(_, it)| it.standing.is_some_and(&is_open)) {
            let job = &self.jobs[&id.job];
            assert!(job.paused_era.is_none(), "successor {id} stands in a paused job");
            let task = &job.tasks[id.group as usize][id.position as usize];
            assert!(task.halted_era.is_none(), "successor {id} stands, and is cancelled");
            assert!(!self.nodes[&successor.node.0].drained, "successor {id} stands on a drained node");
        }
    }
}
