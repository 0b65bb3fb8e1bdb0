//! Responses, and the errors that become responses.

use std::fmt::Display;

use axum::body::Body;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};

pub type Reply = Result<Response, HttpError>;

pub const TEXT: &str = "text/plain; charset=utf-8";
pub const HTML: &str = "text/html; charset=utf-8";

/// Reports and flame graphs carry their own scripts, and nothing fetches anything.
const POLICY: &str = "default-src 'none'; script-src 'unsafe-inline'; style-src 'unsafe-inline'; \
                      form-action 'self'; frame-ancestors 'none'";

/// Builds a response with the security and caching headers that every response has.
pub fn content(media_type: &'static str, body: impl Into<Body>) -> Response {
    let headers = [
        (header::CONTENT_TYPE, media_type),
        (header::CONTENT_SECURITY_POLICY, POLICY),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::CACHE_CONTROL, "no-store"),
    ];
    (headers, body.into()).into_response()
}

/// An error status, with a line of text that explains it.
pub struct HttpError(StatusCode, String);

impl HttpError {
    /// Makes an error whose text is `reason`, followed by its causes if it has any.
    pub fn new(status: StatusCode, reason: impl Display) -> Self {
        Self(status, format!("{reason:#}\n"))
    }
}

impl IntoResponse for HttpError {
    fn into_response(self) -> Response {
        let Self(status, text) = self;
        let required_header = match status {
            StatusCode::UNAUTHORIZED => {
                Some([(header::WWW_AUTHENTICATE, "Basic realm=\"tracer\"")])
            }
            StatusCode::METHOD_NOT_ALLOWED => Some([(header::ALLOW, "GET, HEAD")]),
            _ => None,
        };
        (status, required_header, content(TEXT, text)).into_response()
    }
}

impl<E: Into<anyhow::Error>> From<E> for HttpError {
    fn from(error: E) -> Self {
        Self::new(StatusCode::INTERNAL_SERVER_ERROR, error.into())
    }
}
