//! Which jobs have a running actor. An actor costs more memory than a queued job's whole state, so only the jobs that
//! had mail lately have one. The others' machines lie dormant until their next message.

use std::{
    collections::VecDeque,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
};

use allot_common::ids::JobId;
use allot_core::{
    effects::{Effects, Machine, Spawned},
    job::JobMessage,
};
use parking_lot::Mutex;
use ractor::ActorRef;
use rustc_hash::FxHashMap;

const MOST_AWAKE: usize = 256;
/// A restart wakes every job. The actors after them take only some hundred messages in each round of the runtime, so
/// waking more jobs than this in one would fill their mailboxes.
const WAKES_PER_ROUND: usize = 16;

/// A machine that outlives the actors which run it, one after another.
struct Kept {
    machine: Mutex<Spawned<JobMessage>>,
    /// Messages that it was sent and has not handled.
    unread: AtomicUsize,
}

struct Lent(Arc<Kept>);

impl Machine for Lent {
    type Message = JobMessage;

    fn handle(&mut self, now_ms: u64, message: JobMessage, effects: &mut Effects) {
        self.0.machine.lock().handle(now_ms, message, effects);
        self.0.unread.fetch_sub(1, Ordering::Relaxed);
    }
}

#[derive(Default)]
pub(super) struct JobActors {
    machines: FxHashMap<JobId, Arc<Kept>>,
    awake: FxHashMap<JobId, ActorRef<JobMessage>>,
    /// The jobs that were woken, in the order in which they are to make way. Some have since retired.
    woken: VecDeque<JobId>,
    /// Dormant jobs that have mail, in the order in which it came; and that mail.
    due: VecDeque<JobId>,
    mail: FxHashMap<JobId, Vec<JobMessage>>,
    woken_this_round: usize,
}

impl JobActors {
    pub(super) fn add(&mut self, job: JobId, machine: Spawned<JobMessage>) {
        self.machines.insert(job, Arc::new(Kept { machine: Mutex::new(machine), unread: AtomicUsize::new(0) }));
    }

    /// A dormant job gets its message once [`Self::wake`] has come to it.
    pub(super) fn send(&mut self, job: JobId, message: JobMessage) {
        let Some(kept) = self.machines.get(&job) else { return };
        kept.unread.fetch_add(1, Ordering::Relaxed);
        if let Some(actor) = self.awake.get(&job) {
            return drop(actor.send_message(message));
        }
        let first = || {
            self.due.push_back(job);
            Vec::with_capacity(1)
        };
        self.mail.entry(job).or_insert_with(first).push(message);
    }

    pub(super) fn retire(&mut self, job: JobId) {
        self.machines.remove(&job);
        self.mail.remove(&job);
        self.stop(job);
    }

    /// Starts actors for the jobs that have mail, in the place of idle ones. It gives up at one that is busy, so it must
    /// be called again after every step. Says whether it has just used the round up: then no job is woken until
    /// [`Self::begin_round`].
    pub(super) fn wake(&mut self, start: impl Fn(Spawned<JobMessage>) -> Option<ActorRef<JobMessage>>) -> bool {
        let was_used_up = self.woken_this_round == WAKES_PER_ROUND;
        while self.woken_this_round < WAKES_PER_ROUND && !self.due.is_empty() && self.make_way() {
            let Some((job, mail)) = self.due.pop_front().and_then(|job| self.mail.remove_entry(&job)) else { continue };
            let Some(actor) = start(Box::new(Lent(self.machines[&job].clone()))) else { return false };
            mail.into_iter().for_each(|message| drop(actor.send_message(message)));
            self.awake.insert(job, actor);
            self.woken.push_back(job);
            self.woken_this_round += 1;
        }
        if self.due.is_empty() {
            self.due.shrink_to(MOST_AWAKE);
            self.mail.shrink_to(MOST_AWAKE);
        }
        !was_used_up && self.woken_this_round == WAKES_PER_ROUND
    }

    pub(super) fn begin_round(&mut self) {
        self.woken_this_round = 0;
    }

    /// Whether some job has not yet handled all that it was sent.
    pub(super) fn has_mail(&self) -> bool {
        !self.due.is_empty() || self.awake.keys().any(|job| self.machines[job].unread.load(Ordering::Relaxed) > 0)
    }

    /// Says whether there is a place for one more actor.
    fn make_way(&mut self) -> bool {
        let is_full = self.woken.len() >= MOST_AWAKE;
        let Some(job) = self.woken.pop_front_if(|_| is_full) else { return true };
        let is_busy = self.awake.contains_key(&job) && self.machines[&job].unread.load(Ordering::Relaxed) > 0;
        if is_busy {
            self.woken.push_back(job)
        } else {
            self.stop(job)
        }
        !is_busy
    }

    fn stop(&mut self, job: JobId) {
        if let Some(actor) = self.awake.remove(&job) {
            actor.stop(None);
        }
    }
}
