//! What the placer knows of pools, and telling their machine how they stand: at most once a second, after a change.

use std::collections::BTreeMap;

use allot_common::{pools::parse_node_name, spec::Needs};

use super::{books::Books, demand::Demand, shapes::suits, supply::Supply, wakeups::Wakeups};
use crate::{
    effects::Effects,
    messages::{Message, NodeInfo, PoolsMessage, Prospect, Sighting, Survey},
};

const PAUSE_MS: u64 = 1000;

#[derive(Default)]
pub(super) struct Surveyor {
    serial: u64,
    /// In the order in which they are drawn on.
    supplies: Vec<Supply>,
    due_ms: Option<u64>,
}

impl Surveyor {
    /// Takes in what the pools could do. The next pass answers it.
    pub(super) fn hear(&mut self, now_ms: u64, serial: u64, prospects: Vec<Prospect>) {
        self.supplies = prospects.into_iter().map(Supply::new).collect();
        self.supplies.sort_by_key(|supply| (supply.pool.is_resting, supply.pool.config.gpus));
        (self.serial, self.due_ms) = (serial, Some(now_ms));
    }

    pub(super) fn after_pass(&mut self, now_ms: u64, books: &Books, wakeups: &mut Wakeups, effects: &mut Effects) {
        if self.supplies.is_empty() && self.due_ms.is_none() {
            return;
        }
        let due_ms = *self.due_ms.get_or_insert(now_ms + PAUSE_MS);
        if now_ms < due_ms {
            return wakeups.wake_at(due_ms, effects);
        }
        self.due_ms = None;
        effects.send(Message::Pools(PoolsMessage::Survey(self.serial, self.survey(now_ms, books))));
    }

    fn survey(&self, now_ms: u64, books: &Books) -> BTreeMap<String, Survey> {
        let (mut surveys, mut members) =
            (Vec::from_iter(self.supplies.iter().map(|_| Survey::default())), BTreeMap::new());
        for (node, host) in books.fleet.iter().filter(|(_, host)| host.info.listed) {
            let Some((pool, number)) = parse_node_name(&host.info.name) else { continue };
            let Some(at) = self.supplies.iter().position(|supply| supply.pool.name == pool) else { continue };
            members.insert(node, (at, number));
            let sighting = Sighting {
                state: host.info.state,
                drained: host.info.drained,
                is_busy: !host.bookings.is_empty() || books.successions.has_any_on(node),
                bookings: host.ever_booked,
                shortfall: shortfall(&self.supplies[at], &host.info),
            };
            surveys[at].nodes.insert(number, sighting);
        }
        Demand::new(now_ms, books, &self.supplies, &members, &surveys).weigh(&mut surveys);
        self.supplies.iter().map(|supply| supply.pool.name.clone()).zip(surveys).collect()
    }

    /// The pools that could run a task, if they can make up its gang together with the other nodes.
    pub(super) fn able(&self, books: &Books, needs: &Needs) -> Vec<&Prospect> {
        let mut able = Vec::from_iter(self.supplies.iter().filter(|it| it.pool.config.most() > 0 && it.suits(needs)));
        if needs.nodes.is_none() && able.iter().any(|it| it.spares_gpus()) {
            able.retain(|it| !it.has_gpus());
        }
        let is_enough = |one: &&Supply| {
            let is_alike = |info: &NodeInfo| {
                needs.same.as_ref().is_none_or(|key| info.labels.get(key) == one.info.labels.get(key))
            };
            let others =
                books.fleet.iter().map(|(_, host)| &host.info).filter(|info| parse_node_name(&info.name).is_none());
            let of_pools: u32 = able.iter().filter(|it| is_alike(&it.info)).map(|it| it.pool.config.most()).sum();
            of_pools >= needs.node_count()
                || of_pools + others.filter(|info| suits(needs, info) && is_alike(info)).count() as u32
                    >= needs.node_count()
        };
        able.iter().copied().filter(is_enough).map(|supply| &supply.pool).collect()
    }
}

/// How a node falls short of its pool's config. The work that it was started for might never run there.
fn shortfall(supply: &Supply, info: &NodeInfo) -> Option<&'static str> {
    let (config, has) = (&supply.pool.config, |(key, value): (&String, &String)| info.labels.get(key) == Some(value));
    let lacks_runtime = config.runtimes.iter().any(|runtime| !info.capabilities.has(runtime.capability()));
    let lacks = [
        (!info.capacity.covers(&supply.info.capacity), "less room than the config says"),
        (!config.labels.iter().all(has), "other labels than the config says"),
        (lacks_runtime, "fewer container runtimes than the config says"),
        (info.closes_ms.is_some() && config.lifetime.is_none(), "a --max-lifetime, and the config has no `lifetime`"),
    ];
    lacks.into_iter().find(|(is_so, _)| *is_so).map(|(_, words)| words)
}
