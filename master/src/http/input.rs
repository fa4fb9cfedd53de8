//! Reading a request's query and body within their limits, and paging lists.

use std::{error::Error as _, time::Duration};

use allot_common::{
    document,
    failure::Failure,
    refuse,
    text::{excerpt, suggestion},
    units::Size,
};
use axum::{
    Json,
    body::{Body, HttpBody},
    extract::{FromRequest, FromRequestParts, Request},
    http::{StatusCode, Uri, header, request::Parts},
    response::{AppendHeaders, IntoResponse, Response},
};
use clap::ValueEnum;
use futures_util::StreamExt;
use serde::{Serialize, de::DeserializeOwned};
use tokio::time::timeout;

use super::error::{Error, Result};

/// For every body but a job file.
const MAX_BODY_BYTES: usize = 1 << 20;
/// How long a body may stall.
const BODY_PATIENCE: Duration = Duration::from_secs(30);
const DEFAULT_PAGE: u32 = 1000;
const MAX_PAGE: u32 = 10_000;

/// A query in which a parameter with an empty value counts as absent.
pub(super) struct Query<T>(pub(super) T);

impl<T: DeserializeOwned, S: Sync> FromRequestParts<S> for Query<T> {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self> {
        read_query(pairs(&parts.uri)).map(Self)
    }
}

/// A query as two: the parameters of some names, and all others.
pub(super) fn split_query<A: DeserializeOwned, B: DeserializeOwned>(uri: &Uri, names: &[&str]) -> Result<(A, B)> {
    let (named, others): (Vec<_>, Vec<_>) =
        pairs(uri).partition(|pair| pair.split('=').next().is_some_and(|name| names.contains(&name)));
    Ok((read_query(named.into_iter())?, read_query(others.into_iter())?))
}

fn read_query<'a, T: DeserializeOwned>(pairs: impl Iterator<Item = &'a str>) -> Result<T> {
    let bad = |message: String| Failure::bad_input(message).at("bad query");
    let given: Vec<_> = pairs.filter(|pair| pair.split_once('=').is_none_or(has_value)).collect();
    if given.iter().any(|pair| pair.contains("%00")) {
        return Err(bad("it holds a NUL byte".into()).into());
    }
    let uri = Uri::try_from(format!("/?{}", given.join("&"))).map_err(|error| bad(error.to_string()))?;
    let query =
        axum::extract::Query::try_from_uri(&uri).map_err(|error| bad(error.source().unwrap_or(&error).to_string()))?;
    Ok(query.0)
}

fn has_value((_, value): (&str, &str)) -> bool {
    !value.is_empty()
}

fn pairs(uri: &Uri) -> impl Iterator<Item = &str> {
    uri.query().into_iter().flat_map(|query| query.split('&'))
}

/// A JSON object. No body at all reads as an empty one.
pub(super) struct Object<T>(pub(super) T);

impl<T: DeserializeOwned, S: Sync> FromRequest<S> for Object<T> {
    type Rejection = Error;

    async fn from_request(request: Request, _: &S) -> Result<Self> {
        let text = text(request.into_body(), MAX_BODY_BYTES).await?;
        Ok(Self(document::from_json(if text.is_empty() { "{}" } else { &text }).and_then(document::interpret)?))
    }
}

pub(super) async fn text(body: Body, limit: usize) -> Result<String> {
    let text = String::from_utf8(bytes(body, limit).await?);
    Ok(text.map_err(|error| Failure::bad_input(format!("the body is not UTF-8: {error}")))?)
}

/// A body that announces more than the limit is refused unread.
pub(super) async fn bytes(body: Body, limit: usize) -> Result<Vec<u8>> {
    let too_large = || {
        let message = format!("the body is past the limit of {}", Size { bytes: limit as u64 });
        Error::new(StatusCode::PAYLOAD_TOO_LARGE, message)
    };
    if body.size_hint().lower() > limit as u64 {
        return Err(too_large());
    }
    let stalled = |_| Error::new(StatusCode::REQUEST_TIMEOUT, "the rest of the body did not come");
    let (mut pieces, mut bytes) = (body.into_data_stream(), Vec::new());
    while let Some(piece) = timeout(BODY_PATIENCE, pieces.next()).await.map_err(stalled)? {
        let piece = piece.map_err(|error| Failure::bad_input(format!("cannot read the body: {error}")))?;
        bytes.extend_from_slice(&piece);
        if bytes.len() > limit {
            return Err(too_large());
        }
    }
    Ok(bytes)
}

/// Reads states with commas between them.
pub(super) fn states<T: ValueEnum>(list: Option<&str>) -> Result<Vec<T>> {
    let read = |name: &str| {
        T::from_str(name, false).or_else(|_| {
            let known: Vec<_> = T::value_variants().iter().filter_map(T::to_possible_value).collect();
            refuse!("there is no state `{}`{}", excerpt(name), suggestion(name, known.iter().map(|one| one.get_name())))
        })
    };
    list.into_iter().flat_map(|list| list.split(',')).map(read).collect()
}

pub(super) fn page_size(limit: Option<u32>) -> Result<u32> {
    match limit.unwrap_or(DEFAULT_PAGE) {
        size @ 1..=MAX_PAGE => Ok(size),
        _ => refuse!("limit must be from 1 to {MAX_PAGE}; the `Link` header leads to the next page"),
    }
}

/// One page of a list. `items` holds one more than `size` if there is a next page, which the parameter `key`
/// selects with the value that `next` makes of this page's last item.
pub(super) fn page<T: Serialize>(
    uri: &Uri,
    mut items: Vec<T>,
    size: u32,
    key: &str,
    next: impl Fn(&T) -> u64,
) -> Response {
    let more = items.len() > size as usize;
    items.truncate(size as usize);
    let link = items.last().filter(|_| more).map(|last| {
        let kept = pairs(uri).filter(|pair| pair.split('=').next() != Some(key)).flat_map(|pair| [pair, "&"]);
        (header::LINK, format!("<{}?{}{key}={}>; rel=\"next\"", uri.path(), kept.collect::<String>(), next(last)))
    });
    (AppendHeaders(link), Json(items)).into_response()
}
