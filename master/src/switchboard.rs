//! Where the connections that workers dial for execs meet their clients', and the splice between the two.

use std::{collections::HashMap, time::Duration};

use allot_common::{
    codec::Growing,
    failure::{Failure, FailureKind},
    net::connection::Connection,
    wire::exec::{MAX_PACKET_BYTES, Packet, Pickup},
};
use parking_lot::Mutex;
use tokio::{sync::oneshot, time::timeout};
use tokio_util::sync::CancellationToken;

use crate::{credentials::new_secret, side_thread::SideThread};

/// How long a worker has to take the news that its client has gone.
const FAREWELL_PATIENCE: Duration = Duration::from_secs(30);

static SPLICES: SideThread = SideThread::named("splices");

type Dialled = Result<Connection, Failure>;

#[derive(Default)]
pub(crate) struct Switchboard {
    /// By the call's secret.
    expected: Mutex<HashMap<String, oneshot::Sender<Dialled>>>,
}

/// A call that a worker may answer for as long as this lives.
pub(crate) struct Expected<'a> {
    pub(crate) secret: String,
    answer: oneshot::Receiver<Dialled>,
    switchboard: &'a Switchboard,
}

impl Switchboard {
    pub(crate) fn expect(&self) -> Result<Expected<'_>, Failure> {
        let (secret, (sender, answer)) = (new_secret()?, oneshot::channel());
        self.expected.lock().insert(secret.clone(), sender);
        Ok(Expected { secret, answer, switchboard: self })
    }

    /// Takes a worker's answer. If nobody waits for it any more, its connection is closed.
    pub(crate) fn put_through(&self, Pickup { secret, refusal }: Pickup, connection: Connection) {
        if let Some(waiter) = self.expected.lock().remove(&secret) {
            waiter.send(refusal.map_or(Ok(connection), Err)).ok();
        }
    }
}

impl Expected<'_> {
    pub(crate) async fn pickup(mut self) -> Dialled {
        (&mut self.answer).await.map_err(|_| Failure::new(FailureKind::Unreachable, "the master is stopping"))?
    }
}

impl Drop for Expected<'_> {
    fn drop(&mut self) {
        self.switchboard.expected.lock().remove(&self.secret);
    }
}

/// Passes frames both ways, each at the pace of its reader, until a connection ends or the client's token is revoked.
/// Dropping this, as a master that stops does, only closes the connections, and the client then dials again.
pub(crate) async fn splice(client: Connection, worker: Connection, revoked: CancellationToken) -> Result<(), Failure> {
    let failed = |error| Failure::new(FailureKind::Unavailable, format!("cannot start a thread: {error}"));
    SPLICES.start().map_err(failed)?.run(pass_frames(client, worker, revoked)).await;
    Ok(())
}

async fn pass_frames(mut client: Connection, mut worker: Connection, revoked: CancellationToken) {
    client.reader.allow(MAX_PACKET_BYTES);
    worker.reader.allow(MAX_PACKET_BYTES);
    tokio::select! {
        biased;
        () = revoked.cancelled() => {}
        () = async {
            tokio::select! {
                _ = client.reader.forward(&mut worker.writer) => {}
                _ = worker.reader.forward(&mut client.writer) => {}
            }
        } => {}
    }
    drop(client);
    // If it is the worker's connection that has ended, nobody hears this.
    hang_up(worker).await;
}

/// Tells a worker that its client has gone.
pub(crate) async fn hang_up(mut worker: Connection) {
    let farewell = async {
        worker.writer.send(&Growing(Packet::<()>::Left)).await?;
        // Closing a socket that holds unread bytes would discard what was just written.
        loop {
            worker.reader.receive::<Growing<serde::de::IgnoredAny>>().await?;
        }
    };
    let _: Result<Result<(), Failure>, _> = timeout(FAREWELL_PATIENCE, farewell).await;
}
