//! The Pools machine: it starts workers for waiting work, and stops idle ones.
//!
//! It tells the placer what each pool could do, and acts only on the survey that answers the latest of those. So
//! nothing is counted twice, however late a message is.

mod machine;
mod pool;

use std::{collections::BTreeMap, mem, sync::Arc};

use allot_common::wire::client::NodeAction;

use self::pool::Pool;
pub use crate::messages::{Action, Errand, PoolsMessage, Prospect, Survey};
use crate::{
    effects::{Alarm, Effects, Machine},
    messages::{Answer, Command, Message, PlacerMessage, RootMessage, Ticket},
    pool_record::PoolRecord,
    settings::Settings,
};

/// After a restart, workers get this long to come back before their absence makes a pool grow.
const REJOIN_MS: u64 = 5000;

/// All pools.
pub struct Pools {
    pools: BTreeMap<String, Pool>,
    /// That of the prospects which the placer was told last.
    serial: u64,
    awaits_survey: bool,
    /// Something has changed since then.
    is_stale: bool,
    grows_from_ms: u64,
    requests: u64,
    alarm: Alarm,
}

impl Machine for Pools {
    type Message = PoolsMessage;

    fn handle(&mut self, now_ms: u64, message: PoolsMessage, effects: &mut Effects) {
        match message {
            PoolsMessage::Survey(serial, surveys) if serial == self.serial => self.on_surveys(now_ms, surveys, effects),
            PoolsMessage::Survey(..) => {}
            PoolsMessage::Done(errand, result) => {
                self.pools
                    .get_mut(&errand.pool)
                    .into_iter()
                    .for_each(|it| it.on_done(now_ms, errand.action, &result, effects));
                self.is_stale = true;
            }
            PoolsMessage::List(ticket) => {
                let shown = self.pools.values().filter(|pool| pool.is_in_use());
                effects.tell(ticket, Answer::Pools(shown.map(|pool| pool.view(now_ms)).collect()))
            }
            PoolsMessage::Configure(settings) => self.configure(now_ms, &settings),
            PoolsMessage::Tick => self.is_stale |= self.alarm.rang(now_ms),
        }
        if !self.awaits_survey && mem::take(&mut self.is_stale) && !self.pools.is_empty() {
            (self.serial, self.awaits_survey) = (self.serial + 1, true);
            let prospects = self.pools.values().filter(|pool| pool.is_in_use()).map(|pool| pool.prospect(now_ms));
            effects.send(Message::Placer(PlacerMessage::Prospects(self.serial, prospects.collect())));
        }
    }
}

impl Pools {
    /// Takes up what the store holds. `awaits_workers` says that some were connected before the restart.
    pub(crate) fn restore(
        now_ms: u64,
        settings: &Settings,
        stored: BTreeMap<String, PoolRecord>,
        awaits_workers: bool,
    ) -> Self {
        let restore = |(name, record): (String, _)| {
            let config = settings.config.pools.get(&name);
            (name.clone(), Pool::restore(now_ms, name, config, record))
        };
        Self {
            pools: stored.into_iter().map(restore).collect(),
            serial: 0,
            awaits_survey: false,
            is_stale: false,
            grows_from_ms: if awaits_workers { now_ms + REJOIN_MS } else { 0 },
            requests: 0,
            alarm: Alarm::default(),
        }
    }

    fn configure(&mut self, now_ms: u64, settings: &Arc<Settings>) {
        for name in settings.config.pools.keys() {
            self.pools
                .entry(name.clone())
                .or_insert_with(|| Pool::restore(now_ms, name.clone(), None, PoolRecord::default()));
        }
        self.pools.iter_mut().for_each(|(name, pool)| pool.configure(settings.config.pools.get(name)));
        self.is_stale = true;
    }

    fn on_surveys(&mut self, now_ms: u64, mut surveys: BTreeMap<String, Survey>, effects: &mut Effects) {
        self.awaits_survey = false;
        let (may_grow, mut orders) = (now_ms >= self.grows_from_ms, Vec::<(String, NodeAction)>::new());
        for (name, pool) in &mut self.pools {
            self.is_stale |=
                surveys.remove(name).is_some_and(|it| pool.review(now_ms, &it, may_grow, &mut orders, effects));
        }
        for (node, action) in orders {
            self.requests += 1;
            effects.send(Message::Root(RootMessage::Request(
                Ticket::unanswered(self.requests),
                Command::Node(node, action),
            )));
        }
        let dues = self.pools.values().flat_map(Pool::dues).chain([self.grows_from_ms]);
        if let Some(at_ms) = dues.filter(|at_ms| (now_ms + 1..now_ms + (1 << 36)).contains(at_ms)).min() {
            self.alarm.set(at_ms, Message::Pools(PoolsMessage::Tick), effects);
        }
    }
}
