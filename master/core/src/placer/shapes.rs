//! Shapes: the distinct needs among waiting work, each with the nodes that could ever meet them.

use std::{collections::BTreeSet, ops::Index};

use allot_common::{ids::NodeId, spec::Needs, states::NodeState};
use rustc_hash::FxHashMap;

use super::{
    fleet::Fleet,
    ids::{LaneId, ShapeId},
    node_set::NodeSet,
};
use crate::messages::NodeInfo;

/// Shapes that nothing uses are kept up to about this many, since the next job is often like the last.
const SPARE_SHAPES: usize = 64;

pub(super) struct Shape {
    pub(super) needs: Needs,
    /// The nodes that its tasks keep off after false starts, sorted.
    pub(super) barred: Vec<NodeId>,
    /// The nodes that satisfy its selectors and are large enough, and those of them without GPUs. They are kept
    /// only if some are barred.
    unbarred: [NodeSet; 2],
    /// The nodes that satisfy its selectors, are large enough and are not barred, whatever runs on them.
    pub(super) could: NodeSet,
    /// Those of them without GPUs.
    pub(super) could_without_gpus: NodeSet,
    /// The nodes that satisfy each preference.
    pub(super) preferred: Vec<NodeSet>,
    /// Changes whenever what was worked out from its nodes must be done afresh. No two shapes have the same.
    pub(super) edition: (u64, u32),
    /// How many of its lanes are in a queue.
    queued: u32,
    /// Whether it belongs to one lane that has restrictions of its own.
    alone: bool,
    lanes: u32,
}

/// Whether a node could run a task, whatever runs on it now.
pub(super) fn suits(needs: &Needs, info: &NodeInfo) -> bool {
    info.state != NodeState::Gone
        && info.capacity.fits(needs, &info.capacity)
        && info.capabilities.lacks(&needs.capabilities).is_none()
        && needs.same.as_ref().is_none_or(|label| info.labels.contains_key(label))
        && needs.required.iter().all(|selector| selector.matches(&info.labels))
}

impl Shape {
    fn assess(&mut self, node: NodeId, info: &NodeInfo) {
        let could = suits(&self.needs, info);
        if !self.barred.is_empty() {
            self.unbarred[0].set(node, could);
            self.unbarred[1].set(node, could && info.capacity.gpus.is_empty());
        }
        let (could, borrowed) = (could && self.barred.binary_search(&node).is_err(), self.borrows());
        self.could.set(node, could);
        self.could_without_gpus.set(node, could && info.capacity.gpus.is_empty());
        if self.borrows() != borrowed {
            self.edition.1 += 1;
        }
        for (set, selector) in self.preferred.iter_mut().zip(&self.needs.preferred) {
            set.set(node, could && selector.matches(&info.labels));
        }
    }

    /// Whether it would only be borrowing a GPU node. If no CPU node could run it, GPU nodes are its own.
    pub(super) fn borrows(&self) -> bool {
        !self.could_without_gpus.is_empty()
    }

    /// The nodes that it could run on if none were barred.
    pub(super) fn unbarred(&self, may_borrow: bool) -> &NodeSet {
        let [all, without_gpus] =
            if self.barred.is_empty() { [&self.could, &self.could_without_gpus] } else { self.unbarred.each_ref() };
        if may_borrow || without_gpus.is_empty() { all } else { without_gpus }
    }

    /// The nodes that it may wait for, or make room on.
    pub(super) fn own_nodes(&self) -> &NodeSet {
        if self.borrows() { &self.could_without_gpus } else { &self.could }
    }

    /// Those, and any other that one of its lanes may be tied to, or need to make up a gang.
    pub(super) fn awaitable(&self) -> &NodeSet {
        if self.alone || self.needs.nodes.is_some() { &self.could } else { self.own_nodes() }
    }
}

#[derive(Default)]
pub(super) struct Shapes {
    shapes: Vec<Option<Shape>>,
    /// A lane that has restrictions of its own shares its shape with no other.
    ids: FxHashMap<(Needs, Option<LaneId>, Vec<NodeId>), ShapeId>,
    /// Those that have a lane in a queue, and how many such lanes need GPUs.
    queued: BTreeSet<ShapeId>,
    queued_with_gpus: u32,
    vacant: Vec<ShapeId>,
    unused: usize,
    /// How many there have ever been.
    made: u64,
}

