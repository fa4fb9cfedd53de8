//! What is said on a connection that carries files. A client opens one with `Request::Files`, and a worker with
//! `FromWorker::Files`. Each request has one answer, in order, and many may be under way. Any can be repeated.

use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use crate::{
    codec::growing,
    failure::Failure,
    files::{CHUNK_BYTES, Content, Hash, TaskFiles},
    ids::{AttemptId, JobId},
    plan::Selection,
};

/// The largest request: a chunk, or the hashes of 1 TiB.
pub const MAX_FILE_REQUEST_BYTES: usize = 5 * CHUNK_BYTES;

/// Whose chunks are meant. Each account has its own.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum Owner {
    /// This account, or else the one that the token submits to.
    Account(Option<String>),
    /// The account of this job.
    Job(JobId),
}

/// To the master.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum FileRequest {
    /// Which of these chunks have to be put. Answered by `Missing`.
    Missing(Owner, Vec<Hash>),
    /// Answered by `Done` once the chunk is durable.
    Put(Owner, ByteBuf),
    /// Answered by `Chunk`.
    Get(JobId, Hash),
    /// Makes a job refer to content that has been put. Answered by `Done`.
    Attach(JobId, Vec<Content>),
    /// From a worker: the listing of what an attempt's member of this rank has left. Answered by `Done`.
    Fetched(AttemptId, u32, Content),
    /// From a worker: what an attempt with `--take` gets. Answered by `Results`.
    Taken(AttemptId),
    /// What some tasks have left. Answered by `Results`.
    Results(JobId, #[serde(with = "growing")] ResultFilter),
}

/// Whose files to find. Of each task, they are those of its latest attempt that counts.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ResultFilter {
    /// Which groups and indices.
    pub selection: Selection,
    /// Attempts that failed count too.
    pub failed: bool,
    /// Only the attempt of this number counts.
    pub attempt: Option<u32>,
}

/// From the master.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum FileResponse {
    /// It is durable.
    Done,
    /// The request failed.
    Failed(Failure),
    /// The chunks that are not there.
    Missing(Vec<Hash>),
    /// The next frame is the chunk's bytes, which so are not copied to be encoded.
    Chunk,
    /// Tasks, in running order.
    Results(#[serde(with = "growing")] Vec<TaskFiles>),
}
