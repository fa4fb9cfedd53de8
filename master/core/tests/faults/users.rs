//! Users and admins: what they ask, and what they may believe once it is answered.

use std::{collections::BTreeMap, mem, sync::Arc};

use allot_common::{
    calls::CallId,
    failure::Failure,
    ids::{JobId, NodeId},
    wire::client::{NodeAction, Steer},
};
use allot_core::{
    effects::{Answer, LinkId, Message, Ticket},
    record::Submission,
    root::{Command, RootMessage},
};

use crate::{
    agenda::Event,
    audit::Mark,
    calls,
    cluster::{self, SPARE, ZONES},
    dice::Dice,
    workload,
    world::World,
};

pub(crate) struct Users {
    /// By ticket.
    pub(crate) pending: BTreeMap<u64, Pending>,
    tickets: u64,
    jobs_left: u64,
    spice: u64,
    /// The chance, in percent, that a turn changes a job.
    meddling: u64,
}

/// What a request that has no answer yet was about.
#[derive(Debug)]
pub(crate) enum Pending {
    Submit,
    Steer(JobId, Box<Steer>, Mark),
    Extend(JobId, Vec<CallId>),
    Forget(JobId),
    ForgetNode(String),
    Reload,
    /// The nodes that were connected.
    Shutdown(Vec<(LinkId, NodeId)>),
    Other,
}

impl Users {
    pub(crate) fn new(dice: &mut Dice) -> Self {
        let (jobs_left, spice, meddling) = (dice.roll(3..=12), dice.pick(&[4, 20, 40]), dice.pick(&[10, 40, 70]));
        Self { pending: BTreeMap::new(), tickets: 0, jobs_left, spice, meddling }
    }

    /// Whether an admin is declaring this node's tasks dead, and so keeps its workers down.
    pub(crate) fn is_forgetting(&self, name: &str) -> bool {
        self.pending.values().any(|pending| matches!(pending, Pending::ForgetNode(node) if node == name))
    }
}

impl World {
    pub(crate) fn ask(&mut self, command: Command) {
        if self.master.is_none() {
            return;
        }
        if let Command::Node(name, NodeAction::Resume) = &command {
            self.around.cloud.resumed.insert(name.clone());
        }
        let pending = match &command {
            Command::Submit(_) => Pending::Submit,
            Command::Steer(job, steer) => Pending::Steer(*job, steer.clone(), self.around.audit.on_steer(*job, steer)),
            Command::Extend(job, more) => Pending::Extend(*job, more.calls.iter().map(|call| call.id).collect()),
            Command::Forget(job) => Pending::Forget(*job),
            Command::Node(name, NodeAction::Forget) => Pending::ForgetNode(name.clone()),
            Command::Reload(config) => {
                self.around.audit.allow(config);
                Pending::Reload
            }
            Command::Shutdown => {
                let links = self.around.open_links().into_iter();
                Pending::Shutdown(links.filter_map(|link| Some((link, self.around.link(link).node?))).collect())
            }
            _ => Pending::Other,
        };
        self.users.tickets += 1;
        self.users.pending.insert(self.users.tickets, pending);
        if let Some(master) = &mut self.master {
            master.post(Message::Root(RootMessage::Request(Ticket(self.users.tickets), command)), &mut self.around);
        }
    }

