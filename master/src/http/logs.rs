//! The route that gives tasks' output.

use std::collections::VecDeque;

use allot_common::{
    ids::JobId,
    plan::Selection,
    refuse,
    states::Stream,
    units::Size,
    wire::client::{LogFilter, Request, Response},
};
use axum::{Extension, body::Body, extract::Path, http::header, response::IntoResponse};
use serde::Deserialize;
use utoipa::IntoParams;

use super::{
    caller::{Caller, Frames, pick},
    error::Result,
    input::Query,
};

const MAX_TAIL: Size = Size { bytes: 16 << 20 };

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub(super) struct Wanted {
    /// Only this group.
    group: Option<String>,
    /// Only these indices.
    #[param(example = "7")]
    tasks: Option<String>,
    /// Which attempt, from 1; each task's last by default.
    attempt: Option<u32>,
    /// Only this member of a gang, from 0; each in turn by default.
    rank: Option<u32>,
    /// Which stream; `stdout` by default.
    #[param(inline)]
    stream: Option<Stream>,
    /// Only this many bytes, from the end.
    #[param(value_type = Option<u64>, maximum = 16777216)]
    tail: Option<Size>,
    /// Only this many lines, from the end of each task's output.
    lines: Option<u32>,
}

/// Read what tasks have written, task by task
#[utoipa::path(get, path = "/api/v1/jobs/{id}/logs", params(Wanted), responses(
    (status = OK, description = "The bytes as they were written", body = String, content_type = "text/plain"),
))]
pub(super) async fn read_logs(
    Extension(caller): Extension<Caller>,
    Path(id): Path<u64>,
    Query(query): Query<Wanted>,
) -> Result<impl IntoResponse> {
    if query.tail.is_some_and(|tail| tail.bytes > MAX_TAIL.bytes) {
        refuse!("tail is past the limit of {MAX_TAIL}; leave it out to get everything");
    }
    if query.tail.is_some() && query.lines.is_some() {
        refuse!("give tail or lines, not both");
    }
    let filter = LogFilter {
        selection: Selection { group: query.group, tasks: query.tasks },
        attempt: query.attempt,
        streams: vec![query.stream.unwrap_or(Stream::Stdout)],
        follow_after: None,
        last_lines: query.lines,
        rank: query.rank,
    };
    let body = match query.tail {
        Some(tail) => {
            last_bytes(caller.start(Request::Tail(JobId(id), filter, tail.bytes)), tail.bytes as usize).await?
        }
        None => caller.start(Request::Logs(JobId(id), filter)).into_body(bytes_of).await?,
    };
    Ok(([(header::CONTENT_TYPE, "text/plain; charset=utf-8")], body))
}

fn bytes_of(frame: Response) -> Option<Vec<u8>> {
    pick!(Output)(frame).map(|chunks| chunks.iter().map(|chunk| &chunk.bytes[..]).collect::<Vec<_>>().concat())
}

async fn last_bytes(mut frames: Frames, count: usize) -> Result<Body> {
    let mut kept = VecDeque::new();
    while let Some(bytes) = frames.next().await?.and_then(bytes_of) {
        kept.extend(&bytes[bytes.len().saturating_sub(count)..]);
        kept.drain(..kept.len().saturating_sub(count));
    }
    Ok(Vec::<u8>::from(kept).into())
}
