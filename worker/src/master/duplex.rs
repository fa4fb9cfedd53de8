//! One connection to the master, on which a stalled write never holds up reading.

use std::{mem, pin::Pin, sync::Arc};

use allot_common::{
    failure::Failure,
    net::connection::{Connection, Reader, Writer},
    wire::{
        frames::Unpacker,
        worker::{FromWorker, ToWorker},
    },
};

type Sending = Pin<Box<dyn Future<Output = Result<Writer, Failure>> + Send>>;

/// Dropping it closes the connection.
pub(crate) struct Duplex {
    reader: Reader,
    unpacker: Unpacker,
    /// The writer is here between writes, in `sending` during one, and gone after one has failed.
    writer: Option<Writer>,
    sending: Option<Sending>,
    queued: Vec<Arc<FromWorker>>,
}

impl Duplex {
    pub(crate) fn new(Connection { reader, writer }: Connection) -> Self {
        Self { reader, unpacker: Unpacker::default(), writer: Some(writer), sending: None, queued: Vec::new() }
    }

    /// Queues a message, which [`receive`](Self::receive) writes.
    pub(crate) fn send(&mut self, message: Arc<FromWorker>) {
        self.queued.push(message);
    }

    /// Waits for a message, and writes what is queued meanwhile. Safe to cancel.
    pub(crate) async fn receive(&mut self) -> Result<ToWorker, Failure> {
        loop {
            if let Some(writer) = self.writer.take_if(|_| !self.queued.is_empty()) {
                self.sending = Some(Box::pin(write(writer, mem::take(&mut self.queued))));
            }
            tokio::select! {
                biased;
                // After a failed write, the master's last words are still to be read.
                Some(written) = async { Some(self.sending.as_mut()?.await) } => {
                    (self.writer, self.sending) = (written.ok(), None);
                }
                frame = self.reader.receive() => if let Some(message) = self.unpacker.unpack(frame?)? {
                    return Ok(message);
                },
            }
        }
    }

    /// The messages that have already arrived.
    pub(crate) fn arrived(&mut self) -> impl Iterator<Item = Result<ToWorker, Failure>> {
        let frames = std::iter::from_fn(|| self.reader.try_receive());
        frames.filter_map(|frame| frame.and_then(|frame| self.unpacker.unpack(frame)).transpose())
    }
}

async fn write(mut writer: Writer, messages: Vec<Arc<FromWorker>>) -> Result<Writer, Failure> {
    for message in messages {
        writer.queue(&*message).await?;
    }
    writer.flush().await?;
    Ok(writer)
}
