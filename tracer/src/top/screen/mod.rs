//! Drawing the state: a line of status, the list or a row's details, and a line of keys.

mod detail;
mod help;
mod list;
mod text;

use ratatui::Frame;
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::style::Stylize;
use ratatui::text::{Line, Span};
use ratatui::widgets::Paragraph;

use self::text::{plain, wrapped};
use super::state::{Prompt, State, View};
use crate::model::units::{brief, local};

const LIST_KEYS: &str =
    "Enter open  g groups  s sort  / filter  Space pause  ←→ time  ? help  q quit";
const DETAIL_KEYS: &str =
    "Tab next  ↑↓ scroll  Space pause  ←→ time  w save  Esc back  ? help  q quit";

/// Draws the whole screen.
pub fn draw(frame: &mut Frame, state: &mut State) {
    let footer = footer(state, frame.area().width);
    let heights =
        [Constraint::Length(1), Constraint::Fill(1), Constraint::Length(footer.len() as u16)];
    let [top, body, bottom] = Layout::vertical(heights).areas(frame.area());
    frame.render_widget(status(state), top);
    match &state.view {
        _ if state.shows_help => draw_text(frame, body, help::lines(state, body.width), state),
        View::List => list::draw(frame, body, state),
        View::Detail { .. } => detail::draw(frame, body, state),
    }
    if state.prompt.is_some() {
        frame.set_cursor_position((footer[0].width().min(bottom.width.into()) as u16, bottom.y));
    }
    frame.render_widget(Paragraph::new(footer), bottom);
}

fn status(state: &State) -> Line<'static> {
    let timeline = &state.timeline;
    let window = &timeline.window;
    let mode = match () {
        _ if timeline.awaited.is_some() => " READING ".yellow(),
        _ if timeline.is_live => " LIVE ".green(),
        _ if window.is_history => " HISTORY ".cyan(),
        _ => " PAUSED ".yellow(),
    };
    let mut spans = vec![mode.reversed().bold()];
    spans.extend(
        window
            .times()
            .map(|times| Span::raw(format!(" {} to {}", brief(window.ns()), local(times.end)))),
    );
    if !window.quality().is_complete() {
        spans.extend([" ".into(), "INCOMPLETE (? says why)".red().bold()]);
    }
    let noun = if state.listing.by_group { "groups" } else { "processes" };
    let filter = &state.listing.filter;
    let filter = if filter.is_empty() { String::new() } else { format!(" with \"{filter}\"") };
    spans.push(plain(&format!("  {noun}{filter}: {}", state.rows.len())));
    Line::from(spans)
}

fn footer(state: &State, width: u16) -> Vec<Line<'static>> {
    match (&state.prompt, &state.remark) {
        (Some((Prompt::Filter, text)), _) => vec![plain(&format!("Filter: {text}")).into()],
        (Some((Prompt::Time, text)), _) => {
            vec![plain(&format!("Go to (-10m, 14:05): {text}")).into()]
        }
        (None, Some(remark)) => wrapped("", remark, width).map(Stylize::reversed).collect(),
        _ if state.shows_help => vec!["↑↓ scroll  any other key goes back".dim().into()],
        _ if matches!(state.view, View::List) => vec![LIST_KEYS.dim().into()],
        _ => vec![DETAIL_KEYS.dim().into()],
    }
}

/// Draws the part of a text that has been scrolled to, and says so if there is more below.
fn draw_text(frame: &mut Frame, area: Rect, mut lines: Vec<Line>, state: &mut State) {
    let height = usize::from(area.height);
    state.page_length = height.saturating_sub(1).max(1);
    state.first_line = state.first_line.min(lines.len().saturating_sub(height));
    lines.drain(..state.first_line);
    if lines.len() > height && height > 1 {
        let more = format!("↓ {} more lines", lines.len() + 1 - height);
        lines.truncate(height - 1);
        lines.push(more.dim().into());
    }
    frame.render_widget(Paragraph::new(lines), area);
}
