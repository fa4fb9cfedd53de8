//! The dialler's end of a connection that carries files, which carries on when the master is back.

use std::time::Duration;

use tokio::{
    runtime::Handle,
    time::{sleep, timeout},
};

use crate::{
    codec::Growing,
    failure::{Failure, FailureKind},
    files::{Hash, TaskFiles},
    ids::JobId,
    net::{access::Access, connection::Connection},
    wire::{
        client::{Request, Response},
        files::{FileRequest, FileResponse},
        worker::FromWorker,
    },
};

/// A master whose machine lost power closes no connection.
const SILENCE: Duration = Duration::from_secs(180);
const GLANCE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(2);

/// A failure that may pass, and for how long it has been waited out.
pub type Trouble<'a> = Option<(&'a Failure, Duration)>;

/// It must be used away from the thread that drives its runtime.
pub struct Courier<'a> {
    /// Where its sockets and timers are.
    pub runtime: &'a Handle,
    /// Gives the access file as it is now.
    pub access: &'a dyn Fn() -> Result<Access, Failure>,
    /// Whether it dials for a worker.
    pub is_worker: bool,
    /// Whether to go on. It is asked often, and with each trouble.
    pub persists: &'a dyn Fn(Trouble) -> bool,
    /// Its connection, between requests.
    pub idle: Option<Connection>,
}

impl Courier<'_> {
    /// Sends some requests at once, and hands over each answer with its request's place, and any chunk.
    pub fn exchange(
        &mut self,
        requests: &[FileRequest],
        mut take: impl FnMut(usize, FileResponse, &[u8]) -> Result<(), Failure>,
    ) -> Result<(), Failure> {
        let (runtime, persists, mut done) = (self.runtime, self.persists, 0);
        let work = async {
            let mut waited = Duration::ZERO;
            while done < requests.len() {
                let was_idle = self.idle.is_some();
                let Err(failure) = self.try_rest(requests, &mut done, &mut take).await else { break };
                match failure.kind {
                    // The master closes connections that are not used.
                    FailureKind::Unreachable if was_idle => continue,
                    FailureKind::Unreachable | FailureKind::Unavailable if persists(Some((&failure, waited))) => {}
                    _ => return Err(failure),
                }
                let pause = waited.clamp(GLANCE, LONGEST_PAUSE);
                sleep(pause).await;
                waited += pause;
            }
            Ok(())
        };
        let watch = async {
            while persists(None) {
                sleep(GLANCE).await;
            }
        };
        runtime.block_on(async {
            tokio::select! {
                biased;
                () = watch => Err(Failure::bad_input("it was stopped")),
                result = work => result,
            }
        })
    }

    async fn try_rest(
        &mut self,
        requests: &[FileRequest],
        done: &mut usize,
        take: &mut impl FnMut(usize, FileResponse, &[u8]) -> Result<(), Failure>,
    ) -> Result<(), Failure> {
        let silent = |_| Failure::new(FailureKind::Unreachable, "the master does not answer");
        let Connection { mut reader, mut writer } = match self.idle.take() {
            Some(connection) => connection,
            None => timeout(SILENCE, self.dial()).await.map_err(silent)??,
        };
        let rest = &requests[*done..];
        let send = async {
            for request in rest {
                writer.queue(request).await?;
            }
            writer.flush().await
        };
        let receive = async {
            while *done < requests.len() {
                match timeout(SILENCE, reader.receive()).await.map_err(silent)?? {
                    FileResponse::Failed(failure) => return Err(failure),
                    FileResponse::Chunk => {
                        take(*done, FileResponse::Chunk, &timeout(SILENCE, reader.frame()).await.map_err(silent)??)?
                    }
                    response => take(*done, response, &[])?,
                }
                *done += 1;
            }
            Ok(())
        };
        tokio::try_join!(receive, send)?;
        self.idle = Some(Connection { reader, writer });
        Ok(())
    }

    async fn dial(&self) -> Result<Connection, Failure> {
        let mut connection = Connection::dial(&(self.access)()?, self.is_worker).await?;
        if self.is_worker {
            connection.writer.send(&FromWorker::Files).await?;
            return Ok(connection);
        }
        connection.writer.send(&Growing(Request::Files)).await?;
        match connection.reader.receive::<Growing<_>>().await?.0 {
            Response::Failed(failure) => Err(failure.at("the master cannot carry files, and may need an upgrade")),
            _ => Ok(connection),
        }
    }

    /// Sends one request.
    pub fn ask(&mut self, request: FileRequest) -> Result<FileResponse, Failure> {
        let mut answer = FileResponse::Done;
        self.exchange(&[request], |_, response, _| {
            answer = response;
            Ok(())
        })?;
        Ok(answer)
    }

    /// Sends a request that is answered by what tasks have left.
    pub fn results(&mut self, request: FileRequest) -> Result<Vec<TaskFiles>, Failure> {
        if let FileResponse::Results(tasks) = self.ask(request)? { Ok(tasks) } else { Err(unexpected()) }
    }

    /// Downloads some chunks of a job, and hands over each, checked, with its place.
    pub fn get(
        &mut self,
        job: JobId,
        hashes: &[Hash],
        mut take: impl FnMut(usize, &[u8]) -> Result<(), Failure>,
    ) -> Result<(), Failure> {
        let requests = Vec::from_iter(hashes.iter().map(|hash| FileRequest::Get(job, *hash)));
        self.exchange(&requests, |at, response, bytes| match response {
            FileResponse::Chunk if Hash::of(bytes) == hashes[at] => take(at, bytes),
            FileResponse::Chunk => Err(Failure::bad_input(format!("chunk {} is damaged at the master", hashes[at]))),
            _ => Err(unexpected()),
        })
    }
}

pub(super) fn unexpected() -> Failure {
    Failure::bad_input("the master's answer is of another kind; check that it is the same release")
}
