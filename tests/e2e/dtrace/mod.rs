//! The DTrace backend, with tracer as its dtrace; or under `cargo xtask dtrace` with a real one. A
//! stand-in is only for the ways in which dtrace can fail.

#[cfg(target_arch = "x86_64")]
mod beside_ebpf;
#[cfg(target_arch = "x86_64")]
mod identity;
mod supervision;

const DTRACE: &str = "--backend dtrace";

/// Those that the dtrace of the tests can run.
#[cfg(target_arch = "x86_64")]
fn dialects() -> impl Iterator<Item = &'static str> {
    let all = ["macos", "freebsd", "illumos", "linux"].into_iter();
    all.filter(|name| *name == "linux" || crate::harness::real_dtrace().is_none())
}
