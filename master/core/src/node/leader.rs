//! Leading a gang: none runs until all are staged, all stop when one fails, and it ends when all are dead.
//!
//! To its job and to the placer, a gang so starts, is stopped and ends like any attempt on the node of its rank 0.

use std::{collections::BTreeSet, sync::Arc};

use allot_common::{
    ids::AttemptId,
    spec::Launchers,
    states::{Outcome, Phase},
    units::Milli,
    wire::worker::{Consumption, Ending, Peer, Reading, Seat},
};

use crate::{
    effects::{Effects, Outgoing},
    gang::{GangProgress, GangRecord, Member},
    messages::{Dispatch, Ended, GangMessage, JobMessage, Message, NodeMessage},
    record::{Amounts, Attempt, Record},
};

/// When one member dies, the others' programs often fail before they can be stopped. So of several outcomes the one
/// that stands is the first here, which is the likeliest cause.
const CAUSES: [Outcome; 6] =
    [Outcome::Lost, Outcome::Preempted, Outcome::OutOfMemory, Outcome::TimedOut, Outcome::NotStarted, Outcome::Failed];

pub(super) struct Leader {
    dispatch: Arc<Dispatch>,
    /// The ranks that are not staged yet.
    awaited: BTreeSet<u32>,
    port: u16,
    /// How the members were told to end, and whether that came from the placer.
    stop: Option<(Outcome, bool)>,
    /// In the order in which they came.
    endings: Vec<(u32, Ending)>,
    /// By rank.
    readings: Vec<(Phase, Option<Consumption>)>,
}

impl Leader {
    fn new(dispatch: Arc<Dispatch>) -> Self {
        let size = dispatch.attempt.members().len();
        let (awaited, readings) = ((0..size as u32).collect(), vec![(Phase::Queued, None); size]);
        Self { dispatch, awaited, port: 0, stop: None, endings: Vec::new(), readings }
    }

    pub(super) fn start(dispatch: Arc<Dispatch>, effects: &mut Effects) -> Self {
        let attempt = &dispatch.attempt;
        effects.record(Record::Started(attempt.clone()));
        record(attempt.id, GangRecord::Formed(attempt.members().into()), effects);
        effects.send(Message::Job(attempt.id.job, JobMessage::Started(vec![attempt.clone()])));
        for member in dispatch.members() {
            let node = member.attempt.node;
            effects.send(Message::Node(node, NodeMessage::Gang(attempt.id, Box::new(GangMessage::Enlist(member)))));
        }
        Self::new(dispatch)
    }

    /// Members that wait say so again when their workers join.
    pub(super) fn restore(dispatch: Arc<Dispatch>, progress: &GangProgress) -> Self {
        let mut leader = Self::new(dispatch);
        let mut unheard = leader.awaited.clone();
        for rank in progress.enlisted.iter().chain(progress.endings.iter().map(|(rank, _)| rank)) {
            unheard.remove(rank);
        }
        let dropped =
            Ending::explained(Outcome::Preempted, "the master was restarted before every member had its part");
        let mut endings = progress.endings.clone();
        endings.sort_by_key(|(_, ending)| ending.ran_ms);
        endings.extend(unheard.into_iter().map(|rank| (rank, dropped.clone())));
        endings.into_iter().for_each(|(rank, ending)| leader.note_ending(rank, ending));
        leader.awaited.retain(|_| progress.port.is_none());
        leader
    }

    /// Obeys the placer.
    pub(super) fn stop(&mut self, outcome: Outcome, effects: &mut Effects) {
        // A member may have died of the very warning that another answers with a requeue.
        if outcome == Outcome::Requeued && self.stop.is_some_and(|(_, is_ordered)| !is_ordered) {
            self.stop = Some((outcome, true));
        }
        self.stop_members(outcome, true, effects);
    }

    /// Takes in a member's news. Says whether the gang has ended.
    pub(super) fn hear(&mut self, news: GangMessage, effects: &mut Effects) -> bool {
        match news {
            GangMessage::Staged(rank, port) => self.on_staged(rank, port, effects),
            GangMessage::Measured(rank, reading) => {
                self.readings[rank as usize] = (reading.phase, reading.used);
                self.post(effects);
            }
            GangMessage::Ended(rank, ending) => {
                self.note_ending(rank, ending);
                return self.review(effects);
            }
            GangMessage::Resume => return self.review(effects),
            GangMessage::Enlist(_) | GangMessage::Go(_) | GangMessage::Stop(_) => {}
        }
        false
    }

    fn on_staged(&mut self, rank: u32, port: u16, effects: &mut Effects) {
        if rank == 0 {
            self.port = port;
        }
        if self.awaited.remove(&rank) && self.awaited.is_empty() && self.stop.is_none() && self.endings.is_empty() {
            record(self.dispatch.attempt.id, GangRecord::Cleared(self.port), effects);
            self.tell_members(|| GangMessage::Go(self.port), effects);
        }
    }

    fn note_ending(&mut self, rank: u32, ending: Ending) {
        self.readings[rank as usize] = (Phase::Fetching, ending.used);
        self.endings.push((rank, ending));
    }

