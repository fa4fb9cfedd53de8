//! Routes that change a job.

use allot_common::{
    document::{optional_scalar, scalar, scalars},
    ids::JobId,
    openapi::{Scalar, Scalars},
    plan::Selection,
    refuse,
    selector::Selector,
    signals::Signal,
    spec::{Cpus, Edit},
    units::{Milli, Size, Span},
    wire::client::{Request, Response, Steer},
};
use axum::{Extension, Json, extract::Path};
use serde::{Deserialize, Deserializer, Serialize};
use utoipa::{IntoResponses, ToSchema};

use super::{caller::Caller, error::Result, input::Object, picking::with_selection};

/// The change is committed.
#[derive(Serialize, IntoResponses)]
#[response(status = OK)]
pub(super) struct Steered {
    /// How many tasks it concerned.
    tasks: u32,
}

type SteeringReply = Result<Json<Steered>>;

async fn steer(caller: Caller, id: u64, steer: Steer) -> SteeringReply {
    let steered = |frame| if let Response::Steered { tasks } = frame { Some(Steered { tasks }) } else { None };
    Ok(Json(caller.ask(Request::Steer(JobId(id), steer), steered).await?))
}

with_selection! {
    /// Some of a job's tasks; all of them by default.
    Tasks {
        /// Whether a retry also takes those that succeeded or were waived.
        #[serde(default)]
        succeeded: bool,
    }
}

impl Tasks {
    /// For a change that is no retry.
    fn plain(self) -> Result<Selection> {
        if self.succeeded {
            refuse!("`succeeded` applies only to a retry");
        }
        Ok(self.selection())
    }
}

/// Stop tasks that have not ended
#[utoipa::path(post, path = "/api/v1/jobs/{id}/cancel", request_body = Option<Tasks>, responses(Steered))]
pub(super) async fn cancel(
    Extension(caller): Extension<Caller>,
    Path(id): Path<u64>,
    body: Object<Tasks>,
) -> SteeringReply {
    steer(caller, id, Steer::Cancel(body.0.plain()?)).await
}

/// Cancel calls that have not started
///
/// One that is on its way to a worker may start all the same; its state tells.
#[utoipa::path(post, path = "/api/v1/jobs/{id}/withdraw", request_body = Option<Tasks>, responses(Steered))]
pub(super) async fn withdraw(
    Extension(caller): Extension<Caller>,
    Path(id): Path<u64>,
    body: Object<Tasks>,
) -> SteeringReply {
    steer(caller, id, Steer::Withdraw(body.0.plain()?)).await
}

/// Take no more calls, so that an open job can end
#[utoipa::path(post, path = "/api/v1/jobs/{id}/close", responses(Steered))]
pub(super) async fn close(Extension(caller): Extension<Caller>, Path(id): Path<u64>) -> SteeringReply {
    steer(caller, id, Steer::Close).await
}

/// Run failed and cancelled tasks again, and then what was skipped because of them
#[utoipa::path(post, path = "/api/v1/jobs/{id}/retry", request_body = Option<Tasks>, responses(Steered))]
pub(super) async fn retry(
    Extension(caller): Extension<Caller>,
    Path(id): Path<u64>,
    body: Object<Tasks>,
) -> SteeringReply {
    steer(caller, id, Steer::Retry { selection: body.0.selection(), succeeded: body.0.succeeded }).await
}

/// Write failed tasks off, so that their dependents run
#[utoipa::path(post, path = "/api/v1/jobs/{id}/waive", request_body = Option<Tasks>, responses(Steered))]
pub(super) async fn waive(
    Extension(caller): Extension<Caller>,
    Path(id): Path<u64>,
    body: Object<Tasks>,
) -> SteeringReply {
    steer(caller, id, Steer::Waive(body.0.plain()?)).await
}

with_selection! {
    /// A signal for some of a job's tasks; all that run by default.
    Signalling {
        /// Such as `USR1` or 10. `main:USR1` reaches only each task's first process.
        #[serde(deserialize_with = "scalar")]
        #[schema(value_type = Scalar, example = "USR1")]
        signal: Signal,
    }
}

/// Send a signal to tasks that run
#[utoipa::path(post, path = "/api/v1/jobs/{id}/signal", request_body = Signalling, responses(Steered))]
pub(super) async fn signal(
    Extension(caller): Extension<Caller>,
    Path(id): Path<u64>,
    body: Object<Signalling>,
) -> SteeringReply {
    steer(caller, id, Steer::Signal(body.0.selection(), body.0.signal)).await
}

