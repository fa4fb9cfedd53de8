//! The master process: its sockets and signals, and the lives of its ring.

#[cfg(test)]
mod tests;

use std::{net::SocketAddr, path::PathBuf, process::ExitCode, sync::Arc, time::Duration};

use allot_common::{
    config::Config,
    failure::Failure,
    net::{
        access::{Location, check_address},
        program::start_logging,
    },
    refuse,
    text::printable,
};
use allot_core::{root::Command, settings::Settings};
use anyhow::{Context, Result, bail};
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use tokio::{
    net::{TcpListener, TcpSocket},
    signal::unix::{Signal, SignalKind, signal},
    sync::watch,
    time::{Instant, sleep, timeout},
};

use crate::{
    MasterOptions, StoreUrl,
    calendar::Eras,
    clock::{Clock, date_ms},
    credentials::Credentials,
    http::{self, Endpoint},
    listener, retention,
    ring::{Ring, Vitals},
    service::Service,
    standby,
    store::{
        Store,
        database::{Database, is_lost},
        files, load,
        place::Place,
        writer::Writer,
    },
    yacs,
};

/// How long a master that is stopping waits for its store.
const STOP_PATIENCE: Duration = Duration::from_secs(10);
/// This many failures of the ring, each soon after the last, end the process.
const MAX_QUICK_RESTARTS: u32 = 5;
const DEFAULT_HTTP: &str = "127.0.0.1:5002";

/// What stays the same from one life of the ring to the next.
pub(crate) struct Setup {
    pub(crate) options: MasterOptions,
    pub(crate) dir: PathBuf,
    pub(crate) place: Place,
    pub(crate) clock: Clock,
    /// The last config that was accepted.
    pub(crate) config: watch::Sender<Config>,
    pub(crate) listener: TcpListener,
    pub(crate) yacs: Option<TcpListener>,
    pub(crate) http: Option<Arc<Endpoint>>,
    pub(crate) advertised: Vec<String>,
}

struct Signals {
    terminate: Signal,
    interrupt: Signal,
    hangup: Signal,
}

/// Runs a master until it is told to stop.
pub fn run(mut options: MasterOptions, location: &Location) -> Result<ExitCode> {
    start_logging();
    options.pin_config();
    if location.master.is_some() {
        refuse!("--master tells clients and workers where to connect; a master takes --listen");
    }
    // Each worker takes a descriptor.
    let (_, most) = getrlimit(Resource::RLIMIT_NOFILE)?;
    setrlimit(Resource::RLIMIT_NOFILE, most, most)?;
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let (config, dir) = (options.read_config()?, location.state_dir()?);
    let _lock = files::lock(&dir, "stop it, or give this one its own --dir")?;
    let result = runtime.block_on(async { supervise(Arc::new(Setup::new(options, config, dir).await?), |_| {}).await });
    runtime.shutdown_background();
    result.map(|()| ExitCode::SUCCESS)
}

impl Setup {
    pub(crate) async fn new(options: MasterOptions, config: Config, dir: PathBuf) -> Result<Self> {
        if options.yacs.is_some_and(|address| !address.ip().is_loopback()) {
            refuse!("--yacs takes requests without a token, so it listens on loopback only, such as 127.0.0.1:5000");
        }
        let server = options.store.as_ref().map(StoreUrl::server).transpose()?;
        let place = server.map_or_else(|| Place::from(&dir), Place::Server);
        let listener = bind(&options.listen, "--listen").await?;
        let yacs = match options.yacs {
            Some(address) => Some(bind(&address.to_string(), "--yacs").await?),
            None => None,
        };
        let advertised = match (&options.advertise, listener.local_addr()?) {
            (Some(addresses), _) => addresses.clone(),
            (None, local) if local.ip().is_unspecified() => {
                format!("{}:{}", nix::unistd::gethostname()?.display(), local.port())
            }
            (None, local) => local.to_string(),
        };
        check_address(&advertised).map_err(|failure| failure.at("--advertise"))?;
        let advertised: Vec<_> = advertised.split(',').map(String::from).collect();
        let http = bind_http(options.http.as_deref(), &advertised).await?;
        Ok(Self {
            options,
            dir,
            place,
            clock: Clock::start(),
            config: watch::Sender::new(config),
            listener,
            yacs,
            http,
            advertised,
        })
    }

