//! The running ring: it carries out the machines' effects, and is how everything else reaches them.

mod actors;
mod commit_queue;
mod committer;
pub(crate) mod health;
mod intake;
mod job_actors;
mod meters;
mod relays;
pub(crate) mod start;

use std::{
    mem::discriminant,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
    time::Instant,
};

use allot_common::{
    failure::{Failure, FailureKind},
    ids::NodeId,
    text::printable,
    wire::worker::ToWorker,
};
use allot_core::{
    effects::{Answer, Effect, Effects, LinkId, Message, Outgoing, Ticket},
    node::NodeMessage,
    pools::Errand,
    record::Summary,
    root::{Command, RootMessage},
};
use anyhow::Result;
use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use tokio::sync::{Notify, mpsc, oneshot, watch};

use self::{
    actors::{Directory, Stage},
    commit_queue::CommitQueue,
    health::StoreHealth,
    intake::Intake,
    meters::Meters,
    relays::Relays,
};
use crate::{
    board::Board,
    calendar::Calendar,
    clock::Clock,
    store::{Store, database::Database, load, write::Write},
};

/// What the ring tells the task that serves a worker's connection. Closing the channel closes the connection.
pub(crate) enum ToLink {
    Bind(NodeId),
    Send(ToWorker),
}

/// One life of the tree of actors. It needs a runtime with one thread, on which a call's effects are atomic.
pub(crate) struct Ring {
    pub(crate) clock: Clock,
    pub(crate) board: Board,
    pub(crate) meters: Meters,
    pub(crate) store: Arc<Store>,
    pub(crate) health: watch::Sender<StoreHealth>,
    pub(crate) calendar: Mutex<Calendar>,
    /// The commands of pools that are to be run.
    pub(crate) errands: Mutex<Vec<Errand>>,
    pub(crate) has_errands: Notify,
    pub(crate) relays: Relays,
    intake: Mutex<Intake>,
    directory: Mutex<Directory>,
    queue: CommitQueue,
    serial: AtomicU64,
    tickets: Mutex<FxHashMap<Ticket, oneshot::Sender<Result<Answer, Failure>>>>,
    links: Mutex<FxHashMap<LinkId, mpsc::UnboundedSender<Box<ToLink>>>>,
}

impl Ring {
    /// Ends the actors, and has the committer end once it has committed what they left.
    pub(crate) fn stop(&self) {
        self.directory.lock().stop();
        self.queue.batch.lock().last = true;
        self.queue.gathered.notify_one();
    }

    /// Fails the requests that are still unanswered, and closes workers' connections after what was sent to them.
    pub(crate) fn hang_up(&self) {
        self.tickets.lock().clear();
        self.links.lock().clear();
    }

    pub(crate) fn send(&self, message: Message) {
        let mut intake = self.intake.lock();
        match intake.offer(message) {
            Some(message) => self.directory.lock().send(message),
            None if intake.is_backed_up() => self.queue.gathered.notify_one(),
            None => {}
        }
    }

    pub(crate) async fn ask(&self, command: Command) -> Result<Answer, Failure> {
        let (ticket, (sender, answer)) = (Ticket(self.serial.fetch_add(1, Ordering::Relaxed)), oneshot::channel());
        if self.directory.lock().is_stopped() {
            return Err(stopping());
        }
        self.tickets.lock().insert(ticket, sender);
        self.send(Message::Root(RootMessage::Request(ticket, command)));
        answer.await.map_err(|_| stopping())?
    }

    /// Waits until the jobs from before a restart have all begun.
    pub(crate) async fn begun(&self) {
        while self.directory.lock().jobs_have_mail() {
            tokio::task::yield_now().await;
        }
    }

    /// Adds a write to the next commit.
    pub(crate) fn write(&self, write: Write) {
        self.queue.batch.lock().writes.push(write);
        self.queue.gathered.notify_one();
    }

    /// Waits until everything so far is committed.
    pub(crate) async fn committed(&self) -> Result<(), Failure> {
        let (barrier, passed) = oneshot::channel();
        self.queue.batch.lock().barriers.push(barrier);
        self.queue.gathered.notify_one();
        passed.await.map_err(|_| stopping())
    }

    /// The same for a reader, who would rather see older rows than wait for a store that is failing.
    pub(crate) async fn caught_up(&self) {
        let mut health = self.health.subscribe();
        tokio::select! {
            _ = self.committed() => {}
            _ = health.wait_for(|health| matches!(health, StoreHealth::Failing(_))) => {}
        }
    }

    /// A channel keeps room for 32 messages, so they are boxed.
    pub(crate) fn open_link(&self) -> (LinkId, mpsc::UnboundedReceiver<Box<ToLink>>) {
        let (link, (sender, receiver)) =
            (LinkId(self.serial.fetch_add(1, Ordering::Relaxed)), mpsc::unbounded_channel());
        if !self.directory.lock().is_stopped() {
            self.links.lock().insert(link, sender);
        }
        (link, receiver)
    }

    pub(crate) fn close_link(&self, link: LinkId) {
        self.links.lock().remove(&link);
    }