impl Shapes {
    pub(super) fn acquire(
        &mut self,
        needs: &Needs,
        alone: Option<LaneId>,
        barred: &[NodeId],
        fleet: &mut Fleet,
    ) -> ShapeId {
        let id = *self.ids.entry((needs.clone(), alone, barred.to_vec())).or_insert_with(|| {
            let mut shape = Shape {
                needs: needs.clone(),
                barred: barred.to_vec(),
                unbarred: Default::default(),
                could: NodeSet::default(),
                could_without_gpus: NodeSet::default(),
                preferred: vec![NodeSet::default(); needs.preferred.len()],
                edition: (self.made, 0),
                queued: 0,
                alone: alone.is_some(),
                lanes: 0,
            };
            fleet.shortlist(needs).into_iter().for_each(|node| shape.assess(node, &fleet[node].info));
            fleet.watch(needs, true);
            let id = self.vacant.pop().unwrap_or_else(|| {
                self.shapes.push(None);
                ShapeId(self.shapes.len() as u32 - 1)
            });
            self.shapes[id.0 as usize] = Some(shape);
            self.unused += 1;
            self.made += 1;
            id
        });
        self.unused -= usize::from(self[id].lanes == 0);
        self.get_mut(id).lanes += 1;
        id
    }

    pub(super) fn release(&mut self, id: ShapeId, fleet: &mut Fleet) {
        self.get_mut(id).lanes -= 1;
        self.unused += usize::from(self[id].lanes == 0);
        if self.unused > SPARE_SHAPES.max(self.ids.len() / 2) {
            self.unused = 0;
            self.ids.retain(|(needs, ..), id| {
                let dropped = self.shapes[id.0 as usize].take_if(|shape| shape.lanes == 0).is_some();
                if dropped {
                    fleet.watch(needs, false);
                    self.vacant.push(*id);
                }
                !dropped
            });
        }
    }

    /// Counts one more, or one fewer, of a shape's lanes as queued.
    pub(super) fn count_queued(&mut self, id: ShapeId, more: bool) {
        let (shape, step) = (self.get_mut(id), if more { 1 } else { -1 });
        shape.queued = shape.queued.wrapping_add_signed(step);
        let (queued, with_gpus) = (shape.queued, shape.needs.gpus.0 > 0);
        self.queued_with_gpus = self.queued_with_gpus.wrapping_add_signed(step * i32::from(with_gpus));
        if queued == 0 {
            self.queued.remove(&id);
        } else {
            self.queued.insert(id);
        }
    }

    fn get_mut(&mut self, id: ShapeId) -> &mut Shape {
        self.shapes[id.0 as usize].as_mut().expect("a shape lives as long as its lanes")
    }

    pub(super) fn get(&self, id: ShapeId) -> Option<&Shape> {
        self.shapes.get(id.0 as usize)?.as_ref()
    }

    pub(super) fn len(&self) -> usize {
        self.ids.len()
    }

    /// Checks them against the nodes, and against each lane's shape and whether it is queued.
    pub(super) fn check(&self, fleet: &Fleet, lanes: impl Iterator<Item = (ShapeId, bool)>) {
        let mut counts = vec![(0, 0); self.shapes.len()];
        for (id, queued) in lanes {
            let (all, in_queue) = &mut counts[id.0 as usize];
            (*all, *in_queue) = (*all + 1, *in_queue + u32::from(queued));
        }
        assert!(self.queued.iter().map(|id| id.0).eq((0..).zip(&counts).filter(|(_, it)| it.1 > 0).map(|(id, _)| id)));
        let with_gpus = self.shapes.iter().flatten().filter(|shape| shape.needs.gpus.0 > 0);
        assert_eq!(self.queued_with_gpus, with_gpus.map(|shape| shape.queued).sum::<u32>());
        for (shape, counted) in self.shapes.iter().zip(counts) {
            assert_eq!(shape.as_ref().map_or((0, 0), |shape| (shape.lanes, shape.queued)), counted, "a shape's lanes");
            let Some(Shape { needs, barred, could, .. }) = shape else { continue };
            let nodes = fleet.iter().filter(|(node, host)| suits(needs, &host.info) && !barred.contains(node));
            assert!(could.is_exactly(nodes.map(|(node, _)| node)), "the nodes that could meet {needs:?}");
        }
    }

    /// An id past the last.
    pub(super) fn end(&self) -> ShapeId {
        ShapeId(self.shapes.len() as u32)
    }

    /// The shapes that have a lane in a queue, from this id on.
    pub(super) fn queued_from(&self, first: ShapeId) -> impl Iterator<Item = (ShapeId, &Shape)> {
        self.queued.range(first..).map(|id| (*id, &self[*id]))
    }

    pub(super) fn any_queued_with_gpus(&self) -> bool {
        self.queued_with_gpus > 0
    }

    pub(super) fn assess(&mut self, node: NodeId, info: &NodeInfo) {
        self.shapes.iter_mut().flatten().for_each(|shape| shape.assess(node, info));
    }
}

impl Index<ShapeId> for Shapes {
    type Output = Shape;

    fn index(&self, id: ShapeId) -> &Shape {
        self.get(id).expect("a shape lives as long as its lanes")
    }
}
