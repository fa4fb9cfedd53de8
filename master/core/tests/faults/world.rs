//! One run: a cluster under load and faults for a while, then healed.

use std::fmt;

use allot_common::{config::Config, offer::Offer};
use allot_core::{effects::LinkId, sim::MemoryStore};

use crate::{
    Tally,
    agenda::{Agenda, Event},
    audit::Audit,
    cloud::Cloud,
    cluster,
    dice::Dice,
    master::Master,
    network::Cable,
    users::Users,
    worker::Worker,
};

/// No instant has this many events, unless machines pass messages round for ever.
const MOST_EVENTS_AT_ONCE: u32 = 100_000;

/// What the master and the workers act on.
pub(crate) struct Surroundings {
    pub(crate) agenda: Agenda,
    pub(crate) dice: Dice,
    pub(crate) lags: Lags,
    pub(crate) links: Vec<Cable>,
    pub(crate) master_listens: bool,
    pub(crate) store: MemoryStore,
    pub(crate) audit: Audit,
    pub(crate) cloud: Cloud,
    traced: bool,
}

/// The longest delays of this run.
pub(crate) struct Lags {
    pub(crate) mailbox_ms: u64,
    pub(crate) commit_ms: u64,
    pub(crate) network_ms: u64,
}

pub(crate) struct World {
    pub(crate) around: Surroundings,
    /// What the next master starts with.
    pub(crate) config: Config,
    /// The machines that the cluster has when healthy. Their workers come first, and any others are namesakes.
    pub(crate) fleet: Vec<Offer>,
    pub(crate) workers: Vec<Worker>,
    pub(crate) master: Option<Master>,
    pub(crate) users: Users,
    /// The mean time between mishaps.
    pub(crate) mishap_gap_ms: u64,
    pub(crate) healing: bool,
}

impl Surroundings {
    pub(crate) fn trace(&self, what: fmt::Arguments) {
        if self.traced {
            println!("{:>7} {what}", self.agenda.now_ms);
        }
    }
}

impl World {
    pub(crate) fn new(seed: u64, traced: bool) -> Self {
        let mut dice = Dice::new(seed);
        let config = cluster::config(&mut dice);
        let fleet: Vec<Offer> = (0..dice.roll(1..=4)).map(|_| cluster::offer(&mut dice)).collect();
        let hire = |(slot, offer): (usize, &Offer)| Worker::new(slot, format!("n{slot}"), offer.clone(), &mut dice);
        let workers = fleet.iter().enumerate().map(hire).collect();
        let lags = Lags {
            mailbox_ms: dice.pick(&[0, 10, 100, 400]),
            commit_ms: dice.pick(&[0, 50, 1000]),
            network_ms: dice.pick(&[0, 50, 1000]),
        };
        let (users, mishap_gap_ms) = (Users::new(&mut dice), dice.pick(&[700, 2000, 2000, 8000]));
        let around = Surroundings {
            agenda: Agenda::new(dice.any()),
            dice,
            lags,
            links: Vec::new(),
            master_listens: false,
            store: MemoryStore::default(),
            audit: Audit::new(&config),
            cloud: Cloud::default(),
            traced,
        };
        around.trace(format_args!("{config:?} {fleet:?}"));
        Self { around, config, fleet, workers, master: None, users, mishap_gap_ms, healing: false }
    }

    /// Panics if a rule is broken.
    pub(crate) fn run(mut self) -> Tally {
        let starts = (0..self.workers.len()).map(Event::StartWorker);
        for event in starts.chain([Event::StartMaster, Event::User, Event::Mishap]) {
            self.around.agenda.after(self.around.dice.roll(0..=500), event);
        }
        let troubled_ms = self.around.dice.roll(10_000..=40_000);
        self.advance(troubled_ms);
        self.heal();
        self.around.audit.tally
    }

    pub(crate) fn advance(&mut self, span_ms: u64) {
        let until_ms = self.around.agenda.now_ms + span_ms;
        let (mut instant_ms, mut events) = (0, 0);
        while let Some(event) = self.around.agenda.next(until_ms) {
            events = if instant_ms == self.around.agenda.now_ms { events + 1 } else { 0 };
            instant_ms = self.around.agenda.now_ms;
            assert!(events < MOST_EVENTS_AT_ONCE, "the machines never come to rest");
            self.step(event);
            self.take_replies();
            if self.master.as_ref().is_some_and(Master::is_calm) {
                let Surroundings { audit, links, .. } = &mut self.around;
                audit.on_calm(|link| links[link.0 as usize - 1].open_at_master);
            }
        }
    }

    fn step(&mut self, event: Event) {
        match event {
            Event::Ring(event) => {
                self.master.as_mut().expect("its events end with a master").step(event, &mut self.around);
                self.maybe_crash_midway();
            }
            Event::StartMaster => self.start_master(),
            Event::AtMaster(link) | Event::AtWorker(link)
                if self.cut_off_until_ms(link) > self.around.agenda.now_ms =>
            {
                let until_ms = self.cut_off_until_ms(link);
                self.around.agenda.at(until_ms, event);
            }
            Event::AtMaster(id) => {
                let link = self.around.link(id);
                if let Some(frame) = link.to_master.pop_front().filter(|_| link.open_at_master) {
                    self.master.as_mut().expect("its links end with a master").on_frame(id, frame, &mut self.around);
                }
            }
            Event::AtWorker(id) => {
                let link = self.around.link(id);
                if let Some(frame) = link.to_worker.pop_front() {
                    self.workers[link.worker].on_frame(id, frame, &mut self.around);
                }
            }
            Event::Cloud(name, change) => self.change_cloud(name, change),
            Event::WakeWorker(slot) => self.workers[slot].wake(&mut self.around),
            Event::StartWorker(_) | Event::User | Event::Mishap | Event::Race(..) if self.healing => {}
            Event::StartWorker(slot) => self.start_worker(slot),
            Event::User => self.act_as_user(),
            Event::Mishap => self.cause_mishap(),
            Event::Race(slot, job) => self.race(slot, job),
        }
    }

    pub(crate) fn start_master(&mut self) {
        if self.master.is_none() {
            self.around.trace(format_args!("the master starts"));
            self.master = Some(Master::start(self.config.clone(), &mut self.around));
            self.around.master_listens = true;
        }
    }

    /// Ends the master, and with it every request that it has not answered.
    pub(crate) fn end_master(&mut self, away_ms: u64) {
        let Some(master) = self.master.take() else { return };
        self.around.trace(format_args!("the master ends"));
        master.end(&mut self.around);
        self.around.master_listens = false;
        self.users.pending.clear();
        self.around.agenda.after(away_ms, Event::StartMaster);
    }

    fn cut_off_until_ms(&mut self, link: LinkId) -> u64 {
        self.workers[self.around.link(link).worker].cut_off_until_ms
    }
}
