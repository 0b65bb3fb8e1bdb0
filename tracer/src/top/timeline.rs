//! Which time the screen is of: the present, a moment that is held, or a time in the daemon's history.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;
use std::sync::mpsc::Sender;
use std::thread;

use anyhow::Result;
use foldhash::HashSet;

use super::figures::Measured;
use super::window::Window;
use super::{Message, Settings, Targets, live};
use crate::history::{self, Description, Excerpt};
use crate::model::cost::account_for_shedding;
use crate::model::task::Identity;
use crate::model::units::now_ns;

/// So much of the live session stays in memory, beside one window.
const KEPT_NS: u64 = 60_000_000_000;
const EXITED: &str = "The traced processes have exited. This is their last recorded activity.";

/// What a change of the time has to tell the user, if anything.
pub type Remark = Option<String>;

pub struct Timeline {
    pub window: Window,
    /// The window follows the present.
    pub is_live: bool,
    /// The times that are being read from the history.
    pub awaited: Option<Range<u64>>,
    /// The last times that it had nothing of. The next step is from those, so that a gap can be crossed.
    missed: Option<Range<u64>>,
    /// `None` if nothing is traced.
    description: Option<Description>,
    recent: VecDeque<Arc<Measured>>,
    length_ns: u64,
    targets: Targets,
    history: history::Folder,
    messages: Sender<Message>,
}

impl Timeline {
    /// Begins with an empty window, which follows the periods as they come.
    pub fn of_present(settings: &Settings, messages: Sender<Message>) -> Self {
        let description = live::description(settings);
        Self {
            window: Window {
                periods: Vec::new(),
                description: description.clone(),
                is_history: false,
            },
            is_live: true,
            awaited: None,
            missed: None,
            description: Some(description),
            recent: VecDeque::new(),
            length_ns: settings.window.as_nanos() as u64,
            targets: settings.targets.clone(),
            history: settings.history.clone(),
            messages,
        }
    }

    /// Begins at these times of the history, and never has a present. Fails if there is nothing of them.
    pub fn of_past(
        settings: &Settings,
        messages: Sender<Message>,
        times: Range<u64>,
    ) -> Result<Self> {
        let window = read(&settings.history, times, &settings.targets, &HashSet::default())?;
        Ok(Self {
            window,
            is_live: false,
            description: None,
            ..Self::of_present(settings, messages)
        })
    }

    /// Takes the latest period.
    pub fn add(&mut self, period: Arc<Measured>) -> Remark {
        let had_processes = self.recent.back().is_some_and(|last| !last.processes.is_empty());
        let has_patterns = self.targets.pids.is_empty()
            || !self.targets.comms.is_empty()
            || !self.targets.cgroups.is_empty();
        let have_exited = had_processes && period.processes.is_empty() && !has_patterns;
        let oldest_ns = period.period.times.end.saturating_sub(KEPT_NS + self.length_ns);
        self.recent.retain(|measured| measured.period.times.end > oldest_ns);
        self.recent.push_back(period);
        match self.is_live && self.awaited.is_none() {
            true if have_exited => {
                self.is_live = false;
                Some(EXITED.into())
            }
            true => self.go_to_present(),
            false => None,
        }
    }

    /// Holds the window, or follows the present again.
    pub fn toggle_pause(&mut self) -> Remark {
        if std::mem::take(&mut self.is_live) { None } else { self.go_to_present() }
    }

    /// Follows the present. With nothing traced, it shows the end of the history.
    pub fn go_to_present(&mut self) -> Remark {
        self.missed = None;
        let Some(description) = self.description.clone() else {
            return self.go_to(now_ns().saturating_sub(self.length_ns));
        };
        let end = self.recent.back().map_or(0, |last| last.period.times.end);
        let periods = self.recent_within(end.saturating_sub(self.length_ns)..end);
        self.window = Window { periods, description, is_history: false };
        self.is_live = true;
        self.awaited = None;
        None
    }

    /// Moves by the length of the window.
    pub fn step(&mut self, is_forward: bool) -> Remark {
        let now = now_ns();
        let times = self
            .awaited
            .clone()
            .or(self.missed.clone())
            .or(self.window.times())
            .unwrap_or(now..now);
        let last_ns = self.recent.back().map_or(now, |last| last.period.times.end);
        match is_forward {
            true if times.end + self.length_ns > last_ns => self.go_to_present(),
            true => self.go_to(times.end),
            false => self.go_to(times.start.saturating_sub(self.length_ns)),
        }
    }

    /// Shows the window that begins at this Unix time. One from the history comes as a message.
    pub fn go_to(&mut self, start: u64) -> Remark {
        self.missed = None;
        let times = start..start + self.length_ns;
        let periods = self.recent_within(times.clone());
        if let Some(description) = self.description.clone().filter(|_| !periods.is_empty()) {
            self.window = Window { periods, description, is_history: false };
            self.is_live = false;
            self.awaited = None;
        } else if self.awaited.replace(times.clone()).is_none() {
            self.read_in_background(times);
        }
        None
    }

    /// Takes what was read of the history. If other times are wanted by now, it reads those.
    pub fn receive(&mut self, times: Range<u64>, window: Result<Window>) -> Remark {
        let awaited = self.awaited.clone()?;
        if awaited != times {
            self.read_in_background(awaited);
            return None;
        }
        self.awaited = None;
        match window {
            Ok(window) => {
                self.window = window;
                self.is_live = false;
                None
            }
            Err(error) => {
                self.missed = Some(times);
                Some(format!("There is nothing of that time: {error:#}."))
            }
        }
    }

    /// Returns the periods whose middles are within these times. A short window has the one that it is in.
    fn recent_within(&self, times: Range<u64>) -> Vec<Arc<Measured>> {
        let middle = |times: &Range<u64>| times.start.midpoint(times.end);
        let is_within = |measured: &&Arc<Measured>| {
            times.contains(&middle(&measured.period.times))
                || measured.period.times.contains(&middle(&times))
        };
        self.recent.iter().filter(is_within).cloned().collect()
    }

    fn read_in_background(&self, times: Range<u64>) {
        let processes = self.recent.iter().flat_map(|measured| &measured.processes);
        let traced = processes.map(|process| process.task.identity()).collect();
        let history = self.history.clone();
        let targets = self.targets.clone();
        let messages = self.messages.clone();
        thread::spawn(move || {
            let window = read(&history, times.clone(), &targets, &traced);
            messages.send(Message::Past(times, window.into()))
        });
    }
}

/// Reads what the history has of the targets, and of the processes that are `traced` now.
fn read(
    history: &history::Folder,
    times: Range<u64>,
    targets: &Targets,
    traced: &HashSet<Identity>,
) -> Result<Window> {
    let Excerpt { mut period, covered_ns, description } =
        history.read(&history::Window { times, groups: Vec::new(), max_rows: usize::MAX })?;
    period.groups.values().for_each(|tables| account_for_shedding(tables, &mut period.quality));
    let whole = Window {
        periods: vec![Measured::new(period, covered_ns).into()],
        description,
        is_history: true,
    };
    let is_target = targets.test_of_past();
    Ok(whole.narrow(|process| {
        is_target(&process.group, process.task) || traced.contains(&process.task.identity())
    }))
}
