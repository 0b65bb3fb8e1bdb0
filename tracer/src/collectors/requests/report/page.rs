//! Requests, as the page's script takes them.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::rows::{self, role_name};
use super::slowest::{SlowRequest, Step};
use super::{Requests, json};
use crate::collectors::requests::tables::Role;
use crate::model::name::Comm;
use crate::output::html::rows::{first, histogram};
use crate::output::report::Report;

/// A name has a histogram and tables, and a path has stacks, so each takes the room of so many rows.
const ROWS_PER_NAME: usize = 10;
const ROWS_PER_PATH: usize = 25;

/// Returns the rows, each name's distribution and comparison, the slow paths, and the flame graph.
pub fn data(requests: &Requests, room: usize) -> Value {
    let comparisons = requests.comparisons.iter();
    let comparisons = BTreeMap::from_iter(
        comparisons
            .map(|comparison| ((comparison.subject.comm, &comparison.subject.name), comparison)),
    );
    let names = rows::merge_by(&requests.rows, |row| {
        (row.kind.role, row.kind.process.comm, &row.kind.name)
    });
    let name = |rows::Merged { key: (role, comm, name), figures, .. }: &rows::Merged<_>| {
        let comparison = comparisons.get(&(*comm, *name)).filter(|_| *role == Role::Server);
        json!({
            "role": role_name(*role),
            "comm": Comm::text(comm),
            "name": name,
            "count": figures.count(),
            "p50_ns": figures.percentile(50),
            "p99_ns": figures.percentile(99),
            "max_ns": figures.max_ns,
            "histogram": histogram(figures.durations.half_octaves()),
            "comparison": comparison.map(|comparison| json::comparison(comparison)),
        })
    };
    let paths = Vec::from_iter(requests.slowest.iter().chain(&requests.examples));
    json!({
        "view": "requests",
        "table": json::grid(requests).into_page_rows(room),
        "names": first(names.iter().map(name), None, room / ROWS_PER_NAME),
        "slowest": first(paths.into_iter().map(slow_request), None, room / ROWS_PER_PATH),
        "flame": requests.stacks.page_data(room),
    })
}

fn slow_request(request: &SlowRequest) -> Value {
    let mut object = json::slow_request_alone(request);
    object["path"] = steps(&request.path);
    object
}

fn steps(path: &[Step]) -> Value {
    let nested = |step: &Step| {
        let mut object = json::step_alone(step);
        object["ns"] = step.ns.into();
        object["is_behind_others"] = step.place.is_behind_others.into();
        object["inner"] = steps(&step.inner);
        object
    };
    path.iter().map(nested).collect()
}
