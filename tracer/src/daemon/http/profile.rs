//! `/profile` and `/debug/pprof/profile`: the stacks of one group, while the client waits.

use std::sync::Arc;
use std::time::Duration;

use axum::http::StatusCode;
use axum::{Extension, extract};
use tokio::sync::Mutex;
use tokio::task::spawn_blocking;

use super::history;
use super::reply::{self, HttpError, Reply};
use super::request::PageRequest;
use crate::backend::ProfileRequest;
use crate::collector::Collector;
use crate::collectors::{self, cpu};
use crate::daemon::collection::{Collection, require_capabilities};
use crate::daemon::state::State;
use crate::daemon::{log, memory};
use crate::model::options::Options;
use crate::model::units::{brief, parse_positive_duration};
use crate::output::report::Shape;
use crate::output::{self, Format};
use crate::session::{Progress, Session};

pub const SCRAPER_PATH: &str = "/debug/pprof/profile";
const DEFAULT_SECONDS: &str = "10";
const MAX_DURATION: Duration = Duration::from_secs(60);
const BUSY: &str = "a profile is being taken; try again after it";
const UNKNOWN_GROUP: &str = "no such group is running; /groups lists them";

/// Held while a profile is being taken.
pub type Lock = Arc<Mutex<()>>;

fn bad_request(hint: &str) -> HttpError {
    HttpError::new(StatusCode::BAD_REQUEST, hint)
}

fn group_and_duration(request: &PageRequest) -> Result<(String, Duration), HttpError> {
    let hint = || bad_request(&format!("name a group, as in {}?group=web", request.path));
    let group = request.parameter("group").ok_or_else(hint)?;
    let duration = parse_positive_duration(request.parameter("seconds").unwrap_or(DEFAULT_SECONDS))
        .ok()
        .filter(|duration| *duration <= MAX_DURATION)
        .ok_or_else(|| bad_request("`seconds` can be up to 60"))?;
    Ok((group.into(), duration))
}

/// Serves `/debug/pprof/profile`. A group that is sampled anyway needs no profile of its own, so any
/// number of scrapers can ask at once.
pub async fn for_scraper(
    extract::State(state): extract::State<Arc<State>>,
    Extension(lock): Extension<Lock>,
    request: PageRequest,
) -> Reply {
    request.warn_of_others(&["group", "seconds"]);
    let (group, duration) = group_and_duration(&request)?;
    let (shared, name) = (state.clone(), group.clone());
    let find_config = move |collection: &Collection| {
        let is_sampled = collection.config.collecting(&name).collectors.contains(&"cpu")
            && !collection.cannot_sample
            && !collection.names_in_backend(&name).is_empty();
        Ok(is_sampled.then(|| collection.config.clone()))
    };
    match spawn_blocking(move || shared.refreshed(find_config)).await?? {
        Some(config) => history::next_samples(state, config, group, duration).await,
        None => take_now(state, lock, (group, duration), &cpu::COLLECTOR, Format::Pprof).await,
    }
}

/// Serves `/profile`: of the group that the request names from now on, or of a past time.
pub async fn take(
    extract::State(state): extract::State<Arc<State>>,
    Extension(lock): Extension<Lock>,
    request: PageRequest,
) -> Reply {
    request.warn_of_others(&["group", "seconds", "collect", "format", "from", "to"]);
    let format = request.format(Format::Svg)?;
    format.check(&[Shape::Profile]).map_err(bad_request)?;
    if request.parameter("from").or(request.parameter("to")).is_some() {
        // Reading can take much memory, so it is done for one at a time.
        let guard = lock.lock_owned().await;
        return spawn_blocking(move || (history::profile(&state, &request, format), guard).0)
            .await?;
    }
    let target = group_and_duration(&request)?;
    let collector = collectors::find(request.parameter("collect").unwrap_or("cpu"))
        .filter(|collector| collector.profiles_groups())
        .ok_or_else(|| HttpError::new(StatusCode::BAD_REQUEST, choices()))?;
    take_now(state, lock, target, collector, format).await
}

async fn take_now(
    state: Arc<State>,
    lock: Lock,
    (group, duration): (String, Duration),
    collector: &'static Collector,
    format: Format,
) -> Reply {
    let guard =
        lock.try_lock_owned().map_err(|_| HttpError::new(StatusCode::TOO_MANY_REQUESTS, BUSY))?;

    let run_session = move || {
        // The lock is held until the session ends, though the client may have left before.
        let _guard = guard;
        let name = group.clone();
        let (backend, control, groups) = state.refreshed(move |collection| {
            Ok((
                collection.config.backend,
                collection.control(),
                collection.names_in_backend(&name),
            ))
        })?;
        require_capabilities(backend, "a profile")
            .map_err(|error| HttpError::new(StatusCode::FORBIDDEN, error))?;
        if groups.is_empty() {
            return Err(HttpError::new(StatusCode::NOT_FOUND, UNKNOWN_GROUP));
        }
        log::info(format_args!("profiling {group} for {}", brief(duration.as_nanos() as u64)));
        let start = |needs| control.profile(ProfileRequest { groups, needs, duration });
        let document =
            Session::unattended(vec![collector], Options::DEFAULT, Progress::silent(), start);
        let bytes = output::to_bytes(format, &document?)?;
        memory::give_back();
        Ok(reply::content(format.media_type(), bytes))
    };
    spawn_blocking(run_session).await?
}

fn choices() -> String {
    let profiles = collectors::all().filter(|collector| collector.profiles_groups());
    let mut names: Vec<_> = profiles.map(|collector| collector.name).collect();
    let last = names.pop().unwrap_or_default();
    format!("`collect` can be {} or {last}", names.join(", "))
}
