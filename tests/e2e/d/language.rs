//! The language, in scripts that need no target.

use super::*;

/// Each line has statements, and after `=>` what they print.
#[track_caller]
fn check(declarations: &str, lines: &str) {
    let cases: Vec<_> = lines.trim().lines().map(|line| line.rsplit_once("=>").unwrap()).collect();
    let clauses =
        cases.iter().map(|(statements, _)| format!("BEGIN {{ {statements}; printf(\"\\n\"); }}\n"));
    let output = printed(
        "",
        &format!("{declarations} {} BEGIN {{ exit(0); }}", clauses.collect::<String>()),
    );
    assert_eq!(output.lines().count(), cases.len(), "{output}");
    for ((statements, expected), line) in cases.iter().zip(output.lines()) {
        assert_eq!(line, expected.trim(), "{statements}");
    }
}

#[test]
fn variables_types_and_control_work_as_in_d() {
    needs_root!();
    let declarations = "
        typedef struct { char tag; long value; short parts[3]; unsigned low:3; int high:9; } item_t;
        enum colour { RED, GREEN = 5, BLUE }; union word { int whole; char bytes[4]; } word;
        item_t item, items[string]; inline int twice[int x] = 2 * x; self string name; self int last; int narrow;
        translator item_t <int n> { value = n + 1; };";
    check(
        declarations,
        r#"
        printf("%d %d %d", sizeof(item_t), offsetof(item_t, parts), BLUE) => 24 16 6
        item.parts[2] = 70000; item.low = 13; item.high = 300; printf("%d %d %d", item.parts[2], item.low, item.high) => 4464 5 -212
        items["a"] = item; items["a"].value += 4; printf("%d %d %d", items["a"].value, items["a"].low, items["b"].low) => 4 5 0
        word.whole = 0x41; printf("%c %d %d", word.bytes[0], twice[21], xlate<item_t>(6).value) => A 42 7
        table[1, "x"] = 5; table[1, "x"]++; self->own[7] = 8; this->brief["k"] = 9; trace(table[1, "x"] + table[2, "x"]) => 6
        printf("%d %d %d", self->own[7], this->brief["k"], self->name == NULL) => 8 9 1
        if (table[1, "x"] > 6) trace("high"); else if (cpu >= 0) { trace("low"); } => low
        table[1, "x"] ? printf("yes") : printf("no") => yes
        printf("%d %d", 60 * 1000000000 > 1L << 35, (char)200) => 1 -56
        self->last = walltimestamp; narrow = self->last; printf("%d %d", self->last > 1L << 40, narrow == self->last) => 1 1
        narrow = 3UL << 30; narrow += 5UL << 32; trace((23UL << 30) + 1 - narrow) => 1
        narrow = (hrtime_t)walltimestamp; narrow += 2L; trace(narrow > 1L << 40); narrow = 5UL << 32; printf(" %d %lld", narrow, narrow) => 1 0 21474836480
        narrow = 0xffffffffL; trace(narrow < 0); narrow = 0xffffffffU; trace(narrow == -1); narrow = 1L << 32; trace(!narrow) => 111
        trace(curlwpsinfo->pr_name); trace(curlwpsinfo->pr_name == stringof(curthread->comm)) => tracer1
        self->start = 0; self->start = 5L << 40; trace((5L << 40) + 3 - self->start) => 3
        at[1] = 0; at[1] += self->start; at[cpu < 0 ? 0 : at[1]] = 9; printf("%d %d", at[5L << 40], sizeof(at[1])) => 9 4
        this->p = (int *)alloca(8); this->p[1] = 7; bcopy(this->p + 1, this->p, 4); trace(*this->p) => 7
        printf("%d %d", curthread->tgid == curthread->group_leader->pid, curpsinfo->pr_pid == $pid) => 1 1
        printf("%s %s %s", execname, curthread->td_name, curthread->t_name) => tracer tracer tracer
        printf("%s:%s:%s:%s %d", probeprov, probemod, probefunc, probename, vtimestamp > 0) => dtrace:::BEGIN 1
        printf("%d %d", pid == tid, $target) => 1 0
        @narrow[1] = count(); @wide[1L] = sum(2); printa("%d %@d %@d", @narrow, @wide) => 1 1 2
        printf("%s %d", fds[1].fi_fs, fds[1000].fi_name == "<none>") => pipefs 1
        "#,
    );
}

