//! A machine with a worker on it: it drives the real session, with a clock of its own and made-up processes.

mod processes;

use std::{collections::VecDeque, mem, sync::Arc, time::Duration};

use allot_common::{
    failure::{Failure, FailureKind},
    offer::Offer,
    wire::worker::{FromWorker, Load, Report, ToWorker},
};
use allot_core::{effects::LinkId, record::NodeRecord};
use allot_worker_core::{
    Profile, Session,
    effects::{Effect, Event, Fatal, StopCause},
    executor::Instruction,
    spool::MemorySpool,
    time::Uptime,
};

use self::processes::Processes;
use crate::{agenda, dice::Dice, world::Surroundings};

/// A machine with a worker's folder on it. Times in milliseconds are true ones.
pub(crate) struct Worker {
    slot: usize,
    pub(crate) name: String,
    identity: u64,
    /// What its next process offers.
    pub(crate) offer: Offer,
    clock: Clock,
    pub(crate) cut_off_until_ms: u64,
    pub(crate) fails_everything: bool,
    life: Option<Life>,
    /// What the last process left.
    spool: MemorySpool,
    wakes_ms: Option<u64>,
}

/// One worker process.
struct Life {
    session: Session<MemorySpool>,
    profile: Profile,
    processes: Processes,
    link: Option<LinkId>,
    /// The reports that the connection has carried without an acknowledgement.
    unacknowledged: VecDeque<Vec<Report>>,
    /// When the dial that is under way ends.
    dialled_ms: Option<u64>,
    told_to_stop: bool,
}

/// How far a clock is ahead, and how many true milliseconds pass in one of its seconds.
#[derive(Clone, Copy)]
struct Clock {
    ahead: Duration,
    second_ms: u64,
}

impl Clock {
    fn reads(self, true_ms: u64) -> Uptime {
        self.ahead + Duration::from_micros(true_ms * 1_000_000 / self.second_ms)
    }

    fn reaches(self, moment: Uptime) -> u64 {
        (moment.saturating_sub(self.ahead).as_nanos().div_ceil(1000) as u64 * self.second_ms).div_ceil(1_000_000)
    }
}

impl Worker {
    pub(crate) fn new(slot: usize, name: String, offer: Offer, dice: &mut Dice) -> Self {
        Self {
            slot,
            name,
            identity: dice.any(),
            offer,
            clock: Clock { ahead: Duration::from_millis(dice.roll(0..=1 << 40)), second_ms: dice.roll(950..=1050) },
            cut_off_until_ms: 0,
            fails_everything: dice.percent(5),
            life: None,
            spool: MemorySpool::default(),
            wakes_ms: None,
        }
    }

    pub(crate) fn is_running(&self) -> bool {
        self.life.is_some()
    }

    /// Whether it runs, offers its present machine, and means to stay.
    pub(crate) fn is_settled(&self) -> bool {
        let stays = |life: &Life| !life.told_to_stop && !life.profile.farewell && life.profile.max_lifetime.is_none();
        self.life.as_ref().is_some_and(|life| stays(life) && life.profile.offer == self.offer)
    }

    /// Whether the master has stored its present process as that node's.
    pub(crate) fn is_known_as(&self, node: &NodeRecord) -> bool {
        self.life.as_ref().is_some_and(|life| life.profile.session == node.session)
    }

    pub(crate) fn start(&mut self, lifetime_ms: Option<u64>, around: &mut Surroundings) {
        if self.life.is_none() {
            around.trace(format_args!("worker {} starts as {}", self.slot, self.name));
            self.begin(Profile { max_lifetime: lifetime_ms.map(Duration::from_millis), ..Profile::default() }, around);
        }
    }

    fn begin(&mut self, profile: Profile, around: &mut Surroundings) {
        let (name, identity, offer) = (self.name.clone(), self.identity, self.offer.clone());
        let profile = Profile { name, identity, offer, session: around.dice.any(), ..profile };
        let session = Session::new(self.clock.reads(around.agenda.now_ms), profile.clone(), mem::take(&mut self.spool));
        self.life = Some(Life {
            session: session.expect("a spool in memory can be read"),
            profile,
            processes: Processes::default(),
            link: None,
            unacknowledged: VecDeque::new(),
            dialled_ms: None,
            told_to_stop: false,
        });
        self.act(Vec::new(), around);
    }

    /// Stops cleanly, as on SIGTERM.
    pub(crate) fn stop(&mut self, around: &mut Surroundings) {
        self.life.iter_mut().for_each(|life| life.told_to_stop = true);
        self.act(vec![Event::Stop(StopCause::Signal)], around);
    }

    /// Dies with all its tasks. If its guardian lives, that delivers the spool and says goodbye.
    pub(crate) fn crash(&mut self, guardian_lives: bool, around: &mut Surroundings) {
        let Some(life) = &mut self.life else { return };
        around.trace(format_args!("worker {} crashes", self.slot));
        around.audit.count("worker crashes");
        life.processes.die(around);
        life.link.iter().for_each(|link| around.sever(*link));
        self.exit(around);
        if around.dice.percent(50) {
            self.spool = MemorySpool::default();
        }
        if guardian_lives {
            self.begin(Profile { farewell: true, ..Profile::default() }, around);
        }
    }

