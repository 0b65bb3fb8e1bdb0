//! What each key does.

use ratatui::crossterm::event::{KeyCode, KeyEvent, KeyModifiers};

use super::saving;
use super::state::{Prompt, State, Tab, View};
use crate::history::times;

/// A longer filter or time is a mistake, such as a paste.
const MAX_TYPED_BYTES: usize = 200;

pub const HELP: [(&str, &str); 15] = [
    ("↑ ↓  j k", "move; also PgUp, PgDn, Home and End"),
    ("Enter", "open the row: its answer, stacks, requests, waits and threads"),
    ("Tab  1-5", "go to another of those"),
    ("Esc", "go back, or clear the filter"),
    ("g", "list groups in place of processes, or processes again"),
    ("s  S", "sort by the next column, or by the one before"),
    ("r", "reverse the order"),
    ("/", "filter by name, pid or group"),
    ("Space", "pause, or go on"),
    ("← →", "step back or forward in time; beyond a minute, in the daemon's history"),
    ("t", "go to a time, such as -10m or 14:05"),
    ("n", "go to the present"),
    ("w", "write what is shown to a recording, for tracer report"),
    ("?", "this help"),
    ("q", "quit"),
];

/// What a key leaves for the terminal to do.
pub enum Action {
    None,
    Redraw,
    Suspend,
    Quit,
}

/// Changes the state as a key asks.
pub fn press(state: &mut State, KeyEvent { code, modifiers, .. }: KeyEvent) -> Action {
    state.remark = None;
    match (code, modifiers.contains(KeyModifiers::CONTROL)) {
        (KeyCode::Char('c' | '\\' | '4'), true) => return Action::Quit,
        (KeyCode::Char('z'), true) => return Action::Suspend,
        (KeyCode::Char('l'), true) => return Action::Redraw,
        (KeyCode::Char('h'), true) => edit(state, KeyCode::Backspace),
        (_, true) => {}
        _ if state.prompt.is_some() => edit(state, code),
        (KeyCode::Char('q'), _) => return Action::Quit,
        _ => command(state, code),
    }
    Action::None
}

fn command(state: &mut State, code: KeyCode) {
    let page = state.page_length.cast_signed();
    let tab = if let View::Detail { tab, .. } = state.view { Some(tab as usize) } else { None };
    match code {
        KeyCode::Up | KeyCode::Char('k') => state.move_by(-1),
        KeyCode::Down | KeyCode::Char('j') => state.move_by(1),
        KeyCode::PageUp => state.move_by(-page),
        KeyCode::PageDown => state.move_by(page),
        KeyCode::Home => state.move_by(isize::MIN),
        KeyCode::End => state.move_by(isize::MAX),
        _ if state.shows_help => {
            state.shows_help = false;
            state.first_line = 0;
        }
        KeyCode::Char('?' | 'h') | KeyCode::F(1) => {
            state.shows_help = true;
            state.first_line = 0;
        }
        KeyCode::Enter | KeyCode::Tab => {
            state.show_tab(Tab::ALL[tab.map_or(0, |tab| tab + 1) % Tab::ALL.len()])
        }
        KeyCode::BackTab => {
            state.show_tab(Tab::ALL[(tab.unwrap_or(0) + Tab::ALL.len() - 1) % Tab::ALL.len()])
        }
        KeyCode::Char(digit @ '1'..='5') => state.show_tab(Tab::ALL[digit as usize - '1' as usize]),
        KeyCode::Char(' ' | 'p') => state.change_time(|timeline| timeline.toggle_pause()),
        KeyCode::Left | KeyCode::Right => {
            state.change_time(|timeline| timeline.step(code == KeyCode::Right))
        }
        KeyCode::Char('n') => state.change_time(|timeline| timeline.go_to_present()),
        KeyCode::Char('t') => state.prompt = Some((Prompt::Time, String::new())),
        KeyCode::Char('w') => {
            state.remark =
                Some(saving::save(state).unwrap_or_else(|error| format!("Not saved: {error:#}.")))
        }
        KeyCode::Esc | KeyCode::Backspace if tab.is_some() => state.view = View::List,
        _ if tab.is_none() => change_list(state, code),
        _ => {}
    }
}

fn change_list(state: &mut State, code: KeyCode) {
    if matches!(code, KeyCode::Char('g' | 's' | 'S' | 'r' | '/')) {
        state.forget_choice();
    }
    match code {
        KeyCode::Char('g') => state.change_listing(|listing| listing.by_group ^= true),
        KeyCode::Char(key @ ('s' | 'S')) => {
            state.change_listing(|listing| listing.order = listing.order.beside(key == 's'))
        }
        KeyCode::Char('r') => state.change_listing(|listing| listing.is_reversed ^= true),
        KeyCode::Char('/') => state.prompt = Some((Prompt::Filter, state.listing.filter.clone())),
        KeyCode::Esc => state.change_listing(|listing| listing.filter.clear()),
        _ => {}
    }
}

/// The filter applies as it is typed, and a time when it is entered.
fn edit(state: &mut State, code: KeyCode) {
    let Some((prompt, mut text)) = state.prompt.take() else { return };
    match code {
        KeyCode::Char(character) if text.len() < MAX_TYPED_BYTES => text.push(character),
        KeyCode::Backspace => drop(text.pop()),
        KeyCode::Esc => text.clear(),
        _ => {}
    }
    match prompt {
        Prompt::Filter => state.change_listing(|listing| listing.filter.clone_from(&text)),
        Prompt::Time if code == KeyCode::Enter && !text.is_empty() => {
            match times::at(&text, "The time") {
                Ok(start) => state.change_time(|timeline| timeline.go_to(start)),
                Err(hint) => state.remark = Some(format!("{hint}.")),
            }
        }
        Prompt::Time => {}
    }
    if !matches!(code, KeyCode::Enter | KeyCode::Esc) {
        state.prompt = Some((prompt, text));
    }
}
