//! `/groups`: what each group is doing now, and has been for the last minutes.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use maud::{Markup, html};

use super::{header, link, page};
use crate::daemon::collection::Collection;
use crate::daemon::http::reply::Reply;
use crate::daemon::http::request::PageRequest;
use crate::daemon::state::State;
use crate::daemon::trends::{Counter, Interval};
use crate::model::metric::{GroupTotals, OTHER};
use crate::model::units::{brief, local, now_ns, per_second};

const PLOTTED: Duration = Duration::from_secs(300);
/// The label and the collector of each link to a group's profile.
const PROFILES: [(&str, &str); 2] = [("on CPU", "cpu"), ("blocked", "offcpu")];

struct Column {
    title: &'static str,
    counter: Counter,
    /// The column is there only if a group has had some of it.
    is_rare: bool,
    value: fn(&Interval, Counter) -> f64,
    show: fn(f64) -> String,
    /// A plot is never scaled to less than this, so that next to nothing looks so.
    least_height: f64,
}

const fn share_of_thread(title: &'static str, counter: Counter) -> Column {
    Column {
        title,
        counter,
        value: Interval::rate,
        show: |ns| format!("{:.1}%", ns / 1e7),
        is_rare: false,
        least_height: 1e8,
    }
}

const fn events(title: &'static str, counter: Counter) -> Column {
    Column {
        title,
        counter,
        value: Interval::rate,
        show: per_second,
        is_rare: false,
        least_height: 1.0,
    }
}

const COLUMNS: [Column; 8] = [
    share_of_thread("On a CPU", Counter::OnCpu),
    share_of_thread("Waiting for one", Counter::Runnable),
    Column { is_rare: true, ..share_of_thread("Throttled", Counter::Throttled) },
    share_of_thread("Held up", Counter::HeldUp),
    events("Requests/s", Counter::Requests),
    Column {
        title: "Their mean time",
        counter: Counter::RequestTime,
        value: |interval, time| {
            interval.rate(time) / interval.rate(Counter::Requests).max(f64::MIN_POSITIVE)
        },
        show: |ns| if ns > 0.0 { brief(ns as u64) } else { "–".into() },
        is_rare: false,
        least_height: 1e6,
    },
    events("Errors/s", Counter::Errors),
    events("System calls/s", Counter::Syscalls),
];

/// Renders the groups, with the busiest first.
pub fn groups(state: &State, request: &PageRequest) -> Reply {
    request.warn_of_others(&[]);
    // Unlike the metric, the folder has those from before a restart too.
    let mut incidents = BTreeMap::<String, usize>::new();
    for (_, incident) in state.incidents.list(None)?.flatten() {
        *incidents.entry(incident.group).or_default() += 1;
    }
    let table = state.refreshed(move |collection| Ok(table(collection, &incidents)))?;
    let content = html! {
        p.faint {
            "Rates over the last 15 to 30 seconds, as of " (local(now_ns())) ", with plots of the last 5 minutes. "
            "100% is all the time of one thread. Held up is blocked, and not waiting for work. "
            "A rate is unknown, or has ≥ or ≈, where events were left out to spare a busy service. "
            (link("Reload", "/groups", &[]))
        }
        div.scrolls { (table) }
    };
    Ok(page("Groups", header("/groups", html! {}), content))
}

fn table(collection: &Collection, incidents: &BTreeMap<String, usize>) -> Markup {
    let trends = &collection.trends;
    let mut groups = Vec::from_iter(&collection.accumulator.totals().groups);
    let busy = |name: &str| {
        let rates = |now: Interval| {
            [Counter::OnCpu, Counter::Runnable, Counter::HeldUp].map(|counter| now.rate(counter))
        };
        trends.current(name).map_or(0.0, |now| rates(now).iter().sum())
    };
    groups.sort_by(|(a, _), (b, _)| busy(b).total_cmp(&busy(a)));
    let is_used = |column: &&Column| {
        groups.iter().any(|(_, group)| column.counter.read(group) >= Some(column.is_rare.into()))
    };
    let columns = Vec::from_iter(COLUMNS.iter().filter(is_used));
    html! {
        table {
            tr {
                th { "Group" }
                @for column in &columns { th.number { (column.title) } }
                th.number { "Threads" } th.number { "Incidents" } th { "Profile for 10 s" }
            }
            @for (name, group) in &groups {
                @let query = [("group", name.as_str())];
                @let incidents = incidents.get(*name).unwrap_or(&0).to_string();
                tr {
                    td {
                        @if collection.config.history.is_some() { (link(name, "/history", &query)) } @else { (name) }
                    }
                    @for column in &columns { td.number { (cell(collection, name, group, column)) } }
                    td.number { (group.threads) }
                    td.number { (link(&incidents, "/incidents", &query)) }
                    td.links {
                        @for (label, collect) in PROFILES.iter().filter(|_| *name != OTHER && group.threads > 0) {
                            (link(label, "/profile", &[query[0], ("collect", collect)]))
                        }
                    }
                }
            }
        }
    }
}

fn cell(collection: &Collection, name: &str, group: &GroupTotals, column: &Column) -> Markup {
    let current = collection.trends.current(name).filter(|_| column.counter.read(group).is_some());
    let Some(current) = current else { return html! { "–" } };
    let value = |interval: &Interval| (column.value)(interval, column.counter);
    let is_plotted = |interval: &Interval| current.end - interval.end < PLOTTED;
    let intervals = Vec::from_iter(collection.trends.intervals(name).filter(is_plotted));
    let peak = intervals.iter().map(value).fold(0.0, f64::max);
    let x = |time: Instant| 100.0 - 100.0 * (current.end - time).div_duration_f64(PLOTTED).min(1.0);
    let corners = intervals.iter().map(|interval| {
        let [left, right] = [interval.start, interval.end].map(x);
        let y = 100.0 - 100.0 * value(interval) / peak.max(column.least_height);
        format!("{left:.0},100 {left:.0},{y:.0} {right:.0},{y:.0} {right:.0},100 ")
    });
    let label = format!("In the last 5 minutes, at most {}", (column.show)(peak));
    html! {
        @if !current.is_short(column.counter) { ((column.show)(value(&current))) }
        @else if value(&current) == 0.0 { "unknown" }
        @else { (if column.counter == Counter::RequestTime { "≈ " } else { "≥ " }) ((column.show)(value(&current))) }
        svg.trend viewBox="0 0 100 100" preserveAspectRatio="none" role="img" {
            title { (label) }
            polygon points=(String::from_iter(corners)) {}
        }
    }
}
