//! The Node machine: one worker's connection, lease and attempts.

mod attempts;
mod backoff;
mod calls;
mod gangs;
mod held_back;
mod leader;
mod lease;
mod output;
mod pace;
mod session;
mod succession;
mod successors;

use std::{collections::BTreeMap, sync::Arc};

use allot_common::{
    failure::Failure,
    ids::{AttemptId, JobId, NodeId},
    pools::{POOL_LABEL, parse_node_name},
    refuse,
    selector::{Labels, check_label, check_label_count},
    states::{NodeState, Outcome},
    units::Span,
    wire::{
        client::NodeAction,
        worker::{Reading, Terms},
    },
};
use rustc_hash::FxHashMap;

use self::{backoff::Backoff, leader::Leader, pace::Pace, succession::Succession};
pub use crate::messages::{Dispatch, GangMessage, NodeInfo, NodeMessage};
use crate::{
    effects::{Alarm, Effects, Machine, Outgoing},
    messages::{Answer, Closure, LinkId, Message, PlacerMessage, RootMessage},
    record::{NodeRecord, Record},
    room::Room,
    settings::Settings,
};

/// One node.
pub struct Node {
    id: NodeId,
    settings: Arc<Settings>,
    record: NodeRecord,
    link: Option<Attachment>,
    /// The latest connection that joined. A join on an earlier one has been overtaken.
    latest_link: LinkId,
    /// When its tasks are surely dead, unless it is heard from. It counts only while the record has a lease.
    expires_ms: u64,
    closes_ms: Option<u64>,
    attempts: FxHashMap<AttemptId, Held>,
    /// What they hold together.
    used: Room,
    /// The gangs whose rank 0 is here, until every member is dead.
    led: FxHashMap<AttemptId, Leader>,
    /// The port of each attempt that is a member of a gang, and may run.
    cleared: BTreeMap<AttemptId, u16>,
    succession: Option<Box<Succession>>,
    backoff: Backoff,
    /// When to see whether its paced attempts still have readers.
    reader_check_ms: Option<u64>,
    /// The last paced job that was found to have none.
    unread: Option<JobId>,
    stopping: bool,
    /// While reports are held back: when each cancelled attempt is dead, if the connection that it was told on lasts.
    overdue: BTreeMap<(LinkId, AttemptId), u64>,
    alarm: Alarm,
}

/// What the node knows of its worker's connection.
struct Attachment {
    id: LinkId,
    heard_ms: u64,
    terms: Terms,
    leaving: bool,
}

struct Held {
    dispatch: Arc<Dispatch>,
    stop: Option<Outcome>,
    /// The last one that was passed on.
    reading: Option<Box<Reading>>,
    pace: Option<Box<Pace>>,
}

impl Machine for Node {
    type Message = NodeMessage;

