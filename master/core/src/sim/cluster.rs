//! A world without faults around one master: commits take no time, and workers do as they are told.

use std::{
    collections::{BTreeMap, VecDeque},
    sync::Arc,
};

use allot_common::{
    config::{Config, PolicyName},
    failure::Failure,
    ids::{AttemptId, JobId},
    offer::Offer,
    plan::Plan,
    pools::node_name,
    wire::worker::{Assignment, FromWorker, Report, ToWorker},
};
use rustc_hash::FxHashMap;

use super::{
    machines::Machines,
    memory_store::MemoryStore,
    rentals::{Rental, Rentals},
    worker::{Fate, Worker},
};
use crate::{
    effects::{Effect, Effects, Outgoing},
    messages::{
        Action, Answer, Command, Errand, LinkId, Message, NodeMessage, PlacerMessage, PoolsMessage, RootMessage, Ticket,
    },
    record::{Record, Stored, Submission, Summary},
    settings::Settings,
};

/// Workers report their load on whole multiples of this, if it has changed and the policy reads it.
const LOAD_PERIOD_MS: u64 = 1000;
/// An account's ledger is kept only if this share of the time so far has passed since the last one. A ledger
/// for every second of a simulated year would fill the memory.
const LEDGER_SPACING: u64 = 1000;

/// Decides how an attempt goes, given its node's name.
type Script = Box<dyn FnMut(&str, &Assignment) -> Fate>;

/// Is handed each step of a machine, to take.
type Watcher = Box<dyn FnMut(&mut dyn FnMut())>;

enum Event {
    Timer(Box<Message>),
    End(LinkId, AttemptId),
    Measure(LinkId),
    /// A pool's machine is ready.
    Boot(String),
}

/// One master and its workers, on simulated time that starts at zero.
pub struct Cluster {
    machines: Machines,
    store: MemoryStore,
    now_ms: u64,
    /// One queue keeps the order of every machine's mailbox.
    mail: VecDeque<Message>,
    /// The placer's pass, which waits until nothing else happens at this instant.
    pass: Option<Message>,
    /// By time, and then in the order in which they were set.
    events: BTreeMap<(u64, u64), Event>,
    serial: u64,
    /// By link.
    workers: Vec<Worker>,
    rentals: Rentals,
    boot_ms: u64,
    script: Script,
    watcher: Option<Watcher>,
    measures_load: bool,
    ledgers_ms: FxHashMap<Arc<str>, u64>,
    summaries: FxHashMap<JobId, Summary>,
    reply: Option<Result<Answer, Failure>>,
}

impl Cluster {
    /// A master with no workers. The seed is that of the random policy.
    pub fn new(mut config: Config, seed: u64) -> Self {
        // Its pools lose no machine, and their listings would keep the clock going for ever.
        config.pools.values_mut().for_each(|pool| pool.list.clear());
        let measures_load = config.policy == PolicyName::LowestUsage;
        let (mut settings, mut effects) = (Settings::new(config), Effects::default());
        settings.heartbeats = false;
        let mut cluster = Self {
            machines: Machines::recover(0, settings, seed, Stored::default(), &mut effects)
                .expect("an empty store suits any config"),
            store: MemoryStore::default(),
            now_ms: 0,
            mail: VecDeque::new(),
            pass: None,
            events: BTreeMap::new(),
            serial: 0,
            workers: Vec::new(),
            script: Box::new(|_, assignment| Fate::success(assignment.sleep_ms)),
            watcher: None,
            rentals: Rentals::default(),
            boot_ms: 0,
            measures_load,
            ledgers_ms: FxHashMap::default(),
            summaries: FxHashMap::default(),
            reply: None,
        };
        effects.drain().for_each(|effect| cluster.carry_out(effect));
        cluster
    }

    /// See [`Machines::check_every_step`].
    pub fn check_every_step(&mut self) {
        self.machines.check_every_step();
    }

    /// Hands each step of a machine to a function that takes it once, and may count or time it.
    pub fn watch_steps(&mut self, watcher: impl FnMut(&mut dyn FnMut()) + 'static) {
        self.watcher = Some(Box::new(watcher));
    }

    /// Decides how attempts go from now on, given each one's node. By default they sleep and succeed.
    pub fn script(&mut self, script: impl FnMut(&str, &Assignment) -> Fate + 'static) {
        self.script = Box::new(script);
    }

    /// Sets how long pools' workers take to join from now on.
    pub fn set_boot_ms(&mut self, ms: u64) {
        self.boot_ms = ms;
    }

