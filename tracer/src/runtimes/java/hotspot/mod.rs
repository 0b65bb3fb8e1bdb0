//! Finding HotSpot in a file, attaching to it, and naming the frames that its walker describes.

mod compiled;
mod entries;
mod flags;
mod layout;
mod methods;
mod stream;
mod structs;
#[cfg(all(test, target_arch = "x86_64"))]
mod tests;
mod threads;

use std::collections::BTreeMap;
use std::sync::Arc;

use object::{Object, ObjectSymbol};
use serde::{Deserialize, Serialize};
use tracer_ebpf::runtimes::java::{Code, HotSpot};
use tracer_ebpf::walk::{Details, Layout};
use zerocopy::{FromBytes, IntoBytes};

use self::compiled::CompiledMethods;
use self::methods::Methods;
use self::stream::Encoding;
use self::structs::Structs;
use self::threads::Threads;
use super::JVM;
use crate::backend::ebpf::stacks::managed::{RuntimeFile, RuntimeProcess, Unreadable};
use crate::model::name::{Comm, ThreadName, cut, printable};
use crate::model::profile::{Frame, FrameKind};
use crate::symbols::Module;
use crate::system::memory::Memory;

/// The JVM describes its structures, but not its interpreter's frames nor its encodings.
const VERSIONS: [i32; 3] = [17, 21, 25];
const VERSION: &str = "Abstract_VM_Version::_vm_major_version";
const MAX_STUB_NAME_BYTES: usize = 100;

/// A `libjvm.so`.
#[derive(Clone, Serialize, Deserialize)]
struct Library {
    /// The addresses of the `gHotSpotVM…` variables, by the rest of their names.
    exports: BTreeMap<String, u64>,
    has_symbols: bool,
}

struct Jvm {
    memory: Arc<dyn Memory>,
    walker: HotSpot,
    methods: Methods,
    compiled: CompiledMethods,
    /// Frames are named even if threads cannot be.
    threads: Option<Threads>,
    has_symbols: bool,
}

/// Returns the JVM that is in a file.
pub fn recognise(module: &Arc<Module>) -> Option<Result<Arc<dyn RuntimeFile>, String>> {
    Some(Ok(Arc::new(Library::read(module)?)))
}

impl Library {
    fn read(module: &Module) -> Option<Self> {
        if !module.name.starts_with(JVM) {
            return None;
        }
        module.with_elf(|elf| {
            let exports = elf.dynamic_symbols().filter_map(|symbol| {
                let name = symbol.name().ok()?.strip_prefix("gHotSpotVM")?;
                symbol.is_definition().then(|| (name.into(), symbol.address()))
            });
            let exports = exports.take(100).collect();
            Some(Self { exports, has_symbols: elf.symbols().next().is_some() })
        })
    }

    fn open(&self, memory: Arc<dyn Memory>, bias: u64) -> Result<Jvm, Unreadable> {
        let note = |reason| format!("the frames of a JVM have no names: {reason}");
        let so_far = |reason| Unreadable::SoFar(note(reason));
        let structs = Structs::read(&*memory, &self.exports, bias).map_err(so_far)?;
        let version: i32 = structs.value(&*memory, VERSION).map_err(so_far)?;
        if VERSIONS.contains(&version) {
            return self.open_known(&structs, version, memory).map_err(so_far);
        }
        let reason = format!("this is version {version}, and tracer knows {VERSIONS:?}");
        // It is 0 while the JVM is starting.
        Err(if version > 0 { Unreadable::ForGood(note(reason)) } else { so_far(reason) })
    }

    fn open_known(
        &self,
        structs: &Structs,
        version: i32,
        memory: Arc<dyn Memory>,
    ) -> Result<Jvm, String> {
        let encoding = Encoding::of_version(version);
        let walker = layout::read(structs, &*memory)?;
        let [is_compressed, records_all] =
            flags::read(structs, &*memory, ["UseCompressedOops", "DebugNonSafepoints"])?;
        Ok(Jvm {
            methods: Methods::new(structs, walker.method, encoding)?,
            compiled: CompiledMethods::new(structs, walker.blob, encoding, records_all)?,
            threads: Threads::new(structs, version, is_compressed).ok(),
            has_symbols: self.has_symbols,
            walker,
            memory,
        })
    }
}

impl RuntimeFile for Library {
    fn attach(
        self: Arc<Self>,
        memory: Arc<dyn Memory>,
        bias: u64,
    ) -> Result<Box<dyn RuntimeProcess>, Unreadable> {
        Ok(Box::new(self.open(memory, bias)?))
    }
}

impl RuntimeProcess for Jvm {
    fn layout(&self) -> Layout {
        Layout::of(&self.walker)
    }

    fn frames(&mut self, _: u64, details: Details) -> Option<Vec<Frame>> {
        let memory = &*self.memory;
        match Code::decode(details)? {
            Code::Interpreted { method, identity, position } => {
                let bytecode = (position as u32).checked_sub(1);
                Some(vec![self.methods.frame(memory, method, Some(identity), bytecode)?])
            }
            Code::Compiled { blob, compile_id, offset, is_leaf } => {
                self.compiled.frames(memory, &mut self.methods, blob, compile_id, offset, is_leaf)
            }
            Code::Interpreter => Some(vec![own_frame("[interpreter]")]),
            Code::CallStub => Some(vec![own_frame("[call stub]")]),
            Code::Stub { blob, name, is_returned_to } => {
                let text = memory.c_string(name)?;
                let text = printable(cut(&text, MAX_STUB_NAME_BYTES));
                let frame = match is_returned_to && text.starts_with("StubRoutines") {
                    true => own_frame("[frames on the heap]"),
                    false => own_frame(&format!("[{text}]")),
                };
                (field(memory, blob, self.walker.blob.name) == Some(name)).then(|| vec![frame])
            }
        }
    }

    fn thread_name(&mut self, thread_pointer: u64) -> Option<ThreadName> {
        self.threads.as_mut()?.name(&*self.memory, &self.methods, thread_pointer)
    }

    fn thread_role(&self, name: Comm) -> Option<Frame> {
        threads::role(name).filter(|_| !self.has_symbols).map(own_frame)
    }
}

/// Makes a frame that is the JVM's own, though not in its file.
fn own_frame(name: &str) -> Frame {
    Frame::named(FrameKind::Native, JVM, name, 0)
}

/// Reads a field of the structure at `base`.
fn field<T: FromBytes + IntoBytes>(memory: &dyn Memory, base: u64, offset: u32) -> Option<T> {
    memory.read(base.checked_add(offset.into())?)
}
