//! Messages as bytes. This is the only module that uses bincode.
//!
//! Fields and variants are positional: only ever append variants. Such types cannot use serde's `flatten`,
//! `untagged`, `tag` or `skip_serializing_if`. Whatever may gain fields travels inside them as [`Growing`].

use serde::{
    Deserialize, Deserializer, Serialize, Serializer,
    de::{DeserializeOwned, Error as _},
    ser::Error as _,
};
use serde_bytes::ByteBuf;

use crate::failure::Failure;

/// The largest frame after authentication: a line list at its limit, and room to spare.
pub const MAX_FRAME_BYTES: usize = 192 << 20;

/// bincode counts decoded widths, and allocates for a string as soon as its length passes this limit.
const MAX_DECODED_BYTES: usize = 2 * MAX_FRAME_BYTES;
/// The same for short frames, so that a few bytes from a stranger cannot claim much memory.
const SHORT_FRAME_BYTES: usize = 4 << 10;
/// Deeper than any message nests, and shallow enough for any stack.
const MAX_DEPTH: usize = 64;

/// A value that travels as MessagePack with its fields and variants named. A field that the reader does not know is
/// passed over, and one that the writer did not know takes its default.
#[derive(Debug, Clone, PartialEq)]
pub struct Growing<T>(pub T);

impl<T: Serialize> Serialize for Growing<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if serializer.is_human_readable() {
            return self.0.serialize(serializer);
        }
        serializer.serialize_bytes(&rmp_serde::to_vec_named(&self.0).map_err(S::Error::custom)?)
    }
}

impl<'de, T: DeserializeOwned> Deserialize<'de> for Growing<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        if deserializer.is_human_readable() {
            return T::deserialize(deserializer).map(Self);
        }
        let bytes = ByteBuf::deserialize(deserializer)?;
        let mut inner = rmp_serde::Deserializer::from_read_ref(&bytes);
        inner.set_max_depth(MAX_DEPTH);
        T::deserialize(&mut inner).map(Self).map_err(D::Error::custom)
    }
}

/// For `#[serde(with)]`: a field that travels as [`Growing`].
pub(crate) mod growing {
    use super::{Deserialize, DeserializeOwned, Deserializer, Growing, Serialize, Serializer};

    pub(crate) fn serialize<T: Serialize, S: Serializer>(value: &T, serializer: S) -> Result<S::Ok, S::Error> {
        Growing(value).serialize(serializer)
    }

    pub(crate) fn deserialize<'de, T: DeserializeOwned, D: Deserializer<'de>>(deserializer: D) -> Result<T, D::Error> {
        Growing::deserialize(deserializer).map(|value| value.0)
    }
}

/// The bytes of a message.
pub fn encode<T: Serialize>(message: &T) -> Result<Vec<u8>, Failure> {
    bincode::serde::encode_to_vec(message, bincode::config::standard())
        .map_err(|error| Failure::bad_input(format!("cannot encode a message: {error}")))
}

/// The message that is exactly these bytes.
pub fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, Failure> {
    let config = bincode::config::standard();
    let decoded = if bytes.len() <= SHORT_FRAME_BYTES {
        bincode::serde::decode_from_slice(bytes, config.with_limit::<{ 32 * SHORT_FRAME_BYTES }>())
    } else {
        bincode::serde::decode_from_slice(bytes, config.with_limit::<MAX_DECODED_BYTES>())
    };
    match decoded {
        Ok((message, used)) if used == bytes.len() => Ok(message),
        Ok(_) => Err(Failure::bad_input("malformed message: bytes are left over")),
        Err(error) => Err(Failure::bad_input(format!("malformed message: {error}"))),
    }
}
