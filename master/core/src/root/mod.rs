//! The Root machine: job ids, which machines exist, and what jobs tell each other.

mod followers;
mod jobs;
mod recovery;
mod roster;

use std::{collections::BTreeMap, sync::Arc};

use allot_common::{
    config::{Config, check_node_name},
    failure::{Failure, FailureKind},
    ids::JobId,
    limits::MAX_GPUS,
    plan::Plan,
    refuse,
    selector::check_label_count,
    text::suggestion,
    units::Milli,
    wire::{
        client::NodeAction,
        worker::{FromWorker, Join, ToWorker},
    },
};
use rustc_hash::FxHashMap;

use self::{
    followers::Followers,
    roster::{Found, Roster},
};
pub use crate::messages::{Command, Extension, JobReport, RootMessage};
use crate::{
    account::Account,
    effects::{Effect, Effects, Machine, Outgoing, Spawn},
    messages::{AccountMessage, Answer, Directive, LinkId, Message, NodeMessage, PlacerMessage, PoolsMessage, Ticket},
    node::Node,
    record::{Ledger, NodeRecord, Record},
    settings::{AccountId, Settings, check_plan},
};

/// The root of the tree of machines.
pub struct Root {
    settings: Arc<Settings>,
    /// Ledgers of accounts that have no machine, because the config does not have them.
    ledgers: BTreeMap<String, Ledger>,
    nodes: Roster,
    last_job: u64,
    live: FxHashMap<JobId, LiveJob>,
    /// Directives for jobs that are being read from the store.
    fetching: FxHashMap<JobId, Vec<Directive>>,
    /// The live jobs that follow each job.
    followers: FxHashMap<JobId, Followers>,
    /// Directives, store reads and lease extensions under way.
    in_flight: usize,
    /// What waits until there are none.
    held: Vec<Held>,
}

struct LiveJob {
    plan: Arc<Plan>,
    /// Directives that it has not reported as handled. While there are any, it may come back to life.
    unhandled: u32,
}

/// Something that waits until all news has spread, so that a user who retries one job and then looks at the
/// next finds it revived.
enum Held {
    Reply(Ticket, Answer),
    Forget(Ticket, JobId),
    VetForget(Ticket, JobId),
    Shutdown(Ticket),
}

impl Machine for Root {
    type Message = RootMessage;

    fn handle(&mut self, now_ms: u64, message: RootMessage, effects: &mut Effects) {
        match message {
            RootMessage::Request(ticket, command) => {
                if let Err(failure) = self.command(now_ms, ticket, command, effects) {
                    effects.refuse(ticket, failure);
                }
            }
            RootMessage::Join(link, join) => self.join(now_ms, link, join, effects),
            RootMessage::Fetched(job, stored) => self.on_fetched(now_ms, job, stored, effects),
            RootMessage::Recheck(jobs) => {
                self.in_flight -= 1;
                jobs.into_iter().for_each(|job| self.direct(job, Directive::Begin(None), effects));
            }
            RootMessage::Due(job) if self.live.contains_key(&job) => self.direct(job, Directive::Begin(None), effects),
            RootMessage::Due(_) => {}
            RootMessage::Report(job, report) => self.on_report(job, *report, effects),
            RootMessage::Follow { job, upstream, frames } => self.follow(job, upstream, frames, effects),
            RootMessage::Publish(job, to, news) => self.publish(job, to, &news, effects),
            RootMessage::Vacated(node, ticket) if self.nodes.forget(node, ticket) => {
                effects.push(Effect::RetireNode(node))
            }
            RootMessage::Vacated(..) => {}
            RootMessage::LeaseExtended => self.in_flight -= 1,
        }
        self.release_held(effects);
    }
}

