//! Choosing what to stop so that a task fits: borrowers of a GPU node, or tasks at worse quota levels.

use std::cmp::Reverse;

use allot_common::{
    config::Borrowing,
    ids::{AttemptId, NodeId},
    limits::LEVELS,
    spec::{Cpus, Needs},
};

use super::{Placer, booking::Booking, lane::Lane, node_set::Candidates, order::Turn, shapes::Shape};
use crate::{record::Level, room::Room, settings::Settings};

/// Of the nodes that hold enough to stop, one search looks at this many at most, and settles for the best of this
/// many that the account can pay for. The next starts elsewhere. Small clusters are searched whole.
const NODES_LOOKED_AT: usize = 32;
const NODES_COMPARED: usize = 12;

/// On what grounds tasks are stopped.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Grounds {
    /// None are: the task awaits room that earlier victims will leave over.
    Leftover,
    Borrowed,
    Preempted,
}

/// In the order in which they are tried.
const GROUNDS: [Grounds; 3] = [Grounds::Leftover, Grounds::Borrowed, Grounds::Preempted];

/// How many levels, from the best, may have tasks that preempt.
pub(super) fn preempting_levels(settings: &Settings) -> usize {
    let config = &settings.config;
    config.accounts.values().filter(|_| config.preemption).map(|account| account.rate.len()).max().unwrap_or(0)
}

/// A way to make room on one node.
pub(super) struct Clearance {
    pub(super) node: NodeId,
    pub(super) grounds: Grounds,
    pub(super) grant: Room,
    /// Each victim, what it has to give, and its price. One that is being stopped already has no price.
    pub(super) victims: Vec<(AttemptId, Room, Option<i64>)>,
    /// The least is best: the worst level, then the cheapest, the fewest and the youngest.
    merit: (Reverse<Level>, i64, usize, Reverse<u64>),
}

impl Placer {
    /// Whether anything runs that work at this level may stop. This is cheap, and errs towards yes.
    pub(super) fn could_evict_at(&self, level: Level) -> bool {
        let (config, evictions) = (&self.settings.config, &self.evictions);
        config.gpu_borrowing == Borrowing::Evict && evictions.borrowers.total > 0
            || config.preemption && evictions.at_level[level.index() + 1..].iter().any(|tally| tally.total > 0)
    }

    /// Whether the indexes know of a node where stopping tasks could make room for a shape.
    pub(super) fn has_victims(&self, shape: &Shape, level: Level) -> bool {
        GROUNDS.iter().any(|grounds| !self.clearable(shape, level, *grounds).is_empty())
    }

    /// The nodes that are worth a look, whoever owns their tasks and whatever those cost.
    fn clearable(&self, shape: &Shape, level: Level, grounds: Grounds) -> Candidates {
        let (needs, evictions) = (&shape.needs, &self.evictions);
        match grounds {
            Grounds::Leftover => evictions.leftovers.nodes.and(shape.awaitable()),
            Grounds::Borrowed if needs.gpus.0 > 0 && self.settings.config.gpu_borrowing == Borrowing::Evict => {
                let mut nodes = evictions.borrowers.nodes.and(&shape.could);
                nodes.keep(self.fleet.with_free_gpus(needs));
                nodes
            }
            Grounds::Borrowed => Candidates::default(),
            Grounds::Preempted => {
                let mut nodes = self.fleet.reclaimable_for(needs, level, shape.awaitable());
                if needs.cpus == Cpus::All {
                    evictions.at_level[..=level.index()].iter().for_each(|safe| nodes.exclude(&safe.nodes));
                }
                nodes
            }
        }
    }

    /// The best way to make room for a lane's task among some nodes.
    pub(super) fn find_clearance(&self, now_ms: u64, turn: Turn, lane: &Lane, among: &Candidates) -> Option<Clearance> {
        let shape = &self.shapes[lane.shape];
        // Steps of the golden ratio spread the starting points evenly over any number of nodes.
        let first = self.evictions.searches.wrapping_mul(0x9e37_79b9);
        let search = |nodes: &Candidates, grounds| {
            let nodes = nodes.iter_from(first).take(NODES_LOOKED_AT);
            let found = nodes.filter_map(|node| self.clear(now_ms, turn, &shape.needs, node, grounds));
            found.take(NODES_COMPARED).min_by_key(|clearance| clearance.merit)
        };
        GROUNDS.into_iter().find_map(|grounds| {
            let mut nodes = self.clearable(shape, turn.level, grounds);
            nodes.intersect(among);
            if grounds != Grounds::Preempted {
                return search(&nodes, grounds);
            }
            (turn.level.index() + 1..=LEVELS).rev().find_map(|level| {
                let mut holders = nodes.clone();
                holders.prefer(&self.evictions.at_level[level].nodes).then(|| search(&holders, grounds))?
            })
        })
    }

    fn clear(&self, now_ms: u64, turn: Turn, needs: &Needs, node: NodeId, grounds: Grounds) -> Option<Clearance> {
        let host = &self.fleet[node];
        let fits = |room: &Room| room.fits(needs, &host.info.capacity);
        if fits(&host.free) {
            return None;
        }
        // Those that are being stopped already come first, since they cost nothing.
        let rank = |booking: &Booking| {
            let attempt = &booking.dispatch.attempt;
            let youngest = Reverse((attempt.started_ms, attempt.id));
            match grounds {
                _ if !booking.awaits.is_empty() => None,
                _ if self.evictions.leftover(attempt.id).is_some() => Some((None, youngest)),
                Grounds::Borrowed if attempt.borrowed && booking.level >= turn.level => {
                    Some((Some((Reverse(Level::FREE), 0)), youngest))
                }
                Grounds::Preempted if booking.level > turn.level && booking.dispatch.account != turn.account => {
                    Some((Some((Reverse(booking.level), booking.cost(now_ms))), youngest))
                }
                _ => None,
            }
        };
        let mut ranked: Vec<_> = host.bookings.values().filter_map(|booking| Some((rank(booking)?, booking))).collect();
        ranked.sort_unstable_by_key(|(rank, _)| *rank);
        let gives = |booking: &'_ Booking| {
            self.evictions.leftover(booking.dispatch.attempt.id).unwrap_or(&booking.taken).clone()
        };

        let mut room = host.free.clone();
        let enough = ranked.iter().position(|(_, booking)| {
            room.add(&gives(booking));
            fits(&room)
        });
        ranked.truncate(enough? + 1);
        // Spare any that are not needed, the most valued first.
        for at in (0..ranked.len()).rev() {
            let without = room.minus(&gives(ranked[at].1));
            if fits(&without) {
                room = without;
                ranked.remove(at);
            }
        }
        let prices = || ranked.iter().filter_map(|((price, _), _)| *price);
        let price = prices().map(|(_, cost)| cost).sum();
        let queue = &self.queues[turn.account.0 as usize];
        if grounds == Grounds::Preempted
            && queue.balances[turn.level.index()] - queue.promised[turn.level.index()] < price
        {
            return None;
        }
        let level = prices().map(|(level, _)| level).max().unwrap_or(Reverse(Level::FREE));
        let oldest_ms = ranked.iter().map(|(_, booking)| booking.dispatch.attempt.started_ms).min().unwrap_or(0);
        let victims = ranked
            .iter()
            .map(|((price, _), booking)| (booking.dispatch.attempt.id, gives(booking), price.map(|(_, cost)| cost)));
        let merit = (level, price, prices().count(), Reverse(oldest_ms));
        Some(Clearance {
            node,
            grounds,
            grant: room.grant(needs, &host.info.capacity)?,
            victims: victims.collect(),
            merit,
        })
    }
}
