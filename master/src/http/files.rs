//! Routes that upload and download files.

use allot_common::{
    failure::{Failure, FailureKind},
    files::{CHUNK_BYTES, Content, Entry, Hash, TaskFiles, add_rivals, keep_apart},
    ids::JobId,
    plan::Selection,
    refuse,
    text::excerpt,
    wire::files::{FileRequest, FileResponse, Owner, ResultFilter},
};
use axum::{
    Extension, Json,
    body::Body,
    extract::Path,
    http::{Uri, header},
    response::IntoResponse,
};
use bytes::Bytes;
use futures_util::{StreamExt, stream};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::{
    caller::Caller,
    error::Result,
    input::{self, Object, Query},
};
use crate::depot::apart;

const BYTES: &str = "application/octet-stream";
/// The files that a browser may show, by their names' ends. Any other is only ever saved.
const IMAGES: [(&str, &str); 7] = [
    (".png", "image/png"),
    (".jpg", "image/jpeg"),
    (".jpeg", "image/jpeg"),
    (".gif", "image/gif"),
    (".webp", "image/webp"),
    (".avif", "image/avif"),
    (".svg", "image/svg+xml"),
];
/// A picture can hold scripts, which must never run as the dashboard's.
const INERT: &str = "default-src 'none'; style-src 'unsafe-inline'; sandbox";

async fn ask(caller: &Caller, request: FileRequest) -> std::result::Result<(FileResponse, Option<Bytes>), Failure> {
    let (depot, role) = (caller.gateway.service.depot.clone(), caller.who.token.role.clone());
    apart(async move { depot.answer(&role, request).await }).await
}

async fn chunk(caller: &Caller, job: JobId, hash: Hash) -> std::result::Result<Bytes, Failure> {
    let bytes = ask(caller, FileRequest::Get(job, hash)).await?.1.unwrap_or_default();
    if Hash::of(&bytes) != hash {
        return Err(Failure::new(FailureKind::NotFound, format!("chunk {hash} is damaged at the master")));
    }
    Ok(bytes)
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub(super) struct Whose {
    /// The account whose jobs will use it; by default the one that the token submits to.
    account: Option<String>,
}

/// Some chunks.
#[derive(Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Chunks {
    chunks: Vec<Hash>,
}

/// Say which of some chunks have to be uploaded
#[utoipa::path(post, path = "/api/v1/chunks/missing", params(Whose), request_body = Chunks,
    responses((status = OK, description = "Those that are missing", body = Chunks)),
)]
pub(super) async fn missing_chunks(
    Extension(caller): Extension<Caller>,
    Query(Whose { account }): Query<Whose>,
    Object(Chunks { chunks }): Object<Chunks>,
) -> Result<Json<Chunks>> {
    let (answer, _) = ask(&caller, FileRequest::Missing(Owner::Account(account), chunks)).await?;
    Ok(Json(Chunks { chunks: if let FileResponse::Missing(chunks) = answer { chunks } else { Vec::new() } }))
}

/// Upload a chunk of at most 4 MiB
#[utoipa::path(post, path = "/api/v1/chunks", params(Whose), request_body(content = String, content_type = BYTES),
    responses((status = OK, description = "It is durable", body = Content)),
)]
pub(super) async fn upload_chunk(
    Extension(caller): Extension<Caller>,
    Query(Whose { account }): Query<Whose>,
    body: Body,
) -> Result<Json<Content>> {
    let bytes = input::bytes(body, CHUNK_BYTES).await?;
    let content = Content { size: bytes.len() as u64, chunks: vec![Hash::of(&bytes)] };
    ask(&caller, FileRequest::Put(Owner::Account(account), bytes.into())).await?;
    Ok(Json(content))
}

/// Some contents.
#[derive(Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Contents {
    contents: Vec<Content>,
}

