//! Small files that stand for very much.

use super::{folded, report_on, sample};
use crate::harness::*;

/// A recording of one frame, and of stacks that each have it so many times.
fn recording(function: &str, depths: &[usize]) -> String {
    let mut lines = vec![sample("recording/plain.tracer").lines().next().unwrap().to_owned()];
    let frame =
        serde_json::json!({"kind": "native", "module": "", "function": function, "offset": 0});
    lines.push(serde_json::json!({"frame": frame}).to_string());
    for (number, depth) in depths.iter().enumerate() {
        let frames = vec!["0"; *depth].join(",");
        lines.push(format!(r#"{{"stack":{{"frames":[{frames}]}}}}"#));
        lines.push(format!(r#"{{"counter":{{"stack":{{"profile":"cpu","stack":{number}}}}}}}"#));
        lines.push(format!(r#"{{"slice":{{"end_ns":1,"add":[[{number},1]]}}}}"#));
    }
    lines.join("\n") + "\n{\"end\":{\"duration_ns\":1}}\n"
}

#[test]
fn every_reader_cuts_a_stack_at_the_limit_and_says_so() {
    const DEPTH: usize = 300_000;
    for input in [
        recording("f", &[DEPTH]),
        format!("{} 1\n", vec!["f"; DEPTH].join(";")),
        format!("\n{}                1\n", "              f\n".repeat(DEPTH)),
        format!("\n{}   1\n", "   0xf\n".repeat(DEPTH)),
        format!(" 4100\n{}", "\t            1150 f\n".repeat(DEPTH)),
    ] {
        let finished = report_on(&input, "-f folded").exits(0, &["limit of 10000 frames"]);
        let stack = finished.stdout.replace("0xf", "f");
        assert!(stack == format!("[truncated]{} 1\n", ";f".repeat(10_000)));
    }
    let picture = report_on(recording("f", &[DEPTH]), "-f svg").success().stdout;
    assert!(picture.len() < 5 << 20);
}

#[test]
fn a_first_line_can_be_as_long_as_any_other() {
    let name = "é".repeat(1 << 19);
    for above in ["", "Title\n\n"] {
        let finished = report_on(format!("{above}main;{name} 3\nmain 1\n"), "-f folded");
        let cut = finished.exits(0, &["names of more than 16 KiB were cut"]).stdout;
        assert!(cut == format!("main 1\nmain;{}... 3\n", &name[..16380]));
    }
    let deep = format!("{} 3\n", vec!["f".repeat(1000); 1000].join(";"));
    assert!(folded(&deep) == deep);
    report_on("a".repeat(17 << 20) + " 1\n", "").exits(1, &["line 1", "longer than 16 MiB"]);
}

#[test]
fn long_names_in_many_deep_stacks_are_refused() {
    let input = recording(&"f".repeat(1 << 20), &Vec::from_iter(9000..9100));
    report_on(&input, "-f svg").exits(1, &["4 GiB of names", "--frames"]);
    report_on(&input, "-f svg --frames 5").success();
}

#[test]
fn host_only_a_decompression_bomb_is_refused_before_it_fills_memory() {
    let heading = "echo wall_nsec,op,nbytes,cpu_nsec,pid,execname";
    let long_line = "head -c 40000000 /dev/zero | tr '\\0' y";
    for (script, words) in [
        (format!("({heading}; {long_line}) | zstd"), "longer than 16 MiB"),
        (format!("(echo 'a;b 1'; {long_line}) | xz -0"), "longer than 16 MiB"),
        ("echo 'a;b 1' | zstd --long=31".into(), "window of more than 512 MiB"),
        ("echo 'a;b 1' | xz | xz | bzip2 | gzip | xz".into(), "more than 4 times over"),
    ] {
        let script = format!("{script} | $TRACER report -");
        finish(&mut shell("", &script)).exits(1, &[words]);
    }
}
