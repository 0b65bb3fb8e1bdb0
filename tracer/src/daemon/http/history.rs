//! The pages that are made of the past: `/history`, `/profile` with a time, and the profiles for
//! scrapers.

use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::http::StatusCode;
use maud::html;
use tokio::time::sleep;

use super::pages::range::{self, Chosen};
use super::pages::{self, errors};
use super::reply::{self, HttpError, Reply};
use super::request::PageRequest;
use crate::daemon::config::Config;
use crate::daemon::memory;
use crate::daemon::state::State;
use crate::files::{Inputs, Query};
use crate::history::{Excerpt, Window, times, usual_collectors};
use crate::model::options::{Options, Replay};
use crate::model::period::PeriodSum;
use crate::output::Format;
use crate::output::report::{Document, Shape};
use crate::session::{Progress, Session, diff};
use crate::system::dated_files::name_at;
use crate::system::lock;
use crate::{collectors, diagnosis};

const POLL: Duration = Duration::from_millis(100);
/// No slice is this late, unless a reload has turned them off.
const SLICE_TIMEOUT: Duration = Duration::from_secs(30);
/// A page is made within the daemon's own limit on memory.
const MAX_ROWS: usize = 300_000;

fn chosen(request: &PageRequest) -> Result<Chosen, HttpError> {
    let times =
        times::window(request.parameter("from"), request.parameter("to"), ["`from`", "`to`"]);
    let times = times.map_err(HttpError::bad_request)?;
    let compared =
        request.parameter("diff").map(|start| times::window_like(&times, start, "`diff`"));
    let compared_ns =
        compared.transpose().map_err(HttpError::bad_request)?.map(|times| times.start);
    Ok(Chosen { times, compared_ns })
}

fn read(state: &State, request: &PageRequest, times: Range<u64>) -> Result<Excerpt, HttpError> {
    let groups = request.parameter("group").map(String::from).into_iter().collect();
    let excerpt = state.history.read(&Window { times, groups, max_rows: MAX_ROWS });
    excerpt.map_err(|error| HttpError::new(StatusCode::NOT_FOUND, error))
}

/// Renders the report on a window of the history, or its changes from another.
pub fn page(state: &State, request: &PageRequest) -> Reply {
    request.warn_of_others(&["group", "from", "to", "diff", "format", "save"]);
    let format = request.format(Format::Html)?;
    let chosen = chosen(request);
    let has_tools = request.is_from_browser && format == Format::Html;
    let tools = match has_tools {
        true => range::tools(state, request, chosen.as_ref().unwrap_or(&Chosen::default()))?,
        false => html! {},
    };
    match chosen.and_then(|chosen| window_document(state, request, &chosen, format)) {
        Ok(document) => {
            let header = pages::report_header(request, "/history", tools);
            reply::report(&file_name(request, "history", &document), format, &document, &header)
        }
        // The tools stay, so that another range can be picked.
        Err(error) if has_tools => Ok(errors::page_of(&error, pages::header("/history", tools))),
        Err(error) => Err(error),
    }
}

fn window_document(
    state: &State,
    request: &PageRequest,
    Chosen { times, compared_ns }: &Chosen,
    format: Format,
) -> Result<Document, HttpError> {
    let usual = usual_collectors(&[format], compared_ns.is_some());
    let mut excerpt = read(state, request, times.clone())?;
    let Some(start) = *compared_ns else {
        let diagnosis = excerpt.diagnosis_of_each_group();
        let mut document = document(excerpt.into_input(&usual), format)?;
        diagnosis::replace(&mut document.sections, &mut document.quality, diagnosis);
        return Ok(document);
    };
    if !format.holds_changes() {
        return Err(HttpError::bad_request(
            "with `diff`, the format can be html, text, json, csv, svg or folded",
        ));
    }
    let mut after = excerpt.into_input(&usual);
    let mut before =
        read(state, request, start..start + (times.end - times.start))?.into_input(&usual);
    after.contents = after.contents.shared_with(&before.contents)?;
    before.contents = after.contents.clone();
    let format = format.for_diff();
    Ok(diff::between(document(before, format)?, document(after, format)?, None))
}

/// Returns a name with the request's group, what the file has, and the time at which that began.
pub fn file_name(request: &PageRequest, what: &str, document: &Document) -> String {
    let group = request.parameter("group").unwrap_or("all");
    format!("{group}-{what}-{}", name_at(document.start.started_ns))
}

/// Renders one profile of a window.
pub fn profile(state: &State, request: &PageRequest, format: Format) -> Reply {
    let collector =
        request.profile(|collector| collector.is_for_history && collector.profile.is_some())?.name;
    let excerpt = read(state, request, chosen(request)?.times)?;
    let document = document(excerpt.into_input(&[collector]), format)?;
    let header = pages::report_header(request, "/history", html! {});
    reply::report(&file_name(request, collector, &document), format, &document, &header)
}

/// Renders the samples of the slices that end in the next `duration`, or of the first if none does. So
/// a scraper that asks again at once gets each sample once.
pub async fn next_samples(
    state: Arc<State>,
    config: Arc<Config>,
    group: String,
    duration: Duration,
) -> Reply {
    let last = lock(&state.recent).back().cloned();
    sleep(duration).await;
    let began = Instant::now();
    let periods = loop {
        let recent = Vec::from_iter(lock(&state.recent).iter().cloned());
        let seen = recent
            .iter()
            .position(|period| last.as_ref().is_some_and(|last| Arc::ptr_eq(period, last)));
        match &recent[seen.map_or(0, |seen| seen + 1)..] {
            [] if began.elapsed() < SLICE_TIMEOUT => sleep(POLL).await,
            [] => {
                let hint = "no samples have come; try again";
                return Err(HttpError::new(StatusCode::SERVICE_UNAVAILABLE, hint));
            }
            new => break new.to_vec(),
        }
    };
    let render_all = move || {
        let period = PeriodSum::of_group(&group, &periods);
        let excerpt =
            Excerpt { covered_ns: period.ns(), period, description: config.description() };
        let document = document(excerpt.into_input(&["cpu"]), Format::Pprof)?;
        let name = format!("{group}-cpu-{}", name_at(document.start.started_ns));
        reply::report(&name, Format::Pprof, &document, &html! {})
    };
    memory::in_background(render_all).await?
}

/// Makes those of an input's usual reports that the format can hold.
pub fn document(inputs: Inputs, format: Format) -> Result<Document, HttpError> {
    let mut usual =
        Vec::from_iter(inputs.contents.usual.iter().filter_map(|name| collectors::find(name)));
    let shapes = Vec::from_iter(usual.iter().map(|collector| collector.shape));
    usual.retain(|collector| format.holds(collector.shape, &shapes));
    if format.holds_one_profile() {
        usual.sort_by_key(|collector| collector.shape != Shape::Profile || collector.name != "cpu");
        usual.truncate(1);
    }
    if usual.is_empty() {
        return Err(HttpError::bad_request(
            "that format cannot hold any of these reports; try html \
            or json",
        ));
    }
    let reported = usual.iter().map(|collector| collector.name).collect();
    let own = &inputs.contents.options;
    let replay =
        Replay { command: String::new(), collectors: Vec::new(), is_excerpt: own.is_history };
    let options = Options { reported, replay: Some(replay), ..own.clone() };
    Ok(Session::unattended(usual, options, Progress::silent(), |needs| {
        inputs.read(Query::whole(needs))
    })?)
}
