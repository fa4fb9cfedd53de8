//! Queueing ahead: giving nodes the tasks that a pass would put there next anyway, and taking them back when it
//! no longer would.

use std::sync::Arc;

use allot_common::{config::Order, ids::NodeId, offer::Capability};

use super::{
    books::Books,
    host::Booking,
    ids::{LaneId, lane_of},
    lane::Lane,
    node_set::NodeSet,
};
use crate::{
    effects::Effects,
    messages::{Dispatch, Message, NodeMessage, Piece, Wish},
    record::{Level, Prospect},
};

/// With more shapes waiting than this, nothing is queued ahead, so that a pass stays cheap.
const MOST_HEADS: usize = 64;
/// A node is kept at no more successors than this, or than it has bookings.
const DEEPEST: u32 = 1024;

/// The lane that would get each of its own bookings back as it ends.
struct Leader {
    lane: LaneId,
    level: Level,
    /// The nodes where that is not so, since other work has as good a claim.
    contested: NodeSet,
}

/// Follows a pass.
pub(super) fn queue_ahead(now_ms: u64, books: &mut Books, effects: &mut Effects) {
    if books.successions.is_at_rest() {
        return;
    }
    let hungry = books.successions.take_hungry();
    let Some(Leader { lane, level, contested }) = find_leader(books) else {
        return books.successions.recall_unless(|_, _, _| false, effects);
    };
    if !contested.is_empty() || !books.successions.stand_only_for((lane, level)) {
        let may_stay = |node, of, at| (of, at) == (lane, level) && !contested.contains(node);
        books.successions.recall_unless(may_stay, effects);
    }
    for (node, _) in hungry.into_iter().filter(|(node, of)| *of == lane && !contested.contains(*node)) {
        top_up(now_ms, books, (lane, level), node, effects);
    }
}

/// Whether each of a lane's tasks could have any booking of another, and enough of them wait to fill all those again.
/// So it stays in its queue, and takes any room that turns up.
fn is_uniform_and_long(lane: &Lane) -> bool {
    let (needs, launch) = (&lane.group.spec.needs, &lane.group.spec.launch);
    lane.waiting as usize >= lane.booked.len()
        && lane.bins.keys().eq([&Wish::default()])
        && needs.limits.is_empty()
        && needs.provision.is_empty()
        && needs.max_mem.is_none()
        && !lane.has_ladder()
        && needs.nodes.is_none()
        && launch.grace_ms.is_none()
        // A token or an input is for an attempt that is stored.
        && !launch.with_access
        && launch.input.is_none()
}

fn find_leader(books: &Books) -> Option<Leader> {
    let (backlog, kinds, is_fair) = (&books.backlog, books.fleet.kinds(), books.settings.config.order == Order::Fair);
    let turns = books.shares.turns_after(None);
    let heads = turns.flat_map(|turn| backlog.queue(turn.account).heads_after(None).map(move |head| (turn, head)));
    let heads = Vec::from_iter(heads.take(MOST_HEADS + 1));
    let may_lead = |id| books.successions.per_lap(id) > 0 && is_uniform_and_long(backlog.lane(id));
    let at = heads.iter().position(|(_, (key, _))| may_lead(key.lane)).filter(|_| heads.len() <= MOST_HEADS)?;
    let (turn, (key, shape)) = heads[at];
    let shape = &backlog.shapes()[shape];
    // A head stands for all of an account's lanes of one shape, and under `fair` their jobs take turns.
    if is_fair && backlog.queue(turn.account).has_peer_of(heads[at].1) {
        return None;
    }
    let peers = heads[at + 1..].iter().filter(|(other, (behind, _))| match other.account == turn.account {
        true => is_fair && behind.priority == key.priority && behind.lane.0 != key.lane.0,
        false => other.level == turn.level,
    });
    let mut contested = NodeSet::default();
    heads[..at].iter().chain(peers).for_each(|(_, (_, rival))| contested.add_all(&backlog.shapes()[*rival].could));
    if shape.borrows() && (!books.settings.may_borrow() || backlog.shapes().any_queued_with_gpus()) {
        contested.add_all(&kinds.with_gpus);
    }
    if shape.needs.time_limit_ms.is_some() {
        contested.add_all(&kinds.closing);
    }
    Some(Leader { lane: key.lane, level: turn.level, contested })
}

/// Gives a node more successors once it has fewer than it would start in a lap.
fn top_up(now_ms: u64, books: &mut Books, (id, level): (LaneId, Level), node: NodeId, effects: &mut Effects) {
    let (lane, Some(host)) = (books.backlog.lane(id), books.fleet.get(node)) else { return };
    let is_fit = host.info.is_open()
        && host.info.capabilities.has(Capability::Successors)
        && books.backlog.shapes()[lane.shape].could.contains(node);
    let Some(stock) = books.successions.stock(node, id, level).filter(|_| is_fit) else { return };
    let (needs, own) =
        (&lane.group.spec.needs, host.bookings.values().filter(|it| lane_of(it.dispatch.attempt.id) == id));
    // Those from before an edit may hold something else than a successor needs.
    let is_current = |booking: &Booking| {
        let grant = &booking.dispatch.attempt.grant;
        booking.awaits.is_empty()
            && (grant.cpus, grant.mem, grant.gpu_total())
                == (host.info.capacity.cores_for(needs), needs.mem, needs.gpus.0)
    };
    let slots = own.clone().count() as u32;
    let least = slots.saturating_mul(books.successions.per_lap(id)).min(slots.max(DEEPEST));
    // Twice the lane's bookings stay behind, so that successors drain by themselves before it ceases to lead.
    let spare = lane.waiting.saturating_sub(2 * lane.booked.len() as u32);
    let share = spare.saturating_mul(slots).div_ceil(lane.booked.len().max(1) as u32);
    let wanted = if stock < least { (least + least / 2 - stock).min(share) } else { 0 };
    let is_within_cap = lane.group.spec.max_per_node.is_none_or(|most| slots <= most);
    let Some(booking) = own.clone().next().filter(|_| wanted > 0 && is_within_cap && own.clone().all(is_current))
    else {
        return;
    };
    let model = Dispatch { group: lane.group.clone(), ..Dispatch::clone(&booking.dispatch) };
    let may_move = books.locality(now_ms, lane).may_move(&Wish::default(), node);
    let prospect = |piece: Piece| {
        (
            piece.positions,
            Prospect { number: piece.number, level, may_move, ready_ms: piece.ready_ms, queued_ms: now_ms },
        )
    };
    let tasks = books.backlog.take_plain(id, wanted).into_iter().map(prospect).collect();
    books.successions.add(node, id, Some(level), wanted);
    effects.send(Message::Node(node, NodeMessage::Queue(Arc::new(model), tasks)));
}
