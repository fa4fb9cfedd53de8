//! Routes that submit, list, show, await and delete jobs.

use allot_common::{
    document::from_json,
    failure::{Failure, FailureKind},
    ids::JobId,
    job_file,
    job_file_schema::JobFile,
    limits::MAX_FILE_BYTES,
    options::Remote,
    refuse,
    units::Span,
    view::{ArrangementsView, GroupView, JobView, WhyView},
    wire::client::{JobFilter, Request, Response},
};
use axum::{
    Extension, Json,
    body::Body,
    extract::Path,
    http::{HeaderMap, StatusCode, Uri},
    response::IntoResponse,
};
use serde::{Deserialize, Serialize};
use tokio::{
    task::spawn_blocking,
    time::{Instant, timeout_at},
};
use utoipa::{IntoParams, ToSchema};

use super::{
    caller::{Caller, pick},
    error::Result,
    input::{self, Query},
    picking::Filter,
};

const DEFAULT_WAIT: Span = Span::seconds(30);
const MAX_WAIT: Span = Span::seconds(600);

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub(super) struct Paging {
    /// Only those with a lower id.
    before: Option<u64>,
    /// At most this many; 1000 by default.
    #[param(minimum = 1, maximum = 10000)]
    limit: Option<u32>,
}

/// List jobs, newest first
#[utoipa::path(get, path = "/api/v1/jobs", params(Filter, Paging), responses(
    (status = OK, description = "A page", body = [JobView], headers(("Link" = String, description = "The next page"))),
))]
pub(super) async fn list_jobs(Extension(caller): Extension<Caller>, uri: Uri) -> Result<impl IntoResponse> {
    let (paging, filter): (Paging, Filter) = input::split_query(&uri, &["before", "limit"])?;
    let size = input::page_size(paging.limit)?;
    let filter = JobFilter { before: paging.before.map(JobId), limit: Some(size + 1), ..filter.checked()? };
    let jobs = caller.list(Request::Jobs(filter), pick!(Jobs)).await?;
    Ok(input::page(&uri, jobs, size, "before", |last| last.id.0))
}

/// A job that is committed.
#[derive(Serialize, ToSchema)]
struct Submitted {
    job: JobId,
    /// What the submitter should know, such as that no node could run it.
    warnings: Vec<String>,
}

/// Submit a job
///
/// The body is a job file. Tasks run in a scratch folder unless their group gives `cwd`.
#[utoipa::path(post, path = "/api/v1/jobs",
    params(("Idempotency-Key" = Option<String>, Header,
        description = "A second submit to the same account with this key gets the first one's job")),
    request_body(content = JobFile,
        example = json!({"groups": [{"command": ["echo", "{task}"], "array": "1-3"}]})),
    responses((status = CREATED, description = "The job is committed", body = Submitted)),
)]
pub(super) async fn submit_job(
    Extension(caller): Extension<Caller>,
    headers: HeaderMap,
    body: Body,
) -> Result<impl IntoResponse> {
    let key = headers.get("idempotency-key").filter(|key| !key.is_empty());
    let Ok(key) = key.map(|key| String::from_utf8(key.as_bytes().into())).transpose() else {
        refuse!("the Idempotency-Key is not UTF-8")
    };
    let text = input::text(body, MAX_FILE_BYTES).await?;
    let parsed = spawn_blocking(move || job_file::from_document(from_json(&text)?, &Remote)).await;
    let spec = parsed.map_err(|error| Failure::new(FailureKind::Unavailable, format!("internal error: {error}")))??;
    let submitted = |frame| match frame {
        Response::Submitted { job, warnings } => Some(Submitted { job, warnings }),
        _ => None,
    };
    Ok((StatusCode::CREATED, Json(caller.ask(Request::Submit { spec, key }, submitted).await?)))
}

/// A job and its groups.
#[derive(Serialize, ToSchema)]
pub(super) struct JobDetail {
    #[serde(flatten)]
    job: JobView,
    /// Absent unless the token may read the job.
    #[serde(skip_serializing_if = "Option::is_none")]
    groups: Option<Vec<GroupView>>,
    #[serde(flatten)]
    arrangements: ArrangementsView,
}

/// Show a job
#[utoipa::path(get, path = "/api/v1/jobs/{id}", responses((status = OK, description = "The job", body = JobDetail)))]
pub(super) async fn show_job(Extension(caller): Extension<Caller>, Path(id): Path<u64>) -> Result<Json<JobDetail>> {
    let mut frames = caller.start(Request::Job(JobId(id)));
    let job = frames.expect(pick!(Job)).await?;
    let groups = frames.next().await?.and_then(pick!(Groups));
    let arrangements = if groups.is_some() { frames.expect(pick!(Arrangements)).await? } else { Default::default() };
    Ok(Json(JobDetail { job, groups, arrangements }))
}

/// The job that was deleted.
#[derive(Serialize, ToSchema)]
pub(super) struct Forgotten {
    job: JobId,
}

/// Delete a finished job and its output
#[utoipa::path(delete, path = "/api/v1/jobs/{id}", responses((status = OK, description = "Done", body = Forgotten)))]
pub(super) async fn forget_job(Extension(caller): Extension<Caller>, Path(id): Path<u64>) -> Result<Json<Forgotten>> {
    caller.tell(Request::Forget(JobId(id))).await?;
    Ok(Json(Forgotten { job: JobId(id) }))
}

/// Say why a job's tasks are not running
#[utoipa::path(get, path = "/api/v1/jobs/{id}/why", responses((status = OK, description = "The causes", body = [WhyView])))]
pub(super) async fn explain_job(
    Extension(caller): Extension<Caller>,
    Path(id): Path<u64>,
) -> Result<Json<Vec<WhyView>>> {
    Ok(Json(caller.ask(Request::Why(JobId(id)), pick!(Why)).await?))
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub(super) struct Patience {
    /// Seconds to wait at most; 30 by default.
    #[param(value_type = Option<f64>, minimum = 0, maximum = 600)]
    timeout: Option<Span>,
}

/// Wait until a job has ended, or the time is up
#[utoipa::path(get, path = "/api/v1/jobs/{id}/wait", params(Patience), responses(
    (status = OK, description = "The job as it then stands", body = JobView),
))]
pub(super) async fn wait_for_job(
    Extension(caller): Extension<Caller>,
    Path(id): Path<u64>,
    Query(query): Query<Patience>,
) -> Result<Json<JobView>> {
    let patience = query.timeout.unwrap_or(DEFAULT_WAIT);
    if patience.ms > MAX_WAIT.ms {
        refuse!("timeout is past the limit of {MAX_WAIT}; ask again to wait longer");
    }
    let (deadline, mut frames) = (Instant::now() + patience.duration(), caller.start(Request::Wait(JobId(id))));
    let mut job = frames.expect(pick!(Job)).await?;
    while !job.state.is_finished()
        && let Ok(newer) = timeout_at(deadline, frames.expect(pick!(Job))).await
    {
        job = newer?;
    }
    Ok(Json(job))
}
