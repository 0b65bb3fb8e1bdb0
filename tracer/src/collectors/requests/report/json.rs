//! The JSON and the CSV of `requests`.

use serde_json::{Value, json};

use super::comparisons::{Backend, Calls, Comparison, Difference, Side, Site};
use super::places::Doing;
use super::rows::{Row, role_name};
use super::slowest::{SlowRequest, Step};
use super::{Requests, sentences};
use crate::output::grid::Grid;

/// Returns the rows, the slowest requests and the comparisons.
pub fn requests(requests: &Requests) -> Value {
    let comparisons = requests.comparisons.iter().take(requests.top.unwrap_or(usize::MAX));
    let mut report = grid(requests).into_json();
    report["slowest"] = requests.slowest.iter().map(slow_request).collect();
    report["comparisons"] = comparisons.map(comparison).collect();
    report
}

/// Returns the rows that `--top` keeps. The total is the count of all.
pub fn grid(requests: &Requests) -> Grid {
    let keys = [
        "pid",
        "comm",
        "role",
        "protocol",
        "name",
        "peer",
        "peer_pid",
        "peer_comm",
        "count",
        "errors",
        "total_ns",
        "queued_ns",
        "p50_ns",
        "p99_ns",
        "max_ns",
        "unfinished",
        "lower_bounds",
    ];
    let row = |Row { kind, figures }: &Row| {
        let server = figures.server();
        [
            json!(kind.process.id),
            json!(kind.process.comm.text()),
            json!(role_name(kind.role)),
            json!(kind.protocol.name()),
            json!(kind.name),
            json!(kind.peer),
            json!(server.and_then(|server| server.id)),
            json!(server.map(|server| server.comm.to_string())),
            json!(figures.count()),
            json!(figures.errors),
            json!(figures.total_ns()),
            json!(figures.queued_ns),
            json!(figures.percentile(50)),
            json!(figures.percentile(99)),
            json!(figures.max_ns),
            json!(figures.unfinished),
            json!(figures.lower_bounds),
        ]
    };
    let total = requests.rows.iter().map(|row| row.figures.count()).sum();
    let top = requests.top.unwrap_or(usize::MAX);
    let grid = Grid::new(keys, requests.rows.iter().take(top).map(row), total);
    Grid { left_out: requests.rows.len().saturating_sub(top), ..grid }
}

fn slow_request(request: &SlowRequest) -> Value {
    let mut object = slow_request_alone(request);
    object["path"] = flat(&request.path, &[]).into();
    object
}

/// Returns a slow request without its path.
pub fn slow_request_alone(request: &SlowRequest) -> Value {
    let kind = &request.kind;
    json!({
        "name": kind.name,
        "pid": kind.process.id,
        "comm": kind.process.comm.text(),
        "role": role_name(kind.role),
        "protocol": kind.protocol.name(),
        "peer": kind.peer,
        "started_ns": request.started_ns.to_string(),
        "duration_ns": request.duration_ns,
        "error": request.is_error,
        "unfinished": request.is_unfinished,
        "lower_bound": request.is_lower_bound,
    })
}

/// Puts the steps within a wait in its place, each with that wait in its `via`. A queue or a lock
/// stays, with the steps within it as its `behind`.
fn flat(steps: &[Step], via: &[Value]) -> Vec<Value> {
    let mut all = Vec::new();
    for step in steps {
        let mut own = step_alone(step);
        if step.inner.is_empty() || step.place.is_behind_others {
            own["ns"] = step.ns.into();
            own["via"] = via.into();
            own["behind"] = flat(&step.inner, &[]).into();
            all.push(own);
        } else {
            all.extend(flat(&step.inner, &[via, &[own]].concat()));
        }
    }
    all
}

/// Returns a step without its time and the steps within it.
pub fn step_alone(step: &Step) -> Value {
    let place = &step.place;
    let Doing { state, on, call, phrase } = &place.doing;
    json!({
        "pid": place.process.id,
        "tid": step.tid,
        "comm": place.process.comm.text(),
        "state": state,
        "on": on,
        "call": call,
        "times": step.times,
        "inferred": step.is_inferred,
        "text": phrase,
        "function": place.code.function,
        "frames": place.code.labels,
    })
}

/// Returns how the slow requests of one name differ, and the calls that they make.
pub fn comparison(comparison: &Comparison) -> Value {
    let Comparison { subject, count, contrast, backends, .. } = comparison;
    let side = |Side { count, sampled, mean_ns }: &Side| json!({"count": count, "sampled": sampled, "mean_ns": mean_ns});
    let differences = contrast.iter().flat_map(|contrast| &contrast.differences);
    json!({
        "comm": subject.comm.text(),
        "protocol": subject.protocol.name(),
        "name": subject.name,
        "count": count,
        "sentences": sentences::of(comparison),
        "slow": contrast.as_ref().map(|contrast| side(&contrast.slow)),
        "median": contrast.as_ref().map(|contrast| side(&contrast.median)),
        "places": differences.map(difference).collect::<Value>(),
        "backends": backends.iter().map(|row| backend(row, *count)).collect::<Value>(),
    })
}

fn difference(difference: &Difference) -> Value {
    let mut place = site(&difference.site);
    place["slow_ns"] = difference.slow_ns.into();
    place["median_ns"] = difference.median_ns.into();
    place["inferred"] = difference.is_inferred.into();
    place["text"] = sentences::place(difference).into();
    place["via"] = difference.via.iter().map(site).collect();
    place["behind"] = difference.behind.as_ref().map(site).into();
    place
}

fn site(Site { comm, doing, function }: &Site) -> Value {
    let Doing { state, on, call, .. } = doing;
    json!({"comm": comm.text(), "state": state, "on": on, "call": call, "function": function})
}

fn backend(backend: &Backend, requests: u64) -> Value {
    let with_calls = |mut object: Value, calls: &Calls| {
        object["calls_per_request"] = json!(calls.count as f64 / requests as f64);
        object["ns_per_request"] = json!(calls.ns / requests);
        object["inferred"] = calls.is_inferred.into();
        object
    };
    let peer_comm = backend.comm.map(|comm| comm.to_string());
    let mut all = with_calls(json!({"peer": backend.peer, "peer_comm": peer_comm}), &backend.calls);
    let by_name = backend.by_name.iter();
    all["calls"] = by_name.map(|(name, calls)| with_calls(json!({"name": name}), calls)).collect();
    all
}
