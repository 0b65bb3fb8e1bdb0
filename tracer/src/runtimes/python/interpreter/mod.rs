//! Recognising a CPython in a file: its version, its layouts, and where to probe it.

mod dispatch;
mod evaluator;
mod sites;
mod tasks;
mod version;

use std::ops::Range;

use object::{Object, ObjectSymbol};
use tracer_ebpf::python as shared;

pub use self::sites::Sites;
pub use self::version::Version;
use crate::symbols::code::Code;
use crate::symbols::{Elf, Module, usdt};

pub struct Interpreter {
    pub version: Version,
    /// It was built with a JIT, which may be off.
    pub has_jit: bool,
    /// What the kernel programs need.
    pub shared: shared::Interpreter,
    /// Where to probe for exact calls, or why that cannot be done.
    pub sites: Result<Sites, String>,
    /// The file offsets of the evaluator's parts, in order.
    evaluator: Vec<Range<u64>>,
    /// Those of the garbage collector's main function, if a USDT probe shows where that is.
    collector: Vec<Range<u64>>,
}

impl Interpreter {
    /// Reads the CPython in a file. Returns `None` if the file has none, and an error if it has one
    /// that tracer cannot read.
    pub fn find(module: &Module) -> Option<Result<Self, String>> {
        module.with_elf(|elf| {
            let evaluator = evaluator::NAMES.iter().find_map(|name| symbol(elf, name))?;
            Some(Self::read(elf, &Code::new(elf, module), evaluator))
        })
    }

    fn read(elf: &Elf<'_>, code: &Code<'_>, evaluator: u64) -> Result<Self, String> {
        let version = Version::of(elf)?;
        let unexpected = || format!("this Python {version} is not laid out as tracer expects");
        let runtime = version.runtime(elf, code).ok_or_else(unexpected)?;
        let parts = evaluator::parts(elf, code, evaluator).ok_or_else(unexpected)?;

        let offset = |address| code.offset(address).ok_or_else(unexpected);
        let from_bias = offset(evaluator)?.wrapping_sub(evaluator);
        let in_file = |part: &Range<u64>| Ok(offset(part.start)?..offset(part.end - 1)? + 1);
        let mut offsets = parts.iter().map(in_file).collect::<Result<Vec<_>, String>>()?;
        offsets.sort_by_key(|part| part.start);
        let shared = shared::Interpreter {
            head: runtime.head.wrapping_add(from_bias),
            lock: runtime.lock.map_or(0, |lock| lock.wrapping_add(from_bias)),
            evaluator: evaluator::covering_ranges(&offsets),
            layout: runtime.layout,
            tasks: tasks::layout(elf, version, &runtime.layout, from_bias).unwrap_or_default(),
            line_format: version.line_format(),
            padding: [0; 3],
        };
        let sites = Sites::find(elf, code, version, &parts, from_bias).ok_or_else(|| {
            format!("tracer cannot find where this Python {version} makes its calls")
        });
        let has_jit = symbol(elf, "_PyOptimizer_Optimize").is_some();
        let probes = usdt::probes(elf).into_iter();
        let collector = probes
            .filter(|probe| probe.provider == "python" && probe.name == "gc-start")
            .flat_map(|probe| code.parts_of_function(probe.address).unwrap_or_default())
            .filter_map(|part| in_file(&part).ok())
            .collect();
        Ok(Self { version, has_jit, shared, sites, evaluator: offsets, collector })
    }

    /// Returns whether this file offset is known to be in the garbage collector's main function.
    pub fn is_collector(&self, offset: u64) -> bool {
        self.collector.iter().any(|part| part.contains(&offset))
    }

    /// Returns whether this file offset is in any part of the evaluator.
    pub fn is_evaluator(&self, offset: u64) -> bool {
        let later = self.evaluator.partition_point(|part| part.start <= offset);
        self.evaluator[..later].last().is_some_and(|part| part.contains(&offset))
    }

    /// Returns whether tracer knows where this interpreter's GIL is, which it needs to see waits
    /// for it.
    pub fn has_readable_lock(&self) -> bool {
        self.shared.lock != 0 || self.shared.layout.interpreter_lock != shared::ABSENT
    }
}

/// Returns the address of a symbol that the file defines. Extension modules link against the
/// exported ones, so stripping leaves them.
fn symbol(elf: &Elf<'_>, name: &str) -> Option<u64> {
    let is_wanted = |symbol: &object::read::elf::ElfSymbol64<'_, '_, _, _>| {
        symbol.is_definition() && symbol.name_bytes() == Ok(name.as_bytes())
    };
    // A static program that loads no modules may export nothing.
    let exported = elf.dynamic_symbols().find(is_wanted);
    exported.or_else(|| elf.symbols().find(is_wanted)).map(|symbol| symbol.address())
}
