//! The collectors. Each has its tables, what it asks of each backend, its report and its metrics.

pub mod calls;
pub mod cpu;
mod faults;
mod io_stacks;
pub mod memory;
pub mod offcpu;
mod profile;
pub mod requests;
pub mod summary;
mod syscall_stacks;
pub mod timeline;
pub mod wakeup;

use crate::collector::Collector;
use crate::model::cost::Shed;
use crate::model::plan::Needs;
use crate::model::profile::StackValue;
use crate::model::table::Declaration;
use crate::runtimes;

const OWN: &[&[Collector]] = &[
    &[summary::COLLECTOR],
    &[requests::COLLECTOR],
    &[timeline::COLLECTOR],
    calls::COLLECTORS,
    &[cpu::COLLECTOR],
    &[offcpu::COLLECTOR],
    &[syscall_stacks::COLLECTOR],
    &[io_stacks::COLLECTOR],
    &[faults::COLLECTOR],
    &[memory::COLLECTOR],
    &[wakeup::COLLECTOR],
];

/// The collectors that the daemon keeps for each process. Its others count only by group.
pub const BY_PROCESS: [&str; 4] = [
    summary::COLLECTOR.name,
    requests::COLLECTOR.name,
    cpu::COLLECTOR.name,
    memory::COLLECTOR.name,
];

/// Returns all collectors, those of the runtimes included.
pub fn all() -> impl Iterator<Item = &'static Collector> {
    let of_runtimes = runtimes::ALL.iter().map(|runtime| runtime.collectors());
    OWN.iter().copied().chain(of_runtimes).flatten()
}

/// Returns the collector with this name.
pub fn find(name: &str) -> Option<&'static Collector> {
    all().find(|collector| collector.name == name)
}

/// Returns the collectors that `needs` names.
pub fn wanted(needs: &Needs) -> impl Iterator<Item = &'static Collector> {
    all().filter(|collector| needs.has(collector.name))
}

/// Returns all tables that a slice can have.
pub fn tables() -> Vec<Declaration> {
    let own = all().flat_map(|collector| collector.tables).copied();
    own.chain([Declaration::of::<StackValue>(), Declaration::of::<Shed>()]).collect()
}

/// Adds what these collectors need of the eBPF backend, and what the runtimes need for any stacks.
#[cfg(target_os = "linux")]
pub fn set_up_ebpf(needs: &Needs, setup: &mut crate::backend::ebpf::setup::Setup) {
    wanted(needs).for_each(|collector| (collector.ebpf)(needs, setup));
    if setup.takes_stacks() {
        runtimes::ALL.iter().for_each(|runtime| runtime.set_up(setup));
    }
}