/// Make a job refer to content that its account has uploaded, which is then kept as long as the job
#[utoipa::path(post, path = "/api/v1/jobs/{id}/content", request_body = Contents,
    responses((status = OK, description = "The job refers to these", body = Contents)),
)]
pub(super) async fn attach_content(
    Extension(caller): Extension<Caller>,
    Path(id): Path<u64>,
    Object(given): Object<Contents>,
) -> Result<Json<Contents>> {
    ask(&caller, FileRequest::Attach(JobId(id), given.contents.clone())).await?;
    Ok(Json(given))
}

/// Download a chunk that a job refers to
#[utoipa::path(get, path = "/api/v1/jobs/{id}/chunks/{hash}",
    responses((status = OK, description = "Its bytes", body = String, content_type = BYTES)),
)]
pub(super) async fn download_chunk(
    Extension(caller): Extension<Caller>,
    Path((id, hash)): Path<(u64, String)>,
) -> Result<impl IntoResponse> {
    Ok(([(header::CONTENT_TYPE, BYTES)], chunk(&caller, JobId(id), hash.parse()?).await?))
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub(super) struct Among {
    /// Only this group.
    group: Option<String>,
    /// Only these indices.
    #[param(example = "7")]
    tasks: Option<String>,
    /// Only this attempt; each task's latest that succeeded by default.
    attempt: Option<u32>,
    /// Only this member of a gang.
    rank: Option<u32>,
    /// Also what failed tasks have left.
    failed: Option<bool>,
    /// Only the file of this name.
    path: Option<String>,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub(super) struct Paging {
    /// Pass over this many.
    offset: Option<u32>,
    /// At most this many; 1000 by default.
    #[param(minimum = 1, maximum = 10000)]
    limit: Option<u32>,
}

/// A file that a task has left.
#[derive(Serialize, ToSchema)]
struct FileView {
    group: String,
    index: i64,
    attempt: u32,
    /// Which member, if the task is a gang.
    rank: Option<u32>,
    /// Its name among the files of all the job's tasks: in a folder of its task's, if another has the same path.
    unique_path: String,
    #[serde(flatten)]
    entry: Entry,
}

async fn results(caller: &Caller, job: JobId, filter: ResultFilter) -> std::result::Result<Vec<TaskFiles>, Failure> {
    let (answer, _) = ask(caller, FileRequest::Results(job, filter)).await?;
    Ok(if let FileResponse::Results(tasks) = answer { tasks } else { Vec::new() })
}

/// With `has_rivals`, the tasks that are not selected count for `unique_path` too.
async fn find(
    caller: &Caller,
    job: JobId,
    among: Among,
    has_rivals: bool,
) -> Result<impl Iterator<Item = FileView> + use<>> {
    let (Among { group, tasks, attempt, rank, failed, path }, depot) = (among, caller.gateway.service.depot.clone());
    let whole = ResultFilter { failed: failed == Some(true), ..ResultFilter::default() };
    let filter = ResultFilter { selection: Selection { group, tasks }, attempt, ..whole.clone() };
    let is_part = filter != whole || rank.is_some();
    let mut tasks = results(caller, job, filter).await?;
    tasks.retain(|task| rank.is_none_or(|rank| rank == task.rank.unwrap_or(0)));
    let (selected, mut by_task) = (tasks.len(), false);
    if has_rivals && is_part {
        match results(caller, job, whole).await {
            Ok(all) => add_rivals(&mut tasks, all),
            // They are too many to compare.
            Err(failure) if failure.kind == FailureKind::BadInput => by_task = true,
            Err(failure) => return Err(failure.into()),
        }
    }
    let read = async move {
        let mut entries = depot.files_of(job, &tasks).await?;
        entries
            .iter_mut()
            .for_each(|entries| entries.retain(|entry| path.as_ref().is_none_or(|path| entry.path == *path)));
        let paths = Vec::from_iter(entries.iter().flatten().map(|entry| entry.path.clone()));
        keep_apart(&tasks, &mut entries, by_task);
        tasks.truncate(selected);
        Ok((tasks, entries, paths))
    };
    let (tasks, entries, paths) = apart(read).await?;
    let files = tasks.into_iter().zip(entries).flat_map(|(task, entries)| std::iter::repeat(task).zip(entries));
    Ok(files.zip(paths).map(|((TaskFiles { group, index, attempt, rank, .. }, mut entry), path)| FileView {
        group,
        index,
        attempt,
        rank,
        unique_path: std::mem::replace(&mut entry.path, path),
        entry,
    }))
}

/// List the files that tasks have left under `fetch`
#[utoipa::path(get, path = "/api/v1/jobs/{id}/files", params(Among, Paging), responses(
    (status = OK, description = "A page", body = [FileView], headers(("Link" = String, description = "The next page"))),
))]
pub(super) async fn list_files(
    Extension(caller): Extension<Caller>,
    Path(id): Path<u64>,
    uri: Uri,
) -> Result<impl IntoResponse> {
    let (paging, among): (Paging, Among) = input::split_query(&uri, &["offset", "limit"])?;
    let (offset, size) = (paging.offset.unwrap_or(0), input::page_size(paging.limit)?);
    // Looking at one attempt, as the dashboard does, must not cost a reading of all listings.
    let has_rivals = among.attempt.is_none();
    let files =
        find(&caller, JobId(id), among, has_rivals).await?.skip(offset as usize).take(size as usize + 1).collect();
    Ok(input::page(&uri, files, size, "offset", |_| u64::from(offset) + u64::from(size)))
}

