//! Signing a browser in and out: a one-time code buys a cookie that stands for a token.

use std::sync::Arc;

use allot_common::failure::{Failure, FailureKind};
use axum::{
    extract::State,
    http::{HeaderMap, StatusCode, header},
    response::{IntoResponse, Redirect, Response},
};
use cookie::{Cookie, SameSite, time::Duration};
use serde::Deserialize;

use super::{
    error::{Error, Result},
    gateway::Gateway,
    input::Query,
};
use crate::{
    clock::date_ms,
    cookies::{Claim, LIFE_MS},
    credentials::Principal,
};

/// The port follows: browsers share cookies among the ports of a host, and several masters may run on one.
const COOKIE_PREFIX: &str = "allot-";

fn cookie(gateway: &Gateway, value: String, life_ms: u64) -> [(header::HeaderName, String); 1] {
    let cookie = Cookie::build((format!("{COOKIE_PREFIX}{}", gateway.endpoint.address.port()), value))
        .path("/")
        .http_only(true)
        .same_site(SameSite::Strict)
        .secure(gateway.endpoint.is_secure())
        .max_age(Duration::milliseconds(life_ms as i64));
    [(header::SET_COOKIE, cookie.to_string())]
}

/// A request's valid cookies, newest first. One may be named for the port of the master that led before.
fn claims(gateway: &Gateway, headers: &HeaderMap) -> Vec<(Arc<Principal>, Claim)> {
    let (credentials, now_ms) = (&gateway.service.credentials, date_ms());
    let lines = headers.get_all(header::COOKIE).iter().map(|line| String::from_utf8_lossy(line.as_bytes()));
    let ours = lines.flat_map(Cookie::split_parse).flatten().filter(|cookie| cookie.name().starts_with(COOKIE_PREFIX));
    let mut claims = Vec::from_iter(ours.filter_map(|cookie| credentials.cookies.verify(cookie.value(), now_ms)));
    claims.sort_by_key(|claim| std::cmp::Reverse(claim.expires_ms));
    claims.into_iter().filter_map(|claim| Some((credentials.with_hash(&claim.token_hash)?, claim))).collect()
}

/// Whoever a request's cookie stands for.
pub(super) fn holder(gateway: &Gateway, headers: &HeaderMap) -> Option<Arc<Principal>> {
    claims(gateway, headers).into_iter().next().map(|(who, _)| who)
}

#[derive(Deserialize)]
pub(super) struct LoginQuery {
    code: Option<String>,
}

pub(super) async fn login(
    State(gateway): State<Gateway>,
    headers: HeaderMap,
    link: Result<Query<LoginQuery>>,
) -> Result<Response> {
    let (credentials, now_ms) = (&gateway.service.credentials, date_ms());
    let code = link.ok().and_then(|Query(link)| link.code);
    let token_hash = code.as_ref().and_then(|code| gateway.endpoint.sign_ins.redeem(code, now_ms));
    if let Some(token_hash) = token_hash.filter(|hash| credentials.with_hash(hash).is_some()) {
        let value = credentials.cookies.issue(&token_hash, now_ms);
        return Ok((cookie(&gateway, value, LIFE_MS), Redirect::to("/")).into_response());
    }
    let is_browser = headers.get(header::ACCEPT).is_some_and(|accept| accept.as_bytes().starts_with(b"text/html"));
    match code {
        Some(_) if is_browser => Ok(Redirect::to("/#/used-link").into_response()),
        None if is_browser => Ok(Redirect::to("/").into_response()),
        Some(_) => Err(Error::new(
            StatusCode::UNAUTHORIZED,
            "this link was used already, or is too old; `allot dashboard` prints a new one",
        )),
        None => Err(Failure::bad_input("this link has no code; `allot dashboard` prints a whole one").into()),
    }
}

/// Ends the request's sign-in, so that no copy of its cookie works either.
pub(super) async fn logout(State(gateway): State<Gateway>, headers: HeaderMap) -> Result<Response> {
    for (who, claim) in claims(&gateway, &headers) {
        let service = gateway.service.clone();
        let ended = gateway.ring.spawn(async move { service.sign_out(&who, claim).await }).await;
        ended.map_err(|_| Failure::new(FailureKind::Unavailable, "the master is stopping"))??;
    }
    Ok((StatusCode::NO_CONTENT, cookie(&gateway, String::new(), 0)).into_response())
}
