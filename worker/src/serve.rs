//! The worker proper: a session on this machine, with its executors, its spool and its guardian.

use std::sync::Arc;

use allot_common::{failure::Failure, net::access::Location, text::printable, wire::worker::Load};
use allot_worker_core::{
    Profile, Session,
    effects::{Effect, Event},
    executor::Executors,
    sleep::Sleeps,
    time::Uptime,
};
use anyhow::Context;
use tokio::sync::mpsc::{UnboundedSender, unbounded_channel};

use crate::{
    clock,
    container::remove_leftovers,
    driver::{Driver, Surroundings},
    files::Depot,
    guardian::channel::{Briefing, ToGuardian},
    host::{
        gpus::Gpus,
        home::{SPOOL, unique_number},
        machine::{Meter, describe},
        sweep::{Strangers, sweep},
    },
    master::dialler::Dialler,
    options::WorkerOptions,
    process::{Budget, Inheritance, Orphanage, Processes, Site},
    spool::SpoolFile,
};

struct ThisMachine {
    identity: u64,
    guardian: Option<ToGuardian>,
    strangers: Strangers,
    meter: Meter,
    budget: Arc<Budget>,
}

/// Works for the master until told to stop. This is the guardian's child.
pub(crate) async fn serve(options: &WorkerOptions, location: &Location) -> anyhow::Result<()> {
    // Process listings would otherwise call it `exe`.
    rustix::thread::set_name(c"allot-worker").ok();
    let (sender, events) = unbounded_channel();
    let stops = sender.clone();
    let (guardian, briefing) = ToGuardian::open(move |cause| drop(stops.send(Event::Stop(cause)))).await?;
    let home = briefing.folder.clone();
    let ended = assemble(options, location, briefing, Some(guardian), sender)?.run(events).await;
    // The guardian may be dead.
    remove_leftovers(&home);
    ended
}

/// Delivers the spool and says goodbye for a worker that died. Its tasks must be dead already.
pub(crate) async fn farewell(options: &WorkerOptions, location: &Location, briefing: Briefing) -> anyhow::Result<()> {
    let (sender, events) = unbounded_channel();
    assemble(options, location, briefing, None, sender)?.run(events).await
}

fn assemble(
    options: &WorkerOptions,
    location: &Location,
    briefing: Briefing,
    guardian: Option<ToGuardian>,
    events: UnboundedSender<Event>,
) -> anyhow::Result<Driver<SpoolFile, ThisMachine>> {
    let Briefing { name, identity, folder, access, cgroup, strangers, runtimes, .. } = briefing;
    let (now, gpus, budget) = (clock::now(), Gpus::detect(options.gpus), Arc::new(Budget::default()));
    let mut meter = Meter::new(now).context("cannot measure this machine")?;
    let profile = Profile {
        name: name.clone(),
        identity,
        session: unique_number(),
        offer: describe(options, &gpus, &runtimes, &mut meter),
        idle_timeout: options.idle_timeout.map(|span| span.duration()),
        max_lifetime: options.max_lifetime.map(|span| span.duration()),
        farewell: guardian.is_none(),
    };
    let (spool, cpus) = (folder.join(SPOOL), profile.offer.cpus);
    let partition = profile.offer.labels.get("partition").cloned();
    let session = SpoolFile::open(&spool)
        .and_then(|spool| Session::new(now, profile, spool))
        .map_err(|error| Failure::bad_input(format!("cannot use {}: {error}", spool.display())))?;
    let dialler = Dialler::new(location, access);
    let site = Site {
        node: name,
        partition,
        depot: Depot::new(folder.join("cache"), options.cache.bytes, dialler.access()),
        identity,
        gpus,
        cgroup,
        runtimes,
        home: folder,
        inheritance: Inheritance::gather().context("cannot open /dev/null or /proc")?,
        orphanage: Orphanage::open().context("cannot become a subreaper")?,
        budget: budget.clone(),
        access: dialler.access(),
        events: events.clone(),
        tell: Box::new(move |progress| drop(events.send(Event::Progress(progress)))),
    };
    let executors = Executors(vec![Box::new(Sleeps::default()), Box::new(Processes::new(site, cpus))]);
    let machine = ThisMachine { identity, guardian, strangers, meter, budget };
    Ok(Driver::new(session, dialler, executors, machine))
}

impl Surroundings for ThisMachine {
    fn load(&mut self, now: Uptime) -> Load {
        self.meter.load(now)
    }

    fn carry_out(&mut self, effect: Effect) {
        match effect {
            Effect::Sweep => sweep(self.identity, &self.strangers, || self.guardian.as_ref()?.pid()),
            Effect::Deadline(deadline) => self.guardian.iter_mut().for_each(|guardian| guardian.tell(deadline)),
            Effect::Released(weight) => self.budget.release(weight),
            Effect::Notice(text) => tracing::info!("{}", printable(&text)),
            Effect::Warning(text) => tracing::warn!("{}", printable(&text)),
            _ => {}
        }
    }
}
