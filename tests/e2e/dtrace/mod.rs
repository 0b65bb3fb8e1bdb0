//! The DTrace backend, with tracer as its dtrace; or under `cargo xtask dtrace` with a real one. A
//! stand-in is only for the ways in which dtrace can fail.

#[cfg(target_arch = "x86_64")]
mod beside_ebpf;
mod supervision;
