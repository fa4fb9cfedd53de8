//! The route that makes one change to several jobs.

use allot_common::{
    document::optional_scalar,
    ids::JobId,
    openapi::Scalar,
    plan::Selection,
    refuse,
    signals::Signal,
    view::SteeredView,
    wire::client::{Request, Steer, SteerMany},
};
use axum::{Extension, Json};
use serde::Deserialize;
use utoipa::ToSchema;

use super::{
    caller::{Caller, pick},
    error::Result,
    input::Object,
    picking::{Filter, with_selection},
};

/// Each is the command of that name.
#[derive(Clone, Copy, PartialEq, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
enum Action {
    Cancel,
    Pause,
    Resume,
    Retry,
    Priority,
    Forget,
    Signal,
    Requeue,
}

with_selection! {
    /// A change, and either `jobs` or a `filter` that is not empty.
    SeveralBody {
        action: Action,
        #[serde(default)]
        jobs: Vec<JobId>,
        /// It takes only jobs that the token may steer, and that the action could concern.
        #[serde(default)]
        filter: Filter,
        /// Only tell which jobs are meant.
        #[serde(default)]
        dry_run: bool,
        /// For `priority`: the new one.
        priority: Option<i32>,
        /// For `signal`: which.
        #[serde(default, deserialize_with = "optional_scalar")]
        #[schema(value_type = Option<Scalar>)]
        signal: Option<Signal>,
        /// For `retry`: also those that succeeded or were waived.
        #[serde(default)]
        succeeded: bool,
    }
}

/// Cancel, pause, resume, retry, signal, requeue, prioritize or forget several jobs
#[utoipa::path(post, path = "/api/v1/steer", request_body = SeveralBody, responses(
    (status = OK, description = "What became of each job", body = [SteeredView]),
))]
pub(super) async fn steer_jobs(
    Extension(caller): Extension<Caller>,
    Object(body): Object<SeveralBody>,
) -> Result<Json<Vec<SteeredView>>> {
    let selection = body.selection();
    let SeveralBody { action, jobs, filter, dry_run, priority, signal, succeeded, .. } = body;
    if signal.is_some() != (action == Action::Signal) {
        refuse!("the action signal needs `signal`, and no other takes it");
    }
    let steer = match (action, priority, selection == Selection::default(), succeeded) {
        (Action::Cancel, None, _, false) => Some(Steer::Cancel(selection)),
        (Action::Retry, None, ..) => Some(Steer::Retry { selection, succeeded }),
        (Action::Signal, None, _, false) if let Some(signal) = signal => Some(Steer::Signal(selection, signal)),
        (Action::Requeue, None, _, false) => Some(Steer::Requeue(selection)),
        (Action::Pause, None, true, false) => Some(Steer::Pause),
        (Action::Resume, None, true, false) => Some(Steer::Resume),
        (Action::Priority, Some(priority), true, false) => Some(Steer::Priority(priority)),
        (Action::Forget, None, true, false) => None,
        _ => refuse!(
            "the action priority needs `priority`, and no other takes it; `group` and `tasks` are for cancel, \
             retry, signal and requeue, and `succeeded` for retry"
        ),
    };
    let filter = filter.checked()?;
    let steered =
        caller.list(Request::SteerMany(SteerMany { jobs, filter, steer, dry_run }), pick!(SteeredMany)).await?;
    Ok(Json(steered.into_iter().map(|(view, _)| view).collect()))
}