    /// Every machine that a pool has started.
    pub fn rentals(&self) -> impl Iterator<Item = &Rental> {
        self.rentals.0.values()
    }

    /// Starts a worker.
    pub fn join(&mut self, name: &str, offer: Offer) -> LinkId {
        let link = LinkId(self.workers.len() as u64);
        let (worker, join) = Worker::start(link, name, offer);
        self.workers.push(worker);
        self.mail.push_back(Message::Root(RootMessage::Join(link, Box::new(join))));
        link
    }

    /// Has a worker say something, such as a heartbeat or its goodbye.
    pub fn say(&mut self, link: LinkId, message: FromWorker) {
        self.mail.extend(self.workers[link.0 as usize].say(message));
    }

    /// Closes a worker's connection without a word.
    pub fn cut_off(&mut self, link: LinkId) {
        let node = self.workers[link.0 as usize].node;
        self.mail.extend(node.map(|node| Message::Node(node, NodeMessage::Closed(link))));
    }

    /// Sends a command and returns its answer. Nothing is placed meanwhile, unless the command itself does so.
    pub fn ask(&mut self, command: Command) -> Result<Answer, Failure> {
        self.mail.push_back(Message::Root(RootMessage::Request(Ticket(0), command)));
        self.deliver_mail(&mut Effects::default());
        self.reply.take().expect("every command is answered at once")
    }

    /// Submits a job, and returns its id and the warnings about it.
    pub fn submit(&mut self, plan: Arc<Plan>) -> Result<(JobId, Vec<String>), Failure> {
        match self.ask(Command::Submit(Submission { plan, key: None, by: "simulation".into(), chunks: Vec::new() }))? {
            Answer::Accepted { job: Some(job), warnings } => Ok((job, warnings)),
            answer => unreachable!("a submit was answered with {answer:?}"),
        }
    }

    /// Lets all that is due at this instant happen, placement last.
    pub fn settle(&mut self) {
        let mut effects = Effects::default();
        loop {
            while let Some(due) = self.events.first_entry().filter(|event| event.key().0 <= self.now_ms) {
                let event = due.remove();
                self.happen(event);
            }
            if self.mail.is_empty() {
                let Some(pass) = self.pass.take() else { return };
                self.mail.push_back(pass);
            }
            self.deliver_mail(&mut effects);
        }
    }

    /// Moves the clock forward. What is due at the new instant has yet to happen, so commands can join it.
    pub fn advance_to(&mut self, at_ms: u64) {
        while self.now_ms < at_ms {
            self.settle();
            self.now_ms = self.next_event_ms().map_or(at_ms, |next_ms| next_ms.min(at_ms));
        }
    }

    /// Runs until every job has ended, or nothing more can happen.
    pub fn run(&mut self) {
        self.settle();
        while let Some(next_ms) = self.next_event_ms().filter(|_| !self.machines.is_idle()) {
            self.now_ms = next_ms;
            self.settle();
        }
    }

    /// The simulated time.
    pub fn now_ms(&self) -> u64 {
        self.now_ms
    }

    /// How a job stands.
    pub fn summary(&self, job: JobId) -> Option<Summary> {
        self.summaries.get(&job).copied()
    }

    /// All that the master has stored.
    pub fn store(&self) -> &MemoryStore {
        &self.store
    }

    /// The master.
    pub fn machines(&self) -> &Machines {
        &self.machines
    }

    fn next_event_ms(&self) -> Option<u64> {
        self.events.first_key_value().map(|((at_ms, _), _)| *at_ms)
    }

    fn schedule(&mut self, at_ms: u64, event: Event) {
        self.serial += 1;
        self.events.insert((at_ms, self.serial), event);
    }

    fn deliver_mail(&mut self, effects: &mut Effects) {
        while let Some(message) = self.mail.pop_front() {
            let mut message = Some(message);
            let mut step = || message.take().into_iter().for_each(|it| self.machines.deliver(self.now_ms, it, effects));
            match &mut self.watcher {
                Some(watcher) => watcher(&mut step),
                None => step(),
            }
            effects.drain().for_each(|effect| self.carry_out(effect));
        }
    }

