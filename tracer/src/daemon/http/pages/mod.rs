//! The pages for people, and what they all have in common.

pub mod errors;
pub mod groups;
pub mod incidents;
pub mod progress;
pub mod range;

use std::sync::Arc;

use axum::extract;
use axum::response::Response;
use maud::{DOCTYPE, Markup, PreEscaped, html};

use super::reply;
use super::request::PageRequest;
use crate::daemon::state::State;
use crate::output::html::script;

pub const OFF: &str = "The pages reveal stacks and names, so they are off until `token_file` is set \
                       in the configuration.";
/// The label and the path of each page that the navigation leads to, and what the page is for.
const PLACES: [(&str, &str, &str); 4] = [
    ("Groups", "/groups", "what each service is doing now, and its profiles"),
    ("Incidents", "/incidents", "slow requests, stalls and kills, each with its report"),
    ("History", "/history", "the report on any past time, and comparisons of two"),
    ("Metrics", "/metrics", "what Prometheus scrapes"),
];

/// Returns the address of a page with these parameters.
pub fn address(path: &str, query: &[(&str, &str)]) -> String {
    let query = form_urlencoded::Serializer::new(String::new()).extend_pairs(query).finish();
    if query.is_empty() { path.into() } else { format!("{path}?{query}") }
}

fn link(label: &str, path: &str, query: &[(&str, &str)]) -> Markup {
    html! { a href=(address(path, query)) { (label) } " " }
}

/// Returns the navigation that every page begins with, and below it the page's own tools. `place` is
/// the path of the entry under which the page belongs.
pub fn header(place: &str, tools: Markup) -> Markup {
    html! {
        style { (PreEscaped(include_str!("pages.css"))) }
        nav.daemon aria-label="Daemon" {
            a href="/" { b { "tracer" } }
            @for (label, path, _) in PLACES {
                a href=(path) aria-current=[(path == place).then_some("page")] { (label) }
            }
        }
        @if !tools.0.is_empty() { div.toolbar { (tools) } }
    }
}

/// Returns the same for a report. One that a program or a download link asks for is to be sent on, and
/// has none.
pub fn report_header(request: &PageRequest, place: &str, tools: Markup) -> Markup {
    let is_saved = !request.is_from_browser || request.parameter("save").is_some();
    if is_saved {
        html! {}
    } else {
        header(place, tools)
    }
}

/// Returns links to the same report in other formats.
pub fn downloads(path: &str, query: &[(&str, &str)], formats: &[&str]) -> Markup {
    html! {
        span.downloads {
            "Download: "
            @for format in formats {
                a href=(address(path, &[query, &[("format", format), ("save", "1")]].concat())) download { (format) } " "
            }
        }
    }
}

fn page(title: &str, header: Markup, content: Markup) -> Response {
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            meta charset="utf-8";
            meta name="viewport" content="width=device-width, initial-scale=1";
            title { "tracer: " (title) }
            style { (PreEscaped(script::STYLE_SHEET)) }
            body { (header) main { h1 { (title) } (content) } }
        }
    };
    reply::content(reply::HTML, page.into_string())
}

/// Returns the element that runs a script of the daemon's, which finds `data` under this name.
fn script_with_data(code: &str, name: &str, data: &serde_json::Value) -> Markup {
    html! {
        script type="application/json" id={ (name) "-data" } { (PreEscaped(script::inert(data))) }
        (PreEscaped(script::element(&[script::BASICS, code])))
    }
}

/// Serves the front page, which says whether the other pages are on. An alert leads here, with its
/// `group`, as this page is there without a token too.
pub async fn index(state: extract::State<Arc<State>>, request: PageRequest) -> Response {
    let content = html! {
        @if state.token().is_none() {
            p { (OFF) }
            p { "On this host, " code { "sudo tracer incidents" } " lists the incidents." }
        } @else {
            @if let Some(group) = request.parameter("group") {
                p { (link("The incidents of the alert's group", "/incidents", &[("group", group)])) }
            }
            ul { @for (label, path, purpose) in PLACES { li { a href=(path) { (label) } ": " (purpose) } } }
            p { "All but the metrics ask for a password: give the token, with any user name." }
        }
    };
    page(concat!("Daemon ", env!("CARGO_PKG_VERSION")), header("/", html! {}), content)
}
