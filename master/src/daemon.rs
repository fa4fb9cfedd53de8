//! The master process: its signals, and the lives of its ring.

#[cfg(test)]
mod tests;

use std::{process::ExitCode, sync::Arc, time::Duration};

use allot_common::{
    net::{access::Location, program::start_logging},
    refuse,
    text::printable,
};
use allot_core::{root::Command, settings::Settings};
use anyhow::{Context, Result, bail};
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use tokio::{
    signal::unix::{Signal, SignalKind, signal},
    time::{Instant, sleep, timeout},
};

use crate::{
    calendar::Eras,
    clock::date_ms,
    http, listener, notify,
    options::MasterOptions,
    retention,
    ring::{Ring, start::Vitals},
    service::Service,
    setup::Setup,
    shelving, standby,
    store::{Store, database::is_lost, files, load, writer::StoreWriter},
    yacs,
};

/// How long a master that is stopping waits for its store.
const STOP_PATIENCE: Duration = Duration::from_secs(10);
/// How long it then waits for workers' connections to take their last messages.
const RELAY_PATIENCE: Duration = Duration::from_secs(3);
/// This many failures of the ring, each soon after the last, end the process.
const MAX_QUICK_RESTARTS: u32 = 5;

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
    // Actors that the relays' thread wakes, as for a heartbeat, get every other turn.
    let runtime = tokio::runtime::Builder::new_current_thread().global_queue_interval(2).enable_all().build()?;
    let (config, dir) = (options.read_config()?, location.state_dir()?);
    let _lock = files::lock(&dir, "stop it, or give this one its own --dir")?;
    let result = runtime.block_on(async { supervise(Arc::new(Setup::new(options, config, dir).await?), |_| {}).await });
    runtime.shutdown_background();
    result.map(|()| ExitCode::SUCCESS)
}

/// Starts a life of the ring, by the one recovery path.
async fn recover(setup: &Arc<Setup>, store: Arc<Store>) -> Result<(Arc<Service>, Vitals)> {
    let (shared, opened) = (setup.clone(), store.clone());
    let loading = tokio::task::spawn_blocking(move || -> Result<_> {
        let setup = shared;
        let unusable = |error| setup.place.unusable(&error);
        let mut writer = StoreWriter::open(&opened.place, || opened.writer()).map_err(unusable)?;
        let db = &mut *writer.db;
        let credentials = setup.credentials(db, setup.advertised.clone()).map_err(unusable)?;
        let stored = db.transaction(|db| Ok((load::everything(db)?, Eras::load(db)?))).map_err(unusable)?;
        credentials.write_access_files(db, &setup.dir, opened.tenure.is_some(), date_ms())?;
        writer.settle().map_err(unusable)?;
        Ok((writer, credentials, stored))
    });
    let (writer, credentials, stored) = loading.await??;
    let (settings, seed) =
        (Settings::new(setup.config.borrow().clone()), setup.options.seed.unwrap_or_else(|| fastrand::u64(..)));
    let (ring, vitals) = Ring::start(store, writer, stored, settings, seed).await?;
    Ok((Arc::new(Service::new(setup.clone(), ring, credentials)), vitals))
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
            let (service, vitals) = recover(&setup, store.clone()).await?;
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
    // Connections write what the last commit released. Workers are waited for, since that extends their leases.
    let relays = &service.ring.relays;
    if tokio::join!(sleep(Duration::from_millis(20)), timeout(RELAY_PATIENCE, relays.all_ended())).1.is_err() {
        tracing::warn!("{} workers did not take their last messages, and may keep their usual lease", relays.count());
    }
    drop(serving);
    match committed {
        Ok(Ok(Err(error))) if stopped => bail!("{error:#}; nothing that was acknowledged is lost"),
        Ok(committed) => committed?.map(|()| stopped),
        Err(_) => bail!("the store still cannot be written; nothing that was acknowledged is lost"),
    }
}

async fn serve(service: &Arc<Service>) {
    let setup = &service.setup;
    service.ring.begun().await;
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
        notify::deliver(service),
        crate::errands::run_all(service),
        retention::enforce(service),
        service.depot.keep_tidy(),
        shelving::keep_up(&service.ring)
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