    fn happen(&mut self, event: Event) {
        match event {
            Event::Timer(message) => self.mail.push_back(*message),
            Event::End(link, attempt) => {
                if let Some(ending) = self.workers[link.0 as usize].end(self.now_ms, attempt) {
                    self.say(link, FromWorker::Reports(vec![Report::Ended(attempt, ending)]));
                    self.load_changed(link);
                }
            }
            Event::Boot(name) => {
                let offer = self.rentals.boot(self.now_ms, &name, LinkId(self.workers.len() as u64));
                offer.map(|offer| self.join(&name, offer));
            }
            Event::Measure(link) => {
                let heartbeat = self.workers[link.0 as usize].measure(self.now_ms);
                self.say(link, FromWorker::Heartbeat(heartbeat));
            }
        }
    }

    fn carry_out(&mut self, effect: Effect) {
        match effect {
            Effect::Send(pass @ Message::Placer(PlacerMessage::Pass)) => self.pass = Some(pass),
            Effect::Send(message) => self.mail.push_back(message),
            Effect::SendAt(at_ms, message) => self.schedule(at_ms, Event::Timer(Box::new(message))),
            Effect::Spawn(spawn) => self.machines.spawn(spawn),
            Effect::Retire(job) => self.machines.retire(job),
            Effect::RetireNode(node) => self.machines.retire_node(node),
            Effect::Record(record) => self.commit(record),
            Effect::Now(outgoing) | Effect::AfterCommit(outgoing) => self.let_out(outgoing),
        }
    }

    fn commit(&mut self, record: Record) {
        if let Record::Ledger(account, ..) = &record {
            let last_ms = self.ledgers_ms.entry(account.clone()).or_default();
            if self.now_ms - *last_ms < self.now_ms / LEDGER_SPACING {
                return;
            }
            *last_ms = self.now_ms;
        }
        self.store.apply(record);
    }

    fn let_out(&mut self, outgoing: Outgoing) {
        let mut tell_root = |message| self.mail.push_back(Message::Root(message));
        match outgoing {
            Outgoing::Reply(_, answer) => self.reply = Some(answer),
            Outgoing::Progress(job, summary) => drop(self.summaries.insert(job, summary)),
            Outgoing::Fetch(job) => tell_root(RootMessage::Fetched(job, Ok(self.store.job(job).map(Box::new)))),
            Outgoing::FindSkipped(job) => tell_root(RootMessage::Recheck(self.store.skipped_after(job))),
            Outgoing::Bind(link, node) => self.workers[link.0 as usize].node = Some(node),
            Outgoing::Close(link) => self.workers[link.0 as usize].node = None,
            Outgoing::ToWorker(link, ToWorker::Start(assignments)) => {
                assignments.iter().for_each(|assignment| self.start(link, assignment));
                self.load_changed(link);
            }
            Outgoing::ToWorker(link, ToWorker::Stop(attempt, outcome)) => {
                if let Some(at_ms) = self.workers[link.0 as usize].stop(self.now_ms, attempt, outcome) {
                    self.schedule(at_ms, Event::End(link, attempt));
                }
            }
            Outgoing::Errand(errand) => self.run_errand(errand),
            Outgoing::ToWorker(..) | Outgoing::Notice(_) => {}
            Outgoing::Readings(_) | Outgoing::LastReading(_) | Outgoing::FindReader(..) => {}
        }
    }

    fn run_errand(&mut self, errand: Box<Errand>) {
        match errand.action {
            Action::Start(number) => {
                let name = self.rentals.start(self.now_ms, &errand, number);
                self.schedule(self.now_ms + self.boot_ms, Event::Boot(name));
            }
            Action::Stop(number) => {
                let link = self.rentals.stop(self.now_ms, &node_name(&errand.pool, number));
                link.into_iter().for_each(|link| self.say(link, FromWorker::Goodbye));
            }
            Action::List => {}
        }
        self.mail.push_back(Message::Pools(PoolsMessage::Done(errand, Ok(Vec::new()))));
    }

    fn start(&mut self, link: LinkId, assignment: &Assignment) {
        let worker = &mut self.workers[link.0 as usize];
        let fate = (self.script)(&worker.name, assignment);
        let at_ms = worker.hold(self.now_ms, assignment, fate);
        self.schedule(at_ms, Event::End(link, assignment.attempt));
        if assignment.seat.is_some() {
            self.say(link, FromWorker::Staged(assignment.attempt, 0));
        }
    }

    fn load_changed(&mut self, link: LinkId) {
        if self.measures_load && !std::mem::replace(&mut self.workers[link.0 as usize].unmeasured, true) {
            self.schedule((self.now_ms + 1).next_multiple_of(LOAD_PERIOD_MS), Event::Measure(link));
        }
    }
}
