//! The answers are those at the top of `workload/ctf`.

use std::fs;

use super::{json, report};
use crate::harness::*;

fn write(folder: &Folder, name: &str, words: &str) -> String {
    finish(&mut command(WORKLOAD, &format!("ctf {} {words}", folder.join(name)))).success();
    folder.join(name)
}

#[test]
fn both_versions_in_either_byte_order_and_rotated_tell_the_same_story() {
    let folder = Folder::new();
    let plain =
        report(&format!("{} --explain 1", write(&folder, "plain", "1.8 12"))).success().stdout;
    let story = "\
Processing wakeup_latency: victim (4242) on CPU 0 for 5000 us
Reading the trace between 08:00:00.120000000 and 08:00:00.127000000
[08:00:00.121000000] Woke up victim (4242) on target CPU 0, currently running hog (1200) since 38500.0 us
[08:00:00.126000000] sched_switch on cpu 0 from hog (1200) to victim (4242), ran for 43500.0 us, events:
                     - sys_read: 20
                     - sched_switch: 1
";
    assert!(plain.contains(&format!("{story}\nwall_nsec,")), "{plain}");
    for (name, words) in
        [("a", "2 12"), ("b", "1.8 12 big-endian rotated"), ("c", "2 12 big-endian rotated")]
    {
        write(&folder, &format!("{name}/session/kernel"), words);
        assert_eq!(
            report(&format!("{} --explain 1", folder.join(name))).success().stdout,
            plain,
            "{words}"
        );
    }
}

#[test]
fn calls_times_and_rows_are_exact() {
    let folder = Folder::new();
    let trace = write(&folder, "trace", "1.8 2000");
    let all = json(&format!("{trace} --latency")).complete();
    assert_eq!(all.counts("syscall"), [("read", 40_000), ("write", 2000)].into());
    let write = all.row("syscall", "write");
    assert_eq!([&write["number"], &write["errors"], &write["total_ns"]], [1, 2000, 8_000_000]);
    let victim = all.list("summary", "threads").iter().find(|it| it["tid"] == 4242).unwrap();
    assert_eq!(
        [&victim["on_cpu_ns"], &victim["kernel_ns"], &victim["runnable_ns"]],
        [1_000_000_000, 8_000_000, 2_004_000_000]
    );
    assert_eq!(all.amounts("SCHED").len(), 4000);

    // By default the marker is explained, though another wait is longer.
    let wakeup = &all.0["reports"]["wakeup"];
    assert_eq!(
        [&wakeup["count"], &wakeup["max_ns"], &wakeup["worst"][0]["delay_ns"]],
        [2000, 5_000_000, 1_000_000]
    );
    assert_eq!(wakeup["worst"][0]["woken_ns"], "1800000000201000000");

    assert_eq!(json(&format!("{trace} -c syscall --from 400ms --to 0.8s")).calls("write"), 10);
    assert_eq!(
        json(&format!("{trace} -c syscall --tid 4242")).counts("syscall"),
        [("write", 2000)].into()
    );
    report(&format!("{trace} --from 1h")).exits(1, &["only 80.0 s long"]);
}

#[test]
fn discarded_events_are_lost_and_make_no_false_wait() {
    let folder = Folder::new();
    let trace = write(&folder, "trace", "1.8 12 lossy");
    let read = json(&format!("{trace} -c wakeup"));
    assert_eq!(read.lost("discarded_events"), 44);
    assert_eq!(read.0["reports"]["wakeup"]["max_ns"], 1_000_000);
    report(&format!("{trace} --strict")).exits(3, &["44 events were discarded"]);

    let rotated = write(&folder, "rotated", "1.8 12 rotated");
    fs::remove_file(format!("{rotated}/channel0_0_0")).unwrap();
    let read = json(&format!("{rotated} -c wakeup"));
    assert_eq!(read.lost("discarded_packets"), 2);
    assert_eq!(read.0["reports"]["wakeup"]["max_ns"], 1_000_000);
}

#[test]
fn a_cut_stream_is_an_error_with_its_file_and_offset() {
    let folder = Folder::new();
    let trace = write(&folder, "trace", "1.8 4");
    let bytes = fs::read(format!("{trace}/channel0_1_1")).unwrap();
    fs::write(format!("{trace}/channel0_1_1"), &bytes[..600]).unwrap();
    report(&trace).exits(1, &["channel0_1_1, at byte 580", "packet at byte 512"]);
}

#[test]
fn host_only_babeltrace_reads_the_same_events() {
    if !finish(&mut shell("", "command -v babeltrace2")).stdout.contains("babeltrace2") {
        return skip("it needs babeltrace2");
    }
    let folder = Folder::new();
    let trace = write(&folder, "trace", "1.8 12 big-endian rotated");
    let theirs =
        finish(&mut command("babeltrace2", &format!("--clock-gmt {trace}"))).success().stdout;
    for (name, count) in json(&format!("{trace} -c events")).counts("events") {
        assert_eq!(theirs.matches(&format!(" {name}: ")).count() as u64, count, "{name}");
    }
    assert!(
        theirs
            .lines()
            .any(|it| it.starts_with("[08:00:00.126000000]") && it.contains("next_tid = 4242"))
    );

    // Its own writer lays the same events out in another way.
    let copy = folder.join("copy");
    finish(&mut command("babeltrace2", &format!("{trace} -o ctf -w {copy}"))).success();
    let story = |trace: &str| report(&format!("{trace} -c wakeup,summary")).success().stdout;
    assert_eq!(story(&copy), story(&trace));
}
