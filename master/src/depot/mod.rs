//! The files that are sent and fetched. Their bytes never enter the ring or SQL, and have threads of their own.

pub(crate) mod backup;
pub(crate) mod claims;
pub(crate) mod link;
mod pins;
mod requests;
mod results;
mod state;
mod sweep;

pub(crate) use self::state::{Depot, apart};
