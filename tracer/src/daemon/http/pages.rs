//! The pages for people.

use std::cmp::Reverse;
use std::sync::Arc;

use axum::extract;
use axum::http::StatusCode;
use axum::response::Response;
use maud::{DOCTYPE, Markup, PreEscaped, html};

use super::history;
use super::reply::{self, HttpError, Reply};
use super::request::PageRequest;
use crate::collectors::calls;
use crate::collectors::summary::usage::{ON_CPU, RUNNABLE, THROTTLED};
use crate::daemon::metrics::INCIDENTS;
use crate::daemon::state::State;
use crate::files;
use crate::model::metric::{GroupTotals, OTHER};
use crate::model::units::brief;
use crate::output::{self, Format, STYLE_SHEET};

pub const OFF: &str = "The pages reveal stacks and names, so they are off until `token_file` is set \
                       in the configuration.";
const MAX_LISTED: usize = 1000;
/// The label, the collector and the format of each link to a group's profile.
const PROFILES: [(&str, &str, &str); 3] =
    [("on CPU", "cpu", "svg"), ("blocked", "offcpu", "svg"), ("pprof", "cpu", "pprof")];

fn link(label: &str, path: &str, query: &[(&str, &str)]) -> Markup {
    let query = form_urlencoded::Serializer::new(String::new()).extend_pairs(query).finish();
    html! { a href={ (path) @if !query.is_empty() { "?" (query) } } { (label) } " " }
}

fn page(title: &str, content: Markup) -> Response {
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            meta charset="utf-8";
            meta name="viewport" content="width=device-width, initial-scale=1";
            title { "tracer: " (title) }
            style {
                (PreEscaped(STYLE_SHEET))
                "a { color: var(--accent); } th, td { text-align: left; cursor: auto; }"
            }
            nav {
                (link("Groups", "/groups", &[]))
                (link("Incidents", "/incidents", &[]))
                (link("History", "/history", &[]))
                (link("Metrics", "/metrics", &[]))
            }
            main { h1 { (title) } (content) }
        }
    };
    // A `>` needs no escape in text or in a quoted attribute, and these pages are served without.
    reply::content(reply::HTML, page.into_string().replace("&gt;", ">"))
}

/// Serves the front page, which says whether the other pages are on. An alert leads here, with its
/// `group`, as this page is there without a token too.
pub async fn index(state: extract::State<Arc<State>>, request: PageRequest) -> Response {
    let on =
        "Groups, incidents and history ask for a password: give the token, with any user name.";
    let content = html! {
        @if state.token().is_none() {
            p { (OFF) }
            p { "On this host, " code { "sudo tracer incidents" } " lists the incidents." }
        } @else {
            p { (on) }
            @if let Some(group) = request.parameter("group") {
                p { (link("The incidents of the alert's group", "/incidents", &[("group", group)])) }
            }
        }
    };
    page(concat!("Daemon ", env!("CARGO_PKG_VERSION")), content)
}

/// Renders the totals of each group, with the busiest group first.
pub fn groups(state: &State, request: &PageRequest) -> Reply {
    request.warn_of_others(&[]);
    let content = state.refreshed(|collection| {
        let mut groups: Vec<_> = collection.accumulator.totals().groups.iter().collect();
        groups.sort_by_key(|(_, group)| Reverse(group.sum(&ON_CPU)));
        Ok(html! {
            p { "Totals since the daemon first saw each group." }
            table {
                tr {
                    th { "Group" } th { "Threads" } th { "On CPU" } th { "Waiting for one" }
                    th { "Throttled" } th { "System calls" } th { "Incidents" }
                    th { "Profile for 10 s" }
                }
                @for (name, group) in groups { (group_row(name, group)) }
            }
        })
    })?;
    Ok(page("Groups", content))
}

fn group_row(name: &str, group: &GroupTotals) -> Markup {
    let total = |metric, show: fn(u64) -> String| group.sum(metric).map_or("-".into(), show);
    let incidents = group.sum(&INCIDENTS).unwrap_or(0).to_string();
    let profiles = PROFILES.iter().filter(|_| name != OTHER && group.threads > 0);
    html! {
        tr {
            td { (name) }
            td { (group.threads) }
            td { (total(&ON_CPU, brief)) }
            td { (total(&RUNNABLE, brief)) }
            td { (total(&THROTTLED, brief)) }
            td { (total(&calls::SYSCALLS, |count| count.to_string())) }
            td { (link(&incidents, "/incidents", &[("group", name)])) }
            td {
                @for (label, collect, format) in profiles {
                    @let query = [("group", name), ("collect", collect), ("format", format)];
                    (link(label, "/profile", &query))
                }
            }
        }
    }
}

/// Lists the newest incidents, of all groups or of one.
pub fn incidents(state: &State, request: &PageRequest) -> Reply {
    request.warn_of_others(&["group", "format"]);
    let group = request.parameter("group");
    let format = request.format(Format::Html)?;
    let incidents: Vec<_> = state.incidents.list(group)?.flatten().take(MAX_LISTED).collect();
    if output::incidents::FORMATS.contains(&format) {
        let mut bytes = Vec::new();
        output::incidents::write(&mut bytes, format, &incidents)?;
        return Ok(reply::content(format.media_type(), bytes));
    }
    let remark = match incidents.len() {
        0 => "None has been saved.",
        MAX_LISTED => "These are the newest; `tracer incidents` lists all.",
        _ => "The newest first.",
    };
    let content = html! {
        p { (remark) }
        table {
            tr { th { "Time" } th { "Group" } th { "What" } th { "As" } }
            @for (id, incident) in &incidents {
                @let path = format!("/incidents/{id}");
                tr {
                    td { (link(&output::incidents::local_time(incident.time_ns), &path, &[])) }
                    td { (link(&incident.group, "/incidents", &[("group", &incident.group)])) }
                    td { (incident.sentence()) }
                    td {
                        @for format in ["text", "json", "perfetto"] {
                            (link(format, &path, &[("format", format)]))
                        }
                    }
                }
            }
        }
    };
    Ok(page(&group.map_or("Incidents".into(), |group| format!("Incidents in {group}")), content))
}

/// Renders the report of one incident from its recording.
pub fn incident(state: &State, request: &PageRequest) -> Reply {
    request.warn_of_others(&["group", "format"]);
    let format = request.format(Format::Html)?;
    let id = request.path.strip_prefix("/incidents/").unwrap_or_default();
    let path = state.incidents.find(id, request.parameter("group"));
    let path = path.map_err(|error| HttpError::new(StatusCode::NOT_FOUND, error))?;
    history::render(files::Inputs::open(&[path])?, format, None)
}
