//! Other tools' text, and comparisons.

use std::fs;

use super::{SAMPLES, json, report, report_on, sample};
use crate::harness::*;

const TEXTS: [&str; 6] = [
    "rr/old.txt",
    "rr/dump.txt",
    "dtrace/stacks.txt",
    "folded/stacks.folded",
    "perf/script.txt",
    "timeline/run.csv",
];

#[test]
fn host_only_rr_tables_add_up_over_inputs() {
    let old = json(&format!("{SAMPLES}/rr/old.txt"));
    assert_eq!(
        old.counts("syscall"),
        [("futex", 2), ("fcntl64", 1), ("socketcall", 1), ("USR_SCHED", 1)].into()
    );
    assert_eq!(old.counts("futex"), [("FUTEX_WAKE", 1), ("FUTEX_WAIT_BITSET", 1)].into());
    assert_eq!(old.counts("fcntl"), [("F_SETFL", 1)].into());
    assert_eq!(old.counts("flush"), [("fcntl64", 1)].into());
    assert_eq!(old.counts("insns/rcb"), [("3", 2), ("5", 2)].into());

    let dump = format!("{SAMPLES}/rr/dump.txt");
    assert!(report(&format!("{dump} -c syscall")).stdout.contains("socketcall (102) [i386]"));
    assert_eq!(
        json(&format!("{dump} -c buffered")).counts("buffered"),
        [("clock_gettime", 2)].into()
    );
    assert_eq!(json(&format!("{dump} --to 1s")).counts("syscall"), [("futex", 1)].into());
    let both = json(&format!("{dump} {SAMPLES}/rr/old.txt"));
    assert_eq!(
        (both.counts("futex")["FUTEX_WAKE"], both.counts("socketcall")["SYS_CONNECT"]),
        (2, 2)
    );
    report(&format!("{dump} -c insns/rcb")).exits(2, &["count instructions", "-c syscall,"]);
    report_on("global_time tid reason ticks hw_interrupts\n 1 2 18 4\n", "")
        .exits(1, &["rr dump | tracer report -"]);
}

#[test]
fn a_folder_of_rr_is_read_or_says_what_it_takes() {
    let folder = Folder::new();
    ["version", "events"].iter().for_each(|name| fs::write(folder.join(name), "").unwrap());
    finish(tracer(&format!("report {}", folder.path())).env("PATH", "/nowhere"))
        .exits(1, &["install it", "rr dump -b"]);
    let heading = "global_timethread_time tid reason entry/exit\n";
    fs::write(folder.join("trace_0"), format!("{heading}1 1 9 -1018\n")).unwrap();
    fs::write(
        folder.join("trace_1"),
        format!("{heading}2 2 9 3 0 0 0 0 0 4294967258 0 0 0 0 0 0 3 bfffdef0 b7fdd424 582\n"),
    )
    .unwrap();
    assert_eq!(json(folder.path()).counts("flush"), [("read", 1)].into());
}

#[test]
fn host_only_stacks_fold_as_other_tools_fold_them() {
    let folded = |words: &str| report(&format!("{SAMPLES}/{words} -f folded")).success().stdout;
    let dtrace = "app`main;app`outer;inner_[i];0x7f0000001234 5\nworker;app`main;app`ns::parse;kernel`copyout 3\n";
    assert_eq!(folded("dtrace/stacks.txt"), dtrace);
    assert_eq!(
        folded("perf/script.txt"),
        "my app;main;[libz.so.1] 1\nmy app;main;__write;vfs_write_[k] 1\n"
    );
    assert_eq!(folded("perf/script.txt --from 1s"), folded("perf/script.txt --tid 902"));
    assert!(folded("folded/stacks.folded --frames 1").contains("[truncated];vfs_write_[k] 12\n"));
    for name in ["dtrace/stacks.txt", "folded/stacks.folded"] {
        let stacks = report(&format!("{SAMPLES}/{name} -f stacks")).success().stdout;
        assert_eq!(report_on(stacks, "-f folded").stdout, folded(name));
    }
    let odd = "#worker;x 7\n> a;y 3\nPS Scavenge;gc 5\n";
    assert_eq!(
        report_on(odd, "-f folded").stdout,
        format!("{}\n_{}\n", odd[12..].trim(), &odd[..11])
    );
    let keyed =
        "\n  sshd         40\n\n      812\n              libc`write+0x1\n                9\n";
    assert_eq!(report_on(keyed, "-f folded").stdout, "812;libc`write 9\n");
    let flat = "  app  9  5.000001:  ffff81 main+0x1 (/app)\n  app  9  5.000002:  ffff99 work\n";
    assert_eq!(report_on(flat, "-f folded").stdout, "app;main 1\napp;work 1\n");
    let drops = sample("dtrace/stacks.txt") + "dtrace: 12 aggregation drops on CPU 0\n";
    report_on(drops, "--strict").exits(3, &["12 events"]);
}

