//! The pages for people.

use std::cmp::Reverse;

use hyper::StatusCode;

use super::reply::{self, Refusal, Reply, Response};
use super::routes::Query;
use crate::backend::files;
use crate::collect::{self, Options};
use crate::daemon::state::State;
use crate::model::calls::CallTable;
use crate::model::group::{GroupTotals, Metric, OTHER};
use crate::model::units::brief;
use crate::output::{self, Format, STYLE_SHEET};
use crate::session::{Progress, Session};

pub const OFF: &str = "The pages reveal stacks and names, so they are off until `token_file` is set \
                       in the configuration.";
const MAX_LISTED: usize = 1000;

/// Text that is safe within an element or a quoted attribute.
struct Markup(String);

fn text(text: impl ToString) -> Markup {
    Markup(text.to_string().replace('&', "&amp;").replace('<', "&lt;").replace('"', "&quot;"))
}

fn link(label: &str, path: &str, query: &[(&str, &str)]) -> Markup {
    let query = form_urlencoded::Serializer::new(String::new()).extend_pairs(query).finish();
    let target = text(format!("{path}{}{query}", if query.is_empty() { "" } else { "?" }));
    Markup(format!("<a href=\"{}\">{}</a> ", target.0, text(label).0))
}

fn join(parts: impl IntoIterator<Item = Markup>) -> Markup {
    Markup(parts.into_iter().map(|part| part.0).collect())
}

fn element(name: &str, content: Markup) -> Markup {
    Markup(format!("<{name}>{}</{name}>\n", content.0))
}

fn table<const N: usize>(headings: [&str; N], rows: impl Iterator<Item = [Markup; N]>) -> Markup {
    let row = |tag, cells: [Markup; N]| element("tr", join(cells.map(|cell| element(tag, cell))));
    element(
        "table",
        join([row("th", headings.map(text))].into_iter().chain(rows.map(|it| row("td", it)))),
    )
}

fn page(title: &str, parts: impl IntoIterator<Item = Markup>) -> Response {
    let places = [("Groups", "/groups"), ("Incidents", "/incidents"), ("Metrics", "/metrics")];
    let navigation = element("nav", join(places.map(|(label, path)| link(label, path, &[]))));
    let main = element("main", join([element("h1", text(title))].into_iter().chain(parts)));
    let page = format!(
        "<!DOCTYPE html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">\n\
         <meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n\
         <title>tracer: {}</title>\n<style>\n{STYLE_SHEET}\
         a {{ color: var(--accent); }} th, td {{ text-align: left; cursor: auto; }}</style>\n{}{}",
        text(title).0,
        navigation.0,
        main.0
    );
    reply::content(reply::HTML, page)
}

pub fn index(has_token: bool) -> Response {
    let on = "Groups and incidents ask for a password: give the token, with any user name.";
    page(
        concat!("Daemon ", env!("CARGO_PKG_VERSION")),
        [element("p", text(if has_token { on } else { OFF }))],
    )
}

pub fn groups(state: &State) -> Reply {
    let row = |(name, group): (&String, &GroupTotals)| {
        let cell =
            |metric, show: fn(u64) -> String| text(group.sum(metric).map_or("-".into(), show));
        let profile = |label, collect, format| {
            link(label, "/profile", &[("group", name), ("collect", collect), ("format", format)])
        };
        let profiles = [
            profile("on CPU", "cpu", "svg"),
            profile("blocked", "offcpu", "svg"),
            profile("pprof", "cpu", "pprof"),
        ];
        let incidents = group.sum(Metric::Incidents).unwrap_or(0).to_string();
        [
            text(name),
            text(group.threads),
            cell(Metric::Cpu, brief),
            cell(Metric::Runnable, brief),
            cell(Metric::Throttled, brief),
            cell(Metric::Calls(CallTable::Syscall), |count| count.to_string()),
            link(&incidents, "/incidents", &[("group", name)]),
            join(profiles.into_iter().filter(|_| name != OTHER && group.threads > 0)),
        ]
    };
    let headings = [
        "Group",
        "Threads",
        "On CPU",
        "Waiting for one",
        "Throttled",
        "System calls",
        "Incidents",
        "Profile for 10 s",
    ];
    let table = state.refreshed(|collection| {
        let mut groups: Vec<_> = collection.ledger.totals().groups.iter().collect();
        groups.sort_by_key(|(_, group)| Reverse(group.sum(Metric::Cpu)));
        Ok(table(headings, groups.into_iter().map(row)))
    })?;
    Ok(page("Groups", [element("p", text("Totals since the daemon first saw each group.")), table]))
}

pub fn incidents(state: &State, query: &Query) -> Reply {
    let (group, format) = (query.get("group"), query.format(Format::Html)?);
    let all: Vec<_> = state.incidents.list(group)?.flatten().take(MAX_LISTED).collect();
    if output::incidents::FORMATS.contains(&format) {
        let mut bytes = Vec::new();
        output::incidents::write(&mut bytes, format, &all)?;
        return Ok(reply::content(format.media_type(), bytes));
    }
    let rows = all.iter().map(|(id, incident)| {
        let path = format!("/incidents/{id}");
        [
            link(&output::incidents::local_time(incident.time_ns), &path, &[]),
            link(&incident.group, "/incidents", &[("group", &incident.group)]),
            text(incident.sentence()),
            join(
                ["text", "json", "perfetto"]
                    .map(|format| link(format, &path, &[("format", format)])),
            ),
        ]
    });
    let remark = match all.len() {
        0 => "None has been saved.",
        MAX_LISTED => "These are the newest; `tracer incidents` lists all.",
        _ => "The newest first.",
    };
    let title = group.map_or("Incidents".into(), |group| format!("Incidents in {group}"));
    Ok(page(&title, [element("p", text(remark)), table(["Time", "Group", "What", "As"], rows)]))
}

pub fn incident(state: &State, id: &str, query: &Query) -> Reply {
    let format = query.format(Format::Html)?;
    let path = state.incidents.find(id, query.get("group"));
    let inputs =
        files::Inputs::open(&[path.map_err(|error| Refusal::new(StatusCode::NOT_FOUND, error))?])?;
    let collectors = collect::find("wakeup").map(|kind| kind.start(&Options::DEFAULT));
    let document =
        Session::unattended(collectors.into_iter().collect(), Progress::silent(), |needs| {
            inputs.read(files::Query::whole(needs))
        })?;
    Ok(reply::content(format.media_type(), output::to_bytes(format, &document)?))
}