    /// The store's certificate and tokens, for access files that list these masters.
    pub(crate) fn credentials(&self, db: &mut dyn Database, masters: Vec<String>) -> Result<Credentials> {
        Credentials::load(db, &self.dir, masters, self.http.as_ref().map(|http| http.url.clone()))
    }

    /// Starts a life of the ring, by the one recovery path.
    pub(crate) async fn recover(self: &Arc<Self>, store: Arc<Store>) -> Result<(Arc<Service>, Vitals)> {
        let (setup, opened) = (self.clone(), store.clone());
        let loading = tokio::task::spawn_blocking(move || -> Result<_> {
            let unusable = |error| setup.place.unusable(&error);
            let mut writer = Writer::open(&opened.place, || opened.writer()).map_err(unusable)?;
            let db = &mut *writer.db;
            let credentials = setup.credentials(db, setup.advertised.clone()).map_err(unusable)?;
            let stored = db.transaction(|db| Ok((load::everything(db)?, Eras::load(db)?))).map_err(unusable)?;
            credentials.write_access_files(db, &setup.dir, opened.tenure.is_some(), date_ms())?;
            writer.settle().map_err(unusable)?;
            Ok((writer, credentials, stored))
        });
        let (writer, credentials, stored) = loading.await??;
        let (settings, seed) =
            (Settings::new(self.config.borrow().clone()), self.options.seed.unwrap_or_else(|| fastrand::u64(..)));
        let (ring, vitals) = Ring::start(store, writer, stored, settings, seed).await?;
        Ok((Arc::new(Service::new(self.clone(), ring, credentials)), vitals))
    }
}

async fn bind_http(asked: Option<&str>, advertised: &[String]) -> Result<Option<Arc<Endpoint>>> {
    let address = asked.unwrap_or(DEFAULT_HTTP);
    if address == "off" {
        return Ok(None);
    }
    let listener = match bind(address, "--http").await {
        Err(_) if asked.is_none() => bind("127.0.0.1:0", "--http").await?,
        bound => bound?,
    };
    Ok(Some(Arc::new(Endpoint::new(listener.into_std()?, address, advertised)?)))
}

async fn bind(address: &str, flag: &str) -> Result<TcpListener, Failure> {
    let listen = async {
        let address: SocketAddr =
            tokio::net::lookup_host(address).await?.next().ok_or(std::io::ErrorKind::AddrNotAvailable)?;
        let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
        socket.set_reuseaddr(true)?;
        socket.bind(address)?;
        // After a restart every worker dials at once.
        socket.listen(16_384)
    };
    listen.await.map_err(|error| {
        Failure::bad_input(format!("cannot listen on {address}: {error}; choose another HOST:PORT with {flag}"))
    })
}

