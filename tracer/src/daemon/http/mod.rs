//! The server. A connection carries one request, and has a limit on its size and on each wait.

mod pages;
mod profile;
mod reply;
mod request;
mod routes;
mod scrape;

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use axum::Router;
use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Notify;
use tokio::task::JoinHandle;
use tokio::time::sleep;

use super::log;
use super::state::State;

const MAX_CONNECTIONS: usize = 32;
const MAX_REQUEST_BYTES: usize = 16 << 10;
const REQUEST_TIME: Duration = Duration::from_secs(10);
const REPLY_TIME: Duration = Duration::from_secs(30);

struct Connection {
    task: JoinHandle<()>,
    /// The client is waiting for its response, so it is not the one that is slow.
    is_being_served: Arc<AtomicBool>,
}

/// Accepts and serves connections until the daemon ends. `axum::serve` would set none of the
/// limits.
pub async fn serve(listener: TcpListener, state: Arc<State>) {
    let router = routes::router(state);
    let mut open = VecDeque::<Connection>::new();
    loop {
        let stream = match listener.accept().await {
            Ok((stream, _)) => stream,
            Err(error) => {
                log::warning(format_args!("cannot accept a connection: {error}"));
                sleep(Duration::from_secs(1)).await;
                continue;
            }
        };
        open.retain(|connection| !connection.task.is_finished());
        // Turning the newcomer away would let a few stuck clients shut out all others.
        if open.len() >= MAX_CONNECTIONS {
            let slowest =
                open.iter().position(|connection| !connection.is_being_served.load(Relaxed));
            let Some(slowest) = slowest.and_then(|index| open.remove(index)) else { continue };
            slowest.task.abort();
        }
        let is_being_served = Arc::<AtomicBool>::default();
        let task = tokio::spawn(serve_connection(stream, router.clone(), is_being_served.clone()));
        open.push_back(Connection { task, is_being_served });
        // Lets it read its request before a later one can take it for stuck.
        tokio::task::yield_now().await;
    }
}

async fn serve_connection(stream: TcpStream, router: Router, is_being_served: Arc<AtomicBool>) {
    let answered = Notify::new();
    let router = TowerToHyperService::new(router);
    let service = service_fn(|request| async {
        is_being_served.store(true, Relaxed);
        let response = router.call(request).await;
        is_being_served.store(false, Relaxed);
        answered.notify_one();
        response
    });
    let mut settings = http1::Builder::new();
    settings.keep_alive(false).half_close(true).max_buf_size(MAX_REQUEST_BYTES);
    settings.timer(TokioTimer::new()).header_read_timeout(REQUEST_TIME);
    let deadline = async {
        answered.notified().await;
        sleep(REPLY_TIME).await;
    };
    tokio::select! {
        _ = settings.serve_connection(TokioIo::new(stream), service) => {}
        () = deadline => {}
    }
}
