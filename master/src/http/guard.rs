//! What every request passes first: its `Host` and `Origin`, and then its token or cookie.

use std::sync::Arc;

use allot_common::{failure::FailureKind, text::excerpt, view::Role};
use axum::{
    extract::{Request, State},
    http::{HeaderMap, HeaderName, HeaderValue, StatusCode, header, uri::Authority},
    middleware::Next,
    response::Response,
};

use super::{
    caller::Caller,
    error::{Error, Result},
    gateway::Gateway,
    sign_in,
};
use crate::credentials::Principal;

const CONTENT_POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; \
    connect-src 'self'; base-uri 'none'; form-action 'self'; frame-ancestors 'none'";

/// Tells browsers to run only the master's own scripts, and to show its answers to no other site.
pub(super) async fn harden(mut response: Response) -> Response {
    let headers = [
        (header::CONTENT_SECURITY_POLICY, CONTENT_POLICY),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::REFERRER_POLICY, "same-origin"),
        (HeaderName::from_static("cross-origin-resource-policy"), "same-origin"),
        (header::CACHE_CONTROL, "no-store"),
    ];
    for (name, value) in headers {
        response.headers_mut().entry(name).or_insert(HeaderValue::from_static(value));
    }
    response
}

/// Refuses what another site's page may have sent.
pub(super) async fn same_origin(State(gateway): State<Gateway>, request: Request, next: Next) -> Result<Response> {
    let (endpoint, headers) = (&gateway.endpoint, request.headers());
    let refuse = |why: String| Err(Error::new(StatusCode::FORBIDDEN, format!("access refused: {why}")));
    // A load balancer's check may name no host. A browser always does.
    if request.uri().path() == "/healthz" && !headers.contains_key(header::HOST) {
        return Ok(next.run(request).await);
    }
    let host = headers.get(header::HOST).and_then(|host| host.to_str().ok()).unwrap_or_default();
    if !host.parse::<Authority>().is_ok_and(|authority| endpoint.answers_to(authority.host())) {
        return refuse(format!("`{}` is not a name of this master; use the one in the access file", excerpt(host)));
    }
    let own = format!("{}://{host}", if endpoint.is_secure() { "https" } else { "http" });
    if headers.get_all(header::ORIGIN).iter().any(|origin| !origin.as_bytes().eq_ignore_ascii_case(own.as_bytes())) {
        return refuse(format!("only pages of {own} may call this master"));
    }
    Ok(next.run(request).await)
}

/// Hands the route its [`Caller`], and ends the request if the token is revoked meanwhile.
pub(super) async fn signed_in(State(gateway): State<Gateway>, mut request: Request, next: Next) -> Result<Response> {
    let who = identify(&gateway, request.headers()).await?;
    if who.token.role == Role::Worker {
        let message =
            "access refused: a worker token may only be a worker; use admin.access or an account's access file";
        return Err(Error::new(StatusCode::FORBIDDEN, message));
    }
    request.extensions_mut().insert(Caller { gateway, who: who.clone() });
    let revoked = || Error::new(StatusCode::UNAUTHORIZED, "access refused: the token was revoked");
    let response = who.revoked.run_until_cancelled(next.run(request)).await;
    response.filter(|_| !who.revoked.is_cancelled()).ok_or_else(revoked)
}

async fn identify(gateway: &Gateway, headers: &HeaderMap) -> Result<Arc<Principal>> {
    let unknown = |message: &str| Error::new(StatusCode::UNAUTHORIZED, message);
    let advice = "access refused: send `Authorization: Bearer TOKEN`, with the `token` field of an access file, \
                  or sign in with the link from `allot dashboard`";
    let Some(authorization) = headers.get(header::AUTHORIZATION) else {
        return sign_in::holder(gateway, headers).ok_or_else(|| unknown(advice));
    };
    match authorization.to_str().ok().and_then(|value| value.split_once(' ')) {
        Some((scheme, token)) if scheme.eq_ignore_ascii_case("bearer") => {
            let who = gateway.service.authenticate(token.trim()).await;
            who.map_err(
                |failure| if failure.kind == FailureKind::Denied { unknown(&failure.message) } else { failure.into() },
            )
        }
        _ => Err(unknown(advice)),
    }
}
