//! The ractor shell around each of the core's machines, and the directory of their mailboxes.

use std::{
    any::Any,
    sync::Arc,
    time::{Duration, Instant},
};

use allot_common::ids::{JobId, NodeId};
use allot_core::{
    account::AccountMessage,
    effects::{Effects, Message, Spawn, Spawned},
    node::NodeMessage,
    placer::PlacerMessage,
    pools::PoolsMessage,
    root::{Root, RootMessage},
};
use anyhow::Result;
use ractor::{Actor, ActorProcessingErr, ActorRef, ActorRuntime, SupervisionEvent};
use rustc_hash::FxHashMap;
use tokio::task::JoinHandle;

use super::job_actors::JobActors;

/// What the actors run on.
pub(super) trait Stage: Send + Sync + 'static {
    /// Gives a machine the time, and carries out its effects. `is_pass` says that it is to be timed as a placement.
    fn call(self: &Arc<Self>, is_pass: bool, machine: impl FnOnce(u64, &mut Effects));
}

/// After a step this long, the thread attends to its sockets and timers before the actor goes on.
const LONG_STEP: Duration = Duration::from_millis(1);

/// The actor of any machine that hears `M`.
struct Shell<S, M> {
    stage: Arc<S>,
    hears: std::marker::PhantomData<fn(M)>,
}

impl<S, M> Shell<S, M> {
    fn new(stage: &Arc<S>) -> Self {
        Self { stage: stage.clone(), hears: std::marker::PhantomData }
    }
}

impl<S: Stage, M: ractor::Message> Actor for Shell<S, M> {
    type Msg = M;
    type State = Spawned<M>;
    type Arguments = Spawned<M>;

    async fn pre_start(&self, _: ActorRef<M>, machine: Spawned<M>) -> Result<Spawned<M>, ActorProcessingErr> {
        Ok(machine)
    }

    /// A machine that panics leaves no effects behind.
    async fn handle(&self, _: ActorRef<M>, message: M, machine: &mut Spawned<M>) -> Result<(), ActorProcessingErr> {
        let started = Instant::now();
        let is_pass = matches!((&message as &dyn Any).downcast_ref(), Some(PlacerMessage::Pass));
        self.stage.call(is_pass, |now_ms, effects| machine.handle(now_ms, message, effects));
        if started.elapsed() > LONG_STEP {
            tokio::task::yield_now().await;
        }
        Ok(())
    }

    /// Only the root has children. One that fails takes the whole tree down, to be rebuilt from the store.
    async fn handle_supervisor_evt(
        &self,
        root: ActorRef<M>,
        event: SupervisionEvent,
        _: &mut Spawned<M>,
    ) -> Result<(), ActorProcessingErr> {
        if matches!(event, SupervisionEvent::ActorFailed(..)) {
            root.stop(None);
        }
        Ok(())
    }
}

#[derive(Default)]
pub(super) struct Directory {
    root: Option<ActorRef<RootMessage>>,
    placer: Option<ActorRef<PlacerMessage>>,
    pools: Option<ActorRef<PoolsMessage>>,
    accounts: Vec<ActorRef<AccountMessage>>,
    nodes: FxHashMap<NodeId, ActorRef<NodeMessage>>,
    jobs: JobActors,
}

impl Directory {
    /// A directory with only the root in it, and the task that ends when the root does.
    pub(super) async fn with_root(stage: &Arc<impl Stage>, root: Root) -> Result<(Self, JoinHandle<()>)> {
        let (root, stopped) = Actor::spawn(None, Shell::new(stage), Box::new(root)).await?;
        Ok((Self { root: Some(root), ..Self::default() }, stopped))
    }

    /// A message for an actor that has stopped is dropped. One for a job may wait for [`Self::wake_jobs`].
    pub(super) fn send(&mut self, message: Message) {
        fn post<T: ractor::Message>(actor: Option<&ActorRef<T>>, message: T) {
            actor.map(|actor| actor.send_message(message));
        }
        match message {
            Message::Root(message) => post(self.root.as_ref(), message),
            Message::Placer(message) => post(self.placer.as_ref(), message),
            Message::Pools(message) => post(self.pools.as_ref(), message),
            Message::Account(id, message) => post(self.accounts.get(id.0 as usize), message),
            Message::Node(id, message) => post(self.nodes.get(&id), message),
            Message::Job(id, message) => self.jobs.send(id, message),
        }
    }

    pub(super) fn spawn(&mut self, stage: &Arc<impl Stage>, spawn: Spawn) {
        match spawn {
            Spawn::Job(id, job) => self.jobs.add(id, job),
            Spawn::Account(account) => self.accounts.extend(child(&self.root, stage, account)),
            Spawn::Node(id, node) => self.nodes.extend(child(&self.root, stage, node).map(|node| (id, node))),
            Spawn::Pools(pools) => self.pools = child(&self.root, stage, pools),
            Spawn::Placer(placer) => self.placer = child(&self.root, stage, placer),
        }
    }

    /// To be called after every step. Only machines write to jobs. Says whether a new round must be begun, once the
    /// other actors have had their turn.
    pub(super) fn wake_jobs(&mut self, stage: &Arc<impl Stage>) -> bool {
        self.jobs.wake(|job| child(&self.root, stage, job))
    }

    pub(super) fn begin_round(&mut self) {
        self.jobs.begin_round();
    }

    pub(super) fn jobs_have_mail(&self) -> bool {
        self.jobs.has_mail()
    }

    pub(super) fn retire(&mut self, job: JobId) {
        self.jobs.retire(job);
    }

    pub(super) fn retire_node(&mut self, node: NodeId) {
        if let Some(actor) = self.nodes.remove(&node) {
            actor.stop(None);
        }
    }

    /// Ends every actor. Nothing is delivered from here on.
    pub(super) fn stop(&mut self) {
        if let Some(root) = std::mem::take(self).root {
            root.kill();
        }
    }

    pub(super) fn is_stopped(&self) -> bool {
        self.root.is_none()
    }
}

/// Its mailbox takes messages at once. There is none if the tree has stopped.
fn child<M: ractor::Message>(
    root: &Option<ActorRef<RootMessage>>,
    stage: &Arc<impl Stage>,
    machine: Spawned<M>,
) -> Option<ActorRef<M>> {
    let spawned = ActorRuntime::spawn_linked_instant(None, Shell::new(stage), machine, root.as_ref()?.get_cell());
    Some(spawned.expect("only a name that is taken makes a spawn fail").0)
}
