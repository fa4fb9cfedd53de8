//! Driving the machines without actors, sockets or a disk, for simulations and tests.

mod cluster;
mod machines;
mod memory_store;
mod rentals;
mod worker;

pub use self::{cluster::Cluster, machines::Machines, memory_store::MemoryStore, rentals::Rental, worker::Fate};
