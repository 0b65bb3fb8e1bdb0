//! Stacks by the resident memory that they hold.

use crate::harness::*;

#[test]
fn what_is_kept_counts_for_its_function_and_what_is_freed_does_not() {
    needs_root!();
    let folder = Folder::new();
    let recording = folder.join("memory.tracer");
    let (report, _) = run(&format!("-c memory -o {recording}"), WORKLOAD, &["grow"]);
    let live = report.profile("memory");
    let held = |function: &str| live.through(&[&format!("workload::memory::{function}")]);
    assert_within(10.0, held("keep_pieces"), 40_000_000);
    // They are sampled as small pages on a machine that has no huge ones to give.
    assert_within(25.0, held("keep_huge_pages"), 16 << 20);
    let churned = held("churn_by_mmap") - held("keep_pieces") + held("churn_by_malloc");
    assert!(churned < 4_000_000, "{live}");

    let replayed = finish(&mut tracer(&format!("report {recording} -f json"))).success().stdout;
    assert_eq!(Report::parse(&replayed).profile("memory").0, live.0);
}

#[test]
fn host_only_a_python_function_holds_what_it_keeps() {
    needs_root!();
    let script = "import os, time
def keep(): return [b'x' * size for size in [4000] * 100]
kept = []
for _ in range(50): kept.append(keep()); time.sleep(0.01)
os._exit(0)";
    let profile = run("-c memory", PYTHON, &["-c", script]).0.profile("memory");
    assert_within(15.0, profile.through(&["keep (<string>:2)"]), 20_000_000);
}
