//! The built-in variables that say where a CPU is in the machine: `chip`, `lgrp` and `pset`.

use std::fs;

use bstr::ByteSlice;

use crate::backend::ebpf::sys::cpus;

const CPUS: &str = "/sys/devices/system/cpu";

/// A name, and its value on a CPU.
type Variable = (&'static str, fn(usize) -> i32);

/// Linux has no processor sets, so `pset` is illumos's `PS_NONE`.
const VARIABLES: [Variable; 3] = [
    ("chip", |cpu| package_of(cpu).unwrap_or(-1)),
    ("lgrp", |cpu| node_of(cpu).unwrap_or(0)),
    ("pset", |_| -1),
];

/// Returns the declarations, in D, of those that the scripts mention. Each takes a file for each CPU.
pub fn prelude(scripts: &[impl AsRef<[u8]>]) -> String {
    let is_mentioned = |name| scripts.iter().any(|script| script.as_ref().contains_str(name));
    let declaration = |&(name, value): &Variable| {
        let values = Vec::from_iter((0..cpus() as usize).map(value));
        format!("inline int {name} = {};", by_cpu(&values, 0))
    };
    VARIABLES.iter().filter(|(name, _)| is_mentioned(name)).map(declaration).collect()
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
