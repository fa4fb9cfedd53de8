//! The Placer machine: free capacity, the ordered ready work, and every cap. Only it books.

mod backfill;
mod booking;
mod chances;
mod evictions;
mod false_starts;
mod filter;
mod fleet;
mod intake;
mod lane;
mod licences;
mod locality;
mod node_map;
mod node_set;
mod order;
mod pass;
mod policy;
mod provisions;
mod ranking;
mod reviews;
mod shapes;
mod thresholds;
mod victims;
mod why;

use std::{collections::BTreeSet, sync::Arc};

use allot_common::{
    ids::{JobId, NodeId},
    selector::Labels,
    text::natural_key,
    units::Milli,
    view::NodeView,
};
use rustc_hash::FxHashMap;

use self::{
    backfill::Reservations,
    evictions::Evictions,
    fleet::Fleet,
    lane::{Lane, LaneId},
    licences::Licences,
    order::{JobEntry, Queue},
    provisions::Provisions,
    reviews::Reviews,
    shapes::Shapes,
    victims::preempting_levels,
};
pub use crate::messages::PlacerMessage;
use crate::{
    effects::{Alarm, Effects, Machine},
    messages::{Answer, Dispatch, Message, NodeInfo, RootMessage, Standing, Ticket},
    settings::{AccountId, Settings},
};

/// The one placer.
pub struct Placer {
    settings: Arc<Settings>,
    seed: u64,
    fleet: Fleet,
    shapes: Shapes,
    queues: Vec<Queue>,
    jobs: FxHashMap<JobId, JobEntry>,
    lanes: FxHashMap<LaneId, Lane>,
    /// When queued lanes run out of patience, under the order `shortest`.
    ageing: BTreeSet<(u64, LaneId)>,
    reviews: Reviews,
    licences: Licences,
    provisions: Provisions,
    evictions: Evictions,
    /// Those of the last pass, for `why`.
    reservations: Reservations,
    /// Nodes that an admin has forgotten by this request, and that go once their last bookings are back.
    forgotten: FxHashMap<NodeId, Ticket>,
    /// Booked, and not yet sent to their nodes.
    unsent: Vec<Arc<Dispatch>>,
    passes: u64,
    placements: u64,
    pub(crate) reservations_made: u64,
    pass_requested: bool,
    halted: bool,
    alarm: Alarm,
}

impl Machine for Placer {
    type Message = PlacerMessage;

    fn handle(&mut self, now_ms: u64, message: PlacerMessage, effects: &mut Effects) {
        let mut needs_pass = matches!(
            message,
            PlacerMessage::Work(_)
                | PlacerMessage::Node(..)
                | PlacerMessage::Configure(_)
                | PlacerMessage::Provisioned(..)
        );
        match message {
            PlacerMessage::Work(work) => self.on_work(now_ms, work, effects),
            PlacerMessage::Node(node, info) => self.update_node(node, *info),
            PlacerMessage::Configure(settings) => self.configure(now_ms, settings),
            PlacerMessage::Provisioned(node, values) => self.provisions.adopt(node, &values),
            PlacerMessage::Forgotten(node, ticket) => {
                self.forgotten.insert(node, ticket);
                self.let_go(node, effects);
            }
            PlacerMessage::Tick => needs_pass = self.alarm.rang(now_ms),
            PlacerMessage::Standing(account, standing) => needs_pass = self.on_standing(now_ms, account, *standing),
            PlacerMessage::Pass => {
                self.pass_requested = false;
                self.pass(now_ms, effects);
            }
            PlacerMessage::Load(node, load) => {
                (self.fleet[node].load, self.fleet[node].booked_since_load) = (load, 0);
                self.fleet.rescore(node);
            }
            PlacerMessage::Settle(attempt, outcome, cost) => self.settle(attempt, Some(outcome), cost, effects),
            PlacerMessage::Vet(ticket, plan) => {
                effects.tell(ticket, Answer::Accepted { job: None, warnings: self.warnings(&plan) })
            }
            PlacerMessage::ListNodes(ticket) => effects.tell(ticket, Answer::Nodes(self.list_nodes())),
            PlacerMessage::Halt => self.halted = true,
        }
        if needs_pass {
            self.request_pass(effects);
        }
    }
}

impl Placer {
    pub(crate) fn new(settings: Arc<Settings>, seed: u64, last_transfer: u64) -> Self {
        let mut evictions = Evictions::default();
        evictions.last_transfer = last_transfer;
        Self {
            fleet: Fleet::new(settings.config.policy, seed, preempting_levels(&settings)),
            queues: (0..settings.account_count()).map(|_| Queue::default()).collect(),
            settings,
            seed,
            shapes: Shapes::default(),
            jobs: FxHashMap::default(),
            lanes: FxHashMap::default(),
            ageing: BTreeSet::new(),
            reviews: Reviews::default(),
            licences: Licences::default(),
            provisions: Provisions::default(),
            evictions,
            reservations: Reservations::default(),
            forgotten: FxHashMap::default(),
            unsent: Vec::new(),
            passes: 0,
            placements: 0,
            reservations_made: 0,
            pass_requested: false,
            halted: false,
            alarm: Alarm::default(),
        }
    }

