//! One end of an exec: two streams of items, each in order and within a window, over one connection after another.
//!
//! An item stays with its sender until the other end has taken it, so a lost connection loses and repeats nothing.
//! The window lets each end always read its connection, so that a signal or a hang-up never waits behind input.

use std::{collections::VecDeque, time::Duration};

use serde::{Serialize, de::DeserializeOwned};
use tokio::{
    sync::{mpsc, watch},
    time::{sleep, timeout},
};

use super::connection::Connection;
use crate::{
    codec::Growing,
    failure::{Failure, FailureKind},
    refuse,
    wire::exec::{MAX_PACKET_BYTES, Packet, WINDOW},
};

const SIGN_OF_LIFE: Duration = Duration::from_secs(5);
/// Urgent items past this many, which nobody has looked at, are dropped.
const MAX_URGENT: usize = 64;

/// What outlives each connection.
pub struct Conduit<Out, In> {
    outgoing: [mpsc::Receiver<Out>; 2],
    /// What the other end has not taken, and the number of the first of that.
    untaken: VecDeque<Out>,
    first: u64,
    incoming: [mpsc::Sender<In>; 2],
    received: u64,
    taken: watch::Receiver<u64>,
}

/// What a conduit's user sends and receives with. Each part may be waited for apart from the others.
pub struct Port<Out, In> {
    /// Sending waits while the window is full.
    pub items: mpsc::Sender<Out>,
    /// For items that overtake those.
    pub urgent: mpsc::Sender<Out>,
    /// The other end's items.
    pub inbox: Inbox<In>,
    /// Its urgent ones.
    pub alerts: mpsc::Receiver<In>,
}

/// The items that have come.
pub struct Inbox<In> {
    items: mpsc::Receiver<In>,
    taken: watch::Sender<u64>,
}

impl<In> Inbox<In> {
    /// Takes the next one, unless the conduit is gone. Safe to cancel.
    pub async fn take(&mut self) -> Option<In> {
        self.items.recv().await.inspect(|_| self.taken.send_modify(|taken| *taken += 1))
    }
}

impl<Out: Serialize, In: DeserializeOwned> Conduit<Out, In> {
    /// One on which nothing has passed.
    pub fn open() -> (Self, Port<Out, In>) {
        let ((items, outgoing), (urgent, hurried)) = (mpsc::channel(1), mpsc::channel(MAX_URGENT));
        let ((incoming, arrived), (alerting, alerts)) = (mpsc::channel(WINDOW as usize), mpsc::channel(MAX_URGENT));
        let (count, taken) = watch::channel(0);
        let (outgoing, incoming) = ([outgoing, hurried], [incoming, alerting]);
        let conduit = Self { outgoing, untaken: VecDeque::new(), first: 0, incoming, received: 0, taken };
        (conduit, Port { items, urgent, inbox: Inbox { items: arrived, taken: count }, alerts })
    }

    /// Passes items both ways until the other end has left, or else until the connection fails or has been silent for
    /// longer than `patience`. Safe to cancel.
    pub async fn carry(&mut self, connection: &mut Connection, patience: Duration) -> Result<(), Failure> {
        let Self { outgoing: [items, urgent], untaken, first, incoming: [inbox, alerts], received, taken } = self;
        let (Connection { reader, writer }, (tell, mut taken_there)) = (connection, watch::channel(*first));
        reader.allow(MAX_PACKET_BYTES);
        let silent = |_| Failure::new(FailureKind::Unreachable, "the connection has gone silent");
        let read = async {
            loop {
                match timeout(patience, reader.receive::<Growing<Packet<In>>>()).await.map_err(silent)??.0 {
                    Packet::Item(number, _) if number < *received => {}
                    Packet::Item(number, _) if number > *received || inbox.capacity() == 0 => {
                        refuse!("malformed message: item {number} is out of turn")
                    }
                    Packet::Item(_, item) => {
                        *received += 1;
                        inbox.try_send(item).ok();
                    }
                    Packet::Taken(count) => _ = tell.send_replace(count),
                    Packet::Urgent(item) => _ = alerts.try_send(item),
                    Packet::Left => return Ok(()),
                }
            }
        };
        let write = async {
            let mut next = *first;
            taken.mark_changed();
            loop {
                for (number, item) in (next..).zip(untaken.range((next - *first) as usize..)) {
                    writer.queue(&Growing(Packet::Item(number, item))).await?;
                }
                next = *first + untaken.len() as u64;
                writer.flush().await?;
                let packet = tokio::select! {
                    biased;
                    Some(item) = urgent.recv() => Packet::Urgent(item),
                    Ok(()) = taken.changed() => Packet::Taken(*taken.borrow_and_update()),
                    Ok(()) = taken_there.changed() => {
                        let count = taken_there.borrow_and_update().clamp(*first, next);
                        untaken.drain(..(count - std::mem::replace(first, count)) as usize);
                        continue;
                    }
                    Some(item) = items.recv(), if next - *first < WINDOW => {
                        untaken.push_back(item);
                        continue;
                    }
                    () = sleep(SIGN_OF_LIFE) => Packet::Taken(*taken.borrow()),
                };
                writer.queue(&Growing(packet)).await?;
            }
        };
        // After a failed write, the other end's last words are still to be read.
        let write = async {
            let _: Result<(), Failure> = write.await;
            std::future::pending().await
        };
        tokio::select! {
            result = read => result,
            never = write => never,
        }
    }
}
