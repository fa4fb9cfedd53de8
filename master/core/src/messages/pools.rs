//! What the machine of the pools hears, what it tells the placer, and the commands that it has run.

use std::{collections::BTreeMap, sync::Arc};

use allot_common::{pools::PoolConfig, states::NodeState};

use super::request::Ticket;
use crate::settings::Settings;

/// What the machine of the pools hears.
#[derive(Debug)]
pub enum PoolsMessage {
    /// From the placer: for the prospects with this serial number, what it sees of each pool.
    Survey(u64, BTreeMap<String, Survey>),
    /// A command has ended: with the words that it printed, or with what went wrong.
    Done(Box<Errand>, Result<Vec<String>, String>),
    /// List the pools.
    List(Ticket),
    /// New settings.
    Configure(Arc<Settings>),
    /// Its timer.
    Tick,
}

/// One run of one of a pool's commands. Its driver ends it within the pool's `command_timeout`, even if the master dies.
#[derive(Debug, Clone)]
pub struct Errand {
    /// The pool's name.
    pub pool: String,
    /// Its config.
    pub config: Arc<PoolConfig>,
    /// Which command.
    pub action: Action,
}

/// A pool's commands.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Action {
    /// Start the machine with this number.
    Start(u32),
    /// Stop it.
    Stop(u32),
    /// Name those that exist.
    List,
}

/// What a pool could do for waiting work.
#[derive(Debug)]
pub struct Prospect {
    pub(crate) name: String,
    pub(crate) config: Arc<PoolConfig>,
    /// The numbers of the machines whose workers have yet to join.
    pub(crate) coming: Vec<u32>,
    /// How many more it may have.
    pub(crate) headroom: u32,
    /// A start has failed, and none has succeeded since; or it is full of machines that it cannot stop.
    pub(crate) is_failing: bool,
    /// It starts nothing for now.
    pub(crate) is_resting: bool,
    /// How it is doing, as words that follow its name.
    pub(crate) status: String,
}

/// What the placer sees of one pool.
#[derive(Debug, Default)]
pub struct Survey {
    /// How many further workers the waiting work would use.
    pub(crate) wanted: u32,
    /// The numbers of the machines, here or coming, that it would use too.
    pub(crate) needed: Vec<u32>,
    /// The nodes that bear its names, by number.
    pub(crate) nodes: BTreeMap<u32, Sighting>,
}

/// A pool's node.
#[derive(Debug, Clone)]
pub(crate) struct Sighting {
    pub(crate) state: NodeState,
    pub(crate) drained: bool,
    /// Whether anything is booked or queued there.
    pub(crate) is_busy: bool,
    /// How many bookings it has had.
    pub(crate) bookings: u64,
    /// How it falls short of what the config promises.
    pub(crate) shortfall: Option<&'static str>,
}

impl Sighting {
    pub(crate) fn is_connected(&self) -> bool {
        matches!(self.state, NodeState::Up | NodeState::Draining)
    }
}
