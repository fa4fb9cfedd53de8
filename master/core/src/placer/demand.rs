//! How many workers the waiting work would use: it is packed, in its order and within its caps, onto the room that pools
//! have and have coming, and then onto new workers.

use std::collections::{BTreeMap, BTreeSet};

use allot_common::{ids::NodeId, spec::Needs};

use super::{
    books::Books,
    filter::Filter,
    lane::{Lane, is_pinned},
    licences::is_per_node,
    supply::Supply,
};
use crate::{messages::Survey, room::Room};

/// One survey looks at no more lanes than this, and tries no more slots for them. The next one goes further.
const MOST_LANES: usize = 10_000;
const MOST_TRIES: usize = 2_000_000;

/// A node that is there, is coming, or would have to be started.
struct Slot<'a> {
    node: Option<NodeId>,
    /// Its supply, unless it is no pool's; and its number there, unless it is new.
    supply: Option<usize>,
    number: Option<u32>,
    capacity: &'a Room,
    free: Room,
    is_used: bool,
    /// The per-node licences that it would take.
    licences: Vec<&'a str>,
}

pub(super) struct Demand<'a> {
    now_ms: u64,
    books: &'a Books,
    supplies: &'a [Supply],
    /// The open nodes that are no pool's come first. Only gangs count on those.
    slots: Vec<Slot<'a>>,
    outsiders: usize,
    headroom: Vec<u32>,
    /// How many of each licence the work so far would take.
    licences: BTreeMap<&'a str, u32>,
    tries: usize,
}

impl<'a> Demand<'a> {
    /// `members` gives the supply and the number of each node of a pool, which `surveys` have too.
    pub(super) fn new(
        now_ms: u64,
        books: &'a Books,
        supplies: &'a [Supply],
        members: &BTreeMap<NodeId, (usize, u32)>,
        surveys: &[Survey],
    ) -> Self {
        let mut slots = Vec::new();
        for (node, host) in books.fleet.iter().filter(|(_, host)| host.info.is_open() && host.free.cpus > 0) {
            let (supply, number) = members.get(&node).copied().unzip();
            slots.push(Slot {
                node: Some(node),
                supply,
                number,
                free: host.free.clone(),
                ..Slot::empty(&host.info.capacity)
            });
        }
        slots.sort_by_key(|slot| (slot.supply, slot.number));
        for (at, supply) in supplies.iter().enumerate() {
            let absent = supply.pool.coming.iter().filter(|number| !surveys[at].nodes.contains_key(number));
            slots.extend(absent.map(|it| Slot {
                supply: Some(at),
                number: Some(*it),
                ..Slot::empty(&supply.info.capacity)
            }));
        }
        let (outsiders, headroom) =
            (slots.partition_point(|slot| slot.supply.is_none()), supplies.iter().map(|it| it.pool.headroom).collect());
        Self { now_ms, books, supplies, slots, outsiders, headroom, licences: BTreeMap::new(), tries: 0 }
    }

    /// Notes what each supply is wanted for.
    pub(super) fn weigh(mut self, surveys: &mut [Survey]) {
        let (books, mut lanes_left) = (self.books, MOST_LANES);
        for turn in books.shares.turns_after(None) {
            let most = books.settings.account(turn.account).config.max_parallel;
            let mut allowed = most.map_or(u32::MAX, |most| most.saturating_sub(books.shares.of(turn.account).booked));
            let queue = books.backlog.queue(turn.account);
            for (key, shape) in queue.heads_after(None) {
                let able = self.able(&books.backlog.shapes()[shape].needs, books.backlog.shapes()[shape].borrows());
                for lane in queue.lanes_under((key, shape)).take_while(|_| !able.is_empty()).take(lanes_left) {
                    if allowed == 0 || self.tries > MOST_TRIES {
                        break;
                    }
                    lanes_left -= 1;
                    allowed -= self.place(books.backlog.lane(lane), &able, allowed);
                }
            }
        }
        for slot in self.slots.iter().filter(|slot| slot.is_used) {
            match (slot.supply, slot.number) {
                (Some(at), Some(number)) => surveys[at].needed.push(number),
                (Some(at), None) => surveys[at].wanted += 1,
                (None, _) => {}
            }
        }
    }

