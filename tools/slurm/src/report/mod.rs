//! The commands that list things, and what `scontrol show` prints.

pub(crate) mod columns;
pub(crate) mod filters;
pub(crate) mod sacct;
pub(crate) mod sacctmgr;
pub(crate) mod show;
pub(crate) mod sinfo;
pub(crate) mod squeue;