impl Root {
    fn command(&mut self, now_ms: u64, ticket: Ticket, command: Command, effects: &mut Effects) -> Result<(), Failure> {
        match command {
            Command::Submit(submission) => self.submit(now_ms, ticket, submission, effects)?,
            Command::Vet(plan) => {
                check_plan(&self.settings.config, &plan)?;
                effects.send(Message::Placer(PlacerMessage::Vet(ticket, plan)));
            }
            Command::Steer(job, steer) => self.direct(job, Directive::Steer(ticket, steer), effects),
            Command::Inspect(job) | Command::Attend(job) | Command::Why(job) if !self.live.contains_key(&job) => {
                effects.tell(ticket, Answer::Finished)
            }
            Command::Inspect(job) => self.direct(job, Directive::Inspect(ticket), effects),
            Command::Attend(job) => self.direct(job, Directive::Attend(ticket), effects),
            Command::Extend(job, extension) => self.extend(ticket, job, extension, effects)?,
            Command::Why(job) => self.direct(job, Directive::Why(ticket), effects),
            Command::Forget(job) => self.held.push(Held::Forget(ticket, job)),
            Command::VetForget(job) => self.held.push(Held::VetForget(ticket, job)),
            Command::Nodes => effects.send(Message::Placer(PlacerMessage::ListNodes(ticket))),
            Command::Holdings(node) => effects.send(Message::Placer(PlacerMessage::ListHoldings(ticket, node))),
            Command::Node(name, NodeAction::Forget) if self.nodes.is_forgotten(&name) => {
                effects.confirm(ticket, Answer::Done)
            }
            Command::Node(name, action) => {
                let node = self.nodes.ask(&name, ticket);
                let unknown = || {
                    format!(
                        "there is no node `{name}`{}",
                        suggestion(&name, self.nodes.present().map(|(name, _)| name))
                    )
                };
                let node = node.ok_or_else(|| Failure::new(FailureKind::NotFound, unknown()))?;
                effects.send(Message::Node(node, NodeMessage::Act(ticket, action)));
            }
            Command::Call(node, call) if self.nodes.present().any(|(_, present)| present == node) => {
                effects.send(Message::Node(node, NodeMessage::Call(ticket, call)))
            }
            Command::Call(..) => return Err(Failure::new(FailureKind::NotFound, "the attempt's node was forgotten")),
            Command::Accounts => effects.send(Message::Account(AccountId(0), AccountMessage::List(ticket, Vec::new()))),
            Command::Pools => effects.send(Message::Pools(PoolsMessage::List(ticket))),
            Command::Reload(config) => {
                // A job that was retried after its account or limit had gone is no worse off.
                let mut runnable =
                    self.live.iter().filter(|(_, job)| check_plan(&self.settings.config, &job.plan).is_ok());
                runnable.try_for_each(|(id, job)| check_in_use(&config, *id, &job.plan))?;
                self.configure(now_ms, self.settings.reconfigured(*config), effects);
                effects.confirm(ticket, Answer::Done);
            }
            Command::Shutdown => {
                effects.send(Message::Placer(PlacerMessage::Halt));
                self.nodes.keep_all();
                self.nodes.present().for_each(|(_, node)| effects.send(Message::Node(node, NodeMessage::Shutdown)));
                self.in_flight += self.nodes.present().len();
                self.held.push(Held::Shutdown(ticket));
            }
        }
        Ok(())
    }

    /// Starts the machines of new accounts, and tells every machine the settings.
    fn configure(&mut self, now_ms: u64, settings: Settings, effects: &mut Effects) {
        let known = self.settings.account_count();
        self.settings = Arc::new(settings);
        for id in (known..self.settings.account_count()).map(AccountId) {
            let ledger = self.ledgers.remove(&*self.settings.account(id).name).unwrap_or_default();
            effects.push(Effect::Spawn(Spawn::Account(Box::new(Account::new(
                id,
                self.settings.clone(),
                now_ms,
                &ledger,
            )))));
        }
        self.broadcast_settings(effects);
    }

    fn broadcast_settings(&self, effects: &mut Effects) {
        effects.send(Message::Placer(PlacerMessage::Configure(self.settings.clone())));
        effects.send(Message::Pools(PoolsMessage::Configure(self.settings.clone())));
        for id in (0..self.settings.account_count()).map(AccountId) {
            effects.send(Message::Account(id, AccountMessage::Configure(self.settings.clone())));
        }
        for (_, node) in self.nodes.present() {
            effects.send(Message::Node(node, NodeMessage::Configure(self.settings.clone())));
        }
    }

    fn join(&mut self, now_ms: u64, link: LinkId, join: Box<Join>, effects: &mut Effects) {
        if let Err(failure) = check_join(&join) {
            effects.now(Outgoing::ToWorker(link, ToWorker::Refused { reason: failure.message, try_again: false }));
            return effects.now(Outgoing::Close(link));
        }
        let (id, found) = self.nodes.join(&join.name);
        if found != Found::Present {
            let record = NodeRecord { name: join.name.clone(), ..NodeRecord::default() };
            if found == Found::New {
                // Stored at once, so that the ids in the store have no gaps.
                effects.record(Record::Node(id, Box::new(record.clone())));
            }
            effects
                .push(Effect::Spawn(Spawn::Node(id, Box::new(Node::new(id, self.settings.clone(), now_ms, record)))));
        }
        effects.send(Message::Node(id, NodeMessage::Worker(link, FromWorker::Join(join))));
    }
}

/// The failure for an id that no job has.
pub fn no_such_job(job: JobId) -> Failure {
    Failure::new(FailureKind::NotFound, format!("there is no job {job}; `allot jobs` lists them"))
}

fn check_in_use(config: &Config, job: JobId, plan: &Plan) -> Result<(), Failure> {
    let remedy = |failure: Failure| {
        format!("{failure}, but unfinished job {job} uses it; keep it in the config until that job has ended")
    };
    check_plan(config, plan).map_err(|failure| Failure::bad_input(remedy(failure)))
}

fn check_join(join: &Join) -> Result<(), Failure> {
    let offer = &join.offer;
    if offer.cpus.0 == 0 || offer.cpus > Milli::whole(1_000_000) || offer.gpus > MAX_GPUS || offer.mem > 1 << 56 {
        refuse!("a worker offers from 0.001 to 1000000 cores, up to {MAX_GPUS} GPUs and up to 64 PiB of memory");
    }
    check_label_count(offer.labels.len())?;
    check_node_name(&join.name)
}