#[test]
fn host_only_a_timeline_gives_itself_and_a_summary() {
    let text = sample("timeline/run.csv");
    assert_eq!(report_on(&text, "-f csv").stdout, text);
    let mut lines: Vec<_> = text.lines().collect();
    lines[1..6].reverse();
    assert_eq!(report_on(lines.join("\n"), "-f csv").stdout, text);
    let resaved =
        text.replace(',', ";").replace("=a;b", "=a,b").replace(";68;", ";68,0;") + ";;;;;\n";
    assert_eq!(report_on(format!("sep=;\n{resaved}"), "-f csv").stdout, text);
    report_on(text.replace("1800000000000350000", "1.8E+18"), "")
        .exits(1, &["line 3", "spreadsheet"]);

    report_on(text.replacen("ssh", "\"ssh", 1), "").exits(1, &["line 2", "quote"]);

    let summary = json(&format!("{SAMPLES}/timeline/run.csv -c summary"));
    let times = summary
        .list("summary", "processes")
        .iter()
        .map(|it| format!("{} {} {}", it["comm"], it["on_cpu_ns"], it["lifetime_ns"]));
    assert_eq!(times.collect::<Vec<_>>(), ["\"ssh\" 550000 2100000", "\"=a,b\" 1500000 2000000"]);
    assert!(summary.notes().contains("read 1448 bytes, and wrote 68"));
}

#[test]
fn host_only_the_usual_variants_read_as_the_clean_file() {
    for name in TEXTS {
        let (text, clean) = (sample(name), report(&format!("{SAMPLES}/{name}")).success().stdout);
        let utf16 = |order: fn(u16) -> [u8; 2]| {
            format!("\u{feff}{text}").encode_utf16().flat_map(order).collect::<Vec<_>>()
        };
        let variants = [
            text.replace('\n', "\r\n").into_bytes(),
            text.replace('\n', "\r").into(),
            text.replace('\n', "\n\n").into(),
            text.trim_end().into(),
            format!("\u{feff}{text}").into(),
            format!("Trace of the night\n==========\n\n{text}").into(),
            format!("ops@web1:~$ head -n 100\n{text}ops@web1:~$ \n").into(),
            format!("```text\n{text}```\n").into(),
            utf16(u16::to_le_bytes),
            utf16(u16::to_be_bytes),
        ];
        for (index, variant) in variants.iter().enumerate() {
            assert_eq!(report_on(variant, "").success().stdout, clean, "{name}, variant {index}");
        }
        for packer in ["gzip", "zstd", "xz", "bzip2", "bzip2 -1"] {
            let script = format!(
                "F={SAMPLES}/{name}; (head -n 3 $F | {packer}; tail -n +4 $F | {packer}) | $TRACER report -"
            );
            assert_eq!(finish(&mut shell("", &script)).success().stdout, clean, "{name}, {packer}");
            finish(&mut shell(
                "",
                &format!("{packer} <{SAMPLES}/{name} | head -c 60 | $TRACER report -"),
            ))
            .exits(1, &["cut short"]);
            let unfinished = format!("{packer} <{SAMPLES}/{name} | head -c -3 | $TRACER report -");
            finish(&mut shell("", &unfinished)).exits(1, &["cut short"]);
        }
    }
}

#[test]
fn host_only_what_cannot_be_read_or_done_is_named() {
    for (name, length) in TEXTS.into_iter().zip([300, 200, 200, 44, 200, 90]) {
        report_on(&sample(name)[..length], "").exits(1, &["input: line ", ", at byte "]);
    }
    report_on("", "").exits(1, &["empty"]);
    report_on("Dear all,\nsee above.\n", "").exits(1, &["no known kind", "perf script"]);
    report_on("PERFILE2", "").exits(1, &["perf script"]);
    report_on("a;b 1 2\na;c 3 4\n", "").exits(1, &["--diff"]);
    report("/nowhere").exits(1, &["/nowhere: there is no such file"]);
    let (stacks, table) =
        (format!("{SAMPLES}/folded/stacks.folded"), format!("{SAMPLES}/rr/old.txt"));
    report(&format!("{stacks} {table}")).exits(1, &["nothing in common"]);
    report(&format!("{stacks} --from 1s")).exits(2, &["has no times"]);
    report(&format!("{table} -f svg")).exits(2, &["one profile"]);
    report(&format!("{stacks} -o {stacks}")).exits(2, &["replace an input"]);
    report(&format!("--diff {stacks}")).exits(2, &["two inputs"]);
}

#[test]
fn host_only_a_diff_has_the_change_in_each_row_and_colours_its_flames() {
    let folder = Folder::new();
    let [before, after, page] = ["before", "after", "changes.html"].map(|name| folder.join(name));
    fs::write(&before, "main;parse 30\nmain;old 5\nmain;same 10\n").unwrap();
    fs::write(&after, "main;parse 12\nmain;<new> 40\nmain;same 10\n").unwrap();
    let diff = |words: &str| report(&format!("--diff {before} {after} {words}")).success().stdout;
    let table = "    BEFORE      AFTER      CHANGE         %  cpu: samples
         0         40         +40       new  <new>
        30         12         -18    -60.0%  parse
        45         62         +17    +37.8%  Total
";
    assert_eq!(diff("--top 2"), table);
    assert_eq!(
        diff("-f folded"),
        "main;<new> 0 40\nmain;old 5 0\nmain;parse 30 12\nmain;same 10 10\n"
    );
    assert!(diff("-f csv").contains("\ncpu,samples,old,5,0,-5\n"));
    let picture = diff("-f svg");
    let fill = |name: &str| {
        picture
            .split_once(&format!("<title>{name} "))
            .unwrap()
            .1
            .split_once("fill=\"rgb(")
            .unwrap()
            .1
    };
    assert!(
        fill("&lt;new&gt;").starts_with("255,")
            && fill("parse").split(')').next().unwrap().ends_with(",255")
    );

    diff(&format!("-o {page}"));
    let row = Page::open(&page).evaluate(
        "document.querySelector('canvas') && document.querySelector('tbody tr').textContent",
    );
    assert_eq!(row, "<new>040+40new");
}
