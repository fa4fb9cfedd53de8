//! The rules on quota: who may evict whom, and that balances change only by use, recharge and transfers.

use std::{collections::BTreeMap, sync::Arc};

use allot_common::{config::Borrowing, ids::AttemptId, limits::LEVELS, spec::GroupSpec, states::Outcome};
use allot_core::record::{Eviction, Ledger, Level, Transfer, Usage};

use super::Audit;

#[derive(Default)]
pub(super) struct Books {
    /// Each account's last ledger. Its time is the master's start, if that was later.
    ledgers: BTreeMap<Arc<str>, Ledger>,
    transfers: Vec<Transfer>,
    /// Those that are not settled.
    evictions: BTreeMap<AttemptId, Eviction>,
    /// Every attempt that was ever to be evicted.
    victims: Vec<AttemptId>,
}

impl Books {
    pub(super) fn restarted(&mut self, now_ms: u64) {
        self.ledgers.values_mut().for_each(|ledger| ledger.at_ms = now_ms);
    }
}

impl Audit {
    pub(crate) fn is_evicting(&self) -> bool {
        !self.books.evictions.is_empty()
    }

    pub(crate) fn on_stop(&self, id: AttemptId, outcome: Outcome) {
        // Such a gang is also stopped in this way when one of its workers leaves.
        let is_warned_gang = |spec: &GroupSpec| spec.needs.nodes.is_some() && spec.launch.forewarning.is_some();
        let evicted =
            self.books.victims.contains(&id) || is_warned_gang(&self.plan(id.job).groups[id.group as usize].spec);
        assert!(outcome != Outcome::Preempted || evicted, "attempt {id} is stopped before its eviction is committed");
    }

    pub(super) fn on_eviction(&mut self, eviction: &Eviction) {
        let id = eviction.attempt;
        self.count(if eviction.payer.is_some() { "preemptions" } else { "borrowers evicted" });
        assert!(self.books.evictions.insert(id, eviction.clone()).is_none(), "attempt {id} is evicted twice");
        self.books.victims.push(id);
        self.check_victim(id);
    }

    /// An eviction and its victim's start may be committed in either order.
    pub(super) fn check_victim(&self, id: AttemptId) {
        let (Some(eviction), Some(victim)) = (self.books.evictions.get(&id), self.attempts.get(&id)) else { return };
        assert_eq!(*eviction.account, self.jobs[&id.job].plan().account, "the wrong account gets a refund");
        let Some((payer, level)) = &eviction.payer else {
            let may_evict = self.ever(|config| config.gpu_borrowing == Borrowing::Evict);
            return assert!(victim.attempt.borrowed && may_evict, "attempt {id} is evicted without grounds");
        };
        let settled = victim.levels.iter().rposition(|(era, _)| *era < self.era).unwrap_or(0);
        let is_worse = victim.levels[settled..].iter().any(|(_, own)| own > level);
        assert!(is_worse, "attempt {id}, at {:?}, is evicted from {level:?}, which is no better", victim.levels);
        assert!(*payer != eviction.account, "attempt {id} is evicted by its own account");
        assert!(self.ever(|config| config.preemption), "attempt {id} is preempted, which is switched off");
    }

    pub(super) fn on_settlement(&mut self, id: AttemptId, sides: &[Transfer]) {
        let eviction = self.books.evictions.remove(&id).unwrap_or_else(|| panic!("attempt {id} is settled twice"));
        let Some(refund) = sides.first() else { return };
        self.count("transfers");
        assert_eq!(self.attempt(id).outcome, Some(Outcome::Preempted), "attempt {id} is paid for");
        assert!(self.books.transfers.iter().all(|earlier| earlier.id < refund.id), "transfer ids go back: {sides:?}");
        assert!(refund.account == eviction.account && refund.amounts.iter().all(|amount| *amount >= 0), "{sides:?}");
        let price = refund.amounts.iter().sum::<i64>();
        let due = eviction.payer.map(|(payer, level)| {
            (refund.id, payer, std::array::from_fn(|at| if Level(at as u8) == level { -price } else { 0 }))
        });
        let paid = sides[1..].iter().map(|side| (side.id, side.account.clone(), side.amounts));
        assert!(paid.eq(due), "a transfer does not conserve quota: {sides:?}");
        self.books.transfers.extend_from_slice(sides);
    }

    pub(super) fn on_ledger(&mut self, account: &Arc<str>, ledger: &Ledger, usage: &Usage) {
        for (id, level, _) in &ledger.costs {
            let (era, levels) = (self.era, &mut self.attempt(*id).levels);
            if levels.last().is_some_and(|(_, last)| last != level) {
                levels.push((era, *level));
                self.count("moves between levels");
            }
        }
        let Some(before) = self.books.ledgers.insert(account.clone(), ledger.clone()) else { return };
        assert!(ledger.last_transfer >= before.last_transfer, "{account} has forgotten a transfer");
        for level in (0..LEVELS).filter(|level| ledger.caps[*level] > 0 && ledger.caps[*level] == before.caps[*level]) {
            let new = self.books.transfers.iter().filter(|transfer| {
                transfer.account == *account && (before.last_transfer + 1..=ledger.last_transfer).contains(&transfer.id)
            });
            let transferred: i64 = new.map(|transfer| transfer.amounts[level]).sum();
            let drawn = usage[level].0 + usage[level].1 * self.configs[0].gpu_cost.0 as i64 / 1000;
            let recharged = ledger.balances[level] - before.balances[level] - transferred + drawn;
            let rates = self.configs.iter().filter_map(|config| config.accounts.get(&**account)?.rate.get(level));
            let most = rates.max().map_or(0, |rate| rate.0 * (ledger.at_ms - before.at_ms)) as i64;
            assert!(
                (0..=most).contains(&recharged),
                "level {level} of {account} changed by {recharged} that no use or transfer explains: {before:?} to {ledger:?}"
            );
        }
    }
}
