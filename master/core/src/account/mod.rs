//! The Account machine: balances, and the level and cost of running tasks.

mod buckets;
mod running;

use std::{mem, sync::Arc};

use allot_common::{units::Milli, view::AccountView};

use self::{buckets::Buckets, running::Running};
pub use crate::messages::{AccountMessage, Standing};
use crate::{
    effects::{Alarm, Effects, Machine},
    messages::{Answer, Message, Move, PlacerMessage, Ticket, Work},
    record::{Amounts, Attempt, Ledger, Level, Record, Usage, core_seconds},
    settings::{AccountId, Settings},
};

const TICK_MS: u64 = 1000;
/// Without quota there is nothing to decide, only usage to write down.
const IDLE_TICK_MS: u64 = 60_000;
/// The costs of running tasks are written only after some have changed level, and on average no more than this many
/// in a tick. A crash may so forget the latest moves of a large account, which the next tick makes again.
const COSTS_PER_TICK: u32 = 100;

/// One account.
pub struct Account {
    id: AccountId,
    settings: Arc<Settings>,
    buckets: Buckets,
    running: Running,
    settled_ms: u64,
    last_transfer: u64,
    /// Since the last ledger.
    usage: Usage,
    /// When the costs of its running tasks were last written, and whether any has changed level since.
    costs_ms: Option<u64>,
    moved: bool,
    told: Option<Level>,
    alarm: Alarm,
}

impl Machine for Account {
    type Message = AccountMessage;

    fn handle(&mut self, now_ms: u64, message: AccountMessage, effects: &mut Effects) {
        self.settle(now_ms);
        match message {
            AccountMessage::Work(work) => self.on_work(now_ms, work, effects),
            AccountMessage::Transfer(id, amounts) => {
                self.receive(id, amounts);
                self.tell(Vec::new(), effects);
            }
            AccountMessage::Configure(settings) => {
                self.buckets.configure(&settings.account(self.id).config);
                (self.settings, self.costs_ms) = (settings, None);
                self.tick(now_ms, effects);
            }
            AccountMessage::List(ticket, views) => self.list(now_ms, ticket, views, effects),
            AccountMessage::Shutdown(ticket) => {
                self.update_ledger(now_ms, effects);
                match self.next() {
                    Some(next) => effects.send(Message::Account(next, AccountMessage::Shutdown(ticket))),
                    None => effects.tell(ticket, Answer::Done),
                }
            }
            AccountMessage::Tick if self.alarm.rang(now_ms) => self.tick(now_ms, effects),
            AccountMessage::Tick => {}
        }
        if self.running.count() > 0 || !self.buckets.is_full() || self.usage != Usage::default() {
            let period_ms = if self.buckets.has_quota() { TICK_MS } else { IDLE_TICK_MS };
            self.alarm.set(now_ms + period_ms, Message::Account(self.id, AccountMessage::Tick), effects);
        }
    }
}

impl Account {
    /// An account as its ledger left it. Nothing was drawn or added since. It needs a `Configure` first.
    pub(crate) fn new(id: AccountId, settings: Arc<Settings>, now_ms: u64, ledger: &Ledger) -> Self {
        Self {
            id,
            settings,
            buckets: Buckets { rates: Amounts::default(), caps: ledger.caps, balances: ledger.balances },
            running: Running::default(),
            settled_ms: now_ms,
            last_transfer: ledger.last_transfer,
            usage: Usage::default(),
            costs_ms: None,
            moved: false,
            told: None,
            alarm: Alarm::default(),
        }
    }

    /// Counts a running attempt, at the level and cost that it has come to.
    pub(crate) fn start(&mut self, now_ms: u64, attempt: &Attempt, level: Level, cost: Amounts) {
        self.running.start(now_ms, attempt, self.settings.draw(attempt), level, cost);
    }

    pub(crate) fn receive(&mut self, transfer: u64, amounts: Amounts) {
        self.buckets.balances.iter_mut().zip(amounts).for_each(|(balance, amount)| *balance += amount);
        self.last_transfer = transfer;
    }

    fn on_work(&mut self, now_ms: u64, mut work: Work, effects: &mut Effects) {
        for attempt in mem::take(&mut work.started) {
            self.start(now_ms, &attempt, attempt.level, starting_cost(&attempt));
        }
        for ended in &mut work.ended {
            ended.cost = self.running.end(now_ms, ended.attempt).unwrap_or(ended.cost);
            if let Some(heir) = &ended.heir {
                self.start(now_ms, &heir.attempt, heir.attempt.level, Amounts::default());
            }
        }
        if self.level() != self.told {
            self.tell(Vec::new(), effects);
        }
        if work.concerns_placer() {
            effects.send(Message::Placer(PlacerMessage::Work(work)));
        }
    }

