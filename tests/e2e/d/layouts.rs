//! The options that change what is printed.

use super::*;

fn lines(words: &str, script: &str) -> Vec<String> {
    printed(words, script)
        .lines()
        .filter(|line| !line.is_empty())
        .map(|line| line.trim_end().into())
        .collect()
}

#[test]
fn illumos_has_its_own_trace_print_and_llquantize() {
    needs_root!();
    let script = r#"struct item { int a; char name[4]; short parts[2]; char *next; int low:3; struct { char tag; } inner; } item;
        BEGIN { item.a = 255; item.name = "ab"; item.parts[1] = 2; item.low = 3; print(item); printf("\n");
            print((char *)16); trace((char)-1); trace(-1UL);
            @ = llquantize(-500, 10, 1, 2, 10); @ = llquantize(3, 10, 1, 2, 10); exit(0); }"#;
    let bar = "@".repeat(40);
    assert_eq!(
        lines("-x dialect=illumos", script),
        [
            "struct item {",
            "    int a = 0xff",
            "    char [4] name = [ \"ab\" ]",
            "    short [2] parts = [ 0, 0x2 ]",
            "    char *next = 0",
            "    int low :3 = 0x3",
            "    struct inner = {",
            "        char tag = '\\0'",
            "    }",
            "}",
            "char * 0x10",
            "255-1",
            "           value  ------------- Distribution ------------- count",
            &format!("            < 10 |{bar} 2"),
            &format!("              10 |{:40} 0", ""),
        ]
    );
    let traced =
        finish(dtrace("-x dialect=illumos -n").arg("BEGIN { trace(1); trace(2L); exit(0); }"));
    assert!(traced.success().stdout.contains(&format!(":BEGIN  {:8} {:16}\n", 1, 2)));
}

#[test]
fn totals_get_bars_and_distributions_a_line_each() {
    needs_root!();
    let totals = r#"BEGIN { @["few"] = sum(1); @["many"] = sum(3); exit(0); }"#;
    let heading = "              key  ------------- Distribution ------------- count";
    let row = |key: &str, bar: String, count| format!("{key:>17} |{bar:40} {count}");
    assert_eq!(
        lines("-x agghist", totals),
        [heading, &row("few", "@".repeat(10), 1), &row("many", "@".repeat(30), 3)]
    );
    assert_eq!(
        lines("-x agghist -x aggzoom -x encoding=utf8", totals)[1..],
        [row("few", "█".repeat(12) + "▋", 1), row("many", "█".repeat(38), 3)]
    );

    let distributions = r#"BEGIN { @["a"] = quantize(4); @["b"] = quantize(16, 3); @["b"] = quantize(8);
        @linear[1] = lquantize(2, 0, 3); exit(0); }"#;
    assert_eq!(
        lines("-x aggpack -x encoding=ascii", distributions),
        [
            "              key  min .-----. max  | count",
            "                a    2 : X   : 32   | 1",
            "                b    2 :  xx : 32   | 4",
            "      key     min .-----. max      | count",
            "        1     < 0 :   X : >= 3     | 1",
        ]
    );
}

#[test]
fn a_buffer_that_fills_ends_tracing_and_has_the_first_records() {
    needs_root!();
    let script = r#"tick-1ms { printf("%d ", ticks++); } END { printf("end"); }"#;
    assert_eq!(printed("-x bufpolicy=fill -x bufsize=160", script), "0 1 2 3 end");
}

#[test]
fn probes_fire_only_on_the_cpu_that_is_asked_for() {
    needs_root!();
    let allowed = rustix::thread::sched_getaffinity(None).unwrap();
    let cpu = (0..).find(|cpu| allowed.is_set(*cpu)).unwrap();
    let script = "syscall::getppid:entry /pid == $target/ { @ = count(); }";
    for (asked, expected) in [(cpu, "7"), (cpu + 1, "")] {
        let pinned = format!("taskset -c {cpu} {WORKLOAD} getppid 7");
        let finished = finish(dtrace(&format!("-x cpu={asked} -qn")).args([script, "-c", &pinned]));
        assert_eq!(finished.success().stdout.trim(), expected);
    }
}
