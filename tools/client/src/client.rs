//! A client's connection to the master: one request at a time, and redialling after a restart.

use std::time::Duration;

use allot_common::{
    codec::Growing,
    failure::{Failure, FailureKind},
    ids::JobId,
    net::{
        access::{ADMIN_ACCESS, Access, Location},
        connection::Connection,
    },
    spec::JobSpec,
    view::JobView,
    wire::client::{Request, Response},
};
use tokio::time::{sleep, timeout};

use crate::output::note;

const FIRST_PAUSE: Duration = Duration::from_millis(25);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);
/// A master whose machine lost power closes no connection, so a watcher that hears nothing dials again.
const LONGEST_SILENCE: Duration = Duration::from_secs(30);

/// Makes the function that takes the value out of one kind of [`Response`].
#[macro_export]
macro_rules! pick {
    ($variant:ident) => {
        |response| match response {
            allot_common::wire::client::Response::$variant(value) => Some(value),
            _ => None,
        }
    };
}
pub use pick;

/// Talks to one master. After a failure, or an answer that was not read to its end, it dials again.
pub struct Client {
    location: Location,
    access: Access,
    /// The connection, while no answer is under way on it.
    idle: Option<Connection>,
    /// The pause before the next try, while the master is away.
    pause: Option<Duration>,
}

/// The frames that answer one request.
pub struct Answer<'a> {
    client: &'a mut Client,
    connection: Option<Connection>,
}

/// A job that the master has committed.
pub struct Submitted {
    /// Its id.
    pub job: JobId,
    /// What the submitter should know.
    pub warnings: Vec<String>,
}

impl Answer<'_> {
    /// The next frame, or `None` once the answer is complete.
    pub async fn next(&mut self) -> Result<Option<Response>, Failure> {
        let Some(connection) = &mut self.connection else { return Ok(None) };
        let response = match connection.reader.receive::<Growing<_>>().await?.0 {
            Response::Failed(failure) => return Err(failure),
            Response::Done => {
                self.client.idle = self.connection.take();
                None
            }
            response => Some(response),
        };
        self.client.pause = None;
        Ok(response)
    }
}

impl Client {
    /// Dials once: a master that is not there at the start is an error.
    pub async fn connect(location: &Location) -> Result<Self, Failure> {
        let mut client = Self::unconnected(location)?;
        client.idle = Some(Connection::dial(&client.access, false).await?);
        Ok(client)
    }

    /// Dials when it is first used.
    pub fn unconnected(location: &Location) -> Result<Self, Failure> {
        Ok(Self { location: location.clone(), access: location.access(ADMIN_ACCESS)?, idle: None, pause: None })
    }

    /// A second client of the same master, which dials when it is first used.
    pub fn another(&self) -> Self {
        Self { location: self.location.clone(), access: self.access.clone(), idle: None, pause: None }
    }

