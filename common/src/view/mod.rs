//! What the master tells clients. The JSON form of these types is public: add fields, change none.

mod access;
mod accounts;
mod cluster;
mod jobs;
mod pools;
mod tasks;

pub use access::*;
pub use accounts::*;
pub use cluster::*;
pub use jobs::*;
pub use pools::*;
pub use tasks::*;
