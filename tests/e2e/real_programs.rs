//! Real programs, beside strace and beside their own accounts.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;

use crate::harness::*;

/// strace counts a call when it returns, and these never do.
const NEVER_RETURN: [&str; 2] = ["exit", "exit_group"];

/// Both watch the same run, so even calls whose number depends on timing must agree.
fn agrees_with_strace(program: &str, arguments: &[&str]) {
    let (folder, name) = (Folder::new(), unique_name('r') + &arguments.len().to_string());
    let alias = folder.join(&name);
    std::os::unix::fs::symlink(program, &alias).unwrap();
    let tracer = attach(&format!("--comm {name} -c syscall"));
    let table = folder.join("strace.txt");
    finish(
        command("/usr/bin/strace", &format!("-f -c -U calls,name -o {table} {alias}"))
            .args(arguments),
    )
    .success();

    let table = std::fs::read_to_string(table).unwrap();
    let mut expected: BTreeMap<&str, u64> = (table.lines())
        .filter_map(|line| line.trim().split_once(' '))
        .filter_map(|(count, name)| Some((name, count.parse().ok()?)))
        .collect();
    assert!(expected.remove("total").unwrap() > 50);
    let report = tracer.interrupt().complete();
    let mut counts = report.counts("syscall");
    counts.retain(|name, _| !NEVER_RETURN.contains(name));
    // `--comm` matches within the first `execve`, after it was entered.
    *counts.entry("execve").or_default() += 1;
    assert_eq!(counts, expected);
}

/// Answers one request on loopback with a body of a megabyte; gives the URL.
fn serve_once() -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}/", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        let (mut stream, _) = listener.accept().unwrap();
        BufReader::new(&stream).lines().find(|line| line.as_ref().unwrap().is_empty());
        write!(stream, "HTTP/1.1 200 OK\r\nContent-Length: 1000000\r\n\r\n").unwrap();
        stream.write_all(&vec![b'x'; 1_000_000]).unwrap();
    });
    url
}

#[test]
fn curl_agrees_with_strace() {
    needs_root!();
    agrees_with_strace(
        "/usr/bin/curl",
        &["-sS", "--noproxy", "*", "-o", "/dev/null", &serve_once()],
    );
}

#[test]
fn python_agrees_with_strace() {
    needs_root!();
    let script = "import json, subprocess, threading
t = threading.Thread(target=subprocess.run, args=[['true']]); t.start(); t.join(); print(json.dumps([1]))";
    agrees_with_strace(PYTHON, &["-I", "-c", script]);
}

#[test]
fn a_pipeline_agrees_with_strace() {
    needs_root!();
    let script = "import os; os.system('seq 20000 | sort -r | uniq | wc -l')";
    agrees_with_strace(PYTHON, &["-c", script]);
}

#[test]
fn run_counts_what_strace_counts() {
    needs_root!();
    let strace =
        finish(&mut command("/usr/bin/strace", &format!("-c -U calls,name {WORKLOAD} getppid 9")));
    let total = strace.stderr.lines().find_map(|line| line.strip_suffix(" total")).unwrap();
    let (report, _) = run("-c syscall", WORKLOAD, &["getppid", "9"]);
    let exit_group = 1;
    assert_eq!(
        report.0["reports"]["syscall"]["total"],
        total.trim().parse::<u64>().unwrap() + exit_group
    );
}

#[test]
fn socket_bytes_are_those_that_curl_reports() {
    needs_root!();
    let sizes = "%{size_request} %{size_header} %{size_download}";
    let arguments = ["-sS", "--noproxy", "*", "-o", "/dev/null", "-w", sizes, &serve_once()];
    let (report, printed) = run("-c timeline", "curl", &arguments);
    let sizes: Vec<u64> = printed.split_whitespace().map(|size| size.parse().unwrap()).collect();
    let sums = ["WRITE", "READ"].map(|op| report.amounts(op).iter().sum::<u64>());
    assert_eq!(sums, [sizes[0], sizes[1] + sizes[2]]);
}