#[test]
fn strings_and_formats_are_dtraces() {
    needs_root!();
    check(
        "string path;",
        r#"
        path = "/usr//lib/../bin/"; printf("%s %s %s", basename(path), dirname(path), cleanpath(path)) => bin /usr//lib/.. /usr/bin
        printf("%s %s %s %s", basename(""), basename("///"), dirname("a"), cleanpath("a/../../b")) => . / . ../b
        printf("%d %d %d %d", strlen(path), index(path, "lib"), rindex(path, "/", 5), index(path, "x")) => 17 6 5 -1
        printf("%s %s %s", substr(path, 1, 3), substr(path, -4), strjoin(toupper("a1z"), tolower("B_"))) => usr bin/ A1Zb_
        printf("%s %s %s", strstr(path, ".."), strrchr(path, 'b'), strchr(path, 'b')) => ../bin/ bin/ b/../bin/
        trace(strtok(path, "/")); trace(strtok(NULL, "/")); trace("a" < "ab") => usrlib1
        printf("%s %s %s", lltostr(-9223372036854775807L - 1), lltostr(0), lltostr(255, 16)) => -9223372036854775808 0 0xff
        this->a = (uint32_t *)alloca(16); *this->a = htonl(0xc0a80001); printf("%s %s", inet_ntoa(this->a), inet_ntop(AF_INET6, this->a)) => 192.168.0.1 c0a8:1::
        this->a[3] = *this->a; *this->a = 0; this->six = (in6_addr_t *)this->a; printf("%s %s", inet_ntoa6(this->six), inet_ntoa6(this->six, 1)) => 192.168.0.1 ::192.168.0.1
        this->copy = (char *)copyin(curpsinfo->pr_argv, 8); this->copy[8] = 0; trace(this->copy[8]) => 0
        @one["a"] = count(); 0 ? printa("%s %s %@d", @one) : printa("%s %@d", @one) => a 1
        printf("%s %s", path + 12 - 2, "a\?") => ../bin/ a\?
        printf("[%5d|%-5d|%05d|%+d|%#x|%x|%o|%u]", 42, 42, -42, 1, 255, -1, 8, -1L) => [   42|42   |-0042|+1|0xff|ffffffff|10|18446744073709551615]
        printf("[%*s|%.2s|%S|%c|%%]", -4, "a", "xyz", "\t\001", 'q') => [a   |xy|\t\001|q|%]
        "#,
    );
}

#[test]
fn numbers_and_json_are_read_from_strings() {
    needs_root!();
    check(
        "string text; int wide[3]; typedef struct ipinfo { int own; } ipinfo_t;",
        r#"
        printf("%d %d %d %d %d", strtoll(" -42x"), strtoll("0xfF", 16), strtoll("z", 36), strtoll("19", 8), strtoll("")) => -42 255 35 1 0
        text = "{\"a\": {\"b\" : [1, {\"c\":\"x,\\\"]\"}, -2.5e3]}, \"b\":true}"; trace(json(text, "b")) => true
        printf("%s %s", json(text, "a.b[1].c"), json(text, "a.b[2]")) => x,\"] -2.5e3
        trace(json(text, "a.b[1]")) => {"c":"x,\"]"}
        printf("%d %d %d", json(text, "c") == NULL, json(text, "a.b[3]") == NULL, json("{\"a\": 12", "a") == NULL) => 1 1 1
        wide[0] = 0x3b1; wide[1] = 'b'; printf("%ws %wc %P %I", wide, 0x3b2, 65001, "no address") => αb β 65001 no address
        "#,
    );
}

