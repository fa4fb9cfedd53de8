//! Every machine of one master, in one place.

use std::any::Any;

use allot_common::{
    failure::Failure,
    ids::{JobId, NodeId},
};
use rustc_hash::FxHashMap;

use crate::{
    effects::{Effects, Machine, Spawn, Spawned},
    messages::{AccountMessage, JobMessage, Message, NodeMessage, PoolsMessage},
    placer::Placer,
    record::Stored,
    root::Root,
    settings::Settings,
};

/// One master's machines. The caller keeps the mailboxes and carries out the effects.
pub struct Machines {
    root: Root,
    placer: Option<Box<Placer>>,
    accounts: Vec<Spawned<AccountMessage>>,
    nodes: FxHashMap<NodeId, Spawned<NodeMessage>>,
    jobs: FxHashMap<JobId, Spawned<JobMessage>>,
    pools: Option<Spawned<PoolsMessage>>,
    checked: bool,
}

impl Machines {
    /// Starts a master from what a store holds.
    pub fn recover(
        now_ms: u64,
        settings: Settings,
        seed: u64,
        stored: Stored,
        effects: &mut Effects,
    ) -> Result<Self, Failure> {
        let root = Root::recover(now_ms, settings, seed, stored, effects)?;
        Ok(Self {
            root,
            placer: None,
            accounts: Vec::new(),
            nodes: FxHashMap::default(),
            jobs: FxHashMap::default(),
            pools: None,
            checked: false,
        })
    }

    /// From now on, checks the placer's invariants after each of its steps, and panics if one is broken. This is slow.
    pub fn check_every_step(&mut self) {
        self.checked = true;
    }

    /// Lets a message's machine handle it.
    pub fn deliver(&mut self, now_ms: u64, message: Message, effects: &mut Effects) {
        match message {
            Message::Root(message) => self.root.handle(now_ms, message, effects),
            Message::Account(id, message) => self.accounts[id.0 as usize].handle(now_ms, message, effects),
            Message::Node(id, message) => {
                if let Some(node) = self.nodes.get_mut(&id) {
                    node.handle(now_ms, message, effects);
                }
            }
            Message::Placer(message) => {
                let placer = self.placer.as_mut().expect("recovery spawns the placer");
                placer.handle(now_ms, message, effects);
                if self.checked {
                    placer.check();
                }
            }
            Message::Pools(message) => {
                self.pools.as_mut().expect("recovery spawns it").handle(now_ms, message, effects)
            }
            Message::Job(id, message) => {
                if let Some(job) = self.jobs.get_mut(&id) {
                    job.handle(now_ms, message, effects);
                }
            }
        }
    }

    /// Carries out [`Effect::Spawn`](crate::effects::Effect::Spawn).
    pub fn spawn(&mut self, spawn: Spawn) {
        match spawn {
            Spawn::Job(id, job) => drop(self.jobs.insert(id, job)),
            Spawn::Account(account) => self.accounts.push(account),
            Spawn::Placer(placer) => self.placer = (placer as Box<dyn Any>).downcast().ok(),
            Spawn::Pools(pools) => self.pools = Some(pools),
            Spawn::Node(id, node) => drop(self.nodes.insert(id, node)),
        }
    }

    /// Carries out [`Effect::Retire`](crate::effects::Effect::Retire).
    pub fn retire(&mut self, job: JobId) {
        self.jobs.remove(&job);
    }

    /// Carries out [`Effect::RetireNode`](crate::effects::Effect::RetireNode).
    pub fn retire_node(&mut self, node: NodeId) {
        self.nodes.remove(&node);
    }

    /// How many nodes have a machine.
    pub fn node_count(&self) -> usize {
        self.nodes.len()
    }

    /// How many times a pass has reserved a node.
    pub fn reservations(&self) -> u64 {
        self.placer.as_ref().map_or(0, |placer| placer.reservations_made())
    }

    /// Whether no job is in memory, and nothing is booked.
    pub fn is_idle(&self) -> bool {
        self.jobs.is_empty() && self.placer.as_ref().is_some_and(|placer| placer.is_idle())
    }
}
