//! Whether the store takes commits.

use allot_common::text::printable;

use crate::store::writer::StoreWriter;

#[derive(Debug, Clone, PartialEq)]
pub(crate) enum StoreHealth {
    Sound,
    /// Its disk is full, for this cause. Small commits are made out of the reserve.
    Full(String),
    /// The last commit failed, for this cause.
    Failing(String),
}

impl StoreHealth {
    /// That of a writer whose last commit succeeded.
    pub(super) fn of(writer: &StoreWriter) -> Self {
        writer.shortage().map_or(Self::Sound, |cause| Self::Full(cause.into()))
    }

    pub(crate) fn cause(&self) -> Option<&str> {
        match self {
            Self::Sound => None,
            Self::Full(cause) | Self::Failing(cause) => Some(cause),
        }
    }

    /// Logs that this is how it has become.
    pub(super) fn announce(&self) {
        let cause = printable(self.cause().unwrap_or_default());
        match self {
            Self::Sound => tracing::info!("the store can be written again"),
            Self::Full(_) => tracing::error!(
                "cannot write the store: {cause}; running tasks go on, and `allot cancel` and `allot forget` make room"
            ),
            Self::Failing(_) => {
                tracing::error!("cannot write the store: {cause}; running tasks go on, and the write is retried")
            }
        }
    }
}
