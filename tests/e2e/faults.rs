//! Page faults, by stack and by group.

use std::fs;

use crate::harness::*;

const MANY: &str = "workload::faults::touch_many";
const FEW: &str = "workload::faults::touch_few";

/// Records the workload's faults, and returns the live report too.
fn record(pages: u64, recording: &str) -> Report {
    let mut target = gated(&format!("touch {pages}"));
    let tracing = attach(&format!("{} -c faults -o {recording} -o -", target.pid()));
    target.run_to_next_gate();
    tracing.interrupt().complete()
}

#[test]
fn each_page_counts_once_for_the_function_that_touched_it_in_every_output() {
    needs_root!();
    let folder = Folder::new();
    let [before, after] = ["before.tracer", "after.tracer"].map(|name| folder.join(name));
    let live = record(4000, &before).profile("faults");
    assert_eq!([MANY, FEW].map(|name| live.through(&["main", name])), [4000, 1000], "{live}");

    let report = |words: &str| finish(&mut tracer(&format!("report {words}"))).success().stdout;
    assert_eq!(Report::parse(&report(&format!("{before} -f json"))).profile("faults").0, live.0);
    assert!(report(&format!("{before} -f svg")).contains(&format!("{MANY} (4,000 faults")));
    let pprof = folder.join("faults.pb.gz");
    report(&format!("{before} -o {pprof}"));
    assert!(fs::read(pprof).unwrap().starts_with(b"\x1f\x8b"));

    record(6000, &after);
    let changes = report(&format!("{before} --diff {after}"));
    assert!(changes.lines().any(|row| row.contains(MANY) && row.contains("2000")), "{changes}");
}

/// Returns the kernel's own counts of a process's minor and major faults.
fn faults_in_proc(pid: u32) -> [f64; 2] {
    let stat = fs::read_to_string(format!("/proc/{pid}/stat")).unwrap();
    let fields: Vec<_> = stat.rsplit_once(") ").unwrap().1.split(' ').collect();
    [7, 9].map(|index| fields[index].parse().unwrap())
}

#[test]
fn host_only_the_daemon_counts_minor_and_major_faults_as_the_kernel_does() {
    needs_root!();
    let on_disk = tempfile::tempdir_in("/var/tmp").unwrap();
    let reader = format!("read-from-disk {}/file 50", on_disk.path().display());
    for (words, least) in [("touch 4000", [5000.0, 0.0]), (&reader, [0.0, 50.0])] {
        let mut target = gated(words);
        let config = group("app", &format!("pid = {}\ncollect = ['faults']", target.pid()));
        let daemon = Daemon::start(&config);
        let before = faults_in_proc(target.pid());
        target.run_to_next_gate();
        let metrics = daemon.metrics().complete();
        let after = faults_in_proc(target.pid());
        for (index, kind) in ["minor", "major"].into_iter().enumerate() {
            let counted = metrics.sum("page_faults_total", &["app", kind]);
            assert_eq!(counted, after[index] - before[index], "{kind}");
            assert!(counted >= least[index], "{counted} {kind}");
        }
    }
}
