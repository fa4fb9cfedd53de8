//! Random machines and configs.

use allot_common::{
    config::{AccountConfig, Borrowing, Config, LimitConfig, Order, Per, PolicyName},
    offer::Offer,
    units::{Milli, Span},
};

use crate::{cloud, dice::Dice};

/// The name of an account, and of a limit, that a reload may try to remove.
pub(crate) const SPARE: &str = "spare";
pub(crate) const ACCOUNTS: &[&str] = &["default", "red", "red", "green", "green", "blue", SPARE];
pub(crate) const LIMITS: &[&str] = &["per-node", "per-task", SPARE];
pub(crate) const ZONES: &[&str] = &["east", "west"];
pub(crate) const GIB: u64 = 1 << 30;

pub(crate) fn offer(dice: &mut Dice) -> Offer {
    let labels = [("zone".into(), dice.pick(ZONES).into()), ("rack".into(), dice.roll(1..=4).to_string())];
    Offer {
        cpus: Milli(dice.pick(&[1000, 2000, 2500, 4000, 4000, 6000])),
        mem: dice.pick(&[2, 4, 16]) * GIB,
        gpus: dice.pick(&[0, 0, 0, 1, 2, 3]),
        labels: labels.into(),
        ..Offer::default()
    }
}

pub(crate) fn config(dice: &mut Dice) -> Config {
    let blue = AccountConfig { free: dice.percent(50), ..AccountConfig::default() };
    let accounts = [("red".into(), AccountConfig::default()), ("green".into(), AccountConfig::default())];
    let accounts = accounts.into_iter().chain([("blue".into(), blue)]).collect();
    let pools = dice.percent(30).then(|| (cloud::POOL.into(), cloud::config(dice))).into_iter().collect();
    varied(&Config { accounts, pools, gpu_cost: Milli::whole(dice.pick(&[0, 2, 8])), ..Config::default() }, dice)
}

/// Another config for the same cluster. It keeps `gpu_cost`, and which accounts have quota or may run for free.
pub(crate) fn varied(config: &Config, dice: &mut Dice) -> Config {
    let mut accounts = config.accounts.clone();
    for account in accounts.values_mut() {
        account.rate = (0..dice.roll(1..=3)).map(|_| Milli(dice.pick(&[500, 1000, 3000]))).collect();
        account.burst = Span::seconds(dice.pick(&[2, 10, 60]));
        account.max_parallel = dice.maybe(20, &[1, 2, 4]);
    }
    accounts.insert(SPARE.into(), AccountConfig::default());
    let limit = |(name, per): (&&str, Per)| (name.to_string(), LimitConfig { max: dice.pick(&[1, 1, 2, 3]), per });
    Config {
        accounts,
        limits: LIMITS.iter().zip([Per::Node, Per::Task, Per::Task]).map(limit).collect(),
        policy: dice.pick(PolicyName::ALL),
        order: dice.pick(Order::ALL),
        backfill: dice.percent(70),
        preemption: dice.percent(70),
        gpu_borrowing: dice.pick(&[Borrowing::Evict, Borrowing::Evict, Borrowing::Keep, Borrowing::Never]),
        locality_wait: Span::seconds(dice.pick(&[0, 1, 3])),
        lease: Span::seconds(dice.pick(&[2, 4, 4, 8, 16])),
        grace: Span::seconds(dice.pick(&[0, 1, 3])),
        ..config.clone()
    }
}
