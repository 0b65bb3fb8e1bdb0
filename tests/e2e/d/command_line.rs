//! dtrace's flags, messages and exit statuses.

use std::fs;

use super::*;

#[test]
fn a_mistake_is_shown_with_its_line_and_its_cure() {
    let refused =
        |script: &str, words: &[&str]| finish(dtrace("-e -n").arg(script)).exits(1, words).stderr;
    let message = refused("BEGIN\n{\n\ttrace(1 +);\n}", &["line 3: syntax error"]);
    assert!(message.ends_with("   trace(1 +);\n            ^ expected a value\n"), "{message}");
    refused("mib:::tcpInErrs {}", &["the provider mib is not supported"]);
    refused("syscall::raed:entry {}", &["does not match any probes", "-Z"]);
    refused("BEGIN { system(\"ls\"); }", &["no action that changes"]);
    refused("BEGIN { curthread->pid = 1; }", &["cannot be assigned"]);
    refused("BEGIN { trace(uregs[42]); }", &["no such register"]);
    refused("BEGIN { trace(curlwpsinfo->pr_name[16]); }", &["from 0 to 15"]);
    refused("BEGIN { trace($1); }", &["$1 has no value"]);
    refused("BEGIN { trace(sizeof(`)); }", &["must follow the backquote"]);
    refused("BEGIN { printf(\"%s\", 1); }", &["%s cannot show an integer"]);
    refused("#pragma D option grabanon\nBEGIN {}", &["grabanon is unknown, or not supported"]);
    refused(&format!("BEGIN {{ trace({}1); }}", "(".repeat(5000)), &["nested more than 200 deep"]);
    finish(&mut dtrace("-y")).exits(2, &["-y is unknown"]);
    finish(&mut dtrace("-x strsize=1 -n BEGIN")).exits(1, &["strsize cannot be", "from 2 to"]);
    finish(&mut dtrace("-s /nonexistent.d")).exits(1, &["cannot read /nonexistent.d"]);
}

#[test]
fn probes_are_listed_by_each_part_of_their_names() {
    let listed = |words: &str| -> Vec<String> {
        let lines = finish(&mut dtrace(words)).success().stdout;
        lines
            .lines()
            .skip(1)
            .map(|line| line.split_whitespace().skip(1).collect::<Vec<_>>().join(" "))
            .collect()
    };
    assert_eq!(listed("-l -P dtrace"), ["dtrace BEGIN", "dtrace END", "dtrace ERROR"]);
    assert_eq!(listed("-l -f getpp?d"), ["syscall getppid entry", "syscall getppid return"]);
    assert_eq!(listed("-l -n io::start -n profile-997"), ["io start", "profile profile-997"]);
    assert_eq!(listed("-Z -l -m nothing"), [""; 0]);
    assert!(listed("-l").len() > 600);
}

#[test]
fn a_script_runs_by_its_first_line_in_any_usual_encoding() {
    needs_root!();
    let (folder, body) = (
        Folder::new(),
        "#pragma D option quiet\n\nBEGIN /* why */\n{ printf(\"%d %s\", $1 + 1, $$2); exit(4); }\n",
    );
    for line in [
        format!("{} -Z -s", own_dtrace().display()),
        format!("{} dtrace -s", tracer_path().display()),
    ] {
        assert_eq!(
            finish(&mut command(folder.script("run.d", &format!("#!{line}\n{body}")), "41 a"))
                .exits(4, &[])
                .stdout,
            "42 a\n"
        );
    }
    let utf16 = format!("\u{feff}{body}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    for bytes in
        [body.replace('\n', "\r\n").into_bytes(), format!("\u{feff}{body}").into_bytes(), utf16]
    {
        fs::write(folder.join("variant.d"), bytes).unwrap();
        assert_eq!(
            finish(&mut dtrace(&format!("-s {} 41 a", folder.join("variant.d"))))
                .exits(4, &[])
                .stdout,
            "42 a\n"
        );
    }
}

#[test]
fn host_only_the_preprocessor_runs_and_a_file_keeps_what_it_had() {
    needs_root!();
    let folder = Folder::new();
    let (script, out) = (
        folder.script("a.d", "#define TWICE(x) (2 * x)\nBEGIN { trace(TWICE(N)); exit(0); }\n"),
        folder.join("out"),
    );
    for number in [1, 2] {
        finish(&mut dtrace(&format!("-qC -DN={number} -s {script} -o {out}"))).success();
    }
    assert_eq!(fs::read_to_string(out).unwrap(), "2\n4\n");
}

#[test]
fn without_quiet_each_firing_has_a_line_and_a_signal_runs_end() {
    needs_root!();
    let mut tracing =
        Process::start(dtrace("-n").arg("BEGIN { trace(7); } END { trace(\"bye\"); }"));
    tracing.says("matched 2 probes");
    assert_eq!(tracing.prints("FUNCTION"), "CPU     ID                    FUNCTION:NAME");
    assert_eq!(
        &tracing.prints("BEGIN")[3..],
        "      1                           :BEGIN           7"
    );
    tracing.signal(rustix::process::Signal::INT);
    assert!(tracing.finish().success().stdout.contains(":END   bye"));
}

#[test]
fn host_only_a_targets_name_cannot_steer_the_terminal_and_the_script_can() {
    needs_root!();
    let folder = Folder::new();
    let program = folder.copy_program(WORKLOAD, "a\x1b[2J");
    let script = folder.script("a.d", r#"syscall::getppid:entry /pid == $target/ { printf("%s%s\n", "\033[1m", execname); @[execname] = count(); }"#);
    let mut terminal = command("script", "/dev/null -qec");
    let shown =
        finish(terminal.arg(format!(
            "{} dtrace -qs {script} -c '{program} getppid 1'",
            tracer_path().display()
        )))
        .success()
        .stdout;
    assert_eq!(
        (shown.matches('\x1b').count(), shown.matches("a\\x1b[2J").count()),
        (1, 2),
        "{shown}"
    );
}

#[test]
fn an_output_that_is_full_is_named() {
    finish(&mut dtrace("-l -o /dev/full")).exits(1, &["/dev/full", "free some space"]);
}

#[test]
fn a_second_signal_ends_a_script_whose_reader_has_stopped() {
    needs_root!();
    let folder = Folder::new();
    let pipe = folder.join("pipe");
    finish(&mut command("mkfifo", &pipe)).success();
    let _reader = std::fs::File::options().read(true).write(true).open(&pipe).unwrap();
    let mut dtrace = dtrace(&format!("-o {pipe} -n"));
    let mut tracing =
        Process::start(dtrace.arg(r#"BEGIN, tick-1ms { printf("%60000d%60000d", 1, 2); }"#));
    tracing.says("matched");
    eventually("the end", || {
        tracing.signal(rustix::process::Signal::INT);
        std::thread::sleep(std::time::Duration::from_millis(300));
        !tracing.is_running()
    });
    tracing.finish().exits(1, &[&pipe]);
}