    pub(crate) fn wake(&mut self, around: &mut Surroundings) {
        if self.wakes_ms.take_if(|at_ms| *at_ms <= around.agenda.now_ms).is_some() {
            self.act(Vec::new(), around);
        }
    }

    pub(crate) fn on_frame(&mut self, id: LinkId, frame: Option<ToWorker>, around: &mut Surroundings) {
        let Some(life) = self.life.as_mut().filter(|life| life.link == Some(id)) else { return };
        around.trace(format_args!("worker {} hears {frame:?}", self.slot));
        match &frame {
            Some(ToWorker::Stop(attempt, outcome)) => around.audit.on_stop(*attempt, *outcome),
            Some(ToWorker::Recall) => around.audit.on_recall(&self.name),
            Some(ToWorker::Ack) => {
                let reports = life.unacknowledged.pop_front().expect("an acknowledgement answers a frame");
                reports.iter().for_each(|report| around.audit.on_acknowledged(&self.name, report));
            }
            _ => {}
        }
        self.act(vec![Event::Heard(frame.ok_or_else(unreachable))], around);
    }

    /// Gives the session these events and all that follow at once, and sets the timer.
    fn act(&mut self, mut events: Vec<Event>, around: &mut Surroundings) {
        let (now_ms, mut effects) = (around.agenda.now_ms, Vec::new());
        let now = self.clock.reads(now_ms);
        loop {
            let Some(life) = &mut self.life else { return };
            events.extend(life.processes.take_progress(around).map(Event::Progress));
            if life.dialled_ms.take_if(|at_ms| *at_ms <= now_ms).is_some() {
                life.link =
                    (around.master_listens && now_ms >= self.cut_off_until_ms).then(|| around.connect(self.slot));
                events.push(Event::Dialled(life.link.map(|_| "master".into()).ok_or_else(unreachable)));
            }
            events.drain(..).for_each(|event| life.session.handle(now, event, &mut effects));
            let measure = || Load { cpu_permille: around.dice.roll(0..=1000) as u32, mem: 0 };
            life.session.turn(now, measure, &mut effects);
            if effects.is_empty() {
                let dues = [
                    life.session.next_due().map(|due| self.clock.reaches(due)),
                    life.dialled_ms,
                    life.processes.next_end_ms(),
                ];
                let due_ms = dues.into_iter().flatten().min();
                if let Some(due_ms) = due_ms.filter(|due_ms| self.wakes_ms.is_none_or(|set_ms| *due_ms < set_ms)) {
                    self.wakes_ms = Some(due_ms);
                    around.agenda.at(due_ms, agenda::Event::WakeWorker(self.slot));
                }
                return;
            }
            effects.drain(..).for_each(|effect| events.extend(self.carry_out(effect, around)));
        }
    }

    fn carry_out(&mut self, effect: Effect, around: &mut Surroundings) -> Option<Event> {
        let life = self.life.as_mut()?;
        match effect {
            Effect::Dial => life.dialled_ms = Some(around.agenda.now_ms + around.dice.roll(1..=300)),
            Effect::Send(message) => {
                match &*message {
                    FromWorker::Reports(reports) => life.unacknowledged.push_back(reports.clone()),
                    FromWorker::Goodbye => around.audit.count("worker goodbyes"),
                    _ => {}
                }
                around.send_to_master(
                    life.link.expect("a message needs a connection"),
                    Some(Arc::unwrap_or_clone(message)),
                );
            }
            Effect::HangUp => life.hang_up(around),
            Effect::Execute(Instruction::Start(start)) => {
                around.audit.on_launch(&self.name, &life.profile.offer, &start.task);
                if around.audit.is_successor(start.task.attempt) && around.dice.percent(20) {
                    around.agenda.after(around.dice.lag(20), agenda::Event::Race(self.slot, start.task.attempt.job));
                }
                life.processes.start(&start, self.fails_everything, around);
            }
            Effect::Execute(Instruction::Steer(attempt, control)) => life.processes.steer(attempt, control, around),
            Effect::Sweep => return Some(Event::Swept),
            Effect::Notice(text) | Effect::Warning(text) => {
                around
                    .audit
                    .count_many("leases that ran out with tasks", text.contains("longer than its lease").into());
                around.trace(format_args!("worker {}: {text}", self.slot));
            }
            Effect::Exit(result) => {
                around.audit.count_many("namesakes refused", matches!(result, Err(Fatal::Refused(_))).into());
                self.exit(around);
            }
            Effect::Execute(Instruction::Exec(..)) | Effect::Deadline(_) | Effect::Released(_) | Effect::Joined => {}
        }
        None
    }

    fn exit(&mut self, around: &mut Surroundings) {
        if let Some(mut life) = self.life.take() {
            around.trace(format_args!("worker {} exits", self.slot));
            life.hang_up(around);
            self.spool = life.session.into_spool();
        }
    }
}

impl Life {
    fn hang_up(&mut self, around: &mut Surroundings) {
        self.unacknowledged.clear();
        self.link.take().into_iter().for_each(|link| around.send_to_master(link, None));
    }
}

fn unreachable() -> Failure {
    Failure::new(FailureKind::Unreachable, "the master is out of reach")
}
