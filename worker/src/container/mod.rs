//! Containers: turning a command into one that has a runtime run it in an image.
//!
//! Each command gets a container of its own, which shares the node's network and process ids. So its processes are
//! found, measured and signalled as any task's are, and only Podman's records need tidying.

mod apptainer;
mod containers;
mod invocation;
mod podman;
mod probe;

pub(crate) use self::{
    containers::{Containers, Detached, is_inside},
    invocation::{Blueprint, Invocation, Owner, Place},
    podman::remove_leftovers,
    probe::working_runtimes,
};
