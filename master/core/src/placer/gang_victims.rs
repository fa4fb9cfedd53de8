//! Choosing what to stop so that a gang fits: enough on every node that it lacks, or nothing.

use std::collections::BTreeMap;

use allot_common::ids::NodeId;

use super::{
    filter::Filter,
    lane::Lane,
    node_set::Candidates,
    quorum::quorums,
    shapes::Shape,
    victims::{Clearance, Grounds, Victims},
};

/// The nodes where a gang has room already, and ways to make it on as many more as it needs.
pub(super) type GangClearance = (Vec<NodeId>, Vec<Clearance>);

/// Looks first where the fewest nodes would have to be cleared.
pub(super) fn find_for_gang(victims: &Victims, lane: &Lane, searches: u32) -> Option<GangClearance> {
    let Victims { now_ms, books, .. } = *victims;
    let shape = &books.backlog.shapes()[lane.shape];
    let mut nodes = Filter { now_ms, books }.worth_waiting_for(lane).ok()?;
    books.provisions.filter(&shape.needs, &mut nodes);
    let with_room = books.fleet.with_room(&shape.needs, &shape.could);
    let free_in = |quorum: &Candidates| Vec::from_iter(quorum.iter().filter(|node| with_room.contains(*node)));
    let mut quorums =
        Vec::from_iter(quorums(&shape.needs, &books.fleet, &nodes).into_iter().map(|it| (free_in(&it), it)));
    quorums.sort_by_key(|(free, _)| std::cmp::Reverse(free.len()));
    quorums.into_iter().find_map(|(free, quorum)| {
        // With room enough, it is kept from starting by something that no eviction changes.
        let lacking = (shape.needs.node_count() as usize).checked_sub(free.len()).filter(|lacking| *lacking > 0)?;
        let clearances = clear_several(victims, shape, quorum, lacking, searches)?;
        let nodes = free.iter().copied().chain(clearances.iter().map(|it| it.node)).collect();
        books.licences.suffice(&books.settings.config, &shape.needs, &nodes).then_some((free, clearances))
    })
}

fn clear_several(
    victims: &Victims,
    shape: &Shape,
    mut among: Candidates,
    count: usize,
    searches: u32,
) -> Option<Vec<Clearance>> {
    let Victims { books, turn, .. } = *victims;
    // A victim that is a gang is paid for once, and leaves room on its other nodes too.
    let (mut clearances, mut prices, mut vacated) = (Vec::new(), BTreeMap::new(), Vec::new());
    while clearances.len() < count {
        let mut nearby = Candidates::from_iter(vacated.iter().copied());
        nearby.intersect(&among);
        let clearance = victims.find(shape, &nearby, searches).or_else(|| victims.find(shape, &among, searches))?;
        for (victim, _, price) in &clearance.victims {
            let price = price.filter(|_| clearance.grounds == Grounds::Preempted).unwrap_or(0);
            if prices.insert(*victim, price).is_none() {
                let members = books.fleet[clearance.node].bookings[victim].dispatch.attempt.members();
                vacated.extend(members.iter().map(|member| member.node));
            }
        }
        among.remove(clearance.node);
        clearances.push(clearance);
    }
    let is_paid = clearances.iter().any(|clearance| clearance.grounds == Grounds::Preempted);
    (!is_paid || books.shares.can_afford((turn.account, turn.level, prices.values().sum()))).then_some(clearances)
}
