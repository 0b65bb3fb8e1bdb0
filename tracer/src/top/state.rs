//! What the user has chosen, and the rows that come of it.

use std::rc::Rc;

use foldhash::{HashMap, HashSet};

use super::findings::Findings;
use super::rows::{Key, Listing, Row};
use super::timeline::{Remark, Timeline};

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Tab {
    #[default]
    Answer,
    Stacks,
    Requests,
    Waits,
    Threads,
}

impl Tab {
    pub const ALL: [Self; 5] =
        [Self::Answer, Self::Stacks, Self::Requests, Self::Waits, Self::Threads];
}

#[derive(Default)]
pub enum View {
    #[default]
    List,
    /// The row may be gone from a later window, so its title is kept.
    Detail { key: Key, title: String, tab: Tab },
}

/// What the line that is being typed is for.
#[derive(Clone, Copy, PartialEq)]
pub enum Prompt {
    Filter,
    Time,
}

pub struct State {
    pub timeline: Timeline,
    pub listing: Listing,
    pub rows: Vec<Row>,
    /// Until the user has moved it, the cursor stays on the first row, whichever that is.
    chosen: Option<Key>,
    pub cursor: usize,
    /// The first row of the list that is in view, and the first line of a text.
    pub first_row: usize,
    pub first_line: usize,
    /// How many rows or lines were in view at the last drawing.
    pub page_length: usize,
    pub view: View,
    pub shows_help: bool,
    pub prompt: Option<(Prompt, String)>,
    /// It stays until the next key.
    pub remark: Remark,
    findings: HashMap<Key, Rc<Findings>>,
}

impl State {
    /// Begins with the list of processes, the busiest first.
    pub fn new(timeline: Timeline) -> Self {
        let listing = Listing::default();
        Self {
            rows: listing.rows(&timeline.window),
            timeline,
            listing,
            chosen: None,
            cursor: 0,
            first_row: 0,
            first_line: 0,
            page_length: 1,
            view: View::List,
            shows_help: false,
            prompt: None,
            remark: None,
            findings: HashMap::default(),
        }
    }

    /// Changes the timeline, and makes the rows anew if its window has moved.
    pub fn change_time(&mut self, change: impl FnOnce(&mut Timeline) -> Remark) {
        let before = self.timeline.window.times();
        self.remark = change(&mut self.timeline).or(self.remark.take());
        if self.timeline.window.times() != before {
            self.findings.clear();
            self.change_listing(|_| {});
        }
    }

    /// Changes the listing, and makes the rows anew. The cursor stays with its row.
    pub fn change_listing(&mut self, change: impl FnOnce(&mut Listing)) {
        change(&mut self.listing);
        self.rows = self.listing.rows(&self.timeline.window);
        let place = self.rows.iter().position(|row| Some(&row.key) == self.chosen.as_ref());
        self.cursor = place.unwrap_or(self.cursor).min(self.rows.len().saturating_sub(1));
    }

    /// Puts the cursor on the first row, whichever that comes to be.
    pub fn forget_choice(&mut self) {
        self.chosen = None;
        self.cursor = 0;
    }

    /// Moves the cursor of the list, or scrolls the text that is shown in its place.
    pub fn move_by(&mut self, lines: isize) {
        if self.shows_help || matches!(self.view, View::Detail { .. }) {
            self.first_line = self.first_line.saturating_add_signed(lines);
            return;
        }
        self.cursor =
            self.cursor.saturating_add_signed(lines).min(self.rows.len().saturating_sub(1));
        self.chosen = self.rows.get(self.cursor).map(|row| row.key.clone());
    }

    /// Shows one tab of the row that has been entered, or else of the row at the cursor.
    pub fn show_tab(&mut self, wanted: Tab) {
        self.first_line = 0;
        if let View::Detail { tab, .. } = &mut self.view {
            *tab = wanted;
        } else if let Some(row) = self.rows.get(self.cursor) {
            self.chosen = Some(row.key.clone());
            self.view = View::Detail { key: row.key.clone(), title: row.title(), tab: wanted };
        }
    }

    /// Returns the findings of some rows. Those that have none yet get them in one pass over the window.
    pub fn findings(&mut self, keys: &[Key]) -> Vec<Rc<Findings>> {
        let missing =
            HashSet::from_iter(keys.iter().filter(|key| !self.findings.contains_key(key)));
        if let Some(first) = missing.iter().next() {
            let by_group = matches!(first, Key::Group(_));
            let window = self
                .timeline
                .window
                .narrow(|process| missing.contains(&Key::of(process, by_group)));
            self.findings.extend(missing.into_iter().map(|key| {
                (key.clone(), Findings::new(&window, key, &self.timeline.window).into())
            }));
        }
        keys.iter().map(|key| self.findings[key].clone()).collect()
    }
}