    fn handle(&mut self, now_ms: u64, message: NodeMessage, effects: &mut Effects) {
        match message {
            NodeMessage::Worker(link, message) => self.on_worker(now_ms, link, message, effects),
            NodeMessage::Closed(link) if self.is_linked(link) => self.disconnect("its connection closed", effects),
            NodeMessage::Closed(_) => {}
            NodeMessage::Assign(dispatches) => self.assign(now_ms, dispatches, effects),
            NodeMessage::Stop(attempt, outcome) => match self.led.get_mut(&attempt) {
                Some(leader) => leader.stop(outcome, effects),
                None => self.stop(attempt, outcome, effects),
            },
            NodeMessage::Gang(attempt, message) => self.on_gang(now_ms, attempt, *message, effects),
            NodeMessage::Queue(model, tasks) => self.queue(now_ms, &model, tasks, effects),
            NodeMessage::Recall(doomed) => {
                self.recall(effects);
                doomed.into_iter().for_each(|(job, group_id, positions)| self.doom(job, group_id, &positions, effects));
            }
            NodeMessage::Signal(attempt, signal) => self.signal(attempt, signal, effects),
            NodeMessage::ReportsHeldBack => self.end_cancelled(now_ms, effects),
            NodeMessage::Blame => self.blame(now_ms, effects),
            NodeMessage::Read(attempt, rank, stream, up_to) => self.on_read(attempt, rank, stream, up_to, effects),
            NodeMessage::Unread(job) => self.on_unread(job, effects),
            // A pool knows only what the node held a moment ago, and so never declares tasks dead.
            NodeMessage::Act(ticket, NodeAction::Forget)
                if !ticket.is_awaited() && (!self.attempts.is_empty() || self.succession.is_some()) => {}
            NodeMessage::Act(ticket, action) => {
                match self.act(now_ms, action, effects) {
                    Ok(()) => effects.confirm(ticket, Answer::Done),
                    Err(failure) => effects.refuse(ticket, failure),
                }
                if self.record.is_void() {
                    effects.send(Message::Placer(PlacerMessage::Forgotten(self.id, ticket)));
                }
            }
            NodeMessage::Call(ticket, call) => self.call(ticket, call, effects),
            NodeMessage::Configure(settings) => {
                self.settings = settings;
                self.offer_terms(now_ms, effects);
            }
            NodeMessage::Shutdown => {
                self.stopping = true;
                self.offer_terms(now_ms, effects);
                effects.send(Message::Root(RootMessage::LeaseExtended));
            }
            NodeMessage::Tick if self.alarm.rang(now_ms) => self.tick(now_ms, effects),
            NodeMessage::Tick => {}
        }
        if self.recall_ms().is_some_and(|at_ms| now_ms >= at_ms || !self.is_open()) {
            self.recall(effects);
        }
        let silence = self.link.as_ref().map(|link| link.heard_ms + link.terms.silence_ms);
        let expiry = self.record.lease_ms.map(|_| self.expires_ms);
        let next = [silence, expiry, self.backoff.resting_until_ms, self.reader_check_ms, self.recall_ms()]
            .into_iter()
            .flatten()
            .min();
        if let Some(at_ms) = next.filter(|at_ms| *at_ms < Span::FOREVER.ms) {
            self.alarm.set(at_ms, Message::Node(self.id, NodeMessage::Tick), effects);
        }
    }
}

impl Node {
    /// A node without a connection. A lease in its record is counted afresh from now.
    pub(crate) fn new(id: NodeId, settings: Arc<Settings>, now_ms: u64, record: NodeRecord) -> Self {
        Self {
            id,
            settings,
            expires_ms: lease::expiry(now_ms, record.lease_ms.unwrap_or(0)),
            record,
            link: None,
            latest_link: LinkId(0),
            closes_ms: None,
            attempts: FxHashMap::default(),
            used: Room::default(),
            led: FxHashMap::default(),
            cleared: BTreeMap::new(),
            succession: None,
            backoff: Backoff::default(),
            reader_check_ms: None,
            unread: None,
            stopping: false,
            overdue: BTreeMap::new(),
            alarm: Alarm::default(),
        }
    }

    fn labels(&self) -> Labels {
        let mut labels = self.record.offer.labels.clone();
        labels.insert("node".into(), self.record.name.clone());
        labels.extend(parse_node_name(&self.record.name).map(|(pool, _)| (POOL_LABEL.into(), pool.into())));
        for (key, value) in &self.record.overrides {
            match value {
                Some(value) => labels.insert(key.clone(), value.clone()),
                None => labels.remove(key),
            };
        }
        labels
    }

    pub(crate) fn info(&self) -> NodeInfo {
        NodeInfo {
            name: self.record.name.clone(),
            state: self.state(),
            closure: self.closure(),
            drained: self.record.drained,
            listed: !self.record.forgotten,
            flagged: self.backoff.is_flagged(),
            capacity: Room::of(&self.record.offer),
            labels: self.labels(),
            address: self.record.offer.address.clone(),
            version: self.record.offer.version.clone(),
            capabilities: self.record.offer.capabilities.clone(),
            closes_ms: self.closes_ms,
            drain_reason: self.record.drain_reason.clone(),
        }
    }