/// Download the one file that the query selects
#[utoipa::path(get, path = "/api/v1/jobs/{id}/file", params(Among),
    responses((status = OK, description = "Its bytes. An image has its own type", body = String, content_type = "*/*")),
)]
pub(super) async fn download_file(
    Extension(caller): Extension<Caller>,
    Path(id): Path<u64>,
    Query(among): Query<Among>,
) -> Result<impl IntoResponse> {
    let (job, mut files) = (JobId(id), find(&caller, JobId(id), among, false).await?);
    let Entry { path, mut size, chunks, mut offset, .. } = match (files.next(), files.next()) {
        (Some(FileView { entry, .. }), None) if entry.link.is_none() => entry,
        (Some(file), None) => refuse!("`{}` is a link, and has no bytes", excerpt(&file.entry.path)),
        (Some(_), _) => refuse!("that selects several files; give `path`, and `tasks`, `group` or `rank`"),
        (None, _) => return Err(Failure::new(FailureKind::NotFound, format!("job {job} has no such file")).into()),
    };
    let kind = IMAGES.iter().find(|(end, _)| path.to_lowercase().ends_with(end)).map(|(_, kind)| *kind);
    let name = utf8_percent_encode(path.rsplit('/').next().unwrap_or_default(), NON_ALPHANUMERIC);
    let headers = [
        (header::CONTENT_TYPE, kind.unwrap_or(BYTES).into()),
        (header::CONTENT_LENGTH, size.to_string()),
        (header::CONTENT_DISPOSITION, format!("{}; filename*=UTF-8''{name}", kind.map_or("attachment", |_| "inline"))),
        (header::CONTENT_SECURITY_POLICY, INERT.into()),
    ];
    let get = move |hash| {
        let caller = caller.clone();
        async move { chunk(&caller, job, hash).await }
    };
    // A failure breaks the connection short of the length, so that no reader takes a part for the whole.
    let pieces = stream::iter(chunks).map(get).buffered(2).map(move |chunk| {
        let mut bytes = chunk?;
        bytes = bytes.slice(bytes.len().min(std::mem::take(&mut offset) as usize)..);
        bytes.truncate(size as usize);
        size -= bytes.len() as u64;
        Ok::<_, Failure>(bytes)
    });
    Ok((headers, Body::from_stream(pieces)))
}
