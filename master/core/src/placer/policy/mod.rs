//! Policies: each picks one among the nodes that fit a task equally well.

mod contract;
mod least_fragmentation;
mod least_loaded;
mod lowest_usage;
mod pack;
mod random;
mod round_robin;

use allot_common::config::PolicyName;

pub(super) use self::contract::{Policy, Question};

pub(super) fn named(name: PolicyName, seed: u64) -> Box<dyn Policy> {
    match name {
        PolicyName::Random => Box::new(random::Random::new(seed)),
        PolicyName::RoundRobin => Box::new(round_robin::RoundRobin::default()),
        PolicyName::LeastLoaded => Box::new(least_loaded::LeastLoaded),
        PolicyName::LowestUsage => Box::new(lowest_usage::LowestUsage),
        PolicyName::Pack => Box::new(pack::Pack),
        PolicyName::LeastFragmentation => Box::new(least_fragmentation::LeastFragmentation::default()),
    }
}
