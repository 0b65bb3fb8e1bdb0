//! The list: a line of figures for each row, and below it the diagnosis if there is something to say.

use ratatui::Frame;
use ratatui::layout::{Alignment, Constraint, Layout, Rect};
use ratatui::style::{Style, Stylize};
use ratatui::text::Line;
use ratatui::widgets::Paragraph;

use super::text::{cut, percent, plain, wrapped};
use crate::model::units::{brief, per_second};
use crate::top::figures::Figures;
use crate::top::rows::{Order, Row};
use crate::top::state::State;

const BAR_WIDTH: u16 = 6;
const NAME_WIDTH: u16 = 15;
/// The chosen row's sentences take so many lines, where the list would have three times as many. They
/// also take what a short list leaves.
const PREVIEW_LINES: u16 = 5;

struct Column {
    title: &'static str,
    order: Option<Order>,
    /// A name takes what room is left, beyond this.
    width: u16,
    is_name: bool,
    /// The screen must be so wide for it.
    from_width: u16,
    /// Takes the time that the figures are of.
    cell: fn(&Row, u64) -> Line<'static>,
}

const fn number(
    title: &'static str,
    order: Order,
    width: u16,
    from_width: u16,
    cell: fn(&Row, u64) -> Line<'static>,
) -> Column {
    Column { title, order: Some(order), width, is_name: false, from_width, cell }
}

const PID: Column =
    number("PID", Order::Pid, 7, 0, |row, _| row.process.task.id.unwrap_or(0).to_string().into());
const NAME: Column = Column {
    is_name: true,
    ..number("NAME", Order::Name, NAME_WIDTH, 0, |row, _| plain(&row.name()).into())
};
const GROUP: Column = Column {
    title: "GROUP",
    order: None,
    from_width: 110,
    cell: |row, _| plain(&row.process.group).into(),
    ..NAME
};
const FIGURES: [Column; 9] = [
    Column {
        order: None,
        ..number("THR", Order::Busy, 4, 90, |row, _| row.process.figures.threads.to_string().into())
    },
    number("BUSY", Order::Busy, BAR_WIDTH, 70, |row, ns| bar(&row.process.figures, ns)),
    number("CPU%", Order::Cpu, 5, 0, |row, ns| percent(row.process.figures.on_cpu_ns, ns).into()),
    number("WAIT%", Order::Runnable, 6, 0, |row, ns| {
        percent(row.process.figures.runnable_ns, ns).into()
    }),
    number("HELD%", Order::HeldUp, 6, 0, |row, ns| {
        percent(row.process.figures.held_up_ns, ns).into()
    }),
    number("REQ/S", Order::Requests, 7, 50, |row, ns| {
        of_requests(row, |figures| per_second(figures.requests.count() as f64 * 1e9 / ns as f64))
    }),
    number("ERR", Order::Errors, 5, 80, |row, _| {
        of_requests(row, |figures| figures.errors.to_string())
            .style(if row.process.figures.errors > 0 { Style::new().red() } else { Style::new() })
    }),
    number("P50", Order::Median, 7, 60, |row, _| {
        of_requests(row, |figures| brief(figures.percentile(50)))
    }),
    number("P99", Order::Tail, 7, 80, |row, _| {
        of_requests(row, |figures| brief(figures.percentile(99)))
    }),
];

fn of_requests(row: &Row, text: impl Fn(&Figures) -> String) -> Line<'static> {
    let figures = &row.process.figures;
    if figures.requests.count() > 0 { text(figures).into() } else { "-".into() }
}

/// It is full at all the time of one thread. Beyond that, it shows the shares.
fn bar(figures: &Figures, ns: u64) -> Line<'static> {
    let cells = |part_ns: u64| {
        (f64::from(BAR_WIDTH) * part_ns as f64 / ns.max(figures.busy_ns()).max(1) as f64).round()
            as usize
    };
    let running = cells(figures.on_cpu_ns);
    let runnable = cells(figures.on_cpu_ns + figures.runnable_ns);
    let busy = cells(figures.busy_ns());
    let parts = [
        "█".repeat(running).green(),
        "▒".repeat(runnable - running).yellow(),
        "░".repeat(busy - runnable).magenta(),
    ];
    Line::from_iter(parts).left_aligned()
}

