//! Running things: the launcher on a node, allocations that a command holds, and steps.

pub(crate) mod habits;
mod holding;
pub(crate) mod launcher;
mod layout;
mod ledger;
mod reach;
pub(crate) mod salloc;
pub(crate) mod srun;
mod step;
mod streams;
