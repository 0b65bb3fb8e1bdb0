//! The built-in variables that say where a CPU is in the machine: `chip`, `lgrp` and `pset`.

use std::fs;

const CPUS: &str = "/sys/devices/system/cpu";

/// Returns their declarations, in D. Linux has no processor sets, so `pset` is illumos's `PS_NONE`.
pub fn prelude() -> String {
    let cpus = 0..aya::util::nr_cpus().unwrap_or(1);
    let chips = Vec::from_iter(cpus.clone().map(|cpu| package_of(cpu).unwrap_or(-1)));
    let nodes = Vec::from_iter(cpus.map(|cpu| node_of(cpu).unwrap_or(0)));
    format!(
        "inline int chip = {}; inline int lgrp = {}; inline int pset = -1;",
        by_cpu(&chips, 0),
        by_cpu(&nodes, 0)
    )
}

/// A CPU that is offline has none.
fn package_of(cpu: usize) -> Option<i32> {
    let path = format!("{CPUS}/cpu{cpu}/topology/physical_package_id");
    fs::read_to_string(path).ok()?.trim().parse().ok()
}

/// A kernel without NUMA lists none.
fn node_of(cpu: usize) -> Option<i32> {
    let mut entries = fs::read_dir(format!("{CPUS}/cpu{cpu}")).ok()?.flatten();
    entries.find_map(|entry| entry.file_name().to_str()?.strip_prefix("node")?.parse().ok())
}

/// Returns D for the current CPU's value, by a binary search. `values` begin with that of CPU `first`.
fn by_cpu(values: &[i32], first: usize) -> String {
    if values.iter().all(|value| *value == values[0]) {
        return values[0].to_string();
    }
    let (low, high) = values.split_at(values.len() / 2);
    let middle = first + low.len();
    format!("(cpu < {middle} ? {} : {})", by_cpu(low, first), by_cpu(high, middle))
}

#[test]
fn cpus_in_a_row_with_one_value_take_one_test() {
    assert_eq!(by_cpu(&[0; 64], 0), "0");
    assert_eq!(by_cpu(&[0, 0, 1, -1], 0), "(cpu < 2 ? 0 : (cpu < 3 ? 1 : -1))");
}