/// Draws the headings, the rows that fit around the cursor, and the sentences on the chosen one.
pub fn draw(frame: &mut Frame, area: Rect, state: &mut State) {
    let least = if area.height >= 4 * PREVIEW_LINES { PREVIEW_LINES } else { 0 };
    let list_lines = 2 + 2 * state.rows.len().max(1).min(area.height.into()) as u16;
    let preview_lines = least.max(area.height.saturating_sub(list_lines));
    let heights = [Constraint::Length(1), Constraint::Fill(1), Constraint::Length(preview_lines)];
    let [headings, body, preview] = Layout::vertical(heights).areas(area);
    let names = if state.listing.by_group { vec![&NAME] } else { vec![&PID, &NAME, &GROUP] };
    let columns = Vec::from_iter(
        names.into_iter().chain(&FIGURES).filter(|column| area.width >= column.from_width),
    );
    let width = |column: &&Column| {
        if column.is_name {
            Constraint::Min(column.width)
        } else {
            Constraint::Length(column.width)
        }
    };
    let places = Layout::horizontal(columns.iter().map(width)).spacing(1).split(headings);
    let draw_cells = |frame: &mut Frame, y: u16, cell: &dyn Fn(&Column) -> Line<'static>| {
        for (column, place) in columns.iter().zip(places.iter()) {
            let mut line = cell(column);
            line.alignment.get_or_insert(if column.is_name {
                Alignment::Left
            } else {
                Alignment::Right
            });
            frame.render_widget(line, Rect { y, ..*place });
        }
    };
    draw_cells(frame, headings.y, &|column| heading(column, state));
    if state.rows.is_empty() {
        return frame.render_widget(
            Paragraph::new(Vec::from_iter(wrapped("", why_empty(state), area.width))),
            body,
        );
    }

    let ns = state.timeline.window.ns().max(1);
    let mut lines = body.rows();
    for (index, diagnosis) in rows_in_view(state, body.height.into()) {
        let Some(line) = lines.next() else { break };
        draw_cells(frame, line.y, &|column| (column.cell)(&state.rows[index], ns));
        if index == state.cursor {
            frame.buffer_mut().set_style(line, Style::reset().reversed());
        }
        if let Some((text, line)) = diagnosis.and_then(|text| Some((text, lines.next()?))) {
            frame.render_widget(cut(&format!("  └ {text}"), line.width).cyan(), line);
        }
    }
    draw_preview(frame, preview, state);
}

fn heading(column: &Column, state: &State) -> Line<'static> {
    let listing = &state.listing;
    let is_ascending = matches!(listing.order, Order::Pid | Order::Name) != listing.is_reversed;
    let is_count = matches!(column.order, Some(Order::Requests | Order::Errors));
    let is_short = is_count && !state.timeline.window.quality().is_complete();
    let title = format!("{}{}", column.title, if is_short { "≥" } else { "" });
    let line = match column.order == Some(listing.order) {
        true => Line::from(format!("{}{title}", if is_ascending { "▴" } else { "▾" }))
            .bold()
            .underlined(),
        false => Line::from(title).bold(),
    };
    if column.order == Some(Order::Busy) { line.left_aligned() } else { line }
}

fn why_empty(state: &State) -> &'static str {
    let periods = &state.timeline.window.periods;
    match () {
        _ if periods.is_empty() => "Waiting for the first slice...",
        _ if periods.iter().all(|period| period.processes.is_empty()) => {
            "No process matches at this time."
        }
        _ => "No row passes the filter. Esc clears it.",
    }
}

/// Scrolls so that the cursor is in view. Returns the index and the diagnosis of each row that may be.
fn rows_in_view(state: &mut State, height: usize) -> Vec<(usize, Option<String>)> {
    let first =
        state.first_row.clamp((state.cursor + 1).saturating_sub(height.max(1)), state.cursor);
    let in_view = |state: &mut State, first: usize| {
        let keys =
            Vec::from_iter(state.rows.iter().skip(first).take(height).map(|row| row.key.clone()));
        Vec::from_iter((first..).zip(state.findings(&keys).iter().map(|findings| findings.line())))
    };
    let lines_of = |(_, diagnosis): &(usize, Option<String>)| 1 + usize::from(diagnosis.is_some());
    let rows = in_view(state, first);
    let to_cursor = &rows[..rows.len().min(state.cursor + 1 - first)];
    let is_too_long =
        |skipped: &usize| to_cursor[*skipped..].iter().map(lines_of).sum::<usize>() > height;
    state.first_row =
        first + (0..to_cursor.len().saturating_sub(1)).take_while(is_too_long).count();
    state.page_length = (height / 2).max(1);
    in_view(state, state.first_row)
}

fn draw_preview(frame: &mut Frame, area: Rect, state: &mut State) {
    let row = state.rows[state.cursor].clone();
    let findings = state.findings(std::slice::from_ref(&row.key)).remove(0);
    let rule = plain(&format!("── {} {}", row.title(), "─".repeat(area.width.into()))).dim();
    let sentences = wrapped("", &findings.summary.diagnosis.sentences.join(" "), area.width);
    let mut lines = Vec::from_iter([rule.into()].into_iter().chain(sentences));
    if lines.len() > area.height.into() {
        lines.truncate(usize::from(area.height).saturating_sub(1));
        lines.push("… Enter shows the rest.".dim().into());
    }
    frame.render_widget(Paragraph::new(lines), area);
}
