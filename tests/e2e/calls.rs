//! The call tables.

use std::collections::BTreeMap;

use serde_json::json;

use crate::harness::*;

#[test]
fn a_million_calls_are_a_million() {
    needs_root!();
    let (report, _) = trace("-c syscall", "getppid 1000000");
    assert_eq!(report.0["schema"], 1);
    assert_eq!(report.0["session"]["backend"], "ebpf");
    let row = &report.complete().0["reports"]["syscall"]["rows"][0];
    assert_eq!((&row["name"], &row["count"]), (&json!("getppid"), &json!(1_000_000)));
    assert_eq!(row["number"], libc::SYS_getppid);
    assert!(row.get("errors").is_none());
}

#[test]
fn odd_numbers_get_no_wrong_name() {
    needs_root!();
    let printed =
        finish(&mut tracer(&format!("run -c syscall -- {WORKLOAD} odd-numbers"))).success().stdout;
    let count = |label: &str| -> u64 {
        let row = printed.lines().find(|line| line.ends_with(label));
        row.unwrap_or_else(|| panic!("no {label} in {printed}"))[..6].trim().parse().unwrap()
    };
    assert_eq!([" ??? (-1)", " ??? (100000)", " ??? (500)"].map(count), [3, 5, 7]);
    if cfg!(target_arch = "x86_64") {
        assert_eq!(count(" getpid (20) [i386]"), 11);
        assert!(!printed.contains("writev"));
    }
}

#[test]
fn operations_are_counted_across_flags_and_abis() {
    needs_root!();
    let report = trace("-c futex,fcntl,socketcall", "operations").0.complete();
    let in_32_bits = u64::from(cfg!(target_arch = "x86_64"));
    let futex = [("FUTEX_WAKE", 700 + in_32_bits), ("FUTEX_WAIT", 300)];
    assert_eq!(report.counts("futex"), BTreeMap::from(futex));
    let fcntl = [("F_GETFL", 4 + in_32_bits), ("F_GET_SEALS", 2), ("???", 1)];
    assert_eq!(report.counts("fcntl"), BTreeMap::from(fcntl));
    let sockets = [json!({"name": "SYS_GETSOCKNAME", "number": 6, "count": 5 + in_32_bits})];
    assert_eq!(report.list("socketcall", "rows"), sockets);
}

#[test]
fn latency_gives_errors_and_times() {
    needs_root!(alone);
    let (report, printed) = trace("-c syscall --latency", "sleep-and-fail");
    let (sleep, failing) =
        (report.row("syscall", "clock_nanosleep"), report.row("syscall", "fchdir"));
    assert_eq!([&sleep["count"], &sleep["returned"], &sleep["errors"]], [10, 10, 0]);
    assert_eq!([&failing["count"], &failing["errors"]], [7, 7]);

    // The workload's own clock bounds the total from above, and the request from below.
    let elapsed: u64 = printed.trim().parse().unwrap();
    let [total, median, longest] =
        ["total_ns", "p50_ns", "max_ns"].map(|key| sleep[key].as_u64().unwrap());
    assert!((200_000_000..=elapsed).contains(&total), "{total} of {elapsed}");
    assert!(19_000_000 <= median && median <= longest && longest <= total - 170_000_000, "{sleep}");
    assert!(report.row("syscall", "exit_group")["p50_ns"].is_null());
}

#[test]
fn top_keeps_the_largest_rows_and_the_whole_total() {
    needs_root!();
    let (report, _) = trace("-c futex --top 1", "operations");
    assert_eq!(report.counts("futex").into_keys().collect::<Vec<_>>(), ["FUTEX_WAKE"]);
    assert_eq!(report.0["reports"]["futex"]["total"], report.counts("futex")["FUTEX_WAKE"] + 300);
}
