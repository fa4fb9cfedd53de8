//! The messages on a connection to the master.
//!
//! The dialler sends a [`Hello`] and gets a [`Welcome`]. Then it speaks [`client`] or [`worker`] messages.

pub mod client;
pub mod exec;
pub mod files;
pub mod frames;
pub mod v1;
pub mod worker;

use serde::{Deserialize, Serialize};

use crate::failure::Failure;

/// What this release speaks. A master also takes workers that speak [`v1`].
pub const PROTOCOL_VERSION: u32 = 2;
/// The largest frame before authentication.
pub const MAX_HELLO_BYTES: usize = 4 << 10;
/// How long a peer has to authenticate.
pub const HELLO_SECONDS: u64 = 10;

/// The first frame. Its layout never changes, so that any two releases can refuse each other clearly.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Hello {
    /// The dialler's [`PROTOCOL_VERSION`].
    pub version: u32,
    /// The token from an access file.
    pub token: String,
    /// Whether the dialler is a worker rather than a client.
    pub worker: bool,
}

/// Rises each time that a master takes the lock of a shared store. A SQLite store has none.
pub type Epoch = Option<u64>;

/// The answer to a [`Hello`].
pub type Welcome = Result<Epoch, Failure>;
