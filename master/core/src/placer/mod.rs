//! The Placer machine: free capacity, the ordered ready work, and every cap. Only it books.
//!
//! Its state is in the parts of [`Books`]. A [`Pass`] takes the steps over them: filter, reserve, rank, book, evict.

mod ahead;
mod backfill;
mod backlog;
mod bins;
mod books;
mod census;
mod chances;
mod demand;
mod evictions;
mod false_starts;
mod filter;
mod fleet;
mod gang_outlook;
mod gang_victims;
mod host;
mod ids;
mod interruptions;
mod label_index;
mod ladder;
mod lane;
mod licences;
mod locality;
mod nearness;
mod node_map;
mod node_set;
mod outlook;
mod pass;
mod policy;
mod preemptor;
mod provisions;
mod queue;
mod quorum;
mod ranking;
mod reviews;
mod shapes;
mod shares;
mod stocks;
mod successions;
mod supply;
mod surveyor;
mod thresholds;
mod victims;
mod wakeups;
mod warnings;
mod why;

use std::sync::Arc;

use allot_common::{ids::NodeId, plan::Group, text::natural_key, view::NodeView};

use self::{
    backfill::Reservations, books::Books, chances::Chances, filter::Filter, pass::Pass, preemptor::Preemptor,
    surveyor::Surveyor, wakeups::Wakeups, warnings::warnings, why::Explainer,
};
pub use crate::messages::PlacerMessage;
use crate::{
    effects::{Effects, Machine},
    messages::{Answer, Change, Dispatch, JobHeader, JobMessage, Message, NodeInfo, Work},
    record::{Eviction, Level, Successors},
    settings::Settings,
};

/// The one placer.
pub struct Placer {
    books: Books,
    reservations: Reservations,
    preemptor: Preemptor,
    chances: Chances,
    wakeups: Wakeups,
    surveyor: Surveyor,
    halted: bool,
}

impl Machine for Placer {
    type Message = PlacerMessage;

    fn handle(&mut self, now_ms: u64, message: PlacerMessage, effects: &mut Effects) {
        let mut needs_pass = matches!(
            message,
            PlacerMessage::Work(_)
                | PlacerMessage::Node(..)
                | PlacerMessage::Configure(_)
                | PlacerMessage::Prospects(..)
                | PlacerMessage::Provisioned(..)
        );
        let books = &mut self.books;
        match message {
            PlacerMessage::Work(work) => self.on_work(now_ms, work, effects),
            PlacerMessage::Node(node, info) => books.update_node(node, *info),
            PlacerMessage::Configure(settings) => books.configure(now_ms, settings),
            PlacerMessage::Provisioned(node, values) => books.provisions.adopt(node, &values),
            PlacerMessage::Forgotten(node, ticket) => books.forget_node(node, ticket, effects),
            PlacerMessage::Tick => needs_pass = self.wakeups.on_tick(now_ms),
            PlacerMessage::Standing(account, standing) => needs_pass = books.hear(now_ms, account, &standing),
            PlacerMessage::Pass => {
                self.wakeups.on_pass();
                self.pass(now_ms, effects);
            }
            PlacerMessage::Load(node, load) => books.fleet.measure(node, load),
            PlacerMessage::Settle(attempt, outcome, cost) => books.settle(attempt, Some(outcome), cost, effects),
            PlacerMessage::Vet(ticket, plan) => {
                effects.tell(ticket, Answer::Accepted { job: None, warnings: warnings(books, &self.surveyor, &plan) })
            }
            PlacerMessage::ListNodes(ticket) => effects.tell(ticket, Answer::Nodes(self.list_nodes())),
            PlacerMessage::ListHoldings(ticket, node) => {
                let holdings = books.fleet.iter().flat_map(|(_, host)| host.holdings(node.as_deref()));
                effects.tell(ticket, Answer::Holdings(holdings.collect()))
            }
            PlacerMessage::Prospects(serial, prospects) => self.surveyor.hear(now_ms, serial, prospects),
            PlacerMessage::Halt => self.halted = true,
        }
        if needs_pass {
            self.wakeups.request_pass(effects);
        }
    }
}

impl Placer {
    pub(crate) fn new(settings: Arc<Settings>, seed: u64, last_transfer: u64) -> Self {
        Self {
            books: Books::new(settings, seed, last_transfer),
            reservations: Reservations::default(),
            preemptor: Preemptor::default(),
            chances: Chances::default(),
            wakeups: Wakeups::default(),
            surveyor: Surveyor::default(),
            halted: false,
        }
    }

    /// Takes up a node from before a restart.
    pub(crate) fn restore_node(&mut self, node: NodeId, info: NodeInfo, is_booked: bool) {
        if is_booked {
            self.books.fleet.describe(node, info.clone());
        }
        self.books.update_node(node, info);
    }

    /// Takes up a booking from before a restart, at the level and cost that it had come to.
    pub(crate) fn restore(
        &mut self,
        now_ms: u64,
        header: JobHeader,
        dispatch: &Arc<Dispatch>,
        level: Level,
        cost: i64,
    ) {
        self.books.restore(now_ms, header, dispatch, level, cost);
    }

