//! Answering clients' requests, whichever way they came: rights first, then the ring or the store.

mod admin;
mod calls;
mod destinations;
mod exec;
mod grid;
mod holdings;
mod jobs;
mod keys;
mod last_lines;
mod logs;
mod misspellings;
mod ranges;
mod rights;
mod several;
mod sizing;
mod skips;
mod submit;
mod task_tokens;
mod tasks;

use std::sync::Arc;

use allot_common::{
    failure::{Failure, FailureKind},
    ids::JobId,
    states::{Reason, TaskState},
    units::Moment,
    view::{AuditView, NodeView, WhyView},
    wire::client::{Request, Response, Steer},
};
use allot_core::{effects::Answer, root::Command};
use tokio::sync::RwLock;

use self::{keys::Keys, sizing::Sizing};
use crate::{
    credentials::{Credentials, Principal},
    depot::Depot,
    ring::{Ring, health::StoreHealth},
    setup::Setup,
    store::{listings, place::cannot_write, write::Write},
    switchboard::Switchboard,
};

/// Where the frames of an answer go.
pub(crate) trait Sink: Send {
    /// Adds a frame. It may wait for a slow reader.
    fn push(&mut self, response: Response) -> impl Future<Output = Result<(), Failure>> + Send;

    /// Delivers the frames so far, because the next may be long in coming.
    fn flush(&mut self) -> impl Future<Output = Result<(), Failure>> + Send;
}

pub(crate) struct Service {
    pub(crate) setup: Arc<Setup>,
    pub(crate) ring: Arc<Ring>,
    pub(crate) credentials: Credentials,
    pub(crate) switchboard: Switchboard,
    pub(crate) depot: Arc<Depot>,
    keys: Keys,
    sizing: Sizing,
    /// Written while jobs are forgotten, and read by a submit from its check that the jobs it refers to exist
    /// until the ring has it. Otherwise a failed job could vanish in between, and count as passed.
    pub(crate) forgetting: RwLock<()>,
}

impl Service {
    pub(crate) fn new(setup: Arc<Setup>, ring: Arc<Ring>, credentials: Credentials) -> Self {
        Self {
            depot: Depot::new(setup.clone(), ring.clone(), &credentials.certificate),
            setup,
            ring,
            credentials,
            switchboard: Switchboard::default(),
            keys: Keys::default(),
            sizing: Sizing::default(),
            forgetting: RwLock::default(),
        }
    }

    /// Pushes every frame of the answer but the last.
    pub(crate) async fn serve(
        self: &Arc<Self>,
        who: &Principal,
        mut request: Request,
        sink: &mut impl Sink,
    ) -> Result<(), Failure> {
        self.ring.store.assured().await;
        self.authorize(who, &mut request).await?;
        let by = who.token.name.as_str();
        let response = match request {
            Request::Submit { spec, key } => self.submit(by, spec, key).await?,
            Request::Vet(spec) => Response::Warnings(self.vetted(spec).await?.1),
            Request::LastJob => Response::Job(self.last_job(who).await?),
            Request::Jobs(filter) => return self.list_jobs(who, filter, sink).await,
            Request::Job(job) => return self.describe_job(who, job, sink).await,
            Request::Wait(job) => return self.wait(job, sink).await,
            Request::Tasks(job, filter) => return self.list_tasks(job, filter, sink).await,
            Request::Logs(job, filter) => return self.logs(job, filter, sink).await,
            Request::Tail(job, filter, bytes) => return self.tail(job, filter, bytes, sink).await,
            Request::Printed(job, cursors) => return self.printed(job, cursors).await,
            Request::Grid(job, filter) => self.grid(job, filter).await?,
            Request::Ranges(job, among, states) => self.ranges(job, among, states).await?,
            Request::Steer(job, steer) => Response::Steered { tasks: self.steer(by, job, steer).await? },
            Request::Forget(job) => return self.forget(by, job).await,
            Request::SteerMany(many) => return self.steer_many(who, many, sink).await,
            Request::Exec(..) => allot_common::refuse!("an exec needs a connection of its own"),
            Request::Files => allot_common::refuse!("files need a connection of their own"),
            Request::Calls(job, groups, calls) => Response::Warnings(self.add_calls(job, groups, calls).await?),
            Request::Results(job, known, wait_ms) => return self.results(job, known, wait_ms, sink).await,
            Request::Why(job) => self.why(job).await?,
            Request::Nodes => Response::Nodes(self.nodes().await?),
            Request::ShowNode(name) => Response::Node(Box::new(self.show_node(who, name).await?)),
            Request::Pools => Response::Pools(self.pools().await?),
            Request::Limits => Response::Limits(self.limits(who).await?),
            Request::Node(name, action) => return self.change_node(by, name, action).await,
            Request::Accounts => Response::Accounts(self.accounts().await?),
            Request::Usage(filter) => return self.usage(filter, sink).await,
            Request::Status => Response::Status(self.status().await?),
            Request::Reload => return self.reload(by).await,
            Request::Backup => return self.backup(sink).await,
            Request::CreateToken { role, name } => self.create_token(by, role, name).await?,
            Request::SignIn => self.sign_in_link(who)?,
            Request::Tokens => self.list_tokens(),
            Request::RevokeToken(name) => return self.revoke_token(by, name).await,
            Request::Audit { job, limit } => {
                Response::Audit(self.ring.store.read(move |db| listings::audit(db, job, limit)).await?)
            }
        };
        sink.push(response).await
    }

