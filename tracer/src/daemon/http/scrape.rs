//! `/metrics`.

use std::io::Write;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use anyhow::Result;
use axum::body::Bytes;
use axum::http::HeaderMap;
use axum::http::header::{ACCEPT_ENCODING, CONTENT_ENCODING};
use axum::response::IntoResponse;
use axum::{Extension, extract};
use flate2::Compression;
use flate2::write::GzEncoder;
use tokio::sync::Mutex;
use tokio::task::spawn_blocking;

use super::reply::{self, Reply};
use crate::daemon::metrics::{all, own};
use crate::daemon::state::State;
use crate::output::metrics;

/// The last scrape, plain and compressed, with the time at which it began. It also serves the
/// requests that arrived before that time, so a crowd of scrapers costs no more than two.
pub type Cache = Arc<[Mutex<Option<(Instant, Bytes)>>; 2]>;

/// Serves the metrics as they are now, compressed if the client accepts gzip.
pub async fn metrics(
    state: extract::State<Arc<State>>,
    cache: Extension<Cache>,
    headers: HeaderMap,
) -> Reply {
    let arrived = Instant::now();
    let gzip = accepts_gzip(&headers);
    let mut last = cache[usize::from(gzip)].lock().await;
    let (_, body) = match last.take().filter(|(began, _)| *began >= arrived) {
        Some(shared) => last.insert(shared),
        None => last.insert((Instant::now(), spawn_blocking(move || render(&state, gzip)).await??)),
    };
    let encoding = gzip.then_some([(CONTENT_ENCODING, "gzip")]);
    Ok((encoding, reply::content(metrics::CONTENT_TYPE, body.clone())).into_response())
}

fn accepts_gzip(headers: &HeaderMap) -> bool {
    let lists = headers.get_all(ACCEPT_ENCODING).iter().flat_map(|value| value.to_str());
    lists.flat_map(|list| list.split(',')).any(|coding| {
        let (name, weight) = coding.split_once(';').unwrap_or((coding, "q=1"));
        name.trim() == "gzip" && weight.trim().trim_start_matches("q=").parse() != Ok(0.0)
    })
}

fn render(state: &State, gzip: bool) -> Result<Bytes> {
    let is_current = state.config_is_current.load(Relaxed);
    let mut text = state.refreshed(move |collection| {
        let mut text = Vec::new();
        let own = own::families(collection, is_current);
        metrics::write(&mut text, &all(), collection.accumulator.totals(), &own)?;
        Ok(text)
    })?;
    if gzip {
        let mut compressed = GzEncoder::new(Vec::new(), Compression::fast());
        compressed.write_all(&text)?;
        text = compressed.finish()?;
    }
    Ok(text.into_boxed_slice().into())
}
