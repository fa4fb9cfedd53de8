//! One call of a hook: a POST, or a run of its command.

use std::{
    io::{Read, Seek, Write},
    process::Stdio,
    sync::Arc,
    thread,
};

use allot_common::{hooks::Hook, net::tls::provider};
use anyhow::{Context, Result, anyhow, ensure};
use hyper::{Request, Uri, client::conn::http1, header};
use hyper_util::rt::TokioIo;
use nix::{
    sys::signal::{Signal, killpg},
    unistd::Pid,
};
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::TcpStream,
    process::Command,
    sync::oneshot,
    time::timeout,
};
use tokio_rustls::{
    TlsConnector,
    rustls::{ClientConfig, RootCertStore},
};

use crate::store::notices::Notice;

/// How much of a failed command's standard error is logged.
const SHOWN_BYTES: u64 = 500;

/// The call is ended if this future is dropped.
pub(super) async fn on_own_thread(hook: Hook, notice: Notice) -> Result<()> {
    let (mut sender, result) = oneshot::channel();
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    thread::Builder::new().name("notify".into()).spawn(move || {
        let result = runtime.block_on(async {
            tokio::select! {
                result = timeout(hook.timeout.duration(), call(&hook, &notice)) => result.ok(),
                () = sender.closed() => None,
            }
        });
        sender.send(result.unwrap_or_else(|| Err(anyhow!("it took longer than {}", hook.timeout)))).ok();
        // Looking a name up cannot be interrupted.
        runtime.shutdown_background();
    })?;
    result.await?
}

async fn call(hook: &Hook, notice: &Notice) -> Result<()> {
    let job = &notice.job;
    // Chat services show `text`. A job's name could be markup there.
    let text = format!("Allot job {} {}", job.id, job.state);
    let body = serde_json::json!({"hook": notice.hook, "text": text, "job": job}).to_string() + "\n";
    match &hook.url {
        Some(url) => post(hook, url.parse()?, body).await,
        None => run(hook, notice, body).await,
    }
}

async fn post(hook: &Hook, url: Uri, body: String) -> Result<()> {
    let (authority, is_secure) = (url.authority().context("its url has no host")?, url.scheme_str() == Some("https"));
    let request = Request::post(url.path_and_query().map_or("/", |target| target.as_str()))
        .header(header::HOST, authority.as_str())
        .header(header::CONTENT_TYPE, "application/json")
        .header(header::USER_AGENT, concat!("allot/", env!("CARGO_PKG_VERSION")));
    let request = hook.headers.iter().fold(request, |request, (name, value)| request.header(name, value)).body(body)?;
    let host = authority.host().trim_matches(['[', ']']);
    let socket = TcpStream::connect((host, authority.port_u16().unwrap_or(if is_secure { 443 } else { 80 }))).await?;
    if !is_secure {
        return exchange(socket, request).await;
    }
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
    let config = ClientConfig::builder_with_provider(provider()).with_safe_default_protocol_versions()?;
    let connector = TlsConnector::from(Arc::new(config.with_root_certificates(roots).with_no_client_auth()));
    exchange(connector.connect(host.to_string().try_into()?, socket).await?, request).await
}

async fn exchange(
    socket: impl AsyncRead + AsyncWrite + Send + Unpin + 'static,
    request: Request<String>,
) -> Result<()> {
    let (mut sender, connection) = http1::handshake(TokioIo::new(socket)).await?;
    tokio::spawn(connection);
    let status = sender.send_request(request).await?.status();
    ensure!(status.is_success(), "it answered {status}");
    Ok(())
}

/// Kills a command that has not ended, with all that it started.
struct Running(tokio::process::Child);

impl Drop for Running {
    fn drop(&mut self) {
        self.0.id().map(|pid| killpg(Pid::from_raw(pid as i32), Signal::SIGKILL));
    }
}

async fn run(hook: &Hook, Notice { job, .. }: &Notice, body: String) -> Result<()> {
    let (program, arguments) = hook.command.split_first().context("its command is empty")?;
    // Files and not pipes, so that nothing waits for a command that does not read, or for what it leaves behind.
    let (mut input, mut errors) = (tempfile::tempfile()?, tempfile::tempfile()?);
    input.write_all(body.as_bytes()).and_then(|()| input.rewind())?;
    let mut command = Command::new(program);
    command.args(arguments).process_group(0).stdin(input).stdout(Stdio::null()).stderr(errors.try_clone()?);
    command.env("ALLOT_JOB", job.id.to_string()).env("ALLOT_JOB_STATE", job.state.name());
    command
        .env("ALLOT_JOB_NAME", &job.name)
        .env("ALLOT_JOB_ACCOUNT", &job.account)
        .env("ALLOT_JOB_USER", &job.submitted_by);
    let status = Running(command.spawn().with_context(|| format!("cannot start {program}"))?).0.wait().await?;
    let mut said = Vec::new();
    errors.rewind().and_then(|()| errors.take(SHOWN_BYTES).read_to_end(&mut said))?;
    ensure!(status.success(), "{program} ended with {status}: {}", String::from_utf8_lossy(&said).trim());
    Ok(())
}
