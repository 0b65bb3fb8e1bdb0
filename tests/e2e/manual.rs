//! The commands that the README and the recipes show.

use std::collections::BTreeSet;
use std::fs;

use crate::harness::*;

const PAGES: [&str; 2] = [include_str!("../../README.md"), include_str!("../../docs/recipes.md")];

#[test]
fn host_only_the_commands_of_the_manual_work() {
    needs_root!();
    let (folder, target) = (Folder::new(), gated("getppid 1"));
    let run = |script: &str| {
        println!("{script}");
        let script = format!("PATH=$(dirname $TRACER):$PATH; {script}");
        finish(shell("", &script).env("HOME", folder.path()).current_dir(folder.path())).success()
    };
    fs::write(folder.join("app.py"), "import json").unwrap();
    fs::write(folder.join("Makefile"), "all:").unwrap();
    fs::write(folder.join("script.d"), "BEGIN { exit(0); }").unwrap();
    run("$WORKLOAD ctf lttng-traces/run 1.8 10");
    run("tracer run -c cpu -o before.tracer -- true; cp before.tracer after.tracer");

    let changes = [
        ("--comm ssh --comm 'python*'", format!("--comm {} -d 10s", unique_name('m'))),
        ("sudo ", String::new()),
        ("python3", PYTHON.into()),
        ("10s", "100ms".into()),
        ("60s", "300ms".into()),
        ("--from 12s --to 13s", "--from 0s --to 200ms".into()),
        ("812", target.pid().to_string()),
    ];
    let rows = PAGES.iter().flat_map(|page| page.lines()).filter(|line| line.starts_with('|'));
    let spans = rows.flat_map(|row| row.split('`').skip(1).step_by(2));
    let mut seen = BTreeSet::new();
    let has_arguments =
        |span: &&str| span.split_once("tracer ").is_some_and(|it| it.1.contains(' '));
    // The daemon traces the whole machine, and the history is its own: the guests run those.
    // `top` needs a terminal, and has tests of its own.
    let runs_elsewhere = |span: &&str| {
        ["tracer daemon", "tracer history", "tracer top"]
            .iter()
            .any(|command| span.contains(command))
    };
    for span in spans.filter(has_arguments).filter(|span| !runs_elsewhere(span)) {
        let line = changes.iter().fold(span.to_owned(), |line, (from, to)| line.replace(from, to));
        assert!(!line.contains("--all") && !line.contains('*'), "{line} would trace strangers");
        if seen.insert(line.clone()) {
            run(&line);
        }
    }
    assert!(seen.len() > 20);
}
