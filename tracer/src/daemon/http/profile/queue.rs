//! The probes take one profile at a time. A request shares one that is just like it, or waits its turn.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use axum::http::StatusCode;
use tokio::sync::{OwnedMutexGuard, watch};

use crate::collector::Collector;
use crate::daemon::http::reply::HttpError;
use crate::daemon::memory;
use crate::model::input::Start;
use crate::model::profile::Profile;
use crate::model::quality::Quality;
use crate::output::report::{Document, Section};
use crate::system::lock;

const MAX_WAITING: usize = 8;
/// So many of the last profiles can still be downloaded.
const KEPT: usize = 4;
/// A profile that began longer ago is no longer of the time that a new request means.
const SHARED_FOR: Duration = Duration::from_secs(2);

#[derive(Clone)]
pub struct Order {
    pub group: String,
    pub collector: &'static Collector,
    pub duration: Duration,
}

impl PartialEq for Order {
    fn eq(&self, other: &Self) -> bool {
        (&self.group, self.collector.name, self.duration)
            == (&other.group, other.collector.name, other.duration)
    }
}

/// What a profile's document is made of. Unlike that, it can pass between threads.
pub struct Taken {
    pub order: Order,
    pub start: Start,
    duration_ns: u64,
    quality: Quality,
    losses: Vec<String>,
    profile: Option<Profile>,
}

impl Taken {
    /// Takes the parts of the document of a session that had one profile.
    pub fn new(order: Order, document: Document) -> Self {
        let Document { start, duration_ns, quality, losses, sections } = document;
        let profile = sections.iter().find_map(Section::get).cloned();
        Self { order, start, duration_ns, quality, losses, profile }
    }

    /// Builds the profile's document again.
    pub fn document(&self) -> Document {
        let report = self.profile.clone().map(|profile| Box::new(profile) as _);
        Document {
            start: self.start.clone(),
            duration_ns: self.duration_ns,
            quality: self.quality.clone(),
            losses: self.losses.clone(),
            sections: vec![Section {
                heading: self.order.collector.heading(),
                report,
                is_hidden: false,
            }],
        }
    }
}

type Outcome = Result<Arc<Taken>, HttpError>;

struct Waiting {
    order: Order,
    began: Option<Instant>,
    outcome: watch::Receiver<Option<Outcome>>,
}

impl Waiting {
    fn can_serve(&self, order: &Order) -> bool {
        self.order == *order && self.began.is_none_or(|time| time.elapsed() < SHARED_FOR)
    }
}

#[derive(Clone, Default)]
pub struct Queue {
    /// It is fair, so profiles are taken in the order of `waiting`.
    turn: Arc<tokio::sync::Mutex<()>>,
    /// Many can share a profile, and drawing it takes much memory. So that is done for one at a time.
    pub rendering: Arc<tokio::sync::Mutex<()>>,
    /// The one that is being taken is first.
    waiting: Arc<Mutex<Vec<Waiting>>>,
    kept: Arc<Mutex<VecDeque<Arc<Taken>>>>,
}

impl Queue {
    /// Waits until no profile is being taken. None is for as long as the result is held.
    pub async fn turn(&self) -> OwnedMutexGuard<()> {
        self.turn.clone().lock_owned().await
    }

    /// Returns how long the profiles ahead of this one will take, and how long it will itself.
    pub fn estimate(&self, order: &Order) -> (Duration, Duration) {
        let waiting = lock(&self.waiting);
        let left = |job: &Waiting| {
            job.order
                .duration
                .saturating_sub(job.began.map_or(Duration::ZERO, |time| time.elapsed()))
        };
        let ahead = waiting.iter().take_while(|job| !job.can_serve(order)).map(left).sum();
        (ahead, waiting.iter().find(|job| job.can_serve(order)).map_or(order.duration, left))
    }

    /// Returns the recent profile that began at this Unix time.
    pub fn find(&self, started_ns: u64) -> Option<Arc<Taken>> {
        lock(&self.kept).iter().find(|taken| taken.start.started_ns == started_ns).cloned()
    }

    /// Returns the profile. `take` is called, on a thread that may block, unless one like it is under way.
    pub async fn get(
        &self,
        order: Order,
        take: impl FnOnce(Order) -> Result<Taken, HttpError> + Send + 'static,
    ) -> Outcome {
        let mut outcome = self.join(order, take)?;
        let outcome = outcome.wait_for(Option::is_some).await?;
        outcome.clone().expect("it has been waited for")
    }

    fn join(
        &self,
        order: Order,
        take: impl FnOnce(Order) -> Result<Taken, HttpError> + Send + 'static,
    ) -> Result<watch::Receiver<Option<Outcome>>, HttpError> {
        let mut waiting = lock(&self.waiting);
        if let Some(same) = waiting.iter().find(|job| job.can_serve(&order)) {
            return Ok(same.outcome.clone());
        }
        if waiting.len() >= MAX_WAITING {
            let hint =
                format!("{MAX_WAITING} profiles are waiting to be taken; try again after them");
            return Err(HttpError::new(StatusCode::TOO_MANY_REQUESTS, hint));
        }
        let (sender, outcome) = watch::channel(None);
        waiting.push(Waiting { order: order.clone(), began: None, outcome: outcome.clone() });
        // It is a task of its own, as the client that has asked first may leave.
        let queue = self.clone();
        tokio::spawn(async move { sender.send(Some(queue.take_in_turn(order, take).await)) });
        Ok(outcome)
    }

    async fn take_in_turn(
        self,
        order: Order,
        take: impl FnOnce(Order) -> Result<Taken, HttpError> + Send + 'static,
    ) -> Outcome {
        let _turn = self.turn().await;
        lock(&self.waiting)[0].began = Some(Instant::now());
        let taken = memory::in_background(|| take(order)).await;
        lock(&self.waiting).remove(0);
        let taken = Arc::new(taken??);
        let mut kept = lock(&self.kept);
        kept.push_front(taken.clone());
        kept.truncate(KEPT);
        Ok(taken)
    }
}
