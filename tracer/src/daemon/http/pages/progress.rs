//! The page that a browser shows while a profile is being taken.

use std::time::Duration;

use axum::response::Response;
use maud::html;
use serde_json::json;

use super::{address, header, page, script_with_data};
use crate::daemon::http::request::PageRequest;

/// Renders a page that asks for the profile, and counts the time until that takes its place. `wait` is
/// how long others will take first.
pub fn progress(
    request: &PageRequest,
    group: &str,
    wait: Duration,
    duration: Duration,
) -> Response {
    let query = [request.given(&["group", "collect", "seconds"]), vec![("format", "html")]];
    let result = address("/profile", &query.concat());
    let data = json!({"result": result, "wait_ms": wait.as_millis() as u64, "length_ms": duration.as_millis() as u64});
    let content = html! {
        progress id="progress" aria-labelledby="stage" {}
        p id="stage" {}
        noscript { a href=(result) { "Take the profile" } }
        (script_with_data(include_str!("script/progress.js"), "progress", &data))
    };
    page(&format!("Taking a profile of {group}"), header("/groups", html! {}), content)
}