    pub(crate) fn act_as_user(&mut self) {
        let (jobs, dice) = (self.around.audit.known_jobs(), &mut self.around.dice);
        // Commands come in bursts, so that they race with each other.
        let gap_ms = if dice.percent(40) { dice.roll(0..=5) } else { dice.roll(0..=1500) };
        self.around.agenda.after(gap_ms, Event::User);
        let audit = &self.around.audit;
        let open = audit.unfinished_jobs().into_iter().rfind(|job| audit.plan(*job).takes_calls());
        if let Some(job) = open.filter(|_| dice.percent(40)) {
            let request = calls::request(job, audit.plan(job), self.users.spice, &self.fleet, dice);
            return self.ask(request);
        }
        let command = match jobs.last().map(|last| JobId(dice.roll(1..=last.0))) {
            _ if self.users.jobs_left > 0 && self.master.is_some() && dice.percent(35) => {
                self.users.jobs_left -= 1;
                let plan = Arc::new(match dice.percent(8) {
                    true => calls::job(0, self.users.spice, &self.fleet, dice),
                    false => workload::job(self.users.spice, &self.fleet, &jobs, dice),
                });
                Command::Submit(Submission { plan, key: None, by: "admin".into(), chunks: Vec::new() })
            }
            Some(job) if dice.percent(self.users.meddling) => Command::Steer(job, Box::new(workload::steer(dice))),
            Some(job) if dice.percent(15) => Command::Forget(job),
            Some(job) if dice.percent(30) => Command::Why(job),
            Some(job) if dice.percent(20) => Command::Inspect(job),
            _ => self.admin_command(),
        };
        self.ask(command);
    }

    fn admin_command(&mut self) -> Command {
        let dice = &mut self.around.dice;
        let name = format!("n{}", dice.index(self.fleet.len()));
        match dice.roll(0..=11) {
            0 => Command::Node(name, NodeAction::Drain),
            1..=3 => Command::Node(name, NodeAction::Resume),
            4 => Command::Node(name, NodeAction::Label(vec![("zone".into(), dice.maybe(70, ZONES).map(String::from))])),
            5 => {
                self.config = cluster::varied(&self.config, dice);
                let mut config = self.config.clone();
                if dice.percent(30) {
                    config.accounts.remove(SPARE);
                    config.limits.remove(SPARE);
                }
                Command::Reload(Box::new(config))
            }
            6 => Command::Vet(Arc::new(workload::job(self.users.spice, &self.fleet, &[], dice))),
            7..=8 => Command::Accounts,
            _ => Command::Nodes,
        }
    }

    pub(crate) fn take_replies(&mut self) {
        let Some(master) = &mut self.master else { return };
        let mut stopping = None;
        for (ticket, reply) in mem::take(&mut master.replies) {
            self.around.trace(format_args!("reply to {ticket:?}: {reply:?}"));
            match self.users.pending.remove(&ticket.0).expect("a request is answered once") {
                Pending::Shutdown(connected) => stopping = Some(connected),
                pending => self.check_reply(pending, reply),
            }
        }
        if let Some(connected) = stopping {
            self.stop_master(&connected);
        }
    }

    fn check_reply(&mut self, pending: Pending, reply: Result<Answer, Failure>) {
        let audit = &mut self.around.audit;
        match (pending, reply) {
            (Pending::Submit, Ok(Answer::Accepted { job: Some(job), .. })) => audit.on_accepted(job),
            (Pending::Steer(job, steer, mark), Ok(Answer::Steered(tasks))) => {
                audit.on_steered(job, &steer, tasks, mark)
            }
            (Pending::Extend(job, calls), Ok(Answer::Done)) => audit.on_extended(job, &calls),
            (Pending::Steer(..), Ok(Answer::SteeredInPart(_))) => audit.count("signals that missed a task"),
            (Pending::Forget(job), Ok(Answer::Done)) => {
                assert!(self.around.store.job(job).is_none(), "job {job} was said to be forgotten, and is stored");
            }
            (Pending::ForgetNode(_), Ok(Answer::Done)) => audit.count("nodes forgotten"),
            (Pending::Reload, Ok(Answer::Done)) => audit.count("reloads"),
            (Pending::Submit, Err(failure)) => assert!(failure.message.contains(SPARE), "a submit failed: {failure}"),
            (Pending::Other, _) | (_, Err(_)) => {}
            (pending, Ok(answer)) => panic!("{pending:?} was answered with {answer:?}"),
        }
    }
}
