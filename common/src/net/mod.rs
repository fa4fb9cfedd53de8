//! The parts of `common` that touch sockets, files and the process.

pub mod access;
pub mod conduit;
pub mod connection;
pub mod files;
pub mod freight;
pub mod interrupts;
pub mod program;
pub mod tls;
