//! Where a pool's machines come from: commands that fail, hang or come late, and that go on when the master dies.

use std::collections::{BTreeMap, BTreeSet};

use allot_common::{
    ids::NodeId,
    pools::{PoolConfig, node_name},
    spec::Cpus,
    units::{Size, Span},
};
use allot_core::{
    effects::Message,
    pool_record::Stage,
    pools::{Action, Errand, PoolsMessage},
};

use crate::{
    agenda::{Event, RingEvent},
    cluster,
    dice::Dice,
    worker::Worker,
    workload::plain_job,
    world::{Surroundings, World},
};

pub(crate) const POOL: &str = "burst";

#[derive(Default)]
pub(crate) struct Cloud {
    /// Those that exist.
    machines: BTreeSet<String>,
    ever_started: BTreeSet<String>,
    /// Those that come long after their `start` has failed, whatever `stop` has said. No master can keep them within `max`.
    strays: BTreeSet<String>,
    /// Those that the master has stored as up.
    seen: BTreeSet<String>,
    /// Those that an admin has resumed, which may so get tasks while their `stop` is on its way.
    pub(crate) resumed: BTreeSet<String>,
    /// The slots of their workers.
    slots: BTreeMap<usize, String>,
    pub(crate) is_sound: bool,
}

pub(crate) enum Change {
    /// It exists from now on, and its worker starts after this long, if ever.
    Make(Option<u64>),
    Boot,
    Remove,
}

pub(crate) fn config(dice: &mut Dice) -> PoolConfig {
    let (offer, command) = (cluster::offer(dice), || vec!["command".into()]);
    PoolConfig {
        cpus: offer.cpus,
        mem: Some(Size { bytes: offer.mem }),
        gpus: offer.gpus,
        labels: offer.labels,
        min: dice.pick(&[0, 0, 1]),
        max: Some(dice.pick(&[1, 2, 3])),
        idle: Span::seconds(dice.pick(&[0, 1, 4])),
        start: command(),
        stop: command(),
        list: if dice.percent(50) { command() } else { Vec::new() },
        command_timeout: Span::seconds(3),
        join_timeout: Span::seconds(4),
        ..PoolConfig::default()
    }
}

impl Cloud {
    pub(crate) fn owns(&self, slot: usize) -> bool {
        self.slots.contains_key(&slot)
    }

    pub(crate) fn has_removed(&self, slot: usize) -> bool {
        self.slots.get(&slot).is_some_and(|name| !self.machines.contains(name))
    }

    pub(crate) fn on_stored(&mut self, machines: &[(u32, Stage)]) {
        self.seen.extend(
            machines.iter().filter(|(_, stage)| *stage == Stage::Up).map(|(number, _)| node_name(POOL, *number)),
        );
    }
}

impl Surroundings {
    pub(crate) fn run_errand(&mut self, errand: Box<Errand>) {
        let (limit_ms, trouble) = (errand.config.command_timeout.ms, if self.cloud.is_sound { 0 } else { 1 });
        let (hangs, fails) = (self.dice.percent(10 * trouble), self.dice.percent(12 * trouble));
        let takes_ms = if hangs { limit_ms } else { 1 + self.dice.lag(limit_ms - 1) };
        let (succeeds, acts_ms) = (!hangs && !fails, self.dice.roll(0..=takes_ms - 1));
        let acts = succeeds || self.dice.percent(50);
        let mut printed = Vec::new();
        match errand.action {
            Action::Start(number) => {
                let name = node_name(POOL, number);
                assert!(self.cloud.ever_started.insert(name.clone()), "{name} was started twice");
                let (is_late, never_joins) = (self.dice.percent(15 * trouble), self.dice.percent(5 * trouble));
                let boot_ms = (!never_joins).then(|| self.dice.roll(0..=1000) + if is_late { 5000 } else { 0 });
                let kinds =
                    [("starts that hung", hangs), ("starts that failed", fails), ("starts that came late", is_late)];
                kinds.into_iter().for_each(|(what, is_so)| self.audit.count_many(what, is_so.into()));
                if acts {
                    self.agenda.after(acts_ms, Event::Cloud(name, Change::Make(boot_ms)));
                } else if self.dice.percent(40) {
                    self.audit.count("machines that came after their stop");
                    self.cloud.strays.insert(name.clone());
                    self.agenda.after(limit_ms + self.dice.roll(0..=5000), Event::Cloud(name, Change::Make(Some(100))));
                }
            }
            Action::Stop(number) if acts => {
                let name = node_name(POOL, number);
                self.check_drained(&name);
                // Only a pool that has a `list` can afford a `stop` that returns early.
                let lingers = succeeds && !errand.config.list.is_empty() && self.dice.percent(50);
                self.agenda.after(acts_ms + if lingers { 3000 } else { 0 }, Event::Cloud(name, Change::Remove));
            }
            Action::Stop(_) => self.audit.count("stops that failed"),
            Action::List => printed.extend(self.cloud.machines.iter().cloned()),
        }
        let result = if succeeds { Ok(printed) } else { Err("failed".into()) };
        let done = Message::Pools(PoolsMessage::Done(errand, result));
        self.agenda.after(takes_ms, Event::Ring(RingEvent::Timer(Box::new(done))));
    }

