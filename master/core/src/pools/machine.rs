//! One machine of a pool, from before its `start` until it is surely gone. All that time it counts towards `max`.

use allot_common::{pools::PoolConfig, states::NodeState, view::PoolWorkerState, wire::client::NodeAction};

use crate::{messages::Sighting, pool_record::Stage};

/// A machine that is still there this long after its `stop` gets another.
const LINGER_MS: u64 = 60_000;
/// So many listings in a row must lack a machine before that is believed. A new one may take time to show.
const MISSES: u32 = 2;

pub(super) struct PoolMachine {
    pub(super) stage: Stage,
    /// When it entered that stage, or when this master started.
    since_ms: u64,
    /// Whether its `start` or its `stop` is running.
    pub(super) has_errand: bool,
    /// No `stop` runs before this: the last one has failed, or an earlier master's `start` may still be running.
    stops_from_ms: u64,
    failed_stops: u32,
    /// When its `stop` succeeded.
    stopped_ms: Option<u64>,
    /// Since when no work has had a use for it.
    idle_ms: Option<u64>,
    bookings: u64,
    is_busy: bool,
    /// How many listings in a row have lacked it, and whether the one under way counts.
    misses: u32,
    is_asked_about: bool,
}

/// What became of a machine that was not leaving.
pub(super) enum Turn {
    Joined,
    /// It never will.
    Failed(String),
    /// Its worker had joined, and has ended.
    Ended,
}

/// The next step for one that is leaving.
pub(super) enum Step {
    Order(NodeAction),
    Stop,
    /// Nothing is left of it.
    Drop,
}

/// The pause after so many failures in a row.
pub(super) fn pause_ms(failures: u32) -> u64 {
    (2500 << failures.min(8)).min(600_000)
}

impl PoolMachine {
    pub(super) fn new(now_ms: u64, stage: Stage) -> Self {
        Self {
            stage,
            since_ms: now_ms,
            has_errand: false,
            stops_from_ms: 0,
            failed_stops: 0,
            stopped_ms: None,
            idle_ms: None,
            bookings: 0,
            is_busy: false,
            misses: 0,
            is_asked_about: false,
        }
    }

    /// One that an earlier master left. Its `start` is never run again, since that could double it.
    pub(super) fn restore(now_ms: u64, stage: Stage, config: &PoolConfig) -> Self {
        let stops_from_ms = if stage == Stage::Starting { now_ms + config.command_timeout.ms } else { 0 };
        Self { stops_from_ms, ..Self::new(now_ms.max(stops_from_ms), stage) }
    }

    pub(super) fn enter(&mut self, now_ms: u64, stage: Stage) {
        (self.stage, self.since_ms, self.idle_ms) = (stage, now_ms, None);
    }

    pub(super) fn is_coming(&self) -> bool {
        matches!(self.stage, Stage::Starting | Stage::Booting)
    }

    pub(super) fn will_not_stop(&self) -> bool {
        self.failed_stops > 0
    }

    /// Whether its `start` may still make it. It cannot leave meanwhile, or a restart would forget that.
    pub(super) fn is_in_the_making(&self, now_ms: u64) -> bool {
        self.stage == Stage::Starting && (self.has_errand || now_ms < self.stops_from_ms)
    }

    pub(super) fn has_been_idle(&self, now_ms: u64, config: &PoolConfig) -> bool {
        self.idle_ms.is_some_and(|since_ms| now_ms >= since_ms + config.idle.ms)
    }

    pub(super) fn is_busy(&self) -> bool {
        self.is_busy
    }

    /// Takes in its node, and whether waiting work would use it.
    pub(super) fn observe(&mut self, now_ms: u64, node: Option<&Sighting>, is_needed: bool) {
        let bookings = node.map_or(0, |node| node.bookings);
        self.is_busy = node.is_some_and(|node| node.is_busy);
        if std::mem::replace(&mut self.bookings, bookings) != bookings {
            self.idle_ms = None;
        }
        self.idle_ms = (!self.is_busy && !is_needed).then(|| self.idle_ms.unwrap_or(now_ms));
    }

