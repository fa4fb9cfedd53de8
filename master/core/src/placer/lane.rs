//! A lane: one group's ready tasks, kept as ranges, and its running ones.

use std::{collections::BTreeSet, ops::Range, sync::Arc};

use allot_common::{
    ids::{JobId, NodeId},
    layout::Positions,
    plan::Group,
    states::Outcome,
    units::Span,
};
use rustc_hash::FxHashMap;

use super::{
    bins::Bins,
    false_starts::FalseStarts,
    ids::ShapeId,
    ladder::Ladder,
    node_set::{NodeSet, Tally},
    queue::Key,
};
use crate::{
    messages::{Piece, Wish},
    settings::Settings,
};

pub(super) struct Lane {
    pub(super) job: JobId,
    pub(super) group: Arc<Group>,
    pub(super) shape: ShapeId,
    /// Its key in its account's queue, while it has tasks that may start.
    pub(super) queued: Option<Key>,
    pub(super) bins: Bins,
    pub(super) waiting: u32,
    /// Since when it has had ready tasks.
    pub(super) since_ms: u64,
    /// The node and attempt number of each booked task; for a gang, the node of rank 0.
    pub(super) booked: FxHashMap<u32, (NodeId, u32)>,
    /// Whether any of its attempts has run to an end of its own.
    pub(super) has_run: bool,
    /// What few lanes need.
    pub(super) false_starts: Option<Box<FalseStarts>>,
    ladder: Option<Box<Ladder>>,
    extras: Option<Box<Extras>>,
}

#[derive(Default)]
pub(super) struct Extras {
    /// How many bins want each node as their home.
    pub(super) homes: Tally,
    /// Booked tasks by node, and the nodes at `max_per_node`. Kept only under that cap.
    pub(super) per_node: Tally,
    pub(super) capped: NodeSet,
    /// The position of each booked gang, with each of its other nodes.
    pub(super) other_members: BTreeSet<(u32, NodeId)>,
    /// Where its tasks have run. Kept only under `near`.
    pub(super) visited: NodeSet,
    /// When a retry last got a node where it had not failed.
    pub(super) retried_ms: u64,
    /// Since when tasks that a freed node was warm for have gone ahead of its next task.
    pub(super) passed_over_ms: Option<u64>,
}

/// Whether a group's tasks run only at their home.
pub(super) fn is_pinned(settings: &Settings, group: &Group) -> bool {
    group.spec.near_each.is_some() && group.spec.needs.nodes.is_none() && wait_ms(settings, group) >= Span::FOREVER.ms
}

pub(super) fn wait_ms(settings: &Settings, group: &Group) -> u64 {
    group.spec.locality_wait_ms.unwrap_or(settings.config.locality_wait.ms)
}

impl Lane {
    pub(super) fn new(job: JobId, group: Arc<Group>, shape: ShapeId) -> Self {
        Self {
            job,
            group,
            shape,
            queued: None,
            bins: Bins::default(),
            waiting: 0,
            since_ms: 0,
            booked: FxHashMap::default(),
            has_run: false,
            false_starts: None,
            ladder: None,
            extras: None,
        }
    }

    pub(super) fn extras(&self) -> Option<&Extras> {
        self.extras.as_deref()
    }

    pub(super) fn extras_mut(&mut self) -> &mut Extras {
        self.extras.get_or_insert_default()
    }

    pub(super) fn add(&mut self, wish: Wish, piece: Piece) {
        if wish.raises != self.ladder.as_ref().map_or(0, |ladder| ladder.rung) {
            return self.ladder.get_or_insert_with(|| Box::new(Ladder::new(self.group.clone()))).set_aside(wish, piece);
        }
        if self.waiting == 0 {
            self.since_ms = piece.ready_ms;
        }
        self.waiting += piece.positions.len() as u32;
        if let Some(home) = wish.home.filter(|_| !self.bins.contains_key(&wish)) {
            self.extras_mut().homes.count(home, true);
        }
        self.bins.insert(wish, piece);
    }