    fn check_drained(&mut self, name: &str) {
        let stored = self.store.stored();
        let Cloud { seen, machines, strays, resumed, .. } = &self.cloud;
        let is_known =
            seen.contains(name) && machines.contains(name) && !strays.contains(name) && !resumed.contains(name);
        let Some(at) = stored.nodes.iter().position(|node| is_known && node.name == name && node.drained) else {
            return;
        };
        let mut held = stored.jobs.iter().flat_map(|job| &job.open).flat_map(|attempt| attempt.parts());
        assert!(held.all(|(node, _)| node != NodeId(at as u32)), "{name} was stopped with tasks on it");
        self.audit.count("drained machines stopped");
    }
}

impl World {
    pub(crate) fn change_cloud(&mut self, name: String, change: Change) {
        let (cloud, config) = (&mut self.around.cloud, &self.config.pools[POOL]);
        let slot = cloud.slots.iter().find(|(_, own)| **own == name).map(|(slot, _)| *slot);
        match change {
            Change::Make(boot_ms) => {
                cloud.machines.insert(name.clone());
                let count = cloud.machines.difference(&cloud.strays).count();
                assert!(count <= config.most() as usize, "the pool has passed its max: {:?}", cloud.machines);
                self.around.audit.count_many("pools at their max", (count == config.most() as usize).into());
                boot_ms
                    .into_iter()
                    .for_each(|ms| self.around.agenda.after(ms, Event::Cloud(name.clone(), Change::Boot)));
            }
            Change::Boot if cloud.machines.contains(&name) => {
                let slot = self.workers.len();
                cloud.slots.insert(slot, name.clone());
                self.workers.push(Worker::new(slot, name, config.offer(POOL), &mut self.around.dice));
                self.workers[slot].fails_everything &= !self.healing;
                self.workers[slot].start(None, &mut self.around);
            }
            Change::Boot => {}
            Change::Remove => {
                cloud.machines.remove(&name);
                slot.into_iter().for_each(|slot| self.workers[slot].crash(false, &mut self.around));
            }
        }
    }

    /// Work that only the pool can run ends, and then the pool has only its `min`, of which the master knows.
    pub(crate) fn check_that_the_pool_grows_and_shrinks(&mut self) {
        let config = self.config.pools[POOL].clone();
        let mut spec = plain_job(2, Some(config.most()), Cpus::All, 0).to_spec();
        spec.groups[0].needs.required.push(format!("pool={POOL}").parse().expect("it is a selector"));
        self.run_to_its_end(allot_common::plan::Plan::new(spec).expect("it is valid"));
        self.wait_until("the pool has shrunk", |world| {
            let stored = &world.around.store.stored().pools[POOL].machines;
            let names = BTreeSet::from_iter(stored.iter().map(|(number, _)| node_name(POOL, *number)));
            // Without a `list`, nothing tells of a stray whose worker was stopped before it had joined.
            let cloud = &world.around.cloud;
            let runs = |name| cloud.slots.iter().any(|(slot, own)| own == name && world.workers[*slot].is_running());
            let is_hidden =
                |name| config.list.is_empty() && cloud.strays.contains(name) && !names.contains(name) && !runs(name);
            names.len() == config.min as usize
                && names.iter().eq(cloud.machines.iter().filter(|&name| !is_hidden(name)))
        });
        self.around.audit.count("gangs that a pool grew for");
    }
}