#[test]
fn aggregations_print_as_dtrace_prints_them() {
    needs_root!();
    let script = r#"BEGIN {
        @n["b", 2] = count(); @n["a", 1] = count(); @n["b", 2] = count(); @s["a", 1] = sum(-7); @s["c", 3] = sum(9);
        @least = min(5); @least = min(-3); @most = max(-5); @mean = avg(3); @mean = avg(8);
        @spread = stddev(5000000000); @spread = stddev(5000000200);
        printa("%s %d: %@d %@d\n", @n, @s); printa("%@d ", @least); printa("%@d ", @most); printa("%@d ", @mean); printa("%@d\n", @spread);
        @top[1] = sum(10); @top[2] = sum(30); @top[3] = sum(20); trunc(@top, 2); normalize(@top, 10);
        @powers = quantize(3); @powers = quantize(4, 3); @linear = lquantize(25, 0, 20, 10); @decades = llquantize(150, 10, 1, 2, 10);
        exit(0); }
        END { clear(@n); setopt("aggsortkey"); setopt("aggsortrev"); printa("%s %@d\n", @n); setopt("aggsortrev", "no"); }"#;
    let (heading, bar) =
        ("           value  ------------- Distribution ------------- count    ", |length| {
            "@".repeat(length)
        });
    let histogram = |rows: &[(&str, usize, u32)]| {
        let row = |(label, length, count): &(&str, usize, u32)| {
            format!("{label:>16} |{:40} {count:<9}\n", bar(*length))
        };
        format!("\n{heading}\n{}\n", rows.iter().map(row).collect::<String>())
    };
    let expected = [
        "c 3: 0 9\na 1: 1 -7\nb 2: 2 0\n-3 -5 5 100\nb 0\na 0\n\n        2                3\n        3                2\n".into(),
        histogram(&[("1", 0, 0), ("2", 10, 1), ("4", 30, 3), ("8", 0, 0)]),
        histogram(&[("10", 0, 0), (">= 20", 40, 1)]),
        histogram(&[("90", 0, 0), ("100", 40, 1), ("200", 0, 0)]),
    ];
    assert_eq!(printed("", script) + "\n", expected.concat());
}

