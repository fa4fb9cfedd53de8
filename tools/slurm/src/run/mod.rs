//! Running things: the launcher on a node, allocations that a command holds, and steps.

mod holding;
pub(crate) mod launcher;
mod layout;
mod ledger;
pub(crate) mod salloc;
pub(crate) mod srun;
mod step;
mod streams;