    async fn nodes(&self) -> Result<Vec<NodeView>, Failure> {
        match self.ring.ask(Command::Nodes).await? {
            Answer::Nodes(nodes) => Ok(nodes),
            other => Err(unexpected(&other)),
        }
    }

    async fn why(&self, job: JobId) -> Result<Response, Failure> {
        // The Placer makes a pass before it explains, and no task may start while the store is full.
        let cause = self.ring.health.borrow().cause().map(String::from);
        let mut reasons = match cause {
            Some(cause) => self.why_held(job, &cause).await?,
            None => match self.ring.ask(Command::Why(job)).await? {
                Answer::Why(reasons) => reasons,
                Answer::Finished => Vec::new(),
                other => return Err(unexpected(&other)),
            },
        };
        reasons.extend(self.why_skipped(job).await?);
        Ok(Response::Why(reasons))
    }

    async fn why_held(&self, job: JobId, cause: &str) -> Result<Vec<WhyView>, Failure> {
        let (plan, states) = self.states(job).await?;
        let views = plan.groups.iter().zip(states).map(|(group, states)| {
            let held = states.iter().filter(|(_, state)| matches!(state, TaskState::Blocked | TaskState::Waiting));
            WhyView {
                group: group.spec.name.clone(),
                tasks: held.map(|(range, _)| range.len() as u32).sum(),
                reason: Reason::Unavailable,
                detail: format!("no task starts while the master cannot write its store: {cause}"),
            }
        });
        Ok(views.filter(|view| view.tasks > 0).collect())
    }

    /// Has the ring change something, and records who did.
    async fn change(&self, by: &str, job: Option<JobId>, action: String, command: Command) -> Result<Answer, Failure> {
        self.check_store(if let Command::Steer(_, steer) = &command { Some(steer) } else { None })?;
        let answer = self.ring.ask(command).await?;
        self.audit(by, job, action).await?;
        Ok(answer)
    }

    async fn audit(&self, by: &str, job: Option<JobId>, action: String) -> Result<(), Failure> {
        self.ring.write(Write::Audit(AuditView {
            at: Moment { ms: self.ring.clock.now_ms() },
            by: by.into(),
            job,
            action,
        }));
        self.ring.committed().await
    }

    /// Refuses a change that the store cannot take now.
    fn check_store(&self, steer: Option<&Steer>) -> Result<(), Failure> {
        match steer {
            Some(Steer::Edit(..) | Steer::Retry { .. }) => self.check_writable(),
            _ => self.check_commits(),
        }
    }

    /// Refuses what would make the store grow, while it is full or failing.
    fn check_writable(&self) -> Result<(), Failure> {
        if let StoreHealth::Full(cause) = &*self.ring.health.borrow() {
            return Err(cannot_write(cause, "make room on its disk, as with `allot cancel` and `allot forget`"));
        }
        self.check_commits()
    }

    /// Refuses any change before the ring hears of it, while commits are failing.
    fn check_commits(&self) -> Result<(), Failure> {
        match &*self.ring.health.borrow() {
            StoreHealth::Failing(cause) => Err(cannot_write(cause, "try again once that is mended")),
            StoreHealth::Sound | StoreHealth::Full(_) => Ok(()),
        }
    }
}

fn unexpected(answer: &Answer) -> Failure {
    Failure::new(FailureKind::Unavailable, format!("internal error: the scheduler answered {answer:?}"))
}
