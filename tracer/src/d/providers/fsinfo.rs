//! The `fsinfo` provider: operations on open files. Linux has no tracepoints in its virtual file
//! system, so these are at the system calls.

use super::on_demand::OnDemand;
use super::syscall::{READS, WRITES, is_call};
use super::{Probe, Site};

pub const PROVIDER: OnDemand =
    OnDemand { name: "fsinfo", prelude: "", sites, is_partial: true, takes_pid: false };

/// For a read or a write, `arg1` is its bytes. For the rest it is the error, or 0.
fn sites() -> Vec<Site> {
    let on = |name, tracepoint, calls, descriptor, amount| {
        let file = format!("xlate<fileinfo_t *>(getf({descriptor}))");
        let site = Site::portable("fsinfo", name, tracepoint, &[&file, amount]);
        let probes = vec![Probe { function: format!("fop_{name}"), ..Probe::default() }];
        Site { probes, ..site }.when(format!("{} && getf({descriptor})", is_call(calls)))
    };
    let after = |name, calls, amount| on(name, "sys_exit", calls, "__argument[0]", amount);
    let bytes = "__has_failed ? 0 : __result";
    vec![
        after("read", READS, bytes),
        after("write", WRITES, bytes),
        after("readdir", "getdents getdents64", "__errno"),
        after("fsync", "fsync fdatasync", "__errno"),
        after("seek", "lseek", "__errno"),
        on("open", "sys_exit", "open openat openat2 creat", "__result", "0"),
        // Afterwards the file is gone.
        on("close", "sys_enter", "close", "__argument[0]", "0"),
    ]
}
