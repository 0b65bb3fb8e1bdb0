//! `--prompt`: asking for the rate, the duration and the pid.

use std::io::{self, BufRead};

use anyhow::{Result, bail};

use crate::system::console;

/// Asks until `parse` accepts the answer. An empty answer is the default, if there is one.
pub fn ask<T>(
    question: &str,
    default: Option<&str>,
    parse: impl Fn(&str) -> Result<T, String>,
) -> Result<T> {
    loop {
        let offer = default.map(|default| format!(" [{default}]")).unwrap_or_default();
        console::write(&format!("{question}{offer}: "));
        let mut line = Vec::new();
        if io::stdin().lock().read_until(b'\n', &mut line)? == 0 {
            console::write("\n");
            bail!("the input ended before the questions did; answer them, or leave out --prompt");
        }
        let line = String::from_utf8_lossy(&line);
        let answer = line.trim_start_matches('\u{feff}').trim();
        match parse(default.filter(|_| answer.is_empty()).unwrap_or(answer)) {
            Ok(value) => return Ok(value),
            Err(problem) => console::say(problem),
        }
    }
}

/// Asks a question until the answer is yes or no. An empty answer is yes.
pub fn confirm(question: &str) -> Result<bool> {
    ask(&format!("{question} (y/n)"), Some("y"), |answer| match &*answer.to_lowercase() {
        "y" | "yes" => Ok(true),
        "n" | "no" => Ok(false),
        _ => Err("expected y or n".into()),
    })
}
