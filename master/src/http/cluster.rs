//! Routes about the cluster as a whole: the master, nodes and accounts.

use std::collections::BTreeMap;

use allot_common::{
    document::optional_scalar,
    refuse,
    selector::Selector,
    view::{AccountView, LimitView, NodeDetail, NodeView, PoolView, Role, SpendingView, StatusView, UsageView},
    when::{UsageStart, When},
    wire::client::{NodeAction, Request, Response, UsageFilter, UsageKey},
};
use axum::{Extension, Json, extract::Path};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, IntoResponses, ToSchema};

use super::{
    caller::{Caller, pick},
    error::Result,
    input::{Object, Query},
};
use crate::credentials::role_name;

/// Show the master, and totals over the cluster
#[utoipa::path(get, path = "/api/v1/status", responses((status = OK, description = "The status", body = StatusView)))]
pub(super) async fn show_status(Extension(caller): Extension<Caller>) -> Result<Json<StatusView>> {
    Ok(Json(caller.ask(Request::Status, pick!(Status)).await?))
}

/// The caller's token.
#[derive(Serialize, IntoResponses)]
#[response(status = OK)]
pub(super) struct Me {
    name: String,
    /// `admin` or `account`.
    role: &'static str,
    /// The account of an account token.
    account: Option<String>,
}

/// Say whose token this is
#[utoipa::path(get, path = "/api/v1/me", responses(Me))]
pub(super) async fn show_me(Extension(caller): Extension<Caller>) -> Json<Me> {
    let token = &caller.who.token;
    let account = if let Role::Account(account) = &token.role { Some(account.clone()) } else { None };
    Json(Me { name: token.name.clone(), role: role_name(&token.role), account })
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub(super) struct NodesQuery {
    /// Only those whose labels match this selector.
    #[serde(rename = "where")]
    #[param(value_type = Option<String>, example = "zone=west")]
    selector: Option<Selector>,
}

/// List the nodes
#[utoipa::path(get, path = "/api/v1/nodes", params(NodesQuery), responses(
    (status = OK, description = "By name", body = [NodeView]),
))]
pub(super) async fn list_nodes(
    Extension(caller): Extension<Caller>,
    Query(query): Query<NodesQuery>,
) -> Result<Json<Vec<NodeView>>> {
    let mut nodes = caller.ask(Request::Nodes, pick!(Nodes)).await?;
    nodes.retain(|node| query.selector.as_ref().is_none_or(|selector| selector.matches(&node.labels)));
    Ok(Json(nodes))
}

/// Show a node, and what runs on it
#[utoipa::path(get, path = "/api/v1/nodes/{name}", responses((status = OK, description = "The node", body = NodeDetail)))]
pub(super) async fn show_node(
    Extension(caller): Extension<Caller>,
    Path(name): Path<String>,
) -> Result<Json<NodeDetail>> {
    Ok(Json(*caller.ask(Request::ShowNode(name), pick!(Node)).await?))
}

/// The change is committed.
#[derive(Serialize, IntoResponses)]
#[response(status = OK)]
pub(super) struct Changed {
    /// The node's name.
    node: String,
}

type NodeReply = Result<Json<Changed>>;

