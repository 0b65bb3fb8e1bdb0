//! `tracer top`: a screen of processes or groups, each with where its time goes and why.
//!
//! ```text
//! live ──periods──┐
//! history ────────┴─> window ──rows, findings──> screen
//!                        ^          state <──keys──┘
//! ```
//!
//! One thread owns the state and the terminal. All that happens elsewhere reaches it as a [`Message`].

mod figures;
mod findings;
mod keys;
mod live;
mod rows;
mod saving;
mod screen;
mod state;
mod targets;
pub mod terminal;
mod timeline;
mod window;

use std::ops::Range;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver};
use std::time::Duration;

use anyhow::Result;
use libc::{SIGCONT, SIGTSTP, c_int};
use ratatui::crossterm::event::Event;

use self::figures::Measured;
use self::keys::Action;
use self::state::State;
pub use self::targets::Targets;
use self::terminal::Terminal;
use self::timeline::Timeline;
use self::window::Window;
use crate::history;

pub struct Settings {
    pub targets: Targets,
    /// How often the screen is refreshed, and the length of time that its figures cover.
    pub interval: Duration,
    pub window: Duration,
    pub routes: Vec<String>,
    pub no_payload: bool,
    pub history: history::Folder,
    /// With this, nothing is traced, and the screen begins at these Unix times of the history.
    pub past: Option<Range<u64>>,
}

enum Message {
    Terminal(Event),
    Signal(c_int),
    Period(Arc<Measured>),
    /// What the history has of the times that were asked for.
    Past(Range<u64>, Box<Result<Window>>),
    Failure(anyhow::Error),
}

/// Runs until the user or a signal ends it. Returns that signal, if there was one.
pub fn run(settings: Settings) -> Result<Option<c_int>> {
    let (sender, messages) = mpsc::channel();
    // What goes wrong up to here is said on the ordinary screen.
    let (timeline, _tracing) = match settings.past.clone() {
        Some(times) => (Timeline::of_past(&settings, sender.clone(), times)?, None),
        None => (
            Timeline::of_present(&settings, sender.clone()),
            Some(live::start(&settings, sender.clone())?),
        ),
    };
    let mut terminal = Terminal::open(sender)?;
    respond(&mut State::new(timeline), &mut terminal, &messages)
}

fn respond(
    state: &mut State,
    terminal: &mut Terminal,
    messages: &Receiver<Message>,
) -> Result<Option<c_int>> {
    loop {
        terminal.draw(|frame| screen::draw(frame, state))?;
        // A key that is held down comes faster than the screen is drawn.
        for message in std::iter::once(messages.recv()?).chain(messages.try_iter()) {
            match message {
                Message::Terminal(Event::Key(key)) => match keys::press(state, key) {
                    Action::None => {}
                    Action::Redraw => terminal.enter()?,
                    Action::Suspend => terminal.suspend()?,
                    Action::Quit => return Ok(None),
                },
                // A window that has shrunk and grown back has its old size, and has lost its text.
                Message::Terminal(Event::Resize(..)) => terminal.enter()?,
                Message::Terminal(_) => {}
                Message::Signal(SIGTSTP) => terminal.suspend()?,
                Message::Signal(SIGCONT) => terminal.enter()?,
                Message::Signal(signal) => return Ok(Some(signal)),
                Message::Period(period) => state.change_time(|timeline| timeline.add(period)),
                Message::Past(times, window) => {
                    state.change_time(|timeline| timeline.receive(times, *window))
                }
                Message::Failure(error) => return Err(error),
            }
        }
    }
}
