//! Accepting connections: TLS, the greeting, and a client's requests.

use std::{future::Future, sync::Arc, time::Duration};

use allot_common::{
    codec::{Growing, MAX_FRAME_BYTES},
    failure::{Failure, FailureKind},
    ids::JobId,
    net::connection::{Connection, Writer},
    text::printable,
    view::Role,
    wire::{
        HELLO_SECONDS, Hello, PROTOCOL_VERSION, Welcome,
        client::{Request, Response},
        exec::Exec,
        v1,
    },
};
use futures_util::{FutureExt, TryFutureExt, future::BoxFuture};
use tokio::{
    net::{TcpListener, TcpStream},
    task::JoinSet,
    time::{Instant, sleep, timeout, timeout_at},
};

use crate::{
    credentials::Principal,
    depot,
    service::{Service, Sink},
    switchboard, worker_link,
};

/// Tasks wait this long for a reader that is suspended, or whose machine has lost power.
const READER_SILENCE: Duration = Duration::from_secs(3600);

/// The rest of an exec's connection. It watches the token itself, because it has to tell the worker of a revocation.
type Splice = BoxFuture<'static, Result<(), Failure>>;

/// Serves each connection on a task of its own. They all end when this future is dropped.
pub(crate) async fn accept<F: Future<Output = Result<(), Failure>> + Send + 'static>(
    listener: &TcpListener,
    serve: impl Fn(TcpStream) -> F,
) {
    let mut connections = JoinSet::new();
    loop {
        tokio::select! {
            accepted = listener.accept() => match accepted {
                Ok((socket, peer)) => {
                    connections.spawn(serve(socket).map(move |served| {
                        if let Some(failure) = served.err().filter(|failure| failure.kind != FailureKind::Unreachable) {
                            tracing::warn!("refused {peer}: {}", printable(&failure.message));
                        }
                    }));
                }
                Err(error) => {
                    tracing::warn!("cannot accept a connection: {error}");
                    sleep(Duration::from_millis(100)).await;
                }
            },
            Some(_) = connections.join_next() => {}
        }
    }
}

/// Serves a worker or a client. Thousands of workers each keep this future, so what they do not need is boxed.
pub(crate) async fn serve(service: Arc<Service>, socket: TcpStream) -> Result<(), Failure> {
    let (connection, who, Hello { worker, version, .. }) = Box::pin(greet(&service, socket)).await?;
    let served = match worker {
        true => worker_link::serve(&service, connection, version).map_ok(|()| None).boxed(),
        false => serve_client(&service, &who, connection).boxed(),
    };
    // `run_until_cancelled` polls the work first, so an admin who revokes their own token still gets the answer.
    match who.revoked.run_until_cancelled(served).await.unwrap_or(Ok(None))? {
        Some(splice) => splice.await,
        None => Ok(()),
    }
}

async fn greet(service: &Service, socket: TcpStream) -> Result<(Connection, Arc<Principal>, Hello), Failure> {
    let deadline = Instant::now() + Duration::from_secs(HELLO_SECONDS);
    let late = || Failure::new(FailureKind::Unreachable, format!("no greeting came within {HELLO_SECONDS} seconds"));
    let mut connection =
        timeout_at(deadline, service.credentials.acceptor.accept(socket)).await.map_err(|_| late())??;
    let hello = timeout_at(deadline, connection.reader.receive::<Hello>()).await.unwrap_or_else(|_| Err(late()));
    let admitted = match hello {
        Ok(hello) => admit(service, &hello).await.map(|who| (who, hello)),
        Err(failure) => Err(failure),
    };
    service.ring.store.assured().await;
    connection
        .writer
        .send::<Welcome>(&admitted.as_ref().map(|_| service.ring.store.epoch()).map_err(Failure::clone))
        .await?;
    let (who, hello) = admitted?;
    Ok((connection, who, hello))
}

async fn admit(service: &Service, hello: &Hello) -> Result<Arc<Principal>, Failure> {
    let denied = |message: String| Err(Failure::new(FailureKind::Denied, message));
    if hello.version != PROTOCOL_VERSION && !(hello.worker && hello.version == v1::VERSION) {
        let older = if hello.version < PROTOCOL_VERSION { "this program" } else { "the master" };
        let release = env!("CARGO_PKG_VERSION");
        return denied(format!(
            "the master (Allot {release}) speaks protocol version {PROTOCOL_VERSION}, not {}; upgrade {older}",
            hello.version
        ));
    }
    let who = service.authenticate(&hello.token).await?;
    match (&who.token.role, hello.worker) {
        (Role::Worker, false) => denied(
            "access refused: a worker token may only be a worker; use admin.access or an account's access file".into(),
        ),
        (Role::Account(_), true) => {
            denied("access refused: an account token cannot be a worker; use worker.access".into())
        }
        _ => Ok(who),
    }
}

/// One request at a time: the next is not read until the answer is written, so a slow client only slows itself.
async fn serve_client(
    service: &Arc<Service>,
    who: &Principal,
    connection: Connection,
) -> Result<Option<Splice>, Failure> {
    let Connection { mut reader, mut writer } = connection;
    reader.allow(MAX_FRAME_BYTES);
    let mut attendance = None;
    loop {
        let next = reader.receive::<Growing<Request>>();
        let Ok(next) = (if attendance.is_some() { timeout(READER_SILENCE, next).await } else { Ok(next.await) }) else {
            return Ok(None);
        };
        let request = match next {
            Ok(Growing(Request::Exec(job, exec))) => {
                return serve_exec(service, who, job, *exec, Connection { reader, writer }).await;
            }
            Ok(Growing(Request::Files)) => {
                writer.send(&Growing(Response::Done)).await?;
                return depot::link::serve(&service.depot, who.token.role.clone(), Connection { reader, writer })
                    .await
                    .map(|()| None);
            }
            Ok(Growing(request)) => request,
            Err(failure) => return writer.send(&Growing(Response::Failed(failure.clone()))).await.and(Err(failure)),
        };
        let endless =
            matches!(request, Request::Wait(_) | Request::Logs(..) | Request::Tail(..) | Request::Results(..));
        let reads = if let Request::Printed(job, _) = request { Some(job) } else { None };
        let result = tokio::select! {
            result = service.serve(who, request, &mut writer) => result,
            // A client says nothing while it waits, so this is its hanging up.
            _ = reader.receive::<Growing<Request>>(), if endless => return Ok(None),
        };
        attendance = reads.filter(|_| result.is_ok()).map(|job| service.ring.board.attend(job)).or(attendance);
        writer.send(&Growing(result.map_or_else(Response::Failed, |()| Response::Done))).await?;
    }
}

async fn serve_exec(
    service: &Service,
    who: &Principal,
    job: JobId,
    exec: Exec,
    mut client: Connection,
) -> Result<Option<Splice>, Failure> {
    match service.exec(who, job, exec).await {
        Ok((attempt, worker)) => {
            // The splice finds out if the client has gone.
            client.writer.send(&Growing(Response::Connected(attempt))).await.ok();
            Ok(Some(switchboard::splice(client, worker, who.revoked.clone()).boxed()))
        }
        Err(failure) => client.writer.send(&Growing(Response::Failed(failure))).await.map(|()| None),
    }
}

impl Sink for Writer {
    async fn push(&mut self, response: Response) -> Result<(), Failure> {
        self.queue(&Growing(response)).await
    }

    async fn flush(&mut self) -> Result<(), Failure> {
        Writer::flush(self).await
    }
}
