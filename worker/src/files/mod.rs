//! The worker's end of files: its cache, and its further connections to the master. All of it blocks, so it is for any
//! thread but the event loop's.

mod cache;
mod collect;
mod errand;
mod place;

pub(crate) use self::{errand::Depot, place::Placed};
