//! What each account has running and may spend, and so whose turn it is.

use std::{
    collections::{BTreeSet, VecDeque},
    ops::Bound,
};

use allot_common::{config::AccountConfig, limits::LEVELS, units::Milli};

use super::host::Booking;
use crate::{
    messages::Standing,
    record::{Amounts, Level},
    settings::{AccountId, Settings},
};

/// Where an account stands among the others. The least goes first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Turn {
    pub(super) level: Level,
    share: u64,
    served: u64,
    pub(super) account: AccountId,
}

/// One account's running counts, and its last word.
#[derive(Default)]
pub(super) struct Share {
    pub(super) level: Option<Level>,
    pub(super) balances: Amounts,
    pub(super) booked: u32,
    /// What its bookings draw at each level.
    pub(super) draws: [i64; LEVELS + 1],
    /// What it will pay for the preemptions that its last word does not include.
    promised: Amounts,
    /// Those of them that are transfers already, by id.
    unconfirmed: VecDeque<(u64, Level, i64)>,
    /// When it last had a task placed, in placements.
    served: u64,
    /// Where it is among the turns, and whether that may be out of date.
    turn: Option<Turn>,
    touched: bool,
}

/// Who pays for a victim, at which level, and the price that is set aside.
pub(super) type Promise = (AccountId, Level, i64);

#[derive(Default)]
pub(super) struct Shares {
    shares: Vec<Share>,
    placements: u64,
    /// The accounts that have work and may start it, in order.
    turns: BTreeSet<Turn>,
    touched: Vec<AccountId>,
}

impl Shares {
    pub(super) fn grow_to(&mut self, accounts: u32) {
        self.shares.resize_with(accounts as usize, Share::default);
    }

    pub(super) fn of(&self, account: AccountId) -> &Share {
        &self.shares[account.0 as usize]
    }

    fn of_mut(&mut self, account: AccountId) -> &mut Share {
        self.touch(account);
        &mut self.shares[account.0 as usize]
    }

    /// Notes that an account's turn may have changed.
    pub(super) fn touch(&mut self, account: AccountId) {
        if !std::mem::replace(&mut self.shares[account.0 as usize].touched, true) {
            self.touched.push(account);
        }
    }

    pub(super) fn update_turns(&mut self, settings: &Settings, has_work: impl Fn(AccountId) -> bool) {
        while let Some(account) = self.touched.pop() {
            let turn = self.turn(account, &settings.account(account).config).filter(|_| has_work(account));
            let share = &mut self.shares[account.0 as usize];
            share.touched = false;
            if share.turn != turn {
                std::mem::replace(&mut share.turn, turn).inspect(|before| _ = self.turns.remove(before));
                self.turns.extend(turn);
            }
        }
    }

    /// The turns as last updated, from the first or from after one.
    pub(super) fn turns_after(&self, passed: Option<Turn>) -> impl Iterator<Item = Turn> {
        self.turns.range((passed.map_or(Bound::Unbounded, Bound::Excluded), Bound::Unbounded)).copied()
    }

    /// Checks the turn of every account but those whose queue is `flipped`, or that are known to need an update.
    pub(super) fn check_turns(&self, settings: &Settings, has_work: impl Fn(AccountId) -> bool, flipped: &[AccountId]) {
        assert_eq!(self.turns, self.shares.iter().filter_map(|share| share.turn).collect());
        for (share, account) in self.shares.iter().zip((0..).map(AccountId)) {
            let turn = self.turn(account, &settings.account(account).config).filter(|_| has_work(account));
            assert!(share.turn == turn || share.touched || flipped.contains(&account), "the turn of {account:?}");
        }
    }

    /// An account's turn, if it may start a task.
    fn turn(&self, account: AccountId, config: &AccountConfig) -> Option<Turn> {
        let Share { level, booked, draws, served, .. } = *self.of(account);
        let level = level.filter(|_| config.max_parallel.is_none_or(|most| booked < most))?;
        let rate = config.rate.get(level.index()).unwrap_or(&Milli::ONE).0.max(1);
        Some(Turn { level, share: (draws[level.index()] as u64).saturating_mul(1 << 16) / rate, served, account })
    }

    /// Takes in an account's word. Says whether its level has changed.
    pub(super) fn hear(&mut self, account: AccountId, standing: &Standing) -> bool {
        let share = self.of_mut(account);
        while let Some((_, level, price)) = share.unconfirmed.pop_front_if(|(id, _, _)| *id <= standing.last_transfer) {
            share.promised[level.index()] -= price;
        }
        share.balances = standing.balances;
        std::mem::replace(&mut share.level, standing.level) != standing.level
    }

    /// Sends an account to the back of those that are otherwise equal.
    pub(super) fn serve(&mut self, account: AccountId) {
        self.placements += 1;
        self.of_mut(account).served = self.placements;
    }

    /// Counts one more, or one fewer, booking at a level.
    pub(super) fn count(&mut self, booking: &Booking, level: Level, more: bool) {
        if !booking.is_first() {
            return;
        }
        let (share, step) = (self.of_mut(booking.dispatch.account), if more { 1 } else { -1 });
        share.booked = share.booked.wrapping_add_signed(step);
        share.draws[level.index()] += i64::from(step) * booking.draw;
    }

    pub(super) fn can_afford(&self, (account, level, price): Promise) -> bool {
        self.of(account).balances[level.index()] - self.of(account).promised[level.index()] >= price
    }

    pub(super) fn promise(&mut self, (account, level, price): Promise) {
        self.of_mut(account).promised[level.index()] += price;
    }

    /// Ends a promise: at once, or when the account's word includes the transfer that paid it.
    pub(super) fn redeem(&mut self, (account, level, price): Promise, transfer: Option<u64>) {
        match transfer {
            Some(id) => self.of_mut(account).unconfirmed.push_back((id, level, price)),
            None => self.of_mut(account).promised[level.index()] -= price,
        }
    }

    /// Whether every transfer has been confirmed.
    pub(super) fn is_settled(&self) -> bool {
        self.shares.iter().all(|share| share.promised == Amounts::default())
    }

    /// Checks the counts against the bookings, and against the promises for victims that still run.
    pub(super) fn check<'a>(
        &self,
        bookings: impl Iterator<Item = &'a Booking>,
        promises: impl Iterator<Item = Promise>,
    ) {
        let mut fresh = Self::default();
        fresh.grow_to(self.shares.len() as u32);
        bookings.for_each(|booking| fresh.count(booking, booking.level, true));
        promises.for_each(|promise| fresh.promise(promise));
        for (share, mut fresh) in self.shares.iter().zip(fresh.shares) {
            share.unconfirmed.iter().for_each(|(_, level, price)| fresh.promised[level.index()] += price);
            assert_eq!((share.booked, share.draws, share.promised), (fresh.booked, fresh.draws, fresh.promised));
        }
    }
}
