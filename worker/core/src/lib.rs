//! Every decision of a worker, as state machines without I/O.
//!
//! A driver tells the [`Session`] each [`Event`](effects::Event) with the time, gives it a turn, and carries out
//! its [`effects`] in order. Those about attempts go to an [`executor`], whose progress comes back as events. The
//! worker, the fault simulation and the benchmark are three such drivers.

mod attempts;
mod conversation;
pub mod effects;
mod execs;
pub mod executor;
mod lease;
mod outbox;
mod provision;
mod redial;
mod reports;
mod session;
pub mod sleep;
pub mod spool;
#[cfg(test)]
mod tests;
pub mod time;

pub use self::{
    outbox::weight,
    session::{Profile, Session},
};
