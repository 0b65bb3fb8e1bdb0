//! The daemon's messages: a line each on standard error, with a priority if that is the journal.

use std::fmt::Display;
use std::sync::LazyLock;

use crate::model::name::printable;
use crate::system::console;

/// A child of a service inherits the variable, so it names the stream.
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

pub fn error(message: impl Display) {
    log(3, "error: ", message);
}

pub fn warning(message: impl Display) {
    log(4, "warning: ", message);
}

pub fn info(message: impl Display) {
    log(6, "", message);
}
