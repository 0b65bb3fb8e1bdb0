//! Responses, and the errors that become responses.

use std::fmt::Display;

use axum::Extension;
use axum::body::Body;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use maud::Markup;

use crate::output::report::Document;
use crate::output::{self, Format};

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

/// Builds a response that a browser saves under `name` and the format's extension.
pub fn file(name: &str, format: Format, bytes: Vec<u8>) -> Response {
    let is_plain = |character: char| character.is_ascii_alphanumeric() || "._".contains(character);
    let name = name.replace(|character| !is_plain(character), "-");
    let kind = if format.is_binary() { "attachment" } else { "inline" };
    let disposition = format!("{kind}; filename=\"{name}{}\"", format.extension());
    ([(header::CONTENT_DISPOSITION, disposition)], content(format.media_type(), bytes))
        .into_response()
}

/// Builds the response that has a report. If it is a page, `header` goes above it.
pub fn report(name: &str, format: Format, document: &Document, header: &Markup) -> Reply {
    Ok(file(name, format, output::to_bytes(format, document, &header.0)?))
}

/// An error status, with a line of text that explains it.
#[derive(Clone)]
pub struct HttpError(pub StatusCode, pub String);

impl HttpError {
    /// Makes an error whose text is `reason`, followed by its causes if it has any.
    pub fn new(status: StatusCode, reason: impl Display) -> Self {
        Self(status, format!("{reason:#}\n"))
    }

    /// Makes the error of a request that could never work.
    pub fn bad_request(reason: impl Display) -> Self {
        Self::new(StatusCode::BAD_REQUEST, reason)
    }
}

impl IntoResponse for HttpError {
    fn into_response(self) -> Response {
        let Self(status, text) = self.clone();
        let required_header = match status {
            StatusCode::UNAUTHORIZED => {
                Some([(header::WWW_AUTHENTICATE, "Basic realm=\"tracer\"")])
            }
            StatusCode::METHOD_NOT_ALLOWED => Some([(header::ALLOW, "GET, HEAD")]),
            _ => None,
        };
        // For a browser, the error is then made into a page.
        (status, required_header, Extension(self), content(TEXT, text)).into_response()
    }
}

impl<E: Into<anyhow::Error>> From<E> for HttpError {
    fn from(error: E) -> Self {
        Self::new(StatusCode::INTERNAL_SERVER_ERROR, error.into())
    }
}
