//! Every route, the guards in front of them, and the OpenAPI document that is made from them.

use axum::{
    Json, Router,
    http::header,
    middleware::{from_fn_with_state, map_response},
    routing::{get, post},
};
use serde::Serialize;
use utoipa::{
    IntoResponses, OpenApi,
    openapi::{
        self, Content, Ref, ResponseBuilder,
        security::{Http, HttpAuthScheme, SecurityScheme},
    },
};
use utoipa_axum::{router::OpenApiRouter, routes};

use super::{
    assets, calls, cluster,
    error::{self, ErrorBody},
    exec, files,
    gateway::Gateway,
    guard, jobs, logs, metrics, several, sign_in, steering, tasks, timeline,
};

#[derive(OpenApi)]
#[openapi(
    info(title = "Allot", description = "A cluster task scheduler. The token is the `token` field of an access file."),
    paths(health),
    components(schemas(ErrorBody)),
    security(("token" = [])),
)]
struct Document;

pub(super) fn all(gateway: &Gateway) -> Router {
    let (api, document) = api().split_for_parts();
    let document = serde_json::json!(complete(document)).to_string();
    api.route("/api/v1/openapi.json", get(([(header::CONTENT_TYPE, "application/json")], document)))
        .route_layer(from_fn_with_state(gateway.clone(), guard::signed_in))
        .route("/healthz", get(health).options(health))
        .route("/login", get(sign_in::login))
        .route("/logout", post(sign_in::logout))
        .merge(assets::routes())
        .with_state(gateway.clone())
        .layer(from_fn_with_state(gateway.clone(), guard::same_origin))
        .layer(map_response(error::as_json))
        .layer(map_response(guard::harden))
}

fn api() -> OpenApiRouter<Gateway> {
    OpenApiRouter::with_openapi(Document::openapi())
        .routes(routes!(jobs::list_jobs, jobs::submit_job))
        .routes(routes!(jobs::show_job, jobs::forget_job))
        .routes(routes!(jobs::explain_job))
        .routes(routes!(jobs::wait_for_job))
        .routes(routes!(tasks::list_tasks))
        .routes(routes!(tasks::show_grid))
        .routes(routes!(tasks::list_ranges))
        .routes(routes!(logs::read_logs))
        .routes(routes!(files::missing_chunks))
        .routes(routes!(files::upload_chunk))
        .routes(routes!(files::attach_content))
        .routes(routes!(files::download_chunk))
        .routes(routes!(files::list_files))
        .routes(routes!(files::download_file))
        .routes(routes!(exec::exec))
        .routes(routes!(calls::add_calls))
        .routes(routes!(calls::await_results))
        .routes(routes!(steering::withdraw))
        .routes(routes!(steering::close))
        .routes(routes!(steering::cancel))
        .routes(routes!(steering::retry))
        .routes(routes!(steering::waive))
        .routes(routes!(steering::signal))
        .routes(routes!(steering::requeue))
        .routes(routes!(steering::pause))
        .routes(routes!(steering::resume))
        .routes(routes!(steering::prioritize))
        .routes(routes!(steering::edit))
        .routes(routes!(several::steer_jobs))
        .routes(routes!(cluster::show_status))
        .routes(routes!(cluster::show_me))
        .routes(routes!(cluster::list_nodes))
        .routes(routes!(cluster::show_node))
        .routes(routes!(cluster::drain_node))
        .routes(routes!(cluster::resume_node))
        .routes(routes!(cluster::forget_node))
        .routes(routes!(cluster::label_node))
        .routes(routes!(cluster::list_accounts))
        .routes(routes!(cluster::list_limits))
        .routes(routes!(cluster::list_pools))
        .routes(routes!(cluster::list_usage))
        .routes(routes!(timeline::show_timeline))
        .routes(routes!(metrics::scrape))
}

/// Adds what holds for every route: the token, and the form of errors.
fn complete(mut document: openapi::OpenApi) -> openapi::OpenApi {
    let token = SecurityScheme::Http(Http::new(HttpAuthScheme::Bearer));
    document.components.get_or_insert_default().add_security_scheme("token", token);
    let body = Content::new(Some(Ref::from_schema_name("ErrorBody")));
    let error = ResponseBuilder::new().description("An error").content("application/json", body).build();
    let paths = document.paths.paths.values_mut();
    for operation in paths.flat_map(|path| [&mut path.get, &mut path.post, &mut path.delete]).flatten() {
        operation.responses.responses.insert("default".into(), error.clone().into());
    }
    document
}

/// The master is up.
#[derive(Serialize, IntoResponses)]
#[response(status = OK)]
struct Health {
    /// `ok`.
    status: &'static str,
}

/// Say that the master is up; needs no token
#[utoipa::path(get, path = "/healthz", security(()), responses(Health))]
async fn health() -> Json<Health> {
    Json(Health { status: "ok" })
}
