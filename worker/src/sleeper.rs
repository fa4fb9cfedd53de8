//! A worker without a machine, so that one process can be thousands of them.

use allot_common::{
    net::access::{Access, Location},
    offer::Offer,
    wire::worker::Load,
};
use allot_worker_core::{
    Profile, Session, effects::Effect, executor::Executors, sleep::Sleeps, spool::MemorySpool, time::Uptime,
};
use tokio::sync::{mpsc::unbounded_channel, oneshot};

use crate::{
    clock,
    driver::{Driver, Surroundings},
    host::home::unique_number,
    master::dialler::Dialler,
};

struct Nowhere(Option<oneshot::Sender<()>>);

/// Runs a worker that can only run `--sleep` tasks, until it is refused. `joined` hears when it is first accepted.
pub async fn sleeper(access: Access, name: String, offer: Offer, joined: oneshot::Sender<()>) -> anyhow::Result<()> {
    let profile = Profile { name, offer, identity: unique_number(), session: unique_number(), ..Profile::default() };
    let session = Session::new(clock::now(), profile, MemorySpool::default())?;
    let (dialler, executors) =
        (Dialler::new(&Location::default(), Some(access)), vec![Box::new(Sleeps::default()) as _]);
    Driver::new(session, dialler, Executors(executors), Nowhere(Some(joined))).run(unbounded_channel().1).await
}

impl Surroundings for Nowhere {
    fn load(&mut self, _: Uptime) -> Load {
        Load::default()
    }

    fn carry_out(&mut self, effect: Effect) {
        if let Some(joined) = self.0.take_if(|_| matches!(effect, Effect::Joined)) {
            joined.send(()).ok();
        }
    }
}
