//! The text of `perf script`, against `perf report`.

use std::collections::BTreeMap;
use std::fs;

use super::{folded, json, report, report_on};
use crate::harness::*;

/// Samples of `warm_up` and `solve`, with these periods.
fn samples(event: &str, [warm_up, solve]: [u64; 2]) -> String {
    let sample = |period, function| {
        format!(
            "job 4100 100.000100: {period:10} {event}:\n\t  401100 {function}+0x10 (/opt/job)\n\n"
        )
    };
    sample(warm_up, "warm_up") + &sample(solve, "solve")
}

#[test]
fn samples_weigh_as_much_as_their_periods_in_every_output() {
    let folder = Folder::new();
    let [uneven, even, plain, recorded] =
        ["uneven", "even", "plain", "uneven.tracer"].map(|name| folder.join(name));
    fs::write(&uneven, samples("cycles:P", [10, 999_990])).unwrap();
    fs::write(&even, samples("cycles:P", [500, 500])).unwrap();
    fs::write(&plain, "job;solve 1\n").unwrap();
    let output = |words: String| report(&words).success().stdout;

    assert_eq!(output(format!("{uneven} -f folded")), "job;solve 999990\njob;warm_up 10\n");
    output(format!("{uneven} -o {recorded}"));
    for input in [&uneven, &recorded] {
        assert!(output(format!("{input} -F 99")).starts_with("cpu: 1000000 cycles\n"));
        assert!(output(format!("{input} -f svg")).contains("solve (999,990 cycles"));
        assert_eq!(json(input).0["reports"]["cpu"]["unit"], "cycles");
    }
    assert!(output(even.clone()).starts_with("cpu: 2 samples\n"));
    assert!(output(format!("{even} {plain}")).starts_with("cpu: 3 samples\n"));
    assert!(output(format!("{even} {uneven} {even}")).starts_with("cpu: 1002000 cycles\n"));
    assert!(
        output(format!("--diff {even} {uneven} -f csv")).contains("cpu,cycles,warm_up,500,10,")
    );
    for words in ["", "--diff"] {
        report(&format!("{words} {uneven} {plain}")).exits(1, &["perf script -F -period"]);
    }
    let clock = report_on(samples("cpu-clock", [1, 2]), "").success().stdout;
    assert!(clock.starts_with("cpu: 3 nanoseconds\n"));
}

#[test]
fn of_several_events_the_one_that_measures_time_counts() {
    let text = samples("page-faults", [1, 1])
        + &samples("cpu_core/cycles/", [1, 2])
        + &samples("cpu_atom/cycles/", [10, 20]);
    let finished = report_on(text, "-f folded").exits(0, &["not 2 of other events"]);
    assert_eq!(finished.stdout, "job;solve 22\njob;warm_up 11\n");
}

#[test]
fn another_event_is_named_and_is_not_mixed_with_cpu_time() {
    let folder = Folder::new();
    let write = |name: &str, text: String| {
        fs::write(folder.join(name), text).unwrap();
        folder.join(name)
    };
    let faults = write("faults", samples("page-faults", [100, 100]));
    let user_faults = write("user", samples("page-faults:u", [100, 100]));
    let switches = write("switches", "job 7 1.000001: sched:sched_switch: prev_pid=7\n".into());
    let clock = write("clock", samples("cpu-clock", [100, 100]));
    let plain = write("plain", "job;solve 1\n".into());
    let recorded = folder.join("switches.tracer");
    report(&format!("{switches} -o {recorded}")).success();

    for (input, event) in [(&faults, "page-faults"), (&recorded, "sched:sched_switch")] {
        report(&format!("{input} -f folded")).exits(0, &[event, "not of CPU time"]);
        for other in [&clock, &plain] {
            report(&format!("{input} {other}")).exits(1, &[event, "one at a time"]);
            report(&format!("--diff {other} {input}")).exits(1, &[event, "one at a time"]);
        }
    }
    report(&format!("{faults} {switches}")).exits(1, &["page-faults", "sched:sched_switch"]);
    report(&format!("{faults} {user_faults}")).success();
    report(&format!("{switches} {recorded}")).success();
}

#[test]
fn an_event_adds_up_over_levels_of_privilege_that_do_not_overlap() {
    let text = |events: [&str; 2]| events.map(|event| samples(event, [5, 5])).concat();
    for events in [["cpu-clock:u", "cpu-clock:k"], ["cpu_core/cycles/kP", "cpu_atom/cycles/uP"]] {
        assert_eq!(folded(text(events)), "job;solve 2\njob;warm_up 2\n");
    }
    for events in [["cycles:u", "cycles"], ["cycles:u", "cycles:uk"]] {
        report_on(text(events), "-f folded").exits(0, &["not 2 of other events"]);
    }
}

