//! The worker's sockets to the master: dialling it, and the connection.

pub(crate) mod dialler;
pub(crate) mod duplex;
