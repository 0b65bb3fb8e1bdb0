//! The thread that makes periods of the backend's slices. It finds in each what the metrics and the
//! triggers need, and passes it on to the history.

mod findings;
mod triggers;

use std::collections::VecDeque;
use std::sync::mpsc::Receiver;
use std::sync::{Arc, Mutex};

pub use self::findings::Findings;
use self::triggers::Triggers;
use super::config::Config;
use crate::collectors::requests::tables::{Example, remove_unrecorded};
use crate::collectors::requests::thinning::merge_small_steps;
use crate::collectors::summary::usage::{ResidentSize, Usage};
use crate::incidents::recordings::Recorded;
use crate::model::cost::{ProbeCost, Shed};
use crate::model::gathering::{Gathering, NamedSlice};
use crate::model::period::Period;
use crate::model::quality::Quality;
use crate::model::table::Tables;
use crate::system::lock;

/// The periods of so long a time stay in memory, for incidents and for scrapers of profiles.
pub const RECENT_NS: u64 = 60_000_000_000;

/// Those periods, the oldest first.
pub type Recent = Arc<Mutex<VecDeque<Arc<Period>>>>;

pub enum Message {
    Slice(NamedSlice),
    Loss(&'static str),
    /// Slices come again after a time without any, so it is not known when the next period began.
    Resume,
    /// See [`crate::model::input::Input::WholeSlice`].
    End {
        end_ns: u64,
        unix_ns: u64,
        /// The collectors that have been off, each with its group unless it was in all.
        shed: Vec<(Option<String>, &'static str)>,
        config: Arc<Config>,
    },
}

/// What has come of one period.
pub struct Outcome {
    pub period: Arc<Period>,
    pub findings: Vec<(String, Findings)>,
    pub incidents: Vec<anyhow::Result<Recorded>>,
    pub config: Arc<Config>,
}

#[derive(Default)]
struct Analyst {
    gathering: Gathering,
    lost: Quality,
    is_resuming: bool,
    triggers: Triggers,
}

/// Takes messages until their channel closes, and calls `deliver` for each period.
pub fn run(messages: Receiver<Message>, recent: &Recent, deliver: impl Fn(Outcome)) {
    let mut analyst = Analyst::default();
    for message in messages {
        match message {
            Message::Slice(slice) => analyst.gathering.add(slice),
            Message::Loss(reason) => analyst.lost.lose(reason, 1),
            Message::Resume => {
                analyst.is_resuming = true;
                lock(recent).clear();
            }
            Message::End { end_ns, unix_ns, shed, config } => {
                let mut period = analyst.gathering.finish(end_ns, unix_ns);
                period.quality.merge(&std::mem::take(&mut analyst.lost));
                if std::mem::take(&mut analyst.is_resuming) {
                    continue;
                }
                note_shedding(&mut period, &shed, &config);
                let groups = findings::groups_of_processes(&period);
                let (findings, stalls) = findings::of(&mut period, &groups, &config);
                period.groups.values_mut().for_each(fit_for_history);
                let period = Arc::new(period);
                let periods = remember(recent, &period);
                let incidents = analyst.triggers.check(&periods, stalls, &groups, &config);
                deliver(Outcome { period, findings, incidents, config });
            }
        }
    }
}

fn note_shedding(period: &mut Period, shed: &[(Option<String>, &'static str)], config: &Config) {
    let ns = period.ns();
    for (group, tables) in &mut period.groups {
        for (scope, collector) in shed {
            let is_its = scope.as_ref().is_none_or(|name| name == group);
            if is_its && config.collecting(group).collectors.contains(collector) {
                tables.add(Shed { group: group.clone(), collector: collector.to_string() }, [ns]);
            }
        }
    }
}

/// Takes out what only the metrics have needed, and what is too large to keep.
fn fit_for_history(tables: &mut Tables) {
    tables.remove::<Usage>();
    tables.remove::<ResidentSize>();
    tables.remove::<ProbeCost>();
    remove_unrecorded(tables);
    tables.remove::<Example>();
    merge_small_steps(tables);
    // The copy has no room for the rows that are gone.
    *tables = tables.clone();
}

/// Adds a period to the recent ones, and returns them all.
fn remember(recent: &Recent, period: &Arc<Period>) -> Vec<Arc<Period>> {
    let mut recent = lock(recent);
    recent.push_back(period.clone());
    while recent.iter().skip(1).map(|period| period.ns()).sum::<u64>() > RECENT_NS {
        recent.pop_front();
    }
    recent.iter().cloned().collect()
}