    fn state(&self) -> NodeState {
        match &self.link {
            Some(link) if link.leaving || self.record.drained => NodeState::Draining,
            Some(_) => NodeState::Up,
            None if self.record.lease_ms.is_some() => NodeState::Unreachable,
            None => NodeState::Gone,
        }
    }

    fn closure(&self) -> Option<Closure> {
        match self.state() {
            NodeState::Gone => Some(Closure::Gone),
            _ if self.record.drained => Some(Closure::Drained),
            NodeState::Draining => Some(Closure::Leaving),
            NodeState::Unreachable => Some(Closure::Unreachable),
            NodeState::Up if self.stopping => Some(Closure::MasterStopping),
            NodeState::Up => self.backoff.resting_until_ms.map(|_| Closure::BackedOff),
        }
    }

    fn is_open(&self) -> bool {
        self.closure().is_none()
    }

    fn is_linked(&self, id: LinkId) -> bool {
        self.link.as_ref().is_some_and(|link| link.id == id)
    }

    fn save(&self, effects: &mut Effects) {
        effects.record(Record::Node(self.id, Box::new(self.record.clone())));
    }

    fn announce(&self, effects: &mut Effects) {
        effects.send(Message::Placer(PlacerMessage::Node(self.id, Box::new(self.info()))));
    }

    fn notice(&self, what: impl std::fmt::Display, effects: &mut Effects) {
        effects.now(Outgoing::Notice(format!("node {} {what}", self.record.name)));
    }

    fn tick(&mut self, now_ms: u64, effects: &mut Effects) {
        if self.link.as_ref().is_some_and(|link| now_ms >= link.heard_ms + link.terms.silence_ms) {
            self.disconnect("its heartbeats stopped", effects);
        }
        if self.record.lease_ms.is_some() && now_ms >= self.expires_ms {
            self.depart(now_ms, "its lease ran out", effects);
        }
        if self.backoff.resting_until_ms.take_if(|until_ms| now_ms >= *until_ms).is_some() {
            self.announce(effects);
        }
        self.check_readers(now_ms, effects);
    }

    fn blame(&mut self, now_ms: u64, effects: &mut Effects) {
        if let Some(ms) = self.backoff.blame(now_ms) {
            self.notice(
                format_args!("keeps failing tasks that succeed elsewhere; it gets none for {}", Span { ms }),
                effects,
            );
            self.announce(effects);
        }
    }

    fn act(&mut self, now_ms: u64, action: NodeAction, effects: &mut Effects) -> Result<(), Failure> {
        match action {
            NodeAction::Drain => self.record.drained = true,
            NodeAction::DrainFor(reason) => (self.record.drained, self.record.drain_reason) = (true, Some(reason)),
            NodeAction::Resume => (self.record.drained, self.backoff) = (false, Backoff::default()),
            NodeAction::Forget if self.link.is_some() => {
                refuse!("node {} is connected, so its tasks are alive; stop its worker first", self.record.name)
            }
            NodeAction::Forget => {
                if self.record.lease_ms.is_some() {
                    self.depart(now_ms, "an admin declared its tasks dead", effects);
                }
                (self.record.forgotten, self.record.drained) = (true, false);
                self.record.overrides.clear();
            }
            NodeAction::Label(changes) if changes.iter().any(|(key, _)| key == "node") => {
                refuse!("the label `node` is always the node's name; choose another key")
            }
            NodeAction::Label(changes) => {
                changes.iter().try_for_each(|(key, value)| check_label(key, value.as_deref().unwrap_or("")))?;
                let added = changes.iter().filter(|(key, _)| !self.record.overrides.contains_key(key)).count();
                if added > 0 {
                    check_label_count(self.record.overrides.len() + added)?;
                }
                self.record.overrides.extend(changes);
                self.recall(effects);
            }
        }
        self.record.drain_reason.take_if(|_| !self.record.drained);
        self.save(effects);
        self.announce(effects);
        Ok(())
    }
}
