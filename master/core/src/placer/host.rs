//! One node as the placer knows it, and the bookings on it.

use std::sync::Arc;

use allot_common::{
    ids::{AttemptId, NodeId},
    limits::LEVELS,
    selector::Labels,
    spec::Needs,
    units::Milli,
    view::NodeView,
    wire::worker::Load,
};
use rustc_hash::FxHashMap;

use super::thresholds::Totals;
use crate::{
    messages::{Dispatch, Holding, NodeInfo},
    record::Level,
    room::Room,
};

/// Room that is held on a node.
pub(super) struct Booking {
    pub(super) dispatch: Arc<Dispatch>,
    /// The part of its grant that it holds. That is all of it, unless it awaits victims.
    pub(super) taken: Room,
    /// The victims that must end before it starts, and what it gets from each. While any member of a gang awaits
    /// one, every member also awaits the gang itself.
    pub(super) awaits: Vec<(AttemptId, Room)>,
    /// When its time limit ends it.
    pub(super) ends_ms: Option<u64>,
    /// This and what follows are the whole attempt's, for each member of a gang.
    pub(super) level: Level,
    pub(super) draw: i64,
    /// What it had cost at some moment, and that moment.
    pub(super) cost_at: (i64, u64),
}

impl Booking {
    pub(super) fn new(dispatch: Arc<Dispatch>, draw: i64, awaits: Vec<(AttemptId, Room)>) -> Self {
        let attempt = &dispatch.attempt;
        let mut taken = attempt.grant.clone();
        awaits.iter().for_each(|(_, pledge)| taken.subtract(pledge));
        let ends_ms = dispatch.group.spec.needs.time_limit_ms.map(|limit_ms| attempt.started_ms + limit_ms);
        Self { taken, awaits, ends_ms, level: attempt.level, draw, cost_at: (0, attempt.started_ms), dispatch }
    }

    pub(super) fn needs(&self) -> &Needs {
        &self.dispatch.group.spec.needs
    }

    pub(super) fn node(&self) -> NodeId {
        self.dispatch.attempt.node
    }

    /// Whether it stands for its attempt, where a gang must count once.
    pub(super) fn is_first(&self) -> bool {
        self.dispatch.attempt.rank() == 0
    }

    pub(super) fn cost(&self, now_ms: u64) -> i64 {
        let (cost, at_ms) = self.cost_at;
        if self.level == Level::FREE { cost } else { cost + self.draw * now_ms.saturating_sub(at_ms) as i64 }
    }

    /// Starts its clock, now that its victims have gone.
    pub(super) fn begin(&mut self, now_ms: u64) {
        let attempt = &mut Arc::make_mut(&mut self.dispatch).attempt;
        attempt.started_ms = now_ms;
        self.cost_at = (attempt.paid, now_ms);
        self.ends_ms = self.needs().time_limit_ms.map(|limit_ms| now_ms + limit_ms);
    }
}

/// One node.
pub(super) struct Host {
    pub(super) info: NodeInfo,
    pub(super) used: Room,
    pub(super) free: Room,
    pub(super) bookings: FxHashMap<AttemptId, Booking>,
    /// How many of the bookings have a time limit.
    pub(super) limited: u32,
    /// What the bookings at each paid level were granted.
    pub(super) paid: [Totals; LEVELS],
    pub(super) load: Load,
    /// Milli-cores booked since that load was reported.
    pub(super) booked_since_load: u64,
    /// How many bookings it has had.
    pub(super) ever_booked: u64,
}

impl Host {
    pub(super) fn new(info: NodeInfo) -> Self {
        Self {
            info,
            used: Room::default(),
            free: Room::default(),
            bookings: FxHashMap::default(),
            limited: 0,
            paid: Default::default(),
            load: Load::default(),
            booked_since_load: 0,
            ever_booked: 0,
        }
    }

    /// What a new task could have.
    pub(super) fn available(&self) -> Totals {
        [if self.info.is_open() { self.free.cpus } else { 0 }, self.free.mem, self.free.largest_gpu_fit()]
    }

    /// For each paid level, the room that would be free without the bookings at worse ones.
    pub(super) fn reclaimable(&self) -> [Totals; LEVELS] {
        let mut left = if self.info.is_open() { totals(&self.info.capacity) } else { Totals::default() };
        self.paid.map(|paid| {
            left = std::array::from_fn(|resource| left[resource].saturating_sub(paid[resource]));
            left
        })
    }

    pub(super) fn view(&self, provisioned: Labels) -> NodeView {
        NodeView {
            name: self.info.name.clone(),
            state: self.info.state,
            cpus: Milli(self.info.capacity.cpus),
            cpus_used: Milli(self.used.cpus),
            mem: self.info.capacity.mem,
            mem_used: self.used.mem,
            gpus: Milli(self.info.capacity.gpu_total()),
            gpus_used: Milli(self.used.gpu_total()),
            cpu_usage: f64::from(self.load.cpu_permille) / 10.0,
            mem_usage: self.load.mem,
            running: self.bookings.values().filter(|booking| booking.awaits.is_empty()).count() as u32,
            labels: self.info.labels.clone(),
            provisioned,
            drained: self.info.drained,
            flagged: self.info.flagged,
            version: self.info.version.clone(),
            drain_reason: self.info.drain_reason.clone(),
            address: self.info.address.clone(),
        }
    }

    /// Its attempts if it is the node that is asked about; if none is, its bookings that hold a licence.
    pub(super) fn holdings(&self, asked: Option<&str>) -> impl Iterator<Item = Holding> {
        let wanted = move |booking: &&Booking| match asked {
            Some(name) => name == self.info.name && booking.awaits.is_empty(),
            None => !booking.needs().limits.is_empty(),
        };
        self.bookings.values().filter(wanted).map(|booking| Holding {
            attempt: booking.dispatch.attempt.clone(),
            group: booking.dispatch.group.clone(),
            node: self.info.name.clone(),
            ends_ms: booking.ends_ms,
        })
    }

    /// Checks its sums against its bookings.
    pub(super) fn check(&self) {
        let (mut used, mut paid) = (Room::default(), [Totals::default(); LEVELS]);
        for booking in self.bookings.values() {
            let (grant, mut whole) = (&booking.dispatch.attempt.grant, booking.taken.clone());
            booking.awaits.iter().for_each(|(_, pledge)| whole.add(pledge));
            assert!(whole.covers(grant) && grant.covers(&whole), "a booking holds or awaits {whole:?}, not {grant:?}");
            used.add(&booking.taken);
            paid.get_mut(booking.level.index())
                .into_iter()
                .flatten()
                .zip(totals(grant))
                .for_each(|(sum, it)| *sum += it);
        }
        assert!(used.covers(&self.used) && self.used.covers(&used), "{:?} is used, and {used:?} booked", self.used);
        let limited = self.bookings.values().filter(|booking| booking.ends_ms.is_some()).count() as u32;
        assert_eq!((&self.free, self.paid, self.limited), (&self.info.capacity.minus(&used), paid, limited));
    }
}

pub(super) fn totals(room: &Room) -> Totals {
    [room.cpus, room.mem, room.gpu_total()]
}