    /// Takes up a node's successors from before a restart. Its worker has dropped those that it did not start.
    pub(crate) fn restore_successors(
        &mut self,
        now_ms: u64,
        header: JobHeader,
        node: NodeId,
        successors: &Successors,
        group: Arc<Group>,
    ) {
        let Books { backlog, fleet, successions, .. } = &mut self.books;
        let count = successors.tasks.iter().map(|(positions, _)| positions.len() as u32).sum();
        backlog.open(now_ms, header, successors.group, group, fleet);
        successions.add(node, (header.id, successors.group), None, count);
    }

    /// Takes up an eviction from before a restart. Returns where the victim must be stopped, if it still runs.
    pub(crate) fn restore_eviction(&mut self, eviction: &Eviction) -> Option<NodeId> {
        self.books.restore_eviction(eviction)
    }

    /// Whether nothing at all is booked, held, promised or waiting.
    pub fn is_idle(&self) -> bool {
        let Books { backlog, evictions, shares, successions, .. } = &self.books;
        backlog.is_empty() && evictions.is_empty() && shares.is_settled() && successions.is_empty()
    }

    /// How many times a pass has reserved a node.
    pub(crate) fn reservations_made(&self) -> u64 {
        self.reservations.ever_made()
    }

    /// Panics unless its invariants hold, as they must between any two messages. This is slow.
    pub(crate) fn check(&self) {
        self.books.check();
    }

    fn pass(&mut self, now_ms: u64, effects: &mut Effects) {
        let Self { books, reservations, preemptor, chances, wakeups, surveyor, halted } = self;
        let pass = Pass::begin(now_ms, books, reservations, preemptor, chances, wakeups, effects);
        if !*halted {
            pass.run();
            surveyor.after_pass(now_ms, books, wakeups, effects);
        }
    }

    /// Takes in a job's news: freed room, ready tasks, and commands.
    fn on_work(&mut self, now_ms: u64, work: Work, effects: &mut Effects) {
        let (books, job) = (&mut self.books, work.job.id);
        if books.backlog.update_header(now_ms, work.job, &books.fleet) && work.job.paused {
            books.successions.recall_unless(|_, lane, _| lane.0 != job, effects);
            for group_id in books.backlog.job(job).map(|job| job.group_ids.clone()).unwrap_or_default() {
                books.recall_claims(now_ms, (job, group_id), None, effects);
            }
        }
        work.ended.iter().for_each(|ended| books.end(now_ms, ended, effects));
        // A task must have reached its node before a cancel can.
        books.dispatch(effects);
        for change in work.changes {
            self.on_change(now_ms, work.job, change, effects);
        }
    }

    fn on_change(&mut self, now_ms: u64, header: JobHeader, change: Change, effects: &mut Effects) {
        let (books, job) = (&mut self.books, header.id);
        match change {
            Change::Ready { group_id, group, pieces } => {
                books.backlog.open(now_ms, header, group_id, group, &mut books.fleet);
                books.backlog.add(now_ms, (job, group_id), pieces, &books.fleet);
            }
            Change::Withdraw { group_id, positions, stop } => {
                books.withdraw(now_ms, (job, group_id), &positions, stop, effects)
            }
            Change::Returned(node, count) => books.take_back(node, count, effects),
            Change::Interrupt { group_id, positions, how } => {
                interruptions::pass_on(books, (job, group_id), &positions, how, effects)
            }
            Change::Replan { group_id, group } => {
                books.successions.recall_lane((job, group_id), None, effects);
                books.recall_claims(now_ms, (job, group_id), None, effects);
                books.backlog.replan(now_ms, (job, group_id), group, &mut books.fleet);
            }
            Change::Near { upstream, counts } => books.backlog.note_near(job, upstream, counts),
            Change::Rehome { group_id, position, from, home } => {
                books.backlog.rehome((job, group_id), position, from, home)
            }
            Change::Vet(ticket, plan) => effects
                .confirm(ticket, Answer::Accepted { job: Some(job), warnings: warnings(books, &self.surveyor, &plan) }),
            Change::Why(ticket, mut reasons) => {
                self.pass(now_ms, effects);
                self.reservations.reserve(&Filter { now_ms, books: &self.books });
                let Self { books, reservations, surveyor, .. } = &*self;
                reasons.extend(Explainer { now_ms, books, reservations, surveyor }.why(job));
                effects.tell(ticket, Answer::Why(reasons));
            }
            Change::Echo(ticket, tasks) => effects.send(Message::Job(job, JobMessage::Echo(ticket, tasks))),
            Change::Proceed => effects.send(Message::Job(job, JobMessage::Proceed)),
            Change::Retire => {
                books.successions.retire(job, books.backlog.job(job).map_or(&[], |job| &job.group_ids));
                books.backlog.retire(job, &mut books.fleet);
            }
        }
    }

    fn list_nodes(&self) -> Vec<NodeView> {
        let listed = self.books.fleet.iter().filter(|(_, host)| host.info.listed);
        let mut views: Vec<_> = listed.map(|(node, host)| host.view(self.books.provisions.held_by(node))).collect();
        views.sort_by_cached_key(|view| natural_key(&view.name));
        views
    }
}
