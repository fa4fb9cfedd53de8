//! From options to a job, and from a job back to what Slurm would say of it.

pub(crate) mod dependency;
pub(crate) mod environment;
pub(crate) mod placement;
pub(crate) mod records;
pub(crate) mod request;
pub(crate) mod shape;
