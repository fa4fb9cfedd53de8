//! Routes that list a job's tasks, one by one, as ranges or as a grid.

use allot_common::{
    ids::JobId,
    plan::Selection,
    view::{GridView, RangeView, TaskView},
    wire::client::{GridFilter, Request, TaskFilter},
};
use axum::{Extension, Json, extract::Path, http::Uri, response::IntoResponse};
use serde::Deserialize;
use utoipa::IntoParams;

use super::{
    caller::{Caller, pick},
    error::Result,
    input::{self, Query},
};

const DEFAULT_CELLS: u32 = 1000;

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub(super) struct TasksQuery {
    /// Only this group.
    group: Option<String>,
    /// Only these indices.
    #[param(example = "1-10,15")]
    tasks: Option<String>,
    /// Only these states, with commas between them.
    #[param(example = "failed,skipped")]
    state: Option<String>,
    /// Pass over this many of those that match.
    offset: Option<u32>,
    /// At most this many; 1000 by default.
    #[param(minimum = 1, maximum = 10000)]
    limit: Option<u32>,
}

/// List a job's tasks, in running order
#[utoipa::path(get, path = "/api/v1/jobs/{id}/tasks", params(TasksQuery), responses(
    (status = OK, description = "A page", body = [TaskView], headers(("Link" = String, description = "The next page"))),
))]
pub(super) async fn list_tasks(
    Extension(caller): Extension<Caller>,
    uri: Uri,
    Path(id): Path<u64>,
    Query(query): Query<TasksQuery>,
) -> Result<impl IntoResponse> {
    let (size, offset) = (input::page_size(query.limit)?, query.offset.unwrap_or(0));
    let filter = TaskFilter {
        selection: Selection { group: query.group, tasks: query.tasks },
        states: input::states(query.state.as_deref())?,
        offset,
        limit: Some(size + 1),
        ..TaskFilter::default()
    };
    let tasks = caller.list(Request::Tasks(JobId(id), filter), pick!(Tasks)).await?;
    Ok(input::page(&uri, tasks, size, "offset", |_| u64::from(offset) + u64::from(size)))
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub(super) struct Wanted {
    /// Only this group.
    group: Option<String>,
    /// Only these states, with commas between them.
    #[param(example = "failed")]
    state: Option<String>,
}

/// Name the tasks that are in some states, to retry, waive or cancel exactly those
#[utoipa::path(get, path = "/api/v1/jobs/{id}/ranges", params(Wanted), responses(
    (status = OK, description = "By group; scattered tasks may take several", body = [RangeView]),
))]
pub(super) async fn list_ranges(
    Extension(caller): Extension<Caller>,
    Path(id): Path<u64>,
    Query(Wanted { group, state }): Query<Wanted>,
) -> Result<Json<Vec<RangeView>>> {
    let request = Request::Ranges(JobId(id), Selection { group, tasks: None }, input::states(state.as_deref())?);
    Ok(Json(caller.ask(request, pick!(Ranges)).await?))
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub(super) struct Window {
    /// Which group; the first by default.
    group: Option<String>,
    /// The first position: a task's place in the running order, from 0.
    from: Option<u32>,
    /// The position after the last; the group's end by default.
    to: Option<u32>,
    /// At most this many cells; 1000 by default.
    #[param(minimum = 1, maximum = 10000)]
    cells: Option<u32>,
}

/// Count a group's tasks by state, in cells of equal size
#[utoipa::path(get, path = "/api/v1/jobs/{id}/grid", params(Window), responses(
    (status = OK, description = "The cells", body = GridView),
))]
pub(super) async fn show_grid(
    Extension(caller): Extension<Caller>,
    Path(id): Path<u64>,
    Query(Window { group, from, to, cells }): Query<Window>,
) -> Result<Json<GridView>> {
    let filter = GridFilter { group, from: from.unwrap_or(0), to, cells: cells.unwrap_or(DEFAULT_CELLS) };
    Ok(Json(caller.ask(Request::Grid(JobId(id), filter), pick!(Grid)).await?))
}
