//! The daemon's messages: a line each on standard error, with a priority if that is the journal.

use std::fmt::Display;
use std::sync::LazyLock;

use crate::model::name::printable;
use crate::system::console;

/// Whether standard error is the journal. A child of a service inherits `JOURNAL_STREAM`, so the
/// device and inode in it are compared with those of the stream.
static IS_JOURNAL: LazyLock<bool> = LazyLock::new(|| {
    let stream =
        rustix::fs::fstat(std::io::stderr()).map(|stat| format!("{}:{}", stat.st_dev, stat.st_ino));
    stream.is_ok_and(|stream| std::env::var("JOURNAL_STREAM") == Ok(stream))
});

fn log(priority: u8, label: &str, message: impl Display) {
    let message = message.to_string();
    for line in message.lines().map(|line| printable(line.as_bytes())) {
        match *IS_JOURNAL {
            true => console::write(&format!("<{priority}>{line}\n")),
            false => console::say(format_args!("{label}{line}")),
        }
    }
}

/// Logs a message as an error, which is priority 3 in the journal.
pub fn error(message: impl Display) {
    log(3, "error: ", message);
}

/// Logs a message as a warning, which is priority 4 in the journal.
pub fn warning(message: impl Display) {
    log(4, "warning: ", message);
}

/// Logs a message with no label, which is priority 6 in the journal.
pub fn info(message: impl Display) {
    log(6, "", message);
}
