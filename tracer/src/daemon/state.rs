//! What the server, the timers and the saving of incidents share. All of it blocks.

use std::collections::HashMap;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};

use super::collection::{Collection, INCIDENT_NOT_SAVED};
use super::config::Config;
use super::owner::Owner;
use super::token::Token;
use super::{ROUND, log};
use crate::incidents::{Folder, Retention, Store};
use crate::model::chronology::Chronology;
use crate::model::incident::Incident;
use crate::model::input::SlowWait;

/// More slow waits than this, behind a slow disk, are counted as lost.
const QUEUED_INCIDENTS: usize = 64;

pub struct State {
    pub incidents: Folder,
    pub config_is_current: AtomicBool,
    is_live: AtomicBool,
    token: Mutex<Option<Token>>,
    /// The limits on saved incidents, and the least time between a group's incidents.
    retention: Mutex<(Retention, Duration)>,
    owner: OnceLock<Owner>,
    unsaved: Arc<AtomicU64>,
}

/// Locks a mutex, even if a thread has panicked with it.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl State {
    /// Makes the state of a daemon whose probes are not live yet. Fails if the token is unusable.
    pub fn new(config: &Config) -> Result<Self> {
        Ok(Self {
            token: Token::of(config)?.into(),
            retention: (config.retention, config.incident_interval).into(),
            incidents: Folder::under(&config.state_dir),
            config_is_current: true.into(),
            is_live: false.into(),
            owner: OnceLock::new(),
            unsaved: Arc::default(),
        })
    }

    /// Opens the folder of incidents, starts collecting, and returns once the probes are live. The
    /// returned thread saves incidents, and ends after [`Self::stop`].
    pub fn start(self: Arc<Self>, config: &Config) -> Result<JoinHandle<()>> {
        let store = Store::open(self.incidents.clone(), config.retention)?;
        let (queue, slow_waits) = mpsc::sync_channel(QUEUED_INCIDENTS);
        let unsaved = self.unsaved.clone();
        let enqueue = move |wait| {
            unsaved.fetch_add(queue.try_send(wait).is_err().into(), Relaxed);
        };
        let _ = self.owner.set(Owner::new(Collection::start(config, enqueue)?));
        self.is_live.store(true, Relaxed);
        Ok(thread::spawn(move || self.keep_incidents(store, slow_waits)))
    }

    /// Returns whether the probes have started, and have not been told to stop.
    pub fn is_live(&self) -> bool {
        self.is_live.load(Relaxed)
    }

    /// Returns the current token, or `None` if none is configured and so the pages are off.
    pub fn token(&self) -> Option<Token> {
        lock(&self.token).clone()
    }

    /// Has the collection's thread do `work`. Fails if the probes have not started yet.
    pub fn with_collection<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Collection) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        self.owner.get().context("the probes are not live")?.ask(work)
    }

    /// Has that thread bring the counts up to now, and then call `read`.
    pub fn refreshed<T: Send + 'static>(
        &self,
        read: impl FnOnce(&Collection) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let unsaved = self.unsaved.clone();
        self.with_collection(move |collection| {
            collection.refresh()?;
            collection.accumulator.lose(INCIDENT_NOT_SAVED, unsaved.swap(0, Relaxed));
            read(collection)
        })
    }

    /// Applies a new configuration, and reads its token anew. A failure keeps the old ones.
    pub fn reconfigure(&self, config: &Config) -> Result<()> {
        let token = Token::of(config)?;
        let new = config.clone();
        self.with_collection(move |collection| collection.reconfigure(&new))?;
        *lock(&self.token) = token;
        *lock(&self.retention) = (config.retention, config.incident_interval);
        Ok(())
    }

    /// Takes the probes off, and waits until the last incident is saved.
    pub fn stop(&self, saving: JoinHandle<()>) {
        self.is_live.store(false, Relaxed);
        let _ = self.with_collection(|collection| {
            collection.stop();
            Ok(())
        });
        let _ = saving.join();
    }

    /// Only this thread touches the disk, so a slow one holds up neither scrapes nor the watchdog.
    fn keep_incidents(&self, mut store: Store, slow_waits: Receiver<SlowWait>) {
        // The kernel limits the rate by cgroup, and a service gets a new one each time it starts.
        let mut recent = HashMap::<String, (Instant, u64)>::new();
        loop {
            let received = slow_waits.recv_timeout(ROUND);
            let (retention, interval) = *lock(&self.retention);
            store.retention = retention;
            recent.retain(|_, (saved, _)| saved.elapsed() < interval);
            match received {
                Ok(SlowWait { origin, mut chronology, owner_origins }) => {
                    let Ok((Some(group), backend, chronology)) =
                        self.with_collection(move |collection| {
                            for (owner, origin) in chronology.owners.iter_mut().zip(owner_origins) {
                                owner.group =
                                    origin.and_then(|origin| collection.name_of(&origin, false));
                            }
                            Ok((
                                collection.name_of(&origin, false),
                                collection.backend().to_owned(),
                                chronology,
                            ))
                        })
                    else {
                        continue;
                    };
                    if recent.get(&group).is_none_or(|(_, last)| chronology.delay_ns >= 2 * last) {
                        recent.insert(group.clone(), (Instant::now(), chronology.delay_ns));
                        self.save(&mut store, &group, chronology, &backend);
                    }
                }
                Err(RecvTimeoutError::Timeout) => store
                    .make_room(0)
                    .unwrap_or_else(|error| log::warning(format_args!("{error:#}"))),
                Err(RecvTimeoutError::Disconnected) => return,
            }
        }
    }

    fn save(&self, store: &mut Store, group: &str, chronology: Chronology, backend: &str) {
        let incident = Incident::of(&chronology, group);
        let sentence = incident.sentence();
        match store.save(incident, chronology, backend) {
            // The counter rises only when there is a file for the alert to lead to.
            Ok(id) => {
                let name = group.to_owned();
                let _ = self.with_collection(move |collection| {
                    collection.count_incident(&name);
                    Ok(())
                });
                log::warning(format_args!("incident {id} in {group}: {sentence}"));
            }
            Err(error) => {
                self.unsaved.fetch_add(1, Relaxed);
                log::error(format_args!(
                    "cannot save an incident in {group} ({sentence}): {error:#}"
                ));
            }
        }
    }
}
