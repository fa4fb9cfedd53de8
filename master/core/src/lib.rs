//! Every scheduling decision of Allot, as state machines without I/O.
//!
//! Events travel one way round a ring: [`job`] → [`account`] → [`placer`] → [`node`] → [`job`], with
//! [`root`] beside it. Time comes in as an argument; messages, records and timers go out as
//! [`effects`]. Whoever drives the machines must give each one mailbox, first in, first out, and carry out
//! the effects of one call in order, before any other call's.

pub mod account;
pub mod effects;
pub mod gang;
pub mod history;
pub mod job;
mod messages;
pub mod node;
pub mod placer;
pub mod pool_record;
pub mod pools;
pub mod record;
pub mod room;
pub mod root;
pub mod settings;
pub mod sim;
mod spans;
mod track;
