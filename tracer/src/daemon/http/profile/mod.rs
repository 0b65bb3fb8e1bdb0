//! `/profile` and `/debug/pprof/profile`: the stacks of one group, while the client waits.

mod queue;

use std::sync::Arc;
use std::time::Duration;

use axum::http::StatusCode;
use axum::{Extension, extract};
use tokio::task::spawn_blocking;

pub use self::queue::Queue;
use self::queue::{Order, Taken};
use super::history;
use super::pages::{self, progress::progress};
use super::reply::{self, HttpError, Reply};
use super::request::PageRequest;
use crate::backend::ProfileRequest;
use crate::collector::Collector;
use crate::collectors::cpu;
use crate::daemon::collection::{Collection, require_capabilities};
use crate::daemon::state::State;
use crate::daemon::{log, memory};
use crate::model::options::Options;
use crate::model::units::{brief, parse_positive_duration};
use crate::output::Format;
use crate::output::report::Shape;
use crate::session::{Progress, Session};
use crate::system::dated_files::name_at;

pub const PATH: &str = "/profile";
pub const SCRAPER_PATH: &str = "/debug/pprof/profile";
const DEFAULT_SECONDS: &str = "10";
const MAX_DURATION: Duration = Duration::from_secs(60);
const UNKNOWN_GROUP: &str = "no such group is running; /groups lists them";

fn order(request: &PageRequest, collector: &'static Collector) -> Result<Order, HttpError> {
    let hint = || HttpError::bad_request(format!("name a group, as in {}?group=web", request.path));
    let group = request.parameter("group").ok_or_else(hint)?;
    let duration = parse_positive_duration(request.parameter("seconds").unwrap_or(DEFAULT_SECONDS))
        .ok()
        .filter(|duration| *duration <= MAX_DURATION)
        .ok_or_else(|| HttpError::bad_request("`seconds` can be up to 60"))?;
    Ok(Order { group: group.into(), collector, duration })
}

/// Serves `/debug/pprof/profile`. A group that is sampled anyway needs no profile of its own, so any
/// number of scrapers can ask at once.
pub async fn for_scraper(
    extract::State(state): extract::State<Arc<State>>,
    Extension(queue): Extension<Queue>,
    request: PageRequest,
) -> Reply {
    request.warn_of_others(&["group", "seconds"]);
    let order = order(&request, &cpu::COLLECTOR)?;
    let shared = state.clone();
    let name = order.group.clone();
    let find_config = move |collection: &Collection| {
        let is_sampled = collection.config.collecting(&name).collectors.contains(&"cpu")
            && !collection.cannot_sample
            && !collection.names_in_backend(&name).is_empty();
        Ok(is_sampled.then(|| collection.config.clone()))
    };
    match spawn_blocking(move || shared.refreshed(find_config)).await?? {
        Some(config) => history::next_samples(state, config, order.group, order.duration).await,
        None => {
            let taken = queue.get(order, move |order| take(&state, order)).await?;
            render(&queue, taken, request, Format::Pprof).await
        }
    }
}

/// Serves `/profile`: of the group that the request names from now on, of a past time, or one that has
/// just been taken.
pub async fn serve(
    extract::State(state): extract::State<Arc<State>>,
    Extension(queue): Extension<Queue>,
    request: PageRequest,
) -> Reply {
    request
        .warn_of_others(&["group", "seconds", "collect", "format", "from", "to", "taken", "save"]);
    let format = request.format(Format::Svg)?;
    format.check(&[Shape::Profile]).map_err(HttpError::bad_request)?;
    if request.parameter("from").or(request.parameter("to")).is_some() {
        // Reading can take much memory, so it is done for one at a time.
        let turn = queue.turn().await;
        return memory::in_background(move || {
            let _turn = turn;
            history::profile(&state, &request, format)
        })
        .await?;
    }
    if let Some(time) = request.parameter("taken") {
        let hint = || {
            HttpError::new(StatusCode::NOT_FOUND, "that profile is no longer kept; take another")
        };
        let taken = time.parse().ok().and_then(|time| queue.find(time)).ok_or_else(hint)?;
        return render(&queue, taken, request, format).await;
    }
    let collector = request.profile(Collector::profiles_groups)?;
    let order = order(&request, collector)?;
    // A request that cannot work does not wait for its turn to hear so.
    let shared = state.clone();
    let group = order.group.clone();
    spawn_blocking(move || names_in_backend(&shared, group)).await??;
    if request.is_from_browser && request.parameter("format").is_none() {
        let (wait, duration) = queue.estimate(&order);
        return Ok(progress(&request, &order.group, wait, duration));
    }
    let taken = queue.get(order, move |order| take(&state, order)).await?;
    render(&queue, taken, request, format).await
}

/// Returns the names by which the backend knows a group, if it can take a profile of that.
fn names_in_backend(state: &State, group: String) -> Result<Vec<String>, HttpError> {
    let (backend, names) = state.refreshed(move |collection| {
        Ok((collection.config.backend, collection.names_in_backend(&group)))
    })?;
    require_capabilities(backend, "a profile")
        .map_err(|error| HttpError::new(StatusCode::FORBIDDEN, error))?;
    if names.is_empty() {
        Err(HttpError::new(StatusCode::NOT_FOUND, UNKNOWN_GROUP))
    } else {
        Ok(names)
    }
}

fn take(state: &State, order: Order) -> Result<Taken, HttpError> {
    let Order { group, collector, duration } = order.clone();
    let groups = names_in_backend(state, group.clone())?;
    let control = state.with_collection(|collection| Ok(collection.control()))?;
    log::info(format_args!("profiling {group} for {}", brief(duration.as_nanos() as u64)));
    let start = |needs| control.profile(ProfileRequest { groups, needs, duration });
    let document =
        Session::unattended(vec![collector], Options::DEFAULT, Progress::silent(), start)?;
    Ok(Taken::new(order, document))
}

async fn render(queue: &Queue, taken: Arc<Taken>, request: PageRequest, format: Format) -> Reply {
    let Order { group, collector, .. } = &taken.order;
    let time = taken.start.started_ns;
    let name = format!("{group}-{}-{}", collector.name, name_at(time));
    let tools = maud::html! {
        "A profile of " b { (group) } ". "
        (pages::downloads(PATH, &[("taken", &time.to_string())], &["html", "svg", "pprof", "folded"]))
    };
    let header = pages::report_header(&request, "/groups", tools);
    let turn = queue.rendering.clone().lock_owned().await;
    memory::in_background(move || {
        let _turn = turn;
        reply::report(&name, format, &taken.document(), &header)
    })
    .await?
}
