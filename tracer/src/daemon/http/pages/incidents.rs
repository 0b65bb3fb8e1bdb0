//! `/incidents`, and the report on each.

use axum::http::StatusCode;
use maud::html;

use super::{downloads, header, link, page, report_header};
use crate::daemon::http::history;
use crate::daemon::http::reply::{self, HttpError, Reply};
use crate::daemon::http::request::PageRequest;
use crate::daemon::state::State;
use crate::files::Inputs;
use crate::model::incident::Incident;
use crate::model::units::local;
use crate::output::{self, Format};

const MAX_LISTED: usize = 1000;
/// A link to the history has so many seconds on each side of an incident.
const MARGIN_SECONDS: u64 = 30;

/// Lists the newest incidents, of all groups or of one.
pub fn list(state: &State, request: &PageRequest) -> Reply {
    request.warn_of_others(&["group", "format", "save"]);
    let group = request.parameter("group");
    let format = request.format(Format::Html)?;
    let incidents: Vec<_> = state.incidents.list(group)?.flatten().take(MAX_LISTED).collect();
    if output::incidents::FORMATS.contains(&format) {
        let mut bytes = Vec::new();
        output::incidents::write(&mut bytes, format, &incidents)?;
        return Ok(reply::file("incidents", format, bytes));
    }
    let remark = match incidents.len() {
        0 => "None has been saved.",
        MAX_LISTED => "These are the newest; `tracer incidents` lists all.",
        _ => "The newest first.",
    };
    let has_history = !state.history.coverage().is_empty();
    let content = html! {
        p { (remark) " " @if group.is_some() { (link("Those of all groups", "/incidents", &[])) } }
        @for (id, incident) in &incidents {
            h3 { (link(&incident.sentence(), &format!("/incidents/{id}"), &[])) }
            p.faint {
                (local(incident.time_ns)) " in "
                (link(&incident.group, "/incidents", &[("group", &incident.group)]))
                @if has_history { "· " (history_link(incident)) }
            }
        }
    };
    let title = group.map_or("Incidents".into(), |group| format!("Incidents in {group}"));
    let tools = downloads("/incidents", &request.given(&["group"]), &["text", "json", "csv"]);
    Ok(page(&title, header("/incidents", tools), content))
}

fn history_link(incident: &Incident) -> maud::Markup {
    let [start, end] = [0, incident.delay_ns].map(|ns| (incident.time_ns + ns) / 1_000_000_000);
    let [from, to] =
        [start.saturating_sub(MARGIN_SECONDS), end + MARGIN_SECONDS].map(|time| time.to_string());
    link(
        "the history of that time",
        "/history",
        &[("group", &incident.group), ("from", &from), ("to", &to)],
    )
}

/// Renders the report of one incident from its recording.
pub fn one(state: &State, request: &PageRequest) -> Reply {
    request.warn_of_others(&["group", "format", "save"]);
    let format = request.format(Format::Html)?;
    let id = request.path.strip_prefix("/incidents/").unwrap_or_default();
    let path = state.incidents.find(id, request.parameter("group"));
    let path = path.map_err(|error| HttpError::new(StatusCode::NOT_FOUND, error))?;
    let id = path.file_stem().unwrap_or_default().to_string_lossy().into_owned();
    let tools = downloads(&format!("/incidents/{id}"), &[], &["html", "text", "json", "perfetto"]);
    let document = history::document(Inputs::open(&[path])?, format)?;
    reply::report(
        &format!("incident-{id}"),
        format,
        &document,
        &report_header(request, "/incidents", tools),
    )
}
