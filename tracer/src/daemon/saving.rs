//! The threads that write incidents and history. Only they touch the disk, so a slow one holds up
//! neither scrapes nor the watchdog.

use std::sync::Arc;
use std::sync::mpsc::{Receiver, RecvTimeoutError};

use anyhow::Result;

use super::collection::{Collection, HISTORY_NOT_SAVED, INCIDENT_NOT_SAVED};
use super::config::Config;
use super::owner::Owner;
use super::{ROUND, log};
use crate::incidents::recordings::{self, Recorded};
use crate::incidents::spacing::Spacing;
use crate::model::incident::trigger;
use crate::model::input::SlowWait;
use crate::model::period::Period;
use crate::{history, incidents};

pub enum Pending {
    Wait(Box<SlowWait>),
    Recorded(Box<Result<Recorded>>),
}

/// Counts one loss.
pub fn lose(owner: &Owner<Collection>, reason: &'static str) {
    owner.tell(move |collection| collection.accumulator.lose(reason, 1));
}

/// Saves incidents until their channel closes.
pub fn keep_incidents(
    mut store: incidents::Store,
    queue: Receiver<Pending>,
    owner: &Owner<Collection>,
) {
    // The kernel limits the rate by cgroup, and a service gets a new one each time it starts.
    let mut recent = Spacing::default();
    loop {
        let received = queue.recv_timeout(ROUND);
        let Ok(config) = owner.ask(|collection| Ok(collection.config.clone())) else { return };
        store.retention = config.retention;
        recent.expire(config.incident_interval);
        match received {
            Ok(Pending::Wait(wait)) => {
                let recorded = owner.ask(move |collection| Ok(name_groups(*wait, collection)));
                let Ok((group, SlowWait { chronology, .. }, backend)) = recorded else { continue };
                if recent.admits(&group, trigger::WAKEUP, chronology.delay_ns) {
                    recent.note(&group, trigger::WAKEUP, chronology.delay_ns);
                    save(&mut store, recordings::of_wait(&group, chronology, &backend), owner);
                }
            }
            Ok(Pending::Recorded(recorded)) => save(&mut store, *recorded, owner),
            Err(RecvTimeoutError::Timeout) => {
                store.make_room(0).unwrap_or_else(|error| log::warning(format_args!("{error:#}")))
            }
            Err(RecvTimeoutError::Disconnected) => return,
        }
    }
}

/// Returns the wait's own group, the wait with those of its owners, and the name of the backend.
fn name_groups(mut wait: SlowWait, collection: &mut Collection) -> (String, SlowWait, String) {
    for (owner, origin) in wait.chronology.owners.iter_mut().zip(&wait.owner_origins) {
        owner.group = origin.as_ref().and_then(|origin| collection.name_of(origin, false));
    }
    let group = collection.name_of(&wait.origin, false).unwrap_or_default();
    (group, wait, collection.backend().into())
}

fn save(store: &mut incidents::Store, recorded: Result<Recorded>, owner: &Owner<Collection>) {
    let failure = match recorded.map(|recorded| (store.save(&recorded), recorded.incident)) {
        // The counter rises only when there is a file for the alert to lead to.
        Ok((Ok(id), incident)) => {
            let message = format!("incident {id} in {}: {}", incident.group, incident.sentence());
            let _ = owner.ask(move |collection| {
                collection.count_incident(&incident.group, &incident.trigger);
                Ok(())
            });
            return log::warning(message);
        }
        Ok((Err(error), incident)) => {
            format!("an incident in {} ({}): {error:#}", incident.group, incident.sentence())
        }
        Err(error) => format!("an incident: {error:#}"),
    };
    lose(owner, INCIDENT_NOT_SAVED);
    log::error(format_args!("cannot save {failure}"));
}

/// Writes periods until their channel closes. `store` is `None` if the history is off at the start.
pub fn keep_history(
    mut store: Option<history::Store>,
    folder: history::Folder,
    queue: Receiver<(Arc<Period>, Arc<Config>)>,
    owner: &Owner<Collection>,
) {
    let mut is_failing = false;
    let mut description = None;
    for (period, config) in queue {
        let Some(limits) = config.history else {
            store.take().iter_mut().for_each(history::Store::close);
            continue;
        };
        let mut write = || {
            let opened =
                store.take().map_or_else(|| history::Store::open(folder.clone(), limits), Ok)?;
            let store = store.insert(opened);
            store.limits = limits;
            // A file's header says what is in it, which a reload can change.
            if description.as_ref().is_none_or(|(known, _)| !Arc::ptr_eq(known, &config)) {
                store.close();
                description = None;
            }
            let (_, description) =
                description.get_or_insert_with(|| (config.clone(), config.description()));
            store.add(&period, description)?;
            store.thin_one().unwrap_or_else(|error| log::warning(format_args!("{error:#}")));
            anyhow::Ok(())
        };
        let outcome = write();
        match &outcome {
            Err(error) if !is_failing => {
                log::error(format_args!("the history has a gap from now on: {error:#}"))
            }
            Ok(()) if is_failing => log::info("the history is being written again"),
            _ => {}
        }
        is_failing = outcome.is_err();
        if is_failing {
            lose(owner, HISTORY_NOT_SAVED);
        }
    }
    store.iter_mut().for_each(history::Store::close);
}