/// Runs one life of the ring after another, and shows `began` each, until a signal ends the master.
async fn supervise(setup: Arc<Setup>, began: impl Fn(&Arc<Service>)) -> Result<()> {
    let mut signals = Signals {
        terminate: signal(SignalKind::terminate())?,
        interrupt: signal(SignalKind::interrupt())?,
        hangup: signal(SignalKind::hangup())?,
    };
    // A write past a file size limit then fails like one to a full disk, and does not end the process.
    let _too_large = signal(SignalKind::from_raw(nix::libc::SIGXFSZ))?;
    let (mut quick_restarts, mut is_start) = (0, true);
    loop {
        let store = tokio::select! {
            store = standby::wait(&setup, std::mem::take(&mut is_start)) => Arc::new(store?),
            _ = signals.terminate.recv() => return Ok(()),
            _ = signals.interrupt.recv() => return Ok(()),
        };
        let mut started = Instant::now();
        let life = async {
            let (service, vitals) = setup.recover(store.clone()).await?;
            started = Instant::now();
            began(&service);
            live(&service, vitals, signals.until_stop(&service)).await
        };
        let stopped = life.await;
        store.resign();
        match stopped {
            Ok(true) => return Ok(()),
            Ok(false) => {}
            Err(error) if is_lost(&error) => {
                tracing::error!("no longer leading: {}", printable(&format!("{error:#}")));
                continue;
            }
            Err(error) => return Err(error),
        }
        quick_restarts = if started.elapsed() < Duration::from_secs(10) { quick_restarts + 1 } else { 0 };
        if quick_restarts == MAX_QUICK_RESTARTS {
            bail!("the scheduler keeps failing; the store is intact, and the log above has the cause");
        }
        tracing::error!("an actor failed; rebuilding all of them from the store");
    }
}

/// Serves until `stop` completes, which gives true, or until an actor fails. Losing the store is an error.
pub(crate) async fn live(service: &Arc<Service>, mut vitals: Vitals, stop: impl Future<Output = ()>) -> Result<bool> {
    let mut serving = Box::pin(serve(service));
    let stopped = tokio::select! {
        () = &mut serving => false,
        () = stop => true,
        _ = &mut vitals.root => false,
        ended = &mut vitals.committer => {
            service.ring.stop();
            service.ring.hang_up();
            ended.context("the store's writer failed")??;
            bail!("the store's writer has ended");
        }
    };
    if stopped {
        tracing::info!("stopping; workers keep their tasks for an hour");
        timeout(STOP_PATIENCE, service.ring.ask(Command::Shutdown)).await.ok();
    }
    service.ring.stop();
    let committed = timeout(STOP_PATIENCE, vitals.committer).await;
    service.ring.hang_up();
    // Connections get a moment to write what the last commit released.
    sleep(Duration::from_millis(20)).await;
    drop(serving);
    match committed {
        Ok(Ok(Err(error))) if stopped => bail!("{error:#}; nothing that was acknowledged is lost"),
        Ok(committed) => committed?.map(|()| stopped),
        Err(_) => bail!("the store still cannot be written; nothing that was acknowledged is lost"),
    }
}

async fn serve(service: &Arc<Service>) {
    let setup = &service.setup;
    if let Ok(status) = service.status().await {
        let (listen, policy, dir) = (status.listen, status.policy, setup.dir.display());
        tracing::info!("listening on {listen} with policy {policy}; the state folder is {dir}");
        service.ring.store.epoch().inspect(|epoch| tracing::info!("leading {} in epoch {epoch}", setup.place));
        status.yacs.inspect(|address| tracing::info!("taking YACS requests on {address}"));
        setup.http.as_ref().inspect(|http| tracing::info!("serving {}; `allot dashboard` signs you in", http.url));
    }
    service.ring.caught_up().await;
    let yacs = async {
        if let Some(port) = &setup.yacs {
            listener::accept(port, |socket| yacs::serve(service.clone(), socket)).await;
        }
    };
    tokio::join!(
        listener::accept(&setup.listener, |socket| listener::serve(service.clone(), socket)),
        yacs,
        http::serve(service),
        retention::enforce(service)
    );
}

impl Signals {
    async fn until_stop(&mut self, service: &Arc<Service>) {
        loop {
            tokio::select! {
                _ = self.terminate.recv() => return,
                _ = self.interrupt.recv() => return,
                _ = self.hangup.recv() => {}
            }
            let service = service.clone();
            tokio::spawn(async move {
                service
                    .reload("(SIGHUP)")
                    .await
                    .inspect_err(|failure| tracing::error!("the config is unchanged: {}", printable(&failure.message)))
            });
        }
    }
}