    /// The supplies to draw on. GPU machines are not started for work that other machines could do.
    fn able(&self, needs: &Needs, has_other_nodes: bool) -> Vec<usize> {
        let suits = |at: &usize| self.supplies[*at].pool.config.most() > 0 && self.supplies[*at].suits(needs);
        let mut able = Vec::from_iter((0..self.supplies.len()).filter(suits));
        if needs.nodes.is_none() && (has_other_nodes || able.iter().any(|at| self.supplies[*at].spares_gpus())) {
            able.retain(|at| !self.supplies[*at].has_gpus());
        }
        able
    }

    /// Finds room for up to so many of a lane's tasks, and says for how many.
    fn place(&mut self, lane: &'a Lane, able: &[usize], allowed: u32) -> u32 {
        let (spec, config) = (&lane.group.spec, &self.books.settings.config);
        if is_pinned(&self.books.settings, &lane.group) {
            return 0;
        }
        let per_task = || spec.needs.limits.iter().filter(|name| !is_per_node(config, name));
        let own_cap = spec.max_parallel.map(|most| most.saturating_sub(lane.booked.len() as u32));
        let tasks =
            per_task().map(|name| self.licences_left(name)).chain(own_cap).fold(lane.waiting.min(allowed), u32::min);
        let placed = match spec.needs.nodes {
            Some(_) => self.place_gangs(lane, able, tasks),
            None => self.place_tasks(lane, able, tasks),
        };
        per_task().for_each(|name| *self.licences.entry(name).or_default() += placed);
        placed
    }

    fn place_tasks(&mut self, lane: &'a Lane, able: &[usize], tasks: u32) -> u32 {
        let spec = &lane.group.spec;
        let candidates =
            Filter { now_ms: self.now_ms, books: self.books }.candidates(lane, &mut None).unwrap_or_default();
        let (mut left, mut at) = (tasks, self.outsiders);
        while left > 0 && (at < self.slots.len() || self.nodes_licensed(&spec.needs) > 0 && self.open(able)) {
            let slot = &self.slots[at];
            if slot.node.map_or(slot.supply.is_some_and(|it| able.contains(&it)), |node| candidates.contains(node)) {
                left -= self.book(at, &spec.needs, left.min(room_under_cap(lane, slot.node)));
            }
            (at, self.tries) = (at + 1, self.tries + 1);
        }
        tasks - left
    }

    fn place_gangs(&mut self, lane: &'a Lane, able: &[usize], tasks: u32) -> u32 {
        let (needs, supplies) = (&lane.group.spec.needs, self.supplies);
        let value = |at: &usize| needs.same.as_ref().and_then(|key| supplies[*at].info.labels.get(key));
        let (mut placed, mut taken) = (0, BTreeMap::new());
        for first in able.iter().enumerate().filter(|(nth, at)| able[..*nth].iter().all(|it| value(it) != value(at))) {
            let alike = Vec::from_iter(able.iter().copied().filter(|at| value(at) == value(first.1)));
            while placed < tasks && self.tries <= MOST_TRIES && self.place_gang(lane, &alike, placed == 0, &mut taken) {
                placed += 1;
            }
        }
        placed
    }

