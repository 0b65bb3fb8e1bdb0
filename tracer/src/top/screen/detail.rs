//! The tabs of a row that has been entered.

use ratatui::Frame;
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::style::Stylize;
use ratatui::text::{Line, Span};

use super::text::{percent, plain, wrapped};
use super::{draw_text, help};
use crate::collectors::requests::report::rows;
use crate::collectors::requests::tables::Role;
use crate::model::units::brief;
use crate::top::findings::Findings;
use crate::top::state::{State, Tab, View};

const TITLES: [&str; Tab::ALL.len()] = ["Answer", "Stacks", "Requests", "Waits", "Threads"];
/// A recording has all.
const MAX_ENTRIES: usize = 200;
const REQUEST_ROWS: usize = 10;
const PATHS: usize = 5;
/// The time and the share at the start of each line of a path take so many characters.
const PATH_FIGURES: usize = 18;

type Lines = Vec<Line<'static>>;

/// Draws the row's title, the tabs, and the chosen one.
pub fn draw(frame: &mut Frame, area: Rect, state: &mut State) {
    let View::Detail { key, title, tab } = &state.view else { return };
    let key = key.clone();
    let tab = *tab;
    let [top, body] = Layout::vertical([Constraint::Length(2), Constraint::Fill(1)]).areas(area);
    let label = |(index, title): (usize, &str)| {
        let span = Span::raw(format!(" {} {title} ", index + 1));
        if index == tab as usize { span.reversed() } else { span }
    };
    let tabs = TITLES.into_iter().enumerate().map(label);
    frame.render_widget(Line::from_iter(tabs.chain([plain(&format!(" {title}")).bold()])), top);

    let findings = state.findings(&[key]).remove(0);
    let ns = state.timeline.window.ns();
    let lines = match tab {
        _ if findings.summary.threads.is_empty() => vec!["It had no thread at this time.".into()],
        Tab::Answer => [answer(&findings, area.width), help::losses(state, area.width)].concat(),
        Tab::Stacks => stacks(&findings, ns, area.width),
        Tab::Requests => requests(&findings, area.width),
        Tab::Waits => waits(&findings, ns, area.width),
        Tab::Threads => threads(&findings, ns),
    };
    draw_text(frame, body, lines, state);
}

fn answer(findings: &Findings, width: u16) -> Lines {
    let sentences = findings.summary.diagnosis.sentences.iter();
    sentences.flat_map(|sentence| wrapped("", sentence, width).chain([Line::default()])).collect()
}

/// Returns the lines of the first entries, and one that counts the rest.
fn listed<T>(heading: &str, entries: &[T], lines: impl Fn(&T) -> Lines) -> Lines {
    let rest = entries.len().saturating_sub(MAX_ENTRIES);
    let rest = (rest > 0).then(|| format!("and {rest} more; w saves them all").dim().into());
    let shown = entries.iter().take(MAX_ENTRIES).flat_map(lines);
    [heading.to_owned().bold().into()].into_iter().chain(shown).chain(rest).collect()
}

fn stacks(findings: &Findings, ns: u64, width: u16) -> Lines {
    listed(
        "    TIME     %  WHAT, AND THE CODE WITH THE INNERMOST FIRST",
        findings.stacks(),
        |(stack, own_ns)| {
            let figures = format!("{:>8} {:>5}  ", brief(*own_ns), percent(*own_ns, ns));
            let title =
                wrapped(&figures, &format!("{}{}", stack.doing, idle_mark(stack.is_idle)), width);
            let frames = stack
                .frames
                .iter()
                .flat_map(|frame| wrapped(&" ".repeat(figures.len() + 2), frame, width));
            let lines = title.chain(frames.map(Stylize::cyan));
            lines.map(|line| if stack.is_idle { line.dim() } else { line }).collect()
        },
    )
}

fn idle_mark(is_idle: bool) -> &'static str {
    if is_idle { " [idle]" } else { "" }
}

fn requests(findings: &Findings, width: u16) -> Lines {
    let report = findings.requests();
    let mut lines = Vec::new();
    for (role, title) in [(Role::Server, "REQUEST SERVED"), (Role::Client, "CALL MADE")] {
        let merged =
            rows::merge_by(report.rows().iter().filter(|row| row.kind.role == role), |row| {
                &row.kind.name
            });
        lines.extend(
            merged.first().map(|_| {
                format!("  COUNT ERRORS      P50      P99      MAX  {title}").bold().into()
            }),
        );
        for rows::Merged { key: name, figures, .. } in merged.iter().take(REQUEST_ROWS) {
            let time =
                |ns| format!(" {:>8}", if figures.count() > 0 { brief(ns) } else { "-".into() });
            let times =
                [figures.percentile(50), figures.percentile(99), figures.max_ns].map(time).concat();
            let unfinished = if figures.unfinished > 0 {
                format!(" [and {} unfinished]", figures.unfinished)
            } else {
                String::new()
            };
            lines.extend(wrapped(
                &format!("{:7} {:6}{times}  ", figures.count(), figures.errors),
                &format!("{name}{unfinished}"),
                width,
            ));
        }
        lines.extend(merged.get(REQUEST_ROWS).map(|_| {
            format!("and {} more; w saves them all", merged.len() - REQUEST_ROWS).dim().into()
        }));
    }
    if lines.is_empty() {
        return vec!["It has served no request and made no call in this time.".into()];
    }
    let mut paths = Vec::new();
    let _ = report.write_paths(&mut paths, PATHS);
    for line in String::from_utf8_lossy(&paths).lines() {
        match line.split_at_checked(PATH_FIGURES).filter(|_| line.starts_with(' ')) {
            Some((_, rest)) => {
                let text = rest.trim_start_matches(['|', ' ']);
                lines.extend(wrapped(&line[..line.len() - text.len()], text, width))
            }
            None => lines.extend(wrapped("", line, width).map(Stylize::bold)),
        }
    }
    lines
}

fn waits(findings: &Findings, ns: u64, width: u16) -> Lines {
    listed("    TIME     %  THREADS   COUNT  WAIT", &findings.summary.waits, |wait| {
        let count = wait.occurrences.count.map_or("-".into(), |count| count.to_string());
        let figures = format!(
            "{:>8} {:>5} {:8} {count:>7}  ",
            brief(wait.ns),
            percent(wait.ns, ns),
            wait.threads
        );
        wrapped(&figures, &format!("{}{}", wait.what, idle_mark(wait.is_idle)), width).collect()
    })
}

fn threads(findings: &Findings, ns: u64) -> Lines {
    listed(
        "    TID NAME             CPU% WAIT% BLOCKED%  MOSTLY IN",
        &findings.summary.threads,
        |thread| {
            let times = thread.times;
            let [cpu, runnable, blocked] = [times.on_cpu_ns, times.runnable_ns, times.blocked_ns]
                .map(|part| percent(part, ns));
            let name = plain(&thread.comm.text());
            let padding = " ".repeat(15usize.saturating_sub(name.width()));
            let wait = thread.blocked.first().map_or(String::new(), |wait| wait.to_string());
            vec![
                plain(&format!(
                    "{:7} {name}{padding} {cpu:>5} {runnable:>5} {blocked:>8}  {wait}",
                    thread.tid
                ))
                .into(),
            ]
        },
    )
}
