//! The event loop around a session: it reads the clock, carries out effects, and waits for the next event.

use std::{pin::pin, time::Duration};

use allot_common::wire::worker::Load;
use allot_worker_core::{
    Session,
    effects::{Effect, Event, Fatal},
    executor::{Executors, Progress},
    spool::Spool,
    time::{Uptime, earliest},
};
use tokio::{
    sync::mpsc::UnboundedReceiver,
    time::{Instant, sleep},
};

use crate::{
    clock,
    master::{dialler::Dialler, duplex::Duplex},
};

/// The most messages, and the most events, that one turn of the loop takes before it looks at its timers.
const TURN: usize = 256;
/// An idle worker has nothing that a suspension of its machine could make urgent.
const IDLE_WAIT: Duration = Duration::from_secs(5);

/// What a session acts on besides the master and the executors.
pub(crate) trait Surroundings {
    fn load(&mut self, now: Uptime) -> Load;

    /// Carries out an effect that concerns neither of those.
    fn carry_out(&mut self, effect: Effect);
}

pub(crate) struct Driver<S, H> {
    session: Session<S>,
    dialler: Dialler,
    connection: Option<Duplex>,
    executors: Executors,
    surroundings: H,
    effects: Vec<Effect>,
    progress: Vec<Progress>,
}

impl<S: Spool, H: Surroundings> Driver<S, H> {
    pub(crate) fn new(session: Session<S>, dialler: Dialler, executors: Executors, surroundings: H) -> Self {
        Self { session, dialler, connection: None, executors, surroundings, effects: Vec::new(), progress: Vec::new() }
    }

    /// Runs the session to its end. `events` are what other threads and the guardian say.
    pub(crate) async fn run(mut self, mut events: UnboundedReceiver<Event>) -> anyhow::Result<()> {
        let (mut timer, mut armed) = (pin!(sleep(Duration::ZERO)), Uptime::ZERO);
        loop {
            match self.settle() {
                Some(Ok(())) => return Ok(()),
                Some(Err(Fatal::Refused(failure))) => return Err(failure.into()),
                Some(Err(Fatal::Broken(cause))) => anyhow::bail!(cause),
                None => {}
            }
            let now = clock::now();
            let due = earliest([self.session.next_due(), self.executors.next_due()]).unwrap_or(Uptime::MAX);
            let wait =
                if self.session.is_idle() { due.saturating_sub(now).min(IDLE_WAIT) } else { clock::wait_for(due, now) };
            if timer.is_elapsed() || now + wait < armed {
                timer.as_mut().reset(Instant::now() + wait);
                armed = now + wait;
            }
            let (mut news, mut event) = (None, None);
            tokio::select! {
                biased;
                next = listen(&mut self.connection, &mut self.dialler, &mut self.session) => news = Some(next),
                Some(next) = events.recv() => event = Some(next),
                () = &mut timer => {}
            }
            let events = event.into_iter().chain(std::iter::from_fn(|| events.try_recv().ok()).take(TURN));
            let connection = self.connection.as_mut().filter(|_| matches!(news, Some(Event::Heard(Ok(_)))));
            let more = connection.into_iter().flat_map(Duplex::arrived).take(TURN).map(Event::Heard);
            for event in events.chain(news).chain(more) {
                self.session.handle(clock::now(), event, &mut self.effects);
            }
        }
    }

    /// Gives the session turns until nothing more follows at once. Gives its result if it is over.
    fn settle(&mut self) -> Option<Result<(), Fatal>> {
        loop {
            let now = clock::now();
            self.executors.keep_time(now, &mut self.progress);
            for progress in self.progress.drain(..) {
                self.session.handle(now, Event::Progress(progress), &mut self.effects);
            }
            // What ends at once, and its successors, are reported together.
            let is_turn = !self.effects.iter().any(|effect| matches!(effect, Effect::Execute(_)));
            if is_turn {
                self.session.turn(now, || self.surroundings.load(now), &mut self.effects);
            }
            let mut swept = false;
            for effect in self.effects.drain(..) {
                match effect {
                    Effect::Dial => self.dialler.start(),
                    Effect::Send(message) => self.connection.iter_mut().for_each(|it| it.send(message.clone())),
                    Effect::HangUp => self.connection = None,
                    Effect::Execute(instruction) => self.executors.obey(now, instruction, &mut self.progress),
                    Effect::Exit(result) => return Some(result),
                    effect => {
                        swept |= matches!(effect, Effect::Sweep);
                        self.surroundings.carry_out(effect);
                    }
                }
            }
            if swept {
                self.session.handle(clock::now(), Event::Swept, &mut self.effects);
            } else if is_turn && self.progress.is_empty() {
                return None;
            }
        }
    }
}

/// The next word from the master's side. Safe to cancel.
async fn listen(connection: &mut Option<Duplex>, dialler: &mut Dialler, session: &mut Session<impl Spool>) -> Event {
    match connection {
        Some(connection) => Event::Heard(connection.receive().await),
        None => Event::Dialled(dialler.outcome().await.map(|(dialled, certificate)| {
            session.locate(dialled.writer.local_address());
            *connection = Some(Duplex::new(dialled));
            certificate
        })),
    }
}