    /// Finds a gang's nodes among those that are like these supplies'. `taken` counts its lane's members on each slot.
    /// A lane's first gang may also count on busy nodes, if the pools are too small for it.
    fn place_gang(
        &mut self,
        lane: &'a Lane,
        alike: &[usize],
        is_first: bool,
        taken: &mut BTreeMap<usize, u32>,
    ) -> bool {
        let (needs, fleet, shape) =
            (&lane.group.spec.needs, &self.books.fleet, &self.books.backlog.shapes()[lane.shape]);
        let (size, model) = (needs.node_count() as usize, &self.supplies[alike[0]].info.labels);
        let lasts = |closes_ms| needs.time_limit_ms.is_none_or(|limit_ms| closes_ms >= self.now_ms + limit_ms);
        let could = BTreeSet::from_iter(shape.could.iter_and(&fleet.kinds().open).filter(|node| {
            let info = &fleet[*node].info;
            info.closes_ms.is_none_or(lasts)
                && needs.same.as_ref().is_none_or(|key| info.labels.get(key) == model.get(key))
        }));
        let has_room = |(at, slot): &(usize, &Slot)| {
            slot.node.map_or(slot.supply.is_some_and(|it| alike.contains(&it)), |node| could.contains(&node))
                && slot.free.fits(needs, slot.capacity)
                && room_under_cap(lane, slot.node) > taken.get(at).copied().unwrap_or(0)
        };
        let mut chosen = Vec::from_iter(self.slots.iter().enumerate().filter(has_room).map(|(at, _)| at).take(size));
        self.tries += self.slots.len() + could.len();

        let (short, headroom) = (size - chosen.len(), alike.iter().map(|at| self.headroom[*at] as usize).sum());
        let busy = could.len() - chosen.iter().filter(|at| self.slots[**at].node.is_some()).count();
        let new = if short > headroom && is_first { short.saturating_sub(busy) } else { short };
        if new > headroom || (self.nodes_licensed(needs) as usize) < size {
            return false;
        }
        for _ in 0..new {
            chosen.push(self.slots.len());
            self.open(alike);
        }
        for at in chosen {
            *taken.entry(at).or_default() += self.book(at, needs, 1);
        }
        true
    }

    /// Adds a new worker from the first of these supplies that may have another. Says whether one may.
    fn open(&mut self, able: &[usize]) -> bool {
        let Some(at) = able.iter().copied().find(|at| self.headroom[*at] > 0) else { return false };
        self.headroom[at] -= 1;
        self.slots.push(Slot { supply: Some(at), ..Slot::empty(&self.supplies[at].info.capacity) });
        true
    }

    /// Puts up to so many tasks on a slot, and says how many.
    fn book(&mut self, at: usize, needs: &'a Needs, most: u32) -> u32 {
        let per_node =
            needs.limits.iter().map(String::as_str).filter(|name| is_per_node(&self.books.settings.config, name));
        let lacked = Vec::from_iter(per_node.filter(|name| !self.slots[at].licences.contains(name)));
        if lacked.iter().any(|name| self.licences_left(name) == 0) {
            return 0;
        }
        let (slot, mut count) = (&mut self.slots[at], 0);
        while let Some(grant) = (count < most).then(|| slot.free.grant(needs, slot.capacity)).flatten() {
            slot.free.subtract(&grant);
            count += 1;
        }
        self.tries += count as usize;
        if count > 0 {
            slot.is_used = true;
            lacked.iter().for_each(|name| *self.licences.entry(name).or_default() += 1);
            slot.licences.extend(lacked);
        }
        count
    }

    fn licences_left(&self, name: &str) -> u32 {
        let (taken, most) = self.books.licences.standing(&self.books.settings.config, name);
        most.saturating_sub(taken + self.licences.get(name).unwrap_or(&0))
    }

    /// How many more nodes could have a task's per-node licences.
    fn nodes_licensed(&self, needs: &Needs) -> u32 {
        let per_node = needs.limits.iter().filter(|name| is_per_node(&self.books.settings.config, name));
        per_node.map(|name| self.licences_left(name)).min().unwrap_or(u32::MAX)
    }
}

impl<'a> Slot<'a> {
    fn empty(capacity: &'a Room) -> Self {
        let (free, licences) = (capacity.clone(), Vec::new());
        Self { node: None, supply: None, number: None, capacity, free, is_used: false, licences }
    }
}

/// How many more of a lane's tasks `max_per_node` allows on a node, or on a new one.
fn room_under_cap(lane: &Lane, node: Option<NodeId>) -> u32 {
    let running = lane.extras().zip(node).map_or(0, |(extras, node)| extras.per_node.on(node));
    lane.group.spec.max_per_node.map_or(u32::MAX, |most| most.saturating_sub(running))
}
