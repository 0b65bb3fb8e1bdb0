//! `tracer dtrace`: D scripts, compiled to eBPF.

mod command_line;
mod expressions;
mod identity;
mod idioms;
mod language;
mod layouts;
mod network;
mod older_calls;
mod processes;
mod providers;
mod stacks;
mod system;

use std::process::Command;

use crate::harness::*;

fn dtrace(words: &str) -> Command {
    tracer(&format!("dtrace {words}"))
}

/// What a quiet script prints, without the line end that dtrace adds.
#[track_caller]
fn printed(words: &str, script: &str) -> String {
    let finished = finish(dtrace(words).args(["-qn", script])).success();
    assert_eq!(finished.stderr, "");
    finished.stdout.strip_suffix('\n').unwrap().into()
}

/// The same for a script that follows a command; and with one space between its words.
#[track_caller]
fn printed_of(command: &str, script: &str) -> String {
    let finished = finish(dtrace("-qn").args([script, "-c", command])).success();
    assert_eq!(finished.stderr, "");
    finished.stdout.split_whitespace().collect::<Vec<_>>().join(" ")
}

/// The same for a command that is written in Python, and run in `folder`. `prefix` is a command that
/// runs dtrace.
#[track_caller]
fn printed_of_python(folder: &Folder, prefix: &str, program: &str, script: &str) -> String {
    std::fs::write(folder.join("program.py"), program).unwrap();
    let line =
        format!(r#"exec {prefix} $TRACER dtrace -qn "$SCRIPT" -c '{PYTHON} -IS program.py'"#);
    let finished =
        finish(shell("", &line).env("SCRIPT", script).current_dir(folder.path())).success();
    assert_eq!(finished.stderr, "");
    finished.stdout.split_whitespace().collect::<Vec<_>>().join(" ")
}

/// Returns once its probes are live.
fn following(dtrace: &mut Command) -> Process {
    let mut process = Process::start(dtrace.args(["-n", r#"BEGIN { printf("live\n"); }"#]));
    process.prints("live");
    process
}