    /// Takes one task out of a bin: the one named, or the first.
    pub(super) fn take(&mut self, wish: &Wish, position: Option<u32>) -> Option<Piece> {
        let bin = self.bins.get(wish)?;
        let position = position.or_else(|| Some(bin.first_range_value()?.0.start))?;
        let (number, ready_ms) = *bin.get(&position)?;
        self.remove(wish, position..position + 1);
        Some(Piece { positions: position..position + 1, number, ready_ms })
    }

    /// Takes out the first so many of the tasks that have no wish.
    pub(super) fn take_plain(&mut self, mut count: u32) -> Vec<Piece> {
        let (wish, mut pieces) = (Wish::default(), Vec::new());
        while let Some((range, &(number, ready_ms))) =
            self.bins.get(&wish).and_then(|bin| bin.first_range_value()).filter(|_| count > 0)
        {
            let positions = range.start..range.start + count.min(range.len() as u32);
            count -= positions.len() as u32;
            self.remove(&wish, positions.clone());
            pieces.push(Piece { positions, number, ready_ms });
        }
        pieces
    }

    /// Takes out those of some tasks that are ready, and returns them.
    pub(super) fn withdraw(&mut self, positions: &Positions) -> Positions {
        let mut found = Vec::new();
        let Some(hull) = positions.first().zip(positions.last()).map(|(first, last)| first.start..last.end) else {
            return Positions::new();
        };
        for (wish, bin) in self.bins.iter() {
            for (held, _) in bin.overlapping(&hull) {
                found.extend(
                    positions
                        .overlapping(held)
                        .map(|range| (wish.clone(), range.start.max(held.start)..range.end.min(held.end))),
                );
            }
        }
        found.iter().for_each(|(wish, range)| self.remove(wish, range.clone()));
        let mut withdrawn = found.into_iter().map(|(_, range)| range).collect();
        self.ladder.iter_mut().for_each(|ladder| ladder.withdraw(positions, &mut withdrawn));
        withdrawn
    }

    /// The group as its job has it.
    pub(super) fn planned(&self) -> &Arc<Group> {
        self.ladder.as_ref().map_or(&self.group, |ladder| &ladder.group)
    }

    pub(super) fn has_ladder(&self) -> bool {
        self.ladder.is_some()
    }

    /// How many ready tasks it has, on every rung.
    pub(super) fn ready(&self) -> u32 {
        self.waiting + self.ladder.as_ref().map_or(0, |ladder| ladder.count())
    }

    /// The rung that it should offer instead of its present one, if any.
    pub(super) fn next_rung(&self) -> Option<u8> {
        let ladder = self.ladder.as_ref()?;
        ladder.lowest_aside().filter(|lowest| self.waiting == 0 || *lowest < ladder.rung)
    }

    /// Offers the tasks of another rung. It must be out of the queue, and needs another shape.
    pub(super) fn step_to(&mut self, rung: u8) {
        let Some(next) = self.ladder.as_mut().map(|ladder| ladder.step_to(rung)) else { return };
        for (wish, bin) in Vec::from_iter(self.bins.iter().map(|(wish, bin)| (wish.clone(), bin.clone()))) {
            for (positions, (number, ready_ms)) in bin {
                self.remove(&wish, positions.clone());
                self.add(wish.clone(), Piece { positions, number, ready_ms });
            }
        }
        next.for_each(|(wish, piece)| self.add(wish, piece));
    }

    /// Takes a group as its job has it, and gives it with the memory of the tasks that the lane offers.
    pub(super) fn raise(&mut self, group: Arc<Group>) -> Arc<Group> {
        let Some(ladder) = &mut self.ladder else { return group };
        ladder.group = group;
        ladder.raised()
    }

    fn remove(&mut self, wish: &Wish, range: Range<u32>) {
        self.waiting -= range.len() as u32;
        if self.bins.remove(wish, range)
            && let Some(home) = wish.home
        {
            self.extras_mut().homes.count(home, false);
        }
    }

