//! Choosing what to stop so that a task fits: borrowers of a GPU node, or tasks at worse quota levels.

use std::cmp::Reverse;

use allot_common::{
    config::Borrowing,
    ids::{AttemptId, NodeId},
    limits::LEVELS,
    spec::{Cpus, Needs},
};

use super::{books::Books, host::Booking, node_set::Candidates, shapes::Shape, shares::Turn};
use crate::{record::Level, room::Room};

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

/// What could be stopped for an account's turn, in the books as they stand at one moment.
pub(super) struct Victims<'a> {
    pub(super) now_ms: u64,
    pub(super) books: &'a Books,
    pub(super) turn: Turn,
}

impl Victims<'_> {
    /// Whether anything runs that the turn may stop. This is cheap, and errs towards yes.
    pub(super) fn may_exist(&self) -> bool {
        let (config, kinds, level) = (&self.books.settings.config, self.books.fleet.kinds(), self.turn.level);
        config.gpu_borrowing == Borrowing::Evict && kinds.borrowers.total > 0
            || config.preemption && kinds.at_level[level.index() + 1..].iter().any(|tally| tally.total > 0)
    }

    /// Whether the indexes know of a node where stopping tasks could make room for a shape.
    pub(super) fn may_exist_for(&self, shape: &Shape) -> bool {
        GROUNDS.iter().any(|grounds| !self.clearable(shape, *grounds).is_empty())
    }

    /// The nodes that are worth a look, whoever owns their tasks and whatever those cost.
    fn clearable(&self, shape: &Shape, grounds: Grounds) -> Candidates {
        let (needs, kinds, level) = (&shape.needs, self.books.fleet.kinds(), self.turn.level);
        match grounds {
            Grounds::Leftover => self.books.evictions.with_leftovers().and(shape.awaitable()),
            Grounds::Borrowed if needs.gpus.0 > 0 && self.books.settings.config.gpu_borrowing == Borrowing::Evict => {
                let mut nodes = kinds.borrowers.nodes.and(&shape.could);
                nodes.keep(self.books.fleet.with_free_gpus(needs));
                nodes
            }
            Grounds::Borrowed => Candidates::default(),
            Grounds::Preempted => {
                let mut nodes = self.books.fleet.reclaimable_for(needs, level, shape.awaitable());
                if needs.cpus == Cpus::All {
                    kinds.at_level[..=level.index()].iter().for_each(|safe| nodes.exclude(&safe.nodes));
                }
                nodes
            }
        }
    }

    /// The best way to make room for a task among some nodes. How many searches there have been decides where
    /// this one starts.
    pub(super) fn find(&self, shape: &Shape, among: &Candidates, searches: u32) -> Option<Clearance> {
        // Steps of the golden ratio spread the starting points evenly over any number of nodes.
        let first = searches.wrapping_mul(0x9e37_79b9);
        let search = |nodes: &Candidates, grounds| {
            let nodes = nodes.iter_from(first).take(NODES_LOOKED_AT);
            let found = nodes.filter_map(|node| self.clear(&shape.needs, node, grounds));
            found.take(NODES_COMPARED).min_by_key(|clearance| clearance.merit)
        };
        GROUNDS.into_iter().find_map(|grounds| {
            let mut nodes = self.clearable(shape, grounds);
            nodes.intersect(among);
            if grounds != Grounds::Preempted {
                return search(&nodes, grounds);
            }
            (self.turn.level.index() + 1..=LEVELS).rev().find_map(|level| {
                let mut holders = nodes.clone();
                holders.prefer(&self.books.fleet.kinds().at_level[level].nodes).then(|| search(&holders, grounds))?
            })
        })
    }

    fn clear(&self, needs: &Needs, node: NodeId, grounds: Grounds) -> Option<Clearance> {
        let (host, now_ms, turn) = (&self.books.fleet[node], self.now_ms, self.turn);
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
                _ if self.books.evictions.leftover(attempt.id, node).is_some() => Some((None, youngest)),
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
            self.books.evictions.leftover(booking.dispatch.attempt.id, node).unwrap_or(&booking.taken).clone()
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
        if grounds == Grounds::Preempted && !self.books.shares.can_afford((turn.account, turn.level, price)) {
            return None;
        }
        let level = prices().map(|(level, _)| level).max().unwrap_or(Reverse(Level::FREE));
        let oldest_ms = ranked.iter().map(|(_, booking)| booking.dispatch.attempt.started_ms).min().unwrap_or(0);
        let victims = ranked
            .iter()
            .map(|((price, _), booking)| (booking.dispatch.attempt.id, gives(booking), price.map(|(_, cost)| cost)));
        let stopped = ranked.iter().filter(|((price, _), _)| price.is_some());
        let merit =
            (level, price, stopped.map(|(_, booking)| booking.needs().node_count() as usize).sum(), Reverse(oldest_ms));
        Some(Clearance {
            node,
            grounds,
            grant: room.grant(needs, &host.info.capacity)?,
            victims: victims.collect(),
            merit,
        })
    }
}
