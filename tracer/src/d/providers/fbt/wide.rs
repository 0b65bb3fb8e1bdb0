//! Descriptions that match much of the kernel, such as `fbt:::`. Their probes share one program for
//! the entries and one for the returns, so their arguments have no types.

use std::fs;

use aya::util::KernelVersion;

use super::{RETURN_OFFSET, is_used_by_probes};
use crate::arch::Cpu;
use crate::d::providers::{Catalog, Hook, Part, Probe, Search, Site};
use crate::symbols::KernelSymbols;

/// The kernel refuses all the probes if one is on a function that this file does not have.
const TRACEABLE: &str = "/sys/kernel/tracing/available_filter_functions_addrs";
/// A probe on these can hang the machine: they run while a CPU is idle, or as part of every probe.
const UNSAFE: &str = "__ftrace_invalid_address__ arch_cpu_idle default_idle rcu_ rethook_ fprobe_ migrate_enable migrate_disable";
/// Clauses call these, so the kernel would skip their probes each time, and report that as loss.
const CALLED_BY_CLAUSES: &str =
    "_nofault array_map_lookup_elem lookup_elem_raw lookup_nulls_elem_raw";
const LEFT_OUT: &str = "a pattern this wide leaves out the kernel functions that probes use themselves, such as those of spin locks and RCU";
const ARGUMENTS_IN_REGISTERS: usize = 6;

/// Adds the probes that a description matches. An error says what is missing, and what to do.
pub fn find(catalog: &mut Catalog, search: &mut Search<'_>) -> Result<(), String> {
    if KernelVersion::current().is_ok_and(|version| version < KernelVersion::new(6, 7, 0)) {
        return Err(
            "before 6.7 Linux silently drops events when so many are probed; use a newer kernel"
                .into(),
        );
    }
    let earlier =
        catalog.sites.iter().find(|site| matches!(site.hook, Hook::KernelFunctions { .. }));
    let functions = earlier.map_or_else(list_functions, |site| Ok(site.probes.clone()))?;
    catalog.warnings.insert(LEFT_OUT.into());
    let description = search.description;
    let registers = Cpu::HOST.registers();
    for (name, arguments) in [
        ("entry", &registers.function_arguments[..ARGUMENTS_IN_REGISTERS]),
        ("return", &[RETURN_OFFSET, registers.return_value]),
    ] {
        if !description.matches(Part::Name, name) {
            continue;
        }
        let hook = Hook::KernelFunctions { is_return: name == "return" };
        let site = Site::new("fbt", name, hook, arguments);
        let has_kernel = description.names(&site);
        let index =
            catalog.add(Site { probes: functions.clone(), number: "__cookie".into(), ..site });
        let is_wanted = |probe: &Probe| {
            let has_module = has_kernel && probe.module == "vmlinux"
                || description.matches(Part::Module, &probe.module);
            has_module && description.matches(Part::Function, &probe.function)
        };
        let probes = (0..).zip(&catalog.sites[index].probes);
        search.add(index, probes.filter(|(_, probe)| is_wanted(probe)).map(|(n, _)| n).collect());
    }
    Ok(())
}

fn list_functions() -> Result<Vec<Probe>, String> {
    let listing = fs::read_to_string(TRACEABLE).map_err(|error| {
        format!("to probe so many, tracer needs {TRACEABLE}: {error}; mount tracefs there")
    })?;
    let symbols = KernelSymbols::read();
    Ok(listing.lines().filter_map(|line| probe(line, &symbols)).collect())
}

/// Reads a line such as `ffffffffc0a01010 ext4_sync_file [ext4]`, unless its function is left out.
fn probe(line: &str, symbols: &KernelSymbols) -> Option<Probe> {
    let mut words = line.split_whitespace();
    // The line has the place of the probe, but the kernel finds a cookie by the function's start.
    let address = symbols.start_of(u64::from_str_radix(words.next()?, 16).ok()?)?;
    let function = words.next()?;
    let module = words.next().map_or("vmlinux", |module| module.trim_matches(['[', ']']));
    let mut left_out = UNSAFE.split(' ').chain(CALLED_BY_CLAUSES.split(' '));
    let is_left_out = is_used_by_probes(function) || left_out.any(|part| function.contains(part));
    (!is_left_out).then(|| Probe {
        module: module.into(),
        function: function.into(),
        address,
        ..Probe::default()
    })
}