async fn change(caller: Caller, node: String, action: NodeAction) -> NodeReply {
    caller.tell(Request::Node(node.clone(), action)).await?;
    Ok(Json(Changed { node }))
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Drain {
    /// Shown with the node until it is resumed.
    reason: Option<String>,
}

/// Give a node no new tasks
#[utoipa::path(post, path = "/api/v1/nodes/{name}/drain", request_body = Option<Drain>, responses(Changed))]
pub(super) async fn drain_node(
    Extension(caller): Extension<Caller>,
    Path(name): Path<String>,
    body: Object<Drain>,
) -> NodeReply {
    change(caller, name, NodeAction::drain(body.0.reason)).await
}

/// Undo a drain or a back-off
#[utoipa::path(post, path = "/api/v1/nodes/{name}/resume", responses(Changed))]
pub(super) async fn resume_node(Extension(caller): Extension<Caller>, Path(name): Path<String>) -> NodeReply {
    change(caller, name, NodeAction::Resume).await
}

/// Declare the tasks of a disconnected node dead, and take it off the list
#[utoipa::path(post, path = "/api/v1/nodes/{name}/forget", responses(Changed))]
pub(super) async fn forget_node(Extension(caller): Extension<Caller>, Path(name): Path<String>) -> NodeReply {
    change(caller, name, NodeAction::Forget).await
}

/// Labels to set. One whose value is null is removed.
#[derive(Deserialize, ToSchema)]
pub(super) struct LabelChanges(BTreeMap<String, Option<String>>);

/// Set and remove a node's labels
#[utoipa::path(post, path = "/api/v1/nodes/{name}/labels", request_body = LabelChanges, responses(Changed))]
pub(super) async fn label_node(
    Extension(caller): Extension<Caller>,
    Path(name): Path<String>,
    body: Object<LabelChanges>,
) -> NodeReply {
    let Object(LabelChanges(changes)) = body;
    if changes.is_empty() {
        refuse!("say what to change, such as {{\"zone\": \"west\", \"ssd\": null}}");
    }
    change(caller, name, NodeAction::Label(changes.into_iter().collect())).await
}

/// Show each account's quota and what it runs
#[utoipa::path(get, path = "/api/v1/accounts", responses((status = OK, description = "All", body = [AccountView])))]
pub(super) async fn list_accounts(Extension(caller): Extension<Caller>) -> Result<Json<Vec<AccountView>>> {
    Ok(Json(caller.ask(Request::Accounts, pick!(Accounts)).await?))
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub(super) struct Period {
    /// What to add up for; `account` by default.
    #[param(inline)]
    by: Option<UsageKey>,
    /// From when: a duration ago, a date or a time; 30 days before the end by default.
    #[param(value_type = Option<String>, example = "7d")]
    #[serde(default, deserialize_with = "optional_scalar")]
    since: Option<UsageStart>,
    /// Up to when; now by default.
    #[param(value_type = Option<String>, example = "1h")]
    #[serde(default, deserialize_with = "optional_scalar")]
    until: Option<When>,
}

/// What was used by an account at one level, or else by a user or a job.
#[derive(Serialize, ToSchema)]
#[serde(untagged)]
pub(super) enum Used {
    Account(UsageView),
    Other(SpendingView),
}

/// Show what each account, user or job used
#[utoipa::path(get, path = "/api/v1/usage", params(Period), responses(
    (status = OK, description = "Accounts by name and level; users and jobs with the most first", body = [Used]),
))]
pub(super) async fn list_usage(
    Extension(caller): Extension<Caller>,
    Query(Period { by, since, until }): Query<Period>,
) -> Result<Json<Vec<Used>>> {
    let rows = |frame| match frame {
        Response::Usage(rows) => Some(rows.into_iter().map(Used::Account).collect()),
        Response::Spending(rows) => Some(rows.into_iter().map(Used::Other).collect()),
        _ => None,
    };
    let filter = UsageFilter { by: by.unwrap_or(UsageKey::Account), since: since.map(|start| start.0), until };
    Ok(Json(caller.list(Request::Usage(filter), rows).await?))
}

/// Show the pools, their workers and their last errors
#[utoipa::path(get, path = "/api/v1/pools", responses((status = OK, description = "By name", body = [PoolView])))]
pub(super) async fn list_pools(Extension(caller): Extension<Caller>) -> Result<Json<Vec<PoolView>>> {
    Ok(Json(caller.ask(Request::Pools, pick!(Pools)).await?))
}

/// Show the licences, and who holds them
#[utoipa::path(get, path = "/api/v1/limits", responses((status = OK, description = "By name", body = [LimitView])))]
pub(super) async fn list_limits(Extension(caller): Extension<Caller>) -> Result<Json<Vec<LimitView>>> {
    Ok(Json(caller.ask(Request::Limits, pick!(Limits)).await?))
}
