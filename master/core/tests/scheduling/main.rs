//! The scheduling rules, each as a scenario on simulated time.

#![expect(clippy::unwrap_used, reason = "a scenario that goes wrong should stop the test")]

mod backfill;
mod calls;
mod dependencies;
mod false_starts;
mod farm;
mod forgotten_nodes;
mod gangs;
mod gpus;
mod growth;
mod labels;
mod locality;
mod memory;
mod order;
mod policies;
mod pools;
mod preemption;
mod provisioning;
mod quota;
mod resources;
mod retries;
mod steering;
mod why;
