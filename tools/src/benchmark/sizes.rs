//! The flags that say how much the benchmark runs.

use allot_common::{failure::Failure, refuse};
use clap::value_parser;
use serde::Serialize;

/// How much is run.
#[derive(Clone, Copy, Serialize, clap::Args)]
pub(super) struct Sizes {
    /// How many times each contender runs; the median counts
    #[arg(long, value_name = "N", default_value_t = 5, value_parser = value_parser!(u32).range(1..=100))]
    pub(super) runs: u32,
    /// Multiplies each workload's number of tasks; at most 10
    #[arg(long, value_name = "X", default_value_t = 1.0, value_parser = parse_scale)]
    pub(super) scale: f64,
    /// The workers of many-workers
    #[arg(long, value_name = "N", default_value_t = 1000, value_parser = value_parser!(u32).range(1..=25_000))]
    pub(super) connections: u32,
    /// The slots of each of those; by default as many as a worker has in dispatch
    #[arg(long, value_name = "N", default_value_t = 256, value_parser = value_parser!(u32).range(1..=1024))]
    pub(super) slots: u32,
    /// The nodes of placement, which is compared with 1,000
    #[arg(long, value_name = "N", default_value_t = 10_000, value_parser = value_parser!(u32).range(1000..=1_000_000))]
    pub(super) nodes: u32,
}

/// At ten times its size, the array of Queue is the longest that a job may have.
fn parse_scale(text: &str) -> Result<f64, Failure> {
    match text.parse() {
        Ok(scale) if scale > 0.0 && scale <= 10.0 => Ok(scale),
        _ => refuse!("give a number above 0 and at most 10, such as 0.1"),
    }
}
