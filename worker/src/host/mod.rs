//! The machine that the worker runs on: what it offers, and its processes.

pub(crate) mod cgroup;
pub(crate) mod gpus;
pub(crate) mod home;
pub(crate) mod machine;
pub(crate) mod processes;
pub(crate) mod sweep;