    /// Whether nothing at all is booked, held, promised or waiting.
    pub fn is_idle(&self) -> bool {
        let unused = |queue: &Queue| {
            queue.booked == 0
                && queue.heads.is_empty()
                && queue.draws.iter().chain(&queue.promised).all(|sum| *sum == 0)
        };
        let hosts_unused = self.fleet.iter().all(|(_, host)| host.used.is_empty() && host.bookings.is_empty());
        hosts_unused
            && self.queues.iter().all(unused)
            && self.lanes.is_empty()
            && self.licences.is_idle()
            && self.evictions.is_idle()
    }

    fn request_pass(&mut self, effects: &mut Effects) {
        if !std::mem::replace(&mut self.pass_requested, true) {
            effects.send(Message::Placer(PlacerMessage::Pass));
        }
    }

    fn wake_at(&mut self, at_ms: u64, effects: &mut Effects) {
        self.alarm.set(at_ms, Message::Placer(PlacerMessage::Tick), effects);
    }

    pub(crate) fn update_node(&mut self, node: NodeId, info: NodeInfo) {
        if info.listed {
            self.forgotten.remove(&node);
        } else if self.fleet.get(node).is_none() {
            return;
        }
        self.reviews.hasten_all();
        self.shapes.assess(node, &info);
        self.fleet.describe(node, info);
    }

    /// Drops a node if it is forgotten and nothing is on its way to it, and tells the root that it may too.
    fn let_go(&mut self, node: NodeId, effects: &mut Effects) {
        if !self.forgotten.is_empty()
            && self.fleet.get(node).is_none_or(|host| host.bookings.is_empty())
            && let Some(ticket) = self.forgotten.remove(&node)
        {
            self.fleet.remove(node);
            self.provisions.adopt(node, &Labels::new());
            effects.send(Message::Root(RootMessage::Vacated(node, ticket)));
        }
    }

    /// Says whether the news could change what is placed.
    fn on_standing(&mut self, now_ms: u64, account: AccountId, standing: Standing) -> bool {
        let queue = &mut self.queues[account.0 as usize];
        while let Some((_, level, price)) = queue.unconfirmed.pop_front_if(|(id, _, _)| *id <= standing.last_transfer) {
            queue.promised[level.index()] -= price;
        }
        queue.balances = standing.balances;
        let changed =
            std::mem::replace(&mut queue.level, standing.level) != standing.level || !standing.moves.is_empty();
        standing.moves.into_iter().for_each(|moved| self.shift(now_ms, moved));
        changed
    }

    fn configure(&mut self, now_ms: u64, settings: Arc<Settings>) {
        let before = std::mem::replace(&mut self.settings, settings);
        self.queues.resize_with(self.settings.account_count() as usize, Queue::default);
        let (old, new) = (&before.config, self.settings.config.clone());
        if old.policy != new.policy {
            self.fleet.set_policy(new.policy, self.seed);
        }
        self.reviews.hasten_all();
        self.fleet.set_preempting_levels(preempting_levels(&self.settings));
        if (old.order, old.locality_wait) != (new.order, new.locality_wait) {
            for (id, group) in self.lanes.iter().map(|(id, lane)| (*id, lane.group.clone())).collect::<Vec<_>>() {
                self.replan(now_ms, id, group);
            }
        }
    }

    fn list_nodes(&self) -> Vec<NodeView> {
        let views = self.fleet.iter().filter(|(_, host)| host.info.listed).map(|(node, host)| NodeView {
            name: host.info.name.clone(),
            state: host.info.state,
            cpus: Milli(host.info.capacity.cpus),
            cpus_used: Milli(host.used.cpus),
            mem: host.info.capacity.mem,
            mem_used: host.used.mem,
            gpus: Milli(host.info.capacity.gpu_total()),
            gpus_used: Milli(host.used.gpu_total()),
            cpu_usage: f64::from(host.load.cpu_permille) / 10.0,
            mem_usage: host.load.mem,
            running: host.bookings.values().filter(|booking| booking.awaits.is_empty()).count() as u32,
            labels: host.info.labels.clone(),
            provisioned: self.provisions.held_by(node),
            flagged: host.info.flagged,
            version: host.info.version.clone(),
        });
        let mut views: Vec<NodeView> = views.collect();
        views.sort_by_cached_key(|view| natural_key(&view.name));
        views
    }
}