    fn settle(&mut self, now_ms: u64) {
        let elapsed_ms = (now_ms - mem::replace(&mut self.settled_ms, now_ms)) as i64;
        if elapsed_ms == 0 {
            return;
        }
        self.buckets.settle(elapsed_ms, &self.running.draws);
        for (level, (cpus, gpus)) in self.usage.iter_mut().enumerate() {
            *cpus += self.running.cpus[level] * elapsed_ms;
            *gpus += self.running.gpus[level] * elapsed_ms;
        }
    }

    fn tick(&mut self, now_ms: u64, effects: &mut Effects) {
        let moves = self.running.rebalance(now_ms, &self.buckets);
        self.moved |= !moves.is_empty();
        self.write_ledger(now_ms, effects);
        if self.buckets.has_quota() || !moves.is_empty() || self.level() != self.told {
            self.tell(moves, effects);
        }
    }

    fn write_ledger(&mut self, now_ms: u64, effects: &mut Effects) {
        let pause_ms =
            u64::from(self.running.count().saturating_sub(COSTS_PER_TICK)) * TICK_MS / u64::from(COSTS_PER_TICK);
        // The store takes a ledger whose costs have no age for one that holds them.
        let is_due = |costs_ms| now_ms == costs_ms || self.moved && now_ms >= costs_ms + pause_ms;
        let mut costs = Vec::new();
        if !self.buckets.has_quota() || self.costs_ms.is_none_or(is_due) {
            costs.extend(self.running.costs(now_ms).take_while(|_| self.buckets.has_quota()));
            (self.costs_ms, self.moved) = (Some(now_ms), false);
        }
        let ledger = Ledger {
            at_ms: now_ms,
            balances: self.buckets.balances,
            caps: self.buckets.caps,
            last_transfer: self.last_transfer,
            costs,
            costs_age_ms: now_ms - self.costs_ms.unwrap_or(now_ms),
        };
        effects.record(Record::Ledger(
            self.settings.account(self.id).name.clone(),
            Box::new(ledger),
            Box::new(mem::take(&mut self.usage)),
        ));
    }

    /// Writes the ledger, unless the stored one still holds.
    fn update_ledger(&mut self, now_ms: u64, effects: &mut Effects) {
        if self.usage != Usage::default() || !self.buckets.is_full() {
            self.write_ledger(now_ms, effects);
        }
    }

    fn next(&self) -> Option<AccountId> {
        Some(AccountId(self.id.0 + 1)).filter(|next| next.0 < self.settings.account_count())
    }

    fn level(&self) -> Option<Level> {
        Some(self.buckets.in_credit(0))
            .filter(|level| *level != Level::FREE || self.settings.account(self.id).config.free)
    }

    fn tell(&mut self, moves: Vec<Move>, effects: &mut Effects) {
        self.told = self.level();
        let standing =
            Standing { level: self.told, balances: self.buckets.balances, last_transfer: self.last_transfer, moves };
        effects.send(Message::Placer(PlacerMessage::Standing(self.id, Box::new(standing))));
    }

    fn list(&mut self, now_ms: u64, ticket: Ticket, mut views: Vec<AccountView>, effects: &mut Effects) {
        self.update_ledger(now_ms, effects);
        let account = self.settings.account(self.id);
        let seconds =
            |amounts: &Amounts| amounts[..account.config.rate.len()].iter().copied().map(core_seconds).collect();
        views.extend(account.listed.then(|| AccountView {
            name: account.name.to_string(),
            rate: account.config.rate.clone(),
            balance: seconds(&self.buckets.balances),
            cap: seconds(&self.buckets.caps),
            level: self.level().and_then(Level::paid),
            free: account.config.free,
            running: self.running.count(),
            cpus_used: Milli(self.running.cpus.iter().sum::<i64>() as u64),
            max_parallel: account.config.max_parallel,
        }));
        if let Some(next) = self.next() {
            effects.send(Message::Account(next, AccountMessage::List(ticket, views)));
        } else {
            views.sort_by(|a, b| a.name.cmp(&b.name));
            effects.tell(ticket, Answer::Accounts(views));
        }
    }
}

/// The level and cost of an open attempt, as of its account's last ledger, which may list them as `written`.
pub(crate) fn recovered_cost(
    attempt: &Attempt,
    draw: i64,
    ledger: &Ledger,
    written: Option<(Level, Amounts)>,
) -> (Level, Amounts) {
    let (level, mut cost) = written.unwrap_or((attempt.level, starting_cost(attempt)));
    let ran_ms = if written.is_some() { u64::MAX } else { ledger.at_ms.saturating_sub(attempt.started_ms) };
    if let Some(at_level) = cost.get_mut(level.index()) {
        *at_level += draw * ran_ms.min(ledger.costs_age_ms) as i64;
    }
    (level, cost)
}

/// What was paid to make room for an attempt counts as drawn by it.
fn starting_cost(attempt: &Attempt) -> Amounts {
    std::array::from_fn(|level| if level == attempt.level.index() { attempt.paid } else { 0 })
}
