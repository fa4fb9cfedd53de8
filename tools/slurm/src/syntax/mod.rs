//! Slurm's notations, read and written. Nothing here talks to a master.

pub(crate) mod amounts;
pub(crate) mod directives;
pub(crate) mod getopt;
pub(crate) mod hostlist;
pub(crate) mod ids;
pub(crate) mod options;
pub(crate) mod pattern;
#[cfg(test)]
mod tests;
pub(crate) mod times;
