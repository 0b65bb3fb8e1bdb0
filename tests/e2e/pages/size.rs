//! A page stays small whatever was traced, and says what it has left out.

use std::fmt::Write;
use std::fs;

use crate::harness::*;

fn open_small(path: &str) -> Page {
    let bytes = fs::metadata(path).unwrap().len();
    assert!(bytes < 10_000_000, "{bytes}");
    Page::open(path)
}

fn page_of(input: &str) -> Page {
    let folder = Folder::new();
    let [file, page] = ["input", "page.html"].map(|name| folder.join(name));
    fs::write(&file, input).unwrap();
    finish(&mut tracer(&format!("report {file} -o {page}"))).success();
    open_small(&page)
}

#[test]
fn host_only_fifty_thousand_processes() {
    let mut csv = String::from("wall_nsec,op,nbytes,cpu_nsec,pid,execname\n");
    for pid in 1..=50_000u64 {
        let start = 1_798_185_600_000_000_000 + pid * 1_000_000;
        let end = start + 100_000 + pid;
        let cpu = end - start;
        writeln!(
            csv,
            "{start},START,,,{pid},job\n{end},SCHED,,{cpu},{pid},job\n{end},EXIT,,{cpu},{pid},job"
        )
        .unwrap();
    }
    let mut page = page_of(&csv);
    page.shows("#summary", &["job (50000)", "leaves out 45,000 more rows"]);
    page.shows("#timeline", &["leaves out 45,000 threads with the least CPU time"]);
    assert_eq!(page.complaints, [""; 0]);
}

#[test]
fn host_only_many_stacks_with_long_names() {
    let name = "x".repeat(200);
    let stacks =
        (1..=60_000).map(|number| format!("main;half{};{name}{number} {number}\n", number % 2));
    let mut page = page_of(&String::from_iter(stacks));
    page.shows(
        "#cpu",
        &["1,800,030,000 samples in all", "narrow frames are drawn as [smaller frames]"],
    );
    page.fill("#cpu input", "half0");
    page.shows("#cpu .status", &["Matched 900,030,000 samples"]);
}

#[test]
fn host_only_a_million_switches() {
    needs_root!(alone);
    let folder = Folder::new();
    let path = folder.join("page.html");
    let script =
        format!("echo | $TRACER run -c timeline -o {path} -- $WORKLOAD time-switch 1 1000000");
    finish(&mut shell("", &script)).success();
    let mut page = open_small(&path);
    page.shows("#timeline", &["are drawn as one"]);
    let whole = page.picture("#timeline canvas");
    page.click("#timeline button", "Zoom in");
    assert!(page.picture("#timeline canvas") != whole);
    assert_eq!(page.complaints, [""; 0]);
}
