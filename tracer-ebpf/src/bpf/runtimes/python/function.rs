//! From a code object to the id of its function, which user space is told of the first time.
//!
//! The id is a hash of the names themselves, and is worked out anew each time. Nothing cheaper can
//! stand in for it: a freed code object's successor often has its address, and so have its names.

use crate::thread::Thread;
use aya_ebpf::btf_maps::HashMap;
use aya_ebpf::macros::btf_map;
use tracer_ebpf::python::{
    ABSENT, FunctionRecord, FunctionTotals, MAX_LINE_TABLE_BYTES, TEXT_BYTES, TextRecord, part,
    record,
};
use tracer_ebpf::stack::RUNTIME_ID_BITS;

use zerocopy::{FromBytes, IntoBytes};

use super::hash::{hash_bytes_start, hash_name, mix};
use super::text::Text;
use super::{PYTHON_STATUS, Python, tag_of};
use crate::memory::Memory;
use crate::stacks::ring;

use crate::sys::{self, Atomic, CONFIG, NO_EXIST, NO_PREALLOC, iterate, setting, zeroed};

/// [`FunctionTotals`], as all CPUs add to it.
#[derive(FromBytes)]
#[repr(C)]
pub struct Totals {
    pub calls: Atomic,
    pub exclusive_ns: Atomic,
    pub inclusive_ns: Atomic,
    pub number: u32,
    pub role: u32,
}

/// The functions that have been described.
#[btf_map]
static FUNCTIONS: HashMap<u64, FunctionTotals, 1, NO_PREALLOC> = HashMap::new();

/// Returns the counters of a function, or `None` if it has not been described to user space.
#[inline(always)]
pub fn totals(function: u64) -> Option<&'static Totals> {
    sys::shared(FUNCTIONS.get_ptr(function).map(|totals| totals.cast()))
}

impl<M: Memory> Python<M> {
    /// The check that the layout is right, made once for each function.
    #[inline(always)]
    fn is_code(&self, code: u64) -> bool {
        let header = self.layout().header;
        let kind = self.read(code, header.wrapping_sub(8));
        let name: u64 = self.read(kind, header.wrapping_add(8));
        // Nothing may have touched the name's page yet.
        name != 0 && self.memory.read::<[u8; 5]>(name).is_none_or(|name| name == *b"code\0")
    }
}

/// The path that was hashed last. While a thread's stack is walked, none of its paths can be freed,
/// and a function's caller is often in the same file.
#[derive(Default, FromBytes, IntoBytes)]
#[repr(C)]
pub struct LastPath {
    string: u64,
    hash: u64,
    /// Room for the pointers to a code object's texts, which the stack of a walk does not have.
    texts: [u64; 4],
}

/// Returns the id of a code object's function, and describes it to user space if it is new. Returns
/// 0 if it cannot be read, or there is no room to describe it.
#[inline(never)]
pub fn identify<M: Memory>(python: &Python<M>, code: u64, thread: &Thread) -> u64 {
    identify_in_walk(python, code, thread, &mut LastPath::default()).map_or(0, |(id, _)| id)
}

/// Returns a function's id as `identify` does, and its entry, for one of many frames of a stack.
/// `path` saves hashing the same file's path again.
#[inline(always)]
pub fn identify_in_walk<M: Memory>(
    python: &Python<M>,
    code: u64,
    thread: &Thread,
    path: &mut LastPath,
) -> Option<(u64, &'static Totals)> {
    // The steps are called one by one, not one from another: a chain of calls has little stack.
    let function = hash_code(python, code, thread.membership.group, path);
    if function == 0 {
        return None;
    }
    if let Some(known) = totals(function) {
        return Some((function, known));
    }
    let is_described = send_text(python, function, code, part::NAME)
        && send_text(python, function, code, part::FILE)
        && send_text(python, function, code, part::QUALNAME)
        && send_text(python, function, code, part::LINE_TABLE)
        && announce(python, function, code, thread);
    if is_described { Some((function, totals(function)?)) } else { None }
}

#[inline(always)]
fn hash_code<M: Memory>(python: &Python<M>, code: u64, group: u64, path: &mut LastPath) -> u64 {
    let layout = python.layout();
    let first_line: u32 = python.read(code, layout.code_first_line);
    let mut hash = mix(
        mix(setting(&CONFIG.hash_seed[0]), group),
        python.place.file << 32 | u64::from(first_line),
    );
    // In every version the name follows the file. Then come the qualified name, if there is one,
    // and the line table.
    python.memory.read_into(&mut path.texts, code.wrapping_add(layout.code_file.into()));
    let [file, name, qualname, fourth] = path.texts;
    let is_third = layout.code_line_table == layout.code_file.wrapping_add(16);
    // Two lambdas on one line have different line tables, as has a function that was reloaded.
    hash = hash_bytes_start(python, hash, if is_third { qualname } else { fourth });
    if path.string != file {
        path.string = file;
        path.hash = hash_name(python, setting(&CONFIG.hash_seed[1]), file);
    }
    if path.hash == 0 {
        return 0;
    }
    hash = hash_name(python, mix(hash, path.hash), name);
    if hash != 0 && layout.code_qualname != ABSENT && qualname != name {
        hash = hash_name(python, hash, qualname);
    }
    hash >> (64 - RUNTIME_ID_BITS)
}

#[inline(never)]
fn announce<M: Memory>(python: &Python<M>, function: u64, code: u64, thread: &Thread) -> bool {
    let number = (PYTHON_STATUS.functions.add(1) as u32).wrapping_add(1);
    let is_sent = python.is_code(code)
        && ring::send_in_place(|record: &mut FunctionRecord| {
            (record.tag, record.function) = (tag_of(record::FUNCTION), function);
            record.first_line = python.read(code, python.layout().code_first_line);
            (record.file, record.pid, record.number) =
                (python.place.file as u32, thread.pid, number);
            (record.image, record.group) = (thread.image, thread.membership.group);
            true
        });
    if is_sent {
        let totals = FunctionTotals { number, role: python.role_of(code), ..zeroed() };
        let _ = FUNCTIONS.insert(function, totals, NO_EXIST);
    }
    is_sent
}

/// Sends one part of a function's description, writing it straight into the ring: a uprobe's
/// program can be preempted, so it can have no scratch space.
#[inline(never)]
fn send_text<M: Memory>(python: &Python<M>, function: u64, code: u64, part: u8) -> bool {
    let layout = python.layout();
    let text = match part {
        part::LINE_TABLE => {
            Some(python.bytes(python.read(code, layout.code_line_table), MAX_LINE_TABLE_BYTES))
        }
        part::QUALNAME if layout.code_qualname == ABSENT => return true,
        part::QUALNAME => python.name(code, layout.code_qualname),
        part::NAME => python.name(code, layout.code_name),
        _ => python.name(code, layout.code_file),
    };
    let Some(Text { address, bytes, width }) = text else { return false };
    let memory = python.memory;
    let sent = iterate(bytes.div_ceil(TEXT_BYTES as u32), 0u32, move |offset, _| {
        let length = bytes.wrapping_sub(*offset).min(TEXT_BYTES as u32);
        let sent = ring::send_in_place(|record: &mut TextRecord| {
            (record.tag, record.function, record.part, record.width) =
                (tag_of(record::TEXT), function, part, width);
            (record.offset, record.length) = (*offset, length as u16);
            memory.read_start(&mut record.bytes, length, address.wrapping_add((*offset).into()))
        });
        *offset = offset.wrapping_add(if sent { length } else { 0 });
        sent
    });
    sent == bytes
}
