//! Mistakes on the command line. None of these needs root.

use std::process::Command;

/// Asserts the exit status, and that the one message has all the `words`.
fn refused(arguments: &str, status: i32, words: &[&str]) {
    let folder = tempfile::tempdir().unwrap();
    let mut tracer = Command::new(env!("CARGO_BIN_EXE_tracer"));
    let output = tracer.args(arguments.split(' ')).current_dir(&folder).output().unwrap();
    let message = String::from_utf8(output.stderr).unwrap();
    assert_eq!(output.status.code(), Some(status), "{arguments}: {message}");
    assert_eq!(message.matches("error:").count(), 1, "{message}");
    assert!(!message.contains("Tracing..."), "{message}");
    for word in words {
        assert!(message.contains(word), "{word:?} is not in: {message}");
    }
    assert!(output.stdout.is_empty());
    assert_eq!(folder.path().read_dir().unwrap().count(), 0, "{arguments} left a file");
}

#[test]
fn a_pid_that_does_not_exist() {
    refused("attach 2147483647 -o out.txt", 1, &["no process has pid 2147483647", "pgrep"]);
    refused("attach 0", 2, &["'0'"]);
    refused("attach nginx", 2, &["'nginx'", "--comm"]);
}

#[test]
fn no_target() {
    refused("attach", 2, &["nothing to trace", "--comm"]);
}

#[test]
fn an_unknown_collector() {
    refused("attach 2147483647 -c syscall,futx", 2, &["'futx'", "futex"]);
}

#[test]
fn a_bad_duration() {
    for duration in ["soon", "-5", "10x"] {
        refused(&format!("attach 2147483647 -d {duration}"), 2, &[duration, "500ms"]);
    }
    refused("run -d 0 -- true", 2, &["more than zero"]);
}

#[test]
fn an_option_of_requests_that_could_have_no_effect() {
    for option in ["--follow", "--no-payload", "--route=/a"] {
        let name = option.split('=').next().unwrap();
        refused(&format!("attach 2147483647 --backend dtrace {option}"), 2, &[name, "DTrace"]);
        refused(&format!("run --backend ebpf -c cpu {option} -- true"), 2, &[name, "-c requests"]);
    }
    refused("run --backend ebpf --no-payload --route /a -- true", 2, &["--route", "--no-payload"]);
    refused("attach 2147483647 --backend dtrace -c requests", 2, &["DTrace", "requests"]);
}

#[test]
fn a_bad_pattern() {
    refused("attach 2147483647 --route users", 2, &["--route", "start with a slash"]);
    refused("attach --comm [a", 2, &["[a", "missing ']'"]);
}

#[test]
fn an_unwritable_output() {
    refused("attach 2147483647 -o missing/out.csv", 1, &["missing/out.csv", "create its folder"]);
    refused("attach 2147483647 -o .", 1, &["Is a directory"]);
    refused("run -o good.txt -o missing/out.csv -- touch ran", 125, &["missing/out.csv"]);
}

#[test]
fn a_format_that_cannot_hold_the_collectors() {
    refused("run -c syscall,futex -o calls.csv -- true", 2, &["one table", "syscall,futex"]);
    refused("run -c timeline,futex -o run.csv -- true", 2, &["no output can hold futex"]);
    refused("run -c cpu,offcpu -o both.svg -- true", 2, &["one profile", "cpu,offcpu"]);
    refused("run -c futex --out-dir sets -- true", 2, &["futex"]);
    refused("run --repeat -- true", 2, &["--out-dir"]);
    refused("run -c timeline --latency -- true", 2, &["--latency", "-c syscall"]);
}
