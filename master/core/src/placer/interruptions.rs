//! Passing a signal or a requeue on to the nodes where some tasks run.

use allot_common::{
    layout::Positions,
    offer::Capability,
    states::{NodeState, Outcome},
};

use super::{books::Books, ids::LaneId};
use crate::{
    effects::Effects,
    messages::{Interruption, JobMessage, Message, NodeInfo, NodeMessage},
};

pub(super) fn pass_on(books: &Books, lane: LaneId, positions: &Positions, how: Interruption, effects: &mut Effects) {
    let mut unreached = None;
    for (node, attempt) in books.backlog.booked(lane).filter(|(_, attempt)| positions.contains(&attempt.position)) {
        match how {
            Interruption::Requeue => effects.send(Message::Node(node, NodeMessage::Stop(attempt, Outcome::Requeued))),
            Interruption::Signal(signal) => {
                // A gang gets it on all its nodes or on none.
                let others = books.fleet[node].bookings[&attempt].dispatch.attempt.members().iter().skip(1);
                let nodes = std::iter::once(node).chain(others.map(|member| member.node));
                match nodes.clone().find_map(|node| obstacle(&books.fleet[node].info, signal.capability())) {
                    Some(cause) => unreached.get_or_insert((0, cause)).0 += 1,
                    None => {
                        nodes.for_each(|node| effects.send(Message::Node(node, NodeMessage::Signal(attempt, signal))))
                    }
                }
            }
        }
    }
    if let Some((tasks, cause)) = unreached {
        effects.send(Message::Job(lane.0, JobMessage::Unreached(tasks, cause)));
    }
}

/// Why a node's tasks cannot be signalled now.
fn obstacle(NodeInfo { name, state, capabilities, .. }: &NodeInfo, needed: Capability) -> Option<String> {
    if matches!(state, NodeState::Unreachable | NodeState::Gone) {
        return Some(format!("node {name} is {state}"));
    }
    (!capabilities.has(needed)).then(|| format!("node {name} needs a newer worker for that"))
}
