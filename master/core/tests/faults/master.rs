//! One life of a master: the mailboxes, the store's writer and the timers around the real machines.

use std::{
    collections::{BTreeMap, VecDeque},
    mem,
};

use allot_common::{
    config::Config,
    failure::Failure,
    ids::{JobId, NodeId},
    wire::worker::FromWorker,
};
use allot_core::{
    effects::{Answer, Effect, Effects, LinkId, Message, Outgoing, Ticket},
    node::NodeMessage,
    record::Record,
    root::RootMessage,
    settings::{AccountId, Settings},
    sim::Machines,
};

use crate::{
    agenda::{Event, RingEvent},
    world::Surroundings,
};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Address {
    Root,
    Job(JobId),
    Account(AccountId),
    Placer,
    Node(NodeId),
    Pools,
}

/// What waits for the store's writer, of one call.
#[derive(Default)]
struct Batch {
    records: Vec<Record>,
    held: Vec<Outgoing>,
}

pub(crate) struct Master {
    pub(crate) machines: Machines,
    /// How far its clock is ahead of true time.
    clock_ms: u64,
    /// Only those that hold a message.
    mailboxes: BTreeMap<Address, VecDeque<Message>>,
    uncommitted: VecDeque<Batch>,
    reads: VecDeque<Outgoing>,
    /// Until when the disk takes no commit.
    pub(crate) stalled_until_ms: u64,
    pub(crate) replies: Vec<(Ticket, Result<Answer, Failure>)>,
}

impl Master {
    /// Starts from the store, with a clock that may be ahead of the last master's or behind it.
    pub(crate) fn start(config: Config, around: &mut Surroundings) -> Self {
        let clock_ms = 1_700_000_000_000 + around.dice.pick(&[0, 0, 5_000, 3_600_000, 40 * 86_400_000]);
        let (now_ms, stored, mut effects) =
            (clock_ms + around.agenda.now_ms, around.store.stored(), Effects::default());
        around.audit.allow(&config);
        around.audit.on_restart(now_ms, &stored);
        let machines = Machines::recover(now_ms, Settings::new(config), around.dice.any(), stored, &mut effects);
        let mut master = Self {
            machines: machines.expect("a master always restarts"),
            clock_ms,
            mailboxes: BTreeMap::new(),
            uncommitted: VecDeque::new(),
            reads: VecDeque::new(),
            stalled_until_ms: 0,
            replies: Vec::new(),
        };
        master.machines.check_every_step();
        master.carry_out(effects, around);
        master
    }

    /// Whether every event so far has had all its consequences.
    pub(crate) fn is_calm(&self) -> bool {
        self.mailboxes.is_empty() && self.uncommitted.is_empty() && self.reads.is_empty()
    }

    pub(crate) fn post(&mut self, message: Message, around: &mut Surroundings) {
        let address = match &message {
            Message::Root(_) => Address::Root,
            Message::Job(job, _) => Address::Job(*job),
            Message::Account(account, _) => Address::Account(*account),
            Message::Placer(_) => Address::Placer,
            Message::Pools(_) => Address::Pools,
            Message::Node(node, _) => Address::Node(*node),
        };
        let mailbox = self.mailboxes.entry(address).or_default();
        mailbox.push_back(message);
        if mailbox.len() == 1 {
            around.agenda.after(around.dice.lag(around.lags.mailbox_ms), Event::Ring(RingEvent::Turn(address)));
        }
    }

    pub(crate) fn step(&mut self, event: RingEvent, around: &mut Surroundings) {
        match event {
            RingEvent::Turn(address) => self.take_turn(address, around),
            RingEvent::Timer(message) => self.post(*message, around),
            RingEvent::Commit if around.agenda.now_ms < self.stalled_until_ms => {
                around.agenda.at(self.stalled_until_ms, Event::Ring(RingEvent::Commit));
            }
            RingEvent::Commit => {
                self.commit(1 + around.dice.index(8), around).into_iter().for_each(|held| self.release(held, around));
                if !self.uncommitted.is_empty() {
                    around.agenda.after(around.dice.lag(around.lags.commit_ms), Event::Ring(RingEvent::Commit));
                }
            }
            RingEvent::Read => {
                let answer = match self.reads.pop_front() {
                    Some(Outgoing::Fetch(job)) => RootMessage::Fetched(job, Ok(around.store.job(job).map(Box::new))),
                    Some(Outgoing::FindSkipped(job)) => RootMessage::Recheck(around.store.skipped_after(job)),
                    other => unreachable!("{other:?} is no read"),
                };
                self.post(Message::Root(answer), around);
            }
        }
    }

    pub(crate) fn on_frame(&mut self, id: LinkId, frame: Option<FromWorker>, around: &mut Surroundings) {
        let link = around.link(id);
        link.open_at_master &= frame.is_some();
        let message = match (frame, link.node) {
            (Some(FromWorker::Join(join)), None) => Message::Root(RootMessage::Join(id, join)),
            (Some(frame), node) => {
                Message::Node(node.expect("a worker waits for its terms"), NodeMessage::Worker(id, frame))
            }
            (None, Some(node)) => Message::Node(node, NodeMessage::Closed(id)),
            (None, None) => return,
        };
        self.post(message, around);
    }