    /// Learns from how an attempt ended whether its node can start the group's tasks.
    pub(super) fn note_outcome(&mut self, now_ms: u64, node: NodeId, outcome: Outcome) {
        match outcome {
            // Barring nodes could leave a gang too few.
            Outcome::NotStarted if self.group.spec.needs.nodes.is_some() => {}
            Outcome::NotStarted => self.false_starts_mut(now_ms).strike(now_ms, node),
            Outcome::Cancelled | Outcome::Preempted | Outcome::Lost | Outcome::Requeued => {}
            Outcome::Succeeded | Outcome::Failed | Outcome::TimedOut | Outcome::OutOfMemory => {
                self.has_run = true;
                self.false_starts.iter_mut().for_each(|false_starts| false_starts.acquit(node));
            }
        }
    }

    pub(super) fn false_starts_mut(&mut self, now_ms: u64) -> &mut FalseStarts {
        self.false_starts.get_or_insert_with(|| Box::new(FalseStarts::new(now_ms)))
    }

    /// Whether each of its tasks runs only at its home. None of them then borrows: no other node could run it.
    pub(super) fn is_tied(&self, settings: &Settings) -> bool {
        is_pinned(settings, &self.group)
            && self.extras().is_some_and(|extras| extras.homes.total as usize == self.bins.len())
    }

    /// Checks its counts against its tasks.
    pub(super) fn check(&self) {
        let ready = || self.bins.iter().flat_map(|(_, bin)| bin.iter().map(|(range, _)| range));
        assert_eq!(self.waiting as usize, ready().map(ExactSizeIterator::len).sum::<usize>(), "the waiting tasks");
        assert!(self.bins.iter().all(|(_, bin)| !bin.is_empty()), "an empty bin");
        let ready: Positions = ready().cloned().collect();
        assert!(self.booked.keys().all(|position| !ready.contains(position)), "a task both waits and is booked");
        let (none, is_capped) = (Extras::default(), self.group.spec.max_per_node.is_some());
        let extras = self.extras().unwrap_or(&none);
        assert!(extras.homes.agrees_with(self.bins.keys().filter_map(|wish| wish.home)), "the homes");
        let nodes = self.booked_nodes().filter(|_| is_capped);
        assert!(extras.per_node.agrees_with(nodes), "the tasks on each node");
    }

    /// The node of each of its bookings.
    pub(super) fn booked_nodes(&self) -> impl Iterator<Item = NodeId> {
        let others = self.extras().into_iter().flat_map(|extras| &extras.other_members);
        self.booked.values().map(|(node, _)| *node).chain(others.map(|(_, node)| *node))
    }

    /// The wish of the task that is next, for a lane that holds out for no node. Retries go first.
    pub(super) fn next_wish(&self) -> Option<Wish> {
        self.bins.keys().next_back().filter(|wish| wish.is_retry()).or(self.bins.keys().next()).cloned()
    }

    pub(super) fn is_at_max_parallel(&self) -> bool {
        self.group.spec.max_parallel.is_some_and(|most| self.booked.len() >= most as usize)
    }

    /// Counts one more, or one fewer, of its tasks on a node against `max_per_node`.
    pub(super) fn count_on(&mut self, node: NodeId, more: bool) {
        if let Some(most) = self.group.spec.max_per_node {
            let extras = self.extras_mut();
            extras.capped.set(node, extras.per_node.count(node, more) >= most);
        }
    }

    /// Adopts an edit.
    pub(super) fn replan(&mut self, group: Arc<Group>, shape: ShapeId) {
        (self.group, self.shape) = (group, shape);
        if let Some(extras) = &mut self.extras {
            (extras.per_node, extras.capped) = Default::default();
        }
        for node in self.booked_nodes().collect::<Vec<_>>() {
            self.count_on(node, true);
        }
    }
}
