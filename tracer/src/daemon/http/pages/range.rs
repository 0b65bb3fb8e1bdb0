//! The tools above a report on the history: a plot to drag a range in, and the same as a form.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::time::Instant;

use anyhow::Result;
use maud::{Markup, html};
use serde_json::json;

use super::{downloads, script_with_data};
use crate::daemon::collection::Collection;
use crate::daemon::http::request::PageRequest;
use crate::daemon::state::State;
use crate::daemon::trends::Counter;
use crate::model::glob::is_named;
use crate::model::units::now_ns;

const MAX_INCIDENTS: usize = 1000;
const PLOTTED: [Counter; 3] = [Counter::OnCpu, Counter::Runnable, Counter::HeldUp];

/// What a page is of, in Unix time.
#[derive(Default)]
pub struct Chosen {
    /// It is empty if the request's times could not be read.
    pub times: Range<u64>,
    /// The start of the range that it is compared with.
    pub compared_ns: Option<u64>,
}

/// Renders the tools.
pub fn tools(state: &State, request: &PageRequest, chosen: &Chosen) -> Result<Markup> {
    let group = request.parameter("group");
    let wanted = group.map(String::from);
    let (mut names, load) = state.with_collection(move |collection| {
        let names = BTreeSet::from_iter(collection.accumulator.totals().groups.keys().cloned());
        Ok((names, load(collection, wanted.as_deref())))
    })?;
    names.extend(group.map(String::from));
    let in_ms = |ns: u64| ns / 1_000_000;
    let incidents = state.incidents.list(group)?.flatten().take(MAX_INCIDENTS);
    let incidents =
        incidents.map(|(_, one)| json!({"time": in_ms(one.time_ns), "text": one.sentence()}));
    let covered =
        state.history.coverage().into_iter().map(|times| [times.start, times.end].map(in_ms));
    let data = json!({
        "now": in_ms(now_ns()),
        "range": (!chosen.times.is_empty()).then(|| [chosen.times.start, chosen.times.end].map(in_ms)),
        "compared": chosen.compared_ns.map(in_ms),
        "covered": Vec::from_iter(covered),
        "incidents": Vec::from_iter(incidents),
        "load": load,
    });

    // A download is of the times that are shown, however much later it is asked for.
    let in_seconds = |ns: u64| (ns as f64 / 1e9).to_string();
    let times = [
        ("from", Some(chosen.times.start)),
        ("to", Some(chosen.times.end)),
        ("diff", chosen.compared_ns),
    ];
    let times =
        Vec::from_iter(times.into_iter().filter_map(|(name, ns)| Some((name, in_seconds(ns?)))));
    let mut query = request.given(&["group"]);
    query.extend(times.iter().map(|(name, value)| (*name, value.as_str())));
    let formats = ["html", "text", "json", "svg", "pprof"];
    let formats = &formats[..formats.len() - usize::from(chosen.compared_ns.is_some())];
    let fields = [
        ("From", "from", "-10m or 14:05"),
        ("to", "to", "now"),
        ("compared with", "diff", "nothing, or a start: -1h"),
    ];
    Ok(html! {
        form.tools id="range" action="/history" {
            select name="group" aria-label="Group" {
                option value="" { "All groups" }
                @for name in &names { option value=(name) selected[group == Some(name)] { (name) } }
            }
            @for (label, name, example) in fields {
                label { (label) input name=(name) value=[request.parameter(name)] placeholder=(example); }
            }
            button { "Show" }
        }
        (script_with_data(include_str!("script/range.js"), "range", &data))
        @if !chosen.times.is_empty() { (downloads("/history", &query, formats)) }
    })
}

/// Returns, for one group or for all, how many threads were in each plotted state at each time. A row
/// has a start and an end in Unix milliseconds, and then those numbers. Rows can overlap, and add up.
fn load(collection: &Collection, group: Option<&str>) -> Vec<(u64, u64, [f32; 3])> {
    let now = (Instant::now(), now_ns());
    let in_ms =
        |time: Instant| (now.1 / 1_000_000).saturating_sub((now.0 - time).as_millis() as u64);
    let names = collection.accumulator.totals().groups.keys();
    let names = names.filter(|name| group.is_none_or(|wanted| is_named(name, wanted)));
    let mut sums = BTreeMap::<_, [f32; 3]>::new();
    for interval in names.flat_map(|name| collection.trends.intervals(name)) {
        let sum = sums.entry([interval.start, interval.end].map(in_ms)).or_default();
        sum.iter_mut()
            .zip(PLOTTED)
            .for_each(|(sum, counter)| *sum += (interval.rate(counter) / 1e9) as f32);
    }
    sums.into_iter().map(|([start, end], threads)| (start, end, threads)).collect()
}
