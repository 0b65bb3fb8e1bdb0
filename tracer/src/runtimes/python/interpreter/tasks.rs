//! Where each version keeps what leads from one of asyncio's tasks to its coroutines. The figures
//! are `offsetof` in each version's headers.

use tracer_ebpf::python::Layout;
use tracer_ebpf::python::tasks::TaskLayout;

use super::{Version, symbol};
use crate::symbols::Elf;

/// The size of `PyObject` in a build that has the interpreter lock.
const HEADER_WITH_LOCK: u16 = 16;

/// Returns the layout of an interpreter's tasks, or `None` if tracer cannot read those.
pub fn layout(
    elf: &Elf<'_>,
    version: Version,
    objects: &Layout,
    from_bias: u64,
) -> Option<TaskLayout> {
    let (generator_frame, frame_globals, frame_locals) = match version {
        _ if objects.header != HEADER_WITH_LOCK => return None,
        Version(3, 8 | 9) => (16, 48, 360),
        Version(3, 10) => (16, 48, 352),
        Version(3, 11) => (80, 8, 72),
        Version(3, 12 | 13) => (72, 24, 72),
        Version(3, 14) => (72, 24, 80),
        _ => return None,
    };
    let (function_name, function_closure) = if version.1 < 10 { (64, 48) } else { (32, 72) };
    let place = |name| Some(symbol(elf, name)?.wrapping_add(from_bias));
    Some(TaskLayout {
        generator_types: [place("PyCoro_Type")?, place("PyGen_Type")?, place("PyAsyncGen_Type")?],
        minor: version.1.into(),
        generator_frame,
        frame_globals,
        frame_locals,
        function_name,
        function_closure,
        tuple_items: if version.1 < 14 { 24 } else { 32 },
        padding: 0,
    })
}
