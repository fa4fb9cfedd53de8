//! Statistics, charts, generated load and simulation for Allot.

mod charts;
mod conclusion;
pub mod load;
pub mod mixed_load;
mod page;
mod report;
mod runs;
#[cfg(test)]
mod scenario;
pub mod simulation;
mod stats;
mod timeline;
mod wording;
mod workers;

pub use report::Report;
pub use stats::{PolicyStats, Summary};
