//! Text for the screen. All that can have a name from a traced program in it passes through here.

use ratatui::text::{Line, Span};

use crate::model::name::printable;

/// Returns text that cannot control the terminal.
pub fn plain(text: &str) -> Span<'static> {
    Span::raw(printable(text.as_bytes()).into_owned())
}

/// Returns the words that fit in a line, and an ellipsis if there are more. A part of a name could pass
/// for another name.
pub fn cut(text: &str, width: u16) -> Span<'static> {
    let whole = plain(text);
    if whole.width() <= width.into() {
        return whole;
    }
    let first = wrapped("", text, width.saturating_sub(2)).next().unwrap_or_default();
    Span::raw(format!("{first} …"))
}

/// Returns the lines of `lead` and then `text`. All but the first begin under `text`.
pub fn wrapped(lead: &str, text: &str, width: u16) -> impl Iterator<Item = Line<'static>> + use<> {
    let lead = plain(lead);
    let indent = " ".repeat(lead.width().min(usize::from(width / 2)));
    let options = textwrap::Options::new(width.into())
        .initial_indent(&lead.content)
        .subsequent_indent(&indent);
    let text = plain(text).content;
    let lines = textwrap::wrap(
        &text,
        options
            .wrap_algorithm(textwrap::WrapAlgorithm::FirstFit)
            .word_splitter(textwrap::WordSplitter::NoHyphenation),
    );
    Vec::from_iter(lines.into_iter().map(|line| Line::raw(line.into_owned()))).into_iter()
}

/// Formats a time as a percentage of another. It has a decimal only where it is small.
pub fn percent(ns: u64, of_ns: u64) -> String {
    match 100.0 * ns as f64 / of_ns.max(1) as f64 {
        0.0 => "0".into(),
        share @ ..9.95 => format!("{share:.1}"),
        share => format!("{share:.0}"),
    }
}
