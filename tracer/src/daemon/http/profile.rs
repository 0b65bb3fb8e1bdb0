//! `/profile`: the stacks of one group, while the client waits.

use std::sync::Arc;
use std::time::Duration;

use axum::http::StatusCode;
use axum::{Extension, extract};
use tokio::sync::Mutex;
use tokio::task::spawn_blocking;

use super::reply::{self, HttpError, Reply};
use super::request::PageRequest;
use crate::backend::ProfileRequest;
use crate::collectors;
use crate::daemon::collection::require_capabilities;
use crate::daemon::state::State;
use crate::daemon::{log, memory};
use crate::model::options::Options;
use crate::model::units::{brief, parse_positive_duration};
use crate::output::report::Shape;
use crate::output::{self, Format};
use crate::session::{Progress, Session};

const DEFAULT_SECONDS: &str = "10";
const MAX_DURATION: Duration = Duration::from_secs(60);
const BUSY: &str = "a profile is being taken; try again after it";
const UNKNOWN_GROUP: &str = "no such group is running; /groups lists them";

/// Held while a profile is being taken.
pub type Lock = Arc<Mutex<()>>;

/// Profiles the group that the request names, and responds with the profile.
pub async fn take(
    state: extract::State<Arc<State>>,
    Extension(lock): Extension<Lock>,
    request: PageRequest,
) -> Reply {
    request.warn_of_others(&["group", "seconds", "collect", "format"]);
    let bad_request = |hint| HttpError::new(StatusCode::BAD_REQUEST, hint);
    let group = request.parameter("group").map(String::from);
    let group = group.ok_or_else(|| bad_request("name a group, as in /profile?group=web"))?;
    let duration = parse_positive_duration(request.parameter("seconds").unwrap_or(DEFAULT_SECONDS))
        .ok()
        .filter(|duration| *duration <= MAX_DURATION)
        .ok_or_else(|| bad_request("`seconds` can be up to 60"))?;
    let collector = collectors::find(request.parameter("collect").unwrap_or("cpu"))
        .filter(|collector| collector.profiles_groups())
        .ok_or_else(|| HttpError::new(StatusCode::BAD_REQUEST, choices()))?;
    let format = request.format(Format::Svg)?;
    format.check(&[Shape::Profile]).map_err(bad_request)?;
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