    /// Commits what has gathered, and lets out what waited for that.
    pub(crate) fn flush(&mut self, around: &mut Surroundings) {
        self.commit(usize::MAX, around).into_iter().for_each(|held| self.release(held, around));
    }

    /// Ends this life. A last commit may reach the disk, though nobody hears of it.
    pub(crate) fn end(mut self, around: &mut Surroundings) {
        self.commit(around.dice.pick(&[0, 0, 1, 2]), around);
        around.audit.count_many("records lost in a crash", self.uncommitted.iter().flat_map(|b| &b.records).count());
        around.agenda.void_ring_events();
        for link in around.open_links() {
            around.sever(link);
            around.link(link).open_at_master = false;
        }
    }

    fn take_turn(&mut self, address: Address, around: &mut Surroundings) {
        let Some(mailbox) = self.mailboxes.get_mut(&address) else { return };
        let message = mailbox.pop_front().expect("empty mailboxes are removed");
        if mailbox.is_empty() {
            self.mailboxes.remove(&address);
        } else {
            around.agenda.after(around.dice.lag(around.lags.mailbox_ms), Event::Ring(RingEvent::Turn(address)));
        }
        around.trace(format_args!("{message:?}"));
        let mut effects = Effects::default();
        self.machines.deliver(self.clock_ms + around.agenda.now_ms, message, &mut effects);
        self.carry_out(effects, around);
    }

    fn carry_out(&mut self, mut effects: Effects, around: &mut Surroundings) {
        let mut batch = Batch::default();
        for effect in effects.drain() {
            match effect {
                Effect::Send(message) => self.post(message, around),
                Effect::SendAt(at_ms, message) => {
                    let timer = Event::Ring(RingEvent::Timer(Box::new(message)));
                    around.agenda.at(at_ms.saturating_sub(self.clock_ms), timer);
                }
                Effect::Spawn(spawn) => self.machines.spawn(spawn),
                Effect::Retire(job) => {
                    self.machines.retire(job);
                    self.mailboxes.remove(&Address::Job(job));
                }
                Effect::RetireNode(node) => {
                    around.audit.count("nodes dropped from memory");
                    self.machines.retire_node(node);
                    self.mailboxes.remove(&Address::Node(node));
                }
                Effect::Record(record) => batch.records.push(record),
                Effect::Now(outgoing) => self.release(outgoing, around),
                Effect::AfterCommit(outgoing) if self.uncommitted.is_empty() && batch.records.is_empty() => {
                    self.release(outgoing, around);
                }
                Effect::AfterCommit(outgoing) => batch.held.push(outgoing),
            }
        }
        if !batch.records.is_empty() || !batch.held.is_empty() {
            if self.uncommitted.is_empty() {
                around.agenda.after(around.dice.lag(around.lags.commit_ms), Event::Ring(RingEvent::Commit));
            }
            self.uncommitted.push_back(batch);
        }
    }

    /// Commits the oldest batches, and returns what waited for them.
    fn commit(&mut self, batches: usize, around: &mut Surroundings) -> Vec<Outgoing> {
        let mut held = Vec::new();
        for mut batch in self.uncommitted.drain(..batches.min(self.uncommitted.len())) {
            for record in mem::take(&mut batch.records) {
                around.trace(format_args!("commit {record:?}"));
                around.audit.on_commit(&record);
                if let Record::Pool(_, pool) = &record {
                    around.cloud.on_stored(&pool.machines);
                }
                around.store.apply(record);
            }
            held.append(&mut batch.held);
        }
        held
    }

    fn release(&mut self, outgoing: Outgoing, around: &mut Surroundings) {
        match outgoing {
            Outgoing::Reply(ticket, answer) => self.replies.push((ticket, answer)),
            Outgoing::Bind(link, node) => {
                around.link(link).node = Some(node);
                if !around.link(link).open_at_master {
                    self.post(Message::Node(node, NodeMessage::Closed(link)), around);
                }
            }
            Outgoing::ToWorker(link, message) => {
                around.audit.on_sent(link, &message);
                around.send_to_worker(link, Some(message));
            }
            Outgoing::Close(link) => around.send_to_worker(link, None),
            Outgoing::Fetch(_) | Outgoing::FindSkipped(_) => {
                self.reads.push_back(outgoing);
                around.agenda.after(around.dice.lag(around.lags.commit_ms), Event::Ring(RingEvent::Read));
            }
            Outgoing::Progress(job, summary) => around.audit.on_progress(job, summary),
            Outgoing::Readings(_) | Outgoing::LastReading(_) | Outgoing::FindReader(..) => {}
            Outgoing::Errand(errand) => around.run_errand(errand),
            Outgoing::Notice(notice) => around.trace(format_args!("{notice}")),
        }
    }
}
