//! The routes that add calls to an open job, and give their results.

use allot_common::{
    calls::{NewCall, Results},
    failure::Failure,
    ids::JobId,
    job_file::JobOptions,
    options::{GroupOptions, Remote},
    units::Span,
    wire::client::Request,
};
use axum::{Extension, Json, body::Body, extract::Path, http::header, response::IntoResponse};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use utoipa::ToSchema;

use super::{
    caller::{Caller, pick},
    error::Result,
    input,
};

const MAX_BODY_BYTES: usize = 16 << 20;

/// More for an open job. Sending it twice does no harm.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Batch {
    /// Groups with `calls` and a name. Those whose names are new take the next places in the job.
    #[serde(default)]
    groups: Vec<GroupOptions>,
    /// In the order of their indices.
    #[serde(default)]
    calls: Vec<NewCall>,
}

/// It is committed.
#[derive(Serialize, ToSchema)]
pub(super) struct Added {
    /// What the client should know of the groups, such as that no node could run one.
    warnings: Vec<String>,
}

/// What a client has been told already.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Known {
    /// For each group, ranges of indices, each as its first and the one after its last.
    #[serde(default)]
    known: Vec<Vec<(u32, u32)>>,
    /// For how long to send others as they end, up to 10 seconds; not at all by default.
    timeout: Option<Span>,
}

/// These bodies are many and large, so they are read straight into their types.
async fn read<T: DeserializeOwned>(body: Body) -> Result<T> {
    let text = input::text(body, MAX_BODY_BYTES).await?;
    Ok(serde_json::from_str(&text).map_err(|error| Failure::bad_input(format!("bad body: {error}")))?)
}

/// Add calls to an open job
#[utoipa::path(post, path = "/api/v1/jobs/{id}/calls", request_body = Batch, responses(
    (status = OK, description = "They are committed", body = Added),
))]
pub(super) async fn add_calls(
    Extension(caller): Extension<Caller>,
    Path(id): Path<u64>,
    body: Body,
) -> Result<Json<Added>> {
    let Batch { groups, calls } = read(body).await?;
    let groups = match groups.is_empty() {
        true => Vec::new(),
        false => JobOptions { groups, ..JobOptions::default() }.resolve(&Remote)?.groups,
    };
    Ok(Json(Added { warnings: caller.ask(Request::Calls(JobId(id), groups, calls), pick!(Warnings)).await? }))
}

/// Get the results of calls as they end
///
/// This also shows that the job's client is there.
#[utoipa::path(post, path = "/api/v1/jobs/{id}/results", request_body = Known, responses(
    (status = OK, description = "A page on each line", body = Results, content_type = "application/x-ndjson"),
))]
pub(super) async fn await_results(
    Extension(caller): Extension<Caller>,
    Path(id): Path<u64>,
    body: Body,
) -> Result<impl IntoResponse> {
    let Known { known, timeout } = read(body).await?;
    let known = known.into_iter().map(|ranges| ranges.into_iter().map(|(first, end)| first..end).collect());
    let request = Request::Results(JobId(id), known.collect(), timeout.map_or(0, |span| span.ms));
    let line = |frame| Some(format!("{}\n", serde_json::to_string::<Results>(&pick!(Results)(frame)?).ok()?).into());
    Ok(([(header::CONTENT_TYPE, "application/x-ndjson")], caller.start(request).into_body(line).await?))
}
