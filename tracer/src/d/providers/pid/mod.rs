//! The `pid` provider: the entries and the returns of a process's functions.

mod ifunc;
mod instructions;

use self::instructions::Probed;
use super::{Catalog, Hook, Part, Place, Probe, Provider, Search, Site};
use crate::arch::Cpu;

/// A uprobe's cookie has the number of an entry probe and that of a return probe, each plus 1, and
/// then the offset in the function.
const COOKIE_PROBE_BITS: usize = 20;
const COOKIE_OFFSET_SHIFT: usize = 2 * COOKIE_PROBE_BITS;

pub struct Pid;

impl Provider for Pid {
    fn prelude(&self) -> &'static str {
        "inline int __return_probe = (__cookie >> 20 & 0xfffff) - 1;
        inline int64_t __return_offset = __cookie >> 40;"
    }

    fn find(&mut self, catalog: &mut Catalog, search: &mut Search<'_>) -> Result<(), String> {
        let description = search.description;
        if description.family() != "pid" {
            return Ok(());
        }
        let provider = description.text(Part::Provider);
        let name = description.text(Part::Name);
        let pid = provider["pid".len()..]
            .parse()
            .map_err(|_| "this provider needs a process; write pid$target, with -p or -c")?;
        if !name.is_empty() && name.bytes().all(|byte| byte.is_ascii_hexdigit()) {
            return Err(
                "a probe within a function is not supported; use its entry or its return".into()
            );
        }
        let files = catalog.files_of(pid);
        if files.is_empty() {
            return Err(format!(
                "the code of process {pid} cannot be read; check that it runs, and use sudo"
            ));
        }
        let mut add = |name, number: &str, arguments: &[&str]| {
            let site = Site::new(provider, name, Hook::Uprobes { pid, marker: None }, arguments);
            catalog.add(Site { probes: Vec::new(), number: number.into(), ..site })
        };
        let registers = Cpu::HOST.registers();
        let entry = add("entry", "__entry_probe", &registers.function_arguments);
        let exit = add("return", "__return_probe", &["__return_offset", registers.return_value]);
        for file in description.named_files(files) {
            let probed = instructions::find(&file, pid, description, &mut catalog.warnings)?;
            let place = |&(offset, within): &(u64, u64)| {
                let cookie = within << COOKIE_OFFSET_SHIFT;
                Place { file: file.clone(), offset, semaphore: 0, cookie }
            };
            for (side, index) in [entry, exit].into_iter().enumerate() {
                let probes = probed.iter().map(|Probed { name, is_alias, places }| Probe {
                    module: file.name.clone(),
                    function: name.clone(),
                    is_alias: *is_alias,
                    places: places[side].iter().map(place).collect(),
                    ..Probe::default()
                });
                let site = &mut catalog.sites[index];
                if description.matches(Part::Name, &site.name) {
                    search.add(index, site.include(probes, COOKIE_PROBE_BITS * side)?);
                }
            }
        }
        Ok(())
    }
}