    fn carry_out(self: &Arc<Self>, effects: &mut Effects) {
        // In the same order as `send`, which other threads call.
        let (mut intake, mut directory) = (self.intake.lock(), self.directory.lock());
        let (mut batch, mut gathered) = (self.queue.batch.lock(), false);
        if directory.is_stopped() {
            return;
        }
        for effect in effects.drain() {
            gathered |= matches!(effect, Effect::Record(_) | Effect::AfterCommit(_));
            match effect {
                Effect::Send(message) => intake.offer(message).into_iter().for_each(|message| directory.send(message)),
                Effect::SendAt(at_ms, message) => self.send_at(at_ms, message),
                Effect::Spawn(spawn) => directory.spawn(self, spawn),
                Effect::Retire(job) => directory.retire(job),
                Effect::RetireNode(node) => directory.retire_node(node),
                Effect::Record(record) => batch.writes.push(Write::Record(record)),
                Effect::Now(outgoing) => self.release(outgoing),
                Effect::AfterCommit(outgoing) => batch.outgoing.push(outgoing),
            }
        }
        if directory.wake_jobs(self) {
            tokio::spawn(self.clone().next_round());
        }
        if gathered || intake.is_backed_up() {
            self.queue.gathered.notify_one();
        }
    }

    async fn next_round(self: Arc<Self>) {
        tokio::task::yield_now().await;
        self.directory.lock().begin_round();
        self.carry_out(&mut Effects::default());
    }

    fn send_at(self: &Arc<Self>, at_ms: u64, message: Message) {
        let (ring, at) = (Arc::downgrade(self), self.clock.instant(at_ms));
        tokio::spawn(async move {
            tokio::time::sleep_until(at).await;
            ring.upgrade().map(|ring| ring.send(message))
        });
    }

    fn release(self: &Arc<Self>, outgoing: Outgoing) {
        match outgoing {
            Outgoing::Reply(ticket, answer) => {
                drop(self.tickets.lock().remove(&ticket).map(|asker| asker.send(answer)))
            }
            Outgoing::Bind(link, node) => self.to_link(link, ToLink::Bind(node)),
            Outgoing::ToWorker(link, message) => self.to_link(link, ToLink::Send(message)),
            Outgoing::Close(link) => self.close_link(link),
            Outgoing::Progress(job, summary) => {
                let finished_ms = summary.finished_ms.map(|ms| self.calendar.lock().date_of(ms));
                self.board.post(job, Summary { finished_ms, ..summary })
            }
            Outgoing::Readings(readings) => {
                self.board.readings.lock().extend(readings.into_iter().map(|reading| (reading.attempt, reading)));
            }
            Outgoing::LastReading(attempt) => _ = self.board.readings.lock().remove(&attempt),
            Outgoing::FindReader(job, _) if self.board.has_reader(job) => {}
            Outgoing::FindReader(job, node) => {
                // The directory is locked while effects are carried out.
                let ring = self.clone();
                tokio::spawn(async move { ring.send(Message::Node(node, NodeMessage::Unread(job))) });
            }
            Outgoing::Fetch(job) => self.look_up(
                move |db| load::job(db, job),
                move |ring, mut found| {
                    found.iter_mut().flatten().for_each(|job| ring.calendar.lock().undate(job));
                    RootMessage::Fetched(job, found.map(|job| job.map(Box::new)))
                },
            ),
            Outgoing::FindSkipped(job) => self.look_up(
                move |db| load::skipped_after(db, job),
                |_, found| RootMessage::Recheck(found.unwrap_or_default()),
            ),
            Outgoing::Errand(errand) => {
                self.errands.lock().push(*errand);
                self.has_errands.notify_one()
            }
            Outgoing::Notice(text) => tracing::info!("{}", printable(&text)),
        }
    }

    fn to_link(&self, link: LinkId, message: ToLink) {
        self.links.lock().get(&link).map(|link| link.send(Box::new(message)));
    }

    /// Reads something for the root, away from the ring.
    fn look_up<T: Send + 'static>(
        self: &Arc<Self>,
        read: impl FnOnce(&mut dyn Database) -> Result<T> + Send + 'static,
        answer: impl FnOnce(&Self, Result<T, Failure>) -> RootMessage + Send + 'static,
    ) {
        let ring = self.clone();
        tokio::spawn(async move {
            let found =
                ring.store.read(|db| db.transaction(read)).await.inspect_err(|failure| tracing::error!("{failure}"));
            ring.send(Message::Root(answer(&ring, found)));
        });
    }

    /// Notes how a commit went, and lets in what the store then has room for.
    fn note_health(self: &Arc<Self>, health: StoreHealth, committed_bytes: usize) {
        let mut intake = self.intake.lock();
        let due = intake.advance(committed_bytes, health == StoreHealth::Sound);
        for message in due {
            match message {
                Message::Placer(_) => _ = tokio::spawn(self.clone().send_behind_relays(message)),
                _ => self.directory.lock().send(message),
            }
        }
        drop(intake);
        if discriminant(&health) != discriminant(&*self.health.borrow()) {
            health.announce();
            self.health.send_replace(health);
        }
    }

    /// Passes would otherwise pile assignments up faster than a crowd's connections take them.
    async fn send_behind_relays(self: Arc<Self>, pass: Message) {
        self.relays.catch_up().await;
        self.send(pass);
    }
}

impl Stage for Ring {
    fn call(self: &Arc<Self>, is_pass: bool, machine: impl FnOnce(u64, &mut Effects)) {
        let (mut effects, pass) = (Effects::default(), is_pass.then(Instant::now));
        machine(self.clock.now_ms(), &mut effects);
        pass.inspect(|started| self.meters.placement.observe(started.elapsed().as_secs_f64()));
        self.carry_out(&mut effects);
    }
}

fn stopping() -> Failure {
    Failure::new(FailureKind::Unreachable, "the master is stopping")
}
