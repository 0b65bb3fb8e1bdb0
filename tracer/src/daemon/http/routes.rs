//! Which handler serves each path, and who may ask for it.

use std::sync::Arc;

use axum::extract::{self, Request};
use axum::http::header::AUTHORIZATION;
use axum::http::{Method, StatusCode};
use axum::middleware::{from_fn, map_request_with_state};
use axum::routing::get;
use axum::{Extension, Router};
use tokio::sync::Semaphore;

use super::reply::{self, HttpError, Reply};
use super::request::PageRequest;
use super::{history, pages, profile, scrape};
use crate::daemon::memory;
use crate::daemon::state::State;

const PAGES_AT_ONCE: usize = 2;

/// Builds the router for all that the daemon serves.
pub fn router(state: Arc<State>) -> Router {
    let permits = Arc::new(Semaphore::new(PAGES_AT_ONCE));
    let blocking_page = |render: fn(&State, &PageRequest) -> Reply| {
        let permits = permits.clone();
        get(move |state: extract::State<Arc<State>>, request: PageRequest| async move {
            let _permit = permits.acquire().await?;
            memory::in_background(move || render(&state, &request)).await?
        })
    };
    let private = Router::new()
        .route("/groups", blocking_page(pages::groups::groups))
        .route("/incidents", blocking_page(pages::incidents::list))
        .route("/incidents/", blocking_page(pages::incidents::one))
        .route("/incidents/{*id}", blocking_page(pages::incidents::one))
        .route("/history", blocking_page(history::page))
        .route(profile::PATH, get(profile::serve))
        .route(profile::SCRAPER_PATH, get(profile::for_scraper))
        .layer(Extension(profile::Queue::default()))
        .route_layer(map_request_with_state(state.clone(), require_token));
    Router::new()
        .route("/", get(pages::index))
        .route("/healthz", get(async || reply::content(reply::TEXT, "ok\n")))
        .route("/metrics", get(scrape::metrics).layer(Extension(scrape::Cache::default())))
        .merge(private)
        .fallback(async || HttpError::new(StatusCode::NOT_FOUND, "no such page; / lists them"))
        .layer(map_request_with_state(state.clone(), require_get_and_live_probes))
        .layer(from_fn(pages::errors::for_browsers))
        .with_state(state)
}

async fn require_get_and_live_probes(
    state: extract::State<Arc<State>>,
    request: Request,
) -> Result<Request, HttpError> {
    if ![Method::GET, Method::HEAD].contains(request.method()) {
        Err(HttpError::new(StatusCode::METHOD_NOT_ALLOWED, "only GET is served"))
    } else if !state.is_live() {
        Err(HttpError::new(StatusCode::SERVICE_UNAVAILABLE, "the probes are not live"))
    } else {
        Ok(request)
    }
}

async fn require_token(
    state: extract::State<Arc<State>>,
    request: Request,
) -> Result<Request, HttpError> {
    let token = state.token().ok_or_else(|| HttpError::new(StatusCode::NOT_FOUND, pages::OFF))?;
    let given = request.headers().get(AUTHORIZATION).and_then(|value| value.to_str().ok());
    if token.admits(given.unwrap_or_default()) {
        return Ok(request);
    }
    let hint = "give the token as a bearer token, or as the password of any user";
    Err(HttpError::new(StatusCode::UNAUTHORIZED, hint))
}