    /// Ends the gang if every member is dead, and says so. Otherwise stops the rest, if they have no reason to go on.
    fn review(&mut self, effects: &mut Effects) -> bool {
        let is_over = self.endings.len() == self.readings.len();
        if is_over {
            self.end(effects);
        } else if self.stop == Some((Outcome::Preempted, true))
            && self.endings.iter().any(|(rank, _)| self.runs_alone(*rank))
        {
            // Those that are held need not sit out the time of a warning.
            self.tell_members(|| GangMessage::Stop(Outcome::Cancelled), effects);
        } else if self.endings.iter().any(|(rank, it)| it.outcome != Outcome::Succeeded || self.runs_alone(*rank)) {
            self.stop_members(Outcome::Cancelled, false, effects);
        }
        is_over
    }

    fn stop_members(&mut self, outcome: Outcome, is_ordered: bool, effects: &mut Effects) {
        if self.stop.is_none() {
            self.stop = Some((outcome, is_ordered));
            self.tell_members(|| GangMessage::Stop(outcome), effects);
            self.post(effects);
        }
    }

    fn tell_members(&self, message: impl Fn() -> GangMessage, effects: &mut Effects) {
        let attempt = &self.dispatch.attempt;
        for Member { node, .. } in attempt.members() {
            effects.send(Message::Node(*node, NodeMessage::Gang(attempt.id, Box::new(message()))));
        }
    }

    /// Whether the other members are only held for this one.
    fn runs_alone(&self, rank: u32) -> bool {
        rank == 0 && self.dispatch.group.spec.launchers == Launchers::First
    }

    /// The memory of the member that took the most, which is what `--mem` must cover, and the time of them all.
    fn used(&self) -> Option<Consumption> {
        let each = self.readings.iter().filter_map(|(_, used)| *used);
        each.reduce(|sum, it| Consumption { cpu_us: sum.cpu_us.saturating_add(it.cpu_us), ..sum.at_least(it) })
    }

    /// A gang has come as far as its hindmost member.
    fn post(&self, effects: &mut Effects) {
        let ranks =
            self.readings.iter().zip(0..).filter(|(_, rank)| self.awaited.is_empty() || self.awaited.contains(rank));
        let hindmost = ranks.map(|((phase, _), _)| *phase).min();
        let phase = hindmost.filter(|_| self.stop.is_none()).unwrap_or(Phase::Stopping);
        effects.now(Outgoing::Readings(vec![Reading { attempt: self.dispatch.attempt.id, phase, used: self.used() }]));
    }

    /// The member whose ending is the gang's.
    fn decisive(&self) -> &(u32, Ending) {
        let ordered = self.stop.filter(|(_, is_ordered)| *is_ordered).map(|(outcome, _)| outcome);
        let weight = |(rank, ending): &&(u32, Ending)| match ending.outcome {
            Outcome::Succeeded if self.runs_alone(*rank) => (0, 0),
            Outcome::Succeeded => (4, *rank as usize),
            outcome if Some(outcome) == ordered => (1, *rank as usize),
            Outcome::Cancelled => (3, 0),
            outcome => (2, CAUSES.iter().position(|cause| *cause == outcome).unwrap_or(0)),
        };
        self.endings.iter().min_by_key(weight).expect("a gang has a member")
    }

    fn end(&self, effects: &mut Effects) {
        let (attempt, (rank, decisive)) = (&self.dispatch.attempt, self.decisive());
        let ran_ms = self.endings.iter().map(|(_, ending)| ending.ran_ms).max().unwrap_or(0);
        let is_requeued = self.stop == Some((Outcome::Requeued, true)) && decisive.outcome != Outcome::Lost;
        let outcome = if is_requeued { Outcome::Requeued } else { decisive.outcome };
        let ended = Ended {
            ran_ms: 0,
            heir: None,
            attempt: attempt.id,
            node: attempt.members()[*rank as usize].node,
            outcome: Some(outcome),
            setup_failed: self.endings.iter().any(|(_, ending)| ending.setup_failed),
            may_move: attempt.may_move,
            cost: Amounts::default(),
        };
        let ending = Ending { outcome, ran_ms, used: self.used(), ..decisive.clone() };
        effects.record(Record::Ended(attempt.id, attempt.started_ms + ran_ms, ending));
        effects.after_commit(Outgoing::LastReading(attempt.id));
        effects.send(Message::Job(attempt.id.job, JobMessage::Ended(vec![ended])));
    }
}

pub(super) fn record(attempt: AttemptId, record: GangRecord, effects: &mut Effects) {
    effects.record(Record::Gang(attempt, Box::new(record)));
}

pub(super) fn tell_leader(attempt: &Attempt, news: GangMessage, effects: &mut Effects) {
    effects.send(Message::Node(attempt.first_node(), NodeMessage::Gang(attempt.id, Box::new(news))));
}

/// What a member's worker is told of its gang.
pub(super) fn seat(dispatch: &Dispatch) -> Option<Box<Seat>> {
    let gang = dispatch.attempt.gang.as_ref()?;
    let peer = |member: &Member| Peer { address: member.address.clone(), cpus: Milli(member.grant.cpus) };
    let held = gang.rank > 0 && dispatch.group.spec.launchers == Launchers::First;
    Some(Box::new(Seat { rank: gang.rank, held, peers: gang.members.iter().map(peer).collect() }))
}
