//! The pages that are made of the past: `/history`, `/profile` with a time, and the profiles for
//! scrapers.

use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::http::StatusCode;
use tokio::task::spawn_blocking;
use tokio::time::sleep;

use super::reply::{self, HttpError, Reply};
use super::request::PageRequest;
use crate::collectors::summary::report::Diagnosis;
use crate::daemon::config::Config;
use crate::daemon::memory;
use crate::daemon::state::State;
use crate::files::{Inputs, Query};
use crate::history::{Excerpt, Window, times, usual_collectors};
use crate::model::options::{Options, Replay};
use crate::model::period::PeriodSum;
use crate::output::report::Shape;
use crate::output::{self, Format};
use crate::session::{Progress, Session};
use crate::system::lock;
use crate::{collectors, diagnosis};

const POLL: Duration = Duration::from_millis(100);
/// No slice is this late, unless a reload has turned them off.
const PATIENCE: Duration = Duration::from_secs(30);
/// A page is made within the daemon's own limit on memory.
const MAX_ROWS: usize = 300_000;

fn read(state: &State, request: &PageRequest) -> Result<Excerpt, HttpError> {
    let times =
        times::window(request.parameter("from"), request.parameter("to"), ["`from`", "`to`"]);
    let times = times.map_err(|hint| HttpError::new(StatusCode::BAD_REQUEST, hint))?;
    let groups = request.parameter("group").map(String::from).into_iter().collect();
    let excerpt = state.history.read(&Window { times, groups, max_rows: MAX_ROWS });
    excerpt.map_err(|error| HttpError::new(StatusCode::NOT_FOUND, error))
}

/// Renders the report on a window of the history.
pub fn page(state: &State, request: &PageRequest) -> Reply {
    request.warn_of_others(&["group", "from", "to", "format"]);
    let format = request.format(Format::Html)?;
    let mut excerpt = read(state, request)?;
    let diagnosis = excerpt.diagnosis_of_each_group();
    render(excerpt.into_input(&usual_collectors(&[format], false)), format, diagnosis)
}

/// Renders one profile of a window.
pub fn profile(state: &State, request: &PageRequest, format: Format) -> Reply {
    let collector = request.parameter("collect").unwrap_or("cpu");
    if !collectors::find(collector).is_some_and(|one| one.is_for_history && one.profile.is_some()) {
        return Err(HttpError::new(
            StatusCode::BAD_REQUEST,
            "of a past time, `collect` can be cpu or memory",
        ));
    }
    render(read(state, request)?.into_input(&[collector]), format, None)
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
        let seen =
            recent.iter().position(|one| last.as_ref().is_some_and(|last| Arc::ptr_eq(one, last)));
        match &recent[seen.map_or(0, |seen| seen + 1)..] {
            [] if began.elapsed() < PATIENCE => sleep(POLL).await,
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
        render(excerpt.into_input(&["cpu"]), Format::Pprof, None)
    };
    spawn_blocking(render_all).await?
}

/// Renders those of an input's usual reports that the format can hold. A `diagnosis` takes the place of
/// the one that they would have.
pub fn render(inputs: Inputs, format: Format, diagnosis: Option<Diagnosis>) -> Reply {
    let mut usual =
        Vec::from_iter(inputs.contents.usual.iter().filter_map(|name| collectors::find(name)));
    let shapes = Vec::from_iter(usual.iter().map(|collector| collector.shape));
    usual.retain(|collector| format.holds(collector.shape, &shapes));
    if format.holds_one_profile() {
        usual.sort_by_key(|collector| collector.shape != Shape::Profile || collector.name != "cpu");
        usual.truncate(1);
    }
    if usual.is_empty() {
        return Err(HttpError::new(
            StatusCode::BAD_REQUEST,
            "that format holds nothing of this; try html or json",
        ));
    }
    let reported = usual.iter().map(|collector| collector.name).collect();
    let own = &inputs.contents.options;
    let replay =
        Replay { command: String::new(), collectors: Vec::new(), is_excerpt: own.is_history };
    let options = Options { reported, replay: Some(replay), ..own.clone() };
    let mut document = Session::unattended(usual, options, Progress::silent(), |needs| {
        inputs.read(Query::whole(needs))
    })?;
    diagnosis::replace(&mut document.sections, diagnosis);
    let bytes = output::to_bytes(format, &document)?;
    drop(document);
    memory::give_back();
    Ok(reply::content(format.media_type(), bytes))
}
