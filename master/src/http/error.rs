//! The one form that every HTTP error takes.

use allot_common::failure::{Failure, FailureKind};
use axum::{
    Json,
    body::to_bytes,
    http::{HeaderValue, StatusCode, header},
    response::{IntoResponse, Response},
};
use serde::Serialize;
use utoipa::ToSchema;

pub(super) type Result<T> = std::result::Result<T, Error>;

#[derive(Debug)]
pub(super) struct Error {
    status: StatusCode,
    message: String,
}

/// Why a request was not carried out.
#[derive(Serialize, ToSchema)]
pub(super) struct ErrorBody {
    #[schema(inline)]
    error: ErrorCause,
}

#[derive(Serialize, ToSchema)]
struct ErrorCause {
    /// `bad-input`, `unauthenticated`, `denied`, `not-found`, `too-large` or `unavailable`.
    kind: &'static str,
    /// The cause, the place and the remedy, for people.
    message: String,
}

impl Error {
    pub(super) fn new(status: StatusCode, message: impl Into<String>) -> Self {
        Self { status, message: message.into() }
    }
}

impl From<Failure> for Error {
    fn from(failure: Failure) -> Self {
        let status = match failure.kind {
            FailureKind::BadInput => StatusCode::BAD_REQUEST,
            FailureKind::NotFound => StatusCode::NOT_FOUND,
            FailureKind::Denied => StatusCode::FORBIDDEN,
            FailureKind::Unreachable | FailureKind::Unavailable => StatusCode::SERVICE_UNAVAILABLE,
        };
        Self::new(status, failure.message)
    }
}

impl IntoResponse for Error {
    fn into_response(self) -> Response {
        let kind = match self.status {
            StatusCode::UNAUTHORIZED => "unauthenticated",
            StatusCode::FORBIDDEN => "denied",
            StatusCode::NOT_FOUND => "not-found",
            StatusCode::PAYLOAD_TOO_LARGE => "too-large",
            status if status.is_server_error() => "unavailable",
            _ => "bad-input",
        };
        let mut response = Json(ErrorBody { error: ErrorCause { kind, message: self.message } }).into_response();
        if self.status == StatusCode::UNAUTHORIZED {
            response.headers_mut().insert(header::WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
        }
        (self.status, response).into_response()
    }
}

/// Gives that form to axum's own refusals, which are plain text or empty.
pub(super) async fn as_json(response: Response) -> Response {
    let is_plain = |kind: &HeaderValue| kind.as_bytes().starts_with(b"text/plain");
    if response.status().as_u16() < 400 || !response.headers().get(header::CONTENT_TYPE).is_none_or(is_plain) {
        return response;
    }
    let (status, text) = (response.status(), to_bytes(response.into_body(), usize::MAX).await.unwrap_or_default());
    let message = match status {
        _ if !text.is_empty() => &String::from_utf8_lossy(&text),
        StatusCode::METHOD_NOT_ALLOWED => "this route takes another method; /api/v1/openapi.json lists them",
        _ => "there is no such route; /api/v1/openapi.json lists them",
    };
    Error::new(status, message).into_response()
}
