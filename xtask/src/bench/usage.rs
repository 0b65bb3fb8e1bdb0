//! What a running process takes.

use std::fs;

use anyhow::{Context, Result};

/// Returns the CPU time of all its threads so far.
pub fn cpu_seconds(pid: u32) -> Result<f64> {
    let stat = fs::read_to_string(format!("/proc/{pid}/stat"))?;
    let ticks = stat.rsplit(") ").next().unwrap_or_default().split(' ').skip(11).take(2);
    Ok(ticks.flat_map(str::parse::<f64>).sum::<f64>()
        / rustix::param::clock_ticks_per_second() as f64)
}

/// Resident memory, and that of eBPF maps and programs. What is mapped of those counts once.
pub fn megabytes(pid: u32) -> Result<f64> {
    let field = |text: &str, key| -> Option<f64> {
        text.lines()
            .find_map(|line| line.strip_prefix(key))?
            .split_whitespace()
            .next()?
            .parse()
            .ok()
    };
    let mut kernel = std::collections::HashMap::new();
    for descriptor in fs::read_dir(format!("/proc/{pid}/fdinfo"))? {
        let info = fs::read_to_string(descriptor?.path()).unwrap_or_default();
        let id = ["map_id:", "prog_id:"].map(|key| field(&info, key).map(|id| id as u64));
        kernel.extend(field(&info, "memlock:").map(|bytes| (id, bytes)));
    }
    let resident = field(&fs::read_to_string(format!("/proc/{pid}/status"))?, "VmRSS:");
    let mappings = fs::read_to_string(format!("/proc/{pid}/smaps"))?;
    let of_maps = mappings.split("anon_inode:bpf-map").skip(1);
    let mapped: f64 = of_maps.filter_map(|rest| field(rest, "Rss:")).sum();
    Ok(((resident.context("no VmRSS")? - mapped) * 1024.0 + kernel.values().sum::<f64>()) / 1e6)
}