#[test]
fn a_sample_is_read_whatever_fields_it_has() {
    let frames = "\t    55d0c0a01200 solve\n\t    55d0c0a01000 main\n\n";
    for (heading, root) in [
        (" 4100 ", ""),
        ("", ""),
        ("worker 12 ", "worker_12;"),
        ("tmux: server    4100/4101    [003] ", "tmux: server;"),
        ("#1 2.5: x  4100 K     2027-01-15 08:00:00.000001   929.559008: cycles: ", "_#1 2.5: x;"),
        ("job  4100       1000 page-faults:     7f0000001000 heap (/job)", "job;"),
    ] {
        let text = format!("{heading}\n{frames}").repeat(2);
        for text in [text.replace('\t', "        "), text] {
            assert_eq!(folded(&text), format!("{root}main;solve 2\n"), "{text}");
        }
    }
    assert_eq!(folded("             job  4100 \n".repeat(2)), "job 2\n");
}

/// The sum of the periods of each function of the program, as `perf report` has them.
fn periods_in_perf_report(data: &str) -> BTreeMap<String, u64> {
    let words = format!("report -i {data} --stdio --no-children -g none -t ; -F period,sym");
    let text = finish(&mut command("perf", &words)).success().stdout;
    let first_event = text.split("# Samples").nth(1).unwrap();
    let mut periods = BTreeMap::new();
    for (period, symbol) in first_event.lines().filter_map(|line| line.split_once(";[.] ")) {
        *periods.entry(symbol.trim().to_owned()).or_default() +=
            period.trim().parse::<u64>().unwrap();
    }
    periods.retain(|symbol, _| symbol.starts_with("touch_"));
    periods
}

#[test]
fn host_only_real_text_gives_the_shares_of_perf_report() {
    needs_root!();
    let folder = Folder::new();
    fs::create_dir(folder.join("my dir (x86)")).unwrap();
    let program = folder.copy_program(native("faults"), "my dir (x86)/job (v2) 12");
    let [data, text] = ["perf.data", "perf.txt"].map(|name| folder.join(name));
    let with_periods = [
        "",
        "--header --show-task-events",
        "-F +pid,+misc --ns",
        "-F +srcline",
        "-F comm,period,ip,sym",
        "-F period,event,ip,sym,dso",
        "-F tid,time,period,ip,sym,symoff",
    ];
    let without = ["-F comm,tid,ip,sym", "-F tid,ip,sym", "-F ip,sym"];
    let of_memory = [
        "-F +addr,+data_src,+weight,+phys_addr,+data_page_size,+code_page_size",
        "-F addr,ip,sym",
        "-F comm,tid,weight,ip,sym,code_page_size",
        "-F weight,ins_lat,ip,sym,phys_addr",
        "-F data_src,ip,sym,dso",
    ];
    let memory = "-e page-faults -c 100 -d -W --phys-data --data-page-size --code-page-size";
    for (recording, scripts) in [
        ("-e page-faults -F 2000 -g", &with_periods[..]),
        ("-e page-faults -F 2000", &with_periods),
        ("-e page-faults -c 100 -g", &without),
        ("-e page-faults -c 100", &without),
        (memory, &of_memory),
        (&format!("{memory} -g"), &of_memory),
        ("-e cpu-clock,page-faults -F 499 --call-graph dwarf,1024", &[""]),
    ] {
        let mut record =
            command("perf", &format!("record -q -N -o {data} --no-bpf-event {recording} --"));
        finish(record.arg(&program)).success();
        let expected = periods_in_perf_report(&data);
        assert!(!expected.is_empty(), "{recording}");
        for script in scripts {
            let printed = finish(&mut command("perf", &format!("script -i {data} {script}")));
            fs::write(&text, printed.success().stdout).unwrap();
            let profile = json(&text).profile("cpu");
            let own = |function: &str| {
                let ends_in_it =
                    |frames: &[String]| frames.last().is_some_and(|leaf| leaf == function);
                let stacks = profile.0.iter().filter(|(frames, _)| ends_in_it(frames));
                stacks.map(|(_, value)| value).sum::<u64>()
            };
            // Where all periods are the same, the values count samples.
            let period = match recording {
                _ if recording.contains("-c 100") => 100,
                _ if recording.contains("cpu-clock") => 1_000_000_000 / 499,
                _ => 1,
            };
            let given = expected.keys().map(|function| (function.clone(), period * own(function)));
            assert_eq!(BTreeMap::from_iter(given), expected, "{recording}; {script}: {profile}");
            if script.is_empty() || script.contains("comm") {
                assert!(profile.through(&["job (v2) 12"]) > 0, "{recording}; {script}: {profile}");
            }
        }
    }
}

#[test]
fn other_text_with_a_wide_column_of_numbers_is_not_taken_for_perfs() {
    let keyed = format!("\n  bash {:>54}  read\n{:14}libc.so.1`read+0x10\n{:>17}\n", 1234, "", 5);
    assert_eq!(report_on(keyed, "-f folded").success().stdout, "bash 1234 read;libc.so.1`read 5\n");
    let counts = format!("\n  bash {:>62} {:>16}\n", 1234, 5);
    let disks = format!("Filesystem {:>25} Used Free\ntmpfs {:>30} 0 816000\n", "Size", 816000);
    for table in [counts, disks] {
        assert!(!report_on(table, "-f folded").stdout.contains(';'));
    }
}
