//! Errors as pages that say what to do. Programs get a line of text.

use axum::extract::Request;
use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::middleware::Next;
use axum::response::Response;
use maud::{Markup, html};

use super::{header, link, page};
use crate::daemon::http::reply::HttpError;
use crate::daemon::http::request::PageRequest;

/// Serves a request, and makes a page of its error if it is a browser's.
pub async fn for_browsers(asked: PageRequest, request: Request, next: Next) -> Response {
    let mut response = next.run(request).await;
    let Some(error) = response.extensions_mut().remove().filter(|_| asked.is_from_browser) else {
        return response;
    };
    let mut page = page_of(&error, header("", html! {}));
    let mut headers = std::mem::take(response.headers_mut());
    headers.insert(CONTENT_TYPE, page.headers()[CONTENT_TYPE].clone());
    *page.headers_mut() = headers;
    page
}

/// Renders an error below this header.
pub fn page_of(HttpError(status, text): &HttpError, header: Markup) -> Response {
    let (title, advice) = match *status {
        StatusCode::UNAUTHORIZED => (
            "This page needs the token",
            "Reload the page. The password is in the file that token_file names in the daemon's configuration.",
        ),
        StatusCode::FORBIDDEN => {
            ("The daemon may not do that", "Its other pages work as they are.")
        }
        StatusCode::NOT_FOUND => ("There is nothing here", "Pick from what there is:"),
        StatusCode::TOO_MANY_REQUESTS => ("The daemon is busy", "Reload the page in a minute."),
        StatusCode::SERVICE_UNAVAILABLE => {
            ("The daemon is not ready", "Reload the page in a few seconds.")
        }
        StatusCode::INTERNAL_SERVER_ERROR => (
            "The daemon has failed at that",
            "Its log may say more; under systemd, run journalctl -u tracer.",
        ),
        _ => ("That cannot be shown", "Correct the address or the form, or begin again:"),
    };
    let mut characters = text.trim_end().trim_end_matches('.').chars();
    let first = characters.next().into_iter().flat_map(char::to_uppercase);
    let content = html! {
        p.lead { (String::from_iter(first.chain(characters))) "." }
        p {
            (advice) " "
            @if advice.ends_with(':') {
                (link("the groups", "/groups", &[])) "· "
                (link("the incidents", "/incidents", &[])) "· "
                (link("the last five minutes", "/history", &[]))
            }
        }
    };
    let mut response = page(title, header, content);
    *response.status_mut() = *status;
    response
}