    pub(super) fn turn(&self, now_ms: u64, node: Option<&Sighting>, config: &PoolConfig) -> Option<Turn> {
        let (is_gone, is_unlisted) = (node.is_none_or(|it| it.state == NodeState::Gone), self.misses >= MISSES);
        match (self.stage, node) {
            (Stage::Leaving, _) => None,
            (Stage::Up, _) => {
                (is_gone || is_unlisted && !node.is_some_and(Sighting::is_connected)).then_some(Turn::Ended)
            }
            (_, Some(_)) if !is_gone => Some(Turn::Joined),
            _ if self.is_in_the_making(now_ms) => None,
            (_, Some(_)) => Some(Turn::Failed("ended as soon as it had joined".into())),
            _ if is_unlisted => Some(Turn::Failed("has not joined, and `list` does not show it".into())),
            _ => (now_ms >= self.since_ms + config.join_timeout.ms)
                .then(|| Turn::Failed(format!("did not join within the join_timeout of {}", config.join_timeout))),
        }
    }

    /// It is drained, stopped once it runs nothing, and forgotten once its worker has gone.
    pub(super) fn leave(&mut self, now_ms: u64, node: Option<&Sighting>, config: &PoolConfig) -> Option<Step> {
        if node.is_some_and(|node| !node.drained) {
            return Some(Step::Order(NodeAction::DrainFor("its pool is stopping it".into())));
        }
        if self.is_busy || self.has_errand || now_ms < self.stops_from_ms {
            return None;
        }
        let lingers = node.is_some_and(Sighting::is_connected) || (!config.list.is_empty() && self.misses == 0);
        match self.stopped_ms {
            Some(_) if !lingers => Some(node.map_or(Step::Drop, |_| Step::Order(NodeAction::Forget))),
            Some(at_ms) if now_ms < at_ms + LINGER_MS => None,
            _ => Some(Step::Stop),
        }
    }

    pub(super) fn on_stopped(&mut self, now_ms: u64, succeeded: bool) {
        (self.has_errand, self.misses, self.is_asked_about) = (false, 0, false);
        self.stopped_ms = succeeded.then_some(now_ms);
        self.failed_stops = if succeeded { 0 } else { self.failed_stops + 1 };
        self.stops_from_ms = if succeeded { 0 } else { now_ms + pause_ms(self.failed_stops) };
    }

    /// Since when it has been waiting for a listing that lacks it.
    pub(super) fn awaits_listing_ms(&self) -> Option<u64> {
        self.stopped_ms.filter(|_| self.misses == 0)
    }

    pub(super) fn on_listing_begun(&mut self, now_ms: u64) {
        self.is_asked_about = !self.has_errand && !self.is_in_the_making(now_ms);
    }

    pub(super) fn on_listed(&mut self, is_listed: bool) {
        self.misses = if is_listed { 0 } else { self.misses + u32::from(self.is_asked_about) };
    }

    /// The times at which something may have to be done about it.
    pub(super) fn dues(&self, config: &PoolConfig) -> impl Iterator<Item = u64> {
        let join_ms = self.is_coming().then(|| self.since_ms + config.join_timeout.ms);
        let others = [self.idle_ms.map(|ms| ms + config.idle.ms), self.stopped_ms.map(|ms| ms + LINGER_MS), join_ms];
        others.into_iter().flatten().chain([self.stops_from_ms])
    }

    pub(super) fn state(&self) -> PoolWorkerState {
        match self.stage {
            Stage::Starting | Stage::Booting => PoolWorkerState::Starting,
            Stage::Up => PoolWorkerState::Up,
            Stage::Leaving if self.is_busy => PoolWorkerState::Draining,
            Stage::Leaving => PoolWorkerState::Stopping,
        }
    }
}
