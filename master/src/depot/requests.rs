//! Answering requests about files, whichever way they came. Knowing a hash gives no right to anything.

use std::sync::Arc;

use allot_common::{
    failure::{Failure, FailureKind},
    files::Hash,
    ids::JobId,
    spec::DEFAULT_ACCOUNT,
    view::Role,
    wire::files::{FileRequest, FileResponse, Owner},
};
use allot_core::settings::check_account;
use bytes::Bytes;

use super::state::Depot;
use crate::store::fetched;

fn deny<T>(why: &str) -> Result<T, Failure> {
    Err(Failure::new(FailureKind::Denied, format!("access refused: {why}")))
}

impl Depot {
    /// A chunk comes beside its answer.
    pub(crate) async fn answer(
        self: &Arc<Self>,
        role: &Role,
        request: FileRequest,
    ) -> Result<(FileResponse, Option<Bytes>), Failure> {
        self.ring.store.assured().await;
        let response = match request {
            FileRequest::Missing(owner, hashes) => {
                self.missing(&self.shelf_of(role, owner).await?, hashes).await.map(FileResponse::Missing)
            }
            FileRequest::Put(owner, bytes) => {
                let shelf = self.shelf_of(role, owner).await?;
                if let Err(full) = self.setup.objects.check_room(bytes.len()) {
                    // A worker waits for room. A client gives up, and what it has put must not keep the disk full.
                    if *role != Role::Worker {
                        self.pins.lock().remove_all(&shelf);
                        self.forgotten.notify_one();
                    }
                    return Err(full);
                }
                self.put(&shelf, bytes.into_vec().into()).await.map(|()| FileResponse::Done)
            }
            FileRequest::Get(job, hash) => return Ok((FileResponse::Chunk, Some(self.chunk(role, job, hash).await?))),
            FileRequest::Attach(job, contents) => {
                self.shelf_of_job(role, job).await?;
                self.attach(job, &contents).await.map(|()| FileResponse::Done)
            }
            FileRequest::Fetched(id, rank, listing) if *role == Role::Worker => {
                self.shelf_of_job(role, id.job).await?;
                self.keep(id, rank, listing).await.map(|()| FileResponse::Done)
            }
            FileRequest::Taken(id) if *role == Role::Worker => {
                self.shelf_of_job(role, id.job).await?;
                self.taken(id).await.map(FileResponse::Results)
            }
            FileRequest::Results(job, filter) if *role != Role::Worker => {
                self.shelf_of_job(role, job).await?;
                self.results(job, filter).await.map(FileResponse::Results)
            }
            FileRequest::Fetched(..) | FileRequest::Taken(_) | FileRequest::Results(..) => {
                deny("this is for another kind of token")
            }
        };
        response.map(|response| (response, None))
    }

    async fn chunk(&self, role: &Role, job: JobId, hash: Hash) -> Result<Bytes, Failure> {
        let shelf = self.shelf_of_job(role, job).await?;
        // What a task takes, another job refers to.
        if *role != Role::Worker && !self.ring.store.read(move |db| fetched::refers(db, job, hash)).await? {
            return Err(Failure::new(FailureKind::NotFound, format!("job {job} has no chunk {hash}")));
        }
        self.setup.objects.get(&shelf, hash).await
    }

    async fn shelf_of(&self, role: &Role, owner: Owner) -> Result<String, Failure> {
        match (owner, role) {
            (Owner::Job(job), _) => self.shelf_of_job(role, job).await,
            (Owner::Account(_), Role::Worker) => deny("a worker token may only be a worker"),
            (Owner::Account(Some(named)), Role::Account(own)) if named != *own => {
                deny(&format!("this token submits only to account {own}"))
            }
            (Owner::Account(_), Role::Account(own)) => Ok(self.shelf(own)),
            (Owner::Account(named), Role::Admin) => {
                let account = named.as_deref().unwrap_or(DEFAULT_ACCOUNT);
                check_account(&self.setup.config.borrow(), account).map(|()| self.shelf(account))
            }
        }
    }

    async fn shelf_of_job(&self, role: &Role, job: JobId) -> Result<String, Failure> {
        let view = self.job(job).await?;
        match role {
            Role::Account(own) if *own != view.account => {
                deny(&format!("job {job} belongs to account {}", view.account))
            }
            Role::Worker if view.state.is_finished() => deny(&format!("job {job} has ended")),
            _ => Ok(self.shelf(&view.account)),
        }
    }
}
