//! Bytes of any size, as chunks that are named by their hashes.

use std::{fmt, str::FromStr};

use serde::{Deserialize, Serialize};

use crate::{failure::Failure, refuse, text::excerpt};

/// The most bytes in one chunk.
pub const CHUNK_BYTES: usize = 4 << 20;

/// The SHA-256 of a chunk, written in hexadecimal.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema), schema(value_type = String, pattern = "^[0-9a-f]{64}$"))]
#[serde(into = "String", try_from = "String")]
pub struct Hash([u8; 32]);

impl Hash {
    /// That of these bytes.
    #[cfg(feature = "net")]
    pub fn of(bytes: &[u8]) -> Self {
        let mut hash = [0; 32];
        hash.copy_from_slice(ring::digest::digest(&ring::digest::SHA256, bytes).as_ref());
        Self(hash)
    }
}

impl fmt::Display for Hash {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&hex::encode(self.0))
    }
}

impl FromStr for Hash {
    type Err = Failure;

    fn from_str(text: &str) -> Result<Self, Failure> {
        let mut hash = [0; 32];
        if hex::decode_to_slice(text, &mut hash).is_err() {
            refuse!("`{}` is not a hash, which has 64 hexadecimal digits", excerpt(text));
        }
        Ok(Self(hash))
    }
}

impl From<Hash> for String {
    fn from(hash: Hash) -> Self {
        hex::encode(hash.0)
    }
}

impl TryFrom<String> for Hash {
    type Error = Failure;

    fn try_from(text: String) -> Result<Self, Failure> {
        text.parse()
    }
}

/// Some bytes: these chunks, one after another.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Content {
    /// How many bytes.
    pub size: u64,
    /// The hashes of the chunks.
    pub chunks: Vec<Hash>,
}