#[test]
fn a_fault_ends_its_clause_and_fires_error() {
    needs_root!();
    let script = r#"BEGIN { zero = 0; trace("lost"); trace(1 / zero); } BEGIN /*(int *)16/ { } BEGIN { trace(copyinstr(8)); }
        ERROR { printf("%d:%d:%d ", arg1, arg4, arg5); } BEGIN { exit(3); }"#.replace("/*", "/ *");
    let complaints = [
        "ID 3 (ID 1: dtrace:::BEGIN): divide-by-zero in action #1 at line 1",
        "invalid address (0x8) in action #3 at line 1",
        "invalid address (0x10) in predicate",
    ];
    assert_eq!(
        finish(dtrace("-qn").arg(script)).exits(3, &complaints).stdout,
        "3:4:0 4:1:16 5:1:8 \n"
    );
}

#[test]
fn only_a_committed_speculation_is_printed() {
    needs_root!();
    let script = r#"BEGIN { a = speculation(); b = speculation(); } BEGIN { speculate(a); trace("a"); } BEGIN { speculate(b); trace("b"); }
        BEGIN { trace("first "); } BEGIN { discard(a); commit(b); } BEGIN { exit(0); }"#;
    assert_eq!(printed("", script), "first b");

    let again = r#"BEGIN { a = speculation(); } BEGIN { speculate(a); trace("a"); } BEGIN { discard(a); }
        BEGIN { a = speculation(); } BEGIN { speculate(a); trace("b"); } BEGIN { commit(a); }
        BEGIN { a = speculation(); } BEGIN { speculate(a); trace("c"); } BEGIN { exit(0); }"#;
    assert_eq!(printed("-x bufpolicy=ring", again), "b");

    let faults = r#"BEGIN { a = speculation(); } BEGIN { speculate(a); trace("a"); } BEGIN { z = 0; discard(a); z = 1 / z; }
        BEGIN { b = speculation(); } BEGIN { speculate(b); trace("b"); } BEGIN { commit(b); } BEGIN { exit(0); }"#;
    assert_eq!(finish(dtrace("-qn").arg(faults)).exits(0, &["divide-by-zero"]).stdout, "b\n");
}

#[test]
fn a_speculation_that_is_full_or_not_active_ends_its_clause() {
    needs_root!();
    let script = r#"BEGIN { a = speculation(); } BEGIN { speculate(0); ran |= 1; }
        BEGIN { speculate(a); trace(7); ran |= 2; } BEGIN { speculate(a); trace(8); ran |= 4; }
        BEGIN { commit(a); } BEGIN { exit(ran); }"#;
    let ended = finish(dtrace("-x specsize=24 -qn").arg(script));
    assert_eq!(ended.exits(2, &["1 speculative drop"]).stdout.trim(), "7");
}

#[test]
fn print_shows_the_members_of_a_scripts_and_of_the_kernels_structures() {
    needs_root!();
    let script = r#"enum side { LEFT = 1 };
        struct item { int unset; enum side side; char name[4]; int low:3; uint8_t *next; } item;
        BEGIN { item.side = LEFT; item.name = "a"; item.low = -2; item.next = (uint8_t *)16;
            print(item); print(curthread); exit(0); }"#;
    let output = printed("", script);
    let lines: Vec<_> = output.lines().map(str::trim).collect();
    let own = "(struct item) {|.side = (enum side)LEFT,|.name = (char [4]) [|(char)'a',|],|\
        .low = (int)-2,|.next = (uint8_t *)0x10,|}";
    assert_eq!(lines[1..9].join("|"), own);
    assert_eq!(lines[10], "(struct task_struct) {");
    assert!(lines.join("").contains(".comm = (char [16]) [(char)'t',(char)'r',"), "{output}");
}

#[test]
fn print_puts_dots_where_its_limit_falls() {
    needs_root!();
    let script = "struct pair { struct { int a; } first; int second; } pair;
        BEGIN { pair.first.a = 1; pair.second = 2; print(pair); exit(0); }";
    let output = printed("-x printsize=4", script);
    let lines: Vec<_> = output.lines().map(str::trim).collect();
    assert_eq!(lines[3..7], [".a = (int)1,", "...", "},", "}"]);
}

#[test]
fn negative_keys_sort_after_the_others() {
    needs_root!();
    let script = r#"BEGIN { @a[-1] = count(); @a[2] = count(); @a[-3] = count(); @b[-1L] = count(); @b[0L] = count();
        printa("%d ", @a); printa("%d ", @b); exit(0); }"#;
    assert_eq!(printed("-x aggsortkey", script).trim(), "2 -3 -1 0 -1");
}

#[test]
fn dynvarsize_must_hold_one_element() {
    needs_root!();
    let script = "BEGIN { a[1] = 7; trace(a[1]); exit(0); }";
    assert_eq!(printed("-x dynvarsize=16", script).trim(), "7");
    finish(dtrace("-x dynvarsize=15 -n").arg(script)).exits(1, &["give at least 16"]);
}

#[test]
fn a_clause_that_matches_no_probe_still_declares_its_variables() {
    needs_root!();
    let script =
        "proc:::none { @never = count(); n = 1; } BEGIN { printa(@never); trace(n); exit(0); }";
    assert_eq!(printed("-Z", script).trim(), "0");
}

#[test]
fn a_clause_whose_actions_are_all_passed_over_prints_no_line() {
    needs_root!();
    let script = "BEGIN { if (pid == 0) trace(1); } BEGIN { if (pid != 0) exit(0); }";
    let output = finish(dtrace("-n").arg(script)).success().stdout;
    assert_eq!(output.matches(":BEGIN").count(), 1, "{output}");
}

#[test]
fn what_is_printed_and_what_is_dropped_add_up() {
    needs_root!();
    let script = r#"syscall::getppid:entry /pid == $target/ { n++; trace("row\n"); @keys[n] = count(); kept[n] = 1; @kept = sum(kept[n]); }
        END { printa("key %@d\n", @keys); printa("kept %@d\n", @kept); }"#;
    let calls = if in_guest() { 5_000 } else { 100_000 };
    let mut tight = dtrace("-q -b 64k -x aggsize=16k -x dynvarsize=16k -n");
    let Finished { stdout, stderr, .. } =
        finish(tight.args([script, "-c", &format!("{WORKLOAD} getppid {calls}")])).success();
    let dropped = |kind: &str| -> usize {
        let drops =
            stderr.lines().filter_map(|line| line.strip_prefix("dtrace: ")?.split_once(' '));
        drops
            .filter(|(_, what)| what.starts_with(kind))
            .map(|(count, _)| count.parse::<usize>().unwrap())
            .sum()
    };
    let kept: usize =
        stdout.lines().find_map(|it| it.strip_prefix("kept ")).unwrap().parse().unwrap();
    assert!(dropped("aggregation drop") > 0 && dropped("dynamic variable drop") > 0, "{stderr}");
    assert_eq!(stdout.matches("row").count() + dropped("drop"), calls);
    assert_eq!(stdout.matches("key 1").count() + dropped("aggregation drop"), calls);
    assert_eq!(kept + dropped("dynamic variable drop"), calls);
}