/// Stop tasks that run and queue them again, using up no retry
#[utoipa::path(post, path = "/api/v1/jobs/{id}/requeue", request_body = Option<Tasks>, responses(Steered))]
pub(super) async fn requeue(
    Extension(caller): Extension<Caller>,
    Path(id): Path<u64>,
    body: Object<Tasks>,
) -> SteeringReply {
    steer(caller, id, Steer::Requeue(body.0.plain()?)).await
}

/// Start no further tasks of a job
#[utoipa::path(post, path = "/api/v1/jobs/{id}/pause", responses(Steered))]
pub(super) async fn pause(Extension(caller): Extension<Caller>, Path(id): Path<u64>) -> SteeringReply {
    steer(caller, id, Steer::Pause).await
}

/// Undo a pause
#[utoipa::path(post, path = "/api/v1/jobs/{id}/resume", responses(Steered))]
pub(super) async fn resume(Extension(caller): Extension<Caller>, Path(id): Path<u64>) -> SteeringReply {
    steer(caller, id, Steer::Resume).await
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Priority {
    /// Higher goes first within the account.
    priority: i32,
}

/// Set a job's priority
#[utoipa::path(post, path = "/api/v1/jobs/{id}/priority", request_body = Priority, responses(Steered))]
pub(super) async fn prioritize(
    Extension(caller): Extension<Caller>,
    Path(id): Path<u64>,
    body: Object<Priority>,
) -> SteeringReply {
    steer(caller, id, Steer::Priority(body.0.priority)).await
}

/// New values, written as in a job file. What is absent stays as it is.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Changes {
    /// Only this group.
    group: Option<String>,
    #[serde(default, deserialize_with = "optional_scalar")]
    #[schema(value_type = Option<Scalar>)]
    cpus: Option<Cpus>,
    mem: Option<Size>,
    /// 0 removes the bound.
    max_mem: Option<Size>,
    gpus: Option<Milli>,
    #[serde(default, rename = "where", deserialize_with = "selectors")]
    #[schema(value_type = Scalars)]
    required: Option<Vec<Selector>>,
    #[serde(default, deserialize_with = "selectors")]
    #[schema(value_type = Scalars)]
    prefer: Option<Vec<Selector>>,
    /// Null removes the limit.
    #[serde(default, deserialize_with = "nullable")]
    #[schema(value_type = Option<Span>)]
    time_limit: Option<Option<Span>>,
    /// Null removes the cap.
    #[serde(default, deserialize_with = "nullable")]
    max_parallel: Option<Option<u32>>,
    /// Null removes the cap.
    #[serde(default, deserialize_with = "nullable")]
    max_per_node: Option<Option<u32>>,
}

fn selectors<'de, D: Deserializer<'de>>(from: D) -> std::result::Result<Option<Vec<Selector>>, D::Error> {
    scalars(from).map(Some)
}

/// Tells a null from a key that is absent.
fn nullable<'de, D: Deserializer<'de>, T: Deserialize<'de>>(from: D) -> std::result::Result<Option<T>, D::Error> {
    T::deserialize(from).map(Some)
}

/// Change resources, selectors and caps for attempts not yet started
#[utoipa::path(post, path = "/api/v1/jobs/{id}/edit", request_body = Changes, responses(Steered))]
pub(super) async fn edit(
    Extension(caller): Extension<Caller>,
    Path(id): Path<u64>,
    body: Object<Changes>,
) -> SteeringReply {
    let changes = body.0;
    let finite = |limit: Option<Span>| limit.filter(|limit| *limit != Span::FOREVER).map(|limit| limit.ms);
    let edit = Edit {
        cpus: changes.cpus,
        mem: changes.mem.map(|size| size.bytes),
        max_mem: changes.max_mem.map(|size| size.bytes),
        gpus: changes.gpus,
        required: changes.required,
        preferred: changes.prefer,
        time_limit_ms: changes.time_limit.map(finite),
        max_parallel: changes.max_parallel,
        max_per_node: changes.max_per_node,
    };
    if edit == Edit::default() {
        refuse!("say what to change, such as {{\"cpus\": 2}}");
    }
    steer(caller, id, Steer::Edit(changes.group, edit)).await
}
