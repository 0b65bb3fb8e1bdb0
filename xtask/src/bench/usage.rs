//! What a process takes.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result, bail};

/// The CPU time and the peak resident memory of a process that has ended.
pub struct Usage {
    pub seconds: f64,
    pub megabytes: f64,
}

impl Usage {
    /// The start of a command line that leaves them in its folder.
    pub const MEASURED: &str = "time -o usage -f '%U %S %M'";

    pub fn read(folder: &Path) -> Result<Self> {
        let text = fs::read_to_string(folder.join("usage"))?;
        let numbers = Vec::from_iter(text.split_whitespace().flat_map(str::parse::<f64>));
        let [user, kernel, kibibytes] = numbers[..] else { bail!("time says {text}") };
        Ok(Self { seconds: user + kernel, megabytes: kibibytes * 1024.0 / 1e6 })
    }
}

/// Returns for how long a CPU has been idle so far.
pub fn idle_seconds(cpu: u32) -> Result<f64> {
    let stat = fs::read_to_string("/proc/stat")?;
    let times = stat.lines().find_map(|line| line.strip_prefix(&format!("cpu{cpu} ")));
    let ticks: f64 =
        times.and_then(|times| times.split(' ').nth(3)).context("no such CPU")?.parse()?;
    Ok(ticks / rustix::param::clock_ticks_per_second() as f64)
}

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
