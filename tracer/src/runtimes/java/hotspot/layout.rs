//! What the walker needs to know of one JVM.

use bstr::ByteSlice;
use tracer_ebpf::runtimes::java::{BlobFields, CodeHeap, HotSpot, Interpreter, MethodFields, Span};

use super::structs::Structs;
use super::{entries, field};
use crate::system::memory::Memory;

const MAX_INTERPRETER_BYTES: u32 = 1 << 20;
/// The codelets that build frames have descriptions that end in these.
const ENTRY_KINDS: [&str; 4] =
    ["= zerolocals)", "= zerolocals_synchronized)", "= native)", "= native_synchronized)"];

/// Reads it. This fails until the JVM has generated its interpreter.
pub fn read(structs: &Structs, memory: &dyn Memory) -> Result<HotSpot, String> {
    let interpreter = interpreter(structs, memory)?;
    let (heaps, segment_shift) = heaps(structs, memory)?;
    let start: u64 = structs.value(memory, "CodeCache::_low_bound")?;
    let end: u64 = structs.value(memory, "CodeCache::_high_bound")?;
    Ok(HotSpot {
        code_cache: Span { start, bytes: end.saturating_sub(start) },
        heaps,
        interpreter,
        call_stub_return: structs.value(memory, "StubRoutines::_call_stub_return_address")?,
        blob: blob_fields(structs, segment_shift)?,
        method: MethodFields {
            const_method: structs.offset("Method::_constMethod")?,
            constant_pool: structs.offset("ConstMethod::_constants")?,
            code_size: structs.offset("ConstMethod::_code_size")?,
            bytecodes: structs.size("ConstMethod")?,
            pool_holder: structs.offset("ConstantPool::_pool_holder")?,
            class_name: structs.offset("Klass::_name")?,
        },
    })
}

fn blob_fields(structs: &Structs, segment_shift: u32) -> Result<BlobFields, String> {
    let has_addresses = structs.offset("CodeBlob::_code_begin").is_ok();
    let place = |address, distance| structs.offset(if has_addresses { address } else { distance });
    Ok(BlobFields {
        segment_shift,
        block_header: structs.size("HeapBlock")?,
        name: structs.offset("CodeBlob::_name")?,
        size: structs.offset("CodeBlob::_size")?,
        header_size: structs.offset("CodeBlob::_header_size")?,
        frame_size: structs.offset("CodeBlob::_frame_size")?,
        frame_complete: structs.offset("CodeBlob::_frame_complete_offset")?,
        nmethod_size: structs.size("nmethod")?,
        compile_id: structs.offset("nmethod::_compile_id")?,
        original_pc: structs.offset("nmethod::_orig_pc_offset")?,
        has_addresses: has_addresses.into(),
        code: place("CodeBlob::_code_begin", "CodeBlob::_code_offset")?,
        deoptimisers: [
            place("CompiledMethod::_deopt_handler_begin", "nmethod::_deopt_handler_offset")?,
            place("CompiledMethod::_deopt_mh_handler_begin", "nmethod::_deopt_mh_handler_offset")?,
        ],
    })
}

/// Returns the heaps of the code cache, and the logarithm of the size of their segments.
fn heaps(structs: &Structs, memory: &dyn Memory) -> Result<([CodeHeap; 3], u32), String> {
    let list = structs.value(memory, "CodeCache::_heaps")?;
    let count: u32 = structs.member(memory, list, "GrowableArrayBase::_len")?;
    let pointers = structs.member(memory, list, "GrowableArray<int>::_data")?;
    let mut heaps = [CodeHeap::default(); 3];
    let mut segment_shift = 0;
    for (index, heap) in (0..count).zip(&mut heaps) {
        let address: u64 = field(memory, pointers, 8 * index).ok_or("it has no code cache")?;
        let bound = |space, bound| -> Result<u64, String> {
            structs.member(memory, address.wrapping_add(structs.offset(space)?.into()), bound)
        };
        let start = bound("CodeHeap::_memory", "VirtualSpace::_low_boundary")?;
        let end = bound("CodeHeap::_memory", "VirtualSpace::_high_boundary")?;
        heap.reserved = Span { start, bytes: end.saturating_sub(start) };
        heap.segment_map = bound("CodeHeap::_segmap", "VirtualSpace::_low_boundary")?;
        segment_shift = structs.member(memory, address, "CodeHeap::_log2_segment_size")?;
    }
    Ok((heaps, segment_shift))
}

fn interpreter(structs: &Structs, memory: &dyn Memory) -> Result<Interpreter, String> {
    let queue = structs.value(memory, "AbstractInterpreter::_code")?;
    let start: u64 = structs.member(memory, queue, "StubQueue::_stub_buffer")?;
    let used: u32 = structs.member(memory, queue, "StubQueue::_queue_end")?;
    let limit: u32 = structs.member(memory, queue, "StubQueue::_buffer_limit")?;
    // Once it is complete, the JVM gives the rest of its room back.
    if used != limit || used > MAX_INTERPRETER_BYTES {
        return Err("it has not generated its interpreter".into());
    }
    let mut entries = [None; 4];
    let mut offset = 0;
    while offset < used {
        let codelet = start.wrapping_add(offset.into());
        let size: u32 = structs.member(memory, codelet, "InterpreterCodelet::_size")?;
        let size = size.max(16).min(used - offset);
        let description = structs.member(memory, codelet, "InterpreterCodelet::_description")?;
        let description = memory.c_string(description).unwrap_or_default();
        if let Some(kind) = ENTRY_KINDS.iter().position(|kind| description.ends_with_str(kind)) {
            let code = memory.bytes(codelet, size.min(512) as usize).unwrap_or_default();
            entries[kind] = entries::read(&code, offset);
        }
        offset += size;
    }
    let [Some((first, register)), Some((second, _)), Some((third, _)), Some((fourth, _))] = entries
    else {
        return Err("its interpreter builds frames in an unknown way".into());
    };
    Ok(Interpreter {
        code: Span { start, bytes: used.into() },
        entries: [first, second, third, fourth],
        caller_sp_register: register.into(),
    })
}
