//! The node where a task least reduces the GPU room that the recent mix of requests could use.
//!
//! The idea is from Weng et al., "Beware of Fragmentation", USENIX ATC 2023. Here a node's room is worth, to one
//! kind of request, the GPUs that it would book if it were filled with such requests alone.

use std::cmp::Reverse;

use allot_common::{
    ids::NodeId,
    spec::{Cpus, Needs},
    units::Milli,
};

use super::{
    contract::{Policy, Question},
    pack::Pack,
};
use crate::{placer::host::Host, room::Room};

/// So many kinds of request are remembered, and the most frequent of them weighed.
const KINDS_KEPT: usize = 128;
const KINDS_WEIGHED: usize = 32;
/// After this many GPU tasks, all before them count half as much.
const HALF_LIFE: u32 = 2048;
/// What one request adds to its kind's weight, which leaves room for halving.
const WEIGHT: u64 = 16;
/// One choice looks at so many candidates at most, and weighs so many of them that differ in their room.
const NODES_LOOKED_AT: usize = 2048;
const NODES_WEIGHED: usize = 96;

/// What a task that needs GPUs asks for.
#[derive(Clone, Copy, PartialEq)]
struct Kind {
    cpus: Cpus,
    mem: u64,
    gpus: Milli,
}

#[derive(Default)]
pub(super) struct LeastFragmentation {
    /// With their weights, the greatest first.
    mix: Vec<(Kind, u64)>,
    requests: u32,
    choices: u32,
}

impl LeastFragmentation {
    fn learn(&mut self, needs: &Needs) {
        let kind = Kind { cpus: needs.cpus, mem: needs.mem, gpus: needs.gpus };
        if let Some((_, weight)) = self.mix.iter_mut().find(|(known, _)| *known == kind) {
            *weight += WEIGHT;
        } else {
            self.mix.truncate(KINDS_KEPT - 1);
            self.mix.push((kind, WEIGHT));
        }
        self.mix.sort_by_key(|(_, weight)| Reverse(*weight));
        self.requests = (self.requests + 1) % HALF_LIFE;
        if self.requests == 0 {
            self.mix.iter_mut().for_each(|(_, weight)| *weight /= 2);
            self.mix.retain(|(_, weight)| *weight > 0);
        }
    }

    /// What some room on a node is worth to the mix.
    fn worth(&self, room: &Room, capacity: &Room) -> u64 {
        let whole = room.gpus.iter().filter(|share| u64::from(**share) == Milli::ONE.0).count() as u64;
        let booked = |Kind { cpus, mem, gpus }: Kind| {
            let by_gpus = match gpus < Milli::ONE {
                true => room.gpus.iter().map(|share| u64::from(share / gpus.0 as u16)).sum(),
                false => Milli::whole(whole).0 / gpus.0,
            };
            let tasks = by_gpus.min(room.cpus / capacity.cores_of(cpus, gpus));
            gpus.0 * room.mem.checked_div(mem).map_or(tasks, |by_mem| tasks.min(by_mem))
        };
        self.mix.iter().take(KINDS_WEIGHED).map(|(kind, weight)| weight * booked(*kind)).sum()
    }

    fn loss(&self, needs: &Needs, host: &Host) -> u64 {
        let (free, capacity) = (&host.free, &host.info.capacity);
        match free.grant(needs, capacity) {
            None => u64::MAX,
            Some(_) if free.gpu_total() == 0 => 0,
            Some(grant) => self.worth(free, capacity).saturating_sub(self.worth(&free.minus(&grant), capacity)),
        }
    }
}

impl Policy for LeastFragmentation {
    /// Equal losses are settled as by [`Pack`].
    fn score(&self, host: &Host) -> u64 {
        Pack.score(host)
    }

    fn pick(&mut self, &Question { needs, candidates, ranking, hosts }: &Question) -> Option<NodeId> {
        if needs.gpus.0 > 0 {
            self.learn(needs);
        }
        let fullest = ranking.first(candidates)?;
        let loss = |node| hosts.get(node).map_or(u64::MAX, |host| self.loss(needs, host));
        if self.mix.is_empty() || loss(fullest) == 0 {
            return Some(fullest);
        }
        // Steps of the golden ratio make successive choices look at different nodes.
        let turn = self.choices.wrapping_mul(0x9e37_79b9);
        let looked_at = candidates.iter_from(turn).take(NODES_LOOKED_AT);
        let mut distinct = Vec::from_iter(looked_at.filter_map(|node| {
            let host = hosts.get(node)?;
            Some(((self.score(host), host.free.largest_gpu_fit(), host.free.mem), node))
        }));
        distinct.sort_unstable();
        distinct.dedup_by_key(|(room, _)| *room);
        let step = distinct.len().div_ceil(NODES_WEIGHED).max(1);
        let weighed = distinct.iter().skip((turn >> 16) as usize % step).step_by(step).map(|(_, node)| *node);
        let best = [fullest].into_iter().chain(weighed).min_by_key(|node| loss(*node));
        self.choices = self.choices.wrapping_add(1);
        best
    }

    fn cost(&self) -> u32 {
        if self.mix.is_empty() { 1 } else { 128 }
    }
}
