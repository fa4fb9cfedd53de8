//! The error that people see: a message, and a kind that decides the exit code.

use serde::{Deserialize, Serialize};

/// A message may quote input of any size.
const MAX_MESSAGE_BYTES: usize = 16 << 10;

/// Why a request could not be carried out.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum FailureKind {
    /// The input is malformed, past a limit, or asks for something impossible.
    BadInput,
    /// The job, task or node does not exist.
    NotFound,
    /// The token is unknown, or may not do this.
    Denied,
    /// The connection failed. The same request may succeed later.
    Unreachable,
    /// The master is there but cannot do this now, for example because its disk is full.
    Unavailable,
}

/// An error whose message names the cause, the place and the remedy.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[error("{message}")]
pub struct Failure {
    /// What sort of error this is.
    pub kind: FailureKind,
    /// The text for people.
    pub message: String,
}

impl Failure {
    /// A failure of any kind. A very long message loses its middle.
    pub fn new(kind: FailureKind, message: impl Into<String>) -> Self {
        let mut message: String = message.into();
        if message.len() > MAX_MESSAGE_BYTES {
            let [head, tail] = [500, message.len() - 500].map(|at| message.floor_char_boundary(at));
            message = format!("{}...{}", &message[..head], &message[tail..]);
        }
        Self { kind, message }
    }

    /// A failure of kind [`FailureKind::BadInput`].
    pub fn bad_input(message: impl Into<String>) -> Self {
        Self::new(FailureKind::BadInput, message)
    }

    /// Puts the place where it happened in front of the message.
    pub fn at(self, place: impl std::fmt::Display) -> Self {
        Self::new(self.kind, format!("{place}: {}", self.message))
    }

    /// The process exit code for this failure.
    pub fn exit_code(&self) -> u8 {
        match self.kind {
            FailureKind::BadInput | FailureKind::NotFound => 2,
            FailureKind::Denied | FailureKind::Unreachable | FailureKind::Unavailable => 3,
        }
    }
}

/// Returns a [`FailureKind::BadInput`] failure with a formatted message.
#[macro_export]
macro_rules! refuse {
    ($($message:tt)*) => {
        return Err($crate::failure::Failure::bad_input(format!($($message)*)).into())
    };
}