    /// Sends a request.
    pub async fn send(&mut self, request: &Request) -> Result<Answer<'_>, Failure> {
        let mut connection = match self.idle.take() {
            Some(connection) => connection,
            None => self.redial().await?,
        };
        connection.writer.send(&Growing(request)).await?;
        Ok(Answer { client: self, connection: Some(connection) })
    }

    /// Sends a request whose answer takes the connection over.
    pub async fn hand_over(&mut self, request: &Request) -> Result<(Response, Connection), Failure> {
        let mut answer = self.send(request).await?;
        answer.next().await?.zip(answer.connection).ok_or_else(incomplete)
    }

    /// A restarted master may have another port. An access file that came down a pipe cannot be read twice.
    pub fn latest_access(&self) -> Access {
        self.location.access(ADMIN_ACCESS).unwrap_or_else(|_| self.access.clone())
    }

    async fn redial(&mut self) -> Result<Connection, Failure> {
        self.access = self.latest_access();
        Connection::dial(&self.access, false).await
    }

    /// Sends a request whose answer holds nothing of interest.
    pub async fn tell(&mut self, request: &Request) -> Result<(), Failure> {
        let mut answer = self.send(request).await?;
        while answer.next().await?.is_some() {}
        Ok(())
    }

    /// Sends a request, and gives what `pick` finds in its answer.
    pub async fn ask<T>(&mut self, request: &Request, pick: impl Fn(Response) -> Option<T>) -> Result<T, Failure> {
        let (mut answer, mut found) = (self.send(request).await?, None);
        while let Some(response) = answer.next().await? {
            found = pick(response).or(found);
        }
        found.ok_or_else(incomplete)
    }

    /// Sends a request, and hands over each page of its answer as it arrives.
    pub async fn pages<T>(
        &mut self,
        request: &Request,
        pick: impl Fn(Response) -> Option<T>,
        mut take: impl FnMut(T) -> anyhow::Result<()>,
    ) -> anyhow::Result<()> {
        let mut answer = self.send(request).await?;
        while let Some(response) = answer.next().await? {
            pick(response).map(&mut take).transpose()?;
        }
        Ok(())
    }

    /// Sends a request, and joins the pages of its answer.
    pub async fn list<T>(
        &mut self,
        request: &Request,
        pick: impl Fn(Response) -> Option<Vec<T>>,
    ) -> Result<Vec<T>, Failure> {
        let (mut answer, mut all) = (self.send(request).await?, Vec::new());
        while let Some(response) = answer.next().await? {
            all.extend(pick(response).into_iter().flatten());
        }
        Ok(all)
    }

    /// Repeats requests that are safe to repeat for as long as the master is away.
    pub async fn patiently<T>(
        &mut self,
        mut requests: impl AsyncFnMut(&mut Self) -> Result<T, Failure>,
    ) -> Result<T, Failure> {
        loop {
            match requests(self).await {
                Err(failure) if failure.kind == FailureKind::Unreachable => self.back_off(&failure).await,
                settled => return settled,
            }
        }
    }

    /// Follows a long answer to its end, across restarts of the master. `take` sees each frame, and may
    /// change the request so that a repeat of it carries on from there.
    pub async fn watch(
        &mut self,
        mut request: Request,
        mut take: impl AsyncFnMut(Response, &mut Request) -> anyhow::Result<()>,
    ) -> anyhow::Result<()> {
        loop {
            let failure = match self.send(&request).await {
                Err(failure) => Some(failure),
                Ok(mut answer) => loop {
                    match timeout(LONGEST_SILENCE, answer.next()).await {
                        Ok(Ok(Some(response))) => take(response, &mut request).await?,
                        Ok(Ok(None)) => return Ok(()),
                        Ok(Err(failure)) => break Some(failure),
                        Err(_silent) => break None,
                    }
                },
            };
            match failure {
                Some(failure) if matches!(failure.kind, FailureKind::Unreachable | FailureKind::Unavailable) => {
                    self.back_off(&failure).await;
                }
                Some(failure) => return Err(failure.into()),
                None => {}
            }
        }
    }

    async fn back_off(&mut self, failure: &Failure) {
        let pause = self.pause.unwrap_or_else(|| {
            note(format!("waiting for the master to come back ({failure})"));
            FIRST_PAUSE
        });
        self.pause = Some((pause * 2).min(LONGEST_PAUSE));
        sleep(pause).await;
    }

    /// Submits a job, and sends it again until it is answered. The key makes a repeat harmless.
    pub async fn submit(&mut self, spec: JobSpec, key: String) -> Result<Submitted, Failure> {
        let request = Request::Submit { spec, key: Some(key) };
        let submitted = |response| match response {
            Response::Submitted { job, warnings } => Some(Submitted { job, warnings }),
            _ => None,
        };
        self.patiently(async |client| client.ask(&request, submitted).await).await
    }

    /// Waits until a job has ended, showing `progress` each state on the way.
    pub async fn wait(&mut self, job: JobId, mut progress: impl FnMut(&JobView)) -> anyhow::Result<JobView> {
        let mut last = None;
        self.watch(Request::Wait(job), async |response, _| {
            if let Response::Job(view) = response {
                progress(last.insert(view));
            }
            Ok(())
        })
        .await?;
        Ok(last.ok_or_else(incomplete)?)
    }
}

/// A submit key that no other submit has.
pub fn random_key() -> Result<String, Failure> {
    let mut bytes = [0; 16];
    getrandom::fill(&mut bytes)
        .map_err(|error| Failure::bad_input(format!("no random numbers: {error}; give --key")))?;
    Ok(format!("{:032x}", u128::from_le_bytes(bytes)))
}

/// The failure for an answer that ended without the frame that it should hold.
pub fn incomplete() -> Failure {
    Failure::new(FailureKind::Unavailable, "the master's answer is incomplete; check that it is the same release")
}

/// Runs a client's work on the calling thread. One thread starts faster than a pool.
pub fn block_on<T>(work: impl Future<Output = anyhow::Result<T>>) -> anyhow::Result<T> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let result = runtime.block_on(work);
    // A write may still wait for a slow reader.
    runtime.shutdown_background();
    result
}
