//! The HTTP server. It has a thread of its own, so that parsing, encoding and TLS never hold the ring up.

mod assets;
mod caller;
mod calls;
mod cluster;
mod error;
mod exec;
mod files;
mod gateway;
mod guard;
mod input;
mod jobs;
mod logs;
mod metrics;
mod picking;
mod routes;
mod several;
mod sign_in;
mod steering;
mod tasks;
mod timeline;

use std::{sync::Arc, thread, time::Duration};

use allot_common::{failure::Failure, wire::HELLO_SECONDS};
use axum::Router;
use hyper::server::conn::http1;
use hyper_util::{
    rt::{TokioIo, TokioTimer},
    service::TowerToHyperService,
};
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::TcpStream,
    runtime::{self, Handle},
    sync::oneshot,
    time::timeout,
};

use self::gateway::Gateway;
use crate::{listener, service::Service};

/// How long a peer has for its TLS handshake, and for the head of each request.
const HEAD_PATIENCE: Duration = Duration::from_secs(HELLO_SECONDS);
const MAX_HEAD_BYTES: usize = 64 << 10;

/// Serves HTTP, unless that is off, for as long as this future lives.
pub(crate) async fn serve(service: &Arc<Service>) {
    let Some(endpoint) = service.setup.http.clone() else { return };
    let gateway = Gateway { service: service.clone(), endpoint, ring: Handle::current() };
    let (mut alive, dropped) = oneshot::channel();
    let run = move || run(&gateway, dropped).inspect_err(|error| tracing::error!("cannot serve HTTP: {error}"));
    match thread::Builder::new().name("http".into()).spawn(run) {
        Ok(_) => alive.closed().await,
        Err(error) => tracing::error!("cannot serve HTTP: {error}"),
    }
}

fn run(gateway: &Gateway, dropped: oneshot::Receiver<()>) -> std::io::Result<()> {
    runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
        let port = gateway.endpoint.port()?;
        let router = routes::all(gateway);
        tokio::select! {
            () = listener::accept(&port, |socket| connect(gateway.clone(), router.clone(), socket)) => {}
            () = timeline::sample(gateway) => {}
            _ = dropped => {}
        }
        Ok(())
    })
}

async fn connect(gateway: Gateway, router: Router, socket: TcpStream) -> Result<(), Failure> {
    if !gateway.endpoint.is_secure() {
        socket.set_nodelay(true).ok();
        converse(socket, router).await;
    } else if let Ok(stream) = timeout(HEAD_PATIENCE, gateway.service.credentials.acceptor.handshake(socket)).await {
        converse(stream?, router).await;
    }
    Ok(())
}

async fn converse(stream: impl AsyncRead + AsyncWrite + Unpin, router: Router) {
    let mut http = http1::Builder::new();
    http.timer(TokioTimer::new()).header_read_timeout(HEAD_PATIENCE).max_buf_size(MAX_HEAD_BYTES);
    // A peer that hangs up, idles or does not speak HTTP is no news.
    http.serve_connection(TokioIo::new(stream), TowerToHyperService::new(router)).await.ok();
}
