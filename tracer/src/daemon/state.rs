//! What the server and the timers share, and the starting of the threads behind it. All of it blocks.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Mutex, OnceLock, mpsc};
use std::thread::{self, JoinHandle};

use anyhow::{Context, Result};

use super::analyst::{self, Outcome, Recent};
use super::collection::{Collection, HISTORY_NOT_SAVED, INCIDENT_NOT_SAVED};
use super::config::Config;
use super::log;
use super::owner::Owner;
use super::saving::{self, Pending};
use super::token::Token;
use crate::system::lock;
use crate::{history, incidents};

/// More than these, behind a slow disk, are counted as lost.
const QUEUED_INCIDENTS: usize = 64;
const QUEUED_PERIODS: usize = 24;
/// Beyond these, the collection waits for the analyst.
const QUEUED_SLICES: usize = 256;

pub struct State {
    pub incidents: incidents::Folder,
    pub history: history::Folder,
    pub recent: Recent,
    pub config_is_current: AtomicBool,
    is_live: AtomicBool,
    token: Mutex<Option<Token>>,
    owner: OnceLock<Owner<Collection>>,
}

/// The threads that write to the disk.
pub struct Writers([JoinHandle<()>; 2]);

impl State {
    /// Makes the state of a daemon whose probes are not live yet. Fails if the token is unusable.
    pub fn new(config: &Config) -> Result<Self> {
        Ok(Self {
            token: Token::of(config)?.into(),
            incidents: incidents::Folder::under(&config.state_dir),
            history: history::Folder::under(&config.state_dir),
            recent: Recent::default(),
            config_is_current: true.into(),
            is_live: false.into(),
            owner: OnceLock::new(),
        })
    }

    /// Opens the folders, starts collecting, and returns once the probes are live.
    pub fn start(&self, config: &Config) -> Result<Writers> {
        let incident_store = incidents::Store::open(self.incidents.clone(), config.retention)?;
        let folder = self.history.clone();
        let history_store = config
            .history
            .map(|limits| history::Store::open(folder.clone(), limits))
            .transpose()?;
        let (owner, work) = Owner::<Collection>::new();
        let (to_incidents, incidents) = mpsc::sync_channel(QUEUED_INCIDENTS);
        let (to_history, periods) = mpsc::sync_channel(QUEUED_PERIODS);
        let (to_analyst, messages) = mpsc::sync_channel(QUEUED_SLICES);
        let enqueue = {
            let owner = owner.clone();
            move |pending| {
                if to_incidents.try_send(pending).is_err() {
                    saving::lose(&owner, INCIDENT_NOT_SAVED);
                }
            }
        };
        let on_slow_wait = {
            let enqueue = enqueue.clone();
            move |wait| enqueue(Pending::Wait(Box::new(wait)))
        };
        let on_whole_slice = {
            let owner = owner.clone();
            move || {
                owner.tell(|collection| {
                    collection
                        .refresh()
                        .unwrap_or_else(|error| log::error(format_args!("{error:#}")))
                })
            }
        };
        work.start(Collection::start(config, to_analyst, on_slow_wait, on_whole_slice)?);

        let [for_analyst, for_incidents, for_history] = std::array::from_fn(|_| owner.clone());
        let deliver = move |Outcome { period, findings, incidents, config }| {
            for_analyst.tell(move |collection| {
                collection.clear_findings();
                findings
                    .into_iter()
                    .for_each(|(name, found)| collection.add_findings(&name, found));
            });
            if to_history.try_send((period, config)).is_err() {
                saving::lose(&for_analyst, HISTORY_NOT_SAVED);
            }
            incidents.into_iter().for_each(|recorded| enqueue(Pending::Recorded(recorded.into())));
        };
        let recent = self.recent.clone();
        thread::spawn(move || analyst::run(messages, &recent, deliver));
        let _ = self.owner.set(owner);
        self.is_live.store(true, Relaxed);
        Ok(Writers([
            thread::spawn(move || {
                saving::keep_incidents(incident_store, incidents, &for_incidents)
            }),
            thread::spawn(move || {
                saving::keep_history(history_store, folder, periods, &for_history)
            }),
        ]))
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
        self.with_collection(move |collection| collection.refresh().and_then(|()| read(collection)))
    }

    /// Applies a new configuration, and reads its token anew. A failure keeps the old ones.
    pub fn reconfigure(&self, config: &Config) -> Result<()> {
        let token = Token::of(config)?;
        let new = config.clone();
        self.with_collection(move |collection| collection.reconfigure(&new))?;
        *lock(&self.token) = token;
        Ok(())
    }

    /// Takes the probes off, and waits until the last incident and the last slice are saved.
    pub fn stop(&self, Writers(threads): Writers) {
        self.is_live.store(false, Relaxed);
        let _ = self.with_collection(|collection| {
            collection.stop();
            Ok(())
        });
        threads.into_iter().for_each(|thread| drop(thread.join()));
    }
}
