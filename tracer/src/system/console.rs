//! Messages on standard error. A closed stream is no reason to panic, or to stop tracing.

use std::fmt::Display;
use std::io::{self, Write};

/// Writes `text` to standard error as it is, and ignores a failure.
pub fn write(text: &str) {
    let _ = io::stderr().write_all(text.as_bytes());
}

/// Writes `message` to standard error as a line that begins with `tracer: `.
pub fn say(message: impl Display) {
    write(&format!("tracer: {message}\n"));
}

/// Says that tracing has begun. Scripts wait for this line, so nothing that happens after it may be
/// missed.
pub fn announce() {
    write("Tracing... Hit Ctrl-C to end.\n");
}

/// Writes each note, and a warning for each kind of loss, to standard error.
pub fn account(notes: &[String], losses: &[String]) {
    notes.iter().for_each(|note| say(format_args!("note: {note}")));
    losses.iter().for_each(|loss| say(format_args!("warning: incomplete: {loss}")));
}

/// Returns the system's words for an error, without its number.
pub fn describe(error: &io::Error) -> String {
    let text = error.to_string();
    text.split(" (os error").next().unwrap_or(&text).to_owned()
}
