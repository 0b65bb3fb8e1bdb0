//! The server. A connection carries one request, and has a limit on its size and on each wait.

mod history;
mod pages;
mod profile;
mod reply;
mod request;
mod routes;
mod scrape;

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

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
use crate::system::lock;

const MAX_CONNECTIONS: usize = 32;
/// A connection that asks for a profile only waits, and a scraper has one for each group. Those do not
/// count above.
const MAX_WITH_SCRAPERS: usize = 600;
const MAX_REQUEST_BYTES: usize = 16 << 10;
const REQUEST_TIME: Duration = Duration::from_secs(10);
const REPLY_TIME: Duration = Duration::from_secs(30);
/// Where there is no room, a client is stuck if it has been waited for so long.
const STUCK_AFTER: Duration = Duration::from_millis(250);

#[derive(Clone, Copy, PartialEq)]
enum Stage {
    /// The server has been waiting for the client since then.
    AwaitingClient(Instant),
    Answering,
    AwaitingSamples,
}

struct Connection {
    task: JoinHandle<()>,
    stage: Arc<Mutex<Stage>>,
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
        make_room(&mut open).await;
        let stage = Arc::new(Mutex::new(Stage::AwaitingClient(Instant::now())));
        let task = tokio::spawn(serve_connection(stream, router.clone(), stage.clone()));
        open.push_back(Connection { task, stage });
    }
}

/// Turning a newcomer away would let a few stuck clients shut out all others. So it takes the place
/// of the oldest that is stuck, or else waits until one has been served.
async fn make_room(open: &mut VecDeque<Connection>) {
    loop {
        open.retain(|connection| !connection.task.is_finished());
        let others =
            open.iter().filter(|connection| *lock(&connection.stage) != Stage::AwaitingSamples);
        if others.count() < MAX_CONNECTIONS && open.len() < MAX_WITH_SCRAPERS {
            return;
        }
        let is_stuck = |connection: &Connection| match *lock(&connection.stage) {
            Stage::AwaitingClient(since) => since.elapsed() > STUCK_AFTER,
            _ => false,
        };
        match open.iter().position(is_stuck).and_then(|index| open.remove(index)) {
            Some(stuck) => stuck.task.abort(),
            None => sleep(STUCK_AFTER / 10).await,
        }
    }
}

async fn serve_connection(stream: TcpStream, router: Router, stage: Arc<Mutex<Stage>>) {
    let answered = Notify::new();
    let router = TowerToHyperService::new(router);
    let service = service_fn(|request: hyper::Request<_>| async {
        let is_profile = [profile::PATH, profile::SCRAPER_PATH].contains(&request.uri().path());
        *lock(&stage) = if is_profile { Stage::AwaitingSamples } else { Stage::Answering };
        let response = router.call(request).await;
        *lock(&stage) = Stage::AwaitingClient(Instant::now());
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
