//! Beginning a life of the ring.

use std::sync::{Arc, atomic::AtomicU64};

use allot_core::{effects::Effects, record::Stored, root::Root, settings::Settings};
use anyhow::Result;
use parking_lot::Mutex;
use tokio::{sync::watch, task::JoinHandle};

use super::{
    Ring, actors::Directory, commit_queue::CommitQueue, committer, health::StoreHealth, intake::Intake, meters::Meters,
};
use crate::{
    board::Board,
    calendar::{Calendar, Eras},
    clock::Clock,
    store::{Store, writer::StoreWriter},
};

/// The tasks whose end is the ring's.
pub(crate) struct Vitals {
    pub(crate) root: JoinHandle<()>,
    pub(crate) committer: JoinHandle<Result<()>>,
}

impl Ring {
    /// Builds the actors from what the store held.
    pub(crate) async fn start(
        store: Arc<Store>,
        writer: StoreWriter,
        (stored, eras): (Stored, Eras),
        settings: Settings,
        seed: u64,
    ) -> Result<(Arc<Self>, Vitals)> {
        let (clock, health, mut effects) = (Clock::start(), StoreHealth::of(&writer), Effects::default());
        let calendar = Mutex::new(Calendar::new(eras, clock.read()));
        if health != StoreHealth::Sound {
            health.announce();
        }
        let root = Root::recover(clock.now_ms(), settings, seed, stored, &mut effects)?;
        let ring = Arc::new(Self {
            clock,
            board: Board::default(),
            meters: Meters::new(),
            store,
            intake: Mutex::new(Intake::new(writer.output_bytes(), health != StoreHealth::Sound)),
            health: watch::Sender::new(health),
            calendar,
            errands: Mutex::default(),
            has_errands: Default::default(),
            relays: Default::default(),
            directory: Mutex::default(),
            queue: CommitQueue::default(),
            serial: AtomicU64::new(1),
            tickets: Mutex::default(),
            links: Mutex::default(),
        });
        let (directory, root) = Directory::with_root(&ring, root).await?;
        *ring.directory.lock() = directory;
        ring.carry_out(&mut effects);
        let committer = tokio::spawn(committer::run(ring.clone(), writer));
        Ok((ring, Vitals { root, committer }))
    }
}
