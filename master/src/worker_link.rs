//! A worker's connection: its messages go to its node, and the node's come back.

use std::{pin::pin, sync::Arc, time::Duration};

use allot_common::{
    failure::{Failure, FailureKind},
    ids::NodeId,
    net::connection::{Connection, Reader, Writer},
    refuse,
    view::Role,
    wire::{
        HELLO_SECONDS,
        frames::{Frame, Packer},
        v1,
        worker::{FromWorker, MAX_REPORT_BYTES, REPORT_WINDOW, Terms, ToWorker},
    },
};
use allot_core::{
    effects::{LinkId, Message},
    node::NodeMessage,
    root::RootMessage,
};
use tokio::time::{Instant, error::Elapsed, sleep, timeout};

use crate::{
    depot,
    ring::{Ring, ToLink},
    service::Service,
};

/// A worker that takes nothing that is sent to it for this long is given up.
const WRITE_PATIENCE: Duration = Duration::from_secs(30);
/// A lone acknowledgement waits this long for the assignment that usually follows it, to share its write.
const ACK_LINGER: Duration = Duration::from_millis(20);
/// A leader that hangs closes no connection, so its workers must leave it about when a standby takes over.
const SILENCE_WITH_STANDBYS_MS: u64 = 5000;

/// How messages travel to and from a worker.
enum Protocol {
    V1,
    Current(Packer, Vec<Frame>),
}

/// Tells the node when the connection ends, however it does.
struct Relay {
    ring: Arc<Ring>,
    id: LinkId,
    node: Option<NodeId>,
    inbox: tokio::sync::mpsc::UnboundedReceiver<Box<ToLink>>,
    /// Report frames and heartbeats that have no answer yet. Too many, and the connection is not read.
    unanswered: usize,
}

pub(crate) async fn serve(service: &Arc<Service>, connection: Connection, version: u32) -> Result<(), Failure> {
    let Connection { mut reader, writer } = connection;
    let (id, inbox) = service.ring.open_link();
    let link = Relay { ring: service.ring.clone(), id, node: None, inbox, unanswered: 0 };
    let protocol = if version == v1::VERSION { Protocol::V1 } else { Protocol::Current(Packer::default(), Vec::new()) };
    reader.allow(MAX_REPORT_BYTES);
    let join =
        match timeout(Duration::from_secs(HELLO_SECONDS), protocol.receive(&mut reader)).await.map_err(stalled)?? {
            FromWorker::Join(join) => join,
            FromWorker::Pickup(pickup) => {
                service.switchboard.put_through(*pickup, Connection { reader, writer });
                return Ok(());
            }
            FromWorker::Files => {
                return Box::pin(depot::link::serve(&service.depot, Role::Worker, Connection { reader, writer })).await;
            }
            _ => refuse!("a worker must join first"),
        };
    service.ring.send(Message::Root(RootMessage::Join(id, join)));
    let relaying = Box::pin(relay(service.clone(), Connection { reader, writer }, protocol, link));
    service.ring.relays.run(relaying).await.unwrap_or(Ok(()))
}

fn stalled(_: Elapsed) -> Failure {
    Failure::new(FailureKind::Unreachable, "the worker has stalled")
}

async fn relay(
    service: Arc<Service>,
    connection: Connection,
    mut protocol: Protocol,
    mut link: Relay,
) -> Result<(), Failure> {
    let (ring, Connection { mut reader, mut writer }) = (&*service.ring, connection);
    let (mut batch, mut lingering) = (Vec::<Box<ToLink>>::new(), false);
    let mut linger = pin!(sleep(ACK_LINGER));
    loop {
        tokio::select! {
            biased;
            count = link.inbox.recv_many(&mut batch, 256) => {
                lingering = !lingering && batch.len() == 1 && matches!(*batch[0], ToLink::Send(ToWorker::Ack));
                if lingering {
                    linger.as_mut().reset(Instant::now() + ACK_LINGER);
                }
                let written = async {
                    // An answered heartbeat extends a lease, which a master that may have been deposed must not do.
                    ring.store.assured().await;
                    let messages = batch.drain(..).filter_map(|message| link.note(*message)).collect();
                    for message in service.fill_calls(messages).await? {
                        protocol.queue(&mut writer, service.sign_tokens(message)).await?;
                    }
                    if lingering { Ok(()) } else { writer.flush().await }
                };
                timeout(WRITE_PATIENCE, written).await.map_err(stalled)??;
                if count == 0 {
                    return Ok(());
                }
            }
            () = &mut linger, if lingering => {
                lingering = false;
                timeout(WRITE_PATIENCE, writer.flush()).await.map_err(stalled)??;
            }
            message = protocol.receive(&mut reader), if link.node.is_some() && link.unanswered < 2 * REPORT_WINDOW => link.forward(message?)?,
        }
    }
}

impl Protocol {
    /// Safe to cancel.
    async fn receive(&self, reader: &mut Reader) -> Result<FromWorker, Failure> {
        match self {
            Self::V1 => reader.receive::<v1::FromWorker>().await.map(Into::into),
            Self::Current(..) => reader.receive().await,
        }
    }

    async fn queue(&mut self, writer: &mut Writer, message: ToWorker) -> Result<(), Failure> {
        match self {
            Self::V1 => {
                for frame in v1::frames(message) {
                    writer.queue(&frame).await?;
                }
            }
            Self::Current(packer, frames) => {
                packer.pack(message, frames);
                for frame in frames.drain(..) {
                    writer.queue(&frame).await?;
                }
            }
        }
        Ok(())
    }
}

impl Relay {
    /// Returns what is to be written.
    fn note(&mut self, message: ToLink) -> Option<ToWorker> {
        match message {
            ToLink::Bind(node) => {
                self.node = Some(node);
                None
            }
            ToLink::Send(ToWorker::Terms(terms)) if self.ring.store.tenure.is_some() => {
                Some(ToWorker::Terms(Terms { silence_ms: terms.silence_ms.min(SILENCE_WITH_STANDBYS_MS), ..terms }))
            }
            ToLink::Send(message) => {
                self.unanswered -= usize::from(matches!(message, ToWorker::Ack | ToWorker::Beat { .. }));
                Some(message)
            }
        }
    }

    fn forward(&mut self, message: FromWorker) -> Result<(), Failure> {
        let Some(node) = self.node.filter(|_| !matches!(message, FromWorker::Join(_))) else {
            refuse!("a worker joins only once")
        };
        self.unanswered += usize::from(matches!(message, FromWorker::Reports(_) | FromWorker::Heartbeat(_)));
        self.ring.send(Message::Node(node, NodeMessage::Worker(self.id, message)));
        Ok(())
    }
}

impl Drop for Relay {
    fn drop(&mut self) {
        self.ring.close_link(self.id);
        if let Some(node) = self.node {
            self.ring.send(Message::Node(node, NodeMessage::Closed(self.id)));
        }
    }
}
