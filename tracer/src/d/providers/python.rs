//! The `python` provider: two probes that every CPython has, whether it was built with them or not.

use tracer_ebpf::python::SCRIPT_TEXT_BYTES;

use super::{Catalog, Hook, Part, Provider, Runtime, Search, Site};

const RUNTIME: Runtime = Runtime {
    collector: "python",
    queue_events: "script_python_probe",
    take_event: "script_python_event",
    event_line: "script_python_line",
};
/// An event is the address of the names of a file and a function, with its kind in the low bits.
const FILE: &str = "(char *)(uint64_t)(__item & ~7)";

pub struct Python;

impl Provider for Python {
    fn find(&mut self, catalog: &mut Catalog, search: &mut Search<'_>) -> Result<(), String> {
        if search.description.family() != "python" {
            return Ok(());
        }
        let provider = search.description.text(Part::Provider).trim_end_matches('*');
        let pid = provider["python".len()..].parse().ok();
        let is_in_process = pid.map_or("1".into(), |pid| format!("pid == {pid}"));
        let arguments = [FILE, &format!("{FILE} + {SCRIPT_TEXT_BYTES}L"), "(int)__event_line"];
        for (name, kind) in [("function-entry", 1), ("function-return", 0)] {
            let site = Site::new(provider, name, Hook::Runtime(&RUNTIME), &arguments)
                .when(format!("(__item & 3) == {kind} && {is_in_process}"));
            let index = catalog.add(Site { pid, next_item: Some("__next_event"), ..site });
            if search.description.matches(Part::Name, name) {
                search.add(index, [0].into());
            }
        }
        Ok(())
    }
}
